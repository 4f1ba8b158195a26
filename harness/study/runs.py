"""How runs join a study: trained by a sweep, which reuses what is finished, or imported from files and columns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import pandas as pd
from filelock import FileLock

from harness.config import Config, parse, plain
from harness.data.dataset import Dataset, Given
from harness.data.runs import RunSource, read_runs
from harness.data.snapshots import as_stored_before, open_snapshot, save
from harness.errors import ConfigError
from harness.files import bytes_digest, digest
from harness.io.text import plain_name
from harness.machine import release_memory
from harness.rankers import ranker_named
from harness.records.run import Run, RunRecord
from harness.records.study import AskedCell, StudyRecord
from harness.review.checks import check_data, check_order_matters, check_settings
from harness.review.names import check_contributors, choose_baseline, name_runs, swept_axes
from harness.study.inputs import note_inputs
from harness.study.loader import load_cached
from harness.study.workspace import StudyFolder, Workspace
from harness.training.baselines import plan_baselines
from harness.training.cell import resolve
from harness.training.executors import DaskCluster, Executor, Job
from harness.training.grid import SweepPlan, check_shared, plan_grid, running_order
from harness.training.identity import study_key
from harness.training.runner import new_record


@dataclass(frozen=True)
class Invocation:
    """One command or call. Hydra's own launchers and sweepers may hand it its cells one at a time."""

    workspace: Workspace
    name: str
    command: str
    id: str = field(default_factory=lambda: uuid4().hex)
    notices: list[str] = field(default_factory=list)  # for the user, at the end


def _enrol(
    invocation: Invocation,
    config: Config,
    key: str,
    data: Dataset,
    requests: Sequence[AskedCell] = (),
    imported: Collection[str] = (),
) -> StudyFolder:
    """Add to the study of this name and key."""
    study = _resume(invocation, key, data, imported)
    every = [*_still_standing(study, invocation, config, data), *requests]
    study.record.requests = list({repr((request.choices, request.run)): request for request in every}.values())
    study.record.config, study.record.invocation = plain(config.shared()), invocation.id
    study.record.note_command(invocation.command)
    return study


def _still_standing(study: StudyFolder, invocation: Invocation, config: Config, data: Dataset) -> list[AskedCell]:
    """Forget what an earlier command skipped or failed at, trained on a leak, or trained with a loss since edited."""
    if study.record.invocation == invocation.id:
        return study.record.requests
    leaks = set(data.schema.distrusted(config.data.trusted))

    def stands(record: RunRecord) -> bool:
        return record.status == "ok" and leaks.isdisjoint(record.features) and not _is_superseded(record, data)

    return [request for request in study.record.requests if (run := study.run(request.run)) and stands(run.record)]


def _resume(invocation: Invocation, key: str, data: Dataset, imported: Collection[str]) -> StudyFolder:
    """The current study if it has this key, else a retired one that has, else a new one."""
    workspace, name = invocation.workspace, invocation.name
    current = StudyFolder.find(workspace, name)
    if current and current.record.key == key:
        return current
    study = StudyFolder(workspace, StudyRecord(name, key=key, data=data.fingerprint))
    study = next((StudyFolder(workspace, record) for record in study.retired() if record.key == key), study)
    if current:
        shelf = current.retire()
        invocation.notices.append(
            f"{name} starts anew: its data, split, metric or code changed. The old is in {shelf}."
        )
        same_rows = current.record.data == data.fingerprint and (
            not imported or {*current.record.others} <= {*imported}
        )
        _carry_over(current, study, data, same_rows, shelf)
    return study


