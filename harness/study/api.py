"""What `harness.sweep`, `compare` and `open_review` do, and the `Review` that they return."""

import os
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from harness.config import AXES, INPUT_KEYS, Config, amended, parse, plain, stated_keys
from harness.data.dataset import Dataset, Given
from harness.data.runs import RunSource
from harness.data.sheets import as_given
from harness.errors import ConfigError
from harness.io.paths import relocated
from harness.io.tables import from_nested, is_nested
from harness.records.study import History
from harness.records.summary import Flag, Summary, Verdict
from harness.report import tables
from harness.report.pages import Explanation, html, markdown
from harness.report.wording import figure_name
from harness.review.decision import failing
from harness.serving.export import Export
from harness.study.loader import load
from harness.study.publication import Publisher
from harness.study.runs import Batch, Invocation, Observer, import_runs, name_files, read_imported, run_batch
from harness.study.stores import MemoryStore
from harness.study.study import Study
from harness.study.warm_up import WarmUp
from harness.study.workspace import StudyFolder, Workspace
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
    with_layout,
)
from harness.training.processes import load_ahead

PathOrFrame: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_AFTER_READING = (*AXES, "data.feature_sets", "data.trusted", SELF_MATCHES)
Root = str | os.PathLike[str] | None


class Review:
    """A verdict with its evidence, from `harness.sweep`, `harness.compare` or `harness.open_review`."""

    def __init__(self, summary: Summary, study: Study) -> None:
        self._summary, self._study = summary, study

    def __repr__(self) -> str:
        return f"<Review of {self.summary.name}: {self.summary.headline}>"

    def _repr_html_(self) -> str:
        return self.html()

    @property
    def summary(self) -> Summary:
        """Frozen and typed, with the fields of `summary.json`."""
        return self._summary

    @property
    def verdict(self) -> Verdict | None:
        """None if there is nothing to compare with the baseline."""
        return self.summary.verdict

    @property
    def flags(self) -> tuple[Flag, ...]:
        """Those that were raised, the most severe first."""
        return self.summary.flags

    @property
    def failing(self) -> list[str]:
        """What `fail_on` names and this review meets. The command line would exit with status 3."""
        return failing(self.summary, self._study.latest().config.fail_on)

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row a run, as in `runs.csv`."""
        return tables.runs(self.summary)

    @property
    def effects(self) -> pd.DataFrame:
        """What each value of each swept axis is worth."""
        return tables.effects(self.summary)

    @property
    def by_query(self) -> pd.DataFrame:
        """The winner and the baseline on each query, the greatest loss first."""
        return _copy(self.summary.tables.by_query, ["query", "winner", "baseline", "difference"])

    @property
    def to_judge(self) -> pd.DataFrame:
        """The documents that would best settle the comparison. Fill in `label`, and pass it to `with_judgments`."""
        return _copy(self.summary.tables.to_judge, ["item", "query", "doc", "label", "scale", "probability"])

    @property
    def to_label(self) -> pd.DataFrame:
        """The pairs worth sending to a model judge. Fill in `model_label`, and pass it to `with_model_labels`."""
        return self._study.latest().pairs_to_label()

    def markdown(self) -> str:
        """The text of `report.md`."""
        return markdown(self.summary)

    def html(self) -> str:
        """The text of `report.html`, which is also what a notebook shows."""
        return html(self.summary)

    def explain(self, query: object) -> Explanation:
        """One query, by its id or its text: both rankings side by side, and the features that moved them."""
        return Explanation(self._study.latest().explain(self.summary, str(query)), figure_name(self.summary))

    def with_judgments(self, judgments: PathOrFrame, settings: dict[str, Any] | None = None) -> "Review":
        """The review after a round of judging. A named one keeps the judgments, and its report is written again.

        `settings` say how to read them, as in `{"data.duplicates": "latest"}`.
        """
        with self._study.editing() as study:
            study.add_judgments(as_given(judgments), _reading(study.config, settings).data)
            return _published(study)

    def with_model_labels(self, labels: PathOrFrame, settings: dict[str, Any] | None = None) -> "Review":
        """The review with a model judge's labels as inputs of the estimate. Otherwise as `with_judgments`."""
        with self._study.editing() as study:
            study.add_model_labels([as_given(labels)], _reading(study.config, settings).data)
            return _published(study)

    def predict(self, rows: PathOrFrame, run: str | None = None, fold: int | None = None) -> pd.DataFrame:
        """`query`, `doc`, `score` and `rank` for each row, in the order given; by default from this review's winner."""
        study = self._study.latest()
        scored = study.predict(as_given(rows), study.config.data, run or self._winner, fold)
        return scored.set_axis(rows.index) if isinstance(rows, pd.DataFrame) and len(rows) == len(scored) else scored

    def export(self, format: str, run: str | None = None) -> Export:
        """The model for `solr` or `opensearch`, or the booster's `native` file: its `content`, and `notes` to heed."""
        return self._study.latest().export(format, run or self._winner)

    @property
    def _winner(self) -> str | None:
        return self.verdict.winner if self.verdict else None


