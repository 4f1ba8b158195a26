"""Files of any format as rows, in the order of the input."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import Columns, DataConfig
from harness.data.click_log import ClickLog, read_log
from harness.data.columns import JUDGES, assign_roles, could_be, is_plain_feature, read_features, role_values
from harness.data.dataset import MODEL, Schema
from harness.data.hashing import pair_keys
from harness.data.labels import as_labels, as_model_labels, collapse, merge_judgments
from harness.data.model_labels import as_judge, judge_of_file, model_authors, model_labels_in, no_model_labels
from harness.data.scale import Form
from harness.errors import ConfigError, DataError, count, some
from harness.io.cells import try_numbers
from harness.io.column_names import find, is_model_label, require
from harness.io.letor import read_letor
from harness.io.paths import locate
from harness.io.reader import Source, Table
from harness.io.text import OnBytes, decoding, format_of, ignore_progress
from harness.io.trec import read_qrels

Given: TypeAlias = str | pd.DataFrame  # a file, a glob or a folder, or the table itself
_TEXT_ROLES = ("query", "doc", "fold", "group", "segment", "text", "show")


@dataclass
class Sheet:
    """Rows as they were read: not yet merged, ordered or checked against each other."""

    rows: pd.DataFrame
    features: Array
    schema: Schema
    form: Form = "table"
    counts: pd.DataFrame | None = None  # of a click log, by the rows' `pair`


class Votes(NamedTuple):
    """Judgments as a file gives them: `query`, `doc` and `label`, on the file's own scale."""

    rows: pd.DataFrame
    form: Form
    table: pd.DataFrame | None = None  # all the columns of those rows, where there are any
    counts: pd.DataFrame | None = None  # of a click log, by the rows' `pair`
    model_labels: pd.DataFrame = no_model_labels()  # set apart when the votes are merged

    def joinable(self) -> "Votes":
        """With each `pair` made of its query and document alone, as other tables will make it."""
        if self.counts is None:
            return self
        keys = pair_keys(self.rows)
        renamed = pd.Series(keys, self.rows["pair"]).groupby(level=0).first()
        counts = self.counts.assign(pair=renamed.to_numpy()[renamed.index.get_indexer(self.counts["pair"])])
        return self._replace(rows=self.rows.assign(pair=keys), counts=counts)


def as_given(data: object) -> Given:
    if not isinstance(data, str | os.PathLike | pd.DataFrame):
        raise DataError(f"Give the data as a path or a pandas DataFrame, not as {type(data).__name__}.")
    return data if isinstance(data, pd.DataFrame) else os.fspath(data)


def name_of(given: Given) -> str:
    return given if isinstance(given, str) else "the DataFrame"


def source_of(given: Given) -> Source:
    return list(locate(given)) if isinstance(given, str) else given


def table_of(given: Given, config: DataConfig) -> pd.DataFrame:
    """An empty one for qrels and LETOR files."""
    with decoding(config.encoding):
        source = source_of(given)
        return read_frames(source, config)[0] if _form_of(source) == "table" else pd.DataFrame()


def read_sheet(source: Source, config: DataConfig, notes: list[str], on_bytes: OnBytes = ignore_progress) -> Sheet:
    """Candidates and their features, with labels if the input has them."""
    if not isinstance(source, pd.DataFrame):
        kinds = {format_of(path): path for path in source}
        if "trec" in kinds:
            raise DataError(
                f"{kinds['trec']} is a TREC file, which has no features. Pass qrels as data.judgments, "
                "or compare runs with `python -m harness evaluate QRELS RUN...`."
            )
        if "letor" in kinds:
            if len(kinds) > 1:
                raise DataError(f"{some(kinds.values())} mix LETOR with tables. Give all parts one format.")
            return _letor_sheet(source, config, notes, on_bytes)
    if log := find_log(source, config, on_bytes):
        others = log.other_columns()
        roles = assign_roles(others, log.config, log.origin["file"].iloc[0])
        rows = labelled_rows(log.frame, log.origin, roles, log.config, notes)
        features, schema = read_features(others, log.origin, roles, log.config)
        all_roles = schema.roles | {column: role for role, column in log.columns.items()}
        return Sheet(rows, features, replace(schema, roles=all_roles), counts=log.counts)
    streamed = _table(source, config).whole(partial(is_plain_feature, config=config), on_bytes)
    frame, origin = streamed[:2]
    roles = assign_roles(frame, config, origin["file"].iloc[0])
    return Sheet(
        labelled_rows(frame, origin, roles, config, notes), *read_features(frame, origin, roles, config, streamed)
    )


