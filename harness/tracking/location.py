"""Where the runs are tracked. This module does not load MLflow."""

import os
import sys
from pathlib import Path
from urllib.parse import quote, unquote

from harness.config import TrackingConfig
from harness.errors import ConfigError
from harness.files import OUTPUTS

_SQLITE = "sqlite:///"


def tracking_uri(config: TrackingConfig) -> str:
    """A plain path names an SQLite file."""
    given = config.uri or os.environ.get("MLFLOW_TRACKING_URI") or str(OUTPUTS / "mlflow.db")
    if given.startswith(_SQLITE) and "?" not in given:
        return sqlite_uri(Path(unquote(given.removeprefix(_SQLITE))))
    return given if "://" in given or given.startswith(("databricks", "file:")) else sqlite_uri(Path(given))


def sqlite_uri(path: Path) -> str:
    return _SQLITE + quote(path.expanduser().resolve().as_posix(), safe="/:")


def sqlite_file(uri: str) -> Path | None:
    return Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])) if uri.startswith(_SQLITE) else None


def ui_command(config: TrackingConfig, port: int) -> tuple[list[str], dict[str, str]]:
    """The command and environment that serve the store to this machine alone."""
    uri = tracking_uri(config)
    if uri.startswith("http"):
        raise ConfigError(f"The runs are on a server that has its own UI: open {uri}")
    if (file := sqlite_file(uri)) is not None and not file.exists():
        raise ConfigError(f"There is no MLflow store at {file}. Run a sweep in this folder first.")
    options = ["--backend-store-uri", uri, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    # Without `docker` on its PATH, the server does not go looking for a Docker daemon.
    environment = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        **os.environ,
        "PATH": str(Path(sys.executable).parent),
    }
    return [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", *options], environment
