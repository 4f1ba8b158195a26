"""One function a command. Each takes its arguments and returns the exit status."""

import os
import shlex
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from harness.cli import terminal
from harness.cli.hydra_edge import (
    COMPLETION_FLAGS,
    HydraTask,
    amend,
    asks_hydra,
    complete,
    compose_config,
    preview,
    printed_by_hydra,
    run_hydra,
)
from harness.config import TrackingConfig, plain
from harness.credentials import hide
from harness.data.feature_leaks import describe_leaks
from harness.data.split_leaks import find_split_leaks
from harness.data.splits import split_queries
from harness.errors import ConfigError, count
from harness.files import write_bytes, write_text
from harness.io.paths import run_files
from harness.records.summary import HTML, MARKDOWN, Summary
from harness.report.tables import pairs_as_text
from harness.review.checks import check_settings
from harness.review.decision import failing
from harness.review.names import name_runs, swept_axes
from harness.serving.prediction import as_table, with_ranks, write_scores
from harness.study.api import open_review
from harness.study.inputs import check_output
from harness.study.loader import write_layout
from harness.study.publication import Publisher
from harness.study.runs import Batch, Invocation, import_runs, name_files, prepare, run_batch
from harness.study.study import Study
from harness.study.warm_up import WarmUp
from harness.study.workspace import StudyFolder, Workspace
from harness.training.keys import MODEL_LABELS, READING, REVIEWING, SELF_MATCHES, allow_only
from harness.training.processes import Helper
from harness.training.runner import new_record

DONE, RUN_FAILED, FLAGGED = 0, 1, 3
HERE = Workspace()


def sweep(arguments: Sequence[str]) -> int:
    if set(COMPLETION_FLAGS) & set(arguments):
        print(complete(arguments))
        return DONE
    if asks_hydra(arguments):
        terminal.write_data(hide(printed_by_hydra(arguments)).encode())
        return DONE
    unnamed = [argument for argument in arguments if not argument.lstrip("+").startswith("name=")]
    given, display = preview(arguments), terminal.Display()
    invocation = _invocation(given.name, arguments)

    warm_up = cache(lambda: WarmUp(lambda: HERE.tracking(given.tracking)))  # once, however many batches a tuner sends

    def on_batch(batch: Batch) -> list[float]:
        return run_batch(invocation, batch, display, warm_up)

    with HERE.owning(invocation.name), display.bar:
        run_hydra(HydraTask(invocation, on_batch), [*unnamed, f"++name={invocation.name}"])
        return _conclude(StudyFolder.open(HERE, invocation.name), invocation, display, given.tracking)


def check(arguments: Sequence[str]) -> int:
    if asks_hydra(arguments):
        return sweep(arguments)
    display, arguments = terminal.Checking(), list(arguments)
    out = _take(arguments, "out")

    def on_batch(batch: Batch) -> list[float]:
        if out:
            write_layout(batch.configs[0].data, Path(out).expanduser(), terminal.err.print)
        config, (data, grid) = batch.configs[0], prepare(HERE, batch, display)
        split, used = split_queries(data, config.split), {name for cell in grid.cells for name in cell.features}
        leaks = [f"{leak.message} {leak.cure}" for leak in find_split_leaks(data, split)]
        if features := [leak for name, leak in data.schema.distrusted(config.data.trusted).items() if name in used]:
            leaks.append(" ".join(describe_leaks(features)))
        names = name_runs([new_record(cell, data) for cell in grid.cells], swept_axes(grid.requests))
        terminal.show_plan(split, leaks, grid, [name.run for name in names.values()])
        if not grid.cells:
            raise ConfigError(str(grid.requests[0].skipped))
        return [0.0] * len(batch.configs)

    own = [argument for argument in arguments if not argument.startswith(("hydra/launcher", "hydra.launcher"))]
    with display.bar:
        run_hydra(HydraTask(None, on_batch), [*own, "hydra/launcher=local"])
    return DONE


