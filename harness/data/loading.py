"""The way in: settings to `Dataset`, through a cache of snapshots."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.config import Columns, DataConfig, Depth, Simulator, plain
from harness.data import simulator
from harness.data.assemble import assemble, hide_outside_pool
from harness.data.baselines import ModelReader, for_reading, with_baselines, without_rivals
from harness.data.click_log import check_no_log_keys, is_click_name
from harness.data.columns import LOG_ROLES, select_features
from harness.data.dataset import Dataset
from harness.data.hashing import pair_keys
from harness.data.reading import Sheet, Votes, as_declared, merge_votes, read_sheet, read_votes
from harness.errors import ConfigError, DataError, some
from harness.files import digest, file_digest, source_digest, write_text
from harness.io.column_names import require
from harness.io.letor import sizes_file
from harness.io.paths import SIDE_FILES, beside_the_data, list_files, locate, model_files
from harness.io.spool import spooling_in
from harness.io.text import decoding, ignore_progress, plain_name

OnProgress = Callable[[float], None]


def load(
    config: DataConfig,
    frame: pd.DataFrame | None = None,
    on_progress: OnProgress | None = None,
    models: ModelReader | None = None,
) -> Dataset:
    """Read the frame, else the files at `data.path`, else make the built-in collection."""
    notes: list[str] = []
    if config.self_matches != "keep":
        raise ConfigError("data.self_matches is for runs that you import. Remove those rows from your own data.")
    depth, judgments, counts = config.pool.depth, None, None
    if config.judgments:
        judgments, counts = _read_evidence(config.judgments, config, notes)
    if config.clicks:
        earlier, counts = counts, read_votes(config.clicks, config, []).joinable().counts
        if counts is None or earlier is not None:
            raise ConfigError("data.clicks must name the one click log: a table with a click and a position column.")
    readable = for_reading(config, models)
    own = _for_features(readable, has_labels=judgments is not None, has_log=counts is not None)
    if frame is not None:
        sheet = read_sheet(frame, own, notes)
    elif config.path is not None:
        with decoding(config.encoding):
            sheet = _read_files(config.path, config, own, notes, on_progress)
    else:
        sheet = _built_in(readable)
        depth = depth or (None if config.simulator.sessions else simulator.POOL_DEPTH)
    if counts is not None:
        if sheet.counts is not None or "doc" not in sheet.rows:
            raise DataError(
                "A log is joined to features by query and document: give one log, and set data.columns.doc."
            )
        sheet = replace(sheet, rows=sheet.rows.assign(pair=pair_keys(sheet.rows)), counts=counts)
    if sheet.counts is None:
        check_no_log_keys(config)
    sheet = with_baselines(sheet, config, models)
    if config.incumbent in model_files(config):  # its scores cannot be ranks
        config = replace(config, incumbent=f"+{config.incumbent}")
    data = without_rivals(assemble(sheet, judgments, config, notes))
    return (hide_outside_pool(data, depth) if depth else data).with_leaks()


def _read_evidence(path: str, config: DataConfig, notes: list[str]) -> tuple[Votes | None, pd.DataFrame | None]:
    """A file of judgments, a click log, or a log with judgments in it."""
    votes = read_votes(path, config, notes).joinable()
    return merge_votes(votes, config, notes) if "label" in votes.rows else None, votes.counts


def _read_files(
    path: str, config: DataConfig, own: DataConfig, notes: list[str], on_progress: OnProgress | None
) -> Sheet:
    if config.simulator != Simulator():
        raise ConfigError("data.simulator shapes the built-in collection, so it cannot go with data.path.")
    parts = locate(path, exclude=beside_the_data(config))
    total = sum(file.stat().st_size for file in parts) or 1
    sheet = read_sheet(
        list(parts), own, notes, (lambda size: on_progress(size / total)) if on_progress else ignore_progress
    )
    if any(parts.values()) and not config.columns.fold:
        sheet.rows["fold"] = sheet.rows["file"].map({str(file): part for file, part in parts.items()}).astype("str")
    if "fold" in sheet.rows and "=" in next(iter(parts)).parent.name and sheet.rows["fold"].nunique() == 1:
        del sheet.rows["fold"]  # one partition of a split is a table like any other
    is_sized = sheet.form == "letor" and str(sheet.rows["query"].iloc[0]).startswith(
        f"{plain_name(next(iter(parts)))}:"
    )
    if unused := [file.name for part in parts for file in _beside(part) if not (is_sized and file == sizes_file(part))]:
        notes.append(f"Not used, though they lie beside the data: {some(unused)}. Weights and positions go in columns.")
    return replace(sheet, rows=as_declared(sheet.rows, path, config))


def _beside(path: Path) -> list[Path]:
    names = dict.fromkeys(name + ending for name in (path.name, plain_name(path)) for ending in SIDE_FILES)
    return [file for file in map(path.with_name, names) if file.is_file()]


def _built_in(config: DataConfig) -> Sheet:
    if config.columns != Columns() or any(
        (config.judgments, config.clicks, config.categorical, config.grades, config.scale)
    ):
        raise ConfigError("The data keys that were set describe your own files. Set data.path too.")
    sheet = simulator.simulate(config.simulator.queries, config.simulator.seed)
    if config.incumbent_column not in (None, "incumbent"):
        name = require(str(config.incumbent_column), sheet.schema.features, "data.incumbent")
        sheet.rows["incumbent"] = sheet.features[:, sheet.schema.features.index(name)].astype(float)
        sheet.schema = replace(sheet.schema, incumbent=name)
    return simulator.with_log(sheet, config.simulator) if config.simulator.sessions else sheet


def load_chosen(config: DataConfig, frame: pd.DataFrame | None, models: ModelReader) -> Dataset:
    """The data with only the features that `data.features` chooses."""
    if config.candidates.depth:
        raise ConfigError("data.candidates.depth is a choice of training, and has no meaning when loading.")
    data = load(replace(config, features=config.feature_rules(ablated=False) or None), frame, models=models)
    chosen = select_features(data.schema, config.feature_rules())
    if chosen == data.feature_names:
        return data
    categories = {name: levels for name, levels in data.schema.categories.items() if name in chosen}
    schema = replace(data.schema, features=chosen, categories=categories, on_request=())
    return replace(data, features=data.take(slice(None), chosen), schema=schema)


def load_cached(
    config: DataConfig,
    store: Path,
    rules: Iterable[str] = (),
    on_progress: OnProgress | None = None,
    frame: pd.DataFrame | None = None,
    models: ModelReader | None = None,
) -> Dataset:
    """The data as a memory-mapped snapshot. The cache is keyed by the files' content, not their dates.

    `rules` are the `data.features` of all cells: the snapshot has every column that any of them asks for.
    """
    config = replace(config, features=tuple(sorted(set(rules))) or None, feature_sets={}, without=None)
    config = replace(config, candidates=Depth(), trusted=())
    if frame is not None:
        with spooling_in(store):
            return Dataset.open(load(config, frame, models=models).save(store))
    pointer = store / "by-source" / _source_key(config)
    if not (pointer.is_file() and (store / pointer.read_text() / "schema.json").is_file()):
        with spooling_in(store):
            folder = load(config, on_progress=on_progress, models=models).save(store)
        if pointer.name != _source_key(config):  # the file changed while it was being read
            return Dataset.open(folder)
        write_text(pointer, folder.name)
    return Dataset.open(store / pointer.read_text())


def _source_key(config: DataConfig) -> str:
    files: list[Path] = []
    if config.path is not None:
        files += locate(config.path, exclude=beside_the_data(config))
    for path in beside_the_data(config):
        files += list_files(path) if path in config.model_labels else locate(path)
    files += [file for path in files for file in _beside(path)]
    contents = [(str(path), file_digest(path)) for path in files]
    return digest(contents, plain(config), source_digest("data/**/*.py", "rankers/*.py", "arrays.py"))


def _for_features(config: DataConfig, has_labels: bool, has_log: bool) -> DataConfig:
    """With judgments or a log in a file of their own, the keys for their columns are about that file."""
    is_clicks = config.columns.label and has_log and is_click_name(config.columns.label[0])
    elsewhere = ["label"] * bool(has_labels or is_clicks) + list(LOG_ROLES) * has_log
    logged = has_log and config.incumbent_column and config.incumbent_column in (config.columns.position, "position")
    columns = replace(config.columns, **dict.fromkeys(elsewhere))
    return replace(config, columns=columns, incumbent=None if logged else config.incumbent)
