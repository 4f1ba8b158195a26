"""Settings and data under which no review could mean anything. Each can be refused before any training."""

from collections.abc import Sequence

import numpy as np

from harness.arrays import Array, spread
from harness.config import Config
from harness.data.dataset import Dataset
from harness.data.splits import split_queries
from harness.errors import ConfigError, DataError, suggest
from harness.metrics.grades import Grades, gains
from harness.metrics.metric import Metric, measure
from harness.metrics.ranking import Ranking, rank
from harness.review.audits.finding import AUDITS
from harness.review.decision import GATES
from harness.review.evaluator import Evaluator


def check_settings(config: Config) -> None:
    if Metric.parse(config.eval.metric).is_coverage:
        raise ConfigError(
            f"{config.eval.metric} describes the judgments, so it cannot be eval.metric. List it in eval.metrics."
        )
    for name in config.eval.metrics:
        Metric.parse(name)
    for name in config.fail_on:
        if name not in (known := [*GATES, *AUDITS]):
            raise ConfigError(f"fail_on: there is no flag or gate named {name!r}. {suggest(name, known)}")


def check_data(data: Dataset, config: Config) -> None:
    gains(data.labels[~np.isnan(data.labels)], config.eval.conventions.gain, "eval.gain")
    if not (data.labels > 0).any():
        raise DataError("No label is above 0, so there is nothing relevant to rank. Check data.columns.label.")
    if (
        data.has_features
        and not (data.labels[spread(split_queries(data, config.split).tested, data.offsets)] > 0).any()
    ):
        raise DataError(
            "The test part has no label above 0, so nothing can be measured on it. Judge it, or split anew."
        )
    for name in config.data.trusted:
        if name not in data.feature_names:
            raise ConfigError(f"data.trusted: no feature is named {name!r}. {suggest(name, data.feature_names)}")


def check_order_matters(data: Dataset, config: Config) -> None:
    """For runs that will each rank all of the data's rows."""
    grades = Grades(data.labels, data.offsets, config.eval.conventions)
    _check_orders([rank(grades.values, data.offsets)], grades, Metric.parse(config.eval.metric), slice(None))


def check_measurable(evaluator: Evaluator) -> None:
    lineup = evaluator.lineup
    if not evaluator.measured().queries:
        raise ConfigError(
            f"No held-out query has anything relevant, so {lineup.metric} is undefined. "
            "Check eval.relevant and eval.gain."
        )
    values = evaluator.measured().values
    if len(lineup.runs) > 1 and np.allclose(values, values[:, :1], equal_nan=True):  # else it has told them apart
        _check_orders([run.tied for run in lineup.runs], lineup.collection.grades, lineup.metric, lineup.tested)


def _check_orders(rankings: Sequence[Ranking], grades: Grades, metric: Metric, queries: Array | slice) -> None:
    """A metric that gives the best and the worst order of every list one value would call any two runs equivalent."""
    all_tied = (ranking._replace(scores=np.zeros(len(ranking.rows))) for ranking in rankings)
    extremes = (ranking.untie(sign * grades.values) for ranking in all_tied for sign in (1, -1))
    values = (measure(metric, ranking, grades)[queries] for ranking in extremes)
    first = next(values)
    if all(np.allclose(first, other, equal_nan=True) for other in values):
        raise ConfigError(
            f"{metric} is the same for the best and the worst order of every query here, so it cannot compare runs. "
            "Choose another eval.metric or a lower cutoff, or say what is relevant with eval.relevant or data.scale."
        )
