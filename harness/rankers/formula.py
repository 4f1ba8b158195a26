"""A model in a form that owes nothing to its library, from which each engine's file is written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit

from harness.arrays import Array

Node: TypeAlias = "Split | float"  # a leaf is its value


class Split(NamedTuple):
    """A row goes left if its value, as a float32, is at most the threshold."""

    feature: int
    at_most: float  # itself a float32, perhaps infinite
    missing_left: bool
    left: Node
    right: Node

    @property
    def zero_left(self) -> bool:
        return self.at_most >= 0


class Standardised(NamedTuple):
    mean: float
    deviation: float


@dataclass(frozen=True)
class Formula:
    """The sum of the trees, the weighted features and the offset. Features go by their place in the model."""

    trees: list[Node] = field(default_factory=list)
    weights: dict[int, float] = field(default_factory=dict)
    standardised: dict[int, Standardised] = field(default_factory=dict)  # before anything else
    offset: float = 0.0
    sigmoid: bool = False

    def splits(self) -> Iterator[Split]:
        return (node for tree in self.trees for node in nodes(tree) if isinstance(node, Split))

    @property
    def used(self) -> list[int]:
        return sorted({*self.weights, *(split.feature for split in self.splits())})

    @property
    def tells_missing_from_zero(self) -> list[int]:
        """The features on which some split does."""
        return sorted({split.feature for split in self.splits() if split.missing_left != split.zero_left})

    def rerouted(self, missing_left: Callable[[Split], bool]) -> "Formula":
        """The same trees, with another rule for the way that a missing value goes."""

        def changed(node: Node) -> Node:
            if not isinstance(node, Split):
                return node
            return Split(node.feature, node.at_most, missing_left(node), changed(node.left), changed(node.right))

        return replace(self, trees=list(map(changed, self.trees)))

    def score(self, features: Array) -> Array:
        columns, scores = np.array(features.T, np.float32, order="C"), np.full(len(features), self.offset)
        with np.errstate(over="ignore"):
            for place, (mean, deviation) in self.standardised.items():
                columns[place] = (columns[place] - np.float32(mean)) / np.float32(deviation)
        for place, weight in self.weights.items():
            scores += weight * columns[place].astype(float)
        for tree in self.trees:
            waiting = [(tree, np.arange(len(scores)))]
            while waiting:
                node, rows = waiting.pop()
                if not isinstance(node, Split):
                    scores[rows] += node
                elif len(rows):
                    values = columns[node.feature, rows]
                    left = (values <= np.float32(node.at_most)) | (np.isnan(values) & node.missing_left)
                    waiting += [(node.left, rows[left]), (node.right, rows[~left])]
        return np.asarray(expit(scores)) if self.sigmoid else scores


def nodes(tree: Node) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        waiting += [node.left, node.right] if isinstance(node, Split) else []


def just_below(value: float) -> float:
    return float(np.nextafter(np.float32(value), np.float32(-np.inf)))


def just_above(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.nextafter(np.float32(value), np.float32(np.inf)))


def rounded_down(value: float) -> float:
    """The largest float32 that is no larger, or infinity if every one is smaller."""
    with np.errstate(over="ignore"):
        nearest = float(np.float32(value))
    return just_below(nearest) if value < nearest < np.inf else nearest
