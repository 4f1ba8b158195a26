"""A sweep's cells by their values on the axes, and which axes change what another axis is worth."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.estimation.lineup import Lineup
from harness.records.comparisons import Effect, Interaction
from harness.records.study import AskedCell
from harness.review.evaluator import Evaluator, Pair

Values = Mapping[str, str]  # by axis
WITHOUT = "data.without"
UNSET = {WITHOUT: "none", "data.features": "all"}

_MAX_SHOWN = 20  # values of an axis


class Match(NamedTuple):
    others: Values  # what the two cells share
    pair: Pair


class Grid:
    """Seeds are averaged, and runs that use a leaky feature are left out."""

    def __init__(self, lineup: Lineup, requests: Sequence[AskedCell], axes: Sequence[str]) -> None:
        self.axes = [axis for axis in axes if axis != "seed"]
        honest = {r.record.id: r.configuration for r in lineup.runs if not lineup.leaky_features(r.configuration)}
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


class _Square(NamedTuple):
    """Two values of one axis, compared at each of two values of another, in every context that has all four."""

    axes: tuple[str, str]
    values: tuple[str, str]
    references: tuple[str, str]
    here: list[Pair]
    there: list[Pair]  # at the second axis's reference


def find_interactions(evaluator: Evaluator, grid: Grid, anchor: Values) -> tuple[Interaction, ...]:
    """The largest clear one for each pair of axes, and the largest of all first.

    They are judged under the estimate as it is. To miss one is the greater harm, as an average would then mislead.
    """
    squares = [square for axes in combinations(grid.axes, 2) for square in _squares(grid, axes, anchor)]
    halves = [[*square.here, *((b, a) for a, b in square.there)] for square in squares]
    found: dict[tuple[str, str], Interaction] = {}
    tested = zip(squares, evaluator.compare_settings(halves, "estimated"), strict=True)
    for square, half in sorted(tested, key=lambda each: -abs(each[1].mean)):
        is_clear = (half.low > 0 or half.high < 0) and 4 * abs(half.mean) >= evaluator.lineup.config.eval.min_effect
        if is_clear and square.axes not in found:
            here, there = (evaluator.compare_settings([pairs], "estimated")[0] for pairs in (square.here, square.there))
            found[square.axes] = Interaction(
                axes=square.axes, values=square.values, references=square.references, effects=(here.mean, there.mean),
                difference=2 * half.mean, interval=(2 * half.low, 2 * half.high), p_value=half.p_value,
            )  # fmt: skip
    return tuple(found.values())


def two_axes(
    evaluator: Evaluator, grid: Grid, interactions: Sequence[Interaction], effects: Sequence[Effect]
) -> pd.DataFrame | None:
    """The mean figure by the two axes that interact most, or else that matter most."""
    by_size = sorted((each for each in effects if each.pairs), key=lambda each: -abs(each.difference or 0))
    ranked = [*(interactions[0].axes if interactions else ()), *(each.axis for each in by_size)]
    axes = [axis for axis in dict.fromkeys(ranked) if len(grid.values(axis)) <= _MAX_SHOWN][:2]
    if len(axes) < 2:
        return None
    (down, across), means = (
        sorted(axes, key=lambda axis: -len(grid.values(axis))),
        evaluator.measured("estimated").means,
    )

    def mean(values: Values) -> float:
        return float(np.mean([evaluator.lineup.mean_of(name, means) for name in grid.having(values)] or np.nan))

    rows, columns = (pd.Index(grid.values(axis), name=axis) for axis in (down, across))
    return pd.DataFrame([[mean({down: row, across: column}) for column in columns] for row in rows], rows, columns)


def _squares(grid: Grid, axes: tuple[str, str], anchor: Values) -> Iterator[_Square]:
    first, second = axes
    for value in (value for value in grid.values(first) if value != anchor[first]):
        corners: dict[str, dict[tuple[Pair, Pair], None]] = defaultdict(dict)
        for others, here in grid.matches(first, value, anchor[first], {}):
            a, b = (grid.at({**others, first: each, second: anchor[second]}) for each in (value, anchor[first]))
            if a and b and len({*here, a, b}) == 4:  # fewer runs than that show only that an axis does not apply
                corners[others[second]][here, (a, b)] = None
        for level, found in corners.items():
            yield _Square(axes, (value, level), (anchor[first], anchor[second]), *map(list, zip(*found, strict=True)))
