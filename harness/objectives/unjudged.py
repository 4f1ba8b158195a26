"""What training does with unjudged rows, and with the user's weights."""

from typing import NamedTuple

import numpy as np

from harness.arrays import Array, kept_offsets, spread, totals
from harness.config import UnjudgedConfig
from harness.errors import ConfigError
from harness.objectives.lists import Lists

_USUAL_WEIGHT = {"downweight": 0.1, "impute": 0.5}


class TrainingRows(NamedTuple):
    lists: Lists  # of the rows that take part
    query_weights: Array
    kept: Array  # a mask over the rows that were given
    kept_queries: Array


def resolve_unjudged(config: UnjudgedConfig) -> UnjudgedConfig:
    usual = _USUAL_WEIGHT.get(config.name)
    return UnjudgedConfig(config.name, usual and (config.weight or usual))


def training_rows(
    labels: Array,
    offsets: Array,
    keys: Array,
    weights: Array | None,
    imputed: Array | None,
    policy: UnjudgedConfig,
) -> TrainingRows:
    """A query's weight is the mean weight of its rows, and each row keeps its weight relative to that."""
    unjudged = np.isnan(labels)
    if policy.name == "impute" and imputed is None and unjudged.any():
        raise ConfigError("unjudged='impute' needs the expected grades: pass them to bind as imputed=.")
    filled = np.where(unjudged, imputed if policy.name == "impute" and imputed is not None else 0.0, labels)
    weights = np.ones(len(labels)) if weights is None else weights
    kept = (weights > 0) & ~(unjudged & (policy.name == "exclude"))
    kept_queries = totals(kept, offsets) > 0
    bounds = np.unique(kept_offsets(kept, offsets))
    query_weights = totals(weights[kept], bounds) / np.diff(bounds)
    relative = weights[kept] / spread(query_weights, bounds) * np.where(unjudged[kept], policy.weight or 1.0, 1.0)
    lists = Lists(filled[kept], unjudged[kept], relative, bounds, keys[kept_queries])
    return TrainingRows(lists, query_weights, kept, kept_queries)