def sweep(
    data: Any, grid: Mapping[str, Iterable[Any]], settings: Mapping[str, Any], name: str | None, root: Root
) -> Review:
    loaded, settings = _as_loaded(
        data, _laid_out(settings, ("data",), [*grid, *["data.path"] * (data is not None)]), grid, ("data",)
    )
    workspace, given = _workspace(root), _frame_of(loaded) if loaded else None if data is None else _given(data)
    keys = _keys(settings, given, name, workspace)
    executor, configs, labels = executor_of(keys), *expand(grid, keys)
    load_ahead()
    batch = Batch(configs, labels, executor, given if isinstance(given, pd.DataFrame) else None, loaded=loaded)
    name, tracking = configs[0].name or workspace.fresh_name(), configs[0].tracking
    unsaved = {"data.path": "YOUR_DATAFRAME.parquet"} if batch.frame is not None else {}
    invocation = Invocation(workspace, name, as_command(["-m"], keys | unsaved | {"name": name}, grid))
    with workspace.owning(name):
        run_batch(invocation, batch, Observer(), lambda: WarmUp(lambda: workspace.tracking(tracking)))
        return _published(Study.on_disk(StudyFolder.open(workspace, name), tracking), invocation.notices)


def compare(data: Any, runs: Any, settings: Mapping[str, Any], name: str | None, root: Root) -> Review:
    allow_only(list(settings), ("name", MODEL_LABELS, SELF_MATCHES, *READING, *REVIEWING), "compare")
    loaded, settings = _as_loaded(data, _laid_out(settings, (*READING, MODEL_LABELS, SELF_MATCHES)), (), READING)
    workspace, table, sources = _workspace(root), None if loaded else _given(data), _run_sources(runs, data)
    keys = _keys(settings, table, name, workspace)
    config = configure(keys)
    given = loaded or (table if isinstance(table, pd.DataFrame) else str(config.data.path))
    if config.name is None:
        history = History(from_frame=not isinstance(given, str))
        return _published(Study(MemoryStore(*read_imported(config, given, sources), config, history)))
    files = [str(source) if isinstance(source, Path) else run for run, source in sources.items()]
    words = ["evaluate", keys.pop("data.path", "YOUR_DATAFRAME.parquet"), *files]
    invocation = Invocation(workspace, config.name, as_command(words, keys, {}))
    with workspace.owning(config.name):
        folder = import_runs(invocation, config, given, sources)
        return _published(Study.on_disk(folder, config.tracking), invocation.notices)


def open_review(name: str, root: Root) -> Review:
    study = Study.on_disk(StudyFolder.open(_workspace(root), name))
    summary = study.review()
    if on_file := study.store.published():
        summary = summary.with_run_fields("mlflow_run_id", {run.id: run.mlflow_run_id for run in on_file.runs})
        same_model = on_file.model and summary.model and on_file.model.path == summary.model.path
        summary = replace(
            summary, mlflow_run_id=on_file.mlflow_run_id, model=on_file.model if same_model else summary.model
        )
    return Review(summary, study)


def _workspace(root: Root) -> Workspace:
    """Fixed now, as a notebook may change its folder later."""
    return Workspace(Path(root or "").expanduser().absolute())


def _given(data: Any) -> Given:
    return from_nested(data) if is_nested(data) else as_given(data)


def _laid_out(settings: Mapping[str, Any], kept: Sequence[str], given: Collection[str] = ()) -> dict[str, Any]:
    """With the keys of `data.layout`, but for those that are `given` in another way."""
    return {key: value for key, value in with_layout(settings, kept).items() if key in settings or key not in given}


def _as_loaded(
    data: Any, settings: Mapping[str, Any], swept: Collection[str], kept: Sequence[str]
) -> tuple[Dataset | None, Mapping[str, Any]]:
    """The result of `load`, and the settings on top of those of its keys that start as `kept` does.

    It is read again only if the settings say to read it otherwise.
    """
    if not (isinstance(data, Dataset) and (origin := data.origin)):
        return None, settings
    settings = {key.lstrip("+"): value for key, value in settings.items()}
    if "data.path" in settings:
        raise ConfigError("data.path is given both as an argument and in settings. Give it once.")
    keys = stated_keys(origin.config, "data.")
    reading = {k: v for k, v in _keys(settings, None, None, _workspace(None)).items() if k.startswith("data.")}
    reading = {key: value for key, value in reading.items() if not key.startswith(_AFTER_READING)}
    if (config := configure(keys | reading).data) != origin.config:
        data = load(config, origin.frame)
    return data, {k: v for k, v in keys.items() if k.startswith(tuple(kept)) and k not in swept} | settings


def _frame_of(data: Dataset) -> pd.DataFrame | None:
    return data.origin.frame if data.origin else None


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


def _reading(config: Config, settings: dict[str, Any] | None) -> Config:
    if strange := [key for key in settings or () if not key.startswith("data.")]:
        raise ConfigError(f"Only the keys under data. say how to read labels, and {strange[0]} is not one.")
    usual = replace(config, data=config.data.for_another_file())
    return parse(Config, amended(plain(usual), with_layout(settings or {}, READING)))


def _copy(table: pd.DataFrame | None, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(columns=columns) if table is None else table.copy()


def _published(study: Study, notices: Sequence[str] = ()) -> Review:
    messages = list(notices)
    summary = study.publish(Publisher(messages.append))
    messages += [f"{run.name} failed: {run.error}" for run in summary.runs if run.status != "ok"]
    messages += [f"Skipped {cell.cell}: {cell.reason}" for cell in summary.cells.skipped]
    for message in messages:
        warnings.warn(message, stacklevel=4)
    return Review(summary, study)
