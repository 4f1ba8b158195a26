"""What a review found about the swept settings, and about the losses."""

from dataclasses import field
from typing import Literal

from harness.records.base import Comparison, Interval, Number, Outcome, record

Need = Literal["judgments", "seeds", "queries"]
_CHEAPER, _NOTICEABLE = 0.8, 0.5  # a share of the time, and seconds; a smaller saving may be an accident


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
