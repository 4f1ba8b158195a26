"""The way in: settings to `RankingData`, through a cache of snapshots."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from harness.config import Columns, DataConfig, Depth, Simulator, plain
from harness.data import simulator
from harness.data.assemble import assemble, hide_outside_pool
from harness.data.columns import require, select_features
from harness.data.formats.letor import sizes_file
from harness.data.ranking_data import RankingData
from harness.data.reading import ignore_progress, read_judgments, read_sheet
from harness.data.sources import locate
from harness.errors import ConfigError
from harness.files import digest, file_digest, source_digest, write_text

OnProgress = Callable[[float], None]


def load(config: DataConfig, frame: pd.DataFrame | None = None, on_progress: OnProgress | None = None) -> RankingData:
    """Read the frame, else the files at `data.path`, else make the built-in collection."""
    notes: list[str] = []
    depth = config.pool.depth
    if frame is not None:
        sheet = read_sheet(frame, _for_features(config), notes)
    elif config.path is not None:
        if config.simulator != Simulator():
            raise ConfigError("data.simulator shapes the built-in collection, so it cannot go with data.path.")
        parts = locate(config.path, exclude=config.judgments)
        total = sum(path.stat().st_size for path in parts) or 1
        on_bytes = (lambda size: on_progress(size / total)) if on_progress else ignore_progress
        sheet = read_sheet(list(parts), _for_features(config), notes, on_bytes)
        if any(parts.values()) and not config.columns.fold:
            named = {str(path): part for path, part in parts.items()}
            sheet.rows["fold"] = sheet.rows["file"].map(named).astype("str")
    else:
        if config.columns != Columns() or config.judgments or config.categorical or config.grades or config.scale:
            raise ConfigError("The data keys that were set describe your own files. Set data.path too.")
        sheet = simulator.simulate(config.simulator.queries, config.simulator.seed)
        depth = depth or simulator.POOL_DEPTH
        if config.incumbent_column not in (None, "incumbent"):
            name = require(str(config.incumbent_column), sheet.schema.features, "data.incumbent")
            sheet.rows["incumbent"] = sheet.features[:, sheet.schema.features.index(name)].astype(float)
            sheet.schema = replace(sheet.schema, incumbent=name)
    judgments = read_judgments(config.judgments, config, notes) if config.judgments else None
    data = assemble(sheet, judgments, config, notes)
    return (hide_outside_pool(data, depth) if depth else data).with_leaks()


def load_chosen(config: DataConfig, frame: pd.DataFrame | None) -> RankingData:
    """The data with only the features that `data.features` chooses."""
    if config.candidates.depth:
        raise ConfigError("data.candidates.depth is a choice of training, and has no meaning when loading.")
    data = load(config, frame)
    chosen = select_features(data.schema, config.features)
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
) -> RankingData:
    """The data as a memory-mapped snapshot. The cache is keyed by the files' content, not their dates.

    `rules` are the `data.features` of all cells: the snapshot has every column that any of them asks for.
    """
    config = replace(config, features=tuple(sorted(set(rules))) or None, candidates=Depth(), trusted=())
    if frame is not None:
        return RankingData.open(load(config, frame).save(store))
    pointer = store / "by-source" / _source_key(config)
    if not (pointer.is_file() and (store / pointer.read_text() / "schema.json").is_file()):
        folder = load(config, on_progress=on_progress).save(store)
        pa.default_memory_pool().release_unused()  # the workers will need it
        if pointer.name != _source_key(config):  # the file changed while it was being read
            return RankingData.open(folder)
        write_text(pointer, folder.name)
    return RankingData.open(store / pointer.read_text())


def _source_key(config: DataConfig) -> str:
    files: list[Path] = []
    if config.path is not None:
        files += locate(config.path, exclude=config.judgments)
    if config.judgments:
        files += locate(config.judgments)
    files += filter(None, map(sizes_file, list(files)))
    contents = [(str(path), file_digest(path)) for path in files]
    return digest(contents, plain(config), source_digest("data/**/*.py", "arrays.py"))


def _for_features(config: DataConfig) -> DataConfig:
    """With judgments in a file of their own, `data.columns.label` names a column of that file."""
    return replace(config, columns=replace(config.columns, label=None)) if config.judgments else config
