"""The only importer of MLflow. The calls here load it only when made, so they can be handed to a process that has."""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from pathlib import Path

    from harness.config import TrackingConfig
    from harness.records.summary import Summary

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


class Parcel(NamedTuple):
    """What is logged with a summary."""

    study: str  # its id
    retired: Sequence[str]  # the ids of those that held its name before
    files: Mapping[str, bytes | None]  # the report's
    root: Path  # where the summary's paths start
    model_loader: str  # the source of `load_alone` of the winner's ranker, if a model ships


def open_mlflow(config: TrackingConfig) -> None:
    from harness.tracking.client import connect

    connect(config)


def log_to_mlflow(summary: Summary, parcel: Parcel, config: TrackingConfig) -> tuple[Summary, list[str]]:
    from harness.tracking.runs import log_review

    return log_review(summary, parcel, config)
