"""The relevance model: a distribution over grades for each unjudged document.

It is a continuation-ratio model: a document climbs the grades one step at a time. One logistic model gives its chance
of the first step, and a second its chance of each later one, since queries with many relevant documents need not
have highly relevant ones. docs/methods.md has the formulas.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from harness.arrays import Array
from harness.estimation.assumptions import Assumption
from harness.estimation.mixed_model import MixedFit, antithetic_draws, fit_mixed_logit
from harness.estimation.signals import Signals
from harness.jit import kernel
from harness.metrics.collection import Collection
from harness.metrics.grades import gains

_MAX_FITTED = 100_000  # judgments; a handful of slopes gain nothing from more
_MAX_LEVELS = 8  # labels with more values are binned
_LEVEL_DECAY = 0.6  # each bin leaves this share of the positives to those above, as the top grades matter most
_MAX_LOGIT = 30.0  # keeps the odds finite

# Deviations of the normal priors, in log-odds.
_INTERCEPT_PRIOR = 10.0  # as good as none
_STEP_PRIOR = 2.0  # the chance of a later step lies between about 2% and 98%
_LATER_INTERCEPT_PRIOR = 1.0
_LATER_WORTH = 1 / 3  # what is expected of a signal at the later steps, against the first
_LEVEL_OUTSIDE_PRIOR = 1.5  # the odds outside the pool may well be a quarter, or four times, what the pool suggests
_SLOPE_OUTSIDE_SHRINKAGE = 3  # a signal's slope changes outside the pool by less than the slope itself
_OWN_FINDS_PRIOR = 0.5  # a run's top rank may tell a little more than the signals do


@dataclass(frozen=True, eq=False)
class RelevanceModel:
    collection: Collection
    unjudged: Array  # the documents that it estimates
    rows: Array  # those that it could estimate
    inputs: Array  # theirs
    first: MixedFit
    later: MixedFit  # its slopes start with a threshold for each later step
    grades: Array  # the grade that each level stands for
    signal_score: Array  # of every document, from the signals alone
    calibrated: bool  # by judgments drawn at random from outside the pool

    def about(self, documents: Array) -> Self:
        """The same model, estimating these documents instead, even if they are judged."""
        return replace(self, unjudged=np.intersect1d(documents, self.rows))

    def chances(self) -> Array:
        """P(level), with a row for each unjudged document."""
        first, later, steps = self._odds_against(self.first.slopes, self.later.slopes, trust=1.0)
        reaches = np.cumprod(1 / (1 + np.vstack((first, steps[:, None] * later))), axis=0)
        return np.asarray(-np.diff(reaches, axis=0, prepend=1, append=0).T)

    def gain_moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of each document's gain."""
        chances, gain = self.chances(), gains(self.grades, self.collection.conventions.gain, "eval.gain")
        mean, deviation = self.collection.grades.gains.copy(), np.zeros(len(self.collection))
        mean[self.unjudged] = chances @ gain
        deviation[self.unjudged] = np.sqrt((chances @ gain**2 - (chances @ gain) ** 2).clip(1e-9))
        return mean, deviation

    @property
    def least_gain(self) -> float:
        """That of a document which is only just relevant."""
        return float(gains(self.grades, self.collection.conventions.gain, "eval.gain")[1])

    def draws(self, assumptions: Sequence[Assumption], count: int) -> Iterator[list[Array]]:
        """`count` times, a complete label set for each assumption. All of them meet the same random numbers.

        Each draw overwrites the arrays of the last.
        """
        random = np.random.default_rng(0)
        offsets, strata = random.random(len(self.unjudged)), random.permutation(count) / count
        slopes = [fit.slopes + antithetic_draws(fit.covariance, count, random) for fit in (self.first, self.later)]
        label_sets = [self.collection.grades.labels.copy() for _ in assumptions]
        for first, later, stratum in zip(*slopes, strata, strict=True):
            quantiles = offsets + stratum  # over the draws, each document covers its distribution evenly
            quantiles -= quantiles >= 1
            against = {trust: self._odds_against(first, later, trust) for trust in {a.trust for a in assumptions}}
            for labels, assumption in zip(label_sets, assumptions, strict=True):
                _climb(*against[assumption.trust], assumption.odds, quantiles, self.grades, self.unjudged, labels)
            yield label_sets

    @cached_property
    def _unjudged_inputs(self) -> Array:
        return np.asarray(self.inputs[np.searchsorted(self.rows, self.unjudged)])

    @cached_property
    def _unjudged_queries(self) -> Array:
        return np.asarray(self.collection.owner[self.unjudged])

    def _odds_against(self, first: Array, later: Array, trust: float) -> tuple[Array, Array, Array]:
        """Each document's odds against the first step and against later ones, and each later step's factor."""
        query, steps = self._unjudged_queries, len(self.grades) - 2

        def against(fit: MixedFit, slopes: Array) -> Array:
            logits = self._unjudged_inputs @ -slopes
            logits -= fit.intercepts[query]
            logits = distrusted(logits, query, trust)
            return np.asarray(np.exp(logits.clip(-_MAX_LOGIT, _MAX_LOGIT, out=logits), out=logits))

        return against(self.first, first), against(self.later, later[steps:]), np.exp(-later[:steps])


