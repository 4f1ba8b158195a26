"""The rows that a loss sees: whole queries, after the unjudged policy and the user's weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harness.arrays import Array, descending, kept_offsets, places, reseed, scramble, spread, totals
from harness.config import UnjudgedConfig
from harness.errors import ConfigError

IMPUTING = ("impute", "cautious")
_USUAL_WEIGHT = {"downweight": 0.1, "impute": 0.5, "cautious": None}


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


class TrainingRows(NamedTuple):
    lists: Lists  # of the rows that take part
    query_weights: Array
    kept: Array  # a mask over the rows that were given
    kept_queries: Array


def resolve_unjudged(config: UnjudgedConfig) -> UnjudgedConfig:
    """Only the sweep has features to impute from, so here `auto` is `exclude`."""
    if config.name in _USUAL_WEIGHT:
        return UnjudgedConfig(config.name, config.weight or _USUAL_WEIGHT[config.name])
    return UnjudgedConfig("exclude" if config.name == "auto" else config.name)


def training_rows(
    labels: Array, offsets: Array, keys: Array, weights: Array | None, imputed: Array | None, policy: UnjudgedConfig
) -> TrainingRows:
    """A query's weight is the mean weight of its rows, and each row keeps its weight relative to that."""
    unjudged = np.isnan(labels)
    if policy.name in IMPUTING and imputed is None and unjudged.any():
        raise ConfigError(f"unjudged={policy.name!r} needs the expected grades: pass them to bind as imputed=.")
    filled = np.where(unjudged, imputed if policy.name in IMPUTING and imputed is not None else 0.0, labels)
    weights = np.ones(len(labels)) if weights is None else weights
    kept = (weights > 0) & ~(unjudged & (policy.name == "exclude"))
    kept_queries = totals(kept, offsets) > 0
    bounds = np.unique(kept_offsets(kept, offsets))
    query_weights = totals(weights[kept], bounds) / np.diff(bounds)
    relative = weights[kept] / spread(query_weights, bounds) * np.where(unjudged[kept], policy.weight or 1.0, 1.0)
    lists = Lists(filled[kept], unjudged[kept], relative, bounds, keys[kept_queries])
    return TrainingRows(lists, query_weights, kept, kept_queries)