def evaluate(arguments: Sequence[str], helper: Helper | None = None) -> int:
    (judgments, *given), overrides = _positional(arguments, "evaluate QRELS RUN...", 2, more=True)
    allow_only(overrides, ("name", MODEL_LABELS, SELF_MATCHES, *READING, *REVIEWING), "evaluate")
    config, display = compose_config(overrides, (*READING, MODEL_LABELS, SELF_MATCHES)), terminal.Display()
    config = replace(config, data=replace(config.data, path=judgments))
    runs = name_files([file for each in given for file in run_files(each)])
    invocation = _invocation(config.name, ["evaluate", *arguments])
    with HERE.owning(invocation.name), display.bar:
        return _conclude(
            import_runs(invocation, config, judgments, runs), invocation, display, config.tracking, helper=helper
        )


def report(arguments: Sequence[str], helper: Helper | None = None) -> int:
    (name,), overrides = _positional(arguments, "report NAME [judgments=FILE] [data.model_labels=FILE]", 1)
    judgments, display = _take(overrides, "judgments"), terminal.Display()
    has_labels = any(override.lstrip("+").startswith(f"{MODEL_LABELS}=") for override in overrides)
    allow_only(
        overrides, ("judgments", MODEL_LABELS, *REVIEWING, *(READING if judgments or has_labels else ())), "report"
    )
    with HERE.owning(StudyFolder.open(HERE, name).name), display.bar:
        folder = StudyFolder.open(HERE, name)
        record, stored = folder.record, folder.config
        config = amend(plain(replace(stored, data=stored.data.for_another_file())), overrides)
        check_settings(config)
        study = Study.on_disk(folder)
        if judgments == "null":
            record.judgments = record.before_judgments = None
        elif judgments:
            study.add_judgments(judgments, config.data)
        if has_labels and config.data.model_labels:
            study.add_model_labels(config.data.model_labels, config.data)
        elif has_labels:
            record.model_labels = None
        record.config = plain(replace(config, data=stored.data, fail_on=stored.fail_on))
        invocation = _invocation(name, ["report", *arguments])
        if judgments or has_labels or any(override.startswith(("eval", "baseline", "judge")) for override in overrides):
            record.note_command(invocation.command)
        return _conclude(folder, invocation, display, config.tracking, config.fail_on, helper)


def predict(arguments: Sequence[str]) -> int:
    (name, file), overrides = _positional(arguments, "predict NAME FILE [run=RUN] [fold=K] [out=FILE]", 2)
    allow_only(overrides, ("run", "fold", "out", "data.columns", "data.encoding", "data.layout"), "predict")
    folder, run, fold = StudyFolder.open(HERE, name), _take(overrides, "run"), _take(overrides, "fold")
    out, number = _output(folder, overrides, file), None if fold is None else _whole_number(fold, "fold")
    _emit(Study.on_disk(folder).predict(file, amend(folder.record.config, overrides).data, run, number), out, name)
    return DONE


def export(arguments: Sequence[str]) -> int:
    (name,), overrides = _positional(arguments, "export NAME [format=solr|opensearch|native] [run=RUN] [out=FILE]", 1)
    allow_only(overrides, ("format", "run", "out"), "export")
    folder, format, run = StudyFolder.open(HERE, name), _take(overrides, "format"), _take(overrides, "run")
    out = _output(folder, overrides)
    if format is None:
        _emit(with_ranks(pd.read_parquet(folder.stored(Study.on_disk(folder).find_run(run)).scores_path)), out, name)
        return DONE
    if out and out.suffix == ".ubj":
        raise ConfigError(f"The model is written as text, and XGBoost would take {out} for binary. End it in .json.")
    model = Study.on_disk(folder).export(format.lower(), run, out.name if out else None)
    if out is None:
        terminal.write_data(model.content)
        lines = [*model.notes, *([model.wrapper.decode().strip()] if model.wrapper else [])]
    else:
        lines = [f"Wrote the model to {out}", *model.notes]
        if model.wrapper:
            check_output(beside := out.with_suffix(".wrapper.json"), folder, ())
            write_bytes(beside, model.wrapper)
            lines.append(f"Wrote the DefaultWrapperModel to {beside}")
        write_bytes(out, model.content)
    for line in lines:
        terminal.err.print(line)
    return DONE


