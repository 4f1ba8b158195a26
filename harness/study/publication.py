"""What a study on disk gives out: its report, the model that ships, and its runs in MLflow."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness.config import TrackingConfig, plain
from harness.credentials import hide
from harness.errors import ConfigError
from harness.files import bytes_digest, digest, staged, write_bytes
from harness.machine import available_cores
from harness.rankers import ranker_named
from harness.records import migrations
from harness.records.run import StoredRun
from harness.records.summary import SUMMARY, Summary
from harness.report.pages import render_report
from harness.study.datasets import snapshot
from harness.study.inputs import data_inputs, note_inputs
from harness.study.workspace import StudyFolder
from harness.tracking import Parcel, log_to_mlflow, open_mlflow
from harness.tracking.location import to_store
from harness.training.processes import Helper
from harness.training.runner import train_final

_REFUSED = re.compile(r"(?i)\b40[13]\b|password|authenticat|access denied|login failed")


@dataclass(frozen=True)
class Publisher:
    """The command or call that publishes a review."""

    warn: Callable[[str], None]
    show: Callable[[Summary], None] = lambda _: None  # gets the review before anything slow is done
    helper: Helper | None = None  # a process that has loaded MLflow


def publish(study: StudyFolder, summary: Summary, tracking: TrackingConfig, publisher: Publisher) -> Summary:
    """The report is written first, so that nothing that goes wrong with the last training or MLflow can cost it.

    `tracking` is as this command was given it. The study's own copy has no credentials.
    """
    warn, helper = publisher.warn, publisher.helper
    config, again = study.config, f"python -m harness report {study.name}"
    if plain(tracking) != plain(config.tracking):  # a sweeper's parameters chose another
        tracking = config.tracking
    study.record.config["tracking"] = to_store(tracking, study.workspace.root)
    note_inputs(study, data_inputs(study))
    study.save()  # only now: settings that the review refuses are not kept
    publisher.show(summary)
    if helper:
        with suppress(ConfigError):
            helper.start(open_mlflow, study.workspace.tracking(tracking))
    if summary.tables.to_judge is not None:
        study.keep_list(summary.tables.to_judge)
    _store_report(study, files := render_report(summary), warn)
    migrations.scrub_credentials(study.path, study.workspace.outputs)
    try:
        if summary.model and summary.winner and (winner := study.run(summary.winner.id)):
            ship(study, winner)
    except Exception as error:  # a loss of the user's own may be gone, or fail in any way
        summary = replace(summary, model=None)
        _store_report(study, files := render_report(summary), warn)
        warn(f"The winner's model was not made: {_reason(error)}\nTry again with: {again}")
    try:
        retired = [record.id for record in study.retired()]
        parcel = Parcel(study.record.id, retired, files, study.workspace.root, _model_loader(summary))
        arguments = summary, parcel, study.workspace.tracking(tracking)
        summary, notices = helper.call(log_to_mlflow, *arguments) if helper else log_to_mlflow(*arguments)
        for notice in notices:
            warn(notice)
    except Exception as error:  # a dead server, a locked store, a full disk: the records are safe regardless
        warn(f"MLflow was not updated: {_reason(error)}\nLog what is missing later with: {again}")
        if _REFUSED.search(str(error)):
            warn(
                "Credentials are never stored. Give them in tracking.uri= or MLFLOW_TRACKING_URI, or for a server "
                "set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD. If you did, ask for access."
            )
    _store_report(study, {SUMMARY: summary.to_json()}, warn)  # now with MLflow's ids
    return summary


def ship(study: StudyFolder, run: StoredRun, fold: int | None = None) -> Path:
    """The model's folder, after training the final model if it is not there yet."""
    folder = run.model_folder(fold)
    if not folder.exists():
        files = train_final(run.record, snapshot(study), available_cores()).files()
        with staged(folder) as draft:
            for name, content in files.items():
                write_bytes(draft / name, content)
    return folder


def _model_loader(summary: Summary) -> str:
    """Found here, so that the process which logs it need not load a booster."""
    if not (summary.model and summary.winner):
        return ""
    return inspect.getsource(ranker_named(summary.winner.settings["ranker"]).load_alone)


def _reason(error: Exception) -> str:
    return hide(str(error).strip() or repr(error)).splitlines()[0][:200]


def _store_report(study: StudyFolder, files: Mapping[str, bytes | None], tell: Callable[[str], None]) -> None:
    """Write these files in the report folder, and remove those that are None. What others wrote there is kept."""
    folder = study.report_folder
    present = {name: (folder / name).read_bytes() for name in files if (folder / name).is_file()}
    strange = [name for name, old in present.items() if bytes_digest(old) != study.record.written.get(name)]
    if doomed := [name for name in strange if present[name] != files[name]]:
        if SUMMARY in strange or not study.record.written:  # as from a clone or a colleague
            shelf = study.path / "earlier" / f"found_{digest(*map(bytes_digest, present.values()))[:6]}" / "report"
            for name, content in present.items():
                write_bytes(shelf / name, content)
            tell(f"The report that was in {folder} may hold work of yours. It is kept in {shelf}.")
        else:
            for path in (folder / name for name in doomed):
                kept = path.replace(path.with_stem(f"{path.stem}.edited-{bytes_digest(present[path.name])[:6]}"))
                use = f" To use it: python -m harness report {study.name} judgments={kept}" * (path.stem == "to_judge")
                tell(f"{path} was edited. That version is kept as {kept}.{use}")
    for name, new in files.items():
        if new is None:
            (folder / name).unlink(missing_ok=True)
            study.record.written.pop(name, None)
        else:
            write_bytes(folder / name, new)
            study.record.written[name] = bytes_digest(new)
    study.save()