def fit_relevance(
    collection: Collection,
    signals: Signals,
    discounts: Sequence[Array],
    judged_later: Array | None,
    weights: Array | None = None,
) -> RelevanceModel:
    """`discounts` is how much each of the leading runs counts on each document.

    `judged_later` is a mask of the documents judged after the first pool, if enough of them were drawn at random.
    They get terms of their own, so that they, and not the pool, decide the level outside it, how far the signals
    hold there, and whether a run's own finds are any good. `weights` are those of the documents' judgments.
    """
    judged, unjudged = collection.grades.judged[signals.rows], collection.unjudged[signals.rows]
    fitted = np.flatnonzero(judged)
    fitted = fitted[:: len(fitted) // _MAX_FITTED + 1]
    grades, levels = _levels(collection.grades.labels, signals.rows[fitted])
    query, queries = collection.owner[signals.rows[fitted]], len(collection.queries)

    weight = np.ones(len(fitted)) if weights is None else weights[signals.rows[fitted]]

    def design(signals: Signals) -> Signals:
        columns = signals.columns
        terms = signals._replace(columns=columns - columns[fitted].mean(axis=0)).joined(
            np.ones(len(columns)), np.array([_INTERCEPT_PRIOR]), np.array([_LATER_INTERCEPT_PRIOR])
        )
        if judged_later is not None:
            outside = unjudged | judged_later[signals.rows]
            extra = np.column_stack((columns, *(discount[signals.rows] for discount in discounts)))
            centre = extra[outside & judged].sum(axis=0) / max(np.sum(outside & judged), 1)
            slopes = np.hypot(signals.prior, signals.expected) / _SLOPE_OUTSIDE_SHRINKAGE
            prior = np.array([*slopes, *[_OWN_FINDS_PRIOR] * len(discounts), _LEVEL_OUTSIDE_PRIOR])
            more = Signals.of(signals.rows, np.column_stack(((extra - centre) * outside[:, None], outside)), prior)
            terms = terms.joined(more.columns, more.prior, more.later_prior)
        return terms

    def first_step(terms: Signals) -> MixedFit:
        return fit_mixed_logit(terms.columns[fitted], levels > 0, query, queries, terms.prior, terms.expected, weight)

    first = first_step(terms := design(signals))
    if signals.has_incumbent and first.slopes[0] < 0:  # it would make the deepest documents the most relevant
        first = first_step(terms := design(signals.without_incumbent()))

    # A row for each later step that a document attempted, which is each step from a level that it reached.
    steps = len(grades) - 2
    document, step = np.nonzero(levels[:, None] > np.arange(steps))
    attempts = np.hstack((np.eye(steps)[step], terms.columns[fitted[document]]))
    later_prior = np.append(np.full(steps, _STEP_PRIOR), terms.later_prior)
    expected = np.append(np.zeros(steps), _LATER_WORTH * terms.expected)
    later = fit_mixed_logit(
        attempts, levels[document] > step + 1, query[document], queries, later_prior, expected, weight[document]
    )

    signal_score = np.zeros(len(collection))
    signal_score[signals.rows] = signals.score
    return RelevanceModel(
        collection, signals.rows[unjudged], signals.rows, terms.columns, first, later, grades, signal_score,
        calibrated=judged_later is not None,
    )  # fmt: skip


def _levels(labels: Array, fitted: Array) -> tuple[Array, Array]:
    """The mean label of each of a few levels, and the level of each fitted document. 0 is a level of its own."""
    positive = labels[labels > 0]
    edges = np.unique(positive)
    if len(edges) >= _MAX_LEVELS:
        edges = np.unique(np.quantile(positive, 1 - _LEVEL_DECAY ** np.arange(_MAX_LEVELS - 1), method="lower"))
    levels = np.searchsorted(edges, positive, side="right")
    grades = np.bincount(levels, positive) / np.maximum(np.bincount(levels), 1)
    return grades, np.searchsorted(edges, labels[fitted], side="right")


def distrusted(logits: Array, query: Array, trust: float) -> Array:
    """Drawn towards their query's mean."""
    if trust == 1:
        return logits
    query_mean = (np.bincount(query, logits) / np.maximum(np.bincount(query), 1))[query]
    return np.asarray(query_mean + trust * (logits - query_mean))


@kernel
def _climb(
    first: Array, later: Array, steps: Array, odds: float, quantiles: Array, grades: Array, rows: Array, labels: Array
) -> None:
    """Give each document the highest grade that it reaches with a chance above its quantile."""
    for document in range(len(rows)):
        against_reaching = 1 + first[document] / odds  # one over the chance
        level = int(quantiles[document] * against_reaching < 1)
        for step in range(len(steps)):
            against_reaching *= 1 + steps[step] * later[document] / odds
            level += quantiles[document] * against_reaching < 1
        labels[rows[document]] = grades[level]
