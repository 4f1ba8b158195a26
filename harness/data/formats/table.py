"""CSV, TSV, Parquet and JSON Lines as DataFrames, indexed by line."""

import csv
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from harness.data.formats.text import MAX_LINE_BYTES, format_of, head, opened
from harness.errors import DataError

Names = Callable[[str], bool]


def read_table(path: Path, is_query: Names, is_text: Names) -> pd.DataFrame:
    """`is_query` tells the header from a title above it; `is_text` names columns to keep as typed."""
    kind = format_of(path)
    try:
        if kind == "parquet":
            frame = _frame(pyarrow.parquet.ParquetFile(path).read(), first_line=1)
        elif kind == "jsonl":
            frame = _read_json_lines(path)
        else:
            frame = _read_delimited(path, is_query, is_text)
    except (pa.ArrowException, OSError, csv.Error, UnicodeDecodeError) as error:
        if "UTF8" in str(error):
            raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None
        raise DataError(f"{path} cannot be read: {str(error).splitlines()[0][:200]}") from None
    return tidy(frame, path)


def tidy(frame: pd.DataFrame, source: object) -> pd.DataFrame:
    """Names trimmed, blank rows dropped, and a column of vectors spread into one column a value."""
    names = [str(name).strip() or f"Unnamed: {place}" for place, name in enumerate(frame.columns)]
    frame = frame.set_axis(names, axis=1)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"{source} has two columns named {repeated!r}. Rename or remove one.")
    blank = frame.index
    for name in names:
        cells = frame[name].loc[blank] if len(blank) < len(frame) else frame[name]
        blank = blank[cells.isna() | (cells.dtype == "str" and cells.str.strip() == "")]
        if not len(blank):
            break
    frame = frame.drop(index=blank) if len(blank) else frame
    if not len(frame):
        raise DataError(f"{source} has no rows.")
    for name in names:
        if frame[name].dtype == object and isinstance(frame[name].iloc[0], list | np.ndarray):
            frame = _spread_vectors(frame, name, source)
    return frame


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


def _frame(table: pa.Table, first_line: int) -> pd.DataFrame:
    table = table.flatten()  # the only reference, so that each column is freed as it is converted
    frame = table.to_pandas(split_blocks=True, self_destruct=True, ignore_metadata=True, date_as_object=False)
    return frame.set_axis(pd.RangeIndex(first_line, first_line + len(frame)))


def _read_json_lines(path: Path) -> pd.DataFrame:
    records = {}
    with opened(path) as file:
        for number, line in enumerate(file, start=1):
            if text := line.decode("utf-8-sig").strip():
                try:
                    records[number] = {**json.loads(text)}
                except (ValueError, TypeError, RecursionError):
                    raise DataError(f"{path}, line {number}: each line must be one JSON object.") from None
    return pd.json_normalize(list(records.values())).set_axis(list(records))


def _read_delimited(path: Path, is_query: Names, is_text: Names) -> pd.DataFrame:
    header_line, delimiter, names = _find_header(path, is_query)
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        ragged.append(row)
        return "error" if row.text.strip(f" \t{delimiter}") else "skip"

    def read(threads: bool) -> pa.Table:
        with opened(path) as file:
            return pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(
                    use_threads=threads, block_size=2 * MAX_LINE_BYTES, skip_rows=header_line, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged_row,
                ),
                pyarrow.csv.ConvertOptions(column_types={name: pa.string() for name in names if is_text(name)}),
            )

    try:
        try:
            table = read(threads=True)
        except pa.ArrowInvalid:
            table = read(threads=False)  # only a single thread knows the number of the row at fault
    except pa.ArrowInvalid:
        if not ragged or not ragged[-1].text.strip(f" \t{delimiter}"):
            raise
        row = ragged[-1]
        raise DataError(
            f"{path}, line {row.number}: {row.actual_columns} cells, but the header has {row.expected_columns}. "
            f"Give each row every cell, and put quotes around text that contains {delimiter!r}."
        ) from None
    return _frame(table, first_line=header_line + 1)


def _find_header(path: Path, is_query: Names) -> tuple[int, str, list[str]]:
    """The header is the first line that, cut at some separator, names a query column and another."""
    lines = head(path, 50)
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
