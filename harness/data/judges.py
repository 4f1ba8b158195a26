"""Reading labels from an LLM or another model. They are kept apart from people's, each judge's on its own scale."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.config import DataConfig
from harness.data.evidence import Judges
from harness.data.grades import no_match
from harness.data.hashing import pair_keys
from harness.errors import ConfigError, DataError, count, some, suggest
from harness.io.cells import as_name, as_text, try_numbers
from harness.io.column_names import explains_the_label, find
from harness.io.layout import Layout, read_pairs
from harness.io.paths import is_found, list_files
from harness.io.purposes import Purpose
from harness.io.questions import Answer, ask, with_values
from harness.io.reader import Batch
from harness.io.text import decoding, format_of
from harness.io.trec import read_qrels

MAX_JUDGES = 20
NO_GRADE = np.inf  # stands for a reply that is none, until those have been counted
# The grade alone, perhaps after a caption such as "Score:", and with any punctuation around it.
_REPLY = r"^\W*?(?:[^\W\d][\w ]{0,30}\W*?[:=]\W*?)?(-?\d+(?:\.\d+)?|[^\W\d]+(?: [^\W\d]+){0,2})(?:\s*/\s*\d+)?\W*$"
_STATUS = re.compile(r"(?i)status|error|success|fail")
_MOST_REPLIES, _MAX_STATES, _CHANCE = 0.5, 6, 1e-4
_ENDINGS = re.compile(r"(\.(gz|csv|tsv|txt|qrels|parquet|jsonl))+$", re.IGNORECASE)


def judge_of_file(file: str | Path) -> str:
    return _ENDINGS.sub("", Path(file).name)


def as_model_labels(table: pd.DataFrame, column: str, config: DataConfig) -> pd.Series:
    """A judge's labels or scores, on its own scale. A reply that is no grade, or a failed call, is `NO_GRADE`."""
    cells = table[column]
    labels, is_words = try_numbers(cells)
    if is_words.any():
        named = {"no": 0, "yes": 1} | {str(name).casefold(): grade for name, grade in (config.grades or {}).items()}
        replies = as_name(cells).str.casefold().str.extract(_REPLY, expand=False)
        labels = labels.fillna(replies.map(named).astype(float)).fillna(try_numbers(replies)[0])
        if labels[is_words].isna().sum() > _MOST_REPLIES * as_text(cells).count():
            raise DataError(
                f"Most of the model labels in column {with_values(cells[labels.isna()])} are no grades. Map named "
                "grades to numbers, as in data.grades='{bad:0,good:1}'."
            )
    failed = (is_words & labels.isna()) | np.isinf(labels) | _failure_code(labels, config)
    return labels.mask(failed | _failed_by_status(labels.mask(failed), table.drop(columns=column)), NO_GRADE)


def _failure_code(labels: pd.Series, config: DataConfig) -> pd.Series:
    """The one value below 0, on a scale that otherwise starts there."""
    below = labels < 0
    if labels[below].nunique() != 1 or labels[~below].nunique() < 2 or config.negative == "junk":
        return below & False
    if config.negative == "auto" and set(labels.dropna()) == {-1, 0, 1}:
        ask(
            f"The model labels in column {with_values(labels)} could run from -1, or -1 could be a failed call.",
            Answer("data.negative", "unjudged", "-1 is a failed call"),
            Answer("data.negative", "junk", "it is the worst grade"),
        )
    return below


def _failed_by_status(labels: pd.Series, others: pd.DataFrame) -> pd.Series:
    """A status column marks them: in its rarer states the label has just one value, which it has elsewhere too."""
    failed, given = pd.Series(False, labels.index), labels.dropna()
    for name, cells in others.loc[given.index].items():
        states = as_text(cells).fillna("")
        states = states if states.nunique() <= _MAX_STATES else states.where(states == "", "filled")
        usual = states == states.mode().iloc[0] if len(states) else states
        if len(odd := given[~usual]) and odd.nunique() == 1 and given[usual].nunique() > 1:
            by_chance = (given[usual] == odd.iloc[0]).mean()
            if by_chance > 0 and (by_chance ** len(odd) < _CHANCE or _STATUS.search(str(name))):
                failed |= (~usual).reindex(labels.index, fill_value=False)
    return failed


def by_author(labels: pd.Series, authors: pd.Series | str, source: object) -> dict[str, pd.Series]:
    """The labels that each model gave. Where `authors` is missing, a person did."""
    authors = pd.Series(authors, labels.index).where(labels.notna())
    if len(names := authors.dropna().unique()) > MAX_JUDGES:
        raise DataError(f"{source} names more than {MAX_JUDGES} model judges: {some(names)}. Keep fewer.")
    return {name: labels.where(authors == name) for name in names}


