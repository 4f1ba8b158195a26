"""CSV and Parquet a piece at a time, so that their plain numeric features are never all in memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.arrays import Array
from harness.io.parquet import parquet_pieces, parquet_schema
from harness.io.spool import spooled
from harness.io.tables import Delimited, Names, blank_rows, frame_of, tidy
from harness.io.text import OnBytes, format_of, located, opened
from harness.machine import in_threads

_PIECE_BYTES = 8 << 20
_PIECE_VALUES = 4_000_000


class Streamed(NamedTuple):
    frame: pd.DataFrame
    origin: pd.DataFrame  # each row's file and line
    names: list[str]  # of the frame's columns that are views of the matrix
    matrix: Array


class _IrregularError(Exception):
    """The files need a look at every cell of a column, or an exact message."""


def stream(
    paths: Sequence[Path], is_query: Names, is_text: Names, is_feature: Names, on_bytes: OnBytes
) -> Streamed | None:
    """All parts as one table. None if they must be read whole, as when text turns up among a column's numbers."""
    if not {format_of(path) for path in paths} <= {"parquet", "delimited"}:
        return None
    layout: list[list[str]] = []  # all the columns, and those of the matrix
    frames, origins = [], []

    def blocks() -> Iterator[Array]:
        for path in paths:
            text = None if format_of(path) == "parquet" else Delimited(path, is_query, is_text)
            tables, kept = [], []
            for piece in _text_pieces(text, is_feature) if text else _parquet_pieces(path, is_feature):
                layout[:] = layout or [piece.columns, piece.names]
                if layout != [piece.columns, piece.names]:
                    raise _IrregularError
                tables.append(piece.rest)
                kept.append(piece.is_filled)
                yield piece.block
            if tables:
                frame = frame_of(pa.concat_tables(tables), text.header_line + 1 if text else 1)[np.concatenate(kept)]
                frames.append(frame)
                origins.append(located(frame[[]], path, frame.index))
            on_bytes(path.stat().st_size)

    try:
        matrix = spooled(blocks())
    except (pa.ArrowException, OSError, _IrregularError) as error:
        if getattr(error, "errno", None):  # such as a full disk
            raise
        return None
    if not len(matrix):
        return None
    (columns, names), rest = layout, pd.concat(frames, ignore_index=True)
    views = dict(zip(names, matrix.T, strict=True))
    frame = pd.DataFrame({name: views[name] if name in views else rest[name] for name in columns}, copy=False)
    return Streamed(tidy(frame, paths[0]), pd.concat(origins, ignore_index=True), [n.strip() for n in names], matrix)


class _Piece(NamedTuple):
    columns: list[str]
    names: list[str]
    block: Array  # the columns of those names
    rest: pa.Table
    is_filled: Array  # a mask of the rows of `rest` that are not blank, which are the block's


def _split(table: pa.Table, names: list[str]) -> _Piece:
    if not names or len(names) == table.num_columns or len(set(table.column_names)) < table.num_columns:
        raise _IrregularError
    columns = np.empty((len(names), len(table)), np.float32)
    with np.errstate(over="ignore"):
        for column, values in zip(columns, table.select(names).columns, strict=True):
            column[:] = values.to_numpy()
    rest, is_filled = table.drop_columns(names), np.ones(len(table), bool)
    unfilled = np.flatnonzero(np.isnan(columns[0]))
    if len(unfilled := unfilled[np.isnan(columns[:, unfilled]).all(axis=0)]):
        is_filled[unfilled[blank_rows(frame_of(rest.take(unfilled), 0))]] = False
    return _Piece(table.column_names, names, columns.T[is_filled], rest, is_filled)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _parquet_pieces(path: Path, is_feature: Names) -> Iterator[_Piece]:
    schema = parquet_schema(path)
    names = [field.name for field in schema if _is_number(field.type) and is_feature(field.name.strip())]
    return in_threads(lambda piece: _split(piece, names), parquet_pieces(path, _PIECE_VALUES // len(schema) + 1))


def _text_pieces(text: Delimited, is_feature: Names) -> Iterator[_Piece]:
    """The first piece decides each column's type, with room for a fraction or a value that only comes later."""
    pieces = _whole_rows(text.path)
    first = text.parse(next(pieces), has_header=True)
    may_be_numbers = [field.name for field in first.schema if _is_number(field.type) or field.type == pa.null()]
    names = [name for name in may_be_numbers if is_feature(name.strip())]
    types = dict(zip(first.column_names, first.schema.types, strict=True)) | dict.fromkeys(may_be_numbers, pa.float64())
    if len(types) < first.num_columns:
        raise _IrregularError
    yield _split(first.cast(pa.schema(types.items())), names)
    yield from in_threads(lambda piece: _split(text.parse(piece, False, types), names), pieces)


def _whole_rows(path: Path) -> Iterator[bytes]:
    with opened(path) as file:
        while piece := file.read(_PIECE_BYTES) + file.readline():
            lines, is_open = [piece], b'"' in piece and piece.count(b'"') % 2
            while is_open and (line := file.readline()):  # a quoted cell goes on
                lines.append(line)
                is_open ^= line.count(b'"') % 2
            yield b"".join(lines)
