"""TREC qrels (`query 0 doc grade`) and runs (`query Q0 doc rank score tag`), and either as `query doc number`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Array
from harness.errors import DataError
from harness.io.cells import as_numbers
from harness.io.text import head, located, not_utf8, where, whole_lines
from harness.machine import in_threads

_NUMBER = r"^[-+]?[\d.]+([eE][-+]?\d+)?$"


def read_qrels(path: Path) -> pd.DataFrame:
    layout = "query 0 doc grade"
    if (width := _width(path)) > 5:
        raise DataError(f"{path} looks like a run. Judgments have the fields `{layout}`, and come first.")
    return _fields(path, "query doc grade" if width == 3 else layout).rename(columns={"grade": "label"})


def read_run(path: Path) -> pd.DataFrame:
    """Query, document and score. The rank field is ignored, as trec_eval ignores it, unless it is all there is."""
    rows = _fields(path, "query doc score" if (is_short := _width(path) == 3) else "query Q0 doc rank score tag")
    rows["score"] = scores = as_numbers(rows["score"], rows, "the score")
    if len(unscored := rows[scores.isna()]):
        raise DataError(f"{where(unscored.head(1))}: the score is not a number.")
    return rows.assign(score=-scores) if is_short and _are_ranks(rows, path) else rows


def _are_ranks(rows: pd.DataFrame, path: Path) -> bool:
    """As in MS MARCO's runs: whole numbers from 0 or 1. If they count down the file, they are scores."""
    by_query = rows["score"].groupby(rows["query"])
    if (rows["score"] % 1).any() or by_query.min().isin((0, 1)).mean() <= 0.5 or not (by_query.diff() > 0).any():
        return False
    if rows.duplicated(["query", "score"]).any():
        raise DataError(f"{path}: its third field could be a rank or a score. Add a header: query, doc, and which.")
    return True


def _width(path: Path) -> int:
    """The fields of the first line. A run's that is cut short counts as whole, to be refused as such."""
    words = next(words for line in head(path) if (words := line.partition(" #")[0].split()) and words[0][0] != "#")
    return 6 if words[1:2] == ["Q0"] and len(words) == 3 else len(words)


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


def _fields(path: Path, layout: str) -> pd.DataFrame:
    wanted = {name: at for at, name in enumerate(layout.split()) if name in ("query", "doc", "grade", "score")}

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
        if len(long := numbers[_are_shifted(fields, counts, layout.split())]):
            raise DataError(f"{path}, line {long[0]}: too many fields for `{layout}`. Has an id a space in it?")
        columns = {name: pc.list_element(fields, place) for name, place in wanted.items()}
        return pa.table(columns | {"line": numbers})

    tables = list(in_threads(parse, whole_lines(path)))
    if not sum(map(len, tables)):
        raise DataError(f"{path} has no rows.")
    rows = pa.concat_tables(tables).to_pandas(split_blocks=True)
    return located(rows, path, rows["line"])


def _are_shifted(fields: pa.ListArray, counts: Array, layout: list[str]) -> Array:
    """A comment may follow the fields, and a run's tag may have several words. The numbers must be in their places."""
    shifted = counts > len(layout)
    if shifted.any():
        long = fields.filter(shifted)
        is_fine = pc.starts_with(pc.list_element(long, len(layout)), "#")
        if "tag" in layout:
            rank, tag = (
                pc.match_substring_regex(pc.list_element(long, layout.index(n)), _NUMBER) for n in ("rank", "tag")
            )
            is_fine = pc.or_(is_fine, pc.and_not(rank, tag))
        shifted[shifted] = ~np.asarray(is_fine)
    return shifted
