"""A study as MLflow runs: a parent, and a child for each run. Logging again adds only what is missing."""

import json
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag

from harness.config import TrackingConfig
from harness.files import digest, write_json
from harness.records.study import Study
from harness.records.summary import Review
from harness.tracking.model import log_model
from harness.tracking.store import connect

_STUDY, _RUN, _LOGGED, _MODEL = "harness.study", "harness.run", "harness.logged", "harness.model"


def log_study(study: Study, config: TrackingConfig, review: Review) -> None:
    """Also notes the MLflow ids in the summary, and stores it again."""
    client, experiment = connect(config)
    summary, known = review.summary, {run.data.tags.get(_RUN): run for run in _search(config, study)}
    verdict = summary["verdict"] or {}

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
        if is_winner and summary["model"] and (folder := Path(summary["model"]["path"])).exists():
            uri = child.data.tags.get(_MODEL) or log_model(client, child, folder)
            client.set_tag(child.info.run_id, _MODEL, uri)
            summary["model"]["mlflow_uri"] = uri
    tags = {
        **{key: verdict.get(key, "") for key in ("winner", "baseline")},
        "verdict": verdict.get("outcome", "none"),
        "flags": ",".join(flag["code"] for flag in summary["flags"]),
        "mlflow.note.content": summary["headline"],
    }
    params = {"metric": summary["metric"], "data": summary["data"]["fingerprint"]}
    write_json(study.report_folder / "summary.json", summary)
    client.log_artifacts(parent.info.run_id, str(study.report_folder))
    _update(
        client,
        parent,
        summary,
        {"data": params["data"]},
        _lead(verdict),
        tags | {"metric": params["metric"]},
        [],
        failed=False,
    )


def key_for(name: str) -> str:
    """MLflow refuses `@`, and on Windows `:`."""
    return re.sub(r"[^\w./ -]", "_", name.replace("@", "_at_"))


def _search(config: TrackingConfig, study: Study) -> Iterator[Run]:
    (client, experiment), token = connect(config), None
    while True:
        page = client.search_runs([experiment], f"tags.`{_STUDY}` = '{study.id}'", page_token=token)
        yield from page
        if not (token := page.token):
            return


def _lead(comparison: dict[str, Any]) -> dict[str, Any]:
    low, high = comparison.get("interval", (None, None))
    return {"difference": comparison.get("difference"), "difference_low": low, "difference_high": high}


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
    mark, run_id = digest(metrics, tags), run.info.run_id
    step, _, logged = run.data.tags.get(_LOGGED, "-1:").partition(":")
    if logged == mark:
        return
    points = [(key_for(name), value, int(step) + 1) for name, value in metrics.items() if value is not None]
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
    client.set_tag(run_id, _LOGGED, f"{int(step) + 1}:{mark}")
