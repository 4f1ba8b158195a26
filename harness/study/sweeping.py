"""The sweep's owner: validate the grid, reuse what is finished, run the rest, store each result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd
from filelock import FileLock

from harness.config import Config
from harness.data.dataset import Dataset
from harness.data.loading import load_cached
from harness.errors import ConfigError
from harness.machine import release_memory
from harness.rankers import outside, ranker_named
from harness.records.run import RunRecord
from harness.review.checks import check_data, check_order_matters, check_settings
from harness.review.names import check_contributors, choose_baseline, name_runs, swept_axes
from harness.study.enrolling import enrol, still_standing
from harness.study.study import Invocation, Study
from harness.study.workspace import Workspace
from harness.training.baselines import plan_baselines
from harness.training.executors import DaskCluster, Executor, Job
from harness.training.grid import SweepPlan, check_shared, plan_grid, running_order
from harness.training.identity import study_key
from harness.training.runner import new_record


@dataclass(frozen=True)
class Batch:
    """Cells that are asked for together."""

    configs: Sequence[Config]
    labels: Sequence[str]  # how the user asked for each
    executor: Executor
    frame: pd.DataFrame | None = None  # the data, if it is not at `data.path`
    is_whole: bool = True  # else more of the sweep may follow, as under a tuner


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
    data = load_cached(first.data, workspace.snapshots, rules, observer.reading, batch.frame, outside)
    observer.read(data, first)
    check_data(data, first)
    grid = plan_grid(batch.configs, batch.labels, data)
    if grid.cells:
        check_order_matters(data, first)
    if not isinstance(batch.executor, DaskCluster):  # whose workers may have devices that this machine lacks
        for cell in grid.cells:
            if check_device := getattr(ranker_named(cell.config.ranker.name), "check_device", None):
                check_device(cell.params)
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
        key, current = study_key(config, data), Study.find(workspace, invocation.name)
        if current and current.record.invocation == invocation.id:
            check_shared(current.config, config)
            if current.record.key != key:
                raise ConfigError("These cells read different columns, which only the default launcher can sweep.")
        earlier = still_standing(current, invocation, config, data) if current and current.record.key == key else []
        finished = [run.record for request in earlier if current and (run := current.run(request.run))]
        used = {name for cell in grid.cells for name in cell.features}.union(*(run.features for run in finished))
        baselines = plan_baselines(config, data, used - set(data.schema.distrusted(config.data.trusted)))
        records = [*(record for record, _ in baselines), *finished, *(job.record for job in jobs)]
        names = name_runs(list({r.id: r for r in records}.values()), swept_axes([*earlier, *grid.requests]))
        if batch.is_whole:
            choose_baseline(config.baseline, list(names.values()))
            check_contributors(config.judge.contributors, names)
        study = enrol(invocation, config, key, data, grid.requests)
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


def _is_done(study: Study, run_id: str) -> bool:
    run = study.run(run_id)
    return run is not None and run.record.status == "ok"
