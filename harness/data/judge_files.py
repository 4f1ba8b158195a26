"""The files that `data.model_labels` names."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.config import Columns, DataConfig
from harness.data.columns import assign_roles, role_values
from harness.data.dataset import MODEL
from harness.data.hashing import pair_keys
from harness.data.labels import as_model_labels, no_match
from harness.data.model_labels import as_judge, judge_of_file, model_authors, model_labels_in, no_model_labels
from harness.data.reading import read_frames
from harness.errors import ConfigError, DataError, some, suggest
from harness.io.column_names import find, is_model_label, kind_by_name
from harness.io.paths import is_found, list_files
from harness.io.text import decoding, format_of
from harness.io.trec import read_qrels


def judge_files(config: DataConfig, columns: Collection[str]) -> list[Path]:
    """Those that are not read anyway, as the data or its judgments. `columns` are the data's own."""
    files = []
    for source in config.model_labels:
        if find(source, columns) or source in (config.path, config.judgments):
            continue
        if not is_found(source):
            hint = suggest(source, columns) if columns else "Check its path."
            raise ConfigError(f"data.model_labels names {source!r}, which is neither a column nor a file. {hint}")
        files += list_files(source)
    return list(dict.fromkeys(files))


def read_model_labels(sources: Iterable[Path | pd.DataFrame], rows: pd.DataFrame, config: DataConfig) -> pd.DataFrame:
    """`query`, `doc`, `judge` and `label`. Each source must have labelled some of the `rows`."""
    sources, tables = list(sources), [no_model_labels()]
    names = [judge_of_file(source) if isinstance(source, Path) else "model" for source in sources]
    for source, name in zip(sources, names, strict=True):
        shown = str(source) if isinstance(source, Path) else "The DataFrame"
        with decoding(config.encoding):
            table = model_labels_in(_read(source, name if names.count(name) == 1 else shown, config))
        if not len(table):
            raise DataError(f"{shown} has no model label filled in.")
        own = rows.assign(query=rows.get("source_query", rows["query"]))
        if not np.isin(pair_keys(table), pair_keys(own)).any():
            raise no_match(shown, table, "the data", own)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _read(source: Path | pd.DataFrame, name: str, config: DataConfig) -> pd.DataFrame:
    """A table may have a column for each judge, or one that says who gave each label. Otherwise `name` did."""
    if isinstance(source, Path) and format_of(source) == "trec":
        rows = read_qrels(source)
        labels = as_model_labels(rows["label"], rows, config)
        is_graded = (labels.dropna() % 1 == 0).all() and labels.min() == -1  # then -1 is a missing label, as ever
        return as_judge(rows.assign(label=labels.mask(is_graded & (labels == -1))), name)
    frame, origin = read_frames([source] if isinstance(source, Path) else source, replace(config, categorical=()))
    query, doc = (column and find(column, list(frame)) for column in (config.columns.query, config.columns.doc))
    file = origin["file"].iloc[0]
    roles = assign_roles(frame, DataConfig(columns=Columns(query, doc)), file, ("query", "doc"))
    rest = [column for column in frame if [column] not in roles.values() and frame[column].notna().any()]
    candidates = (
        [column for column in rest if is_model_label(column)],
        [column for column in rest if kind_by_name(column) == "a label"],
        [column for column in rest if find("score", [column])],
        rest if len(rest) == 1 else [],
    )
    if "doc" not in roles or not (columns := next(filter(None, candidates), None)):
        raise DataError(f"{file} needs the columns query, doc and model_label, filled in. It has {some(frame, 10)}.")
    rows = role_values(frame, origin, roles)
    labels = {MODEL + column: as_model_labels(frame[column], rows, config) for column in columns}
    if len(labels) > 1:
        return rows.assign(**labels)
    return as_judge(rows.assign(label=labels.popitem()[1]), model_authors(frame, columns, is_model=bool).fillna(name))
