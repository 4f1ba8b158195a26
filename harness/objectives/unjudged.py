"""What training does with unjudged rows, and with the user's weights."""

from typing import NamedTuple

import numpy as np

from harness.arrays import Array, kept_offsets, spread, totals
from harness.config import UnjudgedConfig
from harness.errors import ConfigError
from harness.objectives.lists import Lists

IMPUTING = ("impute", "cautious")
_USUAL_WEIGHT = {"downweight": 0.1, "impute": 0.5, "cautious": None}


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
