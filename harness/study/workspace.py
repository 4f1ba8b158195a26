"""Where everything is kept."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from harness.config import TrackingConfig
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
                name = f"{stamp}_{uuid.uuid4().hex[:4]}"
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
