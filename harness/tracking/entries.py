"""What MLflow shows of the sweep and of each run."""

import json
import re
from dataclasses import dataclass, field

from harness.config import plain
from harness.records.base import Comparison
from harness.records.summary import RunSummary, Summary
from harness.report.wording import figure_name
from harness.tracking.description import DECIDING, describe_run, describe_sweep
from harness.tracking.links import Links

LEAD = ("difference", "difference_low", "difference_high")


@dataclass(frozen=True)
class Entry:
    params: dict[str, str]
    metrics: dict[str, float | None]
    tags: dict[str, str]  # an empty one does not apply
    description: str
    curves: list[tuple[str, float, int]] = field(default_factory=list)  # name, value, round
    failed: bool = False


def key_for(name: str) -> str:
    """MLflow refuses `@`, and on Windows `:`."""
    return re.sub(r"[^\w./ -]", "_", name.replace("@", "_at_"))


def sweep_entry(summary: Summary, links: Links) -> Entry:
    verdict = summary.verdict
    tags = {
        "action": summary.decision.action,
        "winner": (verdict and verdict.winner) or "",
        "baseline": verdict.baseline if verdict else "",
        "verdict": verdict.outcome if verdict else "none",
        "flags": ",".join(flag.code for flag in summary.flags),
        "metric": DECIDING,
        "metric_name": figure_name(summary),
        "model": (summary.model and summary.model.mlflow_uri) or "",
    }
    metrics = _lead(verdict) | {"seconds": sum(run.seconds for run in summary.runs)}
    return Entry({"data": summary.data.fingerprint}, metrics, tags, describe_sweep(summary, links))


def run_entry(summary: Summary, run: RunSummary, links: Links) -> Entry:
    is_winner = run is summary.winner
    tags = {
        "mlflow.runName": run.name,
        "mlflow.parentRunId": links.parent,  # the first may have been deleted
        "sweep": summary.name,
        "kind": run.kind,
        "role": "winner" if is_winner else "baseline" if run.name == summary.baseline else "other",
        "verdict": summary.verdict.outcome if summary.verdict and is_winner else "",
        "flags": ",".join(flag.code for flag in summary.flags if run.name in flag.runs),
        "error": run.error or "",
        "conventions": json.dumps(plain(summary.conventions)),
    }
    metrics = {DECIDING: None if run.leaks else run.metrics.get(summary.deciding_key)} | run.metrics
    metrics |= _lead(run.against_baseline) | {"validation": run.validation, "seconds": run.seconds}
    description, curves = describe_run(summary, run, links), _curves(summary, run.name)
    return Entry(run_params(run), metrics, tags, description, curves, failed=run.status != "ok")


def run_params(run: RunSummary) -> dict[str, str]:
    params = {key: "n/a" if v is None else v for key, v in run.settings.items() if v is not None or "." not in key}
    params |= {f"used.{key}": value for key, value in run.params.items()}
    return {key_for(key): str(value)[:6000] for key, value in params.items()}


def _lead(comparison: Comparison | None) -> dict[str, float | None]:
    comparison = comparison or Comparison()
    return dict(zip(LEAD, (comparison.difference, *comparison.interval), strict=True))


def _curves(summary: Summary, name: str) -> list[tuple[str, float, int]]:
    if (curves := summary.tables.curves) is None:
        return []
    curve = curves[curves["run"] == name].dropna()
    return [
        (f"valid_{key}", value, int(step))
        for key in ("metric", "loss")
        for value, step in zip(curve[key], curve["round"], strict=True)
    ]
