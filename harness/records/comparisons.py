"""The comparisons within a summary: of two configurations, of swept settings, of losses, and on one query."""

import math
from dataclasses import field
from typing import Annotated, Any, Literal, TypeVar, dataclass_transform

from pydantic import BeforeValidator, ConfigDict
from pydantic.dataclasses import dataclass, rebuild_dataclass

Kind = TypeVar("Kind")
Number = Annotated[float | None, BeforeValidator(lambda x: x if x is not None and math.isfinite(x) else None)]
Interval = tuple[Number, Number]
Outcome = Literal["better", "worse", "equivalent", "cannot_tell"]

Need = Literal["judgments", "seeds", "queries"]
_CHEAPER, _NOTICEABLE = 0.8, 0.5  # a share of the time, and seconds; a smaller saving may be an accident


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def record(kind: type[Kind]) -> type[Kind]:
    """A frozen dataclass that holds plain values: NumPy's are converted, and a `Number` that is not finite is None."""
    config = ConfigDict(defer_build=True, arbitrary_types_allowed=True)
    made: Any = dataclass(kind, frozen=True, kw_only=True, config=config)
    made.__setstate__ = _unpickle
    return made  # type: ignore[no-any-return]


def _unpickle(self: Any, state: dict[str, Any]) -> None:
    """Unpickling skips validation, and pydantic up to 2.13 cannot write a deferred class under a field of `Any`."""
    rebuild_dataclass(type(self))
    vars(self).update(state)


@record
class Comparison:
    """A mean difference between two configurations. The interval and the p-value allow for all that were compared."""

    difference: Number = None
    interval: Interval = (None, None)
    p_value: Number = None


@record
class Effect(Comparison):
    """A value of an axis less the `reference`, which is the axis's best."""

    axis: str
    value: str
    reference: str
    pairs: int  # of distinct runs that differ in this alone
    matched: int
    at: dict[str, str] = field(default_factory=dict)  # the values at which it holds, of the axes that it depends on
    outcome: Outcome | None = None
    needs: Need | None = None  # to settle a `cannot_tell`
    more: int | None = None  # seeds, or independent queries
    seconds: Number = field(default=None, compare=False)  # of processor time, to train a run
    reference_seconds: Number = field(default=None, compare=False)

    @property
    def time_ratio(self) -> float | None:
        """None unless the two times are clearly apart."""
        own, other = self.seconds or 0, self.reference_seconds or 0
        is_clear = abs(own - other) >= _NOTICEABLE and 0 < min(own, other) <= _CHEAPER * max(own, other)
        return own / other if is_clear else None


@record
class Interaction(Comparison):
    """The first axis's value less its reference is worth `effects`, at the second's value and at its reference."""

    axes: tuple[str, str]
    values: tuple[str, str]
    references: tuple[str, str]
    effects: tuple[float, float]


@record
class Recommendation:
    """`value` is None if the axis does not apply. The other values go by their outcome against `best`."""

    axis: str
    value: str | None
    best: str | None = None
    at: dict[str, str] = field(default_factory=dict)
    applies: bool = True  # else it is advice for other values of the other axes
    better: tuple[str, ...] = ()
    worse: tuple[str, ...] = ()
    equivalent: tuple[str, ...] = ()
    cannot_tell: tuple[str, ...] = ()


@record
class Fidelity:
    """How good a guide to the metric one loss is."""

    loss: str
    family: str
    agreement: float  # the share of pairs of models in which the lower loss has the higher metric
    interval: Interval
    models: int
    is_worse: bool  # clearly, than the best guide
    below_cutoff: Number  # the mean share of its runs' gradient


@record
class Contribution:
    """What a feature adds to a score, beyond what it adds to the query's average candidate."""

    feature: str
    amount: float


@record
class Result:
    doc: str
    shown: tuple[str, ...]  # its title and the like
    grade: Number  # on the input's own scale; None if it is unjudged
    clicks: tuple[int, int] | None = None  # and impressions, where they stand in for a grade
    other_rank: int | None  # under the other run, if that returns it
    moved_by: tuple[Contribution, ...] = ()

    @property
    def is_known(self) -> bool:
        return bool(self.clicks[1]) if self.clicks else self.grade is not None

    @property
    def evidence(self) -> str:
        if self.clicks:
            return f"{self.clicks[0]:,} of {self.clicks[1]:,}" if self.is_known else "not shown"
        return f"{self.grade:g}" if self.is_known else "unjudged"


@record
class Example:
    """One query, with the baseline's results beside the winner's."""

    query: str
    text: str | None
    difference: Number  # in the deciding figure; None for a query that is not measured
    baseline: str
    winner: str
    baseline_results: tuple[Result, ...]
    winner_results: tuple[Result, ...]
    moved_by: tuple[Contribution, ...] = ()  # what the winner's top has, and the baseline's lacks
    was_trained_on: bool = False

    @property
    def evidence_heading(self) -> str:
        return "Clicks" if any(result.clicks for result in (*self.baseline_results, *self.winner_results)) else "Grade"
