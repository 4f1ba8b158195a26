"""The rows that a loss sees: a block of whole queries, after the unjudged policy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.arrays import Array, descending, places, reseed, scramble, spread, totals


@dataclass(frozen=True, eq=False)
class Lists:
    labels: Array
    unjudged: Array  # rows whose label the policy supplied
    weights: Array  # relative to the query's own weight; a row of weight 2 counts as two rows
    offsets: Array
    query_keys: Array  # a uint64 from the seed and the query's id, so that draws ignore other queries

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def row_keys(self) -> Array:
        keys = spread(self.query_keys, self.offsets) + places(self.offsets).astype(np.uint64)
        return np.asarray(scramble(keys))

    def total(self, values: Array) -> Array:
        return totals(values, self.offsets)

    def spread(self, by_query: Array) -> Array:
        return spread(by_query, self.offsets)


@dataclass(frozen=True, eq=False)
class Levels:
    """Each query's rows from the best grade to the worst, cut into levels of equal grade."""

    order: Array
    starts: Array  # for each place in `order`, where its level starts
    ends: Array
    heights: Array  # for each row, a small whole number that is greater for a better level

    @classmethod
    def of(cls, lists: Lists, labels: Array, break_ties: bool) -> "Levels":
        """With `break_ties`, equal grades get a fixed, arbitrary order and every level is one row."""
        order = descending(reseed(lists.row_keys, 0), lists.offsets) if break_ties else np.arange(len(labels))
        order = order[descending(labels[order], lists.offsets)]
        is_start = np.ones(len(order) + 1, bool)
        is_start[1:-1] = (np.diff(labels[order]) != 0) | break_ties
        is_start[lists.offsets] = True
        bounds = np.flatnonzero(is_start)
        starts, ends = spread(bounds[:-1], bounds), spread(bounds[1:], bounds)
        heights = np.empty(len(order))
        heights[order] = lists.spread(lists.offsets[1:]) - ends
        return cls(order, starts, ends, heights)


def pairs_within(weights: Array, offsets: Array) -> Array:
    """The summed weight of all pairs inside each slice."""
    return np.asarray((totals(weights, offsets) ** 2 - totals(weights**2, offsets)) / 2)
