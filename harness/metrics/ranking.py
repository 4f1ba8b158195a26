"""What a run returned for each query."""

from typing import NamedTuple

import numpy as np

from harness.arrays import Array, descending, offsets_of, places, spread, totals
from harness.metrics.kernels import by_query, is_falling, mean_ranks, top_sizes


class Ranking(NamedTuple):
    """Row numbers and their scores, best first within each query. Equal scores are a tie."""

    rows: Array
    scores: Array
    offsets: Array

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    def keep(self, wanted: Array) -> "Ranking":
        """Only the places in a mask; those below move up."""
        if wanted.all():
            return self
        kept = np.flatnonzero(wanted)
        return Ranking(self.rows[kept], self.scores[kept], np.searchsorted(kept, self.offsets))

    def top(self, depth: int | None) -> "Ranking":
        """The first places of each query, and whatever ties with the last of them."""
        if depth is None or not len(self.rows):
            return self
        offsets = offsets_of(top_sizes(self.scores, self.offsets, depth))
        if offsets[-1] == len(self.rows):
            return self
        kept = spread(self.offsets[:-1], offsets) + places(offsets)
        return Ranking(self.rows[kept], self.scores[kept], offsets)

    def ties(self) -> Array:
        """Offsets of the blocks of equal scores."""
        starts = np.ones(len(self.rows) + 1, bool)
        starts[1:-1] = self.scores[1:] != self.scores[:-1]
        starts[self.offsets] = True
        return np.flatnonzero(starts)

    def untie(self, priority: Array) -> "Ranking":
        """Break each tie in favour of the row with the higher priority."""
        blocks = self.ties()
        if len(blocks) > len(self.rows):
            return self
        order = descending(priority[self.rows], blocks)
        return Ranking(self.rows[order], -np.arange(len(order), dtype=float), self.offsets)

    def share(self, by_place: Array) -> Array:
        """Each place's value, averaged over its tie."""
        blocks = self.ties()
        return spread(totals(by_place, blocks) / np.diff(blocks), blocks)

    def weights(self, by_rank: Array) -> Array:
        """Each place's weight, from a weight for each rank."""
        return self.share(np.append(by_rank, 0.0)[np.minimum(places(self.offsets), len(by_rank))])

    def ranks(self) -> Array:
        """Each place's rank, from 1."""
        return mean_ranks(self.scores, self.offsets)


def rank(scores: Array, offsets: Array) -> Ranking:
    """Rank every row."""
    order = descending(scores, offsets)
    return Ranking(order, np.asarray(scores, np.float64)[order], np.array(offsets, np.int64))


def rank_some(scores: Array, rows: Array, queries: Array, query_count: int) -> Ranking:
    """Rank the given rows, in any order, each with its score and its query's number."""
    offsets = offsets_of(np.bincount(queries, minlength=query_count))
    grouped = Ranking(*by_query(rows, np.require(scores, np.float64, ["C", "W"]), queries, offsets), offsets)
    if is_falling(grouped.scores, offsets):  # as a run's file mostly is
        return grouped
    ranked = rank(grouped.scores, offsets)
    return ranked._replace(rows=grouped.rows[ranked.rows])
