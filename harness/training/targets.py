"""What a model learns from: the labels or debiased clicks, and expected grades for the rows that have neither."""

from dataclasses import replace

import numpy as np

from harness.arrays import Array, owners, spread
from harness.config import UnjudgedConfig
from harness.data.dataset import Dataset
from harness.errors import DataError
from harness.estimation.examination import fit_curve
from harness.estimation.judges import Judge, doubt_left
from harness.files import bytes_digest
from harness.objectives.builtin import Builtin
from harness.rankers.problem import remembered
from harness.training.cell import TOP_CLICK_GRADE, Cell
from harness.training.parts import Part, Targets

_PRIOR_CLICKS = 4.0  # the prediction counts for as much as this many clicks of the result's own
# The quantiles of the rates that get grade 0 and the top grade. Whatever its level of clicks, a log then looks like
# judgments do: many results are irrelevant, as losses on relevant against irrelevant need.
_QUANTILES = (1 / 3, 0.99)
_MAX_ROWS = 100_000


def targets_of(cell: Cell, data: Dataset, queries: Array) -> Targets:
    """For a model that may see these queries. Every loss and every ranker takes clicks as it takes judgments.

    A result's label is its clicks over its expected examinations. That is unbiased, but wild for a result that was
    seldom looked at, and a ranking loss would chase the wildest. So it is drawn towards what the features predict, by
    as much as its examinations leave in doubt.
    """
    if (log := data.evidence.clicks) is None:
        return Targets(data.labels, data.evidence.deciding.known)
    clicks, examinations = log.total, log.impressions
    if cell.debias == "ips":
        examinations = fit_curve(data, cell.features, queries).examinations(log)
    shown = examinations > 0
    known = shown & spread(queries, data.offsets)
    predicted = _predicted_rates(data, cell.features, known, shown, clicks, examinations)
    rates = predicted * (clicks + _PRIOR_CLICKS) / (predicted * examinations + _PRIOR_CLICKS)
    low, high = np.quantile(rates[known], _QUANTILES)
    labels = TOP_CLICK_GRADE * ((rates - low) / (high - low or 1)).clip(0, 1)
    if isinstance(cell.objective.loss, Builtin) and cell.objective.loss.loss != "regression":
        labels = labels.round()
    return Targets(labels, shown, are_smoothed=True)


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


def impute(train: Part, policy: UnjudgedConfig, features: tuple[str, ...]) -> tuple[Array, UnjudgedConfig]:
    """A grade for each unjudged row of the data, and the policy with its weight settled.

    A model of the pool overrates what lies outside it, and more so the less of each list is judged. So
    `cautious` multiplies the odds of relevance by the root of the judged share, and lets all unjudged
    rows together weigh no more than the judged ones. Model labels ease the first, as far as they explain the grades.
    """
    judged = train.only(~np.isnan(train.targets.labels))
    key = ("imputed", judged.feature_rows(features).key, bytes_digest(judged.labels.tobytes()))
    expected = remembered(key, 8 * len(train.data), lambda: _expected_grades(judged, features))
    expected, doubt = _with_judges(expected, judged, features)
    if policy.name == "impute":
        return expected, policy
    share, relevant = len(judged.rows) / len(train.rows), np.mean(judged.labels > 0)
    odds = share ** (doubt / 2)
    weight = policy.weight or min(share / max(1 - share, 1e-9), 1.0)
    return expected * odds / (1 - relevant + odds * relevant), replace(policy, weight=weight)


def _with_judges(expected: Array, judged: Part, features: tuple[str, ...]) -> tuple[Array, Array | float]:
    """The expected grades with the model judges' help, and the share of the doubt that is left about each.

    A judge's labels are weighed against the fold's human ones. A row that has none keeps its expected grade.
    """
    data, judges = judged.data, judged.data.evidence.judges
    if not (names := [name for name in judges.names if name not in features]):
        return expected, 1.0
    human, query = np.where(judged.mask, judged.targets.labels, np.nan), owners(data.offsets)
    checked = (Judge(name, judges.of(name), human, query, expected[:, None]) for name in names)
    useful = [judge for judge in checked if judge.is_useful]
    total, weight = np.zeros((2, len(data)))
    for judge in useful:
        inputs = np.column_stack((judge.steps, expected, np.ones(len(data))))
        grades = inputs @ np.linalg.lstsq(inputs[judge.checked], human[judge.checked], rcond=None)[0]
        total += np.nan_to_num(grades) * judge.correlation**2
        weight += ~np.isnan(grades) * judge.correlation**2
    helped = np.divide(total, weight, out=expected.copy(), where=weight > 0)
    return helped.clip(0, judged.labels.max()), doubt_left(useful, np.arange(len(data)))


def _expected_grades(judged: Part, features: tuple[str, ...]) -> Array:
    from harness.rankers.lightgbm import regress  # slow to load, and not needed where every row is judged

    data, rows = judged.data, judged.rows[:: len(judged.rows) // _MAX_ROWS + 1]
    rounds, rate, bins = (30, 0.2, 63) if judged.targets.are_smoothed else (100, 0.06, 255)
    model = regress(
        data.take(rows, features), judged.targets.labels[rows], rounds, num_leaves=8, learning_rate=rate, max_bin=bins,
        extra_trees=True, feature_fraction=0.5, categorical=judged.feature_rows(features).categorical,
    )  # fmt: skip
    grades, wanted = (
        np.zeros(len(data)),
        np.flatnonzero(np.isnan(judged.targets.labels) | bool(data.evidence.judges.names)),
    )
    for block in np.array_split(wanted, len(wanted) // _MAX_ROWS + 1):
        grades[block] = model.predict(data.take(block, features))
    return np.asarray(grades.clip(0, judged.labels.max()))