def merge_votes(votes: Votes, config: DataConfig, notes: list[str]) -> Votes:
    """One judgment for each judged pair."""
    merged = collapse(votes.rows if "label" in votes.rows else votes.rows.assign(label=np.nan), config, notes)
    merged = merged.dropna(subset="label")
    return Votes(
        merged.filter(["query", "doc", "label", "junk"]).reset_index(drop=True),
        votes.form,
        model_labels=model_labels_in(votes.rows),
    )


def read_votes(given: Given, config: DataConfig, notes: list[str], needs_doc: bool = True) -> Votes:
    """Each line's judgment; a pair may have several."""
    with decoding(config.encoding):
        return _votes(given, config, notes, needs_doc)


def _votes(given: Given, config: DataConfig, notes: list[str], needs_doc: bool) -> Votes:
    source, table, log = source_of(given), None, None
    if (form := _form_of(source)) == "table":
        log = find_log(source, replace(config, judgments=None, incumbent=None, baselines=(), features=None))
        table, origin = (log.frame, log.origin) if log else read_frames(source, config)
        config = log.config if log else config
        named = {role: getattr(config.columns, role) for role in ("query", "doc", "time", "group", "segment")}
        own = Columns(
            label=config.columns.label,
            show=tuple(name for name in config.columns.show or () if find(name, list(table))),
            **{r: name for r, name in named.items() if name and find(name, list(table))},
        )
        roles = assign_roles(
            log.other_columns() if log else table,
            DataConfig(columns=own, model_labels=config.model_labels),
            name_of(given),
            ("query", "doc", "label", "text", "show"),
        )
        if not log and not {"label", JUDGES} & set(roles) and (score := find("score", list(table))):  # BEIR's qrels
            roles["label"], form = [score], "qrels"
        if (
            "doc" in roles
            and (is_lone := table.drop(columns=roles["query"]).replace("", None).isna().all(axis=1)).any()
        ):
            unrated = table[roles["query"][0]][is_lone]
            notes.append(f"Listed without a document or a rating, and so left out: {some(map(repr, unrated))}.")
            table, origin = table[~is_lone].reset_index(drop=True), origin[~is_lone].reset_index(drop=True)
        rows = labelled_rows(table, origin, roles, config, notes)
        rows = rows.assign(label=np.nan) if JUDGES in roles and "label" not in rows else rows
    else:
        if form == "letor":
            rows, features, names = read_letor(source, ignore_progress)
            table = pd.DataFrame(features, columns=names, copy=False)
        else:
            rows = _concat(map(read_qrels, source))
        written, rows["label"] = rows["label"], as_labels(rows["label"], rows, form, config, notes)
        if (junk := try_numbers(written)[0] < rows["label"].clip(upper=0)).any():
            rows["junk"] = junk
    for role in ("doc", "label") if needs_doc else ("label",):
        if role not in rows and not (log and role == "label"):
            raise DataError(f"{name_of(given)} has no {role} column, which judgments need. Set data.columns.{role}.")
    return Votes(as_declared(rows, name_of(given), config), form, table, log.counts if log else None)


def as_declared(rows: pd.DataFrame, source: str, config: DataConfig) -> pd.DataFrame:
    """Qrels and LETOR files cannot say that their labels are a model's, so `data.model_labels` may name the file."""
    return as_judge(rows, judge_of_file(source)) if source in config.model_labels and "label" in rows else rows


