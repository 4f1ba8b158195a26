"""Paired differences by query: intervals and tests that hold for all challengers at once."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from harness.arrays import Array

FLIPS = 4000  # p-values near 0.05 are then good to about 0.003
POWER = 0.8
_NEGLIGIBLE = 1e-12


class Paired(NamedTuple):
    """One entry for each column of differences."""

    mean: Array
    error: Array  # the standard error
    p_value: Array  # two-sided randomisation test, corrected for all the columns
    critical: float  # standard errors on either side of the mean
    units: int  # independent queries, or groups of them

    @property
    def low(self) -> Array:
        return self.mean - self.critical * self.error

    @property
    def high(self) -> Array:
        return self.mean + self.critical * self.error


def detectable(critical: float, error: float) -> float:
    """The smallest true difference that would be called four times in five."""
    return float((critical + ndtri(POWER)) * error)


def paired_test(
    differences: Array, confidence: float, groups: Array | None = None, weights: Array | None = None
) -> Paired:
    """Simultaneous (max-T) inference on the mean of each column, by flipping the signs of whole queries.

    A row is a query, of weight 1 unless given; NaN leaves it out of that column.
    Queries that share a group are flipped together. With fewer than two units the error is NaN.
    """
    mean, error, totals, residuals = _by_unit(differences, groups, weights)
    units = len(totals)
    if units < 2:
        return Paired(mean, error, np.ones(len(mean)), np.nan, units)
    observed = _studentise(totals.sum(axis=0), totals)
    random = np.random.default_rng(0)
    under_null, around_mean = np.empty((2, FLIPS))
    both = np.hstack((totals, residuals)).astype(np.float32)
    for batch in np.array_split(np.arange(FLIPS), FLIPS * units // 2_000_000 + 1):
        bits = np.unpackbits(random.integers(0, 256, (len(batch), (units + 7) // 8), np.uint8), axis=1)
        sums = 2 * (bits[:, :units].astype(np.float32) @ both) - both.sum(axis=0)
        under_null[batch] = _studentise(sums[:, : len(mean)], totals).max(axis=1)
        around_mean[batch] = _studentise(sums[:, len(mean) :], residuals).max(axis=1)
    p_value = (1 + (under_null[:, None] >= observed * (1 - 1e-4)).sum(axis=0)) / (1 + FLIPS)
    # Flipping cannot honestly be narrower than one Student interval, nor need be wider than Bonferroni's.
    one, bonferroni = (_student(units, 1 - (1 - confidence) / tests) for tests in (1, len(mean)))
    critical = float(np.clip(np.quantile(around_mean, confidence), one, bonferroni))
    return Paired(mean, error, p_value, critical, units)


def standard_errors(
    differences: Array, groups: Array | None = None, weights: Array | None = None
) -> tuple[Array, Array]:
    """The mean of each column and its standard error."""
    return _by_unit(differences, groups, weights)[:2]


def interval(
    values: Array, confidence: float, groups: Array | None = None, weights: Array | None = None
) -> tuple[float, float, float]:
    """The mean of one value a query, and the ends of its Student interval; NaN if there are too few."""
    (mean,), (error,), totals, _ = _by_unit(values[:, None], groups, weights)
    margin = _student(len(totals), confidence) * error
    return float(mean), float(mean - margin), float(mean + margin)


def wins_ties_losses(differences: Array) -> tuple[int, int, int]:
    wins, losses = int((differences > _NEGLIGIBLE).sum()), int((differences < -_NEGLIGIBLE).sum())
    return wins, int((~np.isnan(differences)).sum()) - wins - losses, losses


def _by_unit(differences: Array, groups: Array | None, weights: Array | None) -> tuple[Array, Array, Array, Array]:
    """The column means and their errors, then each unit's total, and that less what the mean predicts."""
    counts = ~np.isnan(differences) * (1.0 if weights is None else weights[:, None])
    used = counts.any(axis=1)
    totals, counts = (np.nan_to_num(differences) * counts)[used], counts[used]
    totals[np.abs(totals) < _NEGLIGIBLE] = 0
    if groups is not None and used.any():
        order = np.argsort(groups[used], kind="stable")
        starts = np.unique(groups[used][order], return_index=True)[1]
        totals, counts = (np.add.reduceat(values[order], starts) for values in (totals, counts))
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = totals.sum(axis=0) / counts.sum(axis=0)
        residuals = totals - counts * np.nan_to_num(mean)
        correction = len(totals) / (len(totals) - 1) if len(totals) > 1 else np.nan
        return mean, np.sqrt((residuals**2).sum(axis=0) * correction) / counts.sum(axis=0), totals, residuals


def _studentise(sums: Array, values: Array) -> Array:
    units = len(values)
    squares = (values**2).sum(axis=0)
    variance = np.maximum(squares - sums**2 / units, 1e-4 * squares + 1e-30) * units / (units - 1)
    return np.asarray(np.abs(sums) / np.sqrt(variance))


def _student(units: int, confidence: float) -> float:
    return float(stdtrit(units - 1, (1 + confidence) / 2))
