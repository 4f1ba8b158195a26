"""A cell's features, and parameters that refer to them by place or by name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.data.columns import select_features
from harness.data.dataset import Dataset
from harness.errors import UnsupportedError, some, suggest
from harness.io.column_names import find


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
