"""Differences between runs, with intervals that cover the sample of queries and the unjudged documents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harness.arrays import Array
from harness.metrics.paired import detectable, paired_test, standard_errors


@dataclass(frozen=True)
class Measurement:
    """A metric with a row a query and a column a run. NaN leaves a query out."""

    values: Array
    weights: Array  # the chance that each query counts
    draws: Array  # the column means in each draw of the unjudged grades
    ends: tuple["Measurement", ...] = ()  # the same at the ends of a range, which counts as one more source of error

    @classmethod
    def exact(cls, values: Array) -> "Measurement":
        return cls(values, np.ones(len(values)), np.zeros((1, values.shape[1])))

    @property
    def means(self) -> Array:
        counts = ~np.isnan(self.values) * self.weights[:, None]
        with np.errstate(invalid="ignore"):
            return np.asarray((np.nan_to_num(self.values) * counts).sum(axis=0) / counts.sum(axis=0))

    @property
    def queries(self) -> int:
        return int((~np.isnan(self.values).all(axis=1)).sum())


@dataclass(frozen=True, eq=False)
class Difference:
    """The mean is that under the first assumption. `low` and `high` span the intervals under all of them."""

    mean: float
    low: float
    high: float
    p_value: float
    by_query: Array
    sampling_error: float  # from the sample of queries and, between settings, the luck of training
    error: float  # with the uncertainty of the unjudged grades, under the first assumption
    critical: float  # standard errors on either side of a mean
    units: int  # independent queries

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def modelled_interval(self) -> tuple[float, float]:
        """What the interval would be if the relevance model were known to hold."""
        return self.mean - self.critical * self.error, self.mean + self.critical * self.error

    @property
    def detectable(self) -> float:
        return detectable(self.critical, self.error)

    @property
    def queries(self) -> int:
        return int(np.sum(~np.isnan(self.by_query)))

    def agreeing_with_test(self, confidence: float) -> "Difference":
        """An interval may exclude 0 only if the randomisation test rejects it too."""
        if self.p_value <= 1 - confidence or np.isnan(self.low):
            return self
        return replace(self, low=min(self.low, 0.0), high=max(self.high, 0.0))

    def as_comparison(self) -> dict[str, Any]:
        """The fields of a `Comparison`."""
        return {"difference": self.mean, "interval": self.interval, "p_value": self.p_value}


def differences(
    measurements: Sequence[Measurement],
    contrasts: Array,
    confidence: float,
    units: Array | None,
    queries: Array | None,
    luck: Callable[[Array], Array] = np.zeros_like,
) -> list[Difference]:
    """One for each column of `contrasts`, which weighs the runs. There is a measurement for each assumption.

    The intervals and p-values hold for all the columns at once. `luck` gives a further variance, from the error
    that the sample of queries has.
    """

    def by_query(measurement: Measurement) -> Array:
        missing = np.isnan(measurement.values) @ (contrasts != 0)
        counted = ~missing if queries is None else ~missing & queries[:, None]
        return np.where(counted, np.nan_to_num(measurement.values) @ contrasts, np.nan)

    first = by_query(measurements[0])
    test = paired_test(first, confidence, units, measurements[0].weights)
    further = np.sqrt(luck(test.error))

    def mean_and_error(measurement: Measurement) -> tuple[Array, Array]:
        mean, error = standard_errors(by_query(measurement), units, measurement.weights)
        return mean, np.hypot(np.hypot(error, further), (measurement.draws @ contrasts).std(axis=0))

    def interval(measurement: Measurement) -> tuple[Array, Array]:
        mean, error = mean_and_error(measurement)
        moves = np.array([np.zeros(len(mean)), *(mean_and_error(end)[0] - mean for end in measurement.ends)])
        down, up = np.hypot([moves.min(axis=0), moves.max(axis=0)], test.critical * error)
        return mean - down, mean + up

    lows, highs = zip(*map(interval, measurements), strict=True)
    low, high, errors = np.min(lows, axis=0), np.max(highs, axis=0), mean_and_error(measurements[0])[1]
    sampling = np.hypot(test.error, further)
    return [
        Difference(
            test.mean[at], low[at], high[at], test.p_value[at], first[:, at], sampling[at], errors[at],
            test.critical, test.units,
        )
        for at in range(contrasts.shape[1])
    ]  # fmt: skip
