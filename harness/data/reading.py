"""Files of any format as rows, in the order of the input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import Columns, DataConfig
from harness.data.columns import assign_roles, could_be, find, read_features, require, role_values
from harness.data.formats.letor import read_letor
from harness.data.formats.table import read_table, tidy
from harness.data.formats.text import OnBytes, format_of, located
from harness.data.formats.trec import read_qrels
from harness.data.formats.values import try_numbers
from harness.data.labels import as_labels, collapse, merge_judgments
from harness.data.ranking_data import Schema
from harness.data.scale import Form
from harness.data.sources import locate
from harness.errors import ConfigError, DataError, some

Source: TypeAlias = Sequence[Path] | pd.DataFrame
_TEXT_ROLES = ("query", "doc", "fold", "group", "segment", "text")


@dataclass
class Sheet:
    """Rows as they were read: not yet merged, ordered or checked against each other."""

    rows: pd.DataFrame
    features: Array
    schema: Schema
    form: Form = "table"


class Votes(NamedTuple):
    """Judgments as a file gives them: `query`, `doc` and `label`, on the file's own scale."""

    rows: pd.DataFrame
    form: Form


def ignore_progress(_: int) -> None:
    """For callers that show no progress."""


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
    frame, origin = read_frames(source, config, on_bytes)
    roles = assign_roles(list(frame), config, origin["file"].iloc[0])
    return Sheet(labelled_rows(frame, origin, roles, config, notes), *read_features(frame, origin, roles, config))


def read_judgments(path: str, config: DataConfig, notes: list[str]) -> Votes:
    """One judgment for each judged pair in qrels, a RankLib list or a table."""
    votes, form = read_votes(path, config, notes)
    merged = collapse(votes, config, notes).dropna(subset="label")
    return Votes(merged.filter(["query", "doc", "label", "junk"]).reset_index(drop=True), form)


def read_votes(path: str, config: DataConfig, notes: list[str]) -> Votes:
    """Each line's judgment; a pair may have several."""
    files = list(locate(path))
    kind = format_of(files[0])
    form: Form = "qrels" if kind == "trec" else "letor" if kind == "letor" else "table"
    if form != "table":
        rows = read_letor(files, ignore_progress)[0] if kind == "letor" else _concat(map(read_qrels, files))
        written, rows["label"] = rows["label"], as_labels(rows["label"], rows, form, config, notes)
        if (junk := try_numbers(written)[0] < rows["label"].clip(upper=0)).any():
            rows["junk"] = junk
    else:
        named = config.columns
        frame, origin = read_frames(files, config)
        ids = {role: name for role in ("query", "doc", "time") if (name := getattr(named, role))}
        own = Columns(label=named.label, **{role: name for role, name in ids.items() if find(name, list(frame))})
        roles = assign_roles(list(frame), DataConfig(columns=own), path, ("query", "doc", "label"))
        if "label" not in roles and find("score", list(frame)):  # BEIR's spelling
            roles["label"] = [require("score", list(frame), "data.columns.label")]
            form = "qrels"
        rows = labelled_rows(frame, origin, roles, config, notes)
    for role in ("doc", "label"):
        if role not in rows:
            raise DataError(f"{path} has no {role} column, which judgments need. Set data.columns.{role}.")
    return Votes(rows, form)


def read_frames(
    source: Source, config: DataConfig, on_bytes: OnBytes = ignore_progress
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All parts as one table, and the file and line of each row."""
    if isinstance(source, pd.DataFrame):
        flat = source.reset_index(drop=not any(source.index.names))
        frames = {"the DataFrame": tidy(flat.set_axis(pd.RangeIndex(1, len(flat) + 1)), "The DataFrame")}
    else:
        frames, usual = {}, DataConfig()
        for path in source:
            frames[str(path)] = read_table(
                path,
                lambda name: could_be(name, ["query"], config) or could_be(name, ["query"], usual),
                lambda name: (
                    could_be(name, _TEXT_ROLES, config)
                    or could_be(name, ["query", "doc"], usual)
                    or bool(find(name, config.categorical))
                ),
            )
            on_bytes(path.stat().st_size)
    first_file, first = next(iter(frames.items()))
    for file, frame in frames.items():
        frame.columns = [find(name, list(first)) or name for name in frame]
        if odd := set(frame) ^ set(first):
            raise DataError(f"{first_file} and {file} differ in the columns {some(sorted(odd))}. Make them alike.")
    origin = _concat(located(frame[[]], file, frame.index) for file, frame in frames.items())
    return _concat(frames.values()), origin


def labelled_rows(
    frame: pd.DataFrame, origin: pd.DataFrame, roles: dict[str, list[str]], config: DataConfig, notes: list[str]
) -> pd.DataFrame:
    rows = role_values(frame, origin, roles)
    ratings = [as_labels(frame[name], rows, "table", config, notes) for name in roles.get("label", [])]
    if len(ratings) > 1:
        votes = pd.concat([rows.assign(label=rating) for rating in ratings]).reset_index(names="row")
        return rows.assign(label=merge_judgments(votes, votes["row"], config, notes))
    return rows.assign(label=ratings[0]) if ratings else rows


def _letor_sheet(paths: Sequence[Path], config: DataConfig, notes: list[str], on_bytes: OnBytes) -> Sheet:
    if named := [role for role, name in vars(config.columns).items() if name and not config.judgments]:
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
