"""One function a command. Each takes its arguments and returns the exit status."""

import os
import shlex
import socket
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.cli import terminal
from harness.cli.settings import allow_only, amend, compose_config
from harness.cli.sweeping import Task, asks_hydra, preview, printed_by_hydra, run_hydra
from harness.config import Config, TrackingConfig, parse, plain
from harness.credentials import hide
from harness.data.describe import describe
from harness.data.feature_leaks import describe_leaks
from harness.data.leakage import find_split_leaks
from harness.data.ranking_data import RankingData
from harness.data.sources import list_files
from harness.data.splits import split_queries
from harness.errors import ConfigError
from harness.rankers.scorer import Scorer
from harness.records.study import Study, fresh_name, owning
from harness.sweep import shipping
from harness.sweep.executors import Executor
from harness.sweep.importing import import_runs
from harness.sweep.inputs import check_output, note_inputs
from harness.sweep.judgments import add_judgments
from harness.sweep.naming import name_runs, swept_axes
from harness.sweep.publishing import WarmUp, publish
from harness.sweep.running import Invocation, check_ruler, prepare, run_grid
from harness.sweep.snapshots import snapshot
from harness.sweep.training.cell import blank_record

DONE, RUN_FAILED, FLAGGED = 0, 1, 3
_READING = ("data.columns", "data.duplicates", "data.negative", "data.grades", "data.scale", "data.only_positives")
_REVIEWING = ("baseline", "eval", "judge", "fail_on", "tracking")


def sweep(arguments: Sequence[str]) -> int:
    if asks_hydra(arguments):
        print(hide(printed_by_hydra(arguments)), end="")
        return DONE
    named = [override for override in arguments if override.lstrip("+").startswith("name=")]
    given, display = preview(arguments), terminal.Display()
    invocation = _invocation(given.name, arguments)

    def on_grid(configs: list[Config], labels: list[str], executor: Executor) -> list[float]:
        return run_grid(invocation, configs, labels, executor, display, lambda: WarmUp(given.tracking))

    with owning(invocation.name), display.bar:
        run_hydra(Task(invocation, on_grid), [*(a for a in arguments if a not in named), f"++name={invocation.name}"])
        return _conclude(Study.open(invocation.name), invocation, display, given.tracking)


def check(arguments: Sequence[str]) -> int:
    if asks_hydra(arguments):
        return sweep(arguments)
    display = terminal.Display()

    def on_grid(configs: list[Config], labels: list[str], executor: Executor) -> list[float]:
        def on_data(data: RankingData) -> None:
            display.bar.stop()
            terminal.show_data(describe(data, configs[0].data.path), data.schema.roles)

        data, grid = prepare(configs, labels, display, on_data)
        split = split_queries(data, configs[0].split)
        used = {name for cell in grid.cells for name in cell.features}
        leaks = [leak for name, leak in data.schema.distrusted(configs[0].data.trusted).items() if name in used]
        names = name_runs([blank_record(cell, data) for cell in grid.cells], swept_axes(grid.requests))
        sizes = [[int(part.sum()) for part in fold] for fold in split.folds]
        messages = [f"{leak.message} {leak.cure}" for leak in find_split_leaks(data, split)]
        messages += [" ".join(describe_leaks(leaks))] if leaks else []
        terminal.show_plan(split.description, sizes, messages, grid, [name for name, _ in names.values()])
        if not grid.cells:
            raise ConfigError(str(grid.requests[0].skipped))
        return [0.0] * len(configs)

    own = [argument for argument in arguments if not argument.startswith(("hydra/launcher", "hydra.launcher"))]
    with display.bar:
        run_hydra(Task(None, on_grid), [*own, "hydra/launcher=local"])
    return DONE


def evaluate(arguments: Sequence[str]) -> int:
    files, overrides = _positional(arguments, "evaluate QRELS RUN...", 2, more=True)
    allow_only(overrides, ("name", *_READING, *_REVIEWING), "evaluate")
    config, display = compose_config(overrides), terminal.Display()
    config = replace(config, data=replace(config.data, path=files[0]))
    runs = [file for given in files[1:] for file in list_files(given)]
    invocation = _invocation(config.name, ["evaluate", *arguments])
    with owning(invocation.name), display.bar:
        import_runs(invocation, config, files[0], runs)
        return _conclude(Study.open(invocation.name), invocation, display, config.tracking)


def report(arguments: Sequence[str]) -> int:
    (name,), overrides = _positional(arguments, "report NAME [judgments=FILE]", 1)
    judgments, display = _take(overrides, "judgments"), terminal.Display()
    allow_only(overrides, ("judgments", *_REVIEWING, *(_READING if judgments else ())), "report")
    with owning(Study.open(name).name), display.bar:
        study = Study.open(name)
        stored = parse(Config, study.config)
        config = amend(study.config, overrides)
        check_ruler(config)
        if judgments == "null":
            study.judgments = study.before_judgments = None
        elif judgments:
            snapshot(study)
            add_judgments(study, judgments, config.data)
            note_inputs(study, [judgments])
        study.config = plain(replace(config, data=stored.data, fail_on=stored.fail_on))
        invocation = _invocation(name, ["report", *arguments])
        if judgments or any(override.startswith(("eval", "baseline", "judge")) for override in overrides):
            study.note_command(invocation.command)
        return _conclude(study, invocation, display, config.tracking, config.fail_on)


