"""LETOR, SVMlight and RankLib files: `grade qid:ID index:value ... # comment`."""

import codecs
import mmap
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.arrays import Array, offsets_of
from harness.data.formats import letor_scan
from harness.data.formats.text import (
    MAX_FEATURE_INDEX,
    MAX_FEATURE_VALUES,
    MAX_LINE_BYTES,
    OnBytes,
    located,
    long_line,
    opened,
    where,
)
from harness.errors import DataError

_CHUNK_BYTES = 8 << 20
_THREADS = min(os.cpu_count() or 1, 4)


class _Block(NamedTuple):
    rows: pd.DataFrame
    features: Array
    indices: Array  # the feature indices that occur


def read_letor(paths: Sequence[Path], on_bytes: OnBytes) -> tuple[pd.DataFrame, Array, list[str]]:
    """Rows, features and feature names. All files share one numbering, and an absent feature is 0."""
    tables, matrices, indices = [], deque[Array](), set[int]()
    for path in paths:
        blocks = list(_blocks(path, on_bytes))
        tables.append(_identify(pd.concat([block.rows for block in blocks], ignore_index=True), path))
        matrices.extend(block.features for block in blocks)
        indices.update(*(block.indices.tolist() for block in blocks))
        del blocks
    rows = pd.concat(tables, ignore_index=True)
    first, stop = int(0 not in indices), max(indices, default=0) + 1
    _check_size(len(rows), stop, str(paths[0]))
    features, filled = np.zeros((len(rows), stop - first), np.float32), 0
    while matrices:  # each block is freed as it is copied, so the matrix is never held twice
        block = matrices.popleft()[:, first:stop]
        features[filled : filled + len(block), : block.shape[1]] = block
        filled += len(block)
    return _with_docs(rows), features, [f"f{index}" for index in range(first, stop)]


def sizes_file(path: Path) -> Path | None:
    """The file of query sizes that LightGBM and XGBoost keep beside data that has no `qid:`."""
    names = (base + end for base in (path.name, path.name.removesuffix(".gz")) for end in (".query", ".group"))
    return next(filter(Path.is_file, map(path.with_name, names)), None)


def _blocks(path: Path, on_bytes: OnBytes) -> Iterator[_Block]:
    width, pending = 1, deque[Future[_Block]]()
    with ThreadPoolExecutor(_THREADS) as pool:
        for text, line, lines in _chunks(path, on_bytes):
            pending.append(pool.submit(_parse, path, text, line, lines, width))
            if len(pending) > _THREADS or line == 1:
                block = pending.popleft().result()
                width = max(width, int(block.indices.max(initial=0)) + 1)
                _check_size(line, width, str(path))
                yield block
        yield from (future.result() for future in pending)


def _chunks(path: Path, on_bytes: OnBytes) -> Iterator[tuple[Array, int, int]]:
    """Whole lines, the number of the first, and how many they are."""
    line, done = 1, 0
    with opened(path) as file:
        while text := file.read(_CHUNK_BYTES) + file.readline(MAX_LINE_BYTES):
            if b"\r" in text:
                text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            text = text.removeprefix(codecs.BOM_UTF8)
            content = np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8)
            lengths = np.diff(np.flatnonzero(content == ord("\n")), prepend=-1)
            if lengths.max() > MAX_LINE_BYTES:
                raise long_line(path, line + int(lengths.argmax()))
            yield content, line, len(lengths)
            line += len(lengths)
            position = os.lseek(file.fileno(), 0, os.SEEK_CUR)
            on_bytes(position - done)
            done = position


def _parse(path: Path, text: Array, first_line: int, lines: int, width: int) -> _Block:
    while True:
        features, labels = _returnable_zeros(lines, width), np.empty(lines)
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
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    rows = pd.DataFrame({"query": query, "comment": comment, "label": labels[:count]})
    return _Block(located(rows, path, marks[:, 0] + first_line), features[:count], np.flatnonzero(seen >= 0))


_PROBLEMS = {
    letor_scan.BAD_LABEL: "is not a grade. Start each line with a number, or with # for a comment.",
    letor_scan.BAD_FEATURE: "is not a feature. Write index:value, with a decimal point.",
    letor_scan.REPEATED_FEATURE: "repeats a feature index of that line. Keep one value.",
    letor_scan.TOO_NARROW: f"is past the limit of {MAX_FEATURE_INDEX:,} for a feature index. Renumber it.",
}


def _returnable_zeros(rows: int, width: int) -> Array:
    """Mapped memory goes back to the system when it is freed; the allocator would keep blocks of this size."""
    pages = mmap.mmap(-1, 4 * rows * width, access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, np.float32).reshape(rows, width)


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
    names = [f"{path.name.removesuffix('.gz')}:{number + 1}" for number in range(len(sizes))]
    return rows.assign(query=pd.array(names, dtype="str").repeat(list(map(int, sizes))))


def _with_docs(rows: pd.DataFrame) -> pd.DataFrame:
    """Document ids come from `#docid = X`, or from a comment's first word as RankLib users write it."""
    comments = rows.pop("comment")
    if (comments == "").all():
        return rows
    declared = comments.str.contains(r"(?i)\bdoc_?id\s*[=:]\s*\S")
    if declared.any():
        if not declared.all():
            raise DataError(f"{where(rows[~declared].head(1))}: no `#docid = X`, though other lines have one.")
        return rows.assign(doc=comments.str.replace(r"(?i)^.*?\bdoc_?id\s*[=:]\s*(\S+).*$", r"\1", regex=True))
    named = rows.assign(doc=comments.str.replace(r"^#\s*(\S*).*$", r"\1", regex=True))
    are_ids = (named["doc"] != "").all() and named.duplicated(["query", "doc"]).mean() < 0.75
    return named if are_ids else rows
