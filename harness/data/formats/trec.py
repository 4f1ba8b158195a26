"""TREC qrels (`query 0 doc grade`) and runs (`query Q0 doc rank score tag`)."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Array
from harness.data.formats.text import located, not_utf8, where, whole_lines
from harness.data.formats.values import as_numbers
from harness.errors import DataError
from harness.machine import in_threads


def read_qrels(path: Path) -> pd.DataFrame:
    layout = "query 0 doc grade"
    rows = _fields(path, {"query": 0, "doc": 2, "label": 3}, layout)
    if (rows["fields"] > 5).all():
        raise DataError(f"{path} looks like a run. Judgments have the fields `{layout}`, and come first.")
    return rows.drop(columns="fields")


def read_run(path: Path) -> pd.DataFrame:
    """Query, document and score. The rank field is ignored, as trec_eval ignores it."""
    rows = _fields(path, {"query": 0, "doc": 2, "score": 4}, "query Q0 doc rank score tag")
    rows["score"] = as_numbers(rows["score"], rows, "the score")
    if len(unscored := rows[rows["score"].isna()]):
        raise DataError(f"{where(unscored.head(1))}: the score is not a number.")
    return rows.drop(columns="fields")


def format_run(ranked: pd.DataFrame, tag: str) -> str:
    """Rows with `query`, `doc`, `rank` and `score` as the text of a run."""
    for column in ("query", "doc"):
        if len(spaced := ranked[column][ranked[column].str.contains(r"\s")]):
            raise DataError(f"A TREC run cannot hold the {column} id {spaced.iloc[0]!r}. Write a .csv instead.")
    if len(twice := ranked[ranked.duplicated(["query", "doc"])]):
        raise DataError(
            f"A TREC run cannot hold document {twice['doc'].iloc[0]!r} twice for a query. Write a .csv instead."
        )
    tag = "_".join(tag.split())
    rows = zip(*(ranked[name].tolist() for name in ("query", "doc", "rank", "score")), strict=True)
    return "".join(f"{query} Q0 {doc} {rank} {score!r} {tag}\n" for query, doc, rank, score in rows)


def _fields(path: Path, wanted: dict[str, int], layout: str) -> pd.DataFrame:
    def parse(piece: tuple[Array, int, int]) -> pa.Table:
        text, first_line, _ = piece
        whole = pa.LargeStringArray.from_buffers(1, pa.py_buffer(np.array([0, len(text)])), pa.py_buffer(text))
        try:
            whole.validate(full=True)
        except pa.ArrowInvalid:
            raise not_utf8(path) from None
        lines = pc.ascii_trim_whitespace(pc.split_pattern(whole, "\n").values)
        has_data = pc.invert(pc.or_(pc.equal(lines, ""), pc.starts_with(lines, "#")))
        numbers = np.flatnonzero(has_data) + first_line
        fields = pc.ascii_split_whitespace(lines.filter(has_data))
        counts = pc.list_value_length(fields).to_numpy()
        if len(short := numbers[counts <= max(wanted.values())]):
            raise DataError(f"{path}, line {short[0]}: too few fields. Each line should be `{layout}`.")
        columns = {name: pc.list_element(fields, place) for name, place in wanted.items()}
        return pa.table(columns | {"fields": counts, "line": numbers})

    tables = list(in_threads(parse, whole_lines(path)))
    if not sum(map(len, tables)):
        raise DataError(f"{path} has no rows.")
    rows = pa.concat_tables(tables).to_pandas(split_blocks=True)
    return located(rows, path, rows["line"])
