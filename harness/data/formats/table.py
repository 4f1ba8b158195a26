"""CSV, TSV, Parquet and JSON Lines as DataFrames, indexed by line."""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from harness.data.formats.text import MAX_LINE_BYTES, format_of, head, not_utf8, opened
from harness.errors import DataError

Names = Callable[[str], bool]
_BATCH_ROWS = 200_000
_HEAD_LINES = 50


def read_table(path: Path, is_query: Names, is_text: Names) -> pd.DataFrame:
    """`is_query` tells the header from a title above it; `is_text` names columns to keep as typed."""
    kind = format_of(path)
    with _explained(path):
        if kind == "parquet":
            frame = frame_of(pyarrow.parquet.ParquetFile(path).read(), first_line=1)
        elif kind == "jsonl":
            frame = _read_json_lines(path)
        else:
            frame = Delimited(path, is_query, is_text).read()
    return tidy(frame, path)


def read_batches(path: Path, is_query: Names) -> Iterator[pd.DataFrame]:
    """The same table a piece at a time. Delimited cells stay text, as no piece can speak for a column's type."""
    kind = format_of(path)
    with _explained(path):
        if kind == "jsonl":
            yield tidy(_read_json_lines(path), path)
            return
        text = None if kind == "parquet" else Delimited(path, is_query, lambda _: True)
        line = text.header_line + 1 if text else 1
        for batch in text.batches() if text else pyarrow.parquet.ParquetFile(path).iter_batches(_BATCH_ROWS):
            frame, line = frame_of(pa.Table.from_batches([batch]), line), line + len(batch)
            if len(frame := tidy(frame, path, may_be_empty=True)):
                yield frame


def column_names(path: Path, is_query: Names) -> list[str]:
    """Without reading the rows. For JSON Lines, those of the first lines."""
    kind = format_of(path)
    with _explained(path):
        if kind == "jsonl":
            return list(_read_json_lines(path, _HEAD_LINES))
        names = pyarrow.parquet.read_schema(path).names if kind == "parquet" else _find_header(path, is_query)[2]
    return [name.strip() for name in names]


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, csv.Error, UnicodeDecodeError) as error:
        if "UTF8" in str(error):
            raise not_utf8(path) from None
        raise DataError(f"{path} cannot be read: {str(error).splitlines()[0][:200]}") from None


def tidy(frame: pd.DataFrame, source: object, may_be_empty: bool = False) -> pd.DataFrame:
    """Names trimmed, blank rows dropped, and a column of vectors spread into one column a value."""
    names = [str(name).strip() or f"Unnamed: {place}" for place, name in enumerate(frame.columns)]
    frame = frame.set_axis(names, axis=1)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"{source} has two columns named {repeated!r}. Rename or remove one.")
    blank = blank_rows(frame)
    frame = frame.drop(index=blank) if len(blank) else frame
    if not len(frame):
        if may_be_empty:
            return frame
        raise DataError(f"{source} has no rows.")
    for name in names:
        if frame[name].dtype == object and isinstance(frame[name].iloc[0], list | np.ndarray):
            frame = _spread_vectors(frame, name, source)
    return frame


def blank_rows(frame: pd.DataFrame) -> pd.Index:
    blank = frame.index
    for name in frame:
        if not len(blank):
            break
        cells = frame[name].loc[blank] if len(blank) < len(frame) else frame[name]
        blank = blank[cells.isna() | (cells.dtype == "str" and cells.str.strip() == "")]
    return blank


def _spread_vectors(frame: pd.DataFrame, name: str, source: object) -> pd.DataFrame:
    if np.asarray(frame[name].iloc[0], dtype=object).ndim != 1 or not all(
        isinstance(value, float | int | np.number) for value in frame[name].iloc[0]
    ):
        return frame
    try:
        values = np.array(frame[name].tolist(), dtype=np.float32)
    except (ValueError, TypeError):
        raise DataError(f"{source}: the lists in column {name!r} must be numbers, of one length.") from None
    spread = pd.DataFrame(values, index=frame.index).add_prefix(f"{name}.")
    return pd.concat([frame.drop(columns=name), spread], axis=1)


