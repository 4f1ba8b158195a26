"""How far the luck of training moves a difference between settings. No number of test queries would show that."""

from typing import NamedTuple

import numpy as np

from harness.arrays import Array
from harness.estimation.differences import Measurement
from harness.estimation.lineup import Lineup, RankedRun
from harness.metrics.paired import standard_errors
from harness.objectives.objective import is_random
from harness.rankers import ranker_named
from harness.records.run import RunRecord

_WORTH_OF_A_CURVE = 3  # in further seeds
_LEAST_ROUNDS = 12


class SeedVariance(NamedTuple):
    """Of one run's mean figure from seed to seed, over all configurations that have several."""

    on_these_queries: float
    on_any_queries: float  # the part that more test queries would not average away


def seed_variance(lineup: Lineup, measurement: Measurement) -> SeedVariance:
    freedom = len(lineup.runs) - len(lineup.seeds)
    if not freedom:
        return SeedVariance(0.0, 0.0)
    values = measurement.values
    deviations = values - np.column_stack([lineup.mean_of(run.configuration, values) for run in lineup.runs])
    means, errors = np.nan_to_num(standard_errors(deviations, lineup.collection.units, measurement.weights))
    return SeedVariance(means @ means / freedom, max(means @ means - errors @ errors, 0.0) / freedom)


def training_variance(lineup: Lineup, measurement: Measurement, contrasts: Array, sampling_error: Array) -> Array:
    """For each column of weights over the runs, the luck of the draws or that of the training queries, if it is more.

    Training cannot tell apart models that a test on its own queries could not. So they differ by about the error of
    such a test (Nadeau and Bengio, 2003), and each fold has a model of its own.
    """
    folds = lineup.split.folds if lineup.split else []
    of_the_queries = sampling_error**2 * lineup.tested.sum() / (sum(fold.train.sum() for fold in folds) or np.inf)
    return np.asarray(np.maximum(of_the_queries, luck_by_run(lineup, measurement) @ contrasts**2))


def luck_by_run(lineup: Lineup, measurement: Measurement) -> Array:
    """The variance that another seed would bring: from each run's own curve, and the more seeds, the more from them."""
    freedom, guessed = len(lineup.runs) - len(lineup.seeds), np.array([_unsteadiness(run) for run in lineup.runs])
    measured = seed_variance(lineup, measurement).on_any_queries
    return np.asarray((_WORTH_OF_A_CURVE * guessed + freedom * measured) / (_WORTH_OF_A_CURVE + freedom))


def _unsteadiness(run: RankedRun) -> float:
    """A lucky seed is like being some rounds ahead, so it moves the metric about as much as the later rounds do."""
    if run.trace is None or not draws_at_random(run.record):
        return 0.0
    curve = run.mean_curve["metric"].dropna()
    return float(curve.tail(max(2 * len(curve) // 3, _LEAST_ROUNDS)).var(ddof=0)) if len(curve) else 0.0


def draws_at_random(record: RunRecord) -> bool:
    """Whether another seed would train another model."""
    if is_random(record.settings):
        return True
    return (
        record.kind == "trained"
        and bool(record.params)
        and ranker_named(record.settings["ranker"]).is_random(record.params)
    )
