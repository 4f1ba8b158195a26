"""A study's review, written to its report folder and logged to MLflow."""

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from harness.config import TrackingConfig, plain
from harness.credentials import hide
from harness.errors import ConfigError
from harness.objectives.loss import Loss
from harness.records.run import RunRecord
from harness.records.summary import SUMMARY, ShippedModel, Summary
from harness.report.writing import render_report
from harness.review.summary import review
from harness.study.datasets import snapshot
from harness.study.inputs import data_inputs, note_inputs
from harness.study.judgments import keep_list, stored_judgments
from harness.study.keeping import store_report
from harness.study.scrubbing import scrub
from harness.study.shipping import model_folder, ship
from harness.study.study import Study
from harness.tracking import calls
from harness.tracking.location import to_store
from harness.training.cell import own_loss
from harness.training.processes import Helper

_REFUSED = re.compile(r"(?i)\b40[13]\b|password|authenticat|access denied|login failed")


class WarmUp(threading.Thread):
    """Loads MLflow and opens its store while the cells train. Any error comes again when it is needed."""

    def __init__(self, tracking: Callable[[], TrackingConfig]) -> None:
        super().__init__(daemon=True)
        self._tracking = tracking
        self.start()

    def run(self) -> None:
        with suppress(Exception):
            calls.open_store(self._tracking())


def review_study(study: Study) -> Summary:
    """The review of what is stored, with the places where it is."""
    if not (runs := study.runs()):
        reasons = [request.skipped for request in study.record.requests if request.skipped]
        raise ConfigError(reasons[0] if reasons else f"{study.name} has no finished run yet. Run its sweep again.")
    loaded, losses = [run.load() for run in runs], _own_losses([run.record for run in runs])
    summary = review(snapshot(study), loaded, study.config, stored_judgments(study), study.record, losses)
    relative = study.workspace.relative
    summary = summary.with_run_fields(
        "scores", {run.record.id: relative(run.scores_path) for run in runs if run.record.status == "ok"}
    )
    if summary.winner and summary.winner.kind == "trained" and (winner := study.run(summary.winner.id)):
        return replace(
            summary, model=ShippedModel(path=relative(model_folder(winner)), folds=len(winner.record.rounds))
        )
    return summary


def _own_losses(records: Sequence[RunRecord]) -> dict[str, type[Loss]]:
    """Those that can still be imported. The others are left out of the comparison of losses."""
    found = {}
    for record in (record for record in records if record.status == "ok"):
        if (target := record.config.get("objective", {}).get("target")) and target not in found:
            with suppress(ConfigError):
                found[target] = own_loss(target)[0]
    return found


def publish(
    study: Study,
    tracking: TrackingConfig,
    warn: Callable[[str], None],
    show: Callable[[Summary], None] | None = None,
    helper: Helper | None = None,
) -> Summary:
    """The report is written first, so that nothing that goes wrong with the last training or MLflow can cost it.

    `tracking` is as this command was given it. The study's own copy has no credentials. `show` gets the review as
    soon as there is one. `helper` has loaded MLflow.
    """
    for thread in threading.enumerate():
        if isinstance(thread, WarmUp):
            thread.join()
    config, again = study.config, f"python -m harness report {study.name}"
    if plain(tracking) != plain(config.tracking):  # a sweeper's parameters chose another
        tracking = config.tracking
    summary = review_study(study)
    study.record.config["tracking"] = to_store(tracking, study.workspace.root)
    note_inputs(study, data_inputs(study))
    study.save()  # only now: settings that the review refuses are not kept
    if show:
        show(summary)
    if helper:
        with suppress(ConfigError):
            helper.start(calls.open_store, study.workspace.tracking(tracking))
    if summary.tables.to_judge is not None:
        keep_list(study, summary.tables.to_judge)
    store_report(study, files := render_report(summary), warn)
    scrub(study)
    try:
        if summary.model and summary.winner and (winner := study.run(summary.winner.id)):
            ship(study, winner)
    except Exception as error:  # a loss of the user's own may be gone, or fail in any way
        summary = replace(summary, model=None)
        store_report(study, files := render_report(summary), warn)
        warn(f"The winner's model was not made: {_reason(error)}\nTry again with: {again}")
    try:
        ids = [study.record.id, *(record.id for record in study.retired())]
        arguments = summary, files, ids, study.workspace.tracking(tracking), study.workspace.root
        summary, notices = helper.call(calls.log, *arguments) if helper else calls.log(*arguments)
        for notice in notices:
            warn(notice)
    except Exception as error:  # a dead server, a locked store, a full disk: the records are safe regardless
        warn(f"MLflow was not updated: {_reason(error)}\nLog what is missing later with: {again}")
        if _REFUSED.search(str(error)):
            warn(
                "Credentials are never stored. Give them in tracking.uri= or MLFLOW_TRACKING_URI, or for a server "
                "set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD. If you did, ask for access."
            )
    store_report(study, {SUMMARY: summary.to_json()}, warn)  # now with MLflow's ids
    return summary


def _reason(error: Exception) -> str:
    return hide(str(error).strip() or repr(error)).splitlines()[0][:200]
