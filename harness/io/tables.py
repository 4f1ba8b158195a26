"""CSV, TSV, workbooks, Parquet and JSON as DataFrames, indexed by line."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from harness.errors import DataError
from harness.io.parquet import parquet_pieces, parquet_schema
from harness.io.text import MAX_LINE_BYTES, format_of, head, not_utf8, opened, plain_name
from harness.io.vectors import spread_vectors

Names = Callable[[str], bool]
_BATCH_ROWS = 200_000
_HEAD_LINES, _SAMPLED_LINES = 50, 500
_QUEPID_HEADER = ["query", "docid", "rating"]  # it writes a query that has no rating as a row of one cell
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))")
_GROUPED_BY_POINTS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"


def read_table(path: Path, is_query: Names, is_text: Names) -> pd.DataFrame:
    """`is_query` tells the header from a title above it; `is_text` names columns to keep as typed."""
    kind = format_of(path)
    with _explained(path):
        if kind == "parquet":
            frame = frame_of(
                pa.concat_tables([parquet_schema(path).empty_table(), *parquet_pieces(path, _BATCH_ROWS)]), 1
            )
        elif kind == "json":
            frame = _read_json(path)
        else:
            frame = Delimited(path, is_query, is_text).read()
    return tidy(frame, path)


def read_batches(path: Path, is_query: Names, is_text: Names) -> Iterator[pd.DataFrame]:
    """The same table a piece at a time. Delimited cells stay text, as no piece can speak for a column's type."""
    kind = format_of(path)
    with _explained(path):
        if kind == "json":
            yield tidy(_read_json(path), path)
            return
        text = None if kind == "parquet" else Delimited(path, is_query, is_text, all_text=True)
        line = text.header_line + 1 if text else 1
        for piece in text.batches() if text else parquet_pieces(path, _BATCH_ROWS):
            frame, line = frame_of(piece, line), line + len(piece)
            if len(frame := tidy(frame, path, may_be_empty=True)):
                yield frame


def column_names(path: Path, is_query: Names) -> list[str]:
    """Without reading the rows. For JSON Lines, those of the first lines."""
    kind = format_of(path)
    with _explained(path):
        if kind == "json":
            return list(_read_json(path, _HEAD_LINES))
        names = parquet_schema(path).names if kind == "parquet" else _find_header(path, is_query)[2]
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
    return spread_vectors(frame, source)


def blank_rows(frame: pd.DataFrame) -> pd.Index:
    blank = frame.index
    for name in frame:
        if not len(blank):
            break
        cells = frame[name].loc[blank] if len(blank) < len(frame) else frame[name]
        blank = blank[cells.isna() | (cells.dtype == "str" and cells.str.strip() == "")]
    return blank


def frame_of(table: pa.Table, first_line: int) -> pd.DataFrame:
    table = table.flatten()  # the only reference, so that each column is freed as it is converted
    frame = table.to_pandas(split_blocks=True, self_destruct=True, ignore_metadata=True, date_as_object=False)
    return frame.set_axis(pd.RangeIndex(first_line, first_line + len(frame)))


def _read_json(path: Path, limit: int | None = None) -> pd.DataFrame:
    """A list of rows, a score for each document of each query as ranx and BEIR write it, or a row a line."""
    if plain_name(path).lower().endswith(".json"):
        with opened(path) as file, suppress(json.JSONDecodeError):
            return _from_document(json.load(file), path)
    records = {}
    with opened(path) as file:
        for number, line in enumerate(islice(file, limit), start=1):
            if text := line.decode("utf-8-sig").strip():
                try:
                    records[number] = {**json.loads(text)}
                except (ValueError, TypeError, RecursionError):
                    raise DataError(f"{path}, line {number}: each line must be one JSON object.") from None
    return pd.json_normalize(list(records.values())).set_axis(list(records))


def is_nested(document: Any) -> bool:
    """Whether it is `{query: {doc: number}}`."""
    return isinstance(document, Mapping) and all(
        isinstance(scores, Mapping) and all(isinstance(score, Real) for score in scores.values())
        for scores in document.values()
    )


