"""The sweep's owner: validate the grid, reuse what is finished, run the rest, store each result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from uuid import uuid4

import numpy as np
from filelock import FileLock

from harness.arrays import spread
from harness.config import Config, parse, plain
from harness.data.loading import load_cached
from harness.data.ranking_data import RankingData
from harness.data.splits import split_queries
from harness.errors import ConfigError, DataError, suggest
from harness.metrics.extremes import best_and_worst, blind_metric
from harness.metrics.grades import Grades, gains
from harness.metrics.ranking import rank
from harness.metrics.ruler import Metric, measure
from harness.records.run import RunRecord
from harness.records.study import SWEEPS, Request, Study
from harness.sweep.baselines import plan_baselines
from harness.sweep.cells import Grid, check_shared, plan_grid, resolve, running_order, study_key
from harness.sweep.executors import Executor, Job
from harness.sweep.naming import check_contributors, choose_baseline, name_runs, swept_axes
from harness.sweep.training.cell import blank_record


@dataclass(frozen=True)
class Invocation:
    """One command. Hydra's own launchers and sweepers may hand it its cells in several calls."""

    name: str
    command: str
    id: str = field(default_factory=lambda: uuid4().hex)
    notices: list[str] = field(default_factory=list)  # for the user, at the end


class Observer:
    """What a sweep tells whoever watches it."""

    def reading(self, share: float) -> None: ...

    def planned(self, grid: Grid, reused: int) -> None: ...

    def finished(self, name: str, record: RunRecord) -> None: ...


def prepare(
    configs: Sequence[Config],
    labels: Sequence[str],
    observer: Observer,
    on_data: Callable[[RankingData], None] | None = None,
) -> tuple[RankingData, Grid]:
    """Read the data and check the whole grid against it."""
    first = configs[0]
    check_ruler(first)
    for config in configs[1:]:
        check_shared(first, config)
    data = load_cached(
        first.data, [name for config in configs for name in config.data.features or ()], observer.reading
    )
    if on_data:
        on_data(data)
    gains(data.rows["label"].dropna().to_numpy(), first.eval.conventions.gain, "eval.gain")
    if not (data.labels > 0).any():
        raise DataError("No label is above 0, so there is nothing relevant to rank. Check data.columns.label.")
    if not (data.labels[spread(split_queries(data, first.split).tested, data.offsets)] > 0).any():
        raise DataError(
            "The test part has no label above 0, so nothing can be measured on it. Judge it, or split anew."
        )
    grid = plan_grid(configs, labels, data)
    metric, grades = Metric.parse(first.eval.metric), Grades(data.labels, data.offsets, first.eval.conventions)
    best, worst = (
        measure(metric, order, grades) for order in best_and_worst(rank(grades.values, data.offsets), grades)
    )
    if grid.cells and np.allclose(best, worst, equal_nan=True):
        raise blind_metric(metric)
    for name in first.data.trusted:
        if name not in data.feature_names:
            raise ConfigError(f"data.trusted: no feature is named {name!r}. {suggest(name, data.feature_names)}")
    return data, grid


def check_ruler(config: Config) -> None:
    if Metric.parse(config.eval.metric).is_coverage:
        raise ConfigError(
            f"{config.eval.metric} describes the judgments, so it cannot be eval.metric. List it in eval.metrics."
        )
    for name in config.eval.metrics:
        Metric.parse(name)


def run_grid(
    invocation: Invocation,
    configs: Sequence[Config],
    labels: Sequence[str],
    executor: Executor,
    observer: Observer,
    meanwhile: Callable[[], object] | None = None,
) -> list[float]:
    """Each configuration's validation metric; NaN where it was skipped or failed.

    `meanwhile` is called once training is under way. With it, the grid is taken to be the whole sweep.
    """
    config, (data, grid) = configs[0], prepare(configs, labels, observer)
    jobs = [Job(cell.config, blank_record(cell, data)) for cell in sorted(grid.cells, key=running_order)]
    if meanwhile and not jobs:
        raise ConfigError(str(grid.requests[0].skipped))
    SWEEPS.joinpath(invocation.name).mkdir(parents=True, exist_ok=True)
    with FileLock(SWEEPS / invocation.name / ".study"):
        key, current = study_key(config, data), Study.find(invocation.name)
        if current and current.invocation == invocation.id:
            check_shared(parse(Config, current.config), config)
            if current.key != key:
                raise ConfigError("These cells read different columns, which only the default launcher can sweep.")
        earlier = _still_standing(current, invocation, config, data) if current and current.key == key else []
        finished = [run.record for request in earlier if current and (run := current.run(request.run or ""))]
        used = {name for cell in grid.cells for name in cell.features}.union(*(run.importance for run in finished))
        baselines = plan_baselines(config, data, used - set(data.schema.distrusted(config.data.trusted)))
        records = list({r.id: r for r in [*(r for r, _ in baselines), *finished, *(j.record for j in jobs)]}.values())
        names = name_runs(records, swept_axes([*earlier, *grid.requests]))
        if meanwhile:
            choose_baseline(config.baseline, records, names)
            check_contributors(config.judge.contributors, names)
        study = enrol(invocation, config, key, data, grid.requests)
        study.others = [record.id for record, _ in baselines]
        study.save()

    unfinished = [job for job in jobs if not _is_done(study, job.record.id)]
    observer.planned(grid, reused=len(jobs) - len(unfinished))
    with executor.running(unfinished, data) as outputs:
        for record, score in baselines:
            if not _is_done(study, record.id):
                score().save(study.run_folder(record.id), data)
        if meanwhile:
            meanwhile()
        for output in outputs:
            output.save(study.run_folder(output.record.id), data)
            observer.finished(names[output.record.id][0], output.record)
    runs = [study.run(request.run) if request.run else None for request in grid.requests]
    return [math.nan if not run or run.record.validation is None else run.record.validation for run in runs]


def enrol(invocation: Invocation, config: Config, key: str, data: RankingData, requests: Sequence[Request]) -> Study:
    """Add to the study of this name."""
    study = Study.resume(invocation.name, key, data.fingerprint, invocation.notices.append)
    requests = [*_still_standing(study, invocation, config, data), *requests]
    study.requests = list({repr((r.choices, r.run)): r for r in requests}.values())
    study.config, study.invocation = plain(config.shared()), invocation.id
    study.note_command(invocation.command)
    return study


def _still_standing(study: Study, invocation: Invocation, config: Config, data: RankingData) -> list[Request]:
    """Forget what an earlier command skipped or failed at, trained on a leak, or trained with a loss since edited."""
    if study.invocation == invocation.id:
        return study.requests
    leaks = set(data.schema.distrusted(config.data.trusted))

    def stands(record: RunRecord) -> bool:
        return record.status == "ok" and leaks.isdisjoint(record.importance) and not _is_superseded(record, data)

    return [request for request in study.requests if (run := study.run(request.run or "")) and stands(run.record)]


def _is_superseded(record: RunRecord, data: RankingData) -> bool:
    config = parse(Config, record.config)
    try:
        return bool(config.objective.target) and resolve(config, data).id != record.id
    except ConfigError:  # the loss is gone, so the run could not ship
        return True


def _is_done(study: Study, run_id: str) -> bool:
    run = study.run(run_id)
    return run is not None and run.record.status == "ok"
