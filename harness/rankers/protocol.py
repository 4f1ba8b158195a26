"""What the sweep asks of a ranker."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol

from harness.arrays import Array
from harness.config import RankerConfig
from harness.objectives.objective import Objective
from harness.rankers.formula import Formula
from harness.rankers.parameters import Features
from harness.rankers.problem import Problem
from harness.rankers.recipes import Plan


class Categories(NamedTuple):
    """The categories of a column, and the places that this column may have in the model."""

    names: list[str]
    places: list[int]


class Inputs(NamedTuple):
    """What a model's file says of its features."""

    names: list[str] | None
    width: int
    used: Collection[int]  # by some split
    categories: Sequence[Categories] = ()  # in the order of their columns
    may_be_sparse: bool = False  # production may leave a 0 out, which to this model is then missing
    seen_missing: Collection[int] = ()  # the features that it shows were sometimes missing in training


class Names(NamedTuple):
    """What to write into a model's file of its features."""

    features: list[str]
    categories: dict[str, list[str]]

    def levels(self, name: str) -> list[str] | list[int]:
        """A feature's categories as pandas would read them, since the boosters do not take "7" for 7."""
        own = self.categories[name]
        return list(map(int, own)) if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", level) for level in own) else own


class Predictor(Protocol):
    """What is asked of any model, wherever it was trained."""

    @property
    def trees(self) -> int: ...

    def predict(self, features: Array) -> Array: ...

    def dump(self) -> bytes:
        """The library's own file format."""

    def on_one_thread(self) -> "Predictor": ...


class Model(Predictor, Protocol):
    def importance(self) -> Array:
        """A non-negative number for each feature."""

    def contributions(self, features: Array) -> Array:
        """What each feature adds to each row's score, up to a constant."""

    def native(self, named: Names, offset: float, sigmoid: bool) -> bytes:
        """Its file, complete in itself and fit for other ranking tools."""

    def formula(self) -> Formula:
        """A split on a category has NaN as its threshold."""


class Training(Protocol):
    def step(self) -> None:
        """Train one more round."""

    def train_scores(self) -> Array: ...

    def valid_scores(self) -> Array: ...

    def model(self, rounds: int) -> Model:
        """The model as it stood after so many rounds."""

    def scores_at(self, features: Array, rounds: Collection[int]) -> dict[int, Array]:
        """What the model predicted after each of several rounds."""


class Ranker(Protocol):
    """A module of this package, named as its YAML file in `conf/ranker/` is."""

    SUFFIX: str  # of its model's file
    BYTES_A_VALUE: int  # that a worker needs for each of the data's features, beside the mapped snapshot
    MAX_BUILTIN_QUERY_ROWS: float  # that the library's own ranking losses take

    def plan(self, config: RankerConfig, rows: int, features: int, from_clicks: bool) -> Plan:
        """The recipe's settings for data of this size."""

    def parameters(self, plan: Plan, objective: Objective, features: Features) -> dict[str, Any]:
        """The library's effective parameters. Raises `UnsupportedError` for what it cannot honour."""

    def is_random(self, params: dict[str, Any]) -> bool:
        """Whether another seed would train another model under these parameters, whatever the objective."""

    def check_device(self, params: dict[str, Any]) -> None:
        """Raises `ConfigError` if this machine lacks a device that they ask for, and training would not say so."""

    def begin(self, problem: Problem) -> Training: ...

    def load(self, content: bytes) -> Model: ...

    def load_outside(self, content: bytes) -> tuple[Model, Inputs]:
        """A file that may be damaged, as its library's users would score it. Any error but a `DataError` is damage."""

    def load_alone(self, content: bytes) -> Callable[[Array], Any]:
        """As `load(content).predict`. Its source is copied into the MLflow model, so it imports all that it uses."""
