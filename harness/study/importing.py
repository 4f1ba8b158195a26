"""Runs that exist already, as TREC files, tables or columns of scores, become a study like any other."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.config import Config
from harness.data.dataset import Dataset
from harness.data.reading import Given
from harness.data.runs import RunSource, read_runs
from harness.errors import ConfigError
from harness.files import bytes_digest, digest
from harness.io.text import plain_name
from harness.records.run import Run, RunRecord
from harness.review.checks import check_data, check_settings
from harness.review.names import check_contributors, choose_baseline, name_runs
from harness.study.enrolling import enrol
from harness.study.inputs import note_inputs
from harness.study.study import Invocation, Study
from harness.training.identity import study_key


def name_files(files: Sequence[Path]) -> dict[str, Path]:
    names = list(map(plain_name, files))
    if len(set(names)) < len(names):  # alike in different folders
        names = [file.with_name(plain_name(file)).as_posix() for file in files]
    if len(set(names)) < len(names):
        raise ConfigError(f"The run {max(names, key=names.count)} is given twice. Give each run once.")
    return dict(zip(names, files, strict=True))


def read_imported(config: Config, judgments: Given, sources: Mapping[str, RunSource]) -> tuple[Dataset, list[Run]]:
    check_settings(config)
    data, scored = read_runs(judgments, list(sources.values()), config.data)
    check_data(data, config)
    runs = []
    for name, (rows, scores) in zip(sources, scored, strict=True):
        identity = digest(data.fingerprint, name, bytes_digest(rows.tobytes()), bytes_digest(scores.tobytes()))
        runs.append(Run(RunRecord(identity, "imported", data.fingerprint, name), rows, scores))
    names = name_runs([run.record for run in runs], ())
    choose_baseline(config.baseline, list(names.values()))
    check_contributors(config.judge.contributors, names)
    return data, runs


def import_runs(invocation: Invocation, config: Config, judgments: Given, sources: Mapping[str, RunSource]) -> Study:
    data, runs = read_imported(config, judgments, sources)
    data.save(invocation.workspace.snapshots)
    ids = [run.record.id for run in runs]
    study = enrol(invocation, config, digest(study_key(config, data), sorted(ids)), data, ())
    for run in runs:
        if study.run(run.record.id) is None:
            run.save(study.run_folder(run.record.id), data.ids)
    study.record.others, study.record.from_frame = ids, not isinstance(judgments, str)
    note_inputs(study, [config.data.path, *(source for source in sources.values() if isinstance(source, Path))])
    study.save()
    return study
