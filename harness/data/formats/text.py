"""What all readers share: opening a file, telling its format, and the limits on input."""

import codecs
import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, cast

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.errors import DataError

MAX_LINE_BYTES = 4 << 20
MAX_FEATURE_INDEX = 20_000
MAX_FEATURE_VALUES = 4_000_000_000
MAX_QUERY_ROWS = 1_000_000

Format = Literal["parquet", "jsonl", "letor", "trec", "delimited"]
OnBytes = Callable[[int], None]

_CHUNK_BYTES = 8 << 20
_LETOR = re.compile(r"\S+\s+(qid:|\d+:\S)", re.IGNORECASE)
_TREC = re.compile(r"\S+\s+(Q0|[\d.]+)\s+\S+\s+[-+]?[\d.]+(\s|$)", re.IGNORECASE)


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unzipped. A failure to read or decode them becomes a message."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except UnicodeDecodeError:
        raise not_utf8(path) from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def head(path: Path, lines: int = 5000) -> list[str]:
    """The file's first lines."""
    with opened(path) as file:
        start = file.read(MAX_LINE_BYTES + 1)
        found = start.splitlines()
        if len(start) > MAX_LINE_BYTES:
            found.pop()
            if not found:
                raise long_line(path, 1)
        return [line.decode("utf-8-sig") for line in found[:lines]]


def whole_lines(path: Path, on_bytes: OnBytes = lambda _: None) -> Iterator[tuple[Array, int, int]]:
    """Pieces of the file: their bytes, the number of their first line, and how many lines they have."""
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


def format_of(path: Path) -> Format:
    if path.suffix.lower() in (".parquet", ".pq"):
        return "parquet"
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise DataError(f"{path} is a workbook. Save its sheet as CSV UTF-8.")
    lines = [line.strip() for line in head(path)]
    content = [line for line in lines if line and not line.startswith("#")]
    if not content:
        raise DataError(f"{path} has no rows.")
    if content[0].startswith(("{", "[")):
        return "jsonl"
    if path.name.lower().removesuffix(".gz").endswith(".csv"):
        return "delimited"
    if _LETOR.match(content[0]) or any(re.match(r"\S+\s+qid:", line) for line in content[:5]):
        return "letor"
    return "trec" if _TREC.match(content[0]) else "delimited"


def not_utf8(path: Path) -> DataError:
    return DataError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).")


def long_line(path: Path, line: int) -> DataError:
    return DataError(f"{path}, line {line}: a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB.")


def where(rows: pd.DataFrame) -> str:
    """The file and lines of the first rows, as an error message starts."""
    rows = rows.head(4)
    if rows["file"].nunique() > 1:
        return " and ".join(where(rows.iloc[[number]]) for number in range(len(rows)))
    file, lines = str(rows["file"].iloc[0]), [str(line) for line in dict.fromkeys(rows["line"])]
    if lines == ["0"]:  # rows that did not come from a file
        return file
    unit = "row" if file.endswith((".parquet", ".pq", "DataFrame")) else "line"
    return f"{file}, {unit}{'s' * (len(lines) > 1)} {' and '.join(lines)}"


def located(rows: pd.DataFrame, file: object, lines: object) -> pd.DataFrame:
    return rows.assign(file=pd.Categorical.from_codes([0], [str(file)]).repeat(len(rows)), line=lines)
