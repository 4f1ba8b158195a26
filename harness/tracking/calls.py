"""The calls that a study makes. This module does not load MLflow, so they can be handed to a process that has."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.config import TrackingConfig
from harness.records.summary import Summary


class Parcel(NamedTuple):
    """What is logged with a summary."""

    study: str  # its id
    retired: Sequence[str]  # the ids of those that held its name before
    files: Mapping[str, bytes | None]  # the report's
    root: Path  # where the summary's paths start
    model_loader: str  # the source of `load_alone` of the winner's ranker, if a model ships


def open_store(config: TrackingConfig) -> None:
    from harness.tracking.store import connect

    connect(config)


def log(summary: Summary, parcel: Parcel, config: TrackingConfig) -> tuple[Summary, list[str]]:
    from harness.tracking.logging import log_review

    return log_review(summary, parcel, config)
