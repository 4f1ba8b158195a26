"""Losses on the score gap of a better and a worse document, plain or weighted by a metric."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from harness.arrays import Array, descending, places, reseed, unit_interval
from harness.config import Count, Positive
from harness.metrics.grades import discounts, gains, ideal_dcg
from harness.objectives.lists import Lists
from harness.objectives.loss import Policies
from harness.objectives.pair_driver import Slopes
from harness.objectives.pair_loss import PairLoss, Swaps
from harness.objectives.vector_math import HALF, LN2, ONE, ZERO, log, log1p, sigmoid, softplus

_MAX_EXPONENT = 40


def _logistic_slopes(worse: Any, both: Any, sigma: Any) -> tuple[Any, Any]:
    """From each document's odds, which saves an exponential a pair."""
    wrong = worse / both
    return -sigma * wrong, sigma * sigma * wrong * (ONE - wrong)


@dataclass(frozen=True)
class LogisticPairs(PairLoss):
    sigma: Positive = 1.0

    @staticmethod
    def term(gap: Any, sigma: Any) -> tuple[Any, Any, Any]:
        wrong = sigmoid(-sigma * gap)
        return softplus(-sigma * gap), -sigma * wrong, sigma * sigma * wrong * (ONE - wrong)

    @staticmethod
    def tied_term(gap: Any, sigma: Any) -> tuple[Any, Any, Any]:
        wrong = sigmoid(-sigma * gap)
        value = softplus(-sigma * gap) + HALF * sigma * gap
        return value, sigma * (HALF - wrong), sigma * sigma * wrong * (ONE - wrong)

    def by_odds(self, scores: Array) -> Slopes | None:
        in_range = self.sigma * max(scores.max(), -scores.min()) < _MAX_EXPONENT
        return _logistic_slopes if in_range and type(self).term is LogisticPairs.term else None

    @property
    def setting(self) -> float:
        return self.sigma

    @property
    def score_unit(self) -> float:
        return 1 / self.sigma


@dataclass(frozen=True)
class RankNet(LogisticPairs, name="ranknet"):
    """Σ log(1 + e^(-σ·gap)) (Burges et al., 2005)."""


@dataclass(frozen=True)
class BayesianPersonalisedRanking(LogisticPairs, name="bpr"):
    """Σ log(1 + e^(-σ·gap)), between items that were interacted with and a sample of the rest (Rendle et al., 2009)."""

    usual: ClassVar = {"ties": "skip", "pairs": "per_doc", "weighting": "query"}
    threshold: Positive | None = None

    def grades(self, lists: Lists) -> Array:
        seen = lists.labels >= self.threshold if self.threshold else lists.labels > 0
        likely = lists.labels >= (self.threshold or 1) / 2
        return np.where(lists.unjudged, likely, seen).astype(float)


@dataclass(frozen=True)
class Hinge(PairLoss, name="hinge"):
    """Σ max(0, margin - gap) (Herbrich et al., 2000). It has no curvature, so 1/margin stands in."""

    margin: Positive = 1.0

    @staticmethod
    def term(gap: Any, margin: Any) -> tuple[Any, Any, Any]:
        active = ONE if gap < margin else ZERO
        return active * (margin - gap), -active, ONE / margin

    @staticmethod
    def tied_term(gap: Any, margin: Any) -> tuple[Any, Any, Any]:
        slope = ONE if gap > ZERO else -ONE if gap < ZERO else ZERO
        return abs(gap), slope, ONE / margin

    @property
    def setting(self) -> float:
        return self.margin

    @property
    def score_unit(self) -> float:
        return self.margin


@dataclass(frozen=True)
class MetricWeighted(LogisticPairs):
    """RankNet's term, weighted by what swapping the pair would do to a metric.

    A swap changes the metric by |gain gap| × (upper[better rank] - lower[worse rank]). The weights follow
    the current ranks and are not differentiated. Tied pairs weigh 0.
    """

    family = "metric-weighted"
    usual: ClassVar = {"pairs": "top_k", "weighting": "none", "gain": "exponential"}
    damping: bool = True  # LightGBM's: it softens wide score gaps and heavy queries, in the booster's call

    @staticmethod
    def weigh(gain_gap: Any, swap: Any, distance: Any, mu: Any) -> Any:
        return gain_gap * swap

    def damps(self) -> bool:
        return self.damping

    def swaps(self, lists: Lists, policies: Policies, dtype: Any) -> Swaps:
        assert policies.gain is not None and policies.pairs is not None
        gain = normalised_gains(lists, policies, policies.pairs.k)
        table = np.array([discounts(lists.sizes.max())[places(lists.offsets)]] * 2, dtype)
        return Swaps(gain, lambda ranked: table, _typical_weight(lists, gain))


