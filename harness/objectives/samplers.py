"""Which pairs a round uses.

A sampler lays each query's rows out in some order and lists spans: an anchor and a run of partners,
as places in that order. Long runs vectorise, and no sampler ever holds n² of anything.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from harness.arrays import Array, offsets_of, places, scramble, spread
from harness.config import PairsConfig
from harness.jit import inline, kernel
from harness.objectives.lists import Levels, Lists


class Spans(NamedTuple):
    bounds: Array  # query q owns spans bounds[q] to bounds[q + 1]
    table: Array  # a row a span: anchor, first partner, one past the last; places within the query
    weights: Array


class Candidates(NamedTuple):
    """The pairs to choose from: those of unequal level, or all of them if `tied`."""

    lists: Lists
    levels: Levels
    tied: bool

    def partner_counts(self) -> Array:
        """For each place in the levels' order."""
        alike = 1 if self.tied else self.levels.ends - self.levels.starts
        return np.asarray(self.lists.spread(self.lists.sizes) - alike)

    def pair_counts(self) -> Array:
        return self.lists.total(self.partner_counts()) / 2


class Draw(NamedTuple):
    """A sampler made ready: (the rows in rank order, a key a query) -> (the layout, its spans)."""

    draw: Callable[[Callable[[], Array], Array], tuple[Array, Spans]]
    kept: Any = 1.0  # the share of each query's pair weight that it keeps


class Sampler(NamedTuple):
    prepare: Callable[[Candidates, Any], Draw]
    defaults: dict[str, Any]
    is_random: bool


SAMPLERS: dict[str, Sampler] = {}


def sampler(name: str, is_random: bool = False, **defaults: Any) -> Callable[[Any], Any]:
    """Register a sampler, with the `pairs.*` settings that matter to it."""

    def register(prepare: Callable[[Candidates, PairsConfig], Draw]) -> Any:
        SAMPLERS[name] = Sampler(prepare, defaults, is_random)
        return prepare

    return register


@sampler("all")
def every_pair(candidates: Candidates, settings: Any) -> Draw:
    lists, levels = candidates.lists, candidates.levels
    first = places(lists.offsets) + 1 if candidates.tied else levels.ends - lists.spread(lists.offsets[:-1])
    spans = _to_the_end(lists, first, first < lists.spread(lists.sizes))
    return Draw(lambda ranked, keys: (levels.order, spans))


@sampler("top_k", k=30)
def top_pairs(candidates: Candidates, settings: Any) -> Draw:
    """Pairs with a document in the current top k."""
    lists = candidates.lists
    place, below = places(lists.offsets), np.maximum(lists.sizes - settings.k, 0)
    useful = lists.spread(candidates.pair_counts() > 0) & (place + 1 < lists.spread(lists.sizes))
    spans = _to_the_end(lists, place + 1, useful & (place < settings.k))
    kept = 1 - below * (below - 1) / np.maximum(lists.sizes * (lists.sizes - 1), 1)
    return Draw(lambda ranked, keys: (ranked(), spans), kept)


@sampler("per_doc", is_random=True, partners=8, unbiased=True)
def pairs_per_doc(candidates: Candidates, settings: Any) -> Draw:
    """Each document draws partners. A pair can be drawn from either end, so each draw counts half."""
    partners = candidates.partner_counts()
    draws = np.minimum(partners, settings.partners)
    return _random(candidates, draws.astype(float), partners / np.maximum(2 * draws, 1), settings.unbiased)


@sampler("per_query", is_random=True, budget=200, unbiased=True)
def pairs_per_query(candidates: Candidates, settings: Any) -> Draw:
    """Each query draws its budget, every pair equally likely."""
    lists, pairs = candidates.lists, np.maximum(candidates.pair_counts(), 1)
    rate = lists.spread(np.where(pairs <= settings.budget, 1, settings.budget / (2 * pairs)))
    return _random(candidates, candidates.partner_counts() * rate, 0.5 / rate, settings.unbiased)


@sampler("hard", partners=8)
def hard_pairs(candidates: Candidates, settings: Any) -> Draw:
    """Each document meets the highest-scored documents that should not be above it."""
    lists, levels = candidates.lists, candidates.levels
    partners = min(settings.partners, int(lists.sizes.max()))
    beneath = lists.spread(lists.offsets[1:]) - (np.arange(len(levels.ends)) + 1 if candidates.tied else levels.ends)
    most = lists.total(np.minimum(beneath, partners))

    def draw(ranked: Callable[[], Array], keys: Array) -> tuple[Array, Spans]:
        order = ranked()
        bounds, table = _hardest(order, levels.order, levels.starts, lists.offsets, partners, candidates.tied)
        return order, Spans(bounds, table, np.ones(len(table)))

    return Draw(draw, np.maximum(most, 1) / np.maximum(candidates.pair_counts(), 1))


