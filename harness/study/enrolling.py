"""Which study a command adds to, and which of that study's earlier runs still stand."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from harness.config import Config, parse, plain
from harness.data.dataset import Dataset
from harness.data.hashing import pair_keys
from harness.errors import ConfigError
from harness.records.run import RunRecord
from harness.records.study import AskedCell, StudyRecord
from harness.study.study import Invocation, Study
from harness.training.cell import resolve


def enrol(invocation: Invocation, config: Config, key: str, data: Dataset, requests: Sequence[AskedCell]) -> Study:
    """Add to the study of this name and key."""
    study = _resume(invocation, key, data)
    every = [*still_standing(study, invocation, config, data), *requests]
    study.record.requests = list({repr((request.choices, request.run)): request for request in every}.values())
    study.record.config, study.record.invocation = plain(config.shared()), invocation.id
    study.record.note_command(invocation.command)
    return study


def still_standing(study: Study, invocation: Invocation, config: Config, data: Dataset) -> list[AskedCell]:
    """Forget what an earlier command skipped or failed at, trained on a leak, or trained with a loss since edited."""
    if study.record.invocation == invocation.id:
        return study.record.requests
    leaks = set(data.schema.distrusted(config.data.trusted))

    def stands(record: RunRecord) -> bool:
        return record.status == "ok" and leaks.isdisjoint(record.features) and not _is_superseded(record, data)

    return [request for request in study.record.requests if (run := study.run(request.run)) and stands(run.record)]


def _resume(invocation: Invocation, key: str, data: Dataset) -> Study:
    """The current study if it has this key, else a retired one that has, else a new one."""
    workspace, name = invocation.workspace, invocation.name
    current = Study.find(workspace, name)
    if current and current.record.key == key:
        return current
    study = Study(workspace, StudyRecord(name, key=key, data=data.fingerprint))
    study = next((Study(workspace, record) for record in study.retired() if record.key == key), study)
    if current:
        shelf = current.retire()
        invocation.notices.append(
            f"{name} starts anew: its data, split, metric or code changed. The old is in {shelf}."
        )
        if _has_same_labels(current, data):
            study.record.judgments, study.record.inputs = current.record.judgments, current.record.inputs
            study.record.model_labels = current.record.model_labels
        elif current.record.judgments or current.record.model_labels:
            key = "judgments" if current.record.judgments else "data.model_labels"
            invocation.notices.append(
                f"Judgments added to it do not carry over. Pass them again: report {name} {key}=FILE"
            )
    return study


def _has_same_labels(study: Study, data: Dataset) -> bool:
    """Added judgments still hold if only the features have changed."""
    if study.record.data == data.fingerprint or not (study.record.judgments or study.record.model_labels):
        return study.record.data == data.fingerprint
    with suppress(FileNotFoundError):
        old = Dataset.open(study.workspace.snapshots / study.record.data)
        same_pairs = np.array_equal(pair_keys(old.rows), pair_keys(data.rows))
        return same_pairs and np.array_equal(old.labels, data.labels, equal_nan=True)
    return False


def _is_superseded(record: RunRecord, data: Dataset) -> bool:
    config = parse(Config, record.config)
    try:
        return bool(config.objective.target) and resolve(config, data).id != record.id
    except ConfigError:  # the loss is gone, so the run could not ship
        return True