def predict(arguments: Sequence[str]) -> int:
    (name, file), overrides = _positional(arguments, "predict NAME FILE [run=RUN] [fold=K] [out=FILE]", 2)
    allow_only(overrides, ("run", "fold", "out", "data.columns"), "predict")
    study, fold = Study.open(name), _take(overrides, "fold")
    out, run = _output(study, overrides, file), shipping.find_run(study, _take(overrides, "run"))
    scorer = Scorer.open(shipping.ship(study, run, None if fold is None else _whole_number(fold, "fold")))
    _emit(shipping.predict(scorer, snapshot(study).schema, file, amend(study.config, overrides).data), out, name)
    return DONE


def export(arguments: Sequence[str]) -> int:
    (name,), overrides = _positional(arguments, "export NAME [run=RUN] [out=FILE]", 1)
    allow_only(overrides, ("run", "out"), "export")
    study = Study.open(name)
    out, run = _output(study, overrides), shipping.find_run(study, _take(overrides, "run"))
    _emit(shipping.with_ranks(pd.read_parquet(run.scores_path)), out, name)
    return DONE


def ui(arguments: Sequence[str]) -> int:
    from harness.tracking.location import ui_command

    _, overrides = _positional(arguments, "ui [port=5000]", 0)
    allow_only(overrides, ("port", "tracking"), "ui")
    port = _whole_number(_take(overrides, "port") or "5000", "port")
    command, environment = ui_command(amend({}, overrides).tracking, port)
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise ConfigError(f"Port {port} is not free. Choose another with port=N.") from None
    print(f"MLflow's UI is starting at http://127.0.0.1:{port} (Ctrl-C stops it).", flush=True)
    os.execve(command[0], command, environment)


def _conclude(
    study: Study,
    invocation: Invocation,
    display: terminal.Display,
    tracking: TrackingConfig,
    fail_on: Sequence[str] | None = None,
) -> int:
    if not study.runs():
        reasons = [request.skipped for request in study.requests if request.skipped]
        raise ConfigError(reasons[0] if reasons else f"{study.name} has no finished run yet. Run its sweep again.")
    display.stage("Reviewing")
    published = publish(study, tracking)
    display.bar.stop()
    terminal.show_review(published.summary, study.report_folder / "report.md")
    for warning in [*invocation.notices, *published.warnings]:
        terminal.err.print(warning, style="yellow")
    if any(run["status"] != "ok" for run in published.summary["runs"]):
        return RUN_FAILED
    fail_on = published.config.fail_on if fail_on is None else fail_on
    if failing := [flag["code"] for flag in published.summary["flags"] if flag["code"] in fail_on]:
        terminal.err.print(f"Failing, as fail_on asks, on: {', '.join(failing)}", style="red")
    return FLAGGED if failing else DONE


def _invocation(name: str | None, arguments: Sequence[str]) -> Invocation:
    return Invocation(name or fresh_name(), shlex.join(["python", "-m", "harness", *arguments]))


def _positional(arguments: Sequence[str], usage: str, wanted: int, more: bool = False) -> tuple[list[str], list[str]]:
    """The words, then the overrides. A file that exists is a word even if its name has `=`."""
    words = [word for word in arguments if "=" not in word or os.path.exists(word)]  # noqa: PTH110
    if len(words) < wanted or (len(words) > wanted and not more):
        raise ConfigError(f"Usage: python -m harness {usage}")
    return words, [argument for argument in arguments if argument not in words]


def _take(overrides: list[str], key: str) -> str | None:
    """Remove a command's own key from the overrides, and return its value as typed."""
    values = [override.partition("=")[2] for override in overrides if override.lstrip("+").startswith(f"{key}=")]
    overrides[:] = [override for override in overrides if not override.lstrip("+").startswith(f"{key}=")]
    if len(values) > 1:
        raise ConfigError(f"{key}= is given twice. Give it once.")
    return values[0] if values else None


def _whole_number(value: str, key: str) -> int:
    if not value.isdecimal():
        raise ConfigError(f"{key}={value} must be a whole number.")
    return int(value)


def _output(study: Study, overrides: list[str], *also_read: str) -> Path | None:
    """`out=`, once it is known to be safe to write."""
    if (given := _take(overrides, "out")) is None:
        return None
    check_output(out := Path(given).expanduser(), study, also_read)
    return out


def _emit(ranked: pd.DataFrame, out: Path | None, tag: str) -> None:
    if out is None:
        sys.stdout.write(shipping.as_table(ranked))
    else:
        shipping.write_scores(ranked, out, tag)
        terminal.err.print(f"Wrote {len(ranked):,} scores to {out}")
