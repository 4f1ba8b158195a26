"""What all readers share: opening a file, telling its format, and the limits on input."""

import codecs
import csv
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from datetime import date, datetime, time
from functools import lru_cache
from io import BufferedReader, BytesIO, StringIO
from lzma import LZMAError
from pathlib import Path
from tarfile import TarError
from typing import IO, Literal
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle
from zstandard import ZstdError

from harness.arrays import Array
from harness.errors import DataError, some

MAX_LINE_BYTES = 4 << 20
MAX_FEATURE_INDEX = 20_000
MAX_FEATURE_VALUES = 4_000_000_000
MAX_QUERY_ROWS = 1_000_000

Format = Literal["parquet", "json", "letor", "trec", "delimited"]
OnBytes = Callable[[int], None]
Names = Callable[[str], bool]  # a test of a column's name

_CHUNK_BYTES = 8 << 20
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_NOT_CONTENT = re.compile(r"/$|(^|/)(__MACOSX/|\.[^/]*$)")  # folders, and what a Mac adds to an archive
_encoding = ContextVar("encoding", default="utf-8")
_TRIPLE = re.compile(r"[^\s,;|]+\s+[^\s,;]+\s+[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_LETOR = re.compile(r"\S+\s+(qid:|\d+:\S)", re.IGNORECASE | re.ASCII)
_TREC = re.compile(r"\S+\s+(Q0\s|[\d.]+\s+\S+\s+[-+]?[\d.]+(\s|$))", re.IGNORECASE | re.ASCII)


def ignore_progress(_: int) -> None:
    """For callers that show no progress."""


@contextmanager
def decoding(encoding: str) -> Iterator[None]:
    """Files that are opened meanwhile have this encoding."""
    token = _encoding.set(encoding)
    try:
        yield
    finally:
        _encoding.reset(token)


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file as UTF-8, unpacked by its ending. A failure to read or decode it becomes a message."""
    try:
        if path.suffix.lower() in _WORKBOOKS:
            yield BytesIO(_sheet_as_csv(path, path.stat().st_mtime_ns))
            return
        with _unpacked(path) as file:
            yield BufferedReader(pa.transcoding_input_stream(pa.PythonFile(file, "r"), _encoding.get(), "utf-8"))
    except UnicodeError:
        raise not_utf8(path) from None
    except (OSError, EOFError, zlib.error, BadZipFile, LZMAError, ZstdError, TarError) as error:
        raise DataError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        try:
            if path.suffix.lower() == ".zip":
                archive = stack.enter_context(ZipFile(path))
                names = [name for name in archive.namelist() if not _NOT_CONTENT.search(name)]
                if len(names) != 1:
                    raise ValueError(f"it must hold one file, and has {some(names) or 'none'}")
                file = stack.enter_context(archive.open(names[0]))
            else:
                file = stack.enter_context(get_handle(path, "rb", compression="infer", is_text=False)).handle
        except (ValueError, RuntimeError) as error:  # several files, a password, or a rare compression
            raise DataError(f"{path} cannot be read: {error}. Unpack it.") from None
        yield file


@lru_cache(1)
def _sheet_as_csv(path: Path, changed: int) -> bytes:
    """Its one table. A sheet of notes, which has a single row or column, is passed over, and so is a hidden one."""
    import python_calamine as calamine

    try:
        with calamine.load_workbook(path) as book:
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
            tables = {sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False) for sheet in sheets}
    except calamine.CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}.") from None
    sheets = [sheet for sheet in sheets if min(tables[sheet.name].height, tables[sheet.name].width) > 1]
    sheets = [sheet for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible] or sheets
    if len(names := [sheet.name for sheet in sheets]) != 1:
        raise DataError(f"{path} must have one sheet with a table, and has {some(names) or 'none'}. Keep one.")

    def written(cell: object) -> object:
        if isinstance(cell, float) and cell.is_integer():  # a workbook keeps 15 digits, and the exponent shows it
            return int(cell) if abs(cell) < 1e15 else np.format_float_scientific(cell, trim="-")
        if type(cell) is date:
            return datetime.combine(cell, time())
        return cell.value if isinstance(cell, calamine.CellError) else cell

    rows, text = tables[names[0]].to_python(skip_empty_area=False, preserve_errors=True), StringIO()
    csv.writer(text).writerows(map(written, row) for row in rows)
    return text.getvalue().encode()


def without_half_characters(text: str) -> str:
    """Java and JavaScript can cut an emoji in two, and no encoding holds the half."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def plain_name(path: Path) -> str:
    """Without the ending of its compression."""
    return re.sub(r"(?i)\.(gz|bz2|xz|zst|zip)$", "", path.name)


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
    line, left = 1, path.stat().st_size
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
            on_bytes(read := min(len(text), left))
            left -= read


def is_parquet(path: Path) -> bool:
    """Athena and Hive give their files no ending."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return True
    with suppress(OSError), path.open("rb") as file:  # reading it will say what is wrong
        return file.read(5) == b"PAR1\x15"
    return False


def format_of(path: Path) -> Format:
    if is_parquet(path):
        return "parquet"
    if path.suffix.lower() in _WORKBOOKS:
        return "delimited"
    if plain_name(path).lower().endswith(".json"):
        return "json"
    lines = [line.strip() for line in head(path)]
    if any(line.count("\0") > len(line) / 4 for line in lines[:2]) or "\0" in "".join(
        lines[:1]
    ):  # UTF-16 without a mark passes for UTF-8
        raise not_utf8(path)
    content = [line for line in lines if line and not line.startswith("#")]
    if not content:
        raise DataError(f"{path} has no rows.")
    if content[0].startswith(("{", "[")):
        return "json"
    if plain_name(path).lower().endswith(".csv"):
        return "delimited"
    if _LETOR.match(content[0]) or any(re.match(r"(?a)\S+\s+qid:", line) for line in content[:5]):
        return "letor"
    triples = [bool(_TRIPLE.fullmatch(line)) for line in content[:5]]  # one alone may be a title, above a header
    return "trec" if _TREC.match(content[0]) or (all(triples[:2]) and np.mean(triples) > 0.5) else "delimited"


def not_utf8(path: Path) -> DataError:
    if plain_name(path) != path.name:
        return DataError(
            f"{path} holds no {_encoding.get().upper()} text. "
            "Set data.encoding or, if it holds Parquet or a workbook, unpack it."
        )
    return DataError(
        f"{path} is not {_encoding.get().upper()} text. Name its encoding, as in data.encoding=cp1252 or "
        "data.encoding=utf-16, or save it as UTF-8 (in Excel: CSV UTF-8)."
    )


def out_of_memory(source: object) -> DataError:
    return DataError(
        f"There is no room for {source}: every feature of every row takes 4 bytes, even a 0. "
        "Number the features without gaps, use fewer, or sample the queries."
    )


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
