"""A study's review, written to its report folder and logged to MLflow."""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.config import Config, TrackingConfig, parse, plain
from harness.credentials import hide
from harness.files import json_bytes
from harness.records.keeping import store_report
from harness.records.scrubbing import scrub
from harness.records.study import Study
from harness.records.summary import SUMMARY
from harness.report.writing import render_report
from harness.sweep.inputs import note_inputs
from harness.sweep.judgments import current_data
from harness.sweep.reviewing import review
from harness.sweep.shipping import model_folder, ship
from harness.sweep.snapshots import snapshot
from harness.tracking.location import to_store

_REFUSED = re.compile(r"(?i)\b40[13]\b|password|authenticat|access denied|login failed")


@dataclass(frozen=True)
class Published:
    summary: dict[str, Any]
    config: Config
    warnings: list[str]


class WarmUp(threading.Thread):
    """Loads MLflow and opens its store while the cells train. Any error comes again when it is needed."""

    def __init__(self, tracking: TrackingConfig) -> None:
        super().__init__(daemon=True)
        self._tracking = tracking
        self.start()

    def run(self) -> None:
        with suppress(Exception):
            from harness.tracking.store import connect

            connect(self._tracking)


def publish(study: Study, tracking: TrackingConfig) -> Published:
    """The report is written first, so that nothing that goes wrong with the last training or MLflow can cost it.

    `tracking` is as this command was given it. The study's own copy has no credentials.
    """
    for thread in threading.enumerate():
        if isinstance(thread, WarmUp):
            thread.join()
    config, warnings = parse(Config, study.config), list[str]()
    if plain(tracking) != plain(config.tracking):  # a sweeper's parameters chose another
        tracking = config.tracking
    snapshot(study)
    reviewed = review(study, config, current_data(study))
    study.config["tracking"] = to_store(tracking)
    note_inputs(study, [config.data.path, config.data.judgments])
    study.save()  # only now: settings that the review refuses are not kept
    summary = reviewed.summary
    summary["model"] = summary["mlflow_run_id"] = None
    winner = next((run for run in summary["runs"] if run["name"] == (summary["verdict"] or {}).get("winner")), None)
    run = study.run(winner["id"]) if winner and winner["kind"] == "trained" else None
    if run:
        summary["model"] = {"path": model_folder(run).as_posix(), "folds": len(run.record.rounds), "mlflow_uri": None}
    store_report(study, files := render_report(reviewed), warnings.append)
    scrub(study)
    try:
        if run:
            ship(study, run)
    except Exception as error:  # a loss of the user's own may be gone, or fail in any way
        summary["model"] = None
        store_report(study, files := render_report(reviewed), warnings.append)
        warnings.append(f"The winner's model was not made: {_reason(error)}\nTry again with: {_again(study)}")
    try:
        from harness.tracking.logging import log_study

        log_study(study, tracking, reviewed, files)
    except Exception as error:  # a dead server, a locked store, a full disk: the records are safe regardless
        warnings.append(f"MLflow was not updated: {_reason(error)}\nLog what is missing later with: {_again(study)}")
        if _REFUSED.search(str(error)):
            warnings.append(
                "Credentials are never stored. Give them in tracking.uri= or MLFLOW_TRACKING_URI, or for a server "
                "set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
            )
    store_report(study, {SUMMARY: json_bytes(summary)}, warnings.append)  # now with MLflow's ids
    return Published(summary, config, warnings)


def _reason(error: Exception) -> str:
    return hide(str(error).strip() or repr(error)).splitlines()[0][:200]


def _again(study: Study) -> str:
    return f"python -m harness report {study.name}"
