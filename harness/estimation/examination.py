"""The examination curve: how often users look at each position, against the first.

In the position-based model (Richardson et al., 2007), a click's chance is the examination of its position times the
attractiveness of its result. The two can be told apart only where like results were shown at different positions.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import scipy

from harness.arrays import Array, owners, spread
from harness.data.dataset import Dataset
from harness.data.evidence import Clicks

CurveSource = Literal["propensities", "randomised", "repeats", "assumed"]

# Curves that the log cannot tell apart: 1 / position^exponent, from no bias to steeper than search logs have shown.
ASSUMED_EXPONENTS = (0.0, 2.0)
_MISFIT = 0.1  # real users do not follow the model, so even a measured exponent may be this far off
_USUAL_EXPONENT = 1.0
_MAX_EXPONENT_ERROR = 0.35  # a wider interval says little more than the assumed range does
_KNOTS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 14, 20, 30, 50, 100, 300, 1000, 10_000])
_SLOPE_PRIOR = 3.0  # the deviation of the exponent: as good as none
_BEND_PRIOR = 0.5  # of its change from one knot to the next, which steadies positions that have few clicks
_NORMAL_95 = 1.96
_MAX_STEPS, _CONVERGED = 30, 1e-4
_MAX_FEATURE_ROWS, _MAX_FEATURES = 20_000, 50
_RIDGE = 30.0  # in clicks


@dataclass(frozen=True, eq=False)
class Curve:
    source: CurveSource
    log_examination: Array  # at positions from 1
    errors: Array  # standard errors of that
    exponent: float  # of the power law that fits it best
    exponent_error: float

    @property
    def is_measured(self) -> bool:
        return self.source != "assumed"

    @property
    def exponents(self) -> tuple[float, float]:
        """The interval for a measured curve, and the assumed range for any other."""
        margin = _NORMAL_95 * self.exponent_error
        return (self.exponent - margin, self.exponent + margin) if self.is_measured else ASSUMED_EXPONENTS

    @property
    def tilts(self) -> tuple[float, float]:
        """What is added to the exponent at the ends of the range that a verdict must survive."""
        (low, high), misfit = self.exponents, _MISFIT * self.is_measured
        return low - self.exponent - misfit, high - self.exponent + misfit

    def examination(self, tilt: float = 0.0) -> Array:
        """`tilt` is added to the exponent."""
        return np.asarray(np.exp(self.log_examination - tilt * np.log(np.arange(len(self.errors)) + 1)))

    def band(self) -> tuple[Array, Array]:
        if self.is_measured:
            return self.examination() * np.exp(-_NORMAL_95 * self.errors), self.examination() * np.exp(
                _NORMAL_95 * self.errors
            )
        flattest, steepest = (self.examination(exponent - self.exponent) for exponent in ASSUMED_EXPONENTS)
        return steepest, flattest

    def examinations(self, clicks: Clicks, tilt: float = 0.0) -> Array:
        """How often each of the data's rows is expected to have been looked at."""
        position = clicks.column("position")
        if self.source == "propensities":
            return clicks.by_row(clicks.column("propensity") * position**-tilt)
        return clicks.by_row(clicks.column("impressions") * self.examination(tilt)[position - 1])


def fit_curve(data: Dataset, features: tuple[str, ...], queries: Array | None = None) -> Curve:
    """From the best evidence that the log has, among the queries in a mask."""
    clicks = data.evidence.clicks
    assert clicks is not None
    table, deepest = clicks.table, int(clicks.table["position"].max())
    table = table if queries is None else table[spread(queries, data.offsets)[table["row"]]]
    if "propensity" in table:
        return _from_propensities(table, deepest)
    query, shuffled = owners(data.offsets), table[table["randomised"]]
    # In a shuffle, every position of a query has equally attractive results. Elsewhere, only one document does.
    measured = [
        _from_like_results("randomised", shuffled, query[shuffled["row"]], deepest),
        _from_like_results("repeats", table, _same_result(data)[table["row"]], deepest),
    ]
    if usable := [curve for curve in measured if curve.exponent_error <= _MAX_EXPONENT_ERROR]:
        return usable[0]
    exponent = _exponent_by_features(data, table, features)
    return Curve("assumed", -exponent * np.log(np.arange(deepest) + 1), np.zeros(deepest), exponent, np.nan)


def _same_result(data: Dataset) -> Array:
    """A number for each document of each query. Where each search has an id of its own, its text is the query."""
    if not (data.has("text") and data.schema.has_doc_ids):
        return np.arange(len(data))
    return np.asarray(
        data.candidates.groupby([data.candidates["text"].fillna(data.candidates["query"]), "doc"], sort=False).ngroup()
    )


