"""CSV, TSV and workbooks, a piece at a time."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from harness.errors import DataError
from harness.io.text import MAX_LINE_BYTES, Names, head, not_utf8, opened
from harness.machine import in_threads

if TYPE_CHECKING:
    import polars as pl  # slow to load, so only where a file is parsed

Types: TypeAlias = "dict[str, pl.DataType]"
_PIECE_BYTES = 8 << 20
_HEAD_LINES, _SAMPLED_LINES = 50, 500
_QUEPID_HEADER = ["query", "docid", "rating"]  # it writes a query that has no rating as a row of one cell
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))")
_GROUPED_BY_POINTS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"
_NO_NUMBER = r"^(|#?N/?A|#N/A N/A|n/a|NULL|null|-?(NaN|nan|1\.#IND|1\.#QNAN))$"

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


class _Piece(NamedTuple):
    rows: bytes  # strict CSV
    lines: Sequence[int]


class Delimited:
    def __init__(self, path: Path, is_query: Names, is_text: Names) -> None:
        self._path, self._is_text = path, is_text
        self._header_line, self._delimiter, self.names = _find_header(path, is_query)
        cells = chain.from_iterable(csv.reader(head(path, _SAMPLED_LINES), delimiter=self._delimiter))
        self._has_decimal_commas = any("," in cell and _DECIMAL_COMMA.fullmatch(cell) for cell in cells)

    def pieces(self, may_be_numbers: Names, is_feature: Names) -> Iterator[pd.DataFrame]:
        """Indexed by line. A column that `may_be_numbers` is text only in a piece that has a word in it."""
        import polars as pl

        names = {str(place): name.strip() for place, name in enumerate(self.names)}
        types: Types = {
            at: pl.Int64() for at, name in names.items() if may_be_numbers(name) and not self._is_text(name)
        }
        pieces = self._cut()
        for first in islice(pieces, 1):
            cells = self._parse(first.rows, types)
            yield self._frame(cells, first.lines)
            types = {  # what the others are likely to have, with room for a feature's first fraction
                at: pl.Float64() if kind == pl.Int64 and is_feature(names[at]) else kind
                for at, kind in cells.schema.items()
                if kind != pl.String
            }
        yield from in_threads(lambda piece: self._frame(self._parse(piece.rows, types), piece.lines), pieces)

    def _cut(self) -> Iterator[_Piece]:
        with opened(self._path) as file:
            start, line = b"".join(islice(file, self._header_line)), self._header_line + 1
            rest = b"".join(start.splitlines(keepends=True)[self._header_line :])  # if lines end in \r alone
            while rows := rest + file.read(_PIECE_BYTES) + file.readline():
                count = _strict_rows(rows, self._delimiter, len(self.names))
                if count:
                    yield _Piece(rows, range(line, line + count))
                else:
                    piece, count = self._rewritten(rows, file, line)
                    yield piece
                rest, line = b"", line + count

    def _rewritten(self, rows: bytes, file: IO[bytes], first_line: int) -> tuple[_Piece, int]:
        """Rows as people write them made strict, and how many there were. A quoted cell may go on in the file."""
        texts, strict, lines = rows.splitlines(keepends=True), io.StringIO(), []

        def continued() -> Iterator[bytes]:
            yield from texts
            for text in file:
                texts.extend(more := text.splitlines(keepends=True))
                yield from more

        reader = csv.reader(map(bytes.decode, continued()), delimiter=self._delimiter)
        writer, width = csv.writer(strict, delimiter=self._delimiter), len(self.names)
        is_quepids = [name.strip().lower() for name in self.names] == _QUEPID_HEADER
        for line, cells in enumerate(reader, first_line):
            if any(map(str.strip, cells)):
                if len(cells) != width and not (is_quepids and len(cells) == 1):
                    raise DataError(
                        f"{self._path}, line {line}: {len(cells)} cells, but the header has {width}. Give each row "
                        f"every cell, and put quotes around text that contains {self._delimiter!r}."
                    )
                writer.writerow(cells)
                lines.append(line)
            if reader.line_num >= len(texts):
                break
        return _Piece(strict.getvalue().encode(), lines), line + 1 - first_line

    def _parse(self, rows: bytes, types: Types) -> pl.DataFrame:
        import polars as pl

        if types and not self._has_decimal_commas:
            with suppress(pl.exceptions.ComputeError):  # some cell is not a plain number
                return scan_cells(rows, len(self.names), self._delimiter, types).collect()
        try:
            cells = scan_cells(rows, len(self.names), self._delimiter, {}).collect()
        except pl.exceptions.ComputeError:
            raise not_utf8(self._path) from None
        text = pl.col(list(types)).str.strip_chars(" \t")
        if self._has_decimal_commas:
            text = text.str.replace_many([",", "."], [".", ","])
        filled = cells.select(pl.when(~text.str.contains(_NO_NUMBER)).then(text).name.keep())
        return cells.with_columns(_as_numbers(filled[column], kind, cells[column]) for column, kind in types.items())

    def _frame(self, cells: pl.DataFrame, lines: Sequence[int]) -> pd.DataFrame:
        import polars as pl

        for column in cells.select(pl.col(pl.String)) if self._has_decimal_commas else ():
            name, dotted = self.names[int(column.name)], column.filter(column.str.contains(".", literal=True))
            if not self._is_text(name) and len(dotted) and dotted.str.contains(_GROUPED_BY_POINTS).all():
                raise DataError(
                    f"{self._path} has decimal commas, and {dotted[0]!r} in column {name!r}. Does that "
                    "point separate thousands? Save the file without such points."
                )
        # `-nan` would hash unlike any other missing value.
        with_nans = [
            column.fill_nan(None) for column in cells if column.dtype == pl.Float64 and math.isnan(column.sum())
        ]
        frame = cells.with_columns(pl.col(pl.String).fill_null(""), *with_nans).to_pandas(split_blocks=True)
        return frame.set_axis(self.names, axis=1).set_axis(lines)


def as_csv(table: pd.DataFrame, separator: str = ",", float_format: str | None = None) -> str:
    """Python quotes a carriage return only where it is part of the line ending. Bare, it would split its row."""
    write = partial(table.to_csv, index=False, sep=separator, float_format=float_format)
    text = str(write(lineterminator="\n"))
    return str(write(lineterminator="\r\n")) if "\r" in text else text


def scan_cells(rows: bytes, width: int, delimiter: str, types: Types, quote: str | None = '"') -> pl.LazyFrame:
    """Columns named by their place, which are text unless `types` says otherwise. Rows are cut or filled to fit."""
    import polars as pl

    schema = {str(place): pl.String() for place in range(width)} | types
    header = delimiter.join(schema) + "\n"  # or Polars would guess the width, and a compression, from the first row
    return pl.scan_csv(
        header.encode() + rows, separator=delimiter, quote_char=quote, schema=schema, truncate_ragged_lines=True
    )


def _as_numbers(filled: pl.Series, kind: pl.DataType, otherwise: pl.Series) -> pl.Series:
    """Of that kind if they all fit it, else floats, else true and false."""
    for numbers in (filled.cast(each, strict=False) for each in (kind if kind.is_numeric() else float, float)):
        if numbers.null_count() == filled.null_count():
            return numbers
    truths = filled.str.to_lowercase()
    return truths == "true" if truths.is_in(["true", "false"]).all(ignore_nulls=False) else otherwise


def _strict_rows(rows: bytes, delimiter: str, width: int) -> int:
    """How many rows there are, or 0 unless each has every cell, ends in a newline, and has quotes only around cells.

    Polars fills a short row in silence, and takes the quote in `5" nail` to open a cell. A bare carriage return
    in a whole row is text, which Python writes without quotes.
    """
    text = np.frombuffer(rows if rows.endswith(b"\n") else rows + b"\n", np.uint8)
    is_end, is_gap = text == ord("\n"), text == ord(delimiter)
    if b"\r" in rows and (b"\r\r" in rows or b"\n\r" in rows or rows.startswith(b"\r")):  # a blank line
        return 0
    if b'"' in rows:
        quotes = np.flatnonzero(is_quote := text == ord('"'))
        outside = np.append(text[quotes[::2] - 1], text[quotes[1::2] + 1])
        if len(quotes) % 2 or not np.isin(outside, list(f'{delimiter}"\r\n'.encode())).all():
            return 0
        is_bare = ~np.logical_xor.accumulate(is_quote)
        is_end, is_gap = is_end & is_bare, is_gap & is_bare
    starts = np.append(0, np.flatnonzero(is_end)[:-1] + 1)
    return len(starts) if (np.add.reduceat(is_gap.view(np.uint8), starts, dtype=np.uint16) == width - 1).all() else 0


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