def _carry_over(earlier: StudyFolder, study: StudyFolder, data: Dataset, same_rows: bool, shelf: Path) -> None:
    """Added judgments belong to a query and a document, and never to a row's place."""
    rounds, lists, fault = earlier.rounds(), earlier.path / "lists", None
    has_added = bool(len(rounds) or len(rounds.model_labels))
    if not same_rows and (has_added or lists.exists()):
        try:
            old = open_snapshot(earlier.workspace.snapshots / earlier.record.data)
        except FileNotFoundError:
            fault = "the data that they were made for is gone"
        else:
            fault, rounds = _why_not_carried(old, data), rounds.carried(old, data)
    if not (same_rows or data.schema.has_doc_ids) and lists.exists():
        lists.rename(shelf / "lists")
    if not has_added:
        study.record.cautions = study.record.cautions or earlier.record.cautions
    elif fault:
        study.record.cautions = [f"The labels that were added before the data changed do not carry over: {fault}."]
    else:
        study.keep_rounds(rounds)
        study.record.inputs = earlier.record.inputs


def _why_not_carried(old: Dataset, new: Dataset) -> str | None:
    if not (old.schema.has_doc_ids and new.schema.has_doc_ids):
        return "without document ids, nothing shows which results they were about"
    before, now = old.evidence.grades, new.evidence.grades
    if before and now and (before.scale.worst != now.scale.worst or abs(before.scale.best - now.scale.best) > 1):
        return f"the grades ran from {before.scale}, and now run from {now.scale}"
    return None


def _is_superseded(record: RunRecord, data: Dataset) -> bool:
    config = parse(Config, record.config)
    try:
        return bool(config.objective.target) and resolve(config, data).id != record.id
    except ConfigError:  # the loss is gone, so the run could not ship
        return True


@dataclass(frozen=True)
class Batch:
    """Cells that are asked for together."""

    configs: Sequence[Config]
    labels: Sequence[str]  # how the user asked for each
    executor: Executor
    frame: pd.DataFrame | None = None  # the data, if it is not at `data.path`
    is_whole: bool = True  # else more of the sweep may follow, as under a tuner
    loaded: Dataset | None = None  # the data, if it has been read already


class Observer:
    """What a sweep tells whoever watches it."""

    def reading(self, share: float) -> None: ...

    def read(self, data: Dataset, config: Config) -> None: ...

    def planned(self, grid: SweepPlan, reused: int) -> None: ...

    def finished(self, name: str, record: RunRecord) -> None: ...


def prepare(workspace: Workspace, batch: Batch, observer: Observer) -> tuple[Dataset, SweepPlan]:
    """Read the data and check the whole grid against it."""
    first = batch.configs[0]
    check_settings(first)
    for config in batch.configs[1:]:
        check_shared(first, config)
    rules = [rule for config in batch.configs for rule in config.data.feature_rules(ablated=False)]
    data = load_cached(first.data, workspace.snapshots, rules, observer.reading, batch.loaded or batch.frame)
    if first.name and (current := StudyFolder.find(workspace, first.name)):
        data = as_stored_before(data, workspace.snapshots / current.record.data)
    observer.read(data, first)
    check_data(data, first)
    grid = plan_grid(batch.configs, batch.labels, data)
    if grid.cells:
        check_order_matters(data, first)
    if not isinstance(batch.executor, DaskCluster):  # whose workers may have devices that this machine lacks
        for cell in grid.cells:
            ranker_named(cell.config.ranker.name).check_device(cell.params)
    return data, grid


