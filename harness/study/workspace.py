"""Where everything is kept."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from uuid import uuid4

import pandas as pd
from filelock import FileLock

from harness.config import Config, TrackingConfig, parse
from harness.data.hashing import pair_keys
from harness.data.rounds import Rounds
from harness.errors import ConfigError, suggest
from harness.files import digest, staged
from harness.records import migrations
from harness.records.run import RunRecord, StoredRun
from harness.records.study import StudyRecord
from harness.tracking.location import tracking_uri


@dataclass(frozen=True)
class Workspace:
    """A folder with `reports/`, which is fit to commit, and `outputs/`. What is stored names paths from its root."""

    root: Path = Path()

    @property
    def outputs(self) -> Path:
        return self.root / "outputs"

    @property
    def sweeps(self) -> Path:
        return self.outputs / "sweeps"

    @property
    def snapshots(self) -> Path:
        return self.outputs / "data"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def tracking(self, config: TrackingConfig) -> TrackingConfig:
        """With the address to connect to, wherever it was set."""
        return replace(config, uri=tracking_uri(config.uri, self.root, default="outputs/mlflow.db"))

    def fresh_name(self) -> str:
        """A name from the time, claimed so that a sweep starting in the same second gets another."""
        self.sweeps.mkdir(parents=True, exist_ok=True)
        name = stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
        while True:
            try:
                (self.sweeps / name).mkdir()
            except FileExistsError:
                name = f"{stamp}_{uuid4().hex[:4]}"
            else:
                return name

    @contextmanager
    def owning(self, name: str) -> Iterator[None]:
        """One command at a time works on a name. A second waits its turn, and then reuses the first one's runs."""
        folder = self.sweeps / name
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(folder / ".owner"):
                yield
        finally:
            if not any(folder.glob("[!.]*")):  # refused before anything was stored
                shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class StudyFolder:
    """A study's record, and where its files are."""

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
    def path(self) -> Path:
        return self.workspace.sweeps / self.name

    @property
    def report_folder(self) -> Path:
        return self.workspace.reports / self.name

    def run_folder(self, run_id: str) -> Path:
        return self.path / "runs" / run_id

    def run(self, run_id: str | None) -> StoredRun | None:
        return StoredRun.find(self.run_folder(run_id)) if run_id else None

    def stored(self, record: RunRecord) -> StoredRun:
        return StoredRun(record, self.run_folder(record.id))

    def runs(self) -> list[StoredRun]:
        """Those that have finished or failed."""
        ids = dict.fromkeys([*self.record.others, *(request.run for request in self.record.requests)])
        return [run for run in map(self.run, ids) if run]

    def save(self) -> None:
        self.record.write(self.path / "study.json")

    def keep_table(self, name: str, table: pd.DataFrame) -> None:
        with staged(self.path / name) as draft:
            table.to_parquet(draft, index=False)

    def rounds(self) -> Rounds:
        """The judgments and model labels that were added."""
        rounds, record = Rounds(), self.record
        if record.judgments:
            rounds = Rounds(migrations.judgments(pd.read_parquet(self.path / record.judgments)))
        if record.model_labels:
            rounds = replace(rounds, model_labels=pd.read_parquet(self.path / record.model_labels))
        return rounds

    def keep_rounds(self, rounds: Rounds) -> None:
        """Each file's name is the same for the same content."""

        def kept(table: pd.DataFrame, *content: pd.Series) -> str | None:
            if not len(table):
                return None
            name = f"judgments/{digest(sorted(zip(pair_keys(table).tolist(), *content, strict=True)))}.parquet"
            self.keep_table(name, table)
            return name

        table, labels = rounds.table, rounds.model_labels
        self.record.judgments = kept(table, table["label"], table["probability"].fillna(0))
        self.record.model_labels = kept(labels, labels["judge"], labels["label"])

    def keep_list(self, listed: pd.DataFrame) -> None:
        """So that its rows, and the chances that they had, are known when they come back."""
        if len(listed):
            self.keep_table(f"lists/{listed['item'].iloc[0][1:].partition('-')[0]}.parquet", listed)

    def lists(self) -> list[pd.DataFrame]:
        files = sorted(self.path.glob("lists/[!.]*.parquet"), key=lambda file: file.stat().st_mtime)
        return list(map(pd.read_parquet, files))

    def retire(self) -> Path:
        """Keep the study and its report aside, as its name passes to another. Its runs stay where they are."""
        shelf = self.path / "earlier" / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.record.id[:6]}"
        self.record.write(shelf / "study.json")
        if self.report_folder.exists():
            shutil.move(self.report_folder, shelf / "report")
        return shelf

    def retired(self) -> Iterator[StudyRecord]:
        """The others that have held its name, the latest first."""
        shelved = map(StudyRecord.read, sorted(self.path.glob("earlier/*/study.json"), reverse=True))
        return (record for record in shelved if record.id != self.record.id)