def from_nested(document: Mapping[Any, Mapping[Any, float]]) -> pd.DataFrame:
    rows = [(query, doc, score) for query, scores in document.items() for doc, score in scores.items()]
    return pd.DataFrame(rows, range(1, len(rows) + 1), ["query", "doc", "score"])


def _from_document(document: Any, path: Path) -> pd.DataFrame:
    if is_nested(document):
        return from_nested(document)
    if not (isinstance(document, list) and all(isinstance(row, dict) for row in document)):
        raise DataError(f"{path} must be a list of rows (orient=records), a row a line, or {{query: {{doc: score}}}}.")
    return pd.json_normalize(document).set_axis(range(1, len(document) + 1))


class Delimited:
    def __init__(self, path: Path, is_query: Names, is_text: Names, all_text: bool = False) -> None:
        self._is_id, self._all_text = is_text, all_text
        self.path, self._ragged = path, list[Any]()
        self.header_line, self._delimiter, self._names = _find_header(path, is_query)
        self._lone: list[Any] | None = None  # rows of one cell, where those are allowed
        cells = (cell for row in csv.reader(head(path, _SAMPLED_LINES), delimiter=self._delimiter) for cell in row)
        self._decimal_point = "," if any("," in cell and _DECIMAL_COMMA.fullmatch(cell) for cell in cells) else "."

    def read(self) -> pd.DataFrame:
        with suppress(pa.ArrowInvalid), opened(self.path) as file:
            return self._frame(pyarrow.csv.read_csv(file, *self._options(threads=True)))
        # Only a single thread knows the number of the row at fault.
        self._lone = [] if [name.strip().lower() for name in self._names] == _QUEPID_HEADER else None
        with self._naming_ragged_rows(), opened(self.path) as file:
            return self._frame(pyarrow.csv.read_csv(file, *self._options(threads=False)))

    def _frame(self, table: pa.Table) -> pd.DataFrame:
        frame = frame_of(self._checked(table), self.header_line + 1)
        if not self._lone:
            return frame
        lone = pd.DataFrame(
            csv.reader(row.text for row in self._lone), [row.number for row in self._lone], self._names[:1]
        )
        lines = pd.RangeIndex(self.header_line + 1, self.header_line + 1 + len(frame) + len(lone)).difference(
            lone.index
        )
        return pd.concat([frame.set_axis(lines[: len(frame)]), lone]).sort_index()

    def batches(self) -> Iterator[pa.Table]:
        with self._naming_ragged_rows(), opened(self.path) as file:
            for batch in pyarrow.csv.open_csv(file, *self._options(threads=False)):
                yield self._checked(pa.Table.from_batches([batch]))

    def parse(self, rows: bytes, has_header: bool, types: dict[str, pa.DataType] | None = None) -> pa.Table:
        """Some whole rows of the file."""
        reading, parsing, converting = self._options(threads=False)
        reading.skip_rows, converting.column_types = self.header_line * has_header, types or converting.column_types
        return self._checked(pyarrow.csv.read_csv(pa.BufferReader(rows), reading, parsing, converting))

    def _checked(self, table: pa.Table) -> pa.Table:
        """Beside decimal commas, 1.200 is more likely a thousand and two hundred than not."""
        for name, cells in zip(table.column_names, table.columns, strict=True) if self._decimal_point == "," else ():
            if cells.type == pa.string() and not self._is_id(name):
                dotted = cells.filter(pc.match_substring(cells, "."))
                if len(dotted) and pc.all(pc.match_substring_regex(dotted, _GROUPED_BY_POINTS)).as_py():
                    raise DataError(
                        f"{self.path} has decimal commas, and {dotted[0].as_py()!r} in column {name!r}. Does that "
                        "point separate thousands? Save the file without such points."
                    )
        return table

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
            pyarrow.csv.ConvertOptions(
                column_types={name: pa.string() for name in self._names if self._all_text or self._is_id(name)},
                decimal_point=self._decimal_point,
            ),
        )

    def _on_ragged_row(self, row: Any) -> str:
        if not row.text.strip(f" \t{self._delimiter}"):
            return "skip"
        if self._lone is not None and row.actual_columns == 1:
            self._lone.append(row)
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
        "Add a header that names the column query or qid, or set data.columns.query."
    )
