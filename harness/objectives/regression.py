"""Least squares on the gaps between documents' gains."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from harness.arrays import Array
from harness.jit import vector_kernel
from harness.metrics.grades import gains, ideal_dcg
from harness.objectives.lists import Lists
from harness.objectives.loss import Loss, Policies, Prepared, Request, Terms
from harness.objectives.vector_math import ONE, TWO

_IDEAL_DEPTH = 10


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
