"""A click log as labels to train on. Every loss and every ranker takes them as it takes judgments.

A result's label is its clicks over its expected examinations. That is unbiased, but wild for a result that was seldom
looked at, and a ranking loss would chase the wildest. So it is drawn towards what the features predict, by as much
as its examinations leave in doubt.
"""

from dataclasses import replace

import numpy as np

from harness.arrays import Array, spread
from harness.data.dataset import Dataset
from harness.data.scale import Scale
from harness.errors import DataError
from harness.estimation.examination import fit_curve
from harness.objectives.builtin import Builtin
from harness.training.cell import TOP_CLICK_GRADE, Cell

_PRIOR_CLICKS = 4.0  # the prediction counts for as much as this many clicks of the result's own
# The quantiles of the rates that get grade 0 and the top grade. Whatever its level of clicks, a log then looks like
# judgments do: many results are irrelevant, as losses on relevant against irrelevant need.
_QUANTILES = (1 / 3, 0.99)
_MAX_ROWS = 100_000


def with_click_labels(cell: Cell, data: Dataset, queries: Array) -> Dataset:
    """The data as a model that may see these queries is to learn from it. Without a log it is unchanged."""
    if data.clicks is None:
        return data
    clicks, examinations = data.clicks.total, data.clicks.impressions
    if cell.debias == "ips":
        examinations = fit_curve(data, cell.features, queries).examinations(data.clicks)
    shown = examinations > 0
    known = shown & spread(queries, data.offsets)
    predicted = _predicted_rates(data, cell.features, known, shown, clicks, examinations)
    rates = predicted * (clicks + _PRIOR_CLICKS) / (predicted * examinations + _PRIOR_CLICKS)
    low, high = np.quantile(rates[known], _QUANTILES)
    labels = TOP_CLICK_GRADE * ((rates - low) / (high - low or 1)).clip(0, 1)
    if isinstance(cell.objective.loss, Builtin) and cell.objective.loss.loss != "regression":
        labels = labels.round()
    labelled = replace(
        data, rows=data.rows.assign(label=labels), schema=replace(data.schema, scale=Scale(0, TOP_CLICK_GRADE))
    )
    vars(labelled)["fingerprint"] = data.fingerprint  # it keys the binned features, which are the same
    return labelled


def _predicted_rates(
    data: Dataset, features: tuple[str, ...], known: Array, shown: Array, clicks: Array, examinations: Array
) -> Array:
    """By Poisson regression with small trees on the `known` rows; NaN for a row that was never shown."""
    from harness.rankers.lightgbm import regress  # slow to load, and not needed without a log

    rows = np.flatnonzero(known)[:: known.sum() // _MAX_ROWS + 1]
    if not clicks[rows].any():
        raise DataError("A fold has no click to train on. Log more searches, or lower split.folds.")
    model = regress(
        data.take(rows, features), clicks[rows] / examinations[rows], 40, weights=examinations[rows],
        categorical=[place for place, name in enumerate(features) if name in data.schema.categories],
        objective="poisson", poisson_max_delta_step=0.1, num_leaves=8, learning_rate=0.15, extra_trees=True,
        feature_fraction=0.5, max_bin=63, min_sum_hessian_in_leaf=5,
    )  # fmt: skip
    predicted = np.full(len(data), np.nan)
    for block in np.array_split(np.flatnonzero(shown), shown.sum() // _MAX_ROWS + 1):
        predicted[block] = np.exp(model.predict(data.take(block, features)))
    return predicted
