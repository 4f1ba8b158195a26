"""1 - NDCG, with each rank replaced by a smooth function of the scores."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from harness.arrays import Array
from harness.config import Positive
from harness.jit import inline, vector_kernel
from harness.objectives.lists import Lists
from harness.objectives.loss import Loss, Policies, Prepared, Request, Terms
from harness.objectives.metric_weighted import normalised_gains
from harness.objectives.vector_math import ONE, sigmoid

_THREE = np.float32(3)
_LANES = 16


@dataclass(frozen=True)
class SmoothNdcg(Loss):
    family = "listwise"
    usual: ClassVar = {"gain": "exponential"}

    def _smooth(self, lists: Lists, policies: Policies, dtype: Any, *shape: float) -> Prepared:
        gain = normalised_gains(lists, policies, None) * lists.weights
        weights, (linear, cubic, noisy) = lists.weights.astype(dtype), map(dtype, shape)
        has_gain = lists.total(gain) > 0

        def evaluate(scores: Array, request: Request) -> Terms:
            terms = Terms.zeros(lists, dtype)
            terms.losses[:] = has_gain
            _smooth_ndcg(scores, gain, weights, lists.offsets, linear, cubic, noisy, request.loss, *terms)
            return terms

        return Prepared(evaluate)


@dataclass(frozen=True)
class ApproxNdcg(SmoothNdcg, name="approx_ndcg"):
    """1 - NDCG, where a document's rank is 1 + Σ sigmoid((rival's score - its score) / T) (Qin et al., 2010)."""

    temperature: Positive = 1.0

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        return self._smooth(lists, policies, dtype, 1 / self.temperature, 0, 0)

    @property
    def score_unit(self) -> float:
        return self.temperature


@dataclass(frozen=True)
class SoftRank(SmoothNdcg, name="softrank"):
    """1 - the expected NDCG when scores have Gaussian noise of deviation σ (after Taylor et al., 2008).

    The discount is expanded to second order in the rank's mean and variance, which takes O(n) memory
    where the full rank distribution takes n². Φ(x) is computed as sigmoid(√(8/π)·(x + 0.044715x³)).
    """

    sigma: Positive = 1.0

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        per_gap = 1 / (math.sqrt(2) * self.sigma)
        linear = math.sqrt(8 / math.pi) * per_gap
        return self._smooth(lists, policies, dtype, linear, 0.044715 * linear * per_gap**2, 1)

    @property
    def score_unit(self) -> float:
        return self.sigma


@inline
def _expected_discount(mean: float, variance: float) -> tuple[float, float, float]:
    """D(mean) + ½·D''(mean)·variance for D(r) = 1/log2(r + 2), and its slopes in mean and variance."""
    x, u = 1 / (mean + 2), 1 / math.log(mean + 2)
    first, second = -x * u**2, x**2 * (u**2 + 2 * u**3)
    third = -(x**3) * (2 * u**2 + 6 * u**3 + 6 * u**4)
    scale = math.log(2)
    return scale * (u + second * variance / 2), scale * (first + third * variance / 2), scale * second / 2


@vector_kernel
def _smooth_ndcg(
    scores: Array, gain: Array, weights: Array, offsets: Array, linear: Any, cubic: Any, noisy: Any,
    only_loss: bool, losses: Array, gradient: Array, hessian: Array,
) -> None:  # fmt: skip
    number, room = scores.dtype.type, np.diff(offsets).max() + _LANES
    score, weight, beats = np.zeros(room, number), np.zeros(room, number), np.zeros(room, number)
    list_gradient, list_hessian = np.zeros(room, number), np.zeros(room, number)
    for query in range(len(losses)):
        first, size = offsets[query], offsets[query + 1] - offsets[query]
        padded = (size + _LANES - 1) // _LANES * _LANES
        for place in range(padded):
            score[place] = scores[first + min(place, size - 1)]
            weight[place] = weights[first + place] if place < size else 0
            list_gradient[place] = list_hessian[place] = 0
        for own in range(size):
            if gain[first + own] == 0:
                continue
            own_score, own_weight, weight[own] = score[own], weight[own], 0
            mean = variance = number(0)
            for rival in range(padded):
                gap = score[rival] - own_score
                beats[rival] = sigmoid(gap * (linear + cubic * gap * gap))
                mean += weight[rival] * beats[rival]
                variance += weight[rival] * beats[rival] * (ONE - beats[rival])
            discount, by_mean, by_variance = _expected_discount(mean, noisy * variance)
            losses[query] -= gain[first + own] * discount
            a, b = number(-gain[first + own] * by_mean), number(-gain[first + own] * by_variance * noisy)
            own_gradient = own_hessian = number(0)
            for rival in range(0 if only_loss else padded):
                gap, chance = score[rival] - own_score, beats[rival]
                density = weight[rival] * chance * (ONE - chance) * (linear + _THREE * cubic * gap * gap)
                pair_gradient = density * (a + b * (ONE - chance - chance))
                pair_hessian = abs(pair_gradient) * linear  # a positive stand-in: the true curvature changes sign
                list_gradient[rival] += pair_gradient
                list_hessian[rival] += pair_hessian
                own_gradient += pair_gradient
                own_hessian += pair_hessian
            list_gradient[own] -= own_gradient
            list_hessian[own] += own_hessian
            weight[own] = own_weight
        for place in range(size):
            gradient[first + place], hessian[first + place] = list_gradient[place], list_hessian[place]
