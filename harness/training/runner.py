"""A cell from start to finish. It needs only the data and its configuration, and never raises."""

import time
import traceback
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numba.core.event import install_timer
from threadpoolctl import threadpool_limits

from harness.config import Config, parse, plain
from harness.data.dataset import Dataset
from harness.data.splits import split_queries
from harness.errors import ConfigError, HarnessError
from harness.metrics.metric import average
from harness.objectives.diagnostics import Census
from harness.rankers.problem import seconds_building
from harness.rankers.scorer import Scorer, serving_cost
from harness.records.run import Run, RunRecord, Trace
from harness.training.cell import Cell, resolve
from harness.training.fold import Fit, train_fold
from harness.training.identity import deciding_versions, run_versions
from harness.training.parts import Part
from harness.training.targets import targets_of

_BY_TEST_ROW = ("rows", "score", "at_best_metric", "at_best_loss", "at_half")


def new_record(cell: Cell, data: Dataset) -> RunRecord:
    loss = cell.objective.loss
    return RunRecord(
        cell.id, "trained", data.fingerprint, settings=cell.settings, config=plain(cell.config), params=cell.params,
        family=loss.family, meaning=loss.meaning, refit=cell.plan.refit, versions=run_versions(),
    )  # fmt: skip


def failure(record: RunRecord, error: str, details: str | None = None) -> Run:
    return Run(replace(record, status="failed", error=error, traceback=details))


def run_cell(config: Config, record: RunRecord, data: Dataset, threads: int) -> Run:
    started, spent, compiled = time.perf_counter(), time.process_time() - seconds_building(), list[float]()
    try:
        _check_versions(record)
        cell = resolve(config, data)
        if cell.id != record.id:
            raise ConfigError(f"This worker has other code for the loss {config.objective.name} than the sweep has.")
        with threadpool_limits(threads), install_timer("numba:compiler_lock", compiled.append):
            output = _train_safely(cell, record, data, threads)
    except Exception as error:
        message = (str(error).strip().splitlines() or [""])[0]
        kind = "" if isinstance(error, HarnessError) else f"{type(error).__name__}: "
        output = failure(record, kind + message, traceback.format_exc())
    own = max(time.process_time() - seconds_building() - spent - sum(compiled), 0.0)
    return replace(output, record=replace(output.record, seconds=time.perf_counter() - started, own_seconds=own))


def train_final(record: RunRecord, data: Dataset, threads: int) -> Scorer:
    """A cross-validated run's recipe on all queries, for the folds' median number of rounds."""
    config = parse(Config, record.config)  # its parameters are taken from the record, as they were used
    cell = replace(
        resolve(replace(config, ranker=replace(config.ranker, params={}, monotone={})), data), params=record.params
    )
    every = np.ones(len(data.query_ids), bool)
    train = Part.of_queries(data, targets_of(cell, data, every), every)
    return Fit(cell, train, None, threads).run(int(np.median(record.rounds)))


def _check_versions(record: RunRecord) -> None:
    ours, wanted = deciding_versions(run_versions()), deciding_versions(record.versions)
    if other := [name for name in wanted if ours.get(name) != wanted[name]]:
        has, needs = (", ".join(f"{name} {versions.get(name)}" for name in other) for versions in (ours, wanted))
        raise ConfigError(f"This worker has {has}, and the sweep has {needs}. Install the same on both.")


def _train_safely(cell: Cell, record: RunRecord, data: Dataset, threads: int) -> Run:
    try:
        return _train(cell, record, data, threads)
    except Exception as error:
        # With quantised gradients LightGBM can choose a split that has an empty side, and then gives up.
        if not (cell.params.get("use_quantized_grad") and "best_split_info" in str(error)):
            raise
    exact = cell.params | {"use_quantized_grad": False}
    return _train(replace(cell, params=exact), replace(record, params=exact), data, threads)


def _train(cell: Cell, record: RunRecord, data: Dataset, threads: int) -> Run:
    censuses: list[Census] = []
    results, models, gains = [], dict[str, bytes](), np.zeros(len(cell.features))
    for number, fold in enumerate(split_queries(data, cell.config.split).folds, start=1):
        results.append(result := train_fold(cell, data, fold, threads, censuses))
        models |= {f"fold{number}/{name}": content for name, content in result.scorer.files().items()}
        gains += result.scorer.model.importance()
    arrays = {name: np.concatenate([result.arrays[name] for result in results]) for name in results[0].arrays}
    for rows, names in (("rows", _BY_TEST_ROW), ("valid_rows", ("valid_rows", "valid_score"))):
        in_file_order = np.argsort(data.column("input_order")[arrays[rows]])
        arrays |= {name: arrays[name][in_file_order] for name in names}
    arrays |= {"gradient_shares": censuses[0].query_shares, "training_sizes": censuses[0].query_sizes}
    arrays["gradient_by_rank"] = censuses[0].by_rank
    typical = sorted(results, key=lambda result: result.rounds)[len(results) // 2]  # as the final model will be
    census: dict[str, Any] = {"pairs": censuses[0].pairs, "gradient": censuses[0].gradient}
    record = replace(
        record,
        validation=average(np.concatenate([result.validation for result in results])),
        rounds=[result.rounds for result in results],
        validation_loss=average(np.array([result.curve["loss"].iloc[result.rounds - 1] for result in results])),
        best_metric_rounds=[result.best_metric_round for result in results],
        best_loss_rounds=[result.best_loss_round for result in results],
        census=census,
        cost=serving_cost(typical.scorer.model, data.take(arrays["rows"][:1000], cell.features)),
        importance=dict(zip(cell.features, (gains / (gains.sum() or 1)).tolist(), strict=True)),
    )
    curves = pd.concat(result.curve.assign(fold=number) for number, result in enumerate(results, start=1))
    return Run(record, arrays.pop("rows"), arrays.pop("score"), Trace(**arrays, curves=curves), models)
