"""A sweep's cells by their values on the axes, and the pairs of them that differ in one value."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.comparison.evaluator import Evaluator, Pair
from harness.records.study import AskedCell

Values = Mapping[str, str]  # by axis
WITHOUT = "data.without"
UNSET = {WITHOUT: "none", "data.features": "all"}


class Match(NamedTuple):
    others: Values  # what the two cells share
    pair: Pair


class Grid:
    """Seeds are averaged, and runs that use a leaky feature are left out."""

    def __init__(self, evaluator: Evaluator, requests: Sequence[AskedCell], axes: Sequence[str]) -> None:
        self.axes = [axis for axis in axes if axis != "seed"]
        honest = {r.record.id: r.configuration for r in evaluator.runs if not evaluator.leaky_features(r.configuration)}
        self.cells = {
            tuple(request.choices.get(axis, UNSET.get(axis, "default")) for axis in self.axes): honest[request.run]
            for request in requests
            if request.run in honest
        }
        self._by_value: dict[str, dict[str, list[tuple[str, ...]]]] = {axis: defaultdict(list) for axis in self.axes}
        for cell in self.cells:
            for axis, value in zip(self.axes, cell, strict=True):
                self._by_value[axis][value].append(cell)

    def values(self, axis: str) -> list[str]:
        return list(self._by_value.get(axis, ()))

    def applies(self, axis: str, cell: Values) -> bool:
        """False if all its values, with the rest of this cell, name one run."""
        found = [name for value in self.values(axis) if (name := self.at({**cell, axis: value}))]
        return len(found) < 2 or len(set(found)) > 1

    def values_of(self, configuration: str) -> list[Values]:
        """Each cell that this configuration stands for."""
        return [dict(zip(self.axes, cell, strict=True)) for cell, own in self.cells.items() if own == configuration]

    def at(self, values: Values) -> str | None:
        return self.cells.get(tuple(values[axis] for axis in self.axes))

    def having(self, values: Values) -> list[str]:
        """The configurations with these values on some of the axes."""
        places = {self.axes.index(axis): value for axis, value in values.items()}
        found = (name for cell, name in self.cells.items() if all(cell[at] == own for at, own in places.items()))
        return list(dict.fromkeys(found))

    def matches(self, axis: str, value: str, reference: str, within: Values) -> list[Match]:
        """The cells with each of two values that agree in all else, and have the values `within` on those axes."""
        found = []
        for cell in self._by_value[axis].get(value, ()):
            others = {key: own for key, own in zip(self.axes, cell, strict=True) if key != axis}
            if within.items() <= others.items() and (base := self.at(others | {axis: reference})):
                found.append(Match(others, (self.cells[cell], base)))
        return found


def distinct(matches: Sequence[Match]) -> list[Pair]:
    """Where an axis does not apply, its values name one run, which says nothing about them."""
    return [(a, b) for a, b in dict.fromkeys(match.pair for match in matches) if a != b]
