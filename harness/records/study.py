"""The record of a study: everything that was tried under one name and may be ranked together."""

import json
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.config import AXES, Config, flatten, parse, plain
from harness.credentials import hide, public_command
from harness.files import read_versioned, write_json
from harness.records import migrations
from harness.records.summary import EarlierReview

FORMAT = 1


@dataclass(frozen=True)
class AskedCell:
    """One cell as it was asked for. Equivalent ones name the same run."""

    choices: dict[str, str]
    run: str | None
    label: str = ""
    skipped: str | None = None  # the reason

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", hide(self.label))


@dataclass
class History:
    """How the runs of a review came about."""

    name: str = "comparison"
    commands: list[str] = field(default_factory=list)
    requests: list[AskedCell] = field(default_factory=list)
    before_judgments: EarlierReview | None = None
    from_frame: bool = False  # the data was a DataFrame, so there is no file to read again
    cautions: list[str] = field(default_factory=list)  # about judgments that could not be kept, until others are added

    def note_command(self, command: str) -> None:
        command = public_command(command)
        self.commands = [*(earlier for earlier in self.commands if earlier != command), command]


@dataclass(kw_only=True)
class StudyRecord(History):
    key: str  # covers the data, the split, the stopping rule and the training code
    data: str  # the snapshot's fingerprint
    config: dict[str, Any] = field(default_factory=dict)  # what its cells share
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    invocation: str = ""  # of the command that last added to it
    others: list[str] = field(default_factory=list)  # baselines and imported runs
    judgments: str | None = None  # the file that holds all that were added since the snapshot
    model_labels: str | None = None  # likewise
    inputs: list[str] = field(default_factory=list)  # the user's files, folders and globs that it has read
    written: dict[str, str] = field(default_factory=dict)  # the digest of each file of its report, as it wrote it

    def write(self, path: Path) -> None:
        write_json(path, {"format": FORMAT, **plain(self)})

    @classmethod
    def read(cls, path: Path) -> "StudyRecord":
        return parse(cls, migrations.study(read_versioned(path, FORMAT)[1]), f"{path}: ")


def spell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "+".join(map(spell, value))
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value)


def choices_of(config: Config) -> dict[str, str]:
    """The training choices as they were asked for, under the keys that a user types."""
    flat = {key.removesuffix(".name").replace(".settings", ""): value for key, value in flatten(plain(config)).items()}
    chosen = {key: value for key, value in flat.items() if key.startswith(AXES) and key != "objective.target"}
    return {key: spell(value) for key, value in chosen.items() if value is not None or key == "ranker.patience"}
