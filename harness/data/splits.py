"""Which queries train, validate and test. The answer depends on ids, never on row order or labels."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.arrays import Array, reseed
from harness.config import SplitConfig
from harness.data.dataset import Dataset
from harness.data.hashing import hash_text
from harness.errors import ConfigError, DataError, some
from harness.io.paths import PARTS

LARGE_ROWS = 100_000
_FIFTHS = 5  # a single split trains on three fifths, validates on one and tests on one
_BY_TIME = "one split by time, the latest queries for testing"
_LEAST_PAST = 0.1  # of the queries; a model that learns from fewer would lose for want of data


class Fold(NamedTuple):
    """Three masks over the queries."""

    train: Array
    valid: Array
    test: Array


class Split(NamedTuple):
    folds: list[Fold]
    description: str
    keeps_units: bool = False  # no two related queries are on different sides
    by_time: bool = False

    @property
    def tested(self) -> Array:
        return np.asarray(np.any([fold.test for fold in self.folds], axis=0))

    @property
    def validated(self) -> Array:
        return np.asarray(np.any([fold.valid for fold in self.folds], axis=0))


def split_queries(data: Dataset, config: SplitConfig) -> Split:
    units = related_queries(data)
    keys = reseed(hash_text(units), config.seed)
    by = "group" if data.has("group") else "query"
    is_given = data.has("fold") and config.folds in (None, len(set(data.by_query("fold"))))
    if is_given:
        split = _given(data.by_query("fold"), keys)
    elif data.has("time"):
        if config.folds not in (None, 1):
            raise ConfigError("data.columns.time makes one split, past against future. Leave split.folds unset.")
        split = _by_time(data, keys)
    else:
        count = config.folds or (_FIFTHS if len(data) <= LARGE_ROWS else 1)
        if count == 1:
            split = Split(_rotate(_deal(keys, _FIFTHS), _FIFTHS, keys)[-1:], f"one 60/20/20 split by {by}")
        else:
            split = Split(_rotate(_deal(keys, count), count, keys), f"{count} folds by {by}")
    if not all(part.any() for fold in split.folds for part in fold):
        raise DataError(
            f"{len(set(units))} independent queries are too few to train, validate and test with "
            f"{split.description}. Add queries, or lower split.folds."
        )
    return split._replace(keeps_units=data.has("unit") and not is_given)


def related_queries(data: Dataset) -> Array:
    """For each query, a name that it shares with the queries that are not independent of it."""
    names = data.query_ids
    if data.has("group"):
        names = ("group " + pd.Series(data.by_query("group"))).fillna(pd.Series(names)).to_numpy()
    return np.asarray(names[data.by_query("unit")] if data.has("unit") else names)


def _deal(keys: Array, count: int) -> Array:
    """Equal shares of the distinct keys."""
    return np.asarray(np.unique(keys, return_inverse=True)[1] % count)


def _rotate(parts: Array, count: int, keys: Array) -> list[Fold]:
    if count == 2:
        return [_with_validation(parts != part, parts == part, keys) for part in range(count)]
    masks = [parts == part for part in range(count)]
    return [Fold(~(masks[part] | masks[part - 1]), masks[part - 1], masks[part]) for part in range(count)]


def _with_validation(train: Array, test: Array, keys: Array) -> Fold:
    valid = train.copy()
    valid[train] = _deal(keys[train], _FIFTHS) == 0
    return Fold(train & ~valid, valid, test)


def _given(names: Array, keys: Array) -> Split:
    distinct = sorted(set(names), key=lambda name: (len(name), name))
    if len(distinct) == 1:
        raise DataError(f"Every query is in the part {distinct[0]!r}. Set split.folds=5 to split by query instead.")
    if not any(name.lower() in PARTS for name in distinct):
        parts = pd.Index(distinct).get_indexer(names)
        return Split(_rotate(parts, len(distinct), keys), f"{len(distinct)} given folds")
    parts = np.array([PARTS.get(name.lower(), "") for name in names])
    train, valid, test = (parts == part for part in ("train", "valid", "test"))
    if (parts == "").any() or not train.any():
        raise DataError(f"The given parts are {some(distinct)}. Name them train, valid and test, or number them.")
    if valid.any() and test.any():
        return Split([Fold(train, valid, test)], "the given train, valid and test parts")
    held = "test" if test.any() else "valid"
    description = f"the given {held} part for testing, and a fifth of the train part for validation"
    return Split([_with_validation(train, valid | test, keys)], description)


def as_trained(split: Split, data: Dataset, test_rows: Array, valid_rows: Array) -> Split:
    """A split by time as a stored run had it. Before 0.3.0, the cut went by each unit's last row."""
    queries, rows = np.arange(len(data.query_ids)), (test_rows, valid_rows)
    test, valid = (np.isin(queries, np.searchsorted(data.offsets, each, "right") - 1) for each in rows)
    if np.array_equal(test, split.tested) and np.array_equal(valid, split.validated):
        return split
    return split._replace(folds=[Fold(~(test | valid), valid, test)], description=_BY_TIME)


