"""Losses on a whole list: softmax cross-entropies, and smooth forms of NDCG."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from harness.arrays import Array, reseed, unit_interval
from harness.config import Positive
from harness.jit import inline, kernel, vector_kernel
from harness.metrics.grades import gains
from harness.objectives.lists import Levels, Lists
from harness.objectives.loss import Loss, Policies, Prepared, Request, Terms, breaks_ties
from harness.objectives.pairwise import normalised_gains
from harness.objectives.vector_math import ONE, exp, sigmoid

_THREE = np.float32(3)
_LANES = 16


@dataclass(frozen=True)
class SoftmaxLoss(Loss):
    """Made of softmax cross-entropies: Σ target · (log Σ e^s over the rivals - s)."""

    family = "listwise"
    temperature: Positive = 1.0

    @property
    def score_unit(self) -> float:
        return self.temperature

    def _against_all(self, lists: Lists, dtype: Any, targets: Callable[[int], Array]) -> Prepared:
        weights, sharpness = lists.weights.astype(dtype), dtype(1 / self.temperature)

        def evaluate(scores: Array, request: Request) -> Terms:
            terms = Terms.zeros(lists, dtype)
            _whole_list(scores, targets(request.round), weights, lists.offsets, sharpness, *terms)
            return terms

        return Prepared(evaluate)

    def _against_levels(
        self, lists: Lists, policies: Policies, dtype: Any, targets: Callable[[int], Array]
    ) -> Prepared:
        levels = Levels.of(lists, lists.labels, break_ties=breaks_ties(policies.ties))
        layout = (levels.order, levels.starts, levels.ends, lists.offsets, policies.ties == "soft")

        def evaluate(scores: Array, request: Request) -> Terms:
            terms = Terms.zeros(lists, dtype)
            mass = targets(request.round) * lists.weights
            _by_level(scores, mass, lists.weights, *layout, 1 / self.temperature, *terms)
            return terms

        has_rivals = (policies.ties == "soft") | (levels.heights > 0)
        return Prepared(evaluate, lists.total(lists.weights * has_rivals))

    def _top_one(self, lists: Lists, policies: Policies, dtype: Any, targets: Callable[[int], Array]) -> Prepared:
        """A cross-entropy with the targets scaled to sum to 1 in each query."""
        if policies.ties != "skip":
            return self._against_all(lists, dtype, targets)

        def shares(round: int) -> Array:
            raw = targets(round)
            return np.asarray(raw / lists.spread(lists.total(raw * lists.weights)))

        return self._against_levels(lists, policies, dtype, shares)


@dataclass(frozen=True)
class ListNet(SoftmaxLoss, name="listnet"):
    """-Σ softmax(grades / T) · log softmax(scores / T) (Cao et al., 2007)."""

    usual: ClassVar = {"ties": "soft"}

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        grades = lists.labels
        if policies.ties == "random":  # by less than the step to the next grade
            steps = np.diff(np.unique(grades[~lists.unjudged]))
            grades = grades + unit_interval(lists.row_keys) * steps.min(initial=1)
        best = lists.spread(np.maximum.reduceat(grades, lists.offsets[:-1]))
        targets = np.exp((grades - best) / self.temperature).astype(dtype)
        return self._top_one(lists, policies, dtype, lambda round: targets)


@dataclass(frozen=True)
class CrossEntropyNdcg(SoftmaxLoss, name="xendcg"):
    """-Σ t · log softmax(scores / T), with t ∝ gain + 1 - γ, and γ uniform and drawn each round (Bruch, 2021)."""

    is_random = True
    usual: ClassVar = {"ties": "soft", "gain": "exponential"}

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        assert policies.gain is not None
        gain = gains(lists.labels, policies.gain, "gain").astype(dtype)

        def targets(round: int) -> Array:
            draw = reseed(np.zeros(1, np.uint64), 0 if policies.ties == "random" else round)
            return _jitter(gain, lists.row_keys, draw[0] | np.uint64(1))

        return self._top_one(lists, policies, dtype, targets)


@dataclass(frozen=True)
class ListMle(SoftmaxLoss, name="listmle"):
    """Σ log Σ e^((rival's score - its score) / T), over each document and those after it in the order of grades.

    That is the negative Plackett-Luce log-likelihood of the order (Xia et al., 2008).
    """

    usual: ClassVar = {"ties": "skip", "weighting": "query"}

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        ones = np.ones(len(lists.labels))
        return self._against_levels(lists, policies, dtype, lambda round: ones)


@vector_kernel
def _jitter(gain: Array, keys: Array, multiplier: Any) -> Array:
    targets = np.empty_like(gain)
    for row in range(len(gain)):
        drawn = np.int32(keys[row] * multiplier >> np.uint64(41))
        targets[row] = gain[row] + (np.float32(drawn) + ONE) * np.float32(2.0**-23)
    return targets


@vector_kernel
def _whole_list(
    scores: Array, targets: Array, weights: Array, offsets: Array, sharpness: Any,
    losses: Array, gradient: Array, hessian: Array,
) -> None:  # fmt: skip
    number, shifted, odds = scores.dtype.type, np.empty_like(scores), np.empty_like(scores)
    for query in range(len(losses)):
        first, stop = np.uint64(offsets[query]), np.uint64(offsets[query + 1])
        top = scores[first]
        for row in range(first, stop):
            top = scores[row] if scores[row] > top else top
        for row in range(first, stop):
            shifted[row] = (scores[row] - top) * sharpness
    for row in range(len(scores)):
        odds[row] = weights[row] * exp(shifted[row])
    for query in range(len(losses)):
        first, stop = np.uint64(offsets[query]), np.uint64(offsets[query + 1])
        partition = mass = fit = number(0)
        for row in range(first, stop):
            partition += odds[row]
            mass += weights[row] * targets[row]
            fit += weights[row] * targets[row] * shifted[row]
        losses[query] = math.log(partition) - fit / mass
        per_odds, per_mass = ONE / partition, ONE / mass
        for row in range(first, stop):
            chance = odds[row] * per_odds
            gradient[row] = sharpness * (chance - weights[row] * targets[row] * per_mass)
            hessian[row] = sharpness * sharpness * chance * (ONE - chance)


@inline
def _log_add(first: float, second: float) -> float:
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))


@kernel
def _by_level(
    scores: Array, targets: Array, weights: Array, order: Array, starts: Array, ends: Array, offsets: Array,
    with_peers: bool, sharpness: float, losses: Array, gradient: Array, hessian: Array,
) -> None:  # fmt: skip
    """Rivals are the lower levels, and the document's own level `with_peers`. Two passes, in log space."""
    reach = np.empty(len(scores))  # at a level's start: log Σ e^s over that level and all below
    for query in range(len(losses)):
        first, stop = offsets[query], offsets[query + 1]
        end, below = stop, -np.inf
        while end > first:
            level, top, odds = order[starts[end - 1] : end], -np.inf, 0.0
            for row in level:
                top = max(top, sharpness * scores[row])
            for row in level:
                odds += weights[row] * math.exp(sharpness * scores[row] - top)
            end -= len(level)
            reach[end] = below = _log_add(below, top + math.log(odds))
        start, mass, mass_squared = first, 0.0, 0.0  # what the levels above ask of this level and below
        while start < stop:
            end = ends[start]
            below = reach[end] if end < stop else -np.inf
            for row in order[start : end if with_peers else start]:
                mass, mass_squared = mass + targets[row], mass_squared + targets[row]
            passed_on = math.exp(below - reach[start])
            next_mass, next_squared = mass * passed_on, mass_squared * passed_on**2
            for row in order[start:end]:
                score = sharpness * scores[row]
                share = weights[row] * math.exp(score - reach[start])
                slope, curvature = share * mass, share * (mass - share * mass_squared)
                if with_peers:
                    losses[query] += targets[row] * (reach[start] - score)
                    slope -= targets[row]
                elif end < stop:
                    surprise = _log_add(0.0, below - score)
                    lost = -math.expm1(-surprise)
                    losses[query] += targets[row] * surprise
                    slope, curvature = slope - targets[row] * lost, curvature + targets[row] * lost * (1 - lost)
                    next_mass, next_squared = next_mass + targets[row] * lost, next_squared + targets[row] * lost**2
                gradient[row], hessian[row] = sharpness * slope, sharpness**2 * max(curvature, 0.0)
            start, mass, mass_squared = end, next_mass, next_squared


@dataclass(frozen=True)
class SmoothNdcg(Loss):
    """1 - NDCG, with each rank replaced by a smooth function of the scores."""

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
