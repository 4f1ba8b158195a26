"""What every loss has in common, and the registry of losses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from harness.arrays import Array
from harness.config import Gain, PairsConfig, Ties, Weighting
from harness.objectives.lists import Lists

Meaning = Literal["probability", "grade", "order"]
LOSSES: dict[str, type["Loss"]] = {}


@dataclass(frozen=True)
class Policies:
    """The resolved training choices that reach a loss. None means that the axis cannot matter to it."""

    ties: Ties | None
    pairs: PairsConfig | None
    weighting: Weighting | None
    gain: Gain | None


def breaks_ties(policy: str | None) -> bool:
    """Whether equal grades get an order, which is drawn from the seed."""
    return policy == "random"


class Request(NamedTuple):
    round: int = 0  # seeds whatever is drawn afresh each round
    loss: bool = False  # the loss is wanted, and the derivatives are not
    damped: bool = False  # apply the damping of the metric-weighted losses


class Terms(NamedTuple):
    """A kernel fills either the losses or the derivatives, as requested."""

    losses: Array  # by query
    gradient: Array
    hessian: Array

    @classmethod
    def zeros(cls, lists: Lists, dtype: Any) -> "Terms":
        size = len(lists.labels)
        return cls(np.zeros(len(lists.sizes)), np.zeros(size, dtype), np.zeros(size, dtype))


class Prepared(NamedTuple):
    """A loss made ready for one block of lists and one precision."""

    evaluate: Callable[[Array, Request], Terms]
    sizes: Array | None = None  # what `weighting=query` divides each query by
    pair_mass: Callable[[Array, Array], Array] | None = None  # (scores, row mask) -> Σ|pair gradient| by query


@dataclass(frozen=True)
class Loss(ABC):
    """A loss. Its dataclass fields are its settings, set as `objective.<field>`."""

    family: ClassVar[str]
    meaning: ClassVar[Meaning] = "order"
    is_random: ClassVar[bool] = False  # it draws noise, so that another seed trains another model
    # The axes that matter to this loss, each with the value that `auto` stands for.
    usual: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name:
            LOSSES[name] = cls

    @abstractmethod
    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared: ...

    def axes(self) -> Mapping[str, str]:
        return self.usual

    def fitted(self, labels: Array) -> Self:
        """The loss with whatever it derives from the judged training labels."""
        return self

    def start(self, lists: Lists) -> float:
        """The best constant score."""
        return 0.0

    @property
    def score_unit(self) -> float:
        """The score gap over which the loss curves. It bounds the step that one round may take."""
        return 1.0
