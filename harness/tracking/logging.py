"""A study as MLflow runs: a parent, and a child for each run. Logging again changes only what differs."""

import json
import math
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from harness.config import TrackingConfig
from harness.files import digest, json_bytes
from harness.records.study import Study
from harness.records.summary import SUMMARY, Review
from harness.tracking.description import describe
from harness.tracking.model import offer_model, withdraw_model
from harness.tracking.store import connect

_STUDY, _RUN, _LOGGED, _METRICS = "harness.study", "harness.run", "harness.logged", "harness.metrics"
_LEAD = ("difference", "difference_low", "difference_high")


def log_study(study: Study, config: TrackingConfig, review: Review, files: Mapping[str, bytes | None]) -> None:
    """`files` are the report's. Also notes the MLflow ids in the summary."""
    client, experiment = connect(config)
    summary, found = review.summary, list(_search(client, experiment, study))
    verdict, known = summary["verdict"] or {}, {run.data.tags.get(_RUN): run for run in found}

    def find_or_create(key: str, name: str, tags: dict[str, str]) -> Run:
        return known.get(key) or client.create_run(
            experiment, run_name=name, tags={_STUDY: study.id, _RUN: key, **tags}
        )

    parent = find_or_create("parent", study.name, {})
    summary["mlflow_run_id"] = parent.info.run_id
    for run in summary["runs"]:
        child = find_or_create(run["id"], run["name"], {"mlflow.parentRunId": parent.info.run_id})
        run["mlflow_run_id"] = child.info.run_id
        is_winner, lead = run["name"] == verdict.get("winner"), run.get("against_baseline") or {}
        tags = {
            "mlflow.runName": run["name"],
            "mlflow.parentRunId": parent.info.run_id,  # the first may have been deleted
            "sweep": study.name,
            "kind": run["kind"],
            "role": "winner" if is_winner else "baseline" if run["name"] == summary["baseline"] else "other",
            "verdict": verdict["outcome"] if is_winner else "",
            "flags": ",".join(flag["code"] for flag in summary["flags"] if run["name"] in flag["runs"]),
            "error": run["error"] or "",
            "conventions": json.dumps(summary["conventions"]),
        }
        metrics = run["metrics"] | _lead(lead) | {"validation": run.get("validation"), "seconds": run["seconds"]}
        params = {
            key: "n/a" if value is None else value
            for key, value in run["settings"].items()
            if value is not None or "." not in key
        }
        params |= {f"used.{key}": value for key, value in run["params"].items()}
        _update(
            client, child, summary, params, metrics, tags, _curves(review, run["name"]), failed=run["status"] != "ok"
        )
        if is_winner and summary["model"]:
            summary["model"]["mlflow_uri"] = offer_model(client, child, Path(summary["model"]["path"]))
        else:
            withdraw_model(client, child)
    current = {parent.info.run_id, *(run["mlflow_run_id"] for run in summary["runs"])}
    for gone in (run for run in found if run.info.run_id not in current):
        _supersede(client, gone)
    for earlier in study.retired():
        for former in _search(client, experiment, earlier, " AND tags.role = 'winner'"):
            client.set_tag(former.info.run_id, "role", "superseded")  # its figures still hold under its own parent
            withdraw_model(client, former)
    tags = {
        **{key: verdict.get(key) or "" for key in ("winner", "baseline")},
        "verdict": verdict.get("outcome", "none"),
        "flags": ",".join(flag["code"] for flag in summary["flags"]),
        "metric": summary["metric"],
        "model": (summary["model"] or {}).get("mlflow_uri", ""),
    }
    describe(client, parent, summary["headline"])
    _upload(client, parent, {**files, SUMMARY: json_bytes(summary)})
    _update(client, parent, summary, {"data": summary["data"]["fingerprint"]}, _lead(verdict), tags, [], failed=False)


def key_for(name: str) -> str:
    """MLflow refuses `@`, and on Windows `:`."""
    return re.sub(r"[^\w./ -]", "_", name.replace("@", "_at_"))


def _search(client: MlflowClient, experiment: str, study: Study, condition: str = "") -> Iterator[Run]:
    token = None
    while True:
        page = client.search_runs([experiment], f"tags.`{_STUDY}` = '{study.id}'{condition}", page_token=token)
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
        metrics=[Metric(name, math.nan, now, step) for name in _LEAD if name in run.data.metrics],
        tags=[RunTag(key, value) for key, value in tags.items()],
    )


def _last_logged(run: Run) -> tuple[int, str]:
    """The step, and the digest of what was logged at it."""
    step, _, mark = run.data.tags.get(_LOGGED, "-1:").partition(":")
    return int(step), mark


def _lead(comparison: dict[str, Any]) -> dict[str, Any]:
    values = comparison.get("difference"), *(comparison.get("interval") or (None, None))
    return dict(zip(_LEAD, values, strict=True))


def _curves(review: Review, name: str) -> list[tuple[str, float, int]]:
    if "curves" not in review.tables:
        return []
    curve = review.tables["curves"].query("run == @name").dropna()
    return [
        (f"valid_{key}", value, int(step))
        for key in ("metric", "loss")
        for value, step in zip(curve[key], curve["round"], strict=True)
    ]


def _update(
    client: MlflowClient, run: Run, summary: dict[str, Any], params: dict[str, Any], metrics: dict[str, Any],
    tags: dict[str, str], curves: list[tuple[str, float, int]], failed: bool,
) -> None:  # fmt: skip
    """The mark of completion goes last. A run shows a metric's highest step, so each rescoring takes the next."""
    values = {key_for(name): value for name, value in metrics.items() if value is not None}
    tags = tags | {_METRICS: ",".join(values)}
    mark, run_id, (step, logged) = digest(values, tags), run.info.run_id, _last_logged(run)
    if logged == mark and run.data.tags.get("role") == tags.get("role"):
        return
    # A metric cannot be deleted, so one that this review lacks becomes NaN.
    ours = {*_LEAD, *run.data.tags.get(_METRICS, "").split(",")} & set(run.data.metrics)
    points = [(name, value, step + 1) for name, value in (dict.fromkeys(ours, math.nan) | values).items()]
    points += [] if "valid_loss" in run.data.metrics else curves
    now = int(time.time() * 1000)
    news = [
        Param(key_for(key), str(value)[:6000]) for key, value in params.items() if key_for(key) not in run.data.params
    ]
    client.log_batch(
        run_id,
        metrics=[Metric(name, value, now, at) for name, value, at in points],
        params=news,
        tags=[RunTag(key, value[:5000]) for key, value in tags.items()],
    )
    if not logged:
        data = summary["data"]
        name, profile = (
            Path(data["source"] or "built-in").name or "data",
            {"num_rows": data["rows"], "queries": data["queries"]},
        )
        dataset = Dataset(
            name,
            data["fingerprint"],
            "local",
            json.dumps({"uri": data["source"] or "built-in"}),
            profile=json.dumps(profile),
        )
        client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "evaluation")])])
    client.set_terminated(run_id, "FAILED" if failed else "FINISHED")
    client.set_tag(run_id, _LOGGED, f"{step + 1}:{mark}")
