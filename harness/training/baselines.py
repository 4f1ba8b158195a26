"""The runs that need no training: the incumbent, other baselines, and the best single feature."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from harness.arrays import Array, spread
from harness.config import Config
from harness.data.dataset import Dataset
from harness.data.splits import split_queries
from harness.files import digest
from harness.records.run import Run, RunRecord
from harness.training.identity import study_key
from harness.training.parts import CondensedMetric, Part, Targets

_CHOOSING_ROWS = 60_000


def plan_baselines(config: Config, data: Dataset, used: Collection[str]) -> list[tuple[RunRecord, Callable[[], Run]]]:
    """Each baseline's record, and how to score it. The best feature is one of those that some run has `used`."""
    used = set(used) - set(data.schema.categories)
    features, key = tuple(name for name in data.feature_names if name in used), study_key(config, data)
    single = RunRecord(digest(key, "best_feature", features), "baseline", data.fingerprint, "best_feature")
    planned: list[tuple[RunRecord, Callable[[], Run]]] = []
    for name, baseline in data.baselines.items():
        record = RunRecord(digest(key, name), "baseline", data.fingerprint, name, cost=baseline.cost)
        planned.append((record, partial(_output, record, config, data, baseline.scores)))
    if features:
        planned.append((single, lambda: _best_feature(single, config, data, features)))
    return planned


def _best_feature(record: RunRecord, config: Config, data: Dataset, features: tuple[str, ...]) -> Run:
    """Each fold chooses its feature, and its direction, on its own training queries."""
    scores, chosen = np.zeros(len(data)), []
    folds = split_queries(data, config.split).folds
    sample = np.any([fold.train for fold in folds], axis=0)
    sample &= (np.cumsum(np.diff(data.offsets) * sample) <= _CHOOSING_ROWS) | (np.cumsum(sample) <= 100)
    part = Part.of_queries(data, Targets(data.labels, data.evidence.deciding.known), sample)
    metric = CondensedMetric(part, config.eval.metric, config.eval.conventions)
    columns = data.take(part.rows, features).T
    values = np.column_stack([metric(_signed(column, sign)) for column in columns for sign in (1, -1)])
    for fold in folds:
        place, falling = divmod(int(np.nansum(values[fold.train[metric.judged.queries]], axis=0).argmax()), 2)
        rows = np.flatnonzero(spread(fold.test, data.offsets))
        scores[rows] = _signed(data.take(rows, (features[place],))[:, 0], -1 if falling else 1)
        chosen.append("-" * falling + features[place])
    return _output(replace(record, params={"features": chosen}), config, data, scores)


def feature_scores(record: RunRecord, data: Dataset, rows: Array) -> Array:
    """The scores of the feature that the first fold chose, for any rows."""
    chosen = record.params["features"][0]
    name = chosen if chosen in data.feature_names else chosen[1:]
    return _signed(data.take(rows, (name,))[:, 0], 1 if name == chosen else -1)


def _signed(values: Array, sign: int) -> Array:
    """A missing value goes last in either direction."""
    return np.asarray(np.nan_to_num(sign * values.astype(float), nan=-np.inf))


def _output(record: RunRecord, config: Config, data: Dataset, scores: Array) -> Run:
    rows = np.flatnonzero(spread(split_queries(data, config.split).tested, data.offsets))
    rows = rows[np.argsort(data.column("input_order")[rows])]
    return Run(record, rows, scores[rows])
