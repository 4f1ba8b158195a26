"""The model that ships."""

from pathlib import Path

import pandas as pd

from harness.config import DataConfig
from harness.data.feature_leaks import describe_leaks
from harness.data.reading import Given
from harness.errors import ConfigError, suggest
from harness.files import staged, write_bytes
from harness.machine import available_cores
from harness.rankers.scorer import Scorer
from harness.records.run import StoredRun
from harness.records.summary import read_summary
from harness.review.names import name_runs, swept_axes
from harness.serving.export import Export, check_format, export_model
from harness.serving.prediction import score_rows
from harness.study.datasets import snapshot
from harness.study.study import Study
from harness.training.runner import train_final


def find_run(study: Study, name: str | None) -> StoredRun:
    """The run of that name; by default the winner."""
    runs = study.runs()
    names = name_runs([run.record for run in runs], swept_axes(study.record.requests))
    known = {names[run.record.id].run: run for run in runs if run.record.status == "ok"}
    if name is None:
        verdict = summary.verdict if (summary := read_summary(study.report_folder)) else None
        if verdict is None:
            raise ConfigError(f"{study.name} has no winner on file. Run `report {study.name}`, or pass run=.")
        if (name := verdict.winner) is None:
            raise ConfigError(f"{study.name} has no winner: every challenger uses a feature that knows the label.")
    if name not in known:
        raise ConfigError(f"{study.name} has no finished run named {name!r}. {suggest(name, known)}")
    return known[name]


def model_folder(run: StoredRun, fold: int | None = None) -> Path:
    """With one split, the model that was tested ships. After cross-validation, one trained on all queries does."""
    if run.record.kind != "trained":
        raise ConfigError(f"{run.record.name} was not trained here, so it has no model.")
    folds = len(run.record.rounds)
    if fold is not None and not 1 <= fold <= folds:
        raise ConfigError(f"fold={fold} does not exist: this run has folds 1 to {folds}.")
    return run.folder / "models" / ("final" if fold is None and folds > 1 else f"fold{fold or 1}")


def ship(study: Study, run: StoredRun, fold: int | None = None) -> Path:
    """The model's folder, after training the final model if it is not there yet."""
    folder, data = model_folder(run, fold), snapshot(study)
    leaks = data.schema.distrusted(study.config.data.trusted)
    if used := [leak for name, leak in leaks.items() if name in run.record.features]:
        raise ConfigError(" ".join(describe_leaks(used)))
    if not folder.exists():
        files = train_final(run.record, data, available_cores()).files()
        with staged(folder) as draft:
            for name, content in files.items():
                write_bytes(draft / name, content)
    return folder


def predict(study: Study, rows: Given, config: DataConfig, run: str | None, fold: int | None) -> pd.DataFrame:
    scorer = Scorer.open(ship(study, find_run(study, run), fold))
    return score_rows(scorer, snapshot(study).feature_names, rows, config)


def export(study: Study, format: str, run: str | None, file_name: str | None = None) -> Export:
    check_format(format)
    scorer = Scorer.open(ship(study, find_run(study, run)))
    return export_model(scorer, snapshot(study), format, study.name, file_name)
