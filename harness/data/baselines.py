"""The rankers that a user already has: columns of scores, and model files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import DataConfig
from harness.data.dataset import BASELINE, SMOOTHED, Dataset
from harness.data.incumbent import looks_like_ranks
from harness.data.reading import Sheet
from harness.errors import ConfigError, DataError
from harness.io.column_names import find, require
from harness.io.paths import is_model_file, model_files

_RIVAL = "rival:"  # in front of a baseline's column, a line break, and the question that another reading of it raises
_NEGLIGIBLE = 0.002  # in NDCG


class ModelScores(NamedTuple):
    """For each row. All but the first are known only for a sample of the queries."""

    scores: Array
    smoothed: Array  # the mean score with the features nudged a little
    rivals: dict[str, Array]  # under other readings of the file, each with the question to ask if it ranks better


class ModelReader(Protocol):
    """Models belong to the rankers, which are above the data, so the caller brings a way to read them."""

    def feature_names(self, path: Path) -> Sequence[str]: ...

    def score(self, path: Path, sheet: Sheet, is_sparse: bool | None) -> ModelScores: ...


def for_reading(config: DataConfig, models: ModelReader | None) -> DataConfig:
    """The settings without their model files, and asking for every column that those need."""
    files = model_files(config)
    needed = [name for file in files if models for name in models.feature_names(Path(file).expanduser())]
    return replace(
        config,
        incumbent=None if config.incumbent in files else config.incumbent,
        baselines=tuple(source for source in config.baselines if source not in files),
        features=(*(config.features or ()), *needed) or None,
    )


def baseline_name(source: str) -> str:
    return Path(source).name if is_model_file(source) else source.lstrip("+-")


def with_baselines(sheet: Sheet, config: DataConfig, models: ModelReader | None) -> Sheet:
    """Each gets a column of its scores, with the higher ones first."""
    names = ["incumbent", "best_feature", *map(baseline_name, config.baselines)]
    if len(set(names)) < len(names):
        raise ConfigError(f"data.baselines would give two runs the name {max(names, key=names.count)}. Rename one.")
    sparse = {Path(file).name for file in config.sparse_models or ()}
    if strange := sparse - {Path(file).name for file in model_files(config)}:
        raise ConfigError(f"data.sparse_models names {strange.pop()}, which is no model file among the baselines.")
    rows, schema, columns = sheet.rows, sheet.schema, {}
    for name, source in [("incumbent", config.incumbent), *zip(names[2:], config.baselines, strict=True)]:
        column = name if name == "incumbent" else BASELINE + name
        if source and models and is_model_file(source):
            is_sparse = None if config.sparse_models is None else Path(source).name in sparse
            columns[column], columns[SMOOTHED + name], rivals = models.score(
                Path(source).expanduser(), sheet, is_sparse
            )
            columns |= {f"{_RIVAL}{column}\n{question}": scores for question, scores in rivals.items()}
            schema = replace(schema, incumbent=Path(source).name) if name == "incumbent" else schema
        elif source and name != "incumbent":
            columns[column] = _oriented(sheet, name, source)
    sheet.rows = rows.drop(columns=[name for name in rows if name.startswith(BASELINE)]).assign(**columns)
    sheet.schema = schema
    return sheet


def without_rivals(data: Dataset) -> Dataset:
    """A reading of a model stands unless another ranks better: production would then be underrated by a guess."""
    rivals = [name for name in data.rows if name.startswith(_RIVAL)]
    for rival in rivals:
        (column, _, question), rows = rival.removeprefix(_RIVAL).partition("\n"), data.rows.dropna(subset=rival)
        if (_quality(rows, rival) - _quality(rows, column)).mean() > _NEGLIGIBLE:
            raise DataError(question)
    return replace(data, rows=data.rows.drop(columns=rivals))


def _quality(rows: pd.DataFrame, column: str) -> pd.Series:
    """A rough NDCG for each query."""
    labels, queries = rows["label"].fillna(0), rows["query"]
    found, ideal = (
        (labels / np.log2(1 + scores.groupby(queries).rank(method="first", ascending=False))).groupby(queries).sum()
        for scores in (rows[column], labels)
    )
    return found / ideal


def _oriented(sheet: Sheet, name: str, source: str) -> Array:
    rows, features = sheet.rows, sheet.schema.features
    if found := find(name, [column.removeprefix(BASELINE) for column in rows if column.startswith(BASELINE)]):
        scores = rows[BASELINE + found]
    else:  # in LETOR files and the built-in collection, every column is a feature
        place = features.index(require(name, features, "data.baselines"))
        scores = rows.assign(score=sheet.features[:, place].astype(float))["score"]
    if not scores.count():
        raise DataError(f"Column {name!r} of data.baselines has no score at all. Fill it in, or leave it out.")
    if source == name and looks_like_ranks(scores, rows if "label" in rows else rows.assign(label=0.0), name):
        raise DataError(
            f"Column {name!r} looks like a rank, where lower is better. In data.baselines write -{name}, "
            f"or +{name} if higher is better."
        )
    return np.asarray(-scores if source.startswith("-") else scores)
