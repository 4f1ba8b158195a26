"""A study is everything tried under one name that may be ranked together."""

import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from harness.config import parse
from harness.credentials import hide, public_command
from harness.errors import ConfigError, suggest
from harness.files import OUTPUTS, REPORTS, read_versioned, write_json
from harness.records.run import StoredRun

FORMAT = 1
SWEEPS = OUTPUTS / "sweeps"


@dataclass(frozen=True)
class Request:
    """One configuration as it was asked for. Equivalent ones name the same run."""

    choices: dict[str, str]
    run: str | None
    label: str = ""
    skipped: str | None = None  # the reason

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", hide(self.label))


@dataclass
class Study:
    name: str
    key: str  # covers the data, the split, the stopping rule and the code
    data: str  # the snapshot's fingerprint
    config: dict[str, Any]  # what its cells share
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    invocation: str = ""  # of the command that last added to it
    commands: list[str] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # baselines and imported runs
    judgments: str | None = None  # the file that holds all that were added since the snapshot
    before_judgments: dict[str, Any] | None = None
    inputs: list[str] = field(default_factory=list)  # the user's files, folders and globs that it has read
    written: dict[str, str] = field(default_factory=dict)  # the digest of each file of its report, as it wrote it

    def __post_init__(self) -> None:
        self.commands = list(map(public_command, self.commands))  # release 0.1.0 stored them as typed

    @property
    def folder(self) -> Path:
        return SWEEPS / self.name

    @property
    def report_folder(self) -> Path:
        return REPORTS / self.name

    def run_folder(self, run_id: str) -> Path:
        return self.folder / "runs" / run_id

    def run(self, run_id: str) -> StoredRun | None:
        return StoredRun.find(self.run_folder(run_id))

    def runs(self) -> list[StoredRun]:
        """Those that have finished or failed."""
        ids = dict.fromkeys([*self.others, *(request.run for request in self.requests if request.run)])
        return [run for run in map(self.run, ids) if run]

    def save(self) -> None:
        write_json(self.folder / "study.json", {"format": FORMAT, **asdict(self)})

    def note_command(self, command: str) -> None:
        command = public_command(command)
        self.commands = [*(earlier for earlier in self.commands if earlier != command), command]

    def retire(self) -> Path:
        """Keep the study and its report aside, as its name passes to another. Its runs stay where they are."""
        shelf = self.folder / "earlier" / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.id[:6]}"
        write_json(shelf / "study.json", {"format": FORMAT, **asdict(self)})
        if self.report_folder.exists():
            shutil.move(self.report_folder, shelf / "report")
        return shelf

    def retired(self) -> list["Study"]:
        """The others that have held its name."""
        return [study for study in self._shelved(self.name) if study.id != self.id]

    @classmethod
    def _shelved(cls, name: str) -> Iterator["Study"]:
        return map(cls._read, sorted((SWEEPS / name).glob("earlier/*/study.json"), reverse=True))

    @classmethod
    def resume(cls, name: str, key: str, data: str, tell: Callable[[str], None]) -> "Study":
        """The study that has this name and key: the current one, a retired one, or a new one."""
        current = cls.find(name)
        if current and current.key == key:
            return current
        study = next((study for study in cls._shelved(name) if study.key == key), cls(name, key, data, {}))
        if current:
            shelf = current.retire()
            tell(f"{name} starts anew: its data, split, metric or code changed. The old is in {shelf}.")
            if current.data == data:
                study.judgments, study.inputs = current.judgments, current.inputs
            elif current.judgments:
                tell(f"Judgments added to it do not carry over. Pass them again: report {name} judgments=FILE")
        return study

    @classmethod
    def find(cls, name: str) -> "Study | None":
        path = SWEEPS / name / "study.json"
        return cls._read(path) if path.is_file() else None

    @classmethod
    def _read(cls, path: Path) -> "Study":
        return parse(cls, read_versioned(path, FORMAT))

    @classmethod
    def open(cls, name: str) -> "Study":
        if (study := cls.find(name)) is None:
            known = sorted(path.parent.name for path in SWEEPS.glob("*/study.json"))
            hint = suggest(name, known) if known else "Run this in the folder where the sweep ran."
            raise ConfigError(f"No sweep is named {name!r} in {SWEEPS}. {hint}")
        return study


def fresh_name() -> str:
    """A name from the time, claimed so that a sweep starting in the same second gets another."""
    SWEEPS.mkdir(parents=True, exist_ok=True)
    name = stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    while True:
        try:
            (SWEEPS / name).mkdir()
        except FileExistsError:
            name = f"{stamp}_{uuid.uuid4().hex[:4]}"
        else:
            return name


@contextmanager
def owning(name: str) -> Iterator[None]:
    """One command at a time works on a name. A second waits its turn, and then reuses the first one's runs."""
    (SWEEPS / name).mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(SWEEPS / name / ".owner"):
            yield
    finally:
        if not any((SWEEPS / name).glob("[!.]*")):  # refused before anything was stored
            shutil.rmtree(SWEEPS / name, ignore_errors=True)
