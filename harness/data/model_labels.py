"""Labels from an LLM or another model. They are kept apart from the human ones: a column a judge, on its own scale."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.data.dataset import MODEL, Dataset
from harness.data.hashing import pair_keys
from harness.errors import DataError, count, some
from harness.io.cells import as_text
from harness.io.column_names import describes_a_model, may_name_the_judge, names_a_model

MAX_JUDGES = 20
_MAX_GRADES = 11  # labels with more values are scores
_TOP_GRADE = 3  # that a judge's highest score stands for
_ENDINGS = re.compile(r"(\.(gz|csv|tsv|txt|qrels|parquet|jsonl))+$", re.IGNORECASE)


def judge_of_file(file: str | Path) -> str:
    return _ENDINGS.sub("", Path(file).name)


def judge_columns(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows if name.startswith(MODEL)]


def as_judge(rows: pd.DataFrame, judges: pd.Series | str) -> pd.DataFrame:
    """The rows, with their labels moved to the model that gave them. Where `judges` is missing, a person did."""
    judges = pd.Series(judges, rows.index).where(rows["label"].notna())
    if len(names := judges.dropna().unique()) > MAX_JUDGES:
        raise DataError(f"{rows['file'].iloc[0]} names more than {MAX_JUDGES} model judges: {some(names)}. Keep fewer.")
    theirs = {MODEL + name: rows["label"].where(judges == name) for name in names}
    return rows.assign(label=rows["label"].where(judges.isna()), **theirs)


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


def model_labels_in(rows: pd.DataFrame) -> pd.DataFrame:
    """A row a label: `query`, `doc`, `judge` and `label`."""
    ids = _ids(rows) if judge_columns(rows) else rows
    given = [ids.assign(judge=name.removeprefix(MODEL), label=rows[name]) for name in judge_columns(rows)]
    return pd.concat([no_model_labels(), *given], ignore_index=True).dropna(subset="label")


def join_model_labels(rows: pd.DataFrame, table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A judge's repeated labels of a pair are averaged, and stand before any that the rows had from it."""
    if not len(table):
        return rows
    keys, columns = pd.Series(pair_keys(_ids(rows)), rows.index), {}
    for judge, given in table.groupby("judge", sort=True):
        labels = keys.map(given["label"].groupby(pair_keys(given)).mean())
        notes.append(f"The model judge {judge!r} has labelled {count(labels.count(), 'candidate')}.")
        columns[f"{MODEL}{judge}"] = labels.fillna(rows.get(f"{MODEL}{judge}", np.nan))
    return rows.assign(**columns)


def with_model_labels(data: Dataset, table: pd.DataFrame) -> Dataset:
    if not len(table):
        return data
    notes = list(data.schema.notes)
    rows = join_model_labels(data.rows, table, notes)
    if data.schema.scale.from_model:
        rows["label"] = opinion(rows)
    return replace(data, rows=rows, schema=replace(data.schema, notes=tuple(notes)))


def opinion(rows: pd.DataFrame) -> pd.Series:
    """Grades from the judges alone: their mean, once each is stretched to run from 0 to the same top grade."""
    labels = rows[judge_columns(rows)]
    spans = labels.max() - labels.min()
    are_grades = (labels.nunique() <= _MAX_GRADES) & (labels.fillna(0) % 1 == 0).all() & (spans < _MAX_GRADES)
    return ((labels - labels.min()) / spans.where(spans > 0, 1)).mean(axis=1) * spans.where(
        are_grades, _TOP_GRADE
    ).max()


def _ids(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"query": rows.get("source_query", rows["query"]), "doc": rows["doc"]})
