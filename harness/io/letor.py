"""LETOR, SVMlight and RankLib files: `grade qid:ID index:value ... # comment`."""

import errno
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.arrays import Array, offsets_of
from harness.errors import DataError, some
from harness.io import letor_scan
from harness.io.cells import with_ids_as_seen
from harness.io.spool import spooled
from harness.io.text import (
    MAX_FEATURE_INDEX,
    MAX_FEATURE_VALUES,
    OnBytes,
    located,
    not_utf8,
    opened,
    out_of_memory,
    plain_name,
    where,
    whole_lines,
)
from harness.machine import in_threads


class _Block(NamedTuple):
    rows: pd.DataFrame
    features: Array
    indices: Array  # the feature indices that occur


def read_letor(paths: Sequence[Path], on_bytes: OnBytes) -> tuple[pd.DataFrame, Array, list[str]]:
    """Rows, features and feature names. All files share one numbering, and an absent feature is 0."""
    rows, features, names = letor_as_written(paths, on_bytes)
    return with_ids_as_seen(rows), features, names


def letor_as_written(paths: Sequence[Path], on_bytes: OnBytes) -> tuple[pd.DataFrame, Array, list[str]]:
    tables, indices = list[pd.DataFrame](), set[int]()

    def matrices() -> Iterator[Array]:
        for path in paths:
            rows = []
            for block in _blocks(path, on_bytes):
                rows.append(block.rows)
                indices.update(block.indices.tolist())
                _check_size(sum(map(len, [*tables, *rows])), width := max(indices, default=0) + 1, str(path))
                yield block.features[:, :width]
            tables.append(_identify(pd.concat(rows, ignore_index=True), path))

    try:
        features = spooled(matrices())
    except (MemoryError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOMEM, errno.ENOSPC):
            raise
        raise out_of_memory(some(paths)) from None
    first = int(0 not in indices)
    names = [f"f{index}" for index in range(first, features.shape[1])]
    return _with_docs(pd.concat(tables, ignore_index=True)), features[:, first:], names


def sizes_file(path: Path) -> Path | None:
    """The file of query sizes that LightGBM and XGBoost keep beside data that has no `qid:`."""
    names = (base + end for base in (path.name, plain_name(path)) for end in (".query", ".group"))
    return next(filter(Path.is_file, map(path.with_name, names)), None)


def _blocks(path: Path, on_bytes: OnBytes) -> Iterator[_Block]:
    chunks = whole_lines(path, on_bytes)
    yield (first := _parse(path, next(chunks), 1))
    width = int(first.indices.max(initial=0)) + 1
    yield from in_threads(lambda chunk: _parse(path, chunk, width), chunks)


def _parse(path: Path, chunk: tuple[Array, int, int], width: int) -> _Block:
    text, first_line, lines = chunk
    while True:
        features, labels = np.zeros((lines, width), np.float32), np.empty(lines)
        marks, seen = np.zeros((lines, 5), np.int64), np.full(width, -1)
        status, count, at, index = letor_scan.scan(text, features, labels, marks, seen)
        if status == letor_scan.FINE:
            break
        place = f"{path}, line {first_line + np.count_nonzero(text[:at] == ord(chr(10)))}"
        if status != letor_scan.TOO_NARROW or index > MAX_FEATURE_INDEX:
            token = text[at : at + 40].tobytes().split(b"\n")[0].split(b" ")[0].decode(errors="replace")
            raise DataError(f"{place}: {token!r} {_PROBLEMS[status]}")
        _check_size(lines, index, place)
        width = min(2 * index, MAX_FEATURE_INDEX) + 1
    marks = marks[:count]
    try:
        query, comment = _strings(text, marks[:, 1], marks[:, 2]), _strings(text, marks[:, 3], marks[:, 4])
    except pa.ArrowInvalid:
        raise not_utf8(path) from None
    rows = pd.DataFrame({"query": query, "comment": comment, "label": labels[:count]})
    return _Block(located(rows, path, marks[:, 0] + first_line), features[:count], np.flatnonzero(seen >= 0))


_PROBLEMS = {
    letor_scan.BAD_LABEL: "is not a grade. Start each line with a number, or with # for a comment.",
    letor_scan.BAD_FEATURE: "is not a feature. Write index:value, with a decimal point.",
    letor_scan.REPEATED_FEATURE: "repeats a feature index of that line. Keep one value.",
    letor_scan.TOO_NARROW: f"is past the limit of {MAX_FEATURE_INDEX:,} for a feature index. Renumber it.",
}


def _check_size(rows: int, width: int, place: str) -> None:
    if rows * width > MAX_FEATURE_VALUES:
        raise DataError(
            f"{place}: {rows:,} rows of {width:,} features pass the limit of {MAX_FEATURE_VALUES:,} values. "
            "Look for a stray feature index, or sample the queries."
        )


def _strings(text: Array, starts: Array, stops: Array) -> pd.Series:
    offsets = offsets_of(stops - starts)
    content = letor_scan.gather(text, starts.copy(), offsets)
    column = pa.LargeStringArray.from_buffers(len(starts), pa.py_buffer(offsets), pa.py_buffer(content))
    column.validate(full=True)
    return column.to_pandas()


def _identify(rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Give each row its query, from `qid:` or from the file of sizes."""
    nameless = rows["query"] == ""
    if not nameless.any():
        return rows
    beside = sizes_file(path)
    if beside is None or not nameless.all():
        cure = f"Add one, or put the query sizes in {path.name}.query" if nameless.all() else "Add one"
        raise DataError(f"{where(rows[nameless].head(1))}: no qid:ID follows the grade. {cure}.")
    with opened(beside) as file:
        sizes = file.read().decode("utf-8-sig").split()
    if not all(size.isdecimal() for size in sizes) or sum(map(int, sizes)) != len(rows):
        raise DataError(f"{beside} must list whole numbers that add up to the {len(rows):,} rows of {path}.")
    names = [f"{plain_name(path)}:{number + 1}" for number in range(len(sizes))]
    return rows.assign(query=pd.array(names, dtype="str").repeat(list(map(int, sizes))))


def _with_docs(rows: pd.DataFrame) -> pd.DataFrame:
    """Document ids come from `#docid = X` or `# docno=X`, or from a comment's first word as RankLib users write it."""
    comments = rows.pop("comment")
    if (comments == "").all():
        return rows
    declared = comments.str.contains(r"(?i)\bdoc_?(?:id|no)\s*[=:]\s*\S")
    if declared.any():
        if not declared.all():
            raise DataError(f"{where(rows[~declared].head(1))}: no `#docid = X`, though other lines have one.")
        return rows.assign(doc=comments.str.replace(r"(?i)^.*?\bdoc_?(?:id|no)\s*[=:]\s*(\S+).*$", r"\1", regex=True))
    named = rows.assign(doc=comments.str.replace(r"^#\s*(\S*).*$", r"\1", regex=True))
    are_ids = (named["doc"] != "").all() and named.duplicated(["query", "doc"]).mean() < 0.75
    return named if are_ids else rows
