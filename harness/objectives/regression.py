"""Least squares on the gaps between documents' gains, alone and blended with LambdaRank."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from harness.arrays import Array
from harness.config import Positive
from harness.jit import vector_kernel
from harness.metrics.grades import gains, ideal_dcg
from harness.objectives.lists import Lists
from harness.objectives.loss import Loss, Policies, Prepared, Request, Terms
from harness.objectives.pairwise import LambdaRank
from harness.objectives.vector_math import ONE, TWO

_IDEAL_DEPTH = 10
_SQUARES, _STEADIED_LABELS = 3.0, 30_000
_STRETCH = 3.0  # brings the targets to the scale of logistic score gaps


@dataclass(frozen=True)
class RankSquaredError(Loss, name="rankmse"):
    """Σ (e - mean e)² in each query, where e = s - gain / √(ideal DCG).

    It is the squared error of every pair's score gap, at the cost of a pointwise loss. Centring spares the
    trees from learning how easy each query is. The root is half-way between raw gains, which let rich
    queries dominate, and NDCG's own normalisation, which magnifies queries with one lucky label.
    """

    family = "listwise"
    usual: ClassVar = {"weighting": "query", "gain": "exponential"}

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        assert policies.gain is not None
        gain = gains(lists.labels, policies.gain, "gain")
        # Imputed gains can be tiny, and must not be scaled up as though they were a query's best finds.
        ideal = np.maximum(ideal_dcg(gain, lists.offsets, _IDEAL_DEPTH), lists.total(lists.unjudged) > 0)
        targets = (gain / lists.spread(np.sqrt(np.where(ideal > 0, ideal, 1)))).astype(dtype)
        weights = lists.weights.astype(dtype)

        def evaluate(scores: Array, request: Request) -> Terms:
            terms = Terms.zeros(lists, dtype)
            _centred_squares(scores, targets, weights, lists.offsets, *terms)
            return terms

        return Prepared(evaluate, lists.total(lists.weights))

    @property
    def score_unit(self) -> float:
        return np.inf


@dataclass(frozen=True)
class Blend(LambdaRank, name="blend"):
    """LambdaRank, which looks at the top, steadied by `rankmse` on the grades, which looks at every document.

    It adds `squares` × each query's mean of (e - mean e)², where e = σ·s - 3·grade / √(ideal DCG).
    """

    squares: Positive | None = None  # the weight of the squared error; by default from the number of labels

    def fitted(self, labels: Array) -> Self:
        """Much data needs no steadying, and is then ranked better without it."""
        return replace(self, squares=self.squares or _SQUARES * min(_STEADIED_LABELS / len(labels), 1) ** 2)

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        pairs = super().prepare(lists, policies, dtype)
        squares = RankSquaredError().prepare(lists, replace(policies, gain="linear"), dtype)
        weight = (self.squares or _SQUARES) / lists.total(lists.weights)
        by_row, stretch = lists.spread(weight).astype(dtype), dtype(_STRETCH / self.sigma)

        def evaluate(scores: Array, request: Request) -> Terms:
            top, whole = pairs.evaluate(scores, request), squares.evaluate(scores / stretch, request)
            return Terms(
                top.losses + weight * _STRETCH**2 * whole.losses,
                top.gradient + by_row * dtype(_STRETCH * self.sigma) * whole.gradient,
                top.hessian + by_row * dtype(self.sigma**2) * whole.hessian,
            )

        return pairs._replace(evaluate=evaluate)


@vector_kernel
def _centred_squares(
    scores: Array, targets: Array, weights: Array, offsets: Array, losses: Array, gradient: Array, hessian: Array
) -> None:
    for query in range(len(losses)):
        first, stop = np.uint64(offsets[query]), np.uint64(offsets[query + 1])
        mass = total = loss = scores.dtype.type(0)
        for row in range(first, stop):
            mass += weights[row]
            total += weights[row] * (scores[row] - targets[row])
        for row in range(first, stop):
            error = scores[row] - targets[row] - total / mass
            loss += weights[row] * error * error
            gradient[row] = TWO * weights[row] * error
            hessian[row] = TWO * weights[row] * (ONE - weights[row] / mass)
        losses[query] = loss
