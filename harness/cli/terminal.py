"""What the commands show: progress on standard error, results on standard output."""

import sys
from collections import defaultdict
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Table

from harness.config import Config
from harness.data.dataset import Dataset
from harness.data.evidence import KINDS
from harness.data.splits import Split
from harness.errors import count, some
from harness.records.run import RunRecord
from harness.records.summary import DataFacts, Summary
from harness.report import leaderboard, wording
from harness.review.facts import describe_data
from harness.study.runs import Observer
from harness.training.grid import SweepPlan

# Users' text is printed as it is, never read as markup.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
_ROWS = 15


class Display(Observer):
    """One bar for the whole command. Where there is no terminal, a line for each run."""

    def __init__(self) -> None:
        columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        self.bar = Progress(
            *columns, TextColumn("left:"), TimeRemainingColumn(), console=err, transient=True,
            disable=not err.is_terminal, speed_estimate_period=86_400,
        )  # fmt: skip
        self._task, self._done, self._total = self.bar.add_task("Starting", total=None), 0, 0

    def stage(self, description: str, total: int | None = None) -> None:
        self.bar.remove_task(self._task)
        self._task = self.bar.add_task(description, total=total)

    def reading(self, share: float) -> None:
        self.bar.update(self._task, description="Reading", total=1, advance=share)

    def planned(self, grid: SweepPlan, reused: int) -> None:
        self._done, self._total = 0, len(grid.cells) - reused
        err.print(_plan_line(grid) + (f", {reused} already finished." if reused else "."))
        for line in _skips(grid):
            err.print(line, style="yellow")
        self.stage("Training", self._total)
        self.bar.advance(self._task, 0)  # so that the time left counts from now

    def finished(self, name: str, record: RunRecord) -> None:
        self._done += 1
        self.bar.advance(self._task)
        if record.status != "ok":
            err.print(f"[{self._done}/{self._total}] {name} failed: {record.error}", style="red")
        elif not err.is_terminal:
            err.print(f"[{self._done}/{self._total}] {name} ({record.seconds:.1f} s)")


def write_data(content: bytes) -> None:
    """For a program, which gets the bytes that a file would hold, whatever the encoding of standard output."""
    sys.stdout.flush()
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def show_review(summary: Summary) -> None:
    """The leaderboard, then the report's first screen."""
    if rows := leaderboard.rows(summary, _ROWS):
        (key, figure), *others = list(leaderboard.columns(summary).items())[:2]
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        table.add_column("Run", overflow="fold")
        for heading in (figure, "Against baseline", *(heading for _, heading in others)):
            table.add_column(heading, justify="right", min_width=5 if heading != "Against baseline" else 25)
        for row in rows:
            first, *rest = (wording.number(row.metrics[each]) for each in (key, *(other for other, _ in others)))
            name = f"{row.name} ({row.role})" if row.role else row.name
            table.add_row(name, first, wording.lead(row.run.against_baseline), *rest, style="bold" * row.is_winner)
        out.width = out.width if out.is_terminal else 160
        out.print(table, soft_wrap=False)
        out.print(f"{summary.metric}: {wording.conventions(summary.conventions)}.", style="dim")
        if summary.view == "plain" and (left_out := summary.query_counts.left_out):
            out.print(f"{count(left_out, 'query')} left out, with nothing known to be relevant.", style="dim")
    out.print(summary.decision.text, style="bold")
    for line in filter(None, (wording.evidence(summary), wording.basis(summary))):
        out.print(line)
    for each in summary.recommendations:
        out.print(f"  {each.axis}={each.value or 'any'}. {wording.alternatives(summary, each)}")
    if leaderboard.advice_departs_from_the_winner(summary):
        out.print(f"  {wording.ADVICE_DEPARTS}")
    if len(summary.fidelity) > 1 and summary.recommendations:
        out.print(f"  {wording.best_guide(summary)}")
    if summary.smaller_run:
        out.print(f"  {wording.smaller(summary)}")
    for caution in summary.cautions:
        out.print(f"- {caution}", style="yellow")
    if summary.data.left_out:
        out.print(wording.left_out(summary.data.left_out))
    if summary.flags:
        out.print("Flags: " + ", ".join(f"{flag.code} ({flag.severity})" for flag in summary.flags), style="dim")


class Checking(Display):
    """Says what was understood as soon as the data is read, since a later check may refuse it."""

    def read(self, data: Dataset, config: Config) -> None:
        self.bar.stop()
        show_data(describe_data(data, config.data.path, data.fingerprint, None), data.schema.roles)


def show_data(facts: DataFacts, roles: dict[str, str]) -> None:
    by_role = defaultdict(list)
    for column, role in roles.items():
        by_role[role].append(column)
    lengths, kind = facts.list_length, KINDS[facts.evidence]
    grades = ", ".join(f"{grade}: {rows:,}" for grade, rows in (facts.grades or {}).items())
    judgments = [
        "  Grades: " + (grades or "from {:g} to {:g}".format(*facts.label_range or ())),
        f"  Queries with nothing relevant: {facts.empty_queries:,}; unresolved: {facts.unresolved_queries:,}",
    ]
    lines = [
        f"Data: {facts.source or 'the built-in collection'}",
        f"  {count(facts.rows, 'row')}, {count(facts.queries, 'query')}, {count(facts.features, 'feature')}",
        f"  List length: {lengths.min} to {lengths.max}, median {lengths.median:g}",
        f"  {kind.known.capitalize()}: {facts.judged_share:.1%} of rows",
        *(judgments if kind.has_grades else ()),
        *(f"  {note}" for note in facts.notes),
        "Columns:",
        *(f"  {role}: {some(columns, 60)}" for role, columns in by_role.items()),
        *([wording.left_out(facts.left_out)] if facts.left_out else []),
    ]
    out.print("\n".join(lines))


def show_plan(split: Split, leaks: Sequence[str], grid: SweepPlan, names: Sequence[str]) -> None:
    out.print(f"Split: {split.description}")
    for number, (train, valid, test) in enumerate(split.folds, start=1):
        out.print(f"  Fold {number}: {train.sum():,} queries train, {valid.sum():,} validate, {test.sum():,} test")
    for leak in leaks:
        out.print(f"leakage: {leak}", style="yellow")
    out.print("\n".join([_plan_line(grid) + ":", *(f"  {name}" for name in names), *_skips(grid)]))


def _plan_line(grid: SweepPlan) -> str:
    return f"{count(len(grid.requests), 'cell')}, {len(grid.cells)} distinct"


def _skips(grid: SweepPlan) -> list[str]:
    reasons = defaultdict(list)
    for request in (request for request in grid.requests if request.skipped):
        reasons[request.skipped].append(request.label)
    return [f"Skipped {some(labels, 3)}: {reason}" for reason, labels in reasons.items()]
