"""From the `data.*` keys to a `Dataset`: which files are read, and for what."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.config import Columns, DataConfig, Simulator
from harness.data import simulator
from harness.data.assembly import assemble
from harness.data.click_log import check_no_log_keys
from harness.data.dataset import INCUMBENT, Dataset, Origin
from harness.data.sheets import Sheet, name_of, read_candidates, read_judgments
from harness.errors import ConfigError, some
from harness.io.column_names import require
from harness.io.letor import sizes_file
from harness.io.paths import SIDE_FILES, beside_the_data, locate
from harness.io.purposes import Purpose
from harness.io.text import decoding, ignore_progress, plain_name

OnProgress = Callable[[float], None]


def read_dataset(
    config: DataConfig, frame: pd.DataFrame | None = None, on_progress: OnProgress | None = None
) -> Dataset:
    """The frame, else the files at `data.path`, else the built-in collection."""
    if config.self_matches != "keep":
        raise ConfigError("data.self_matches is for runs that you import. Remove those rows from your own data.")
    notes: list[str] = []
    judged = read_judgments(config.judgments, Purpose.judgments(config), notes) if config.judgments else None
    log = judged if judged and judged.clicks else None
    if config.clicks:
        earlier, log = log, read_judgments(config.clicks, Purpose.log(config), [])
        if earlier or not log.clicks:
            raise ConfigError("data.clicks must name the one click log: a table with a click and a position column.")
    judged = judged.merged(config, notes) if judged and "label" in judged.rows else None
    purpose = Purpose.candidates(config, has_judgments=bool(judged), has_log=bool(log))
    if frame is not None:
        sheet = read_candidates(frame, purpose, notes).as_declared(name_of(frame), config)
    elif config.path is not None:
        with decoding(config.encoding):
            sheet = _read_files(config.path, purpose, notes, on_progress)
    else:
        sheet = _built_in(purpose)
    if not (log or sheet.clicks):
        check_no_log_keys(config)
    origin = Origin(config, frame, sheet.form, sheet.omits_zeros)
    return replace(assemble(sheet, judged, log, config, notes), origin=origin)


def _read_files(path: str, purpose: Purpose, notes: list[str], on_progress: OnProgress | None) -> Sheet:
    config = purpose.config
    if config.simulator != Simulator():
        raise ConfigError("data.simulator shapes the built-in collection, so it cannot go with data.path.")
    parts = locate(path, exclude=beside_the_data(config))
    total = sum(file.stat().st_size for file in parts) or 1
    sheet = read_candidates(
        list(parts), purpose, notes, (lambda size: on_progress(size / total)) if on_progress else ignore_progress
    )
    if any(parts.values()) and not config.columns.fold:
        sheet.rows["fold"] = sheet.rows["file"].map({str(file): part for file, part in parts.items()}).astype("str")
    if "fold" in sheet.rows and "=" in next(iter(parts)).parent.name and sheet.rows["fold"].nunique() == 1:
        del sheet.rows["fold"]  # one partition of a split is a table like any other
    is_sized = sheet.form == "letor" and str(sheet.rows["query"].iloc[0]).startswith(
        f"{plain_name(next(iter(parts)))}:"
    )
    if unused := [
        file.name for part in parts for file in side_files(part) if not (is_sized and file == sizes_file(part))
    ]:
        notes.append(f"Not used, though they lie beside the data: {some(unused)}. Weights and positions go in columns.")
    return sheet.as_declared(path, config)


def side_files(path: Path) -> list[Path]:
    names = dict.fromkeys(name + ending for name in (path.name, plain_name(path)) for ending in SIDE_FILES)
    return [file for file in map(path.with_name, names) if file.is_file()]


def _built_in(purpose: Purpose) -> Sheet:
    config = purpose.config
    if config.columns != Columns() or any(
        (config.judgments, config.clicks, config.categorical, config.grades, config.scale)
    ):
        raise ConfigError("The data keys that were set describe your own files. Set data.path too.")
    sheet = simulator.simulate(config.simulator.queries, config.simulator.seed)
    for name in (name for name in purpose.stated.get(INCUMBENT, ()) if name != INCUMBENT):
        sheet.incumbent = require(name, sheet.schema.features, "data.incumbent")
        sheet.scores[sheet.incumbent] = sheet.features[:, sheet.schema.features.index(sheet.incumbent)].astype(float)
    return simulator.with_log(sheet, config.simulator) if config.simulator.sessions else sheet