@dataclass(frozen=True)
class LambdaRank(MetricWeighted, name="lambdarank"):
    """Σ |Δmetric| · log(1 + e^(-σ·gap)) (Burges, 2010)."""

    metric: Literal["ndcg", "map", "mrr"] = "ndcg"

    def axes(self) -> Mapping[str, str]:
        return {axis: value for axis, value in self.usual.items() if axis != "gain" or self.metric == "ndcg"}

    def grades(self, lists: Lists) -> Array:
        if self.metric == "ndcg":
            return lists.labels
        return (lists.labels > np.where(lists.unjudged, 0.5, 0)).astype(float)

    def swaps(self, lists: Lists, policies: Policies, dtype: Any) -> Swaps:
        if self.metric == "ndcg":
            return super().swaps(lists, policies, dtype)
        relevant, rank = self.grades(lists), places(lists.offsets) + 1.0
        by_rank = _precision_swaps if self.metric == "map" else _reciprocal_swaps
        gain = relevant / lists.spread(np.maximum(lists.total(relevant), 1)) if self.metric == "map" else relevant

        def table(ranked: Array) -> Array:
            return np.array(by_rank(lists, relevant[ranked], rank), dtype)

        return Swaps(gain, table, _typical_weight(lists, gain))


@dataclass(frozen=True)
class LambdaLoss(MetricWeighted, name="lambdaloss"):
    """NDCG-Loss2++ (Wang et al., 2018): LambdaRank's weight plus μ·|gain gap|·(D(d) - D(d + 1)), for ranks d apart."""

    mu: Positive = 10.0

    @staticmethod
    def weigh(gain_gap: Any, swap: Any, distance: Any, mu: Any) -> Any:
        near, further = log(distance + ONE), log1p(ONE / (distance + ONE))
        return gain_gap * (swap + mu * LN2 * further / (near * (near + further)))

    def swaps(self, lists: Lists, policies: Policies, dtype: Any) -> Swaps:
        return super().swaps(lists, policies, dtype)._replace(reach=self.mu)


@dataclass(frozen=True)
class Yeti(MetricWeighted, name="yeti"):
    """Σ mean |ΔNDCG| · log(1 + e^(-σ·gap)), with the mean over rankings of the scores plus fresh logistic noise.

    It is adapted from YetiRank (Gulin et al., 2011), which counts only neighbouring pairs.
    """

    is_random = True
    noise: Positive = 1.0
    draws: Count = 2

    def ranking_scores(self, scores: Array, lists: Lists, round: int) -> list[Array]:
        chances = (unit_interval(reseed(lists.row_keys, round * self.draws + draw)) for draw in range(self.draws))
        return [scores + self.noise / self.sigma * np.log((chance + 1e-17) / (1 - chance)) for chance in chances]


def normalised_gains(lists: Lists, policies: Policies, depth: int | None) -> Array:
    """Each row's gain over its query's ideal DCG."""
    assert policies.gain is not None
    gain = gains(lists.labels, policies.gain, "gain")
    ideal = ideal_dcg(gain, lists.offsets, depth)
    return np.asarray(gain / lists.spread(np.where(ideal > 0, ideal, 1)))


def _running(lists: Lists, values: Array) -> Array:
    sums = np.cumsum(values)
    return np.asarray(sums - lists.spread((sums - values)[lists.offsets[:-1]]))


def _precision_swaps(lists: Lists, relevant: Array, rank: Array) -> tuple[Array, Array]:
    found, harmonic = _running(lists, relevant), _running(lists, relevant / rank)
    return (found - relevant + 1) / rank - harmonic, (found + relevant) / rank - harmonic


def _reciprocal_swaps(lists: Lists, relevant: Array, rank: Array) -> tuple[Array, Array]:
    found = _running(lists, relevant)
    first, second = (lists.spread(lists.total(relevant * (found == nth) / rank)) for nth in (1, 2))
    upper = np.where(found - relevant == 0, 1 / rank, 0)
    return upper, np.where(relevant > 0, first, np.maximum(1 / rank, second))


def _typical_weight(lists: Lists, gain: Array) -> Array:
    place = places(lists.offsets)
    lead = lists.spread(lists.sizes) - 1 - 2 * place  # Σ|x - y| over pairs is Σ lead·x, for falling x
    gain_gaps = lists.total(lead * gain[descending(gain, lists.offsets)])
    discount_gaps = lists.total(lead * discounts(lists.sizes.max())[place])
    return np.asarray(gain_gaps * discount_gaps / np.maximum(lists.sizes * (lists.sizes - 1) / 2, 1))
