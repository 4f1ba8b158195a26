"""Reading labels from an LLM or another model. They are kept apart from people's, each judge's on its own scale."""

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from harness.config import DataConfig
from harness.data.evidence import Judges
from harness.data.grades import label_numbers, no_match
from harness.data.hashing import pair_keys
from harness.errors import ConfigError, DataError, count, some, suggest
from harness.io.cells import as_text, try_numbers
from harness.io.column_names import describes_a_model, find, may_name_the_judge, names_a_model
from harness.io.layout import JUDGES, read_pairs
from harness.io.paths import is_found, list_files
from harness.io.text import decoding, format_of
from harness.io.trec import read_qrels

MAX_JUDGES = 20
_ENDINGS = re.compile(r"(\.(gz|csv|tsv|txt|qrels|parquet|jsonl))+$", re.IGNORECASE)


def judge_of_file(file: str | Path) -> str:
    return _ENDINGS.sub("", Path(file).name)


def as_model_labels(cells: pd.Series, rows: pd.DataFrame, config: DataConfig) -> pd.Series:
    """A model judge's labels or scores. Their scale is its own, so only grades that are words are mapped."""
    return label_numbers(
        cells, rows, {"no": 0, "yes": 1} | (config.grades or {}) if try_numbers(cells)[1].any() else None
    )


def by_author(labels: pd.Series, authors: pd.Series | str, source: object) -> dict[str, pd.Series]:
    """The labels that each model gave. Where `authors` is missing, a person did."""
    authors = pd.Series(authors, labels.index).where(labels.notna())
    if len(names := authors.dropna().unique()) > MAX_JUDGES:
        raise DataError(f"{source} names more than {MAX_JUDGES} model judges: {some(names)}. Keep fewer.")
    return {name: labels.where(authors == name) for name in names}


def model_authors(
    frame: pd.DataFrame, taken: Collection[str], is_model: Callable[[str], bool] = names_a_model
) -> pd.Series:
    """The model that gave each row's label, where a column says so, as `annotator` or `llm_reasoning` may."""
    authors = pd.Series(None, frame.index, dtype="str")
    for column in (name for name in frame if name not in taken and not pd.api.types.is_numeric_dtype(frame[name])):
        if describes_a_model(column) or may_name_the_judge(column):
            cells = as_text(frame[column])
            values = cells.dropna().unique()
            if describes_a_model(column):
                authors = authors.fillna(cells.mask(cells.notna() & (len(values) > MAX_JUDGES), column))
            elif column.casefold() != "model" or len(values) <= MAX_JUDGES:  # a product has a model too
                authors = cells.where(cells.isin(list(filter(is_model, values)))).fillna(authors)
    return authors


def no_model_labels() -> pd.DataFrame:
    return pd.DataFrame(columns=["query", "doc", "judge"], dtype="str").assign(label=np.nan)


def source_ids(rows: pd.DataFrame) -> pd.DataFrame:
    """As the user's other files would give them."""
    return pd.DataFrame({"query": rows.get("source_query", rows["query"]), "doc": rows["doc"]})


def long_form(rows: pd.DataFrame, by_judge: pd.DataFrame) -> pd.DataFrame:
    """A row a label: `query`, `doc`, `judge` and `label`."""
    given = [source_ids(rows).assign(judge=name, label=labels) for name, labels in by_judge.items()]
    return pd.concat([no_model_labels(), *given], ignore_index=True).dropna(subset="label")


def join_model_labels(rows: pd.DataFrame, earlier: pd.DataFrame, table: pd.DataFrame, notes: list[str]) -> Judges:
    """A judge's repeated labels of a pair are averaged, and stand before its `earlier` ones for these rows."""
    columns, keys = {}, pd.Series(pair_keys(source_ids(rows)), rows.index) if len(table) else pd.Series()
    for judge, given in table.groupby("judge", sort=True):
        labels = keys.map(given["label"].groupby(pair_keys(given)).mean())
        notes.append(f"The model judge {judge!r} has labelled {count(labels.count(), 'candidate')}.")
        columns[judge] = labels.fillna(earlier.get(judge, np.nan))
    return Judges(earlier.assign(**columns))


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
            table = _read(source, name if names.count(name) == 1 else shown, config)
        if not len(table):
            raise DataError(f"{shown} has no model label filled in.")
        own = source_ids(rows)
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
        return long_form(rows, pd.DataFrame({name: labels.mask(is_graded & (labels == -1))}))
    batch, layout = read_pairs([source] if isinstance(source, Path) else source, config, JUDGES)
    frame, file, columns = batch.frame, batch.origin["file"].iloc[0], layout.many(JUDGES)
    if not (layout.one("doc") and columns):
        raise DataError(f"{file} needs the columns query, doc and model_label, filled in. It has {some(frame, 10)}.")
    rows = layout.rows(batch)
    by_judge = {column: as_model_labels(frame[column], rows, config) for column in columns}
    if len(columns) == 1:
        by_judge = by_author(by_judge[columns[0]], model_authors(frame, columns, is_model=bool).fillna(name), file)
    return long_form(rows, pd.DataFrame(by_judge))
