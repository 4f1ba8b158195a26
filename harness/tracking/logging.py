"""A study as MLflow runs: a parent, and a child for each run. Logging again changes only what differs."""

import json
import math
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from harness.config import TrackingConfig
from harness.files import digest
from harness.records.summary import SUMMARY, DataFacts, Summary
from harness.tracking.description import describe
from harness.tracking.entries import LEAD, Entry, key_for, run_entry, sweep_entry
from harness.tracking.model import offer_model, withdraw_model
from harness.tracking.store import connect

_STUDY, _RUN, _LOGGED, _METRICS = "harness.study", "harness.run", "harness.logged", "harness.metrics"


class Lineage(NamedTuple):
    study: str  # its id
    retired: Sequence[str]  # the ids of those that held its name before


def log_review(
    summary: Summary, files: Mapping[str, bytes | None], lineage: Lineage, config: TrackingConfig, root: Path
) -> Summary:
    """`files` are the report's, and the model's path starts at `root`. Returns the summary with MLflow's ids."""
    client, experiment = connect(config)
    found = list(_search(client, experiment, lineage.study))
    known = {run.data.tags.get(_RUN): run for run in found}

    def find_or_create(key: str, name: str, tags: dict[str, str]) -> Run:
        own = {_STUDY: lineage.study, _RUN: key, **tags}
        return known.get(key) or client.create_run(experiment, run_name=name, tags=own)

    parent, ids = find_or_create("parent", summary.name, {}), {}
    for run in summary.runs:
        child = find_or_create(run.id, run.name, {"mlflow.parentRunId": parent.info.run_id})
        ids[run.id] = child.info.run_id
        _update(client, child, run_entry(summary, run, parent.info.run_id), summary.data)
        if run is summary.winner and summary.model:
            address = offer_model(client, child, root / summary.model.path)
            summary = replace(summary, model=replace(summary.model, mlflow_uri=address))
        else:
            withdraw_model(client, child)
    for gone in (run for run in found if run.info.run_id not in (parent.info.run_id, *ids.values())):
        _supersede(client, gone)
    for earlier in lineage.retired:
        for former in _search(client, experiment, earlier, " AND tags.role = 'winner'"):
            client.set_tag(former.info.run_id, "role", "superseded")  # its figures still hold under its own parent
            withdraw_model(client, former)
    summary = replace(summary.with_run_fields("mlflow_run_id", ids), mlflow_run_id=parent.info.run_id)
    describe(client, parent, summary.headline)
    _upload(client, parent, {**files, SUMMARY: summary.to_json()})
    _update(client, parent, sweep_entry(summary), summary.data)
    return summary


def _search(client: MlflowClient, experiment: str, study: str, condition: str = "") -> Iterator[Run]:
    token = None
    while True:
        page = client.search_runs([experiment], f"tags.`{_STUDY}` = '{study}'{condition}", page_token=token)
        yield from page
        if not (token := page.token):
            return


def _upload(client: MlflowClient, run: Run, files: Mapping[str, bytes | None]) -> None:
    """From memory, as the report's folder may hold files and notes of the user's."""
    # The client's own calls cannot delete, and would remember where the artifacts were before a move.
    artifacts = get_artifact_repository(run.info.artifact_uri, tracking_uri=client.tracking_uri)
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            if content is not None:
                Path(scratch, name).write_bytes(content)
        artifacts.log_artifacts(scratch)
    with suppress(MlflowException, NotImplementedError):  # not every store lets us delete
        for artifact in artifacts.list_artifacts():
            if artifact.path in files and files[artifact.path] is None:
                artifacts.delete_artifacts(artifact.path)


def _supersede(client: MlflowClient, run: Run) -> None:
    """A run that has left the study keeps its own figures, and loses its standing."""
    if run.data.tags.get("role") == "superseded":
        return
    step, now = _last_logged(run)[0] + 1, int(time.time() * 1000)
    tags = {key: "" for key in ("verdict", "flags", "winner", "model") if key in run.data.tags}
    tags |= {"role": "superseded", _LOGGED: f"{step}:superseded"}
    withdraw_model(client, run)
    client.log_batch(
        run.info.run_id,
        metrics=[Metric(name, math.nan, now, step) for name in LEAD if name in run.data.metrics],
        tags=[RunTag(key, value) for key, value in tags.items()],
    )


def _last_logged(run: Run) -> tuple[int, str]:
    """The step, and the digest of what was logged at it."""
    step, _, mark = run.data.tags.get(_LOGGED, "-1:").partition(":")
    return int(step), mark


def _update(client: MlflowClient, run: Run, entry: Entry, data: DataFacts) -> None:
    """The mark of completion goes last. A run shows a metric's highest step, so each rescoring takes the next."""
    values = {key_for(name): value for name, value in entry.metrics.items() if value is not None}
    tags = entry.tags | {_METRICS: ",".join(values)}
    mark, run_id, (step, logged) = digest(values, tags), run.info.run_id, _last_logged(run)
    if logged == mark and run.data.tags.get("role") == tags.get("role"):
        return
    # A metric cannot be deleted, so one that this review lacks becomes NaN.
    ours = {*LEAD, *run.data.tags.get(_METRICS, "").split(",")} & set(run.data.metrics)
    points = [(name, value, step + 1) for name, value in (dict.fromkeys(ours, math.nan) | values).items()]
    points += [] if "valid_loss" in run.data.metrics else entry.curves
    now = int(time.time() * 1000)
    news = [
        Param(key_for(key), str(value)[:6000])
        for key, value in entry.params.items()
        if key_for(key) not in run.data.params
    ]
    client.log_batch(
        run_id,
        metrics=[Metric(name, value, now, at) for name, value, at in points],
        params=news,
        tags=[RunTag(key, value[:5000]) for key, value in tags.items()],
    )
    if not logged:
        source, profile = data.source or "built-in", json.dumps({"num_rows": data.rows, "queries": data.queries})
        dataset = Dataset(
            Path(source).name or "data", data.fingerprint, "local", json.dumps({"uri": source}), profile=profile
        )
        client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "evaluation")])])
    client.set_terminated(run_id, "FAILED" if entry.failed else "FINISHED")
    client.set_tag(run_id, _LOGGED, f"{step + 1}:{mark}")
