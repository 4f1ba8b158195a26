"""Flat arrays cut into queries by offsets: query q owns rows offsets[q] to offsets[q + 1]."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.errors import DataError
from harness.jit import inline, kernel, vector_kernel

Array: TypeAlias = NDArray[Any]
_COUNTED_BYTES = 800  # in the list of the average row: up to here, comparing every pair beats a sort


def offsets_of(sizes: ArrayLike) -> Array:
    return np.concatenate(([0], np.cumsum(sizes))).astype(np.int64)


def owners(offsets: Array) -> Array:
    """The query number of each row."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def spread(by_query: Array, offsets: Array) -> Array:
    """Each query's value, repeated for its rows."""
    return np.repeat(by_query, np.diff(offsets))


def places(offsets: Array) -> Array:
    """The place of each row in its query, from 0."""
    return np.asarray(np.arange(offsets[-1]) - spread(offsets[:-1], offsets))


def totals(values: Array, offsets: Array) -> Array:
    """The sum in each query; 0 for a query without rows."""
    filled = offsets[:-1] < offsets[1:]
    sums = np.zeros(len(filled))
    sums[filled] = np.add.reduceat(values, offsets[:-1][filled], dtype=np.float64)
    return sums


def kept_offsets(keep: Array, offsets: Array) -> Array:
    """The offsets that remain when only the rows in a mask are kept."""
    return offsets_of(totals(keep, offsets))


def run_offsets(ids: Array) -> Array:
    """Offsets of the runs of equal neighbours."""
    return np.concatenate(([0], np.flatnonzero(ids[1:] != ids[:-1]) + 1, [len(ids)]))


def as_grades(labels: ArrayLike) -> Array:
    """A caller's labels as grades, with NaN for unjudged."""
    try:
        grades = np.asarray(labels, dtype=np.float64)
    except (ValueError, TypeError) as error:
        raise DataError(f"labels must be numbers, with NaN for unjudged: {error}") from None
    if grades.ndim != 1 or not len(grades):
        raise DataError("labels must be a flat, non-empty array with one grade a row.")
    if (grades < 0).any() or np.isinf(grades).any():
        raise DataError("Grades must be finite and at least 0. Mark an unjudged row with NaN.")
    return grades


def descending(scores: Array, offsets: Array) -> Array:
    """Row numbers by falling score within each query; equal scores keep their order.

    In long lists, query, leading score bits and row are packed into one integer, as numpy sorts plain integers
    with vector instructions, several times as fast as any argsort.
    """
    sizes = np.diff(offsets)
    scores = np.require(scores, np.float32 if scores.dtype == np.float32 else np.float64, ["C", "W"])
    if sizes @ sizes * scores.itemsize <= _COUNTED_BYTES * len(scores):
        return _by_counting(scores, offsets, int(sizes.max(initial=0)))
    query_bits = max(len(offsets) - 2, 1).bit_length()
    row_bits = int(sizes.max(initial=1)).bit_length()
    exact = np.add(scores, 0.0, dtype=np.float64)  # also turns -0.0 into 0.0
    keys = _pack(exact.view(np.uint64), offsets, np.uint64(query_bits), np.uint64(row_bits))
    keys.sort()
    return _unpack(keys, exact, offsets, np.uint64(row_bits))


@vector_kernel
def _by_counting(scores: Array, offsets: Array, longest: int) -> Array:
    """A row's place is the number of higher scores, and of earlier equal ones. NaN goes last."""
    order, room = np.empty(len(scores), np.int64), longest + 32
    own, above, taken = np.empty(room, scores.dtype), np.empty(room, scores.dtype), np.empty(room, np.int32)
    one, zero = scores.dtype.type(1), scores.dtype.type(0)
    for query in range(len(offsets) - 1):
        first, size = offsets[query], offsets[query + 1] - offsets[query]
        padded = np.uint64((size + 15) // 16 * 16)  # whole vectors
        for row in range(padded):
            own[row], above[row], taken[row] = -np.inf, 0, 0
        for row in range(np.uint64(size)):
            score = scores[np.uint64(first) + row]
            own[row] = score if score == score else -np.inf
        for other in range(0, size, 4):
            a, b, c, d = own[other], own[other + 1], own[other + 2], own[other + 3]
            for row in range(padded):
                x = own[row]
                above[row] += ((one if a > x else zero) + (one if b > x else zero)) + (
                    (one if c > x else zero) + (one if d > x else zero)
                )
        for row in range(np.uint64(size)):
            place = np.uint64(np.int32(above[row]))
            order[np.uint64(first + taken[place]) + place] = first + np.int64(row)
            taken[place] += 1
    return order


@kernel
def _pack(bits: Array, offsets: Array, query_bits: Any, row_bits: Any) -> Array:
    keys = np.empty(len(bits), np.uint64)
    for query in range(len(offsets) - 1):
        prefix = np.uint64(query) << (np.uint64(64) - query_bits)
        source, target = bits[offsets[query] : offsets[query + 1]], keys[offsets[query] :]
        for row in range(len(source)):
            falling = source[row] if source[row] >> np.uint64(63) else ~source[row] ^ np.uint64(1 << 63)
            target[row] = prefix | (falling >> (query_bits + row_bits) << row_bits) | np.uint64(row)
    return keys


@kernel
def _unpack(keys: Array, scores: Array, offsets: Array, row_bits: Any) -> Array:
    order = np.empty(len(keys), np.int64)
    mask = (np.uint64(1) << row_bits) - np.uint64(1)
    for query in range(len(offsets) - 1):
        first = offsets[query]
        source, rows = keys[first : offsets[query + 1]], order[first : offsets[query + 1]]
        close = 0
        for place in range(len(source)):
            rows[place] = first + np.int64(source[place] & mask)
        for place in range(len(source) - 1):
            close += (source[place] ^ source[place + 1]) <= mask
        # Scores that differ only past the packed bits are rare and adjacent: insertion mends them.
        for place in range(1, len(rows) if close else 0):
            row = rows[place]
            while place > 0 and scores[rows[place - 1]] < scores[row]:
                rows[place] = rows[place - 1]
                place -= 1
            rows[place] = row
    return order


@inline
def scramble(value: Any) -> Any:
    """SplitMix64's finaliser: well-mixed bits from a uint64, or from an array of them."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def reseed(keys: Array, *seeds: int) -> Array:
    """New, independent uint64 keys for each choice of seeds."""
    for seed in seeds:
        keys = scramble(keys + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64))
    return keys


def unit_interval(keys: Array) -> Array:
    """A number in [0, 1) for each uint64 key."""
    return np.asarray((keys >> np.uint64(11)) / 2.0**53)
