"""The user's `ranker.params`: each takes effect, or is refused before training.

Both boosters accept many parameters that they then ignore, so each lists those that act, and when.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.errors import UnsupportedError, suggest
from harness.rankers.features import Features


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


class Need(NamedTuple):
    names: str  # the parameters that have it, with spaces between
    what: str  # completes "It needs ..."
    met: Callable[[Setup], object]


@dataclass(frozen=True)
class Vocabulary:
    """Names have spaces between them, and the library's own spelling comes before its aliases: `eta/learning_rate`."""

    library: str
    accepted: str
    refused: Mapping[str, str] = field(default_factory=dict)  # names -> the cure
    needs: tuple[Need, ...] = ()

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
