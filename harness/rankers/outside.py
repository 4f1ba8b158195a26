"""A model that was trained elsewhere, such as the one in production, on the rows of a study."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.data.baselines import ModelScores
from harness.data.hashing import hash_text
from harness.data.reading import Sheet
from harness.errors import DataError, some
from harness.io.cells import as_name
from harness.io.column_names import find
from harness.io.spool import blocks_of
from harness.io.text import head
from harness.rankers.model_files import TreeDump, cannot_score, open_model
from harness.rankers.protocol import Inputs, Predictor
from harness.rankers.scorer import Signature

_SAMPLED_ROWS, _NUDGES = 60_000, 3
_AS_NUMBERS = {"False": "0", "True": "1"}  # as the data holds them
_NUDGE = 0.05  # of the rows, in the order of a feature's values
_FEW_ROWS = 0.01  # so many may hold a 0 by chance, and then only the labels can raise the question

Encoder = Callable[[slice | Array], Array]  # some of the data's rows, as a model takes them


def feature_names(path: Path) -> list[str]:
    inputs = open_model(path)[1]
    return [name for at, name in enumerate(inputs.names or ()) if at in inputs.used or inputs.categories]


def score(path: Path, sheet: Sheet, is_sparse: bool | None) -> ModelScores:
    """`is_sparse` says whether production leaves zeros out of this model's input, if the user has said."""
    model, inputs = open_model(path)
    names, *other_names = _numberings(path, inputs, sheet)
    categories = _categories(path, inputs, names, sheet)
    encode = _encoder(path, names, categories, sheet)
    numeric = np.array([name not in {*categories, *sheet.schema.categories} for name in names], bool)
    keys = hash_text(sheet.rows["query"])
    sample = np.flatnonzero(keys <= np.sort(keys)[:_SAMPLED_ROWS][-1])
    sampled = encode(sample)

    def predict(features: Array, sparse: bool | None = is_sparse) -> Array:
        return model.predict(_without_zeros(features, numeric) if sparse else features)

    def on_sample(scores: Array) -> Array:
        return np.asarray(pd.Series(scores, sample).reindex(range(len(keys))))

    if is_sparse and not inputs.may_be_sparse:
        raise DataError(f"{path} says itself what a 0 means to it. Take it out of data.sparse_models.")
    if isinstance(model, TreeDump) and not is_sparse and model.depends_on_the_version(sampled).any():
        raise cannot_score(path, "the data has missing values, and the plugin's versions score those differently")
    rivals = {
        f"{path} may number the data's features from 0 or from 1. Save it with their names, or give production's "
        "scores as a column.": on_sample(predict(_encoder(path, other, {}, sheet)(sample)))
        for other in other_names
    }
    if is_sparse is None and inputs.may_be_sparse:
        if _doubtful_rows(model, inputs, sampled, numeric, sheet).mean() > _FEW_ROWS:
            raise DataError(_sparse_question(path, model))
        rivals[_sparse_question(path, model)] = on_sample(predict(sampled, True))
    scores = np.concatenate([predict(encode(rows)) for rows in blocks_of(len(keys), len(names))])
    return ModelScores(scores, on_sample(_smoothed(predict, sampled, np.flatnonzero(numeric))), rivals)


def _numberings(path: Path, inputs: Inputs, sheet: Sheet) -> list[list[str]]:
    """The data's name for each of the model's features: the likely reading, and then any other that fits.

    The boosters' own readers give a LETOR file's feature 1 the place 1, and scikit-learn's gives it the place 0.
    """
    have = sheet.schema.features

    def absent(names: Sequence[str]) -> list[str]:
        return [names[at] for at in sorted(inputs.used) if not find(names[at], have)]

    if inputs.names and absent(inputs.names):
        raise DataError(f"{path} needs the features {some(absent(inputs.names), 10)}, which the data lacks.")
    if inputs.names:
        is_numbered = sheet.form == "letor" and all(re.fullmatch(r"f\d+", name) for name in inputs.names)
        readings = [inputs.names, *([[f"f{int(name[1:]) + 1}" for name in inputs.names]] if is_numbered else [])]
    else:
        from_zero = [f"f{at}" for at in range(inputs.width)]
        spare = len(have) - inputs.width if sheet.form == "letor" else None
        readings = [list(have), from_zero] if spare == 0 else [from_zero] if spare == -1 and "f0" not in have else []
    if not (fitting := [names for names in readings if not absent(names)]):
        raise DataError(
            f"{path} does not name its {inputs.width} features, so they cannot be matched to the data's. Save it with "
            "their names, or give its scores as a column."
        )
    return fitting