def _to_the_end(lists: Lists, first: Array, anchors: Array) -> Spans:
    table = np.column_stack((places(lists.offsets), first, lists.spread(lists.sizes)))[anchors]
    return Spans(offsets_of(lists.total(anchors)), table.astype(np.int32), np.ones(len(table)))


def _random(candidates: Candidates, draws: Array, weights: Array, unbiased: bool) -> Draw:
    lists, levels = candidates.lists, candidates.levels
    own = np.arange(len(draws))
    skip_from, skip_to = (own, own + 1) if candidates.tied else (levels.starts, levels.ends)
    if not unbiased:
        weights = np.where(spread(lists.total(weights > 0.5), lists.offsets) > 0, 1.0, weights)
    kept = np.maximum(lists.total(draws * weights), 0.5) / np.maximum(candidates.pair_counts(), 0.5)

    def draw(ranked: Callable[[], Array], keys: Array) -> tuple[Array, Spans]:
        return levels.order, Spans(*_draw_partners(lists.offsets, skip_from, skip_to, draws, weights, keys))

    return Draw(draw, kept)


@inline
def _uniform(key: Any, counter: int) -> float:
    return np.int64(scramble(key + np.uint64(counter)) >> np.uint64(11)) * 2.0**-53


@kernel
def _draw_partners(
    offsets: Array, skip_from: Array, skip_to: Array, draws: Array, weights: Array, keys: Array
) -> tuple[Array, Array, Array]:
    """Evenly spaced partners from a random start: each has the same chance, and none comes twice."""
    table = np.empty((int(draws.sum()) + len(draws) + len(offsets), 3), np.int32)
    drawn_weights, bounds, filled = np.empty(len(table)), np.zeros(len(offsets), np.int64), 0
    for query in range(len(keys)):
        first, size = offsets[query], offsets[query + 1] - offsets[query]
        owed = _uniform(keys[query], 0)  # fractional draws carry over, so a query spends its exact budget
        for anchor in range(size):
            row = first + anchor
            gap, before = skip_to[row] - skip_from[row], skip_from[row] - first
            owed += draws[row]
            count, choices = int(owed), size - gap
            owed -= count
            start, step = _uniform(keys[query], anchor + 1), choices / max(count, 1)
            for number in range(count):
                partner = min(int((start + number) * step), choices - 1)
                partner += gap * (partner >= before)
                table[filled, 0], table[filled, 1], table[filled, 2] = anchor, partner, partner + 1
                drawn_weights[filled] = weights[row]
                filled += 1
        bounds[query + 1] = filled
    return bounds, table[:filled], drawn_weights[:filled]


@kernel
def _hardest(
    ranked: Array, by_level: Array, starts: Array, offsets: Array, partners: int, tied: bool
) -> tuple[Array, Array]:
    """From the worst level up, keep the best-ranked documents seen so far: they are the next level's rivals."""
    place_of = np.empty(len(ranked), np.int64)
    for place in range(len(ranked)):
        place_of[ranked[place]] = place
    table, bounds = np.empty((len(ranked) * partners, 3), np.int32), np.zeros(len(offsets), np.int64)
    rivals, is_peer, filled = np.empty(partners + 1, np.int64), np.zeros(len(ranked), np.bool_), 0
    for query in range(len(offsets) - 1):
        first, end, known = offsets[query], offsets[query + 1], 0
        while end > first:
            level = by_level[starts[end - 1] : end]
            for phase in range(2):
                for row in level:
                    own = place_of[row]
                    if phase == (0 if tied else 1):
                        is_peer[own], slot = True, known
                        while slot > 0 and rivals[slot - 1] > own:
                            rivals[slot] = rivals[slot - 1]
                            slot -= 1
                        rivals[slot], known = own, min(known + 1, partners)
                    else:
                        for rival in rivals[:known]:
                            if rival < own or not is_peer[rival]:  # a tied pair counts from its lower end
                                table[filled, 0], table[filled, 1] = own - first, rival - first
                                table[filled, 2] = rival - first + 1
                                filled += 1
            for row in level:
                is_peer[place_of[row]] = False
            end -= len(level)
        bounds[query + 1] = filled
    return bounds, table[:filled]
