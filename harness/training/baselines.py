"""The runs that need no training: the incumbent, other baselines, and the best single feature."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from harness.arrays import Array
from harness.config import Config
from harness.data.baselines import baseline_name
from harness.data.dataset import Dataset
from harness.data.incumbent import incumbent_scores
from harness.data.splits import split_queries
from harness.files import digest
from harness.io.column_names import find
from harness.io.paths import is_model_file
from harness.rankers.model_files import open_model
from harness.rankers.scorer import serving_cost
from harness.records.run import Run, RunRecord
from harness.training.identity import study_key
from harness.training.parts import CondensedMetric, Part

_CHOOSING_ROWS = 60_000


def plan_baselines(config: Config, data: Dataset, used: Collection[str]) -> list[tuple[RunRecord, Callable[[], Run]]]:
    """Each baseline's record, and how to score it. The best feature is one of those that some run has `used`."""
    used = set(used) - set(data.schema.categories)
    features, key = tuple(name for name in data.feature_names if name in used), study_key(config, data)
    single = RunRecord(digest(key, "best_feature", features), "baseline", data.fingerprint, "best_feature")
    planned: list[tuple[RunRecord, Callable[[], Run]]] = []
    sources = {"incumbent": config.data.incumbent} if data.has("incumbent") else {}
    for name, source in (sources | {baseline_name(source): source for source in config.data.baselines}).items():
        record = RunRecord(digest(key, name), "baseline", data.fingerprint, name)
        planned.append((record, partial(_given, record, config, data, source)))
    if features:
        planned.append((single, lambda: _best_feature(single, config, data, features)))
    return planned


def _given(record: RunRecord, config: Config, data: Dataset, source: str | None) -> Run:
    if source and is_model_file(source):
        model, inputs = open_model(Path(source).expanduser())
        sample = data.features[:1000]
        columns = [find(name, data.feature_names) for name in inputs.names or data.feature_names[-inputs.width :]]
        places = [data.feature_names.index(column) if column else 0 for column in columns]
        places = [0] * (inputs.width - len(places)) + places  # any values do for a feature that it never reads
        record = replace(record, cost=serving_cost(model, sample[:, places]))
    return _output(record, config, data, incumbent_scores(data, str(record.name)))


def _best_feature(record: RunRecord, config: Config, data: Dataset, features: tuple[str, ...]) -> Run:
    """Each fold chooses its feature, and its direction, on its own training queries."""
    scores, chosen = np.zeros(len(data)), []
    folds = split_queries(data, config.split).folds
    sample = np.any([fold.train for fold in folds], axis=0)
    sample &= (np.cumsum(np.diff(data.offsets) * sample) <= _CHOOSING_ROWS) | (np.cumsum(sample) <= 100)
    part = Part.of_queries(data, sample)
    metric = CondensedMetric(part, config.eval.metric, config.eval.conventions)
    columns = data.take(part.rows, features).T
    values = np.column_stack([metric(_signed(column, sign)) for column in columns for sign in (1, -1)])
    for fold in folds:
        place, falling = divmod(int(np.nansum(values[fold.train[metric.judged.queries]], axis=0).argmax()), 2)
        rows = Part.of_queries(data, fold.test).rows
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
    rows = Part.of_queries(data, split_queries(data, config.split).tested).rows
    rows = rows[np.argsort(data.column("input_order")[rows])]
    return Run(record, rows, scores[rows])
