"""A study as MLflow runs: a parent, and a child for each run. Logging again changes only what differs."""

import json
import math
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from harness.config import TrackingConfig
from harness.files import digest
from harness.records import migrations
from harness.records.summary import SUMMARY, DataFacts, Summary
from harness.tracking import Parcel
from harness.tracking.client import connect, server_version, writing
from harness.tracking.entries import (
    DECIDING,
    LEAD,
    Entry,
    Links,
    Period,
    key_for,
    run_entry,
    run_periods,
    sweep_entry,
    sweep_period,
)
from harness.tracking.logged_models import offer_model, withdraw_model
from harness.tracking.views import save_view

_STUDY, _RUN, _LOGGED, _METRICS = "harness.study", "harness.run", "harness.logged", "harness.metrics"
_STANDING = ("verdict", "flags", "winner", "model")

# Our lines are known by their digests, as the UI would show a second copy of the text among the tags.
_NOTE, _OUR_LINES = "mlflow.note.content", "harness.lines"
_LONGEST_TAG = 8000  # MLflow cuts a tag there


def log_review(summary: Summary, parcel: Parcel, config: TrackingConfig) -> tuple[Summary, list[str]]:
    """The summary with MLflow's ids, and what to tell the user."""
    client, experiment = connect(config)
    with writing(config):
        return _log(client, experiment, summary, parcel)


def _log(client: MlflowClient, experiment: str, summary: Summary, parcel: Parcel) -> tuple[Summary, list[str]]:
    found, notices = list(_search(client, experiment, parcel.study)), []
    known = {run.data.tags.get(_RUN): run for run in found}

    def find_or_create(key: str, name: str, period: Period, tags: dict[str, str]) -> Run:
        own = {_STUDY: parcel.study, _RUN: key, **tags}
        return known.get(key) or client.create_run(experiment, round(period.start * 1000), own, name)

    periods = run_periods(summary, parcel.root)
    whole = sweep_period(periods.values())
    parent, ids = find_or_create("parent", summary.name, whole, {}), {}
    links = Links(experiment, parent.info.run_id)
    for run in summary.runs:
        child = find_or_create(run.id, run.name, periods[run.id], {"mlflow.parentRunId": links.parent})
        ids[run.id], model_id = child.info.run_id, None
        if run is summary.winner and (shipped := summary.model):
            if model := offer_model(client, child, run, parcel.root / shipped.path, parcel.model_loader):
                model_id = model.model_id
                summary = replace(summary, model=replace(shipped, mlflow_uri=model.model_uri))
            else:
                notices.append(
                    f"MLflow has all but the winner's model, which needs a server of version 3. This one's version is "
                    f"{server_version(client)}. The model is in {shipped.path}"
                )
        else:
            withdraw_model(client, child)
        _update(client, child, run_entry(summary, run, links), summary.data, run.seconds, model_id)
    for gone in (run for run in found if run.info.run_id not in (parent.info.run_id, *ids.values())):
        _supersede(client, gone)
    for earlier in parcel.retired:
        for former in _search(client, experiment, earlier):
            _retire(client, former)
    summary = replace(summary.with_run_fields("mlflow_run_id", ids), mlflow_run_id=parent.info.run_id)
    entry = sweep_entry(summary, links)
    _set_tags(client, parent, _note_tags(client, parent, entry.description))  # it may read the summary uploaded before
    _upload(client, parent, {**parcel.files, SUMMARY: summary.to_json()})
    _update(client, client.get_run(links.parent), entry, summary.data, _duration(parent, entry, whole))
    save_view(client, parent, summary, _within(parcel.study))
    return summary, notices


def _within(study: str) -> str:
    return f"tags.`{_STUDY}` = '{study}'"


def _search(client: MlflowClient, experiment: str, study: str) -> Iterator[Run]:
    token = None
    while True:
        page = client.search_runs([experiment], _within(study), page_token=token)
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
    _set_tags(client, run, dict.fromkeys(_STANDING, "") | migrations.empty_tags(run.data.tags))
    if run.data.tags.get("role") == "superseded":
        return
    step, now = _last_logged(run)[0] + 1, int(time.time() * 1000)
    tags = {"role": "superseded", _LOGGED: f"{step}:superseded"} | _note_tags(
        client, run, "This run has left the sweep."
    )
    withdraw_model(client, run)
    client.log_batch(
        run.info.run_id,
        metrics=[Metric(name, math.nan, now, step) for name in (DECIDING, *LEAD) if name in run.data.metrics],
        tags=[RunTag(key, value) for key, value in tags.items()],
    )


def _retire(client: MlflowClient, run: Run) -> None:
    """Another study has taken the name. The run's figures still hold under its own parent."""
    _set_tags(client, run, migrations.empty_tags(run.data.tags))
    if run.data.tags.get("role") == "winner":
        _set_tags(client, run, {"role": "superseded"} | _note_tags(client, run, "A later study has replaced this one."))
        withdraw_model(client, run)


