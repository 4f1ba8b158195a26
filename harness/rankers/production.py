"""Production's model, or any other that was trained elsewhere, as a baseline on a study's rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import Conventions, DataConfig
from harness.data.baselines import baseline_sources
from harness.data.dataset import INCUMBENT, Baseline, Dataset, Origin
from harness.errors import ConfigError, DataError, some
from harness.io.cells import as_name
from harness.io.column_names import find
from harness.io.paths import is_model_file, model_files
from harness.io.questions import Answer, ask
from harness.io.spool import blocks_of
from harness.metrics.grades import Grades
from harness.metrics.metric import Metric, average, measure
from harness.metrics.ranking import rank
from harness.rankers.model_files import TreeDump, cannot_score, open_model
from harness.rankers.protocol import Inputs, Predictor
from harness.rankers.scorer import Signature, serving_cost

_SAMPLED_ROWS, _NUDGES = 60_000, 3
_AS_NUMBERS = {"False": "0", "True": "1"}  # as the data holds them
_NUDGE = 0.05  # of the rows, in the order of a feature's values
_NEGLIGIBLE = 0.002  # in NDCG
_FEW_ROWS = 0.01  # so many may hold a 0 by chance, and then only the labels can raise the question

Encoder = Callable[[slice], Array]  # some of the data's rows, as a model takes them


def features_of_models(config: DataConfig) -> list[str]:
    """The columns that the baselines' model files need."""
    every = (open_model(Path(file).expanduser())[1] for file in model_files(config))
    return [
        name for inputs in every for at, name in enumerate(inputs.names or ()) if at in inputs.used or inputs.categories
    ]


def with_model_baselines(data: Dataset, origin: Origin) -> Dataset:
    """With a baseline for each model file that `data.incumbent` and `data.baselines` name."""
    config = origin.config
    sparse = {Path(file).name for file in config.sparse_models or ()}
    if strange := sparse - {Path(file).name for file in model_files(config)}:
        raise ConfigError(f"data.sparse_models names {strange.pop()}, which is no model file among the baselines.")
    baselines, sources = dict(data.baselines), baseline_sources(config)
    for name, path in ((name, Path(file).expanduser()) for name, file in sources.items() if is_model_file(file)):
        baselines[name] = _scored(path, data, origin, None if config.sparse_models is None else path.name in sparse)
    order = sorted(baselines, key=[INCUMBENT, *sources].index)
    return replace(data, baselines={name: baselines[name] for name in order})


def _scored(path: Path, data: Dataset, origin: Origin, is_sparse: bool | None) -> Baseline:
    """`is_sparse` says whether production leaves zeros out of this model's input, if the user has said."""
    model, inputs = open_model(path)
    names, *other_names = _numberings(path, inputs, data.feature_names, origin.form == "letor")
    categories = _categories(path, inputs, names, data)
    encode = _encoder(path, names, categories, data)
    numeric = np.array([name not in {*categories, *data.schema.categories} for name in names], bool)
    sampled = encode(slice(data.offsets[np.searchsorted(data.offsets, min(_SAMPLED_ROWS, len(data)))]))

    def predict(features: Array, sparse: bool | None = is_sparse) -> Array:
        return model.predict(_without_zeros(features, numeric) if sparse else features)

    if is_sparse and not inputs.may_be_sparse:
        raise DataError(f"{path} says itself what a 0 means to it. Take it out of data.sparse_models.")
    if isinstance(model, TreeDump) and not is_sparse and model.depends_on_the_version(sampled).any():
        raise cannot_score(path, "the data has missing values, and the plugin's versions score those differently")
    scores = np.concatenate([predict(encode(rows)) for rows in blocks_of(len(data), len(names))])
    for other in other_names:
        if _ranks_better(predict(_encoder(path, other, {}, data)(slice(len(sampled)))), scores, data):
            raise DataError(
                f"{path} may number the data's features from 0 or from 1. Save it with their names, or give "
                "production's scores as a column."
            )
    if is_sparse is None and inputs.may_be_sparse:
        is_doubtful = _doubtful_rows(model, inputs, sampled, numeric, origin).mean() > _FEW_ROWS
        if is_doubtful or _ranks_better(predict(sampled, True), scores, data):
            _ask_about_zeros(path, model)
    nudged, as_given = np.full(len(data), np.nan), np.argsort(data.column("input_order")[: len(sampled)])
    nudged[as_given] = _nudged(predict, sampled[as_given], np.flatnonzero(numeric))
    return Baseline(path.name, scores, nudged, serving_cost(model, sampled))


def _ranks_better(rival: Array, scores: Array, data: Dataset) -> bool:
    """Whether another reading of a model does, on the first queries. A guess would then underrate production."""
    offsets = data.offsets[data.offsets <= len(rival)]
    grades = Grades(data.labels[: len(rival)], offsets, Conventions(gain="linear"))
    theirs, ours = (
        measure(Metric("ndcg", None), rank(each[: len(rival)], offsets), grades) for each in (rival, scores)
    )
    return (average(theirs - ours) or 0) > _NEGLIGIBLE


