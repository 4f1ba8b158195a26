"""An SQLite store names its artifacts by absolute paths. After a move or a copy, they must follow it.

MLflow has no call that changes them, so this module speaks SQL. It does not load MLflow.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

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


def follow_move(database: Path, artifacts: Path) -> None:
    """Point the store at `artifacts`, unless it has moved alone and left them where they were."""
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
