"""Existing TREC runs become a study like any other."""

from collections.abc import Sequence
from pathlib import Path

from harness.config import Config
from harness.data.loading import SNAPSHOTS
from harness.data.runs import read_runs
from harness.errors import ConfigError
from harness.files import digest, file_digest
from harness.metrics.grades import gains
from harness.records.run import RunOutput, RunRecord
from harness.sweep.cells import study_key
from harness.sweep.inputs import note_inputs
from harness.sweep.naming import check_contributors, choose_baseline, name_runs
from harness.sweep.running import Invocation, check_ruler, enrol


def import_runs(invocation: Invocation, config: Config, judgments: str, files: Sequence[Path]) -> None:
    check_ruler(config)
    names = [file.name.removesuffix(".gz") for file in files]
    if len(set(names)) < len(names):  # alike in different folders
        names = [file.as_posix().removesuffix(".gz") for file in files]
    if len(set(names)) < len(names):
        raise ConfigError(f"The run {max(names, key=names.count)} is given twice. Give each run once.")
    data, runs = read_runs(judgments, files, config.data)
    gains(data.rows["label"].dropna().to_numpy(), config.eval.conventions.gain, "eval.gain")
    records = [
        RunRecord(imported_id(data.fingerprint, name, file_digest(file)), "imported", data.fingerprint, name)
        for name, file in zip(names, files, strict=True)
    ]
    choose_baseline(config.baseline, records, name_runs(records, ()))
    check_contributors(config.judge.contributors, name_runs(records, ()))
    data.save(SNAPSHOTS)
    ids = [record.id for record in records]
    study = enrol(invocation, config, digest(study_key(config, data), sorted(ids)), data, ())
    for record, (rows, scores) in zip(records, runs, strict=True):
        if study.run(record.id) is None:
            RunOutput(record, {"rows": rows, "score": scores}).save(study.run_folder(record.id), data)
    study.others = ids
    note_inputs(study, [judgments, *files])
    study.save()


def imported_id(fingerprint: str, name: str, content: str) -> str:
    """`content` is the digest of the run's file."""
    return digest(fingerprint, name, content)
