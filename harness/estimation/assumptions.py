"""The range of assumptions that a verdict must survive.

It is a convention that held on the pools in docs/benchmarks.md: a model of the pool overrates what lies outside it,
the more so the less of each list is judged, and seldom underrates it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MIN_OVERRATING, _MAX_OVERRATING = 2, 5
_MAX_UNDERRATING = 1.5
_MIN_TRUST = 0.5


class Assumption(NamedTuple):
    """How unjudged documents might differ from what the model expects of them."""

    odds: float = 1.0  # multiplies their odds of each step up the grades
    trust: float = 1.0  # the share of the model's distinctions among them that is real
    tilt: float = 0.0  # with clicks: added to the exponent of the examination curve
    model_labels: bool = True  # whether they are used, if there are any


AS_MODELLED = Assumption()


class Span(NamedTuple):
    """An assumption that the interval must cover. The way to its `ends` counts as one more source of error."""

    centre: Assumption
    ends: Sequence[Assumption] = ()


class Range(NamedTuple):
    spans: Sequence[Span] = (Span(AS_MODELLED),)  # the model as it is comes first
    cautious: Assumption = AS_MODELLED  # the one that least favours what a run finds beyond the pool

    @classmethod
    def through(cls, others: Sequence[Assumption], cautious: Assumption) -> "Range":
        return cls(list(map(Span, dict.fromkeys([AS_MODELLED, *others]))), cautious)

    @property
    def assumptions(self) -> list[Assumption]:
        return [each for centre, ends in self.spans for each in (centre, *ends)]


def odds_range(judged_share: float) -> tuple[float, float]:
    overrating = round(float(np.clip(max(judged_share, 1e-9) ** -0.5, _MIN_OVERRATING, _MAX_OVERRATING)), 1)
    return 1 / overrating, _MAX_UNDERRATING


def corners(judged_share: float) -> tuple[Assumption, list[Assumption]]:
    """The cautious one, and all four. They are for signals that may rank the pool well and nothing else."""
    odds = odds_range(judged_share)
    return Assumption(min(odds)), [Assumption(each, trust) for each in odds for trust in (1, _MIN_TRUST)]
