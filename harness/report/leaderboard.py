"""The leaderboard's rows and columns, for every place that shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from harness.records.comparisons import Comparison
from harness.records.summary import RunSummary, Summary, View, view_key
from harness.report.wording import figure_name, kind

Compared = TypeVar("Compared", bound=Comparison)
_OTHER_METRICS = 4


@dataclass(frozen=True, eq=False)
class Row:
    """A configuration, with its seeds averaged."""

    name: str
    run: RunSummary  # one of its seeds
    metrics: dict[str, float | None]
    is_winner: bool
    is_baseline: bool
    role: str


def rows(summary: Summary, limit: int | None = None) -> list[Row]:
    """The winner, then the rest from the best, and leaky runs last.

    Within a limit, the baselines and the leader with unjudged as 0 are always shown.
    """
    first_seeds = {run.configuration: run for run in reversed(summary.runs) if run.status == "ok"}
    every = sorted(
        (_row(summary, first_seeds[name]) for name in summary.configurations),
        key=lambda row: (not row.is_winner, bool(row.run.leaks), -(row.metrics[summary.deciding_key] or 0)),
    )
    if limit is None or len(every) <= limit:
        return every
    usual_pick = max(every, key=lambda row: row.metrics[summary.metric] or 0)
    pinned = [
        row for row in every if row.is_winner or row.is_baseline or row.run.kind == "baseline" or row is usual_pick
    ]
    shown = pinned + [row for row in every if row not in pinned][: max(limit - len(pinned), 0)]
    return [row for row in every if row in shown]


def views(summary: Summary) -> list[View]:
    """Those worth showing, the deciding one first."""
    estimated: list[View] = ["estimated", "plain", "condensed"]
    shown: list[View] = estimated if summary.view == "estimated" else ["plain"]
    return [*shown, "true"] if summary.query_counts.true is not None else shown


def columns(summary: Summary) -> dict[str, str]:
    """Headings by metric key, the deciding figure first."""
    headings = {view_key(summary.metric, view): figure_name(summary, view) for view in views(summary)}
    judged = f"judged@{summary.depth}"
    if summary.to_judge:
        return headings | {judged: f"share of top {summary.depth} {kind(summary).known}"}
    others = [key for key in next(iter(summary.configurations.values())) if ":" not in key and key not in headings]
    return headings | {
        key: key for key in [k for k in others if k not in (judged, "calibration_error")][:_OTHER_METRICS]
    }


def varied(summary: Summary, limit: int = 4) -> list[Row]:
    """A few trained runs to look at closely: the winner, then the best of each other objective and policy."""
    trained = [row for row in rows(summary) if row.run.kind == "trained"]
    losses = [row.run.axes["objective"] for row in trained]
    kinds = [(row.run.axes["objective"], row.run.axes["unjudged"]) for row in trained]
    order = sorted(range(len(trained)), key=lambda at: (losses[at] in losses[:at], kinds[at] in kinds[:at]))
    return [trained[place] for place in order[:limit]]


def advice_departs_from_the_winner(summary: Summary) -> bool:
    used = summary.winner.axes if summary.winner else {}
    advised = [(each.value, used.get(each.axis)) for each in summary.recommendations if each.value != "auto"]
    return any(value and isinstance(own, str) and value != own for value, own in advised)


def largest(comparisons: Sequence[Compared], limit: int) -> list[Compared]:
    """Those with the largest differences, in their own order."""
    kept = sorted(comparisons, key=lambda each: -abs(each.difference or 0))[:limit]
    return [each for each in comparisons if each in kept]


def _row(summary: Summary, run: RunSummary) -> Row:
    baseline = next(each for each in summary.runs if each.name == summary.baseline)
    is_winner = bool(summary.winner and summary.winner.configuration == run.configuration)
    is_baseline = baseline.configuration == run.configuration
    role = "baseline" if is_baseline else "leaks" if run.leaks else ""
    if is_winner and summary.verdict:
        role = "winner" if summary.verdict.outcome == "better" else "best challenger"
    return Row(run.configuration, run, summary.configurations[run.configuration], is_winner, is_baseline, role)