def _set_tags(client: MlflowClient, run: Run, tags: Mapping[str, str]) -> None:
    """An empty value deletes the tag."""
    if filled := [RunTag(key, value) for key, value in tags.items() if value]:
        client.log_batch(run.info.run_id, tags=filled)
    for key in (key for key, value in tags.items() if not value and key in run.data.tags):
        client.delete_tag(run.info.run_id, key)


def _duration(parent: Run, entry: Entry, period: Period) -> float:
    """It stands until more is trained, as a copy of the project may lose the files' times."""
    if parent.info.end_time and math.isclose(parent.data.metrics.get("seconds", -1), entry.metrics["seconds"] or 0):
        return float(parent.info.end_time - parent.info.start_time) / 1000
    return period.seconds


def _last_logged(run: Run) -> tuple[int, str]:
    """The step, and the digest of what was logged at it."""
    step, _, mark = run.data.tags.get(_LOGGED, "-1:").partition(":")
    return int(step), mark


def _update(
    client: MlflowClient, run: Run, entry: Entry, data: DataFacts, seconds: float, model_id: str | None = None
) -> None:
    """The mark of completion goes last. A run shows a metric's highest step, so each rescoring takes the next."""
    values = {key_for(name): value for name, value in entry.metrics.items() if value is not None}
    tags = entry.tags | {_METRICS: ",".join(values), migrations.HEADLINE_TAG: ""}
    tags = {key: value[:5000] for key, value in tags.items()}
    mark, run_id, (step, logged) = digest(values, tags, model_id), run.info.run_id, _last_logged(run)
    notes = _note_tags(client, run, entry.description)
    if logged == mark and run.data.tags.get("role") == tags.get("role"):
        _set_tags(client, run, notes)
        return
    # A metric cannot be deleted, so one that this review lacks becomes NaN.
    ours = {*LEAD, *run.data.tags.get(_METRICS, "").split(",")} & set(run.data.metrics)
    figures, now = dict.fromkeys(ours, math.nan) | values, int(time.time() * 1000)
    points = [Metric(name, value, now, step + 1, model_id=model_id) for name, value in sorted(figures.items())]
    if "valid_loss" not in run.data.metrics:
        points += [Metric(name, value, now, at) for name, value, at in entry.curves]
    client.log_batch(
        run_id,
        metrics=points,
        params=[Param(key, value) for key, value in entry.params.items() if key not in run.data.params],
        tags=[RunTag(key, value) for key, value in (tags | notes).items() if value],
    )
    _set_tags(client, run, {key: "" for key, value in tags.items() if not value})
    if not logged:
        source, profile = data.source or "built-in", json.dumps({"num_rows": data.rows, "queries": data.queries})
        dataset = Dataset(
            Path(source).name or "data", data.fingerprint, "local", json.dumps({"uri": source}), profile=profile
        )
        client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "evaluation")])])
    client.set_terminated(run_id, "FAILED" if entry.failed else "FINISHED", run.info.start_time + round(seconds * 1000))
    client.set_tag(run_id, _LOGGED, f"{step + 1}:{mark}")


def _note_tags(client: MlflowClient, run: Run, description: str) -> dict[str, str]:
    """The tags that must change for this description. The user may write there too, so only our lines are replaced."""
    tags = run.data.tags
    note = tags.get(_NOTE, "")
    if note and _OUR_LINES not in tags:
        ours = migrations.unmarked_description(tags, lambda: _uploaded_summary(client, run))
        note = note.replace(ours, description, 1) if ours else note
    marks = [_mark(line) for line in description.splitlines() if line]
    text = _merged(note, description, {*marks, *tags.get(_OUR_LINES, "").split()})
    wanted = {_NOTE: text, _OUR_LINES: " ".join(marks)} if len(text) <= _LONGEST_TAG else {}
    return {key: value for key, value in wanted.items() if tags.get(key) != value}


def _merged(note: str, description: str, marks: set[str]) -> str:
    lines = note.splitlines()
    ours = [place for place, line in enumerate(lines) if _mark(line) in marks]
    if not ours:
        return f"{description}\n\n{note}" if note else description
    between = "\n".join(lines[place] for place in range(ours[0], ours[-1]) if place not in ours).strip("\n")
    return "\n".join([*lines[: ours[0]], description, *(["", between] if between else []), *lines[ours[-1] + 1 :]])


def _mark(line: str) -> str:
    return digest(line.strip())[:8]


def _uploaded_summary(client: MlflowClient, run: Run) -> bytes | None:
    with tempfile.TemporaryDirectory() as scratch, suppress(MlflowException, OSError):
        return Path(client.download_artifacts(run.info.run_id, SUMMARY, scratch)).read_bytes()
    return None
