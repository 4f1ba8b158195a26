"""A study's record together with its folders, and the command that is at work on it."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from uuid import uuid4

from harness.config import Config, parse
from harness.errors import ConfigError, suggest
from harness.records.run import StoredRun
from harness.records.study import StudyRecord
from harness.study.workspace import Workspace


@dataclass(frozen=True)
class Invocation:
    """One command or call. Hydra's own launchers and sweepers may hand it its cells one at a time."""

    workspace: Workspace
    name: str
    command: str
    id: str = field(default_factory=lambda: uuid4().hex)
    notices: list[str] = field(default_factory=list)  # for the user, at the end


@dataclass(frozen=True)
class Study:
    workspace: Workspace
    record: StudyRecord

    @classmethod
    def find(cls, workspace: Workspace, name: str) -> Self | None:
        path = workspace.sweeps / name / "study.json"
        return cls(workspace, StudyRecord.read(path)) if path.is_file() else None

    @classmethod
    def open(cls, workspace: Workspace, name: str) -> Self:
        if (study := cls.find(workspace, name)) is None:
            known = sorted(path.parent.name for path in workspace.sweeps.glob("*/study.json"))
            hint = suggest(name, known) if known else "Run this in the folder where the sweep ran."
            raise ConfigError(f"No sweep is named {name!r} in {workspace.sweeps}. {hint}")
        return study

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def config(self) -> Config:
        """What its cells share."""
        return parse(Config, self.record.config)

    @property
    def folder(self) -> Path:
        return self.workspace.sweeps / self.name

    @property
    def report_folder(self) -> Path:
        return self.workspace.reports / self.name

    def run_folder(self, run_id: str) -> Path:
        return self.folder / "runs" / run_id

    def run(self, run_id: str | None) -> StoredRun | None:
        return StoredRun.find(self.run_folder(run_id)) if run_id else None

    def runs(self) -> list[StoredRun]:
        """Those that have finished or failed."""
        ids = dict.fromkeys([*self.record.others, *(request.run for request in self.record.requests)])
        return [run for run in map(self.run, ids) if run]

    def save(self) -> None:
        self.record.write(self.folder / "study.json")

    def retire(self) -> Path:
        """Keep the study and its report aside, as its name passes to another. Its runs stay where they are."""
        shelf = self.folder / "earlier" / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.record.id[:6]}"
        self.record.write(shelf / "study.json")
        if self.report_folder.exists():
            shutil.move(self.report_folder, shelf / "report")
        return shelf

    def retired(self) -> Iterator[StudyRecord]:
        """The others that have held its name, the latest first."""
        shelved = map(StudyRecord.read, sorted(self.folder.glob("earlier/*/study.json"), reverse=True))
        return (record for record in shelved if record.id != self.record.id)
