"""TREC qrels (`query 0 doc grade`) and runs (`query Q0 doc rank score tag`), and either as `query doc number`."""

from pathlib import Path

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.errors import DataError
from harness.io.cells import as_numbers, with_ids_as_seen
from harness.io.delimited import scan_cells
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
    if scores.hasnans:
        raise DataError(f"{where(rows[scores.isna()].head(1))}: the score is not a number.")
    return rows.assign(score=-scores) if is_short and _are_ranks(rows, path) else rows


def read_run_by_rank(path: Path) -> pd.DataFrame:
    rows = _fields(path, "query Q0 doc score rank tag")  # so that the rank field comes as the score
    return rows.assign(score=-as_numbers(rows["score"], rows, "the rank"))


def start_of_run(path: Path) -> pd.DataFrame:
    """The query, rank and score of those of the first lines that have all three."""
    lines = [(words[0], *words[3:5]) for words in map(str.split, head(path)) if len(words) > 5]
    return pd.DataFrame(lines, columns=["query", "rank", "score"], dtype="str")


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
    lines = (line.partition(" #")[0].encode().split() for line in head(path))  # as bytes, a no-break space is no gap
    words = next(words for words in lines if words and not words[0].startswith(b"#"))
    return 6 if words[1:2] == [b"Q0"] and len(words) == 3 else len(words)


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
    pieces = list(in_threads(lambda piece: _parse(path, *piece[:2], layout), whole_lines(path)))
    if not sum(map(len, pieces)):
        raise DataError(f"{path} has no rows.")
    return with_ids_as_seen(pd.concat(pieces, ignore_index=True))


def _parse(path: Path, text: Array, first_line: int, layout: str) -> pd.DataFrame:
    import polars as pl  # slow to load

    names = [*layout.split(), "more"]
    wanted = [name for name in names if name in ("query", "doc", "grade", "score")]
    every = scan_cells(_single_spaced(text), len(names), " ", {}, quote=None).select(
        pl.nth(place).alias(name) for place, name in enumerate(names)
    )
    every = every.with_row_index("line", first_line).filter(~pl.col("query").str.starts_with("#"))
    try:
        fields = every.select(*wanted, "more", "line").collect()
    except pl.exceptions.ComputeError:
        raise not_utf8(path) from None
    if len(short := fields.filter(pl.col(wanted[-1]).is_null())):
        raise DataError(f"{path}, line {short['line'][0]}: too few fields. Each line should be `{layout}`.")
    # A comment may follow the fields, and a run's tag may have several words. The numbers must be in their places.
    is_shifted = ~pl.col("more").str.starts_with("#")
    if "tag" in names:
        is_shifted &= ~pl.col("rank").str.contains(_NUMBER) | pl.col("tag").str.contains(_NUMBER)
    if fields["more"].count() and len(long := every.filter(is_shifted).collect()):
        raise DataError(f"{path}, line {long['line'][0]}: too many fields for `{layout}`. Has an id a space in it?")
    if "score" in names and not (scores := fields["score"].cast(float, strict=False)).has_nulls():
        fields = fields.with_columns(scores)
    rows = fields.select(*wanted, pl.col("line").cast(pl.Int32)).to_pandas(split_blocks=True)
    return located(rows, path, rows["line"])


def _single_spaced(text: Array) -> bytes:
    """With one space between fields, and none before a line's first."""
    spaced = text.tobytes().replace(b"\t", b" ").replace(b"\v", b" ").replace(b"\f", b" ")
    is_space = np.frombuffer(spaced, np.uint8) == ord(" ")
    is_gap = is_space | (text == ord("\n"))
    is_space[1:] &= is_gap[:-1]
    return np.frombuffer(spaced, np.uint8)[~is_space].tobytes() if is_space.any() else spaced
