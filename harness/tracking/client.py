"""Opening the MLflow store, safely beside other processes that do the same."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient, __version__
from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from harness.config import TrackingConfig
from harness.errors import ConfigError
from harness.files import PACKAGE, staged, write_bytes
from harness.tracking import set_defaults, switched
from harness.tracking.location import (
    artifact_folder,
    follow_move,
    for_mlflow,
    rehome_default_experiment,
    sqlite_file,
    sqlite_uri,
)

EMPTY_STORE = PACKAGE / "tracking" / "__pycache__" / f"empty-mlflow-{__version__}.db"
_FORBIDDEN = re.compile("PERMISSION_DENIED|error code 403|403 Client Error")  # as JSON, as text, and for an artifact


def connect(config: TrackingConfig) -> tuple[MlflowClient, str]:
    """A client and the experiment's id. `config.uri` is the whole address."""
    set_defaults()
    uri = str(config.uri)
    if (file := sqlite_file(uri)) is not None:
        _create_once(file)
        follow_move(file, artifact_folder(file))
    client = MlflowClient(for_mlflow(uri))
    artifacts = artifact_folder(file).as_uri() if file else None
    experiment = client.get_experiment_by_name(config.experiment)
    if experiment is None:
        try:
            with writing(config):
                return client, client.create_experiment(
                    config.experiment, artifacts, {"mlflow.experimentKind": "custom_model_development"}
                )
        except MlflowException:  # another sweep may have been first
            if (experiment := client.get_experiment_by_name(config.experiment)) is None:
                raise
    if experiment.lifecycle_stage == "deleted":  # it keeps its name
        raise ConfigError(f"The experiment {config.experiment} was deleted. Restore it, or set tracking.experiment.")
    return client, experiment.experiment_id


@contextmanager
def writing(config: TrackingConfig) -> Iterator[None]:
    """For calls that follow a read. The login was good for that, so what a refusal lacks is a permission."""
    try:
        yield
    except (MlflowException, OSError) as error:
        if not _FORBIDDEN.search(str(error)):
            raise
        raise ConfigError(
            f"This account may read MLflow, but not write to the experiment {config.experiment}. "
            "Ask for that permission, or set tracking.experiment."
        ) from None


def server_version(client: MlflowClient) -> str:
    answer = http_request(get_default_host_creds(client.tracking_uri), "/version", "GET", raise_on_status=False)
    return str(answer.text).strip() if answer.ok else "unknown"


def _create_once(file: Path) -> None:
    """Creation is many migrations: two at once crash, and a killed one leaves a file that will not open.

    They also take seconds, so their result is kept beside the compiled code, and later stores start as a copy.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name(f".{file.name}.lock")):
        if file.exists():
            return
        with staged(file) as draft:
            if EMPTY_STORE.is_file():
                draft.write_bytes(EMPTY_STORE.read_bytes())
                rehome_default_experiment(draft)
                return
            # Without a pool, no connection holds the draft open while it is renamed.
            with switched("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool"):
                MlflowClient(for_mlflow(sqlite_uri(draft))).search_experiments(max_results=1)
            with suppress(OSError):  # the package may be read-only
                write_bytes(EMPTY_STORE, draft.read_bytes())
