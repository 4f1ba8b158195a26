"""The one way from any table, in files or in memory, to batches of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.errors import DataError, some
from harness.io.column_names import find
from harness.io.streaming import stream
from harness.io.tables import Names, column_names, read_batches, read_table, tidy
from harness.io.text import OnBytes, ignore_progress, located

Source: TypeAlias = Sequence[Path] | pd.DataFrame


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
        return column_names(self.source[0], self.is_query)

    def batches(self, on_bytes: OnBytes = ignore_progress) -> Iterator[Batch]:
        if isinstance(self.source, pd.DataFrame):
            yield self.whole()
            return
        names = self.names()
        for path in self.source:
            for frame in read_batches(path, self.is_query, self.is_text):
                frame.columns = [find(name, names) or name for name in frame]
                yield Batch(frame.reset_index(drop=True), located(frame[[]], path, frame.index).reset_index(drop=True))
            on_bytes(path.stat().st_size)

    def whole(self, is_feature: Names | None = None, on_bytes: OnBytes = ignore_progress) -> Batch:
        """All its parts as one batch. Columns of numbers that `is_feature` names need not fit in memory."""
        if isinstance(self.source, pd.DataFrame):
            flat = self.source.reset_index(drop=not any(self.source.index.names))
            frames = {"the DataFrame": tidy(flat.set_axis(pd.RangeIndex(1, len(flat) + 1)), "The DataFrame")}
        elif is_feature and (streamed := stream(self.source, self.is_query, self.is_text, is_feature, on_bytes)):
            return Batch(*streamed)
        else:
            frames = {}
            for path in self.source:
                frames[str(path)] = read_table(path, self.is_query, self.is_text)
                on_bytes(path.stat().st_size)
        first_file, first = next(iter(frames.items()))
        for file, frame in frames.items():
            frame.columns = [find(name, list(first)) or name for name in frame]
            if odd := set(frame) ^ set(first):
                raise DataError(f"{first_file} and {file} differ in the columns {some(sorted(odd))}. Make them alike.")
        origins = (located(frame[[]], file, frame.index) for file, frame in frames.items())
        return Batch(pd.concat(frames.values(), ignore_index=True), pd.concat(origins, ignore_index=True))
