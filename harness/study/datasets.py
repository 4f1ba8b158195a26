"""A study's snapshot of its data. It lives in the cache, so it may have to be read again from the source."""

import shutil
from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from harness.config import DataConfig, parse
from harness.data.dataset import Dataset
from harness.data.runs import read_runs
from harness.data.snapshots import open_snapshot, save
from harness.errors import DataError, HarnessError
from harness.study.inputs import located_data
from harness.study.loader import load_cached
from harness.study.workspace import StudyFolder


def snapshot(study: StudyFolder) -> Dataset:
    store, fingerprint = study.workspace.snapshots, study.record.data
    with suppress(FileNotFoundError):
        return open_snapshot(store / fingerprint)
    shutil.rmtree(store / fingerprint, ignore_errors=True)  # a part of it may be left
    cause = "It came from a DataFrame." if study.record.from_frame else "It does not read as it did."
    try:
        for data in () if study.record.from_frame else _readings(study):
            if data.fingerprint == fingerprint:
                return open_snapshot(save(data, store))
    except HarnessError as error:
        cause = f"{str(error).rstrip('.')}."
    raise DataError(
        f"{store / fingerprint}, the data of {study.name}, is gone and cannot be rebuilt from "
        f"{study.config.data.path or 'its source'}. {cause} "
        "Put back that folder or the files as they were, or run the sweep again on today's data."
    )


def _readings(study: StudyFolder) -> Iterator[Dataset]:
    config, runs = located_data(study), study.runs()
    if imported := [pd.read_parquet(run.scores_path) for run in runs if run.record.kind == "imported"]:
        yield read_runs(str(config.path), imported, config)[0]
        return
    # The columns that are read depend on the `data.features` of one command's cells, which may be any of these.
    trained = [parse(DataConfig, run.record.config["data"]) for run in runs if run.record.kind == "trained"]
    rules = [frozenset(each.feature_rules(ablated=False)) for each in trained]
    for chosen in dict.fromkeys([frozenset[str]().union(*rules), *rules, frozenset[str]()]):
        yield load_cached(config, study.workspace.snapshots, chosen)
