"""The one way from any table, in files or in memory, to batches of rows."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.arrays import Array
from harness.errors import DataError, some
from harness.io.cells import check_digits
from harness.io.column_names import find
from harness.io.delimited import Delimited
from harness.io.packed import has_logs, unpacked
from harness.io.spool import spooled
from harness.io.tables import parquet_names, parquet_pieces, read_json
from harness.io.text import Names, OnBytes, format_of, ignore_progress, located

Source: TypeAlias = Sequence[Path] | pd.DataFrame
_NAMING_LINES = 50  # of JSON Lines, which have no header


class Batch(NamedTuple):
    frame: pd.DataFrame
    origin: pd.DataFrame  # each row's `file` and `line`
    spooled: Sequence[str] = ()  # the frame's columns that are views of the matrix
    matrix: Array = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class Table:
    """`is_query` tells the header from a title above it, and `is_text` names the columns to keep as typed."""

    source: Source
    is_query: Names
    is_text: Names

    def names(self) -> list[str]:
        """Without reading the rows."""
        if isinstance(self.source, pd.DataFrame):
            return [str(name).strip() for name in self.source]
        path = self.source[0]
        with _explained(path):
            if (kind := format_of(path)) == "json":
                return list(read_json(path, _NAMING_LINES))
            names = parquet_names(path) if kind == "parquet" else Delimited(path, self.is_query, self.is_text).names
        return [name.strip() for name in names]

    def batches(self, on_bytes: OnBytes = ignore_progress) -> Iterator[Batch]:
        """Delimited cells stay text, as no batch can speak for a column's type."""
        for number, (file, piece) in enumerate(self._pieces(_none, _none, on_bytes)):
            if not number and has_logs(piece, self.is_text):  # only all the rows say which features there are
                yield self._finished(self._joined(_none, _none, on_bytes)[0])
                return
            yield self._finished(Batch(piece.reset_index(drop=True), _origin(piece, file)))

    def whole(self, is_feature: Names | None = None, on_bytes: OnBytes = ignore_progress) -> Batch:
        """All its parts as one batch. Columns of numbers that `is_feature` names need not fit in memory."""
        is_spooled = cache(is_feature) if is_feature and not isinstance(self.source, pd.DataFrame) else _none
        batch, mixed = self._joined(lambda _: True, is_spooled, on_bytes)
        if mixed:  # a word turned up among numbers, so those are needed as they were typed
            del batch
            batch, _ = self._joined(lambda name: name not in mixed, is_spooled, ignore_progress)
        return self._finished(batch)

    def _finished(self, batch: Batch) -> Batch:
        for name in filter(self.is_text, batch.frame):
            check_digits(batch.frame[name], batch.origin)
        return batch._replace(frame=unpacked(batch.frame, batch.origin, self.is_text))

    def _joined(self, may_be_numbers: Names, is_feature: Names, on_bytes: OnBytes) -> tuple[Batch, set[str]]:
        """The batch, which is only sound if each column is of one kind in all pieces, and the columns that are not."""
        pieces = self._pieces(may_be_numbers, is_feature, on_bytes)
        if (first := next(pieces, None)) is None:
            raise DataError(
                f"{'The DataFrame' if isinstance(self.source, pd.DataFrame) else self.source[0]} has no rows."
            )
        first_file, columns = first[0], _kinds(first[1])
        names = [name for name in columns if columns[name] == "number" and may_be_numbers(name) and is_feature(name)]
        rests, origins, mixed = [], [], set[str]()

        def blocks() -> Iterator[Array]:
            for file, piece in chain([first], pieces):
                if odd := set(piece) ^ set(columns):
                    raise DataError(
                        f"{first_file} and {file} differ in the columns {some(sorted(odd))}. Make them alike."
                    )
                mixed.update(name for name, _ in _kinds(piece).items() - columns.items() if may_be_numbers(name))
                if not mixed:
                    rests.append(piece.drop(columns=names).copy() if names else piece)  # a view would keep all of it
                    origins.append(_origin(piece, file))
                    with np.errstate(over="ignore"):
                        block = piece[names].to_numpy(np.float32)
                    yield block

        matrix, frame = spooled(blocks()), pd.concat(rests, ignore_index=True)
        if names:
            views = dict(zip(names, matrix.T, strict=True))
            frame = pd.DataFrame({name: views[name] if name in views else frame[name] for name in columns}, copy=False)
        origin = pd.concat(origins, ignore_index=True)
        return Batch(frame, origin, names, matrix), mixed

    def _pieces(
        self, may_be_numbers: Names, is_feature: Names, on_bytes: OnBytes
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each with its file, indexed by line, without blank rows, and with the names spelled as in the first."""
        spelling: list[str] = []
        for file, piece in self._raw_pieces(may_be_numbers, is_feature, on_bytes):
            names = [str(name).strip() or f"Unnamed: {place}" for place, name in enumerate(piece.columns)]
            spelling = spelling or names
            piece = piece.set_axis(names if names == spelling else [find(n, spelling) or n for n in names], axis=1)
            if piece.columns.has_duplicates:
                repeated = piece.columns[piece.columns.duplicated()][0]
                raise DataError(f"{file} has two columns named {repeated!r}. Rename or remove one.")
            if len(piece := _without_blank_rows(piece)):
                yield file, piece

    def _raw_pieces(
        self, may_be_numbers: Names, is_feature: Names, on_bytes: OnBytes
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        if isinstance(self.source, pd.DataFrame):
            flat = self.source.reset_index(drop=not any(self.source.index.names))
            yield "the DataFrame", flat.set_axis(pd.RangeIndex(1, len(flat) + 1))
            return
        for path in self.source:
            with _explained(path):
                if (kind := format_of(path)) == "parquet":
                    pieces = parquet_pieces(path, self.is_text)
                elif kind == "json":
                    pieces = iter([read_json(path)])
                else:
                    pieces = Delimited(path, self.is_query, self.is_text).pieces(may_be_numbers, is_feature)
                yield from ((str(path), piece) for piece in pieces)
            on_bytes(path.stat().st_size)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, csv.Error, UnicodeError) as error:
        raise DataError(f"{path} cannot be read: {str(error).splitlines()[0][:200]}") from None


def _none(_: str) -> bool:
    return False


def _kinds(piece: pd.DataFrame) -> dict[str, str]:
    return {name: "number" if dtype.kind in "fiu" else dtype.kind for name, dtype in piece.dtypes.items()}


def _origin(piece: pd.DataFrame, file: str) -> pd.DataFrame:
    return located(pd.DataFrame(index=range(len(piece))), file, piece.index)


def _without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    blank = frame.index
    for name in frame:
        if not len(blank):
            break
        cells = frame[name].loc[blank] if len(blank) < len(frame) else frame[name]
        blank = blank[cells.isna() | (cells.dtype == "str" and cells.str.strip() == "")]
    return frame.drop(index=blank) if len(blank) else frame
