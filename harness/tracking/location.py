"""Where the runs are tracked, also after a project has moved. This module does not load MLflow."""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlparse
from urllib.request import url2pathname

from harness.config import TrackingConfig, plain
from harness.credentials import escaped, public
from harness.errors import ConfigError
from harness.files import portable

_SQLITE = "sqlite:///"

_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
# A store may be shared: an experiment that has only other programs' runs is not ours to change.
_OUR_ROOTS = """
    SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE 'file:%/' || ? AND (
        experiment_id NOT IN (SELECT experiment_id FROM runs)
        OR experiment_id IN (SELECT experiment_id FROM runs JOIN tags USING (run_uuid) WHERE key = 'harness.study')
    )
"""


def tracking_uri(given: str | None, root: Path, default: str) -> str:
    """The address to connect to, credentials and all. A path, from `root`, names an SQLite file or its folder."""
    ambient = os.environ.get("MLFLOW_TRACKING_URI", "")
    given = given or ambient or default
    if public(ambient) == given:  # a stored address gets its credentials back
        given = ambient
    if given.startswith(_SQLITE) and "?" not in given:
        return sqlite_uri(root / Path(unquote(given.removeprefix(_SQLITE))).expanduser())
    if "://" in given or given.startswith(("databricks", "file:")):
        return escaped(given)
    if public(given) != given:
        raise ConfigError(f"The tracking address {public(given)} has a login but no scheme. Put https:// in front.")
    place = root / Path(given).expanduser()
    is_folder = place.is_dir() or not (place.suffix or place.exists())  # as ./mlruns is to MLflow
    return sqlite_uri(place / "mlflow.db" if is_folder else place)


def to_store(config: TrackingConfig, root: Path) -> dict[str, Any]:
    """The settings as a study keeps them: a store within the project moves with it."""
    stored = plain(config)
    if stored["uri"] and (file := _plain_file(tracking_uri(stored["uri"], root, ""))):
        stored["uri"] = portable(file, root)
    return stored


def sqlite_uri(path: Path) -> str:
    return _SQLITE + quote(path.expanduser().resolve().as_posix(), safe="/:")


def sqlite_file(uri: str) -> Path | None:
    return Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])) if uri.startswith(_SQLITE) else None


def _plain_file(uri: str) -> Path | None:
    """An address with options is the user's own, and stays as it is."""
    return None if "?" in uri else sqlite_file(uri)


def for_mlflow(uri: str) -> str:
    """The address as the installed SQLAlchemy reads it: 2.1 decodes a path, and 2.0 neither does nor allows a `?`.

    So the path goes as SQLite's own kind of address. Its slashes are encoded too, as MLflow makes any folder it sees.
    """
    if (file := _plain_file(uri)) is None:
        return uri
    from sqlalchemy import URL  # slow to load

    return str(URL.create("sqlite", database=f"file:{quote(file.as_posix(), safe='')}", query={"uri": "true"}))


def artifact_folder(database: Path) -> Path:
    return database.resolve().parent / "mlflow-artifacts"


def ui_command(uri: str, port: int) -> tuple[list[str], dict[str, str]]:
    """The command and environment that serve the store to this machine alone."""
    if uri.startswith("http"):
        raise ConfigError(f"The runs are on a server that has its own UI: open {public(uri)}")
    if (file := sqlite_file(uri)) is not None:
        if not file.exists():
            raise ConfigError(f"There is no MLflow store at {file}. Run a sweep in this folder first.")
        follow_move(file, artifact_folder(file))
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    # Without `docker` on its PATH, the server does not go looking for a Docker daemon.
    environment = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        **os.environ,
        "MLFLOW_BACKEND_STORE_URI": for_mlflow(uri),  # anyone on the machine can read a command line
        "PATH": str(Path(sys.executable).parent),
    }
    return [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", *options], environment


def follow_move(database: Path, artifacts: Path) -> None:
    """Point the store at `artifacts`, unless it has moved alone and left them where they were.

    It names them by absolute paths, and MLflow has no call that changes those.
    """
    new = artifacts.as_uri()
    with closing(sqlite3.connect(database, timeout=30)) as store, store:
        tables = {name for (name,) in store.execute("SELECT name FROM sqlite_master")}
        roots = store.execute(_OUR_ROOTS, [artifacts.name]).fetchall() if "experiments" in tables else []
        for (old,) in roots:
            if old == new or (not artifacts.exists() and Path(url2pathname(urlparse(old).path)).exists()):
                continue
            for table, column in (location for location in _LOCATIONS if location[0] in tables):
                store.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": old, "new": new},
                )


def rehome_default_experiment(database: Path) -> None:
    """In a copy of an empty store, MLflow's own experiment gets the place that MLflow would have given it here."""
    with closing(sqlite3.connect(database)) as store, store:
        store.execute("UPDATE experiments SET artifact_location = ?", [(Path.cwd() / "mlruns" / "0").as_posix()])
