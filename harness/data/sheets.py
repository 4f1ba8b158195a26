"""An input of any format as rows with fixed names, in the order of the input."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import DataConfig
from harness.data.click_log import count_clicks
from harness.data.dataset import INCUMBENT, Dataset, Form, Given, Schema
from harness.data.evidence import CLICKS, JUDGMENTS, Clicks, Scale
from harness.data.features import read_features
from harness.data.grades import as_labels, collapse, merge_judgments
from harness.data.judges import as_model_labels, by_author, judge_of_file, long_form, model_authors
from harness.errors import ConfigError, DataError, some
from harness.io.cells import as_text, try_numbers
from harness.io.column_names import LOG_SPELLINGS, require
from harness.io.layout import Layout, log_columns
from harness.io.letor import read_letor
from harness.io.paths import locate
from harness.io.purposes import WORDS, Purpose, Roles
from harness.io.reader import Batch, Source
from harness.io.text import OnBytes, decoding, format_of, head, ignore_progress, located
from harness.io.trec import read_qrels


@dataclass
class Sheet:
    """Rows as they were read: not yet merged, ordered or checked against each other. All parts have the same rows.

    `rows` has `file`, `line`, `query` and whichever other roles describe a row. It may have `label` and `junk`, on the
    input's own scale, and `place`, the row's place in an input of which these rows are only some.
    """

    rows: pd.DataFrame
    form: Form = "table"
    judges: pd.DataFrame = field(default_factory=pd.DataFrame)  # a column for each model judge
    shown: pd.DataFrame = field(default_factory=pd.DataFrame)
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)  # the columns that may be runs, as the input has them
    clicks: Clicks | None = None
    features: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))
    schema: Schema = field(default_factory=Schema)
    incumbent: str | None = None  # its column among the scores or the features, unless `data.incumbent` says
    omits_zeros: bool = False
    columns: Roles = field(default_factory=dict)  # those that its evidence came from, by the noun for its kind
    truth: Array | None = None  # in the built-in collection
    decided: tuple[Scale, bool] | None = (
        None  # its scale and whether only positives are marked, if a `Dataset` has said
    )

    @property
    def model_labels(self) -> pd.DataFrame:
        return long_form(self.rows, self.judges)

    def numbered(self) -> "Sheet":
        """Where the input has no ids, a document's id is its place in its query, from 1."""
        if "doc" in self.rows:
            return self
        rows = self.rows.assign(doc=number_docs(self.rows))
        return replace(self, rows=rows, schema=replace(self.schema, has_doc_ids=False))

    def merged(self, config: DataConfig, notes: list[str]) -> "Sheet":
        """With each pair's grade in its first row, and none in its others."""
        rows = self.rows if "label" in self.rows else self.rows.assign(label=np.nan)
        return replace(self, rows=rows.assign(label=collapse(rows, config, notes)["label"]))

    def as_declared(self, source: str, config: DataConfig) -> "Sheet":
        """With its labels as a model's, if `data.labels_by` says so or `data.model_labels` names the file."""
        if (
            not (config.labels_by == "model" or source in config.model_labels)
            or not self.rows.get("label", pd.Series()).count()
        ):
            return self
        theirs = by_author(self.rows["label"], judge_of_file(source), source)
        return replace(self, rows=self.rows.assign(label=np.nan), judges=self.judges.assign(**theirs))

    @classmethod
    def of(cls, data: Dataset) -> "Sheet":
        """As judgments for runs that exist already: its features and baselines are columns of scores."""
        order, evidence = np.argsort(data.column("input_order")), data.evidence
        rows = data.candidates.filter(["query", "doc", "text", "group", "segment", "date", "time"]).assign(
            place=np.arange(len(data))
        )
        if grades := evidence.grades:
            rows = rows.join(grades.table)
        rows = pd.concat([rows.iloc[order], evidence.outside.assign(place=-1)], ignore_index=True)
        rows["label"] += grades.scale.worst if grades else np.nan
        scores = data.feature_frame().assign(**{name: each.given for name, each in data.baselines.items()})
        judges, shown, scores = (
            table.reindex(rows["place"]).set_axis(rows.index) for table in (evidence.judges.table, data.shown, scores)
        )
        clicks = evidence.clicks and evidence.clicks.take(rows["place"].to_numpy())
        return cls(
            located(rows, "the data", 0),
            "table",
            judges,
            shown,
            scores,
            clicks,
            decided=(grades.scale, grades.only_positives) if grades else None,
            schema=Schema(roles=data.schema.roles, has_doc_ids=data.schema.has_doc_ids),
            columns=data.schema.evidence_in,
        )


