"""What `harness.sweep`, `compare` and `open_review` do. The commands go through the same steps."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.config import INPUT_KEYS, plain
from harness.data.dataset import Dataset
from harness.data.judgments import Judgments
from harness.data.reading import Given, as_given
from harness.data.runs import RunSource
from harness.errors import ConfigError
from harness.io.paths import relocated
from harness.io.tables import from_nested, is_nested
from harness.records.study import History
from harness.records.summary import read_summary
from harness.study.importing import import_runs, name_files, read_imported
from harness.study.publishing import WarmUp, review_study
from harness.study.reviews import InMemory, Review, Stored, published
from harness.study.study import Invocation, Study
from harness.study.sweeping import Batch, Observer, run_batch
from harness.study.workspace import Workspace
from harness.training.keys import (
    MODEL_LABELS,
    READING,
    REVIEWING,
    SELF_MATCHES,
    allow_only,
    as_command,
    configure,
    executor_of,
    expand,
)
from harness.training.processes import load_ahead

Root = str | os.PathLike[str] | None


def sweep(
    data: Any, grid: Mapping[str, Iterable[Any]], settings: Mapping[str, Any], name: str | None, root: Root
) -> Review:
    workspace, given = _workspace(root), None if data is None else _given(data)
    keys = _keys(settings, given, name, workspace)
    executor, configs, labels = executor_of(keys), *expand(grid, keys)
    load_ahead()
    batch = Batch(configs, labels, executor, given if isinstance(given, pd.DataFrame) else None)
    name, tracking = configs[0].name or workspace.fresh_name(), configs[0].tracking
    unsaved = {"data.path": "YOUR_DATAFRAME.parquet"} if batch.frame is not None else {}
    invocation = Invocation(workspace, name, as_command(["-m"], keys | unsaved | {"name": name}, grid))
    with workspace.owning(name):
        run_batch(invocation, batch, Observer(), lambda: WarmUp(lambda: workspace.tracking(tracking)))
        return published(Study.open(workspace, name), tracking, invocation.notices)


def compare(data: Any, runs: Any, settings: Mapping[str, Any], name: str | None, root: Root) -> Review:
    allow_only(list(settings), ("name", MODEL_LABELS, SELF_MATCHES, *READING, *REVIEWING), "compare")
    workspace, given, sources = _workspace(root), _given(data), _run_sources(runs, data)
    keys = _keys(settings, given, name, workspace)
    config = configure(keys)
    given = given if isinstance(given, pd.DataFrame) else str(config.data.path)
    if config.name is None:
        history = History(from_frame=isinstance(given, pd.DataFrame))
        return InMemory(*read_imported(config, given, sources), config, history, Judgments()).reviewed()
    files = [str(source) if isinstance(source, Path) else run for run, source in sources.items()]
    words = ["evaluate", keys.pop("data.path", "YOUR_DATAFRAME.parquet"), *files]
    invocation = Invocation(workspace, config.name, as_command(words, keys, {}))
    with workspace.owning(config.name):
        return published(import_runs(invocation, config, given, sources), config.tracking, invocation.notices)


def open_review(name: str, root: Root) -> Review:
    study = Study.open(_workspace(root), name)
    summary = review_study(study)
    if on_file := read_summary(study.report_folder):
        summary = summary.with_run_fields("mlflow_run_id", {run.id: run.mlflow_run_id for run in on_file.runs})
        same_model = on_file.model and summary.model and on_file.model.path == summary.model.path
        summary = replace(
            summary, mlflow_run_id=on_file.mlflow_run_id, model=on_file.model if same_model else summary.model
        )
    return Review(summary, Stored(study.workspace, name, study.record.id, study.config.tracking))


def _workspace(root: Root) -> Workspace:
    """Fixed now, as a notebook may change its folder later."""
    return Workspace(Path(root or "").expanduser().absolute())


def _given(data: Any) -> Given:
    if is_nested(data):
        return from_nested(data)
    return data.to_frame() if isinstance(data, Dataset) else as_given(data)


def _keys(settings: Mapping[str, Any], data: Given | None, name: str | None, workspace: Workspace) -> dict[str, Any]:
    """A study finds its files from its root, so if that is not the current folder their paths are made whole."""
    keys = {key.lstrip("+"): os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in settings.items()}
    for key, value in (("data.path", data), ("name", name)):
        if value is not None and key in keys:
            raise ConfigError(f"{key} is given both as an argument and in settings. Give it once.")
        if isinstance(value, str):
            keys[key] = value
    if isinstance(keys.get("data.model_labels"), pd.DataFrame):
        raise ConfigError("data.model_labels names columns or files. Pass a DataFrame to Review.with_model_labels.")
    for key in ("data.model_labels", "data.baselines"):
        if isinstance(keys.get(key), list | tuple):
            keys[key] = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in keys[key]]
    if workspace.root != Path.cwd():
        files = {key: value for key, value in keys.items() if key in INPUT_KEYS}
        whole = plain(relocated(configure(files).data, lambda path: str(Path(path).expanduser().absolute())))
        keys |= {key: whole[key.removeprefix("data.")] for key in files}
    return keys


def _run_sources(runs: Any, data: Any) -> dict[str, RunSource]:
    if isinstance(runs, Mapping):
        named = {str(name): source for name, source in runs.items()}
    elif isinstance(runs, Sequence | pd.Index) and all(isinstance(run, str | os.PathLike) for run in runs):
        listed = [runs] if isinstance(runs, str) else list(runs)
        named = dict(zip(name_files([Path(run) for run in listed]), listed, strict=True))
        named = {run if _is_column(run, data) else name: run for name, run in named.items()}
    else:
        raise ConfigError("runs must be a list of column names, or a mapping from a name to scores, a frame or a file.")
    if not named:
        raise ConfigError("runs is empty. Name the baseline first, and then the runs to compare with it.")
    return {name: _run_source(source, data) for name, source in named.items()}


def _is_column(source: Any, data: Any) -> bool:
    if not isinstance(source, str):
        return False
    in_frame = isinstance(data, pd.DataFrame) and source.lstrip("+-") in data
    return in_frame or not os.path.exists(os.path.expanduser(source))  # noqa: PTH110, PTH111


def _run_source(source: Any, data: Any) -> RunSource:
    if _is_column(source, data) or isinstance(source, pd.DataFrame):
        return source
    if is_nested(source):
        return from_nested(source)
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser()
    if isinstance(source, pd.Series) and isinstance(data, pd.DataFrame) and not source.index.equals(data.index):
        if not (source.index.is_unique and source.index.isin(data.index).all()):
            raise ConfigError("A Series of scores must have the data's index. To go by position, pass .to_numpy().")
        source = source.reindex(data.index)
    return np.asarray(source)
