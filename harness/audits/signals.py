"""The relevance model's inputs: from the features where there are any, else from the runs' ranks."""

from collections.abc import Sequence

import numpy as np

from harness.arrays import Array
from harness.audits.collection import Collection
from harness.audits.relevance import Signals
from harness.data.incumbent import incumbent_scores
from harness.metrics.ranking import Ranking

_FOLDS = 5
_MAX_ROWS = 30_000
POOL_DEPTH = 100  # "complete" judgments for imported runs reach this deep, as TREC's do
_DEEPEST = 2000  # the rank given to a document that a run did not return


def from_features(collection: Collection, names: tuple[str, ...]) -> Signals:
    """Out-of-fold grades from trees and from a ridge regression: they err differently beyond the pool."""
    from harness.rankers.lightgbm import regress  # not needed, and slow to load, for imported runs

    data = collection.data
    rows = collection.source.clip(max=len(data) - 1)
    known = np.flatnonzero(collection.grades.judged & collection.is_candidate)
    known = known[:: len(known) // _MAX_ROWS + 1]
    features, labels = data.take(rows[known], names), collection.grades.labels[known]
    labels = np.log1p(labels) if labels.max() > 10 else labels  # counts are too skewed to fit as they are
    fold = (collection.groups if collection.groups is not None else np.arange(len(collection.queries))) % _FOLDS
    fold = collection.spread(fold)
    usable = np.where(np.abs(features) < 1e30, features, np.nan).astype(float)
    usable[:, np.isnan(usable).all(axis=0)] = 0
    centre, scale = np.nanmean(usable, axis=0), np.nanstd(usable, axis=0) + 1e-9

    def standardise(values: Array) -> Array:
        return np.asarray(np.nan_to_num((values - centre) / scale).clip(-5, 5))

    columns = np.zeros((len(collection), 2))
    for number in np.unique(fold):
        train = fold[known] != number
        if not train.any():
            continue
        trees = regress(
            features[train], labels[train], 60, num_leaves=8, learning_rate=0.08, extra_trees=True,
            feature_fraction=0.4, min_data_in_leaf=10, max_bin=63,
        )  # fmt: skip
        design, mean = standardise(features[train]), labels[train].mean()
        penalty = (200 + 0.05 * len(design)) * np.eye(design.shape[1])
        weights = np.linalg.solve(design.T @ design + penalty, design.T @ (labels[train] - mean))
        wanted = np.flatnonzero(fold == number)
        for block in np.array_split(wanted, len(wanted) // 20_000 + 1):
            values = data.take(rows[block], names)
            columns[block] = np.column_stack((trees.predict(values) - mean, standardise(values) @ weights))
    if data.has("incumbent"):
        ranks = collection.ranks(collection.rank(np.arange(len(data)), incumbent_scores(data)))
        columns = np.column_stack((-np.log(np.minimum(ranks, len(data))), columns))
    prior = 1 / np.maximum(columns[known].std(axis=0), 0.1 * columns.std(axis=0) + 1e-9)
    candidates = np.flatnonzero(collection.is_candidate)
    return Signals(candidates, columns[candidates], prior, monotone=data.has("incumbent"))


def from_ranks(collection: Collection, rankings: Sequence[Ranking], cutoff: int) -> Signals:
    """How high each distinct run puts a document. Runs that resemble each other share one vote."""
    tops = [ranking.top(20).rows for ranking in rankings]
    marks = np.zeros((len(tops), len(shown := np.unique(np.concatenate(tops)))), np.float32)
    for mark, top in zip(marks, tops, strict=True):
        mark[np.searchsorted(shown, top)] = 1 / np.sqrt(max(len(top), 1))
    votes = 1 / np.maximum(((marks @ marks.T) ** 4).sum(axis=1), 1)
    votes /= votes.sum()
    rows = np.unique(np.concatenate([ranking.top(max(POOL_DEPTH, cutoff)).rows for ranking in rankings]))
    heights = [np.log(_DEEPEST / np.minimum(collection.ranks(ranking)[rows], _DEEPEST)) for ranking in rankings]
    return Signals(rows, np.column_stack(heights) / np.log(_DEEPEST), 3 * np.sqrt(votes))
