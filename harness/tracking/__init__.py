"""The only importer of MLflow."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # an outside address
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # a dead server would be retried for minutes
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
}


def set_defaults() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


if "mlflow" not in sys.modules:  # else this may be a user's program that only loads a model, whose settings are its own
    set_defaults()


@contextmanager
def switched(name: str, value: str) -> Iterator[None]:
    """One of MLflow's environment variables, for one call of ours and not for the user's own."""
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
