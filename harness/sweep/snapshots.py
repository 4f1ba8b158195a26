"""A study's snapshot of its data. It lives in the cache, so it may have to be read again from the source."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from harness.config import Config, DataConfig, parse
from harness.data.loading import SNAPSHOTS, load_cached
from harness.data.ranking_data import RankingData
from harness.data.runs import read_runs
from harness.errors import DataError, HarnessError
from harness.files import file_digest
from harness.records.study import Study
from harness.sweep.importing import imported_id
from harness.sweep.inputs import after_move, input_files


def snapshot(study: Study) -> RankingData:
    folder = SNAPSHOTS / study.data
    with suppress(FileNotFoundError):
        return RankingData.open(folder)
    shutil.rmtree(folder, ignore_errors=True)  # a part of it may be left
    config, cause = parse(Config, study.config).data, "It no longer reads as it did."
    try:
        for data in _readings(study, config):
            if data.fingerprint == study.data:
                return RankingData.open(data.save(SNAPSHOTS))
    except HarnessError as error:
        cause = f"{str(error).rstrip('.')}."
    raise DataError(
        f"{folder}, the data of {study.name}, is gone and cannot be rebuilt from "
        f"{config.path or 'the built-in collection'}. {cause} "
        "Put back that folder or the files as they were, or run the sweep again on today's data."
    )


def _readings(study: Study, config: DataConfig) -> Iterator[RankingData]:
    path, judgments = (source and after_move(source) for source in (config.path, config.judgments))
    config = replace(config, path=path, judgments=judgments)
    records = [run.record for run in study.runs()]
    if imported := [record for record in records if record.kind == "imported"]:
        by_content = {file_digest(file): file for file in input_files(study)}
        files = []
        for record in imported:
            name = str(record.name)
            same = (file for content, file in by_content.items() if imported_id(study.data, name, content) == record.id)
            if (file := next(same, None)) is None:
                raise DataError(f"The run {name} has changed, or is gone.")
            files.append(file)
        yield read_runs(str(config.path), files, config)[0]
        return
    # The columns that are read depend on the `data.features` of one command's cells, which may be any of these.
    rules = [frozenset(record.config["data"]["features"] or ()) for record in records if record.kind == "trained"]
    for chosen in dict.fromkeys([frozenset[str]().union(*rules), *rules, frozenset[str]()]):
        yield load_cached(config, chosen)
