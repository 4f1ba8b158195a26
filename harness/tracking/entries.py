"""What MLflow shows of the sweep and of each run: figures, tags, times, and a description in Markdown with links."""

import json
import math
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.config import plain
from harness.records.comparisons import Comparison
from harness.records.summary import HTML, RunSummary, Summary
from harness.report import wording

_MODE = "workflowType=machine_learning"  # without it, a link opens in the UI's mode for language models

LEAD = ("difference", "difference_low", "difference_high")

# MLflow orders keys alphabetically and cannot delete one, so the first keeps one name whatever decides.
DECIDING = "0_deciding_metric"


class Links(NamedTuple):
    """Places in MLflow's UI. They are fragments, so they hold under any host, port or proxy."""

    experiment: str
    parent: str  # the sweep's run, whose id also names its saved view

    def run(self, run_id: str, page: str = "") -> str:
        return f"#/experiments/{self.experiment}/runs/{run_id}{page}?{_MODE}"

    @property
    def review(self) -> str:
        return self.run(self.parent, f"/artifacts/{HTML}")

    @property
    def table(self) -> str:
        return run_table(self.experiment, self.parent)


def run_table(experiment: str, view: str | None) -> str:
    return f"#/experiments/{experiment}/runs?{_MODE}" + (f"&viewStateShareKey={view}" if view else "")


class Period(NamedTuple):
    """When a run trained. It is logged afterwards, so MLflow's own clock would time the logging."""

    start: float  # seconds since the epoch
    seconds: float


def run_periods(summary: Summary, root: Path) -> dict[str, Period]:
    """By run id. A run ended when its scores were stored; a failed one has none, and counts as the last."""
    ends = {run.id: (root / run.scores).stat().st_mtime for run in summary.runs if run.scores}
    last = max(ends.values(), default=time.time())
    return {run.id: Period(ends.get(run.id, last) - run.seconds, run.seconds) for run in summary.runs}


def sweep_period(periods: Iterable[Period]) -> Period:
    """Runs side by side count once, and the pause before a sweep was resumed does not count."""
    ordered, seconds, reached = sorted(periods), 0.0, -math.inf
    for period in ordered:
        end = max(period.start + period.seconds, reached)
        seconds, reached = seconds + end - max(period.start, reached), end
    return Period(ordered[0].start, seconds)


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
        "metric_name": wording.figure_name(summary),
        "model": (summary.model and summary.model.mlflow_uri) or "",
    }
    metrics = _lead(verdict) | {"seconds": sum(run.seconds for run in summary.runs)}
    return Entry({"data": summary.data.fingerprint}, metrics, tags, _describe_sweep(summary, links))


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
    description, curves = _describe_run(summary, run, links), _curves(summary, run.name)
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


def _describe_sweep(summary: Summary, links: Links) -> str:
    places = [f"[Read the review]({links.review})", f"[Compare the runs]({links.table})"]
    if summary.winner and summary.winner.mlflow_run_id:
        who = "winner" if summary.verdict and summary.verdict.outcome == "better" else "best challenger"
        places.insert(1, f"[Open the {who}]({links.run(summary.winner.mlflow_run_id)})")
    return _paragraphs(
        " · ".join(places),  # first: the UI folds a description, and its lower lines take no clicks
        f"**{wording.prose(summary.decision.text)}**",
        f"{wording.prose(wording.evidence(summary) or '')} {_deciding(summary)}".strip(),
        "\n".join(f"- {wording.prose(caution)}" for caution in summary.cautions),
    )


def _describe_run(summary: Summary, run: RunSummary, links: Links) -> str:
    flags = [flag for flag in summary.flags if run.name in flag.runs]
    return _paragraphs(
        f"[See the decision]({links.run(links.parent)}) · {_standing(summary, run)}",
        "\n".join(
            f"- `{flag.code}` ({flag.severity}): {wording.prose(f'{flag.message} {flag.action}')}" for flag in flags
        ),
    )


def _standing(summary: Summary, run: RunSummary) -> str:
    if run.status != "ok":
        return f"This run failed: {wording.text((run.error or '')[:500])}"
    if run.leaks:
        return f"The label shows through {wording.listed(run.leaks)}, so this run has no `{DECIDING}`."
    if run is summary.winner:
        return f"**{wording.prose(summary.decision.text)}** {_deciding(summary)}"
    return _deciding(summary)


def _deciding(summary: Summary) -> str:
    return f"`{DECIDING}` is {wording.text(wording.figure_name(summary))}."


def _paragraphs(*parts: str) -> str:
    """MLflow's Markdown knows few backslash escapes and draws `:name:` as an emoji, so entities stand in for both."""

    def outside_code(found: re.Match[str]) -> str:
        return found["code"] or f"&#{ord(found[0][-1])};"

    return re.sub(r"(?P<code>`[^`]*`)|\\.|:(?=\S+:)", outside_code, "\n\n".join(filter(None, parts)))
