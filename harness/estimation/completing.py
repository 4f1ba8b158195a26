"""A metric on complete sets of labels, in which a model's draws stand for the unjudged documents."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.estimation.attractiveness import ClickModel
from harness.estimation.differences import Measurement
from harness.estimation.relevance import AS_MODELLED, Assumption, RelevanceModel

Score = Callable[[Array], Array]  # from a label for each document to values with a row a query and a column a run

# Draws are dear on large data and matter less there, so their number follows a budget of documents × draws.
_DRAW_BUDGET, _MIN_DRAWS, _MAX_DRAWS = 4_000_000, 16, 32
_MAX_TURNS = 6  # a query with more sampled documents has them tried in groups of like weight


def completed(model: RelevanceModel | ClickModel, assumptions: Sequence[Assumption], score: Score) -> list[Measurement]:
    """The mean over the draws, under each assumption."""
    count, sums, counted, means = _draw_count(model), np.zeros(1), np.zeros(1), []
    for label_sets in model.draws(assumptions, count):
        values = np.array([score(labels) for labels in label_sets])
        counts = ~np.isnan(values)
        values[~counts] = 0
        sums, counted = sums + values, counted + counts
        means.append(values.sum(axis=1) / np.maximum(counts.sum(axis=1), 1))
    by_query = np.divide(sums, counted, out=np.full(sums.shape, np.nan), where=counted > 0)
    return list(map(Measurement, by_query, counted.max(axis=2) / count, np.stack(means, axis=1)))


def prediction_powered(
    estimate: Measurement, model: RelevanceModel, probability: Array, stake: Array, score: Score
) -> Measurement:
    """The estimate, corrected by its own errors on a random sample (Angelopoulos et al., 2023).

    A document that was judged with `probability` p stands for 1/p - 1 others that were not. Its error is what the
    metric would lose if the model's draw took the place of its grade. The corrections are part of each query's
    value, so the interval over queries covers their noise, and rests on neither the model nor the judges.
    """
    collection = model.collection
    sampled = np.flatnonzero((probability < 1) & (stake > 0))
    if not len(sampled):
        return estimate
    weights = 1 / probability[sampled] - 1
    weights *= stake[collection.unjudged].sum() / (weights @ stake[sampled])  # several rounds stand for the same ones
    query, count = collection.owner[sampled], _draw_count(model)
    by_query = pd.Series(weights).groupby(query)
    turn = ((by_query.rank(method="first") - 1) * _MAX_TURNS // by_query.transform("size").clip(_MAX_TURNS)).to_numpy()
    turns = [
        (sampled[turn == number], _mean_by_query(weights[turn == number], query[turn == number], len(estimate.values)))
        for number in np.unique(turn)
    ]
    correction = np.zeros(estimate.values.shape)
    for (guessed,) in model.about(np.union1d(model.unjudged, sampled)).draws([AS_MODELLED], count):
        labels = np.where(collection.grades.judged, collection.grades.labels, guessed)
        values = score(labels)
        for documents, weight in turns:
            blind = labels.copy()
            blind[documents] = np.nan_to_num(guessed[documents])
            correction += weight[:, None] * np.nan_to_num(values - score(blind)) / count
    return Measurement(estimate.values + correction, estimate.weights, np.zeros_like(correction[:1]))


def _mean_by_query(values: Array, query: Array, queries: int) -> Array:
    return np.asarray(np.bincount(query, values, queries) / np.maximum(np.bincount(query, minlength=queries), 1))


def _draw_count(model: RelevanceModel | ClickModel) -> int:
    """They come in pairs."""
    return 2 * (int(np.clip(_DRAW_BUDGET // len(model.collection), _MIN_DRAWS, _MAX_DRAWS)) // 2)