def _power_law(table: pd.DataFrame, deepest: int) -> Array:
    """The weights that turn a log curve into its exponent: least squares over the impressions."""
    shares = np.bincount(table["position"] - 1, table["impressions"], deepest) / max(table["impressions"].sum(), 1)
    centred = np.log(np.arange(deepest) + 1) - shares @ np.log(np.arange(deepest) + 1)
    return np.asarray(-shares * centred / (shares @ centred**2 or np.nan))


def _from_propensities(table: pd.DataFrame, deepest: int) -> Curve:
    sums = table.groupby("position")[["propensity", "impressions"]].sum()
    logs = np.interp(np.arange(deepest) + 1, sums.index, np.log(sums["propensity"] / sums["impressions"]))
    exponent = float(np.nan_to_num(_power_law(table, deepest) @ logs))
    return Curve("propensities", logs - logs[0], np.zeros(deepest), exponent, 0.0)


def _from_like_results(source: CurveSource, table: pd.DataFrame, groups: Array, deepest: int) -> Curve:
    """Within a group of equally attractive results, clicks fall on positions in proportion to their examinations.

    That is a multinomial likelihood, free of the attractiveness. The log curve is linear in log position between knots.
    """
    knots = np.log(_KNOTS[: max(int(np.searchsorted(_KNOTS, deepest)), 1) + 1])
    basis = -(np.log(np.arange(deepest) + 1)[:, None].clip(knots[:-1], knots[1:]) - knots[:-1])
    bends, slopes = np.diff(np.eye(basis.shape[1]), axis=0), np.zeros(basis.shape[1])
    prior = bends.T @ bends / _BEND_PRIOR**2 + np.eye(len(slopes)) / (len(slopes) * _SLOPE_PRIOR**2)

    cells = (groups, table["position"].to_numpy() - 1)
    shape = (int(groups.max(initial=0)) + 1, deepest)
    shown, clicked = (
        scipy.sparse.csr_array((table[name].to_numpy(float), cells), shape) for name in ("impressions", "clicks")
    )
    telling = np.flatnonzero((np.diff(shown.indptr) > 1) & (clicked.sum(axis=1) > 0))
    shown, totals, by_position = shown[telling], clicked[telling].sum(axis=1), clicked[telling].sum(axis=0)
    for _ in range(_MAX_STEPS):
        examined = shown.multiply(np.exp(basis @ slopes))
        shares = scipy.sparse.csr_array(examined.multiply(1 / examined.sum(axis=1)[:, None]))
        expected, means = shares.T @ totals, shares @ basis
        hessian = basis.T @ (expected[:, None] * basis) - means.T @ (totals[:, None] * means) + prior
        step = np.linalg.solve(hessian, basis.T @ (by_position - expected) - prior @ slopes)
        slopes += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < _CONVERGED:
            break
    covariance, to_exponent = np.linalg.inv(hessian), _power_law(table, deepest) @ basis
    errors = np.sqrt(np.einsum("ij,jk,ik->i", basis, covariance, basis))
    return Curve(source, basis @ slopes, errors, to_exponent @ slopes, np.sqrt(to_exponent @ covariance @ to_exponent))


def _exponent_by_features(data: Dataset, table: pd.DataFrame, features: tuple[str, ...]) -> float:
    """How fast clicks fall with position among results with like features, by Poisson regression.

    Whatever else the logging ranker knew passes for position bias here. So this is a guess to train with and to
    centre the estimate on, and no verdict rests on it.
    """
    table = table.iloc[:: len(table) // _MAX_FEATURE_ROWS + 1]
    if not features or table["position"].nunique() < 2 or not table["clicks"].any():
        return _USUAL_EXPONENT
    quantiles = (
        scipy.stats.rankdata(np.nan_to_num(data.take(table["row"].to_numpy(), features), nan=-np.inf), axis=0)
        / len(table)
        - 0.5
    )
    shown, clicks = table["impressions"].to_numpy(), table["clicks"].to_numpy()
    relation = np.abs((clicks - shown * clicks.sum() / shown.sum()) @ quantiles)
    quantiles = quantiles[:, np.argsort(-relation, kind="stable")[:_MAX_FEATURES]]
    design = np.column_stack((-np.log(table["position"]), np.ones(len(table)), quantiles, quantiles**2))
    penalty = np.diag(np.append([_SLOPE_PRIOR**-2, 0], np.full(2 * quantiles.shape[1], _RIDGE / 12)))
    weights = np.append([0, np.log(clicks.sum() / shown.sum())], np.zeros(2 * quantiles.shape[1]))
    for _ in range(_MAX_STEPS):
        expected = shown * np.exp(design @ weights)
        step = np.linalg.solve(
            (design.T * expected) @ design + penalty, (clicks - expected) @ design - penalty @ weights
        )
        weights += step / max(np.abs(step).max(), 1)
        if abs(step[0]) < 100 * _CONVERGED:
            break
    return float(np.clip(weights[0], *ASSUMED_EXPONENTS))
