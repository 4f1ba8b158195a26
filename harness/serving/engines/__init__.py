"""One file an engine: each writes a `Formula` by that engine's rules, and reads its own file back by them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from harness.arrays import Array
from harness.rankers.formula import Formula, Standardised


@dataclass(frozen=True)
class Outgoing:
    """A model on its way to an engine."""

    name: str
    formula: Formula  # which takes a missing value as 0 in each feature that the study never lacked
    features: list[str]
    lowest: float  # of the scores on the study's data, before any sigmoid
    highest: float

    @property
    def gappy(self) -> list[str]:
        """The features in which the engine must tell a missing value from 0."""
        return [self.features[at] for at in self.formula.tells_missing_from_zero]


class Written(NamedTuple):
    document: Any
    notes: list[str]  # what the user must know or do for the engine to agree
    added: float = 0.0  # to every score
    as_log_odds: bool = False


class Version(NamedTuple):
    """What some releases of an engine make of a feature that has no value. In a linear model it is always 0."""

    name: str
    unset: float  # the value that it gets
    stand_in: float  # or the one that the notes ask for, where a missing value differs from 0
    always_right: bool = False  # NaN goes right, whatever the split says

    def score(self, formula: Formula, features: Array, gappy: Sequence[int]) -> Array:
        filling = np.full(features.shape[1], 0 if formula.weights else self.unset, np.float32)
        filling[list(gappy)] = self.stand_in
        formula = formula.rerouted(lambda _: False) if self.always_right else formula
        return formula.score(np.where(np.isnan(features), filling, features))


class Engine(NamedTuple):
    write: Callable[[Outgoing], Written]
    read: Callable[[Any, list[str]], Formula]
    versions: Sequence[Version]  # all that its file must work on


def without_offset(formula: Formula) -> Formula:
    """A linear model in float32. The engines have no intercept, so it goes into the mean that it disturbs least."""
    weights = {place: weight for place, weight in formula.weights.items() if weight}
    single = {at: Standardised(*np.array(formula.standardised[at], np.float32).tolist()) for at in weights}
    slopes = {at: weights[at] / single[at].deviation for at in weights}
    offset = formula.offset + sum(slopes[at] * (single[at].mean - formula.standardised[at].mean) for at in weights)
    at = min(weights, key=lambda at: abs(slopes[at] * single[at].mean))
    single[at] = single[at]._replace(mean=single[at].mean - offset / slopes[at])
    return replace(formula, weights=weights, standardised=single, offset=0.0)
