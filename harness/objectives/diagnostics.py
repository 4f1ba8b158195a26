"""What a loss makes of given scores: where its pairs and its gradient lie, and the scale that suits it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.arrays import Array, descending, owners, places, spread, totals
from harness.objectives.objective import Bound

_MAX_GRADES = 8

_STEP = 2**0.5  # between the scales that are tried
_STEPS = 12  # on either side of scores with a deviation of 1
_NEWTON_STEPS = 20


@dataclass(frozen=True)
class Census:
    """`strict` and `tied` divide all pairs; `both_irrelevant` and `with_unjudged` overlap them."""

    pairs: dict[str, int]
    gradient: dict[str, float] | None  # shares of Σ|pair gradient|; None where the loss has no pairs
    query_shares: Array  # of Σ|gradient|
    query_sizes: Array
    by_rank: Array


def take_census(bound: Bound, scores: Array) -> Census:
    lists = bound.rows.lists
    query = owners(lists.offsets)
    alike = pd.DataFrame({"query": query, "label": lists.labels}).value_counts()
    every, tied = _pairs(lists.sizes), _pairs(alike.to_numpy())
    pairs = {
        "strict": every - tied,
        "tied": tied,
        "both_irrelevant": _pairs(lists.total(lists.labels == 0)),
        "with_unjudged": every - _pairs(lists.total(~lists.unjudged)),
    }
    mass = lists.total(np.abs(bound.gradients(scores, damped=True)[0][bound.rows.kept]))
    common = alike[alike > 1].groupby("label").sum().nlargest(_MAX_GRADES).index.to_numpy()
    return Census(
        pairs,
        _gradient_shares(bound, bound.take(scores), common),
        mass / (mass.sum() or 1),
        lists.sizes,
        gradient_by_rank(bound, scores),
    )


def gradient_by_rank(bound: Bound, scores: Array) -> Array:
    """The share of Σ|gradient| that falls on each rank, among the rows that take part."""
    offsets, pull = bound.rows.lists.offsets, np.abs(bound.gradients(scores, damped=True)[0][bound.rows.kept])
    mass = np.bincount(places(offsets), pull[descending(bound.take(scores), offsets)])
    return np.asarray(mass / (mass.sum() or 1))


def share_below(by_rank: Array, depth: int | None) -> float | None:
    return float(by_rank[depth:].sum()) if depth and by_rank.any() else None


def _gradient_shares(bound: Bound, scores: Array, grades: Array) -> dict[str, float] | None:
    """The gradient of the pairs inside a set of rows is what remains when all other rows weigh 0."""
    lists, blocks = bound.rows.lists, bound.blocks(scores.dtype)
    if not blocks or blocks[0].prepared.pair_mass is None:
        return None

    def within(rows: Array) -> float:
        masses = ((block.prepared.pair_mass, block) for block in blocks)
        return sum(float(mass(scores[b.rows], rows[b.rows]) @ b.query_scale) for mass, b in masses if mass)

    whole = within(np.ones(len(scores), bool))
    pulls_ties = bound.policies.ties in ("soft", "random")
    tied = {grade: within(lists.labels == grade) for grade in grades if pulls_ties}
    masses = {
        "strict": whole - sum(tied.values()),
        "tied": sum(tied.values()),
        "both_irrelevant": tied.get(0, 0.0),
        "with_unjudged": whole - within(~lists.unjudged) if lists.unjudged.any() else 0.0,
    }
    return {kind: max(mass, 0.0) / (whole or 1) for kind, mass in masses.items()}


def _pairs(sizes: Array) -> int:
    counts = sizes.astype(np.int64)
    return int((counts * (counts - 1) // 2).sum())


class Scaling(NamedTuple):
    slope: float
    offset: float

    def __call__(self, scores: Array) -> Array:
        return np.asarray(self.slope * scores + self.offset, np.float32)


def best_scaling(bound: Bound, scores: Array) -> Scaling:
    """The rising line through the scores that gives the lowest loss, as they may have been trained for another."""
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