def model_authors(batch: Batch, layout: Layout, config: DataConfig) -> pd.Series:
    """The model that gave each row's label, going by the user's keys. It is missing where a person did."""
    column, source = layout.one("author"), judge_of_file(batch.origin["file"].iloc[0])
    authors = as_text(batch.frame[column]) if column else pd.Series(None, batch.frame.index, "str")
    if config.model_authors:
        models = [
            name for name in authors.dropna().unique() if any(fnmatch(name, each) for each in config.model_authors)
        ]
        if not models:
            found = f"column {with_values(authors)}" if column else "the data, which needs data.columns.author"
            raise ConfigError(f"data.model_authors matches no author in {found}.")
        authors = authors.where(authors.isin(models))
    elif config.labels_by != "model":
        return authors.mask(authors.notna())
    if column and (explains_the_label(column) or authors.nunique() > MAX_JUDGES):
        authors = authors.mask(authors.notna(), source)
    return authors if config.model_authors else authors.fillna(source)


def no_model_labels() -> pd.DataFrame:
    return pd.DataFrame(columns=["query", "doc", "judge"], dtype="str").assign(label=np.nan)


def source_ids(rows: pd.DataFrame) -> pd.DataFrame:
    """As the user's other files would give them."""
    return pd.DataFrame({"query": rows.get("source_query", rows["query"]), "doc": rows["doc"]})


def long_form(rows: pd.DataFrame, by_judge: pd.DataFrame) -> pd.DataFrame:
    """A row a label: `query`, `doc`, `judge` and `label`."""
    given = [source_ids(rows).assign(judge=name, label=labels) for name, labels in by_judge.items()]
    return pd.concat([no_model_labels(), *given], ignore_index=True).dropna(subset="label")


def mean_labels(labels: pd.Series, by: list[Any]) -> pd.Series:
    return labels.replace(NO_GRADE, np.nan).groupby(by).mean().fillna(NO_GRADE)


def join_model_labels(rows: pd.DataFrame, earlier: pd.DataFrame, table: pd.DataFrame, notes: list[str]) -> Judges:
    """A judge's repeated labels of a pair are averaged, and stand before its `earlier` ones for these rows."""
    columns, keys = {}, pd.Series(pair_keys(source_ids(rows)), rows.index) if len(table) else pd.Series()
    for judge, given in table.groupby("judge", sort=True):
        labels = keys.map(mean_labels(given["label"], [pair_keys(given)]))
        failed, labels = int((labels == NO_GRADE).sum()), labels.replace(NO_GRADE, np.nan)
        missing = f" For {failed:,} more, its call failed or its reply was no grade." * bool(failed)
        notes.append(f"The model judge {judge!r} has labelled {count(labels.count(), 'candidate')}.{missing}")
        columns[judge] = labels.fillna(earlier.get(judge, np.nan))
    return Judges(earlier.assign(**columns).replace(NO_GRADE, np.nan))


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


def read_model_labels(
    sources: Iterable[Path | pd.DataFrame], rows: pd.DataFrame, config: DataConfig, unnamed: str = "model"
) -> pd.DataFrame:
    """`query`, `doc`, `judge` and `label`. Each source must have labelled some of the `rows`."""
    sources, tables = list(sources), [no_model_labels()]
    names = [judge_of_file(source) if isinstance(source, Path) else unnamed for source in sources]
    for source, name in zip(sources, names, strict=True):
        shown = str(source) if isinstance(source, Path) else "The DataFrame"
        with decoding(config.encoding):
            table = _read(source, name if names.count(name) == 1 else shown, config)
        if not (table["label"] != NO_GRADE).any():
            raise DataError(f"{shown} has no model label filled in.")
        if not np.isin(pair_keys(table), pair_keys(source_ids(rows))).any():
            raise no_match(shown, table, "the data", source_ids(rows))
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _read(source: Path | pd.DataFrame, name: str, config: DataConfig) -> pd.DataFrame:
    """A table may have a column for each judge, or one that says who gave each label. Otherwise `name` did."""
    if isinstance(source, Path) and format_of(source) == "trec":
        rows, config = read_qrels(source), replace(config, negative="junk" if config.negative == "junk" else "unjudged")
        return long_form(rows, pd.DataFrame({name: as_model_labels(rows[["label"]], "label", config)}))
    purpose = Purpose.pairs(config, "model_label", "author")
    batch, layout = read_pairs([source] if isinstance(source, Path) else source, purpose)
    frame, file, columns = batch.frame, batch.origin["file"].iloc[0], layout.many("model_label")
    if not (layout.one("doc") and columns):
        raise DataError(f"{file} needs the columns query, doc and model_label, filled in. It has {some(frame, 10)}.")
    statuses = [column for column in frame if column not in layout.by_column]
    by_judge = {column: as_model_labels(frame[[column, *statuses]], column, config) for column in columns}
    if len(columns) == 1:
        author = layout.one("author")
        authors = as_text(frame[author]) if author and not explains_the_label(author) else pd.Series(name, frame.index)
        by_judge = by_author(by_judge[columns[0]], authors.fillna(name), file)
    return long_form(layout.rows(batch), pd.DataFrame(by_judge))
