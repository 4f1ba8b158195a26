"""Losses on one document at a time."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logit

from harness.arrays import Array
from harness.config import Positive
from harness.errors import UnsupportedError
from harness.jit import vector_kernel
from harness.objectives.lists import Lists
from harness.objectives.loss import Loss, Meaning, Policies, Prepared, Request, Terms
from harness.objectives.vector_math import ONE, TWO, ZERO, sigmoid, softplus

_MAX_THRESHOLDS = 16


@dataclass(frozen=True)
class PointLoss(Loss):
    family = "pointwise"
    usual: ClassVar = {"weighting": "none"}

    @staticmethod
    def _prepared(lists: Lists, dtype: Any, kernel: Any, targets: Array, *constants: Array) -> Prepared:
        arrays = [values.astype(dtype) for values in (targets, lists.weights, *constants)]

        def evaluate(scores: Array, request: Request) -> Terms:
            losses, gradient, hessian = np.zeros((3, len(scores)), dtype)
            kernel(scores, *arrays, losses, gradient, hessian)
            return Terms(lists.total(losses) if request.loss else losses[:0], gradient, hessian)

        return Prepared(evaluate, lists.total(lists.weights))


@dataclass(frozen=True)
class SquaredError(PointLoss, name="mse"):
    """Σ (s - y)²"""

    meaning: ClassVar[Meaning] = "grade"

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        return self._prepared(lists, dtype, _squares, lists.labels)

    def start(self, lists: Lists) -> float:
        return float(np.average(lists.labels, weights=lists.weights))

    @property
    def score_unit(self) -> float:
        return np.inf  # a Newton step is exact here, whatever the labels' scale


@dataclass(frozen=True)
class Logistic(PointLoss, name="logistic"):
    """Σ log(1 + e^s) - t·s, where t is the label if all are from 0 to 1, else whether it reaches `threshold`.

    `mapping` instead lists the probability for each grade, from 0.
    """

    meaning: ClassVar[Meaning] = "probability"
    threshold: Positive | None = None
    mapping: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.mapping and (self.threshold or not all(0 <= value <= 1 for value in self.mapping)):
            raise UnsupportedError("objective.mapping lists probabilities, and replaces objective.threshold.")

    def fitted(self, labels: Array) -> Self:
        if self.mapping and labels.max() > len(self.mapping) - 1:
            raise UnsupportedError(f"objective.mapping needs a probability for each grade up to {labels.max():g}.")
        if self.threshold and labels.max() < self.threshold:
            raise UnsupportedError(f"No label reaches objective.threshold={self.threshold:g}. Lower it.")
        return self if self.threshold or self.mapping or labels.max() <= 1 else replace(self, threshold=1.0)

    def targets(self, labels: Array, imputed: Array) -> Array:
        if self.mapping:
            return np.asarray(np.interp(labels, np.arange(len(self.mapping)), self.mapping))
        if self.threshold is None:
            return np.asarray(np.minimum(labels, 1))
        # An expected grade is no grade: its share of the way to the threshold stands for the chance.
        return np.where(imputed, np.minimum(labels / self.threshold, 1), labels >= self.threshold)

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        return self._prepared(lists, dtype, _thresholds, self.targets(lists.labels, lists.unjudged), np.zeros(1))

    def start(self, lists: Lists) -> float:
        rate = np.average(self.targets(lists.labels, lists.unjudged), weights=lists.weights)
        return float(logit(np.clip(rate, 1e-6, 1 - 1e-6)))


@dataclass(frozen=True)
class Ordinal(PointLoss, name="ordinal"):
    """Σ log(1 + e^(s - cut)) - t·(s - cut) over the grades' steps; t is 1 if y reaches one (Rennie and Srebro, 2005).

    A step's cut is the logit of the share of training labels below it, so only the grades' order matters.
    """

    _grades: tuple[float, ...] = ()
    _cuts: tuple[float, ...] = ()

    def fitted(self, labels: Array) -> Self:
        grades = np.unique(np.append(labels, 0))
        if len(grades) > _MAX_THRESHOLDS + 1:
            shares = np.linspace(0, 1, _MAX_THRESHOLDS + 1)
            grades = np.unique(np.append(np.quantile(labels, shares, method="lower"), 0))
        below = (np.searchsorted(np.sort(labels), grades[1:]) + 0.5) / (len(labels) + 1)
        return replace(self, _grades=tuple(grades.tolist()), _cuts=tuple(logit(below).tolist()))

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        steps = np.interp(lists.labels, self._grades, np.arange(len(self._grades)))
        return self._prepared(lists, dtype, _thresholds, steps, np.array(self._cuts))


@vector_kernel
def _squares(scores: Array, labels: Array, weights: Array, losses: Array, gradient: Array, hessian: Array) -> None:
    for row in range(len(scores)):
        error = scores[row] - labels[row]
        losses[row] = weights[row] * error * error
        gradient[row] = TWO * weights[row] * error
        hessian[row] = TWO * weights[row]


@vector_kernel
def _thresholds(
    scores: Array, steps: Array, weights: Array, cuts: Array, losses: Array, gradient: Array, hessian: Array
) -> None:
    for step in range(len(cuts)):
        cut, passed = cuts[step], np.float32(step)
        for row in range(len(scores)):
            target = min(max(steps[row] - passed, ZERO), ONE)
            chance = sigmoid(scores[row] - cut)
            losses[row] += weights[row] * (softplus(scores[row] - cut) - target * (scores[row] - cut))
            gradient[row] += weights[row] * (chance - target)
            hessian[row] += weights[row] * chance * (ONE - chance)