def to_label(arguments: Sequence[str]) -> int:
    (name,), overrides = _positional(arguments, "to_label NAME [out=FILE]", 1)
    allow_only(overrides, ("out",), "to_label")
    folder = StudyFolder.open(HERE, name)
    out, pairs = _output(folder, overrides), Study.on_disk(folder).pairs_to_label()
    if out is None:
        terminal.write_data(pairs_as_text(pairs, ".jsonl").encode())
    else:
        write_text(out, pairs_as_text(pairs, out.suffix))
        terminal.err.print(f"Wrote {count(len(pairs), 'pair')} to {out}")
    if "query_text" not in pairs or len(pairs.columns) < 5:
        terminal.err.print("The data lacks the text of its queries or its documents. Join it on by id.", style="yellow")
    return DONE


def explain(arguments: Sequence[str]) -> int:
    if len(arguments) < 2:
        raise ConfigError("Usage: python -m harness explain NAME QUERY")
    explanation = open_review(arguments[0], HERE.root).explain(" ".join(arguments[1:]))
    sys.stdout.write(explanation.text(terminal.out.width) if terminal.out.is_terminal else explanation.text())
    return DONE


def ui(arguments: Sequence[str]) -> int:
    from harness.tracking.location import ui_command

    _, overrides = _positional(arguments, "ui [port=5000]", 0)
    allow_only(overrides, ("port", "tracking"), "ui")
    port = _whole_number(_take(overrides, "port") or "5000", "port")
    tracking = HERE.tracking(amend({}, overrides).tracking)
    command, environment = ui_command(str(tracking.uri), port)
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise ConfigError(f"Port {port} is not free. Choose another with port=N.") from None
    from harness.tracking.views import landing_page  # MLflow is slow to load, so mistakes are refused first

    address = f"http://127.0.0.1:{port}/{landing_page(tracking)}"
    print(f"MLflow's UI is starting (Ctrl-C stops it). The runs are at\n{address}", flush=True)
    os.execve(command[0], command, environment)


def _conclude(
    folder: StudyFolder,
    invocation: Invocation,
    display: terminal.Display,
    tracking: TrackingConfig,
    fail_on: Sequence[str] | None = None,
    helper: Helper | None = None,
) -> int:
    def show(summary: Summary) -> None:
        display.bar.stop()
        # A reader such as `head` may have left, and the report is still to write.
        with suppress(BrokenPipeError, SystemExit):
            terminal.show_review(summary)

    display.stage("Reviewing")
    summary = Study.on_disk(folder, tracking).publish(Publisher(invocation.notices.append, show, helper))
    terminal.out.print(f"Report: {folder.report_folder / MARKDOWN}, and {HTML} beside it")
    for notice in invocation.notices:
        terminal.err.print(notice, style="yellow")
    if any(run.status != "ok" for run in summary.runs):
        return RUN_FAILED
    fail_on = folder.config.fail_on if fail_on is None else fail_on
    if failed := failing(summary, fail_on):
        terminal.err.print(f"Failing, as fail_on asks, on: {', '.join(failed)}", style="red")
    return FLAGGED if failed else DONE


def _invocation(name: str | None, arguments: Sequence[str]) -> Invocation:
    return Invocation(HERE, name or HERE.fresh_name(), shlex.join(["python", "-m", "harness", *arguments]))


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


def _output(folder: StudyFolder, overrides: list[str], *also_read: str) -> Path | None:
    """`out=`, once it is known to be safe to write."""
    if (given := _take(overrides, "out")) is None:
        return None
    check_output(out := Path(given).expanduser(), folder, also_read)
    return out


def _emit(ranked: pd.DataFrame, out: Path | None, tag: str) -> None:
    if out is None:
        terminal.write_data(as_table(ranked).encode())
    else:
        write_scores(ranked, out, tag)
        terminal.err.print(f"Wrote {len(ranked):,} scores to {out}")
