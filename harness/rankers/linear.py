"""A linear model as a `Ranker`, trained from the same gradients as the boosters.

Each round steps along the gradient in whitened feature space, as far as the loss's Hessian says.
"""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harness.arrays import Array
from harness.config import RankerConfig
from harness.errors import UnsupportedError
from harness.objectives.objective import Objective
from harness.rankers.formula import Formula, Standardised
from harness.rankers.parameters import Features, Vocabulary, builtin_loss
from harness.rankers.problem import Problem, remembered
from harness.rankers.protocol import Inputs, Names
from harness.rankers.recipes import Plan, overruled

SUFFIX = ".json"
BYTES_A_VALUE = 8  # it copies the features, and then standardises them
MAX_BUILTIN_QUERY_ROWS = np.inf
_MAX_CATEGORIES = 100
_MAX_DEVIATIONS = 1e3


def plan(config: RankerConfig, rows: int, features: int, from_clicks: bool) -> Plan:
    usual = Plan(rounds=300, patience=30, learning_rate=0.5, refit=config.recipe == "robust")
    return replace(overruled(usual, config), leaves=None)


def parameters(plan: Plan, objective: Objective, features: Features) -> dict[str, Any]:
    if "monotone_constraints" in plan.params:
        raise UnsupportedError("The linear ranker takes no monotone constraints; the boosters do.")
    builtin_loss(objective, "The linear ranker", (), ())
    ridge = Vocabulary("The linear ranker", "ridge").read(plan.params).get("ridge", 0.1)
    if not (isinstance(ridge, int | float) and ridge >= 0):
        raise UnsupportedError(f"ranker.params.ridge must be a number of at least 0, not {ridge}.")
    return {"learning_rate": plan.learning_rate, "ridge": ridge}


def is_random(params: dict[str, Any]) -> bool:
    return False


def check_device(params: dict[str, Any]) -> None:
    """It has only the processor."""


@dataclass(frozen=True)
class Model:
    """A term is a feature, or with a code, whether a categorical feature has that code. Missing is the mean."""

    width: int
    columns: list[int]
    codes: list[int]  # -1 for a numeric term
    means: list[float]
    deviations: list[float]
    weights: list[float]  # one a term, then the intercept

    def design(self, features: Array) -> Array:
        terms, codes = np.ones((len(features), len(self.columns) + 1), np.float32), np.array(self.codes)
        values = terms[:, :-1]
        values[:] = features[:, self.columns]
        values[:, codes >= 0] = values[:, codes >= 0] == codes[codes >= 0]
        with np.errstate(over="ignore"):
            values -= np.array(self.means)
            values /= np.array(self.deviations)
        return np.asarray(np.nan_to_num(terms.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=terms), copy=False))

    def predict(self, features: Array) -> Array:
        # Not BLAS, whose rounding depends on a row's place: equal rows must get equal scores.
        return np.asarray(np.einsum("ij,j->i", self.design(features), np.array(self.weights)))

    def importance(self) -> Array:
        return np.bincount(self.columns, np.abs(self.weights[:-1]), self.width)

    def contributions(self, features: Array) -> Array:
        by_term = (self.design(features) * np.array(self.weights))[:, :-1]
        return np.asarray(by_term @ np.eye(self.width)[self.columns])

    def dump(self) -> bytes:
        return json.dumps(vars(self)).encode()

    def native(self, named: Names, offset: float, sigmoid: bool) -> bytes:
        raise UnsupportedError("it is linear, and so has no booster's file. Use format=solr or format=opensearch")

    def formula(self) -> Formula:
        standardised = dict(zip(self.columns, map(Standardised, self.means, self.deviations), strict=True))
        return Formula([], dict(zip(self.columns, self.weights, strict=False)), standardised, self.weights[-1])

    def on_one_thread(self) -> "Model":
        return self

    @property
    def trees(self) -> int:
        return 0


class Training:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._untrained, self._train, self._valid, moments = remembered(
            ("linear", problem.train.key, problem.valid and problem.valid.key),
            4 * problem.train.rows * len(problem.train.names),
            lambda: _prepare(problem),
        )
        self._whiten = np.linalg.pinv(moments + problem.params["ridge"] * np.eye(len(moments)), hermitian=True)
        self._weights, self._scores = [np.zeros(len(moments))], np.full(problem.train.rows, problem.start)

    def step(self) -> None:
        gradient, hessian = self._problem.bound(self._scores, None)
        direction = -self._whiten @ (gradient @ self._train)
        moves = (self._train @ direction.astype(np.float32)).astype(np.float64)
        length = -self._problem.params["learning_rate"] * (gradient @ moves) / (hessian @ moves**2 or np.inf)
        self._weights.append(self._weights[-1] + length * direction)
        self._scores += length * moves

    def train_scores(self) -> Array:
        return np.asarray(self._scores - self._problem.start)

    def valid_scores(self) -> Array:
        return np.asarray(np.einsum("ij,j->i", self._valid, self._weights[-1]))

    def model(self, rounds: int) -> Model:
        return replace(self._untrained, weights=self._weights[rounds].tolist())

    def scores_at(self, features: Array, rounds: Collection[int]) -> dict[int, Array]:
        return {count: self.model(count).predict(features) for count in rounds}


def begin(problem: Problem) -> Training:
    return Training(problem)


def load(content: bytes) -> Model:
    return Model(**json.loads(content))


def load_outside(content: bytes) -> tuple[Model, Inputs]:
    model = load(content)
    return model, Inputs(None, model.width, model.columns)


def load_alone(content: bytes) -> Callable[[Array], Any]:
    import json

    import numpy as np

    model, max_deviations = {key: np.array(values) for key, values in json.loads(content).items()}, 1e3

    def predict(features: Array) -> Any:
        values = features[:, model["columns"]]
        values = np.where(model["codes"] < 0, values, values == model["codes"])
        terms = np.nan_to_num(((values - model["means"]) / model["deviations"]).clip(-max_deviations, max_deviations))
        return terms @ model["weights"][:-1] + model["weights"][-1]

    return predict


def _prepare(problem: Problem) -> tuple[Model, Array, Any, Array]:
    features, terms = problem.train.whole(), []
    for column in range(features.shape[1]):
        values = features[:, column].astype(np.float64)
        values = values[np.abs(values) < np.finfo(np.float32).max]
        if column in problem.train.categorical:
            shares = np.bincount(values.astype(int)) / len(features)
            common = [code for code in np.argsort(-shares, kind="stable")[:_MAX_CATEGORIES].tolist() if shares[code]]
            terms += [(column, code, float(shares[code]), 0.5) for code in common]
        elif len(values):
            terms.append((column, -1, float(values.mean()), float(values.std()) or 1.0))
    columns, codes, means, deviations = (list(values) for values in zip(*terms, strict=True))
    untrained = Model(features.shape[1], columns, codes, means, deviations, weights=[])
    train = untrained.design(features)
    moments = (train.T @ train).astype(np.float64) / len(train)
    return untrained, train, problem.valid and untrained.design(problem.valid.whole()), moments