def as_given(data: object) -> Given:
    if not isinstance(data, str | os.PathLike | pd.DataFrame):
        raise DataError(f"Give the data as a path or a pandas DataFrame, not as {type(data).__name__}.")
    return data if isinstance(data, pd.DataFrame) else os.fspath(data)


def name_of(given: Given) -> str:
    return given if isinstance(given, str) else "the DataFrame"


def source_of(given: Given) -> Source:
    return list(locate(given)) if isinstance(given, str) else given


def number_docs(rows: pd.DataFrame) -> pd.Series:
    return (rows.groupby("query", sort=False).cumcount() + 1).astype("str")


def table_of(given: Given, config: DataConfig) -> pd.DataFrame:
    """An empty one for qrels and LETOR files."""
    with decoding(config.encoding):
        source = source_of(given)
        return Purpose.judgments(config).table(source).whole().frame if _form_of(source) == "table" else pd.DataFrame()


def read_candidates(source: Source, purpose: Purpose, notes: list[str], on_bytes: OnBytes = ignore_progress) -> Sheet:
    """With their features, and with labels if the input has them."""
    kinds = {} if isinstance(source, pd.DataFrame) else {format_of(path): path for path in source}
    if "trec" in kinds:
        raise DataError(
            f"{kinds['trec']} is a TREC file, which has no features. Pass qrels as data.judgments, "
            "or compare runs with `python -m harness evaluate QRELS RUN...`."
        )
    if "letor" in kinds:
        if len(kinds) > 1:
            raise DataError(f"{some(kinds.values())} mix LETOR with tables. Give all parts one format.")
        return _letor_candidates(list(source), purpose, notes, on_bytes)
    batch, layout, clicks = _read_table(source, purpose, on_bytes, are_candidates=True)
    sheet = _sheet(batch, layout, purpose.config, notes)
    features, schema = read_features(batch, layout, purpose.config)
    scores = pd.DataFrame(
        {name: layout.numbers(batch, name) for name in layout.many(INCUMBENT) + layout.many("baseline")}
    )
    return replace(
        sheet, scores=scores, clicks=clicks, features=features, schema=schema, incumbent=layout.one(INCUMBENT)
    )


def read_judgments(given: Given, purpose: Purpose, notes: list[str], needs_doc: bool = True) -> Sheet:
    """Each line's judgment, of which a pair may have several; or a click log, perhaps with judgments in it."""
    with decoding(purpose.config.encoding):
        source = source_of(given)
        if (form := _form_of(source)) == "table":
            sheet = _table_of_judgments(source, purpose, notes)
        else:
            sheet = _lines_of_judgments(list(source), form, purpose.config, notes)
    for role in ("doc", "label") if needs_doc else ("label",):
        if role not in sheet.rows and not (sheet.clicks and role == "label"):
            raise DataError(f"{name_of(given)} has no {role} column, which judgments need. Set data.columns.{role}.")
    return sheet.as_declared(name_of(given), purpose.config)


def _form_of(source: Source) -> Form:
    kind = "table" if isinstance(source, pd.DataFrame) else format_of(source[0])
    return "qrels" if kind == "trec" else "letor" if kind == "letor" else "table"


def _read_table(
    source: Source, purpose: Purpose, on_bytes: OnBytes = ignore_progress, are_candidates: bool = False
) -> tuple[Batch, Layout, Clicks | None]:
    """A log is reduced to one row a candidate as it is read."""
    table, described = purpose.table(source), ("query", "doc", "fold", "show", "date") if are_candidates else ()
    if log_columns(table.names(), purpose):
        batches = table.batches(on_bytes)
        if (first := next(batches, None)) and (layout := Layout.of(first, purpose)).one("click"):
            layout.publish([*described, "label", *LOG_SPELLINGS])
            batch, clicks = count_clicks(chain([first], batches), layout)
            return batch, layout, clicks
    batch = table.whole(purpose.is_plain_feature if are_candidates else None, on_bytes)
    (layout := Layout.of(batch, purpose)).publish([*described, "label", "author"])
    return batch, layout, None