def frame_of(table: pa.Table, first_line: int) -> pd.DataFrame:
    table = table.flatten()  # the only reference, so that each column is freed as it is converted
    frame = table.to_pandas(split_blocks=True, self_destruct=True, ignore_metadata=True, date_as_object=False)
    return frame.set_axis(pd.RangeIndex(first_line, first_line + len(frame)))


def _read_json_lines(path: Path, limit: int | None = None) -> pd.DataFrame:
    records = {}
    with opened(path) as file:
        for number, line in enumerate(islice(file, limit), start=1):
            if text := line.decode("utf-8-sig").strip():
                try:
                    records[number] = {**json.loads(text)}
                except (ValueError, TypeError, RecursionError):
                    raise DataError(f"{path}, line {number}: each line must be one JSON object.") from None
    return pd.json_normalize(list(records.values())).set_axis(list(records))


class Delimited:
    def __init__(self, path: Path, is_query: Names, is_text: Names) -> None:
        self.path, self._is_text, self._ragged = path, is_text, list[Any]()
        self.header_line, self._delimiter, self._names = _find_header(path, is_query)

    def read(self) -> pd.DataFrame:
        with suppress(pa.ArrowInvalid), opened(self.path) as file:
            return frame_of(pyarrow.csv.read_csv(file, *self._options(threads=True)), self.header_line + 1)
        # Only a single thread knows the number of the row at fault.
        with self._naming_ragged_rows(), opened(self.path) as file:
            return frame_of(pyarrow.csv.read_csv(file, *self._options(threads=False)), self.header_line + 1)

    def batches(self) -> Iterator[pa.RecordBatch]:
        with self._naming_ragged_rows(), opened(self.path) as file:
            yield from pyarrow.csv.open_csv(file, *self._options(threads=False))

    def parse(self, rows: bytes, has_header: bool, types: dict[str, pa.DataType] | None = None) -> pa.Table:
        """Some whole rows of the file."""
        reading, parsing, converting = self._options(threads=False)
        reading.skip_rows, converting.column_types = self.header_line * has_header, types or converting.column_types
        return pyarrow.csv.read_csv(pa.BufferReader(rows), reading, parsing, converting)

    def _options(self, threads: bool) -> tuple[Any, ...]:
        return (
            pyarrow.csv.ReadOptions(
                use_threads=threads, block_size=2 * MAX_LINE_BYTES, skip_rows=self.header_line, column_names=self._names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=self._on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(column_types={name: pa.string() for name in self._names if self._is_text(name)}),
        )

    def _on_ragged_row(self, row: Any) -> str:
        if not row.text.strip(f" \t{self._delimiter}"):
            return "skip"
        self._ragged.append(row)
        return "error"

    @contextmanager
    def _naming_ragged_rows(self) -> Iterator[None]:
        try:
            yield
        except pa.ArrowInvalid:
            if not self._ragged:
                raise
            row = self._ragged[-1]
            raise DataError(
                f"{self.path}, line {row.number}: {row.actual_columns} cells, but the header has "
                f"{row.expected_columns}. Give each row every cell, and put quotes around text that contains "
                f"{self._delimiter!r}."
            ) from None


def _find_header(path: Path, is_query: Names) -> tuple[int, str, list[str]]:
    """The header is the first line that, cut at some separator, names a query column and another."""
    lines = head(path, _HEAD_LINES)
    for number, line in enumerate(lines, start=1):
        for delimiter in ",\t;|":
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if sum(map(bool, names)) > 1 and any(map(is_query, names)):
                return number, delimiter, names
    first = next(line for line in lines if line.strip()) if any(map(str.strip, lines)) else ""
    raise DataError(
        f"{path}: no header with a query column was found; the file starts {first[:80]!r}. "
        "Name the column query or qid, or set data.columns.query."
    )
