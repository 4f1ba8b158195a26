"""A loss on scores that were trained for another, which must first be brought to its scale."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from harness.arrays import Array, spread, totals
from harness.objectives.bound import Bound

_STEP = 2**0.5  # between the scales that are tried
_STEPS = 12  # on either side of scores with a deviation of 1
_NEWTON_STEPS = 20


class Scaling(NamedTuple):
    slope: float
    offset: float

    def __call__(self, scores: Array) -> Array:
        return np.asarray(self.slope * scores + self.offset, np.float32)


def best_scaling(bound: Bound, scores: Array) -> Scaling:
    """The rising line through the scores that gives the lowest loss."""
    if bound.definition.family == "pointwise":
        deviation = float(scores.std()) or 1.0
        slope, offset = _by_newton(bound, (scores - scores.mean()) / deviation)
        return Scaling(slope / deviation, offset - slope * scores.mean() / deviation)
    lists = bound.rows.lists  # any other loss ignores each query's level
    own = scores[bound.rows.kept]
    deviation = float(np.std(own - spread(totals(own, lists.offsets) / lists.sizes, lists.offsets))) or 1.0

    def scaling(steps: float) -> Scaling:
        return Scaling(_STEP**steps / deviation, -(_STEP**steps) / deviation * float(np.median(own)))

    return scaling(_lowest(lambda steps: bound.loss(scaling(steps)(scores))))


def _lowest(function: Callable[[int], float]) -> float:
    """Walk downhill in whole steps, and then take the vertex of a parabola."""
    value, at = cache(function), 0
    direction = 1 if value(1) < value(0) else -1
    while abs(at) < _STEPS and value(at + direction) < value(at):
        at += direction
    if abs(at) == _STEPS:
        return at
    below, above = value(at - 1) - value(at), value(at + 1) - value(at)
    return at + (below - above) / (2 * (below + above) or 1)


def _by_newton(bound: Bound, scores: Array) -> Scaling:
    design = np.column_stack((scores, np.ones(len(scores))))
    line = np.array([0.0, bound.definition.start(bound.rows.lists)])
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = bound.gradients(Scaling(*line)(scores))
        step = np.linalg.lstsq(design.T * hessian @ design, gradient @ design, rcond=None)[0]
        if line[0] < step[0]:  # the scores are upside down, and a constant does better
            break
        line -= step
        if np.abs(step).max() < 1e-3:
            break
    return Scaling(*line)