def _sheet(batch: Batch, layout: Layout, config: DataConfig, notes: list[str]) -> Sheet:
    frame, rows = batch.frame, layout.rows(batch)
    statuses = [name for name in frame if name not in layout.by_column and name not in batch.spooled]

    def by_a_model(name: str, rows: pd.Series | slice = slice(None)) -> pd.Series:
        return as_model_labels(frame.loc[rows, [name, *statuses]], name, config).reindex(frame.index)

    judges = pd.DataFrame({name: by_a_model(name) for name in layout.many("model_label")})
    cells = [frame[name] for name in layout.many("label")]
    if config.labels_by == "model" and len(cells) > 1:
        judges = judges.assign(**{name: by_a_model(name) for name in layout.many("label")})
        cells = [pd.Series(np.nan, frame.index)]
    elif cells and (authors := model_authors(batch, layout, config)).count():
        theirs = by_a_model(str(cells[0].name), authors.notna())
        judges = judges.assign(**by_author(theirs, authors, rows["file"].iloc[0]))
        cells = [cells[0].mask(authors.notna())]
    ratings = [as_labels(column, rows, "table", config, notes) for column in cells]
    if len(ratings) > 1:
        votes = pd.concat([rows.assign(label=rating) for rating in ratings]).reset_index(names="row")
        ratings = [merge_judgments(votes, votes["row"], config, notes)]
    shown = pd.DataFrame({name: as_text(frame[name]) for name in layout.many("show")})
    columns = {JUDGMENTS.noun: layout.many("label"), CLICKS.noun: layout.many("click")}
    return Sheet(rows.assign(label=ratings[0]) if ratings else rows, "table", judges, shown, columns=columns)


def _table_of_judgments(source: Source, purpose: Purpose, notes: list[str]) -> Sheet:
    batch, layout, clicks = _read_table(source, purpose)
    is_beirs = (
        bool(layout.one("score"))
        and "label" not in purpose.stated
        and not (clicks or layout.many("label") or layout.many("model_label"))
    )
    layout = Layout({**layout.roles, "label": layout.many("score")}) if is_beirs else layout
    is_lone = batch.frame.drop(columns=layout.one("query")).replace("", None).isna().all(axis=1)
    if layout.one("doc") and not clicks and is_lone.any():
        unrated = batch.frame[layout.one("query")][is_lone]
        notes.append(f"Listed without a document or a rating, and so left out: {some(map(repr, unrated))}.")
        batch = Batch(batch.frame[~is_lone].reset_index(drop=True), batch.origin[~is_lone].reset_index(drop=True))
    sheet = _sheet(batch, layout, purpose.config, notes)
    rows = sheet.rows.assign(label=np.nan) if layout.many("model_label") and "label" not in sheet.rows else sheet.rows
    sheet = replace(sheet, rows=rows, schema=replace(sheet.schema, roles=layout.by_column))
    return replace(sheet, form="qrels" if is_beirs else "table", scores=batch.frame, clicks=clicks)


def _lines_of_judgments(paths: Sequence[Path], form: Form, config: DataConfig, notes: list[str]) -> Sheet:
    if form == "letor":
        rows, features, names = read_letor(paths, ignore_progress)
        scores = pd.DataFrame(features, columns=names, copy=False)
    else:
        rows, scores = pd.concat(map(read_qrels, paths), ignore_index=True), pd.DataFrame()
    written, rows["label"] = rows["label"], as_labels(rows["label"], rows, form, config, notes)
    if (junk := try_numbers(written)[0] < rows["label"].clip(upper=0)).any():
        rows["junk"] = junk
    return Sheet(rows, form, scores=scores)


def _letor_candidates(paths: Sequence[Path], purpose: Purpose, notes: list[str], on_bytes: OnBytes) -> Sheet:
    config = purpose.config
    if (
        named := [role for role in (*WORDS, "label", "weight", "time", "show") if config.columns.stated.get(role)]
    ) and not (purpose.has_judgments or purpose.has_log):
        raise ConfigError(f"data.columns.{named[0]} is set, but {paths[0]} is a LETOR file: it has no columns.")
    rows, features, names = read_letor(paths, on_bytes)
    rows["label"] = as_labels(rows["label"], rows, "letor", config, notes)
    schema = Schema(tuple(names), roles=dict.fromkeys(names, "feature"))
    incumbent = next((require(name, names, "data.incumbent") for name in purpose.stated.get(INCUMBENT, ())), None)
    scores = pd.DataFrame({incumbent: features[:, names.index(incumbent)].astype(float)} if incumbent else {})
    schema.roles.update({incumbent: "incumbent and feature"} if incumbent else {})
    for name in (require(name, names, "data.categorical") for name in config.categorical):
        codes, levels = pd.factorize(features[:, names.index(name)], sort=True)
        features[:, names.index(name)] = np.where(codes < 0, np.nan, codes)
        schema.categories[name] = [f"{level:.9g}" for level in levels]
        schema.roles[name] = "categorical feature"
    widths = (len(re.findall(r"\s\d+:", line.partition("#")[0])) for line in head(paths[0], 200))
    omits_zeros = any(0 < width < len(names) for width in widths)
    return Sheet(
        rows, "letor", scores=scores, features=features, schema=schema, incumbent=incumbent, omits_zeros=omits_zeros
    )
