"""The range of assumptions that a verdict must survive.

It is a convention that held on the pools in docs/benchmarks.md: a model of the pool overrates what lies outside it,
the more so the less of each list is judged, and seldom underrates it.
"""

import numpy as np

from harness.estimation.examination import Curve
from harness.estimation.relevance import AS_MODELLED, Assumption

_MIN_OVERRATING, _MAX_OVERRATING = 2, 5
_MAX_UNDERRATING = 1.5
_MIN_TRUST = 0.5


def odds_range(judged_share: float) -> tuple[float, float]:
    overrating = round(float(np.clip(max(judged_share, 1e-9) ** -0.5, _MIN_OVERRATING, _MAX_OVERRATING)), 1)
    return 1 / overrating, _MAX_UNDERRATING


def corners(judged_share: float, distrust: bool) -> list[Assumption]:
    """The most cautious first. `distrust` is for signals that may rank the pool well and nothing else."""
    trusts = (1, _MIN_TRUST) if distrust else (1,)
    return [Assumption(odds, trust) for odds in odds_range(judged_share) for trust in trusts]


def with_curve(corners: list[Assumption], curve: Curve) -> list[Assumption]:
    """The ends of a measured curve's interval are unlikely as it is, and are not compounded with the corners."""
    untilted = [AS_MODELLED] if curve.is_measured else corners
    tilted = [assumption._replace(tilt=tilt) for assumption in untilted for tilt in curve.tilts]
    return [corners[0], *tilted, *(corners if curve.is_measured else ())]


def without_model_labels(corners: list[Assumption]) -> list[Assumption]:
    return [assumption._replace(model_labels=False) for assumption in (AS_MODELLED, *corners)]
