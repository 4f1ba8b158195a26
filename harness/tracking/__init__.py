"""The only importer of MLflow. The defaults below must be in place before it loads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

for _name, _value in {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # an outside address
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # a dead server would be retried for minutes
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
}.items():
    os.environ.setdefault(_name, _value)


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
