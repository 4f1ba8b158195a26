"""Judgments, and what the metrics derive from them once for all runs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from harness.arrays import Array, kept_offsets, spread, totals
from harness.config import Conventions, Gain
from harness.errors import UnsupportedError
from harness.metrics.kernels import best_sum, exponential_gains, weighted_sum
from harness.metrics.ranking import Ranking, rank

MAX_EXPONENT = 30
_SHORT_TOP = 50


def gains(labels: Array, gain: Gain, key: str) -> Array:
    """What each grade is worth. `key` is the setting to name if the grades do not fit."""
    highest = labels.max(initial=0)
    if gain == "linear":
        return labels
    if gain == "exponential":
        if highest > MAX_EXPONENT:
            raise UnsupportedError(f"A label of {highest:g} is too large for exponential gain. Set {key}=linear.")
        return exponential_gains(np.require(labels, np.float64, ["C", "W"]))
    if highest > len(gain) - 1:
        raise UnsupportedError(f"{key} lists {len(gain)} gains, from grade 0, but a label is {highest:g}. Add more.")
    return np.asarray(np.interp(labels, np.arange(len(gain)), np.array(gain)))


def discounts(depth: int) -> Array:
    return np.asarray(1 / np.log2(np.arange(depth) + 2))


def ideal_dcg(gain: Array, offsets: Array, depth: int | None) -> Array:
    if depth and depth <= _SHORT_TOP:
        return best_sum(gain, offsets, discounts(depth))
    worth = gain > 0
    gain = gain[worth]
    ideal = rank(gain, kept_offsets(worth, offsets))
    return dcg(ideal, gain, depth)


def dcg(ranking: Ranking, gain: Array, depth: int | None) -> Array:
    return weighted_sum(*ranking, gain, discounts(reach(ranking, depth)))


def reach(ranking: Ranking, depth: int | None) -> int:
    """The deepest rank that matters."""
    longest = int(ranking.sizes.max(initial=0))
    return min(depth or longest, longest)


@dataclass(frozen=True, eq=False)
class Grades:
    """A label for every known document of each query, returned or not. NaN is unjudged."""

    labels: Array
    offsets: Array
    conventions: Conventions
    junk: Array | None = None  # a mask of the documents that qrels grade below 0
    _ideals: dict[int | None, Array] = field(default_factory=dict, init=False)
    _variants: dict[Conventions, "Grades"] = field(default_factory=dict, init=False)

    def under(self, conventions: Conventions) -> "Grades":
        if conventions is self.conventions:
            return self
        return self._variants.setdefault(conventions, Grades(self.labels, self.offsets, conventions, self.junk))

    @cached_property
    def judged(self) -> Array:
        return np.asarray(~np.isnan(self.labels))

    @cached_property
    def values(self) -> Array:
        """The labels, with unjudged as 0."""
        return np.asarray(np.fmax(self.labels, 0.0))

    @cached_property
    def gains(self) -> Array:
        return gains(self.values, self.conventions.gain, "eval.gain")

    @cached_property
    def shares(self) -> Array:
        """The labels, scaled down in each query whose highest is above 1."""
        highest = np.ones(len(self.offsets) - 1)
        queries = spread(np.arange(len(highest)), self.offsets)
        np.maximum.at(highest, queries, self.values)
        return np.asarray(self.values / highest[queries])

    @cached_property
    def relevant(self) -> Array:
        lowest = self.conventions.relevant
        return np.asarray(self.values > 0 if lowest is None else self.values >= lowest, dtype=float)

    @cached_property
    def relevant_count(self) -> Array:
        return totals(self.relevant, self.offsets)

    def ideal(self, depth: int | None) -> Array:
        if depth not in self._ideals:
            self._ideals[depth] = ideal_dcg(self.gains, self.offsets, depth)
        return self._ideals[depth]
