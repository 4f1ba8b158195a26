"""The relevance model: a distribution over grades for each unjudged document.

A document climbs the grades one step at a time. One logistic model gives its chance of the first step, and a
second its chance of each later one, since queries with many relevant documents need not have highly relevant ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.arrays import Array
from harness.audits.collection import Collection
from harness.audits.mixed_logit import MixedLogit, fit_mixed_logit

MIN_RANDOM_JUDGMENTS = 30
_MAX_LEVELS = 8
_MAX_FITTED = 100_000


class Assumption(NamedTuple):
    """How unjudged documents might differ from what the model expects of them."""

    odds: float = 1.0  # multiplies their odds of each step up the grades
    trust: float = 1.0  # the share of the model's distinctions among them that is real


class Signals(NamedTuple):
    """What the model may know. An unjudged document that is not among `rows` is taken to be irrelevant."""

    rows: Array
    columns: Array
    prior: Array  # the deviation of each column's slope
    monotone: bool = False  # the first column is to be used only if more of it means more relevant


@dataclass(frozen=True, eq=False)
class Relevance:
    collection: Collection
    blank: Array  # the unjudged documents that it estimates
    inputs: Array  # theirs
    first: MixedLogit
    later: MixedLogit  # its slopes start with one for each later step
    grades: Array  # the grade that each level stands for
    opinion: Array  # of every document, by the signals alone
    calibrated: bool  # by judgments drawn at random from outside the pool

    def chances(self) -> Array:
        """P(level) for each blank."""
        above = self._above(self.first.slopes, self.later.slopes, Assumption())
        return np.asarray(-np.diff(above, axis=0, prepend=1, append=0).T)

    def draws(self, assumption: Assumption, count: int) -> Iterator[Array]:
        """Complete label sets. Every assumption and every run meets the same random numbers."""
        random = np.random.default_rng(0)
        start, phases = random.random(len(self.blank)), random.permutation(count) / count
        slopes = (fit.slopes + _balanced(fit.covariance, count, random) for fit in (self.first, self.later))
        for first, later, phase in zip(*slopes, phases, strict=True):
            luck = start + phase  # each document walks evenly through its distribution
            luck -= luck >= 1
            labels = self.collection.grades.labels.copy()
            labels[self.blank] = self.grades[(luck < self._above(first, later, assumption)).sum(axis=0)]
            yield labels

    def _above(self, first: Array, later: Array, assumption: Assumption) -> Array:
        """The chance of passing each step (a row) for each blank (a column)."""
        owner, steps = self.collection.owner[self.blank], len(self.grades) - 2

        def odds_against(fit: MixedLogit, slopes: Array) -> Array:
            logits = self.inputs @ slopes + fit.intercepts[owner]
            if assumption.trust != 1:
                typical = (np.bincount(owner, logits) / np.maximum(np.bincount(owner), 1))[owner]
                logits = typical + assumption.trust * (logits - typical)
            return np.asarray(np.exp(-logits.clip(-30, 30)) / assumption.odds)

        against = np.exp(-later[:steps, None]) * odds_against(self.later, later[steps:])
        return np.cumprod(1 / (1 + np.vstack((odds_against(self.first, first), against))), axis=0)


def can_estimate(collection: Collection) -> bool:
    """Where only positives are marked, nothing shows what an irrelevant document looks like."""
    labels = collection.grades.labels[collection.grades.judged & collection.is_candidate]
    return bool(not collection.data.schema.scale.only_positives and len(labels) and labels.max() > 0)


def fit_relevance(collection: Collection, signals: Signals, attention: Sequence[Array]) -> Relevance:
    """`attention` is how much each of the leading runs counts on each document.

    Judgments added after the first pool get terms of their own, so that they, and not the pool, decide
    the level outside it, how far the signals hold there, and whether a run's own finds are any good.
    """
    known, blank = collection.grades.judged[signals.rows], collection.unjudged[signals.rows]
    fitted = np.flatnonzero(known)
    fitted = fitted[:: len(fitted) // _MAX_FITTED + 1]
    grades, levels = _levels(collection.grades.labels, signals.rows[fitted])
    beyond, calibrated = blank, False
    if collection.data.has("probability"):
        beyond = blank | (collection.column("added")[signals.rows] == 1)
        calibrated = int(np.count_nonzero(collection.column("probability") < 1)) >= MIN_RANDOM_JUDGMENTS
    owner, queries = collection.owner[signals.rows[fitted]], len(collection.queries)

    def design(columns: Array, prior: Array) -> tuple[Array, Array]:
        inputs, priors = [columns - columns[fitted].mean(axis=0), np.ones(len(columns))], [*prior, 10.0]
        if calibrated:
            extra = np.column_stack((columns, *(weights[signals.rows] for weights in attention)))
            inputs += [(extra - extra[beyond & known].mean(axis=0)) * beyond[:, None], beyond]
            priors += [*(prior / 3), *[0.5] * len(attention), 1.5]
        return np.column_stack(inputs), np.array(priors)

    for skipped in range(1 + signals.monotone):
        inputs, prior = design(signals.columns[:, skipped:], signals.prior[skipped:])
        first = fit_mixed_logit(inputs[fitted], levels > 0, owner, queries, prior)
        if first.slopes[0] >= 0:
            break
    climber, step = np.nonzero(levels[:, None] > np.arange(len(grades) - 2))
    climbs = np.hstack((np.eye(len(grades) - 2)[step], inputs[fitted[climber]]))
    later_prior = np.append(np.full(len(grades) - 2, 2.0), prior.clip(max=2) / 2)
    later = fit_mixed_logit(climbs, levels[climber] > step + 1, owner[climber], queries, later_prior)
    opinion = np.zeros(len(collection))
    opinion[signals.rows] = signals.columns[:, int(signals.monotone) :].sum(axis=1)
    return Relevance(collection, signals.rows[blank], inputs[blank], first, later, grades, opinion, calibrated)


def _levels(labels: Array, fitted: Array) -> tuple[Array, Array]:
    """The mean label of each of a few levels, and the level of each fitted document. 0 is a level of its own."""
    positive = labels[labels > 0]
    edges = np.unique(positive)
    if len(edges) >= _MAX_LEVELS:
        edges = np.unique(np.quantile(positive, 1 - 0.6 ** np.arange(_MAX_LEVELS - 1), method="lower"))
    levels = np.searchsorted(edges, positive, side="right")
    return np.bincount(levels, positive) / np.maximum(np.bincount(levels), 1), np.searchsorted(
        edges, labels[fitted], side="right"
    )


def _balanced(covariance: Array, count: int, random: np.random.Generator) -> Array:
    """Normal draws in opposite pairs, with as nearly the right covariance as so few can have."""
    left, _, right = np.linalg.svd(random.standard_normal((count // 2, len(covariance))), full_matrices=False)
    values, vectors = np.linalg.eigh(covariance)
    half = np.sqrt(max(count // 2, len(covariance))) * left @ right @ (vectors * np.sqrt(values.clip(0))).T
    return np.vstack((half, -half))
