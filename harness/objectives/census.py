"""Where a training set's pairs and its gradient lie."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.arrays import Array, descending, owners, places
from harness.objectives.bound import Bound

_MAX_GRADES = 8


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
