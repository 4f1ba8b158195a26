"""What the user asks of a library: each parameter and policy takes effect, or is refused before training.

Both boosters accept many parameters that they then ignore, so each lists those that act, and when.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.data.dataset import Dataset
from harness.data.features import select_features
from harness.errors import UnsupportedError, some, suggest
from harness.io.column_names import find
from harness.objectives.builtin import Builtin
from harness.objectives.objective import Objective


@dataclass(frozen=True)
class Features:
    """The model takes features in the file's order, and the user counts them in the order of `data.features`."""

    names: tuple[str, ...]  # as the model takes them
    listed: tuple[str, ...]  # as the user counts them
    spelled_out: bool  # `data.features` names them one by one
    categorical: frozenset[str]
    rows: int

    @classmethod
    def choose(cls, data: Dataset, rules: Sequence[str] | None) -> "Features":
        names = select_features(data.schema, rules)
        kept = [select_features(data.schema, [rule]) for rule in rules or () if not rule.startswith("-")]
        listed = tuple(dict.fromkeys(name for matched in kept for name in matched if name in names)) or names
        spelled_out = {len(matched) for matched in kept} == {1}
        return cls(names, listed, spelled_out, frozenset(names) & set(data.schema.categories), len(data))

    def one_each(self, key: str, given: Any, neutral: float) -> list[float]:
        """A number for each feature in the model's order, from a list, its text, or a mapping by name."""
        if isinstance(given, Mapping):
            by_name = {self._named(key, str(name)): value for name, value in given.items()}
        else:
            values = _items(given)
            if not self.spelled_out and self.listed != self.names:
                raise self._refusal(key, "goes by position, which the globs in data.features leave open")
            if len(values) != len(self.names):
                raise self._refusal(key, f"needs {len(self.names)} values, one a feature, and has {len(values)}")
            by_name = dict(zip(self.listed, values, strict=True))
        try:
            numbers = [float(by_name.get(name, neutral)) for name in self.names]
        except (TypeError, ValueError):
            raise UnsupportedError(f"ranker.params.{key} takes a number for each feature, not {given}.") from None
        return [int(number) if number.is_integer() else number for number in numbers]

    def directions(self, given: Any) -> list[float]:
        """Monotone constraints in the model's order."""
        signs = self.one_each("monotone_constraints", given, 0)
        if not set(signs) <= {-1, 0, 1}:
            raise UnsupportedError(f"ranker.params.monotone_constraints takes -1, 0 or 1 for a feature, not {given}.")
        if unordered := [n for n, sign in zip(self.names, signs, strict=True) if sign and n in self.categorical]:
            raise UnsupportedError(
                f"ranker.params.monotone_constraints must be 0 for {some(unordered)}: categories have no order."
            )
        return signs

    def groups(self, given: Any) -> list[list[int]]:
        """Interaction constraints as places in the model's order, from lists of names or places, or their text."""
        key = "interaction_constraints"
        groups = re.findall(r"[\[(]([^\[\]()]*)[\])]", given) if isinstance(given, str) else given
        if not (groups and isinstance(groups, list | tuple)) or (
            groups is given and not all(isinstance(group, list | tuple) for group in groups)
        ):
            raise UnsupportedError(f"ranker.params.{key} takes lists of features, as in [[a,b],[c]], not {given}.")
        return [[self.names.index(self._member(key, str(item))) for item in _items(group)] for group in groups]

    def _member(self, key: str, item: str) -> str:
        if not item.isdecimal():
            return self._named(key, item)
        if not self.spelled_out:  # no length would show that the user counts a column which is left out
            raise self._refusal(key, "goes by position, which only a list of names in data.features fixes")
        if int(item) >= len(self.listed):
            raise self._refusal(key, f"has the position {item}, and they run from 0 to {len(self.listed) - 1}")
        return self.listed[int(item)]

    def _named(self, key: str, name: str) -> str:
        if (found := find(name, self.names)) is None:
            raise UnsupportedError(
                f"ranker.params.{key} names {name!r}, which is no feature. {suggest(name, self.names)}"
            )
        return found

    def _refusal(self, key: str, fault: str) -> UnsupportedError:
        example = f"[[{self.listed[0]}]]" if key == "interaction_constraints" else f"{{{self.listed[0]}:1}}"
        return UnsupportedError(
            f"ranker.params.{key} {fault}. The features are {some(self.listed, 30)}. List them in data.features "
            f"in the order that you mean, or give the parameter by name, as in {example}."
        )


