"""Expected grades for unjudged rows, from a model that sees only the fold's training labels."""

from dataclasses import replace

import numpy as np

from harness.arrays import Array, owners
from harness.config import UnjudgedConfig
from harness.data.dataset import MODEL
from harness.estimation.judges import Judge, doubt_left
from harness.files import bytes_digest
from harness.rankers.problem import remembered
from harness.training.parts import Part

_MAX_ROWS = 100_000


def impute(train: Part, policy: UnjudgedConfig, features: tuple[str, ...]) -> tuple[Array, UnjudgedConfig]:
    """A grade for each unjudged row of the data, and the policy with its weight settled.

    A model of the pool overrates what lies outside it, and more so the less of each list is judged. So
    `cautious` multiplies the odds of relevance by the root of the judged share, and lets all unjudged
    rows together weigh no more than the judged ones. Model labels ease the first, as far as they explain the grades.
    """
    judged = train.only(~np.isnan(train.data.labels))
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
    data = judged.data
    if not (names := [name for name in data.judges if name not in features]):
        return expected, 1.0
    human, query = np.where(judged.mask, data.labels, np.nan), owners(data.offsets)
    judges = [Judge(name, data.column(MODEL + name), human, query, expected[:, None]) for name in names]
    judges = [judge for judge in judges if judge.is_useful]
    total, weight = np.zeros((2, len(data)))
    for judge in judges:
        inputs = np.column_stack((judge.steps, expected, np.ones(len(data))))
        grades = inputs @ np.linalg.lstsq(inputs[judge.checked], human[judge.checked], rcond=None)[0]
        total += np.nan_to_num(grades) * judge.correlation**2
        weight += ~np.isnan(grades) * judge.correlation**2
    helped = np.divide(total, weight, out=expected.copy(), where=weight > 0)
    return helped.clip(0, judged.labels.max()), doubt_left(judges, np.arange(len(data)))


def _expected_grades(judged: Part, features: tuple[str, ...]) -> Array:
    from harness.rankers.lightgbm import regress  # slow to load, and not needed where every row is judged

    data, rows = judged.data, judged.rows[:: len(judged.rows) // _MAX_ROWS + 1]
    rounds, rate, bins = (30, 0.2, 63) if data.clicks else (100, 0.06, 255)  # click labels come smoothed already
    model = regress(
        data.take(rows, features), data.labels[rows], rounds, num_leaves=8, learning_rate=rate, max_bin=bins,
        extra_trees=True, feature_fraction=0.5, categorical=judged.feature_rows(features).categorical,
    )  # fmt: skip
    grades, wanted = np.zeros(len(data)), np.flatnonzero(np.isnan(data.labels) | bool(data.judges))
    for block in np.array_split(wanted, len(wanted) // _MAX_ROWS + 1):
        grades[block] = model.predict(data.take(block, features))
    return np.asarray(grades.clip(0, judged.labels.max()))
