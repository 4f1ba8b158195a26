"""A study's review, written to its report folder and logged to MLflow."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.config import Config, TrackingConfig, parse
from harness.records.study import Study
from harness.report.writing import write_report
from harness.sweep.judgments import current_data
from harness.sweep.reviewing import review
from harness.sweep.shipping import model_folder, ship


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


def publish(study: Study, may_train: bool) -> Published:
    """The report is written first, so that nothing that goes wrong with the last training or MLflow can cost it."""
    for thread in threading.enumerate():
        if isinstance(thread, WarmUp):
            thread.join()
    config, warnings = parse(Config, study.config), []
    reviewed = review(study, config, current_data(study))
    study.save()  # only now: settings that the review refuses are not kept
    summary = reviewed.summary
    summary["model"] = summary["mlflow_run_id"] = None
    winner = next((run for run in summary["runs"] if run["name"] == (summary["verdict"] or {}).get("winner")), None)
    run = study.run(winner["id"]) if winner and winner["kind"] == "trained" else None
    if run:
        summary["model"] = {"path": model_folder(run).as_posix(), "folds": len(run.record.rounds), "mlflow_uri": None}
    write_report(reviewed, study.report_folder)
    if run and may_train:
        ship(run)
    try:
        from harness.tracking.logging import log_study

        log_study(study, config.tracking, reviewed)
    except Exception as error:  # a dead server, a locked store, a full disk: the records are safe regardless
        reason = (str(error).strip().splitlines() or [repr(error)])[0][:200]
        warnings.append(
            f"MLflow was not updated: {reason}\nLog what is missing later with: python -m harness report {study.name}"
        )
    return Published(summary, config, warnings)
