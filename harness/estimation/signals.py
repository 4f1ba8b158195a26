"""The relevance model's inputs: from the features where there are any, else from the runs' ranks."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from harness.arrays import Array
from harness.estimation.lineup import COMPLETE_DEPTH, Lineup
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

_LONG_LIST = 1000  # what a run's top is taken to be the top of, unless the runs all rank the same few candidates
_NEARLY_ALL = 0.95
_LIKENESS_DEPTH = 20  # runs are alike as far as their tops overlap
_LIKENESS_POWER = 4  # so that only near copies share a vote
# In log-odds for each standard deviation of height. A pool of one run's top 10 hardly shows what that run's rank is
# worth, and a prior around 0 would then overrate all that it did not return. But the runs' slopes add up to much the
# same in most collections, whichever run is the better.
_HEIGHT_WORTH = 1.7
_WORTH_PRIOR, _MAX_WORTH_PRIOR = 0.35, 1.0  # its deviation, for each further run: many runs measure it themselves
_OWN_HEIGHT_PRIOR = 1.4  # how that worth is shared among the runs is left to the data

_MAX_LATER_PRIOR = 1.0
_LATER_SHRINKAGE = 2  # few documents reach the later steps, so their slopes are held twice as tightly


class Signals(NamedTuple):
    """What the model may know. An unjudged document that is not among `rows` is taken to be irrelevant."""

    rows: Array
    columns: Array
    prior: Array  # the deviation of each column's slope
    later_prior: Array  # the same for the steps after the first
    expected: Array  # the mean of each column's slope
    has_incumbent: bool = False  # the first column comes from the incumbent's rank

    @classmethod
    def of(cls, rows: Array, columns: Array, prior: Array, has_incumbent: bool = False) -> Self:
        """Signals of which nothing is expected beforehand."""
        later_prior = (prior / _LATER_SHRINKAGE).clip(max=_MAX_LATER_PRIOR)
        return cls(rows, columns, prior, later_prior, np.zeros(len(prior)), has_incumbent)

    @property
    def score(self) -> Array:
        """What they suggest before any fit, leaving the incumbent aside."""
        if self.expected.any():
            return np.asarray(self.columns @ self.expected)
        return np.asarray(self.columns[:, int(self.has_incumbent) :].sum(axis=1))

    def joined(self, columns: Array, prior: Array, later_prior: Array) -> Self:
        return self._replace(
            columns=np.column_stack((self.columns, columns)),
            prior=np.append(self.prior, prior),
            later_prior=np.append(self.later_prior, later_prior),
            expected=np.append(self.expected, np.zeros(len(prior))),
        )

    def without_incumbent(self) -> Self:
        return type(self)(self.rows, self.columns[:, 1:], self.prior[1:], self.later_prior[1:], self.expected[1:])


def signals_of(lineup: Lineup, labels: Array) -> Signals:
    if lineup.trusted_features:
        return from_features(lineup.collection, lineup.trusted_features, labels)
    return from_ranks(lineup.collection, [run.ranking for run in lineup.distinct_runs], lineup.depth)


def from_features(collection: Collection, names: tuple[str, ...], labels: Array) -> Signals:
    """Out-of-fold grades from trees and from a ridge regression: they err differently beyond the pool."""
    data = collection.data
    judged = np.flatnonzero(collection.grades.judged & collection.is_candidate)
    judged = judged[:: len(judged) // _MAX_ROWS + 1]
    columns = _out_of_fold_grades(collection, names, judged, labels[judged])
    if data.incumbent:
        ranks = collection.ranks(collection.rank(np.arange(len(data)), data.incumbent.scores))
        columns = np.column_stack((-np.log(np.minimum(ranks, len(data))), columns))
    # One deviation of a signal is expected to be worth about one unit of log-odds.
    prior = 1 / np.maximum(columns[judged].std(axis=0), _MIN_POOL_SPREAD * columns.std(axis=0) + 1e-9)
    candidates = np.flatnonzero(collection.is_candidate)
    return Signals.of(candidates, columns[candidates], prior, bool(data.incumbent))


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
    own = Signals.of(signals.rows, column, np.array([1 / (np.nanstd(rates) + 1e-9)]))
    return signals.joined(own.columns, own.prior, own.later_prior)


def from_ranks(collection: Collection, rankings: Sequence[Ranking], cutoff: int) -> Signals:
    """How high the distinct runs put a document on average, and how far each differs from that.

    A height is the normal score of a rank. A document that a run did not return is in the middle of its list.
    """
    returned = np.zeros(len(collection), bool)
    for ranking in rankings:
        returned[ranking.top(max(COMPLETE_DEPTH, cutoff)).rows] = True
    rows = np.flatnonzero(returned)
    columns, votes = _heights(collection, rankings, rows), _votes(rankings)
    consensus = columns @ votes
    worth_prior = np.clip(_WORTH_PRIOR * (1 / votes.max() - 1), _WORTH_PRIOR, _MAX_WORTH_PRIOR)
    prior = _OWN_HEIGHT_PRIOR * np.sqrt(votes)
    shared = Signals(rows, consensus, np.array([worth_prior]), np.array([worth_prior]), np.array([_HEIGHT_WORTH]))
    return shared.joined(columns - consensus[:, None], prior, prior / _LATER_SHRINKAGE)


def _heights(collection: Collection, rankings: Sequence[Ranking], rows: Array) -> Array:
    ranks = np.column_stack([collection.ranks(ranking)[rows] for ranking in rankings])
    if np.median(np.isfinite(ranks).mean(axis=0)) < _NEARLY_ALL:
        return np.asarray(-ndtri((ranks.clip(max=_LONG_LIST / 2) - 0.5) / _LONG_LIST))
    lengths = collection.spread(np.max([ranking.sizes for ranking in rankings], axis=0))[rows, None]
    return np.asarray(-ndtri((np.minimum(ranks, lengths) - 0.5) / lengths))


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