def latest_queries(data: Dataset) -> Array:
    """A mask of about the last fifth in time. Queries of one moment are never parted."""
    times = _query_times(data)
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) < 2:
        raise DataError(
            "data.columns.time needs queries at two or more distinct times, and a query counts from its last row. "
            "Give each search an id of its own."
        )
    later = 1 - np.cumsum(counts[:-1]) / len(times)
    return np.asarray(times > moments[np.abs(later - 1 / _FIFTHS).argmin()])


def _query_times(data: Dataset) -> Array:
    """A query counts from its last row, so that training never sees past the cut."""
    return np.asarray(np.maximum.reduceat(data.column("time"), data.offsets[:-1]))


def _by_time(data: Dataset, keys: Array) -> Split:
    """A unit that spans the cut serves one side, and its queries on the other side are left out."""
    late, units = latest_queries(data), np.unique(keys, return_inverse=True)[1]
    if np.mean(~late) < _LEAST_PAST:
        raise DataError(
            f"{late.sum():,} of {len(late):,} queries have a row at the last time in data.columns.time, which leaves "
            "too few to train on. Give finer times and each search an id of its own, or leave the key unset."
        )
    tests = _testing_units(np.bincount(units, ~late), np.bincount(units, late))[units]
    past, test = ~late & ~tests, late & tests
    valid = past.copy()
    valid[past] = _latest_units(_query_times(data)[past], units[past])
    description = _BY_TIME
    if left_out := int(np.sum(~past & ~test)):
        description += f", without {left_out:,} that are related to one across the cut"
    return Split([Fold(past & ~valid, valid, test)], description, by_time=True)


def _testing_units(before: Array, after: Array) -> Array:
    """From each unit's queries before and after the cut. The largest go first, to the side that is short."""
    tests = before == 0
    past, future = before[after == 0].sum(), after[tests].sum()
    spanning = np.flatnonzero(before * after)
    for unit in spanning[np.argsort(-(before + after)[spanning], kind="stable")]:
        tests[unit] = (_FIFTHS - 1) * (future + after[unit] / 2) < past + before[unit] / 2
        past, future = (past, future + after[unit]) if tests[unit] else (past + before[unit], future)
    return np.asarray(tests)


def _latest_units(times: Array, units: Array) -> Array:
    """A mask of about a quarter of these queries: the latest whole units that fit."""
    each = pd.Series(times).groupby(units).agg(["mean", "size"]).sort_values("mean", ascending=False, kind="stable")
    room = max(round(len(times) / (_FIFTHS - 1)), each["size"].min())
    sizes = each["size"][each["size"] <= room]
    return np.isin(units, sizes.index[sizes.cumsum() - sizes / 2 <= room])