def _items(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [item.strip(" '\"") for item in given.strip(" []()").split(",") if item.strip()]
    return list(given) if isinstance(given, list | tuple) else [given]


class Setup(NamedTuple):
    """What decides whether a parameter acts."""

    params: Mapping[str, Any]  # ours and the user's together
    features: Features
    rounds: int

    def number(self, name: str, default: float) -> float:
        return float(self.params.get(name, default))

    def word(self, name: str, default: str = "") -> str:
        return str(self.params.get(name, default)).lower()

    def on(self, name: str) -> bool:
        return self.word(name) in ("true", "+")

    def samples(self, *shares: str) -> bool:
        return any(self.number(name, 1) < 1 for name in shares)


class Requirement(NamedTuple):
    names: str  # the parameters that have it, with spaces between
    what: str  # completes "It needs ..."
    met: Callable[[Setup], object]


@dataclass(frozen=True)
class Vocabulary:
    """Names have spaces between them, and the library's own spelling comes before its aliases: `eta/learning_rate`."""

    library: str
    accepted: str
    refused: Mapping[str, str] = field(default_factory=dict)  # names -> the cure
    needs: tuple[Requirement, ...] = ()

    def read(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters under their official names."""
        official = {alias: entry.split("/")[0] for entry in self.accepted.split() for alias in entry.split("/")}
        cures = {name: cure for names, cure in self.refused.items() for name in names.replace("/", " ").split()}
        spelled: dict[str, str] = {}
        for name in given:
            if name in cures:
                raise UnsupportedError(f"ranker.params.{name} cannot be passed to {self.library}: {cures[name]}.")
            if name not in official:
                raise UnsupportedError(
                    f"{self.library} has no parameter {name} that acts on this training. Remove it, or check its "
                    f"spelling. {suggest(name, official)}"
                )
            if (first := spelled.setdefault(official[name], name)) != name:
                raise UnsupportedError(f"ranker.params.{first} and {name} are one parameter. Keep one of them.")
        return {name: given[alias] for name, alias in spelled.items()}

    def check(self, passed: Mapping[str, Any], setup: Setup) -> None:
        for need in self.needs:
            for name in need.names.split():
                if passed.get(name) is not None and not need.met(setup):
                    raise UnsupportedError(
                        f"{self.library} would not honour ranker.params.{name}={passed[name]}. It needs {need.what}."
                    )

    def rejection(self, error: Exception) -> UnsupportedError:
        """For a value that the library itself turned down."""
        reason = str(error).strip().splitlines()[0].rstrip(" .")
        return UnsupportedError(f"{self.library} rejects a value in ranker.params: {reason}. Correct it.")


def builtin_loss(objective: Objective, library: str, losses: Collection[str], samplers: Collection[str]) -> str | None:
    """The name of the booster's own loss, if that is the objective and the booster can honour its policies."""
    if not isinstance(objective.loss, Builtin):
        return None
    loss, policies = objective.loss.loss, objective.policies
    if loss not in losses:
        raise UnsupportedError(f"{library} has no built-in loss for objective.loss={loss}.")
    fixed = {
        f"pairs={policies.pairs and policies.pairs.name}": not policies.pairs or policies.pairs.name in samplers,
        f"ties={policies.ties}": policies.ties == objective.loss.axes().get("ties"),
        "weighting=query": policies.weighting != "query",
        f"unjudged={objective.unjudged.name}": loss == "regression"
        or objective.unjudged.name in ("exclude", "negative"),
        "a gain of your own": loss != "xendcg" or policies.gain == "exponential",
    }
    for choice, honoured in fixed.items():
        if not honoured:
            raise UnsupportedError(f"{library}'s own {loss} loss cannot honour {choice}; our losses can.")
    return loss


def samples(params: dict[str, Any], names: str) -> bool:
    """Whether any parameter that this pattern finds is switched on, or is a share of the rows or the features."""
    values = (value for name, value in params.items() if re.search(names, name))
    return any(value is True or value not in (0, 1, None, "bagging") for value in values)
