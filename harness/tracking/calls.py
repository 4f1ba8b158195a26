"""The calls that a study makes. This module does not load MLflow, so they can be handed to a process that has."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.config import TrackingConfig
from harness.records.summary import Summary


def open_store(config: TrackingConfig) -> None:
    from harness.tracking.store import connect

    connect(config)


def log(
    summary: Summary, files: Mapping[str, bytes | None], ids: Sequence[str], config: TrackingConfig, root: Path
) -> tuple[Summary, list[str]]:
    """`ids` are the study's, and then those of the studies that held its name before."""
    from harness.tracking.logging import Lineage, log_review

    return log_review(summary, files, Lineage(ids[0], ids[1:]), config, root)
