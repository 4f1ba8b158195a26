"""Stable hashes of ids and feature rows. They order rows and assign folds, so they must never change."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.arrays import Array, scramble
from harness.files import bytes_digest
from harness.io.spool import blocks_of
from harness.jit import kernel
from harness.machine import in_threads


def hash_text(texts: Any) -> Array:
    """A uint64 for each value's text."""
    column = pa.chunked_array(pa.array(pd.Series(texts).astype("str"), pa.large_string()))
    return np.concatenate([np.empty(0, np.uint64), *map(_hash_strings, filter(len, column.chunks))])


def _hash_strings(column: pa.Array) -> Array:
    _, bounds, content = column.buffers()
    offsets = np.frombuffer(bounds, np.int64)[column.offset : column.offset + len(column) + 1]
    letters = np.frombuffer(content or b"", np.uint8)
    letters.setflags(write=False)
    return _hash_slices(letters, offsets.copy())


def hash_rows(features: Array) -> Array:
    """A uint64 for each row of a float32 matrix."""
    return _hash_parts(features, [0])


def hash_halves(features: Array) -> list[Array]:
    """A uint64 for the left half of each row of a float32 matrix, and one for the right half."""
    hashes = _hash_parts(features, [0, features.shape[1] // 2])
    return [hashes[0::2], hashes[1::2]]


def _hash_parts(features: Array, first_columns: list[int]) -> Array:
    def hash_block(rows: slice) -> Array:
        block = np.ascontiguousarray(features[rows])
        words, starts = block.reshape(-1).view(np.uint32), np.arange(len(block))[:, None] * block.shape[1]
        words.setflags(write=False)
        return _hash_slices(words, np.append(starts + first_columns, len(words)))

    return np.concatenate([np.empty(0, np.uint64), *in_threads(hash_block, blocks_of(*features.shape))])


def hash_table(table: pd.DataFrame) -> dict[str, str]:
    """A digest of each column."""

    def hashes(cells: pd.Series) -> Array:
        return hash_text(cells) if cells.dtype == "str" else pd.util.hash_array(cells.to_numpy(), categorize=False)

    return {name: bytes_digest(hashes(cells).data) for name, cells in table.items()}


def combine(first: Array, second: Array) -> Array:
    return np.asarray(scramble(scramble(first) + second))


def pair_keys(table: pd.DataFrame) -> Array:
    """A uint64 for each row's query and document."""
    return combine(hash_text(table["query"]), hash_text(table["doc"]))


@kernel
def _hash_slices(content: Array, offsets: Array) -> Array:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for item in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for word in content[offsets[item] : offsets[item + 1]]:
            state = (state ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(32)
        hashes[item] = scramble(state)
    return hashes