def _numberings(path: Path, inputs: Inputs, have: Sequence[str], is_letor: bool) -> list[list[str]]:
    """The data's name for each of the model's features: the likely reading, and then any other that fits.

    The boosters' own readers give a LETOR file's feature 1 the place 1, and scikit-learn's gives it the place 0.
    """

    def absent(names: Sequence[str]) -> list[str]:
        return [names[at] for at in sorted(inputs.used) if not find(names[at], have)]

    if inputs.names and absent(inputs.names):
        raise DataError(f"{path} needs the features {some(absent(inputs.names), 10)}, which the data lacks.")
    if inputs.names:
        is_numbered = is_letor and all(re.fullmatch(r"f\d+", name) for name in inputs.names)
        readings = [inputs.names, *([[f"f{int(name[1:]) + 1}" for name in inputs.names]] if is_numbered else [])]
    else:
        from_zero = [f"f{at}" for at in range(inputs.width)]
        spare = len(have) - inputs.width if is_letor else None
        readings = [list(have), from_zero] if spare == 0 else [from_zero] if spare == -1 and "f0" not in have else []
    if not (fitting := [names for names in readings if not absent(names)]):
        raise DataError(
            f"{path} does not name its {inputs.width} features, so they cannot be matched to the data's. Save it with "
            "their names, or give its scores as a column."
        )
    return fitting


def _categories(path: Path, inputs: Inputs, names: list[str], data: Dataset) -> dict[str, list[str]]:
    """Where the file leaves open which column has which categories, the data's values must settle it."""

    def as_held(levels: list[str], at: int) -> list[str]:
        is_text = find(names[at], data.schema.categories)
        return levels if is_text else [_AS_NUMBERS.get(level, level) for level in levels]

    def fits(levels: list[str], at: int) -> bool:
        values = as_name(_frame(data, [names[at]], slice(_SAMPLED_ROWS))[names[at]]).dropna()
        return bool(values.isin(as_held(levels, at)).mean() > 0.5)

    def readings() -> Iterator[dict[str, list[str]]]:
        choices = [[at for at in places if len(places) == 1 or fits(own, at)] for own, places in inputs.categories]
        for chosen in (each for each in product(*choices) if all(a < b for a, b in pairwise(each))):
            yield {names[at]: as_held(own, at) for (own, _), at in zip(inputs.categories, chosen, strict=True)}

    found = readings()
    if (categories := next(found, None)) is None or next(found, None) is not None:
        raise cannot_score(path, "it does not say which columns were pandas categories, and the data does not show it")
    return categories


def _encoder(path: Path, names: list[str], categories: dict[str, list[str]], data: Dataset) -> Encoder:
    signature = Signature("", names, categories, 0.0, "order", dict.fromkeys(names, len(data)))

    def encode(rows: slice) -> Array:
        try:
            return signature.encode(_frame(data, names, rows))
        except ValueError as error:
            raise DataError(f"{path} wants numbers, and has no codes for the data's categories: {error}") from None

    return encode


def _frame(data: Dataset, names: list[str], rows: slice) -> pd.DataFrame:
    """A feature that the data lacks is one that the model never reads."""
    frame = data.feature_frame(rows)
    return frame.reindex(columns=[find(name, list(frame)) for name in names]).set_axis(names, axis=1)


def _without_zeros(features: Array, columns: Array) -> Array:
    return np.where((features == 0) & columns, np.float32("nan"), features)


def _doubtful_rows(model: Predictor, inputs: Inputs, features: Array, numeric: Array, origin: Origin) -> Array:
    """A mask of those whose score turns on a 0 that the model or the file gives reason to take as missing."""
    if isinstance(model, TreeDump):
        return model.depends_on_the_version(_without_zeros(features, numeric))
    suspect = numeric & np.isin(np.arange(inputs.width), list(inputs.seen_missing)) & ~np.isnan(features).any(axis=0)
    suspect |= origin.omits_zeros
    return np.asarray(model.predict(features) != model.predict(_without_zeros(features, suspect)))


def _ask_about_zeros(path: Path, model: Predictor) -> None:
    question = f"{path} scores the data's zeros otherwise as 0 than as missing, and cannot say which production does."
    dense, sparse = "it gets every value", "it gets a sparse matrix or file, or missing=0"
    if isinstance(model, TreeDump):
        question += " With OpenSearch 3.2 to 3.7, give production's scores as a column."
        dense += ", or runs in OpenSearch up to 3.1 or Elasticsearch's plugin up to 1.5.8"
        sparse = "it runs in a later version, and its features do not always match"
    ask(question, Answer("data.sparse_models", [path.name], sparse), Answer("data.sparse_models", [], dense))


def _nudged(predict: Callable[[Array], Array], features: Array, numeric: Array) -> Array:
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
