"""The errors that a user can cure. Each message names the cause and the cure."""

from collections.abc import Iterable
from difflib import get_close_matches

from harness.credentials import hide


class HarnessError(ValueError):
    """Bad input or configuration: shown as one message, without a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(hide(message))


class ConfigError(HarnessError):
    """A key or a value that does not exist, or settings that contradict each other."""


class DataError(HarnessError):
    """Input that cannot be read, or that could be read in more than one way."""


class UnsupportedError(ConfigError):
    """Settings that cannot be honoured together. A sweep skips the cell; a single run refuses."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: its likely spelling, or else the choices."""
    names = list(known)
    if close := get_close_matches(word, names, n=1, cutoff=0.7):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {some(names, 20)}." if names else "Check its spelling."


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def count(number: int, noun: str) -> str:
    """A number with its noun: 1 query, 2 queries."""
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def quoted(name: object) -> str:
    """A name within a sentence that may be rendered as Markdown or HTML."""
    return "`" + str(name).replace("`", "'") + "`"
