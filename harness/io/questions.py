"""What only the user can say about the input. Reading goes on past a question, so that all of them come at once."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import yaml

from harness.config import DataConfig, stated_keys
from harness.errors import DataError, HarnessError

_SHOWN_VALUES, _SHOWN_LETTERS = 4, 30


class Answer(NamedTuple):
    key: str
    value: Any
    meaning: str  # completes "if ..."


class Question(NamedTuple):
    text: str
    answers: Sequence[Answer]

    def __str__(self) -> str:
        return "\n".join([self.text, *(f"    {override(a.key, a.value)}  if {a.meaning}" for a in self.answers)])


@dataclass
class Inquiry:
    """What came of reading some inputs."""

    understood: dict[str, Any] = field(default_factory=dict)  # as the keys that would state it
    questions: list[Question] = field(default_factory=list)

    def error(self) -> DataError:
        if len(self.questions) == 1:
            return DataError(f"{self.questions[0]}\nAdd the key that fits.")
        numbered = "\n".join(f"{number}. {each}" for number, each in enumerate(self.questions, start=1))
        return DataError(
            f"The input raises {len(self.questions)} questions.\n{numbered}\nAdd the keys that fit. To keep them, have "
            "`check` write them with out=layout.yaml, and pass that file as data.layout."
        )

    def as_layout(self, config: DataConfig) -> str:
        """The file that `data.layout` takes."""
        stated = stated_keys(config, "data.")
        sections = {
            "# As you stated it.": stated,
            "# As it was understood. Mend any that is wrong; `none` says that no column has the role.": {
                key: value for key, value in self.understood.items() if key not in stated
            },
        }
        lines = ["# How to read the data. Use it with data.layout=FILE. Keys on the command line win over these."]
        for heading, keys in sections.items():
            lines += ["", heading, *(_line(key, value) for key, value in keys.items())] if keys else []
        for question in self.questions:
            lines += ["", _comment(f"Open question: {question.text}"), "# Remove the # from the line that fits."]
            lines += [f"# {_line(a.key, a.value)}  {_comment(f'if {a.meaning}')}" for a in question.answers]
        return "\n".join([*lines, ""])


_current: ContextVar[Inquiry | None] = ContextVar("inquiry", default=None)


@contextmanager
def inquiring(inquiry: Inquiry | None = None) -> Iterator[None]:
    """The questions that are asked meanwhile are raised together at the end, by the outermost of these."""
    if _current.get():
        yield
        return
    token = _current.set(inquiry := inquiry or Inquiry())
    try:
        yield
    except HarnessError:
        if not inquiry.questions:  # else it may come only of a reading that was tried in place of an answer
            raise
    finally:
        _current.reset(token)
    if inquiry.questions:
        raise inquiry.error()


def ask(text: str, *answers: Answer) -> None:
    """The caller goes on with any reading, and its result is never used."""
    with inquiring():
        inquiry = _current.get()
        assert inquiry is not None
        if answers not in [question.answers for question in inquiry.questions]:
            inquiry.questions.append(Question(text, answers))


def is_open(key: str) -> bool:
    """Whether a question that this key answers has been asked. Any that follows from it would be idle."""
    inquiry = _current.get()
    return bool(inquiry and any(answer.key == key for each in inquiry.questions for answer in each.answers))


def understand(key: str, value: Any) -> None:
    if (inquiry := _current.get()) and not is_open(key):
        inquiry.understood[key] = value


def with_values(cells: pd.Series) -> str:
    """A column's name and a few of its values."""
    values = cells.dropna().head(1000).drop_duplicates().head(_SHOWN_VALUES)
    shown = (f"{value:g}" if isinstance(value, float) else " ".join(str(value).split()) for value in values)
    return f"{cells.name!r} ({', '.join(value[:_SHOWN_LETTERS] for value in shown)})"


def override(key: str, value: Any) -> str:
    """As it must be typed in a shell."""

    def typed(item: Any) -> str:
        if isinstance(item, list | tuple):
            return f"[{','.join(map(typed, item))}]"
        if isinstance(item, dict):
            return "{" + ",".join(f"{name}:{typed(each)}" for name, each in item.items()) + "}"
        if isinstance(item, str) and re.fullmatch(r"[\w.+-]+", item, re.ASCII):
            return item
        return f"{item:g}" if isinstance(item, float) else json.dumps(item, ensure_ascii=False)

    whole = f"{key}={typed(value)}"
    return shlex.quote(whole) if re.search(r'["{]', whole) else whole


def read_layout(path: Path) -> dict[str, Any]:
    """Its `data.*` keys, whether they are written with dots or nested."""
    try:
        written = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise DataError(f"data.layout={path} cannot be read: {' '.join(str(error).split())}") from None
    if not isinstance(written, dict):
        raise DataError(f"data.layout={path} must hold keys, as in `data.columns.label: grade`.")
    keys = {
        f"data.{str(key).removeprefix('data.')}": v for key, v in ((written.pop("data", None) or {}) | written).items()
    }
    for group in ("data.columns", "data.pool", "data.candidates", "data.simulator"):
        if isinstance(keys.get(group), dict):
            keys |= {f"{group}.{name}": value for name, value in keys.pop(group).items()}
    return keys


def _line(key: str, value: Any) -> str:
    return f"{key}: {json.dumps(value, ensure_ascii=False)}"


def _comment(text: str) -> str:
    return "# " + " ".join(text.split())