def find_log(source: Source, config: DataConfig, on_bytes: OnBytes = ignore_progress) -> ClickLog | None:
    """The table as a click log, if it is one."""
    table = _table(source, config)
    return read_log((batch[:2] for batch in table.batches(on_bytes)), table.names(), config, bool(config.judgments))


def _table(source: Source, config: DataConfig) -> Table:
    return Table(source, partial(_could_be_query, config=config), partial(_is_text, config=config))


def _could_be_query(name: str, config: DataConfig) -> bool:
    return could_be(name, ["query"], config) or could_be(name, ["query"], DataConfig())


def _is_text(name: str, config: DataConfig) -> bool:
    is_id = could_be(name, _TEXT_ROLES, config) or could_be(name, ["query", "doc"], DataConfig())
    return is_id or bool(find(name, config.categorical))


def _form_of(source: Source) -> Form:
    kind = "table" if isinstance(source, pd.DataFrame) else format_of(source[0])
    return "qrels" if kind == "trec" else "letor" if kind == "letor" else "table"


def read_frames(
    source: Source, config: DataConfig, on_bytes: OnBytes = ignore_progress
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All parts as one table, and the file and line of each row."""
    with decoding(config.encoding):
        return _table(source, config).whole(None, on_bytes)[:2]


def labelled_rows(
    frame: pd.DataFrame, origin: pd.DataFrame, roles: dict[str, list[str]], config: DataConfig, notes: list[str]
) -> pd.DataFrame:
    rows = role_values(frame, origin, roles)
    rows = rows.assign(**{MODEL + name: as_model_labels(frame[name], rows, config) for name in roles.get(JUDGES, [])})
    cells = [frame[name] for name in roles.get("label", [])]
    if len(cells) == 1:
        # Beside a column of model labels, a model's name or reasons are about that column.
        authors = model_authors(frame[[]] if any(map(is_model_label, frame)) else frame, list(chain(*roles.values())))
        if (by_model := authors.notna() & cells[0].notna()).any():
            theirs = as_model_labels(cells[0][by_model], rows[by_model], config)
            rows, cells = as_judge(rows.assign(label=theirs), authors), [cells[0].mask(by_model)]
            labels = count(by_model.sum(), "label")
            notes.append(f"{labels} came from a model, as a column beside them says, and are not taken as human.")
    ratings = [as_labels(column, rows, "table", config, notes) for column in cells]
    if len(ratings) > 1:
        votes = pd.concat([rows.assign(label=rating) for rating in ratings]).reset_index(names="row")
        return rows.assign(label=merge_judgments(votes, votes["row"], config, notes))
    return rows.assign(label=ratings[0]) if ratings else rows


def _letor_sheet(paths: Sequence[Path], config: DataConfig, notes: list[str], on_bytes: OnBytes) -> Sheet:
    if named := [
        role for role, name in vars(config.columns).items() if name and not (config.judgments or config.clicks)
    ]:
        raise ConfigError(f"data.columns.{named[0]} is set, but {paths[0]} is a LETOR file: it has no columns.")
    rows, features, names = read_letor(paths, on_bytes)
    rows["label"] = as_labels(rows["label"], rows, "letor", config, notes)
    schema = Schema(tuple(names), roles=dict.fromkeys(names, "feature"))
    if config.incumbent_column:
        name = require(config.incumbent_column, names, "data.incumbent")
        rows["incumbent"] = features[:, names.index(name)].astype(float)
        schema = replace(schema, incumbent=name, roles=schema.roles | {name: "incumbent and feature"})
    for name in (require(name, names, "data.categorical") for name in config.categorical):
        codes, levels = pd.factorize(features[:, names.index(name)], sort=True)
        features[:, names.index(name)] = np.where(codes < 0, np.nan, codes)
        schema.categories[name] = [f"{level:.9g}" for level in levels]
        schema.roles[name] = "categorical feature"
    return Sheet(rows, features, schema, "letor")


def _concat(frames: object) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)
