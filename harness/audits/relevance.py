"""The relevance model: a distribution over grades for each unjudged document."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from harness.arrays import Array
from harness.audits.collection import Collection
from harness.audits.ordinal_model import OrdinalFit, fit_ordinal

MIN_RANDOM_JUDGMENTS = 30
_MAX_LEVELS = 8
_MAX_FITTED = 100_000


class Assumption(NamedTuple):
    """How unjudged documents might differ from what the model expects of them."""

    odds: float = 1.0  # multiplies their odds of reaching each grade
    trust: float = 1.0  # the share of the model's distinctions among them that is real


class Signals(NamedTuple):
    """What the model may know of each document. `monotone` is used only if more of it means more relevant."""

    columns: Array
    prior: Array
    monotone: Array | None = None


@dataclass(frozen=True, eq=False)
class Relevance:
    collection: Collection
    fit: OrdinalFit
    inputs: Array
    grades: Array  # the grade that each level stands for
    opinion: Array  # the signals alone, without the query or the incumbent
    calibrated: bool  # by judgments drawn at random from outside the pool

    @property
    def logits(self) -> Array:
        return np.asarray(self.inputs @ self.fit.slopes + self.fit.intercepts[self.collection.owner])

    def chances(self) -> Array:
        """P(level) for each unjudged document."""
        above = expit(self.logits[self.collection.unjudged, None] + self.fit.cuts)
        return np.asarray(-np.diff(above, axis=1, prepend=1, append=0))

    def draws(self, assumption: Assumption, count: int) -> Iterator[Array]:
        """Complete label sets. Every assumption and every run meets the same random numbers."""
        collection, fit, random = self.collection, self.fit, np.random.default_rng(0)
        blank = np.flatnonzero(collection.unjudged)
        inputs, owner, logits = self.inputs[blank], collection.owner[blank], self.logits[blank]
        typical = (np.bincount(owner, logits) / np.maximum(np.bincount(owner), 1))[owner]
        logits = typical + assumption.trust * (logits - typical) + np.log(assumption.odds)
        start, steps = random.random(len(blank)), len(fit.cuts)
        for wobble, phase in zip(
            _balanced(fit.covariance, count, random), random.permutation(count), strict=True
        ):
            chance = start + phase / count  # each document walks evenly through its distribution
            chance -= chance >= 1
            with np.errstate(divide="ignore"):
                luck = np.log(chance / (1 - chance)) - logits - inputs @ wobble[steps:]
            levels = sum((luck < cut).view(np.int8) for cut in fit.cuts + wobble[:steps])
            labels = collection.grades.labels.copy()
            labels[blank] = self.grades[levels]
            yield labels


def can_estimate(collection: Collection) -> bool:
    """Where only positives are marked, nothing shows what an irrelevant document looks like."""
    labels = collection.grades.labels[collection.grades.judged]
    return bool(collection.unjudged.any() and len(labels) and labels.min() == 0 < labels.max())


def fit_relevance(collection: Collection, signals: Signals, attention: Sequence[Array]) -> Relevance:
    """`attention` is how much each of the leading runs counts on each document.

    Judgments added after the first pool get terms of their own, so that they, and not the pool, decide
    the level outside it, how far the signals hold there, and whether a run's own finds are any good.
    """
    known = collection.grades.judged & collection.is_candidate
    fitted = np.flatnonzero(known & collection.spread(np.cumsum(collection.total(known)) <= _MAX_FITTED))
    fitted = fitted if len(fitted) else np.flatnonzero(known)
    grades, levels = _levels(collection.grades.labels[fitted])
    beyond, calibrated = np.zeros(len(collection), bool), False
    if collection.data.has("probability"):
        added = collection.column("added") == 1
        beyond = added | collection.unjudged
        calibrated = np.count_nonzero(collection.column("probability") < 1) >= MIN_RANDOM_JUDGMENTS

    def solve(columns: Array, prior: Array) -> Relevance:
        inputs = (columns - columns[fitted].mean(axis=0)) / (columns[fitted].std(axis=0) + 1e-9)
        if calibrated:
            extra = np.column_stack((np.ones(len(inputs)), inputs, *attention))
            extra[:, 1:] -= extra[beyond & known, 1:].mean(axis=0)
            inputs = np.hstack((inputs, extra * beyond[:, None]))
            prior = np.concatenate((prior, [1.5], prior / 3, np.full(len(attention), 0.5)))
        owner, queries = collection.owner[fitted], len(collection.queries)
        fit = fit_ordinal(inputs[fitted], levels, len(grades) - 1, owner, queries, prior)
        return Relevance(collection, fit, inputs, grades, signals.columns.sum(axis=1), bool(calibrated))

    if signals.monotone is not None:
        model = solve(np.column_stack((signals.monotone, signals.columns)), np.append(1.0, signals.prior))
        if model.fit.slopes[0] >= 0:
            return model
    return solve(signals.columns, signals.prior)


def _levels(labels: Array) -> tuple[Array, Array]:
    """At most a few levels, each standing for its mean label; 0 is always a level of its own."""
    edges = np.unique(labels[labels > 0])
    if len(edges) >= _MAX_LEVELS:
        edges = np.unique(
            np.quantile(labels[labels > 0], 1 - 0.6 ** np.arange(_MAX_LEVELS - 1), method="lower")
        )
    levels = np.searchsorted(edges, labels, side="right")
    return np.bincount(levels, labels) / np.maximum(np.bincount(levels), 1), levels


def _balanced(covariance: Array, count: int, random: np.random.Generator) -> Array:
    """Normal draws in opposite pairs, with as nearly the right covariance as so few can have."""
    left, _, right = np.linalg.svd(random.standard_normal((count // 2, len(covariance))), full_matrices=False)
    values, vectors = np.linalg.eigh(covariance)
    half = np.sqrt(max(count // 2, len(covariance))) * left @ right @ (vectors * np.sqrt(values.clip(0))).T
    return np.vstack((half, -half))
