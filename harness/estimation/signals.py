"""The relevance model's inputs: from the features where there are any, else from the runs' ranks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from harness.arrays import Array
from harness.data.incumbent import incumbent_scores
from harness.metrics.collection import Collection
from harness.metrics.ranking import Ranking

_FOLDS = 5  # a document's signals come from models that never saw its query
_MAX_ROWS = 30_000  # judgments to learn from; these small models gain little from more
_BLOCK_ROWS = 20_000  # predicted at a time, to bound memory
_COUNTS_ABOVE = 10  # larger labels are counts, which are too skewed to fit as they are
# Both models are held back hard, as they must hold outside the pool that they learn from.
_TREES: dict[str, Any] = {
    "rounds": 60, "num_leaves": 8, "learning_rate": 0.08, "extra_trees": True, "feature_fraction": 0.4,
    "min_data_in_leaf": 10, "max_bin": 63,
}  # fmt: skip
_RIDGE, _RIDGE_A_ROW = 200, 0.05
_MAX_DEVIATIONS = 5  # so that an outlier cannot carry the linear model away
_HUGE = 1e30  # a value beyond this stands for infinity
_MIN_POOL_SPREAD = 0.1  # of a signal's spread over all documents: a narrow pool must not loosen its prior without end

POOL_DEPTH = 100  # "complete" judgments for imported runs reach this deep, as TREC's do
_DEEPEST = 2000  # the rank given to a document that a run did not return
_LIKENESS_DEPTH = 20  # runs are alike as far as their tops overlap
_LIKENESS_POWER = 4  # so that only near copies share a vote
_RANKS_PRIOR = 3.0  # in log-odds, for all runs together, from the deepest rank to the first


class Signals(NamedTuple):
    """What the model may know. An unjudged document that is not among `rows` is taken to be irrelevant."""

    rows: Array
    columns: Array
    prior: Array  # the deviation of each column's slope
    has_incumbent: bool = False  # the first column comes from the incumbent's rank


def from_features(collection: Collection, names: tuple[str, ...], labels: Array) -> Signals:
    """Out-of-fold grades from trees and from a ridge regression: they err differently beyond the pool."""
    data = collection.data
    judged = np.flatnonzero(collection.grades.judged & collection.is_candidate)
    judged = judged[:: len(judged) // _MAX_ROWS + 1]
    columns = _out_of_fold_grades(collection, names, judged, labels[judged])
    if data.has("incumbent"):
        ranks = collection.ranks(collection.rank(np.arange(len(data)), incumbent_scores(data)))
        columns = np.column_stack((-np.log(np.minimum(ranks, len(data))), columns))
    # One deviation of a signal is expected to be worth about one unit of log-odds.
    prior = 1 / np.maximum(columns[judged].std(axis=0), _MIN_POOL_SPREAD * columns.std(axis=0) + 1e-9)
    candidates = np.flatnonzero(collection.is_candidate)
    return Signals(candidates, columns[candidates], prior, data.has("incumbent"))


def _out_of_fold_grades(collection: Collection, names: tuple[str, ...], judged: Array, labels: Array) -> Array:
    from harness.rankers.lightgbm import regress  # not needed, and slow to load, for imported runs

    data = collection.data
    rows = collection.source.clip(max=len(data) - 1)
    features = data.take(rows[judged], names)
    labels = np.log1p(labels) if labels.max() > _COUNTS_ABOVE else labels
    units = collection.units if collection.units is not None else np.arange(len(collection.queries))
    fold = collection.spread(units % _FOLDS)
    finite = np.where(np.abs(features) < _HUGE, features, np.nan).astype(float)
    finite[:, np.isnan(finite).all(axis=0)] = 0
    centre, scale = np.nanmean(finite, axis=0), np.nanstd(finite, axis=0) + 1e-9

    def standardise(values: Array) -> Array:
        return np.asarray(np.nan_to_num((values - centre) / scale).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS))

    columns = np.zeros((len(collection), 2))
    for number in np.unique(fold):
        train = fold[judged] != number
        if not train.any():
            continue
        trees = regress(features[train], labels[train], **_TREES)
        design, mean = standardise(features[train]), labels[train].mean()
        penalty = (_RIDGE + _RIDGE_A_ROW * len(design)) * np.eye(design.shape[1])
        weights = np.linalg.solve(design.T @ design + penalty, design.T @ (labels[train] - mean))
        held_out = np.flatnonzero(fold == number)
        for block in np.array_split(held_out, len(held_out) // _BLOCK_ROWS + 1):
            values = data.take(rows[block], names)
            columns[block] = np.column_stack((trees.predict(values) - mean, standardise(values) @ weights))
    return columns


def with_clicks(signals: Signals, rates: Array) -> Signals:
    """Where judgments decide, each document's debiased click rate is one more signal; NaN if it was never shown."""
    shown = ~np.isnan(rates[signals.rows])
    column = np.where(shown, rates[signals.rows] - np.nanmean(rates), 0)
    prior = np.append(signals.prior, 1 / (np.nanstd(rates) + 1e-9))
    return signals._replace(columns=np.column_stack((signals.columns, column)), prior=prior)


def from_ranks(collection: Collection, rankings: Sequence[Ranking], cutoff: int) -> Signals:
    """How high each distinct run puts a document, from 0 if it is not returned to 1 at the first rank."""
    returned = np.zeros(len(collection), bool)
    for ranking in rankings:
        returned[ranking.top(max(POOL_DEPTH, cutoff)).rows] = True
    rows = np.flatnonzero(returned)
    heights = [np.log(_DEEPEST / np.minimum(collection.ranks(ranking)[rows], _DEEPEST)) for ranking in rankings]
    return Signals(rows, np.column_stack(heights) / np.log(_DEEPEST), _RANKS_PRIOR * np.sqrt(_votes(rankings)))


def _votes(rankings: Sequence[Ranking]) -> Array:
    """Each run's share of the say. Runs that resemble each other share one vote."""
    tops = [ranking.top(_LIKENESS_DEPTH).rows for ranking in rankings]
    shown = np.flatnonzero(np.bincount(np.concatenate(tops)))
    unit_vectors = np.zeros((len(tops), len(shown)), np.float32)
    for vector, top in zip(unit_vectors, tops, strict=True):
        vector[np.searchsorted(shown, top)] = 1 / np.sqrt(max(len(top), 1))
    look_alikes = ((unit_vectors @ unit_vectors.T) ** _LIKENESS_POWER).sum(axis=1)
    votes = 1 / np.maximum(look_alikes, 1)
    return np.asarray(votes / votes.sum())
