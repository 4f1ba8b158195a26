"""Losses on the score gap of a better and a worse document."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from harness.arrays import Array
from harness.config import Positive
from harness.objectives.lists import Lists
from harness.objectives.pair_driver import Slopes
from harness.objectives.pair_loss import PairLoss
from harness.objectives.vector_math import HALF, ONE, ZERO, sigmoid, softplus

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