def run_batch(
    invocation: Invocation, batch: Batch, observer: Observer, meanwhile: Callable[[], object] | None = None
) -> list[float]:
    """Each cell's validation metric; 0, the worst, where it was skipped or failed, since a tuner takes no NaN.

    `meanwhile` is called once training is under way.
    """
    workspace, config = invocation.workspace, batch.configs[0]
    data, grid = prepare(workspace, batch, observer)
    jobs = [Job(cell.config, new_record(cell, data)) for cell in sorted(grid.cells, key=running_order)]
    if batch.is_whole and not jobs:
        raise ConfigError(str(grid.requests[0].skipped))
    (workspace.sweeps / invocation.name).mkdir(parents=True, exist_ok=True)
    with FileLock(workspace.sweeps / invocation.name / ".study"):
        key, current = study_key(config, data), StudyFolder.find(workspace, invocation.name)
        if current and current.record.invocation == invocation.id:
            check_shared(current.config, config)
            if current.record.key != key:
                raise ConfigError("These cells read different columns, which only the default launcher can sweep.")
        earlier = _still_standing(current, invocation, config, data) if current and current.record.key == key else []
        finished = [run.record for request in earlier if current and (run := current.run(request.run))]
        used = {name for cell in grid.cells for name in cell.features}.union(*(run.features for run in finished))
        baselines = plan_baselines(config, data, used - set(data.schema.distrusted(config.data.trusted)))
        records = [*(record for record, _ in baselines), *finished, *(job.record for job in jobs)]
        names = name_runs(list({r.id: r for r in records}.values()), swept_axes([*earlier, *grid.requests]))
        if batch.is_whole:
            choose_baseline(config.baseline, list(names.values()))
            check_contributors(config.judge.contributors, names)
        study = _enrol(invocation, config, key, data, grid.requests)
        study.record.others = [record.id for record, _ in baselines]
        study.record.from_frame = batch.frame is not None
        study.save()

    unfinished = [job for job in jobs if not _is_done(study, job.record.id)]
    observer.planned(grid, reused=len(jobs) - len(unfinished))
    with batch.executor.running(unfinished, data, workspace.snapshots / data.fingerprint) as outputs:
        for record, score in baselines:
            if not _is_done(study, record.id):
                score().save(study.run_folder(record.id), data.ids)
        release_memory()
        if meanwhile:
            meanwhile()
        for output in outputs:
            output.save(study.run_folder(output.record.id), data.ids)
            observer.finished(names[output.record.id].run, output.record)
    runs = [study.run(request.run) for request in grid.asked]
    return [(run and run.record.validation) or 0.0 for run in runs]


def _is_done(study: StudyFolder, run_id: str) -> bool:
    run = study.run(run_id)
    return run is not None and run.record.status == "ok"


def name_files(files: Sequence[Path]) -> dict[str, Path]:
    names = list(map(plain_name, files))
    if len(set(names)) < len(names):  # alike in different folders
        names = [file.with_name(plain_name(file)).as_posix() for file in files]
    if len(set(names)) < len(names):
        raise ConfigError(f"The run {max(names, key=names.count)} is given twice. Give each run once.")
    return dict(zip(names, files, strict=True))


def read_imported(
    config: Config, judgments: Given | Dataset, sources: Mapping[str, RunSource]
) -> tuple[Dataset, list[Run]]:
    check_settings(config)
    data, scored = read_runs(judgments, list(sources.values()), config.data)
    check_data(data, config)
    runs = []
    for name, (rows, scores) in zip(sources, scored, strict=True):
        identity = digest(data.fingerprint, name, bytes_digest(rows.astype(int).data), bytes_digest(scores.tobytes()))
        runs.append(Run(RunRecord(identity, "imported", data.fingerprint, name), rows, scores))
    names = name_runs([run.record for run in runs], ())
    choose_baseline(config.baseline, list(names.values()))
    check_contributors(config.judge.contributors, names)
    return data, runs


def import_runs(
    invocation: Invocation, config: Config, judgments: Given | Dataset, sources: Mapping[str, RunSource]
) -> StudyFolder:
    data, runs = read_imported(config, judgments, sources)
    save(data, invocation.workspace.snapshots)
    ids = [run.record.id for run in runs]
    study = _enrol(invocation, config, digest(study_key(config, data), sorted(ids)), data, imported=ids)
    for run in runs:
        if study.run(run.record.id) is None:
            release_memory()
            run.save(study.run_folder(run.record.id), data.ids)
    study.record.others, study.record.from_frame = ids, not isinstance(judgments, str)
    note_inputs(study, [config.data.path, *(source for source in sources.values() if isinstance(source, Path))])
    study.save()
    return study
