"""What the engines share."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from harness.rankers.formula import Formula, Standardised


@dataclass(frozen=True)
class Source:
    name: str
    formula: Formula
    features: list[str]
    incomplete: Collection[int]  # the features that the study's data sometimes lacks
    lowest: float  # of the scores on that data, before any sigmoid
    highest: float


class Written(NamedTuple):
    document: Any
    notes: list[str]  # what the user must know or do for the engine to agree
    added: float = 0.0  # to every score
    as_log_odds: bool = False


def without_offset(formula: Formula) -> Formula:
    """A linear model in float32. The engines have no intercept, so it goes into the mean that it disturbs least."""
    weights = {place: weight for place, weight in formula.weights.items() if weight}
    single = {at: Standardised(*np.array(formula.standardised[at], np.float32).tolist()) for at in weights}
    slopes = {at: weights[at] / single[at].deviation for at in weights}
    offset = formula.offset + sum(slopes[at] * (single[at].mean - formula.standardised[at].mean) for at in weights)
    at = min(weights, key=lambda at: abs(slopes[at] * single[at].mean))
    single[at] = single[at]._replace(mean=single[at].mean - offset / slopes[at])
    return replace(formula, weights=weights, standardised=single, offset=0.0)