def _categories(path: Path, inputs: Inputs, names: list[str], sheet: Sheet) -> dict[str, list[str]]:
    """Where the file leaves open which column has which categories, the data's values must settle it."""

    def as_held(levels: list[str], at: int) -> list[str]:
        is_text = find(names[at], sheet.schema.categories)
        return levels if is_text else [_AS_NUMBERS.get(level, level) for level in levels]

    def fits(levels: list[str], at: int) -> bool:
        values = as_name(_frame(sheet, [names[at]], slice(_SAMPLED_ROWS))[names[at]]).dropna()
        return bool(values.isin(as_held(levels, at)).mean() > 0.5)

    def readings() -> Iterator[dict[str, list[str]]]:
        choices = [[at for at in places if len(places) == 1 or fits(own, at)] for own, places in inputs.categories]
        for chosen in (each for each in product(*choices) if all(a < b for a, b in pairwise(each))):
            yield {names[at]: as_held(own, at) for (own, _), at in zip(inputs.categories, chosen, strict=True)}

    found = readings()
    if (categories := next(found, None)) is None or next(found, None) is not None:
        raise cannot_score(path, "it does not say which columns were pandas categories, and the data does not show it")
    return categories


def _encoder(path: Path, names: list[str], categories: dict[str, list[str]], sheet: Sheet) -> Encoder:
    signature = Signature("", names, categories, 0.0, "order", dict.fromkeys(names, len(sheet.rows)))

    def encode(rows: slice | Array) -> Array:
        try:
            return signature.encode(_frame(sheet, names, rows))
        except ValueError as error:
            raise DataError(f"{path} wants numbers, and has no codes for the data's categories: {error}") from None

    return encode


def _frame(sheet: Sheet, names: list[str], rows: slice | Array) -> pd.DataFrame:
    """A feature that the data lacks is one that the model never reads."""
    block, have = sheet.features[rows], sheet.schema.features
    found = {name: column for name in names if (column := find(name, have))}
    columns = {name: _as_read(block[:, have.index(at)], sheet.schema.categories.get(at)) for name, at in found.items()}
    return pd.DataFrame(columns, range(len(block))).reindex(columns=names)


def _without_zeros(features: Array, columns: Array) -> Array:
    return np.where((features == 0) & columns, np.float32("nan"), features)


def _doubtful_rows(model: Predictor, inputs: Inputs, features: Array, numeric: Array, sheet: Sheet) -> Array:
    """A mask of those whose score turns on a 0 that the model or the file gives reason to take as missing."""
    if isinstance(model, TreeDump):
        return model.depends_on_the_version(_without_zeros(features, numeric))
    suspect = numeric & np.isin(np.arange(inputs.width), list(inputs.seen_missing)) & ~np.isnan(features).any(axis=0)
    if sheet.form == "letor":
        lines = [line.partition("#")[0] for line in head(Path(sheet.rows["file"].iloc[0]))]
        suspect |= any(0 < len(re.findall(r"\s\d+:", line)) < len(sheet.schema.features) for line in lines)
    return np.asarray(model.predict(features) != model.predict(_without_zeros(features, suspect)))


def _sparse_question(path: Path, model: Predictor) -> str:
    question = f"{path} scores the data's zeros otherwise as 0 than as missing, and cannot say which production does. "
    if isinstance(model, TreeDump):
        return question + (
            "If its features always have a value, or the engine is OpenSearch up to 3.1 or has Elasticsearch's plugin "
            "up to 1.5.8, set data.sparse_models=[]. With OpenSearch 3.2 to 3.7, give production's scores as a column. "
            f"With later versions, set data.sparse_models=[{path.name}]."
        )
    return question + (
        f"If it gets a sparse matrix or file, or missing=0, set data.sparse_models=[{path.name}]. If it gets every "
        "value, set data.sparse_models=[]."
    )


def _as_read(values: Array, levels: list[str] | None) -> Array:
    return values if levels is None else np.array([*levels, None])[np.nan_to_num(values, nan=-1).astype(int)]


def _smoothed(predict: Callable[[Array], Array], features: Array, numeric: Array) -> Array:
    """Each nudge is also taken the other way, so that a smooth model's score hardly moves."""
    random, total = np.random.default_rng(0), np.zeros(len(features))
    ranks = (pd.DataFrame(features).rank().to_numpy(np.float32) - 1).T
    in_order, counts = np.sort(features.T), np.sum(~np.isnan(ranks), axis=1)
    for _ in range(_NUDGES):
        steps = _NUDGE * random.standard_normal(ranks.shape, np.float32)
        for sign in (1, -1):
            nudged = features.copy()
            for at in numeric:
                known = ~np.isnan(ranks[at])
                moved = np.rint(ranks[at, known] + sign * steps[at, known] * counts[at]).clip(0, counts[at] - 1)
                nudged[known, at] = in_order[at, moved.astype(int)]
            total += predict(nudged)
    return total / (2 * _NUDGES)
