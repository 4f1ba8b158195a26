"""The `data.*` keys become a whole `Dataset`, with production's models scored, and are cached as snapshots."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.config import DataConfig, Depth, plain
from harness.data import simulator
from harness.data.dataset import Dataset
from harness.data.features import select_features
from harness.data.inputs import OnProgress, read_dataset, side_files
from harness.data.snapshots import open_snapshot, save
from harness.errors import ConfigError, HarnessError, count
from harness.files import bytes_digest, digest, file_digest, source_digest, write_bytes, write_text
from harness.io.paths import beside_the_data, list_files, locate
from harness.io.questions import Inquiry, inquiring
from harness.io.spool import spooling_in
from harness.rankers.production import features_of_models, with_model_baselines


def load(config: DataConfig, frame: pd.DataFrame | None = None) -> Dataset:
    """With only the features that `data.features` chooses, and a note of where it came from."""
    if config.candidates.depth:
        raise ConfigError("data.candidates.depth is a choice of training, and has no meaning when loading.")
    data = _read(replace(config, features=config.feature_rules(ablated=False)), frame)
    origin = data.origin and data.origin._replace(
        config=config, frame=None if frame is None else frame.copy(deep=False)
    )
    return replace(data.with_features(select_features(data.schema, config.feature_rules())), origin=origin)


def write_layout(config: DataConfig, out: Path, tell: Callable[[str], None]) -> None:
    """All that is understood of the data, and the open questions. Answers in an earlier file are kept beside it."""
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise ConfigError(f"out={out} must end in .yaml.")
    with suppress(HarnessError), inquiring(inquiry := Inquiry()):  # `check` itself meets it next
        load(replace(config, candidates=Depth(), without=None))
    text = inquiry.as_layout(config)
    if out.is_file() and (earlier := out.read_bytes()) != text.encode():
        write_bytes(kept := out.with_stem(f"{out.stem}.earlier-{bytes_digest(earlier)[:6]}"), earlier)
        tell(f"What was in {out} is kept as {kept}.")
    write_text(out, text)
    tell(f"Wrote {out}, with {count(len(inquiry.questions), 'open question')}. Use it with data.layout={out}")


def load_cached(
    config: DataConfig,
    store: Path,
    rules: Iterable[str] = (),
    on_progress: OnProgress | None = None,
    given: pd.DataFrame | Dataset | None = None,
) -> Dataset:
    """The data as a memory-mapped snapshot. The cache is keyed by the files' content, not their dates.

    `rules` are the `data.features` of all cells: the snapshot has every column that any of them asks for.
    """
    config = replace(config, features=tuple(sorted(set(rules))) or None, feature_sets={}, without=None)
    config = replace(config, candidates=Depth(), trusted=())
    if not _is_writable(store):  # which `check` has no need of
        return given if isinstance(given, Dataset) else _read(config, given, on_progress)
    with spooling_in(store):
        if given is not None:
            return open_snapshot(save(given if isinstance(given, Dataset) else _read(config, given), store))
        pointer = store / "by-source" / _source_key(config)
        if not (pointer.is_file() and (store / pointer.read_text() / "schema.json").is_file()):
            folder = save(_read(config, on_progress=on_progress), store)
            if pointer.name != _source_key(config):  # the file changed while it was being read
                return open_snapshot(folder)
            write_text(pointer, folder.name)
    return open_snapshot(store / pointer.read_text())


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.path.isdir(folder) and os.access(folder, os.W_OK)  # noqa: PTH112


@inquiring()
def _read(config: DataConfig, frame: pd.DataFrame | None = None, on_progress: OnProgress | None = None) -> Dataset:
    asked = replace(config, features=(*(config.features or ()), *features_of_models(config)) or None)
    data = read_dataset(asked, frame, on_progress)
    assert data.origin is not None
    data = with_model_baselines(data, data.origin)
    is_simulated = frame is None and config.path is None and not config.simulator.sessions
    depth = config.pool.depth or simulator.PAGE * is_simulated
    return (data.pooled(depth) if depth else data).with_leaks()


def _source_key(config: DataConfig) -> str:
    files: list[Path] = []
    if config.path is not None:
        files += locate(config.path, exclude=beside_the_data(config))
    for path in beside_the_data(config):
        files += list_files(path) if path in config.model_labels else locate(path)
    files += [file for path in files for file in side_files(path)]
    contents = [(str(path), file_digest(path)) for path in files]
    code = source_digest("data/*.py", "io/*.py", "rankers/*.py", "study/loader.py", "arrays.py")
    return digest(contents, plain(config), code)
