"""A model that was trained elsewhere, such as the one in production, on the rows of a study."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.data.columns import find
from harness.data.formats.text import head
from harness.data.hashing import hash_text
from harness.data.reading import Sheet
from harness.data.spool import blocks_of
from harness.errors import DataError, some
from harness.rankers import ranker_named
from harness.rankers.protocol import Inputs, Model
from harness.rankers.scorer import Scorer, Signature

_SMOOTHED_ROWS, _NUDGES = 60_000, 3
_AS_NUMBERS = {"False": "0", "True": "1"}  # as the data holds them
_NUDGE = 0.05  # of the rows, in the order of a feature's values


def open_model(path: Path) -> tuple[Model, Inputs]:
    content = path.read_bytes()
    library = "lightgbm" if content.startswith(b"tree") else "xgboost" if content.lstrip().startswith(b"{") else None
    try:
        if library is None:
            raise DataError("save it with the booster's own `save_model`. A pickle is never opened, as it can run code")
        model = ranker_named(library).load(content.replace(b"\r\n", b"\n") if library == "lightgbm" else content)
        return model.as_meant(), model.inputs()
    except Exception as error:  # each library has errors of its own
        cause = str(error) if isinstance(error, DataError) else "its library cannot read it. Use its `save_model`"
        raise DataError(f"{path} is of no use as a LightGBM or XGBoost model: {cause}.") from None


def feature_names(path: Path) -> list[str]:
    return open_model(path)[1].names or []


def score(path: Path, sheet: Sheet) -> tuple[Array, Array]:
    """Each row's score and, for a sample of the queries, its mean score with the features nudged a little."""
    (model, inputs), have = open_model(path), sheet.schema.features
    if inputs.names is None and not (sheet.form == "letor" and inputs.width == len(have)):
        raise DataError(
            f"{path} does not name its {inputs.width} features, so they cannot be matched to the data's. Save it with "
            "their names, or give its scores as a column."
        )
    names = inputs.names or list(have)
    if absent := [name for name in names if not find(name, have)]:
        raise DataError(f"{path} needs the features {some(absent, 10)}, which the data lacks.")
    columns = {name: have.index(str(find(name, have))) for name in names}
    categories = dict(inputs.categories)
    for name in (name for name in categories if have[columns[name]] not in sheet.schema.categories):
        categories[name] = [_AS_NUMBERS.get(level, level) for level in categories[name]]
    scorer = Scorer(Signature("", names, categories, 0.0, "order", dict.fromkeys(names, len(sheet.rows))), model)

    def encoded(rows: slice | Array) -> Array:
        block = sheet.features[rows]
        frame = pd.DataFrame(
            {name: _as_read(block[:, at], sheet.schema.categories.get(have[at])) for name, at in columns.items()}
        )
        try:
            return scorer.encode(frame)
        except ValueError as error:
            raise DataError(f"{path} wants numbers, and has no codes for the data's categories: {error}") from None

    scores = np.concatenate([scorer.score(encoded(rows)) for rows in blocks_of(len(sheet.rows), len(names))])
    keys, smoothed = hash_text(sheet.rows["query"]), np.full(len(scores), np.nan)
    sample = np.flatnonzero(keys <= np.sort(keys)[:_SMOOTHED_ROWS][-1])
    numeric = [at for at, name in enumerate(names) if name not in {*inputs.categories, *sheet.schema.categories}]
    sampled = encoded(sample)
    if sheet.form == "letor" and inputs.absent_is_missing:
        _check_zeros(path, sheet, scorer, sampled)
    smoothed[sample] = _smoothed(scorer, sampled, numeric)
    return scores, smoothed


def _check_zeros(path: Path, sheet: Sheet, scorer: Scorer, features: Array) -> None:
    """To XGBoost, what a sparse file leaves out is missing. The model cannot say if it was trained on one."""
    lines = [line.partition("#")[0] for line in head(Path(sheet.rows["file"].iloc[0]))]
    is_sparse = any(0 < len(re.findall(r"\s\d+:", line)) < len(sheet.schema.features) for line in lines)
    if is_sparse and (scorer.score(features) != scorer.score(np.where(features == 0, np.nan, features))).any():
        raise DataError(
            f"The data leaves features out of its lines, and {path} scores them otherwise as 0 than as missing. Write "
            "every feature, as 0 or as NULL, whichever the model was trained on."
        )


def _as_read(values: Array, levels: list[str] | None) -> Array:
    return values if levels is None else np.array([*levels, None])[np.nan_to_num(values, nan=-1).astype(int)]


def _smoothed(scorer: Scorer, features: Array, numeric: list[int]) -> Array:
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
            total += scorer.score(nudged)
    return total / (2 * _NUDGES)
