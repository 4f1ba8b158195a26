"""Model judges: what their labels add to the other signals, going by the human labels, and whom their errors favour."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.arrays import Array
from harness.metrics.paired import standard_errors

CLEAR = 3.0  # standard errors, beyond which a finding about a judge is not taken for chance
MIN_CORRELATION = 0.3  # a weaker judge explains under a tenth of what is unknown: less than checking it would cost
MIN_FAVOUR = 1 / 6  # of the judge's scale, which is half a grade from 0 to 3
MIN_CHECKED = 20  # labels that people have judged too; fewer say nothing about a judge
MAX_WEIGHT = 20  # of a randomly drawn judgment in a fit, so that one lucky draw cannot decide it
_MAX_STEPS = 4  # a finer scale, or a score, is followed in as many straight pieces


@dataclass(frozen=True, eq=False)
class Judge:
    """Each array has a row a document. NaN is a missing label."""

    name: str
    labels: Array
    human: Array
    query: Array
    known: Array  # columns that predict relevance without the judge
    weights: Array | None = None  # how many documents each judged one stands for, if its label bore on its being judged

    @cached_property
    def steps(self) -> Array:
        return steps(self.labels)

    @cached_property
    def checked(self) -> Array:
        """The documents that people have judged too."""
        return np.flatnonzero(~np.isnan(self.labels + self.human))

    @cached_property
    def correlation(self) -> float:
        """With the human labels, within queries, and beyond what was known without it."""
        theirs, ours = self._beyond(self.known[self.checked], self._heights, self.human[self.checked])
        return float(theirs @ ours / (np.linalg.norm(theirs) * np.linalg.norm(ours) + 1e-9))

    @property
    def is_useful(self) -> bool:
        """Any other judge is left out altogether, and so costs nothing."""
        freedom = len(self.checked) - len(np.unique(self.query[self.checked])) - self.known.shape[1]
        return freedom >= MIN_CHECKED and abs(self.correlation) >= max(MIN_CORRELATION, CLEAR / freedom**0.5)

    @property
    def doubt(self) -> float:
        """The share of the unexplained variance that it leaves."""
        return 1 - self.correlation**2

    def favour(self, in_top: Array) -> tuple[float, float]:
        """How much higher it labels a run's top results than others of the same human grade, and the standard error.

        Both are shares of its scale. They are NaN if the run's top holds all or none of each query's judged results.
        """
        errors, chosen = self._beyond(steps(self.human[self.checked]), self._heights, in_top[self.checked] * 1.0)
        if len(self.checked) < MIN_CHECKED or chosen @ chosen < 1:
            return np.nan, np.nan
        query = self.query[self.checked]
        weights = np.bincount(query, chosen**2)
        slopes = np.bincount(query, errors * chosen) / np.where(weights > 0, weights, np.nan)
        (slope,), (error,) = standard_errors(slopes[:, None], weights=weights)
        return float(np.copysign(1, self.correlation) * slope), float(error)

    def favours(self, in_top: Array) -> bool:
        """Whether it is clearly for the run, or clearly against it."""
        slope, error = self.favour(in_top)
        return abs(slope) >= max(MIN_FAVOUR, CLEAR * error)

    def without_echo(self, belief: Array) -> Array:
        """Its steps, less the part that follows `belief` even among documents of one human grade.

        A judge is often taken in by the same results as the rankers are, and that must not count twice.
        """
        own, *climbed = self._beyond(steps(self.human[self.checked]), belief[self.checked], *self.steps[self.checked].T)
        return np.asarray(self.steps - np.outer(belief, climbed @ own / (own @ own + 1e-9)))

    @property
    def _heights(self) -> Array:
        return np.asarray(self.steps[self.checked].sum(axis=1) / max(self.steps.shape[1], 1))

    def _beyond(self, columns: Array, *targets: Array) -> Array:
        """What is left of each target after the query and these columns have explained what they can."""
        query = self.query[self.checked]
        weights = np.ones(len(query)) if self.weights is None else self.weights[self.checked]
        values = np.array([*targets, *columns.T])
        means = (
            np.array([np.bincount(query, each * weights)[query] for each in values])
            / np.bincount(query, weights)[query]
        )
        centred = (values - means) * np.sqrt(weights)
        wanted, basis = centred[: len(targets)], centred[len(targets) :]
        return np.asarray(wanted - np.linalg.lstsq(basis.T, wanted.T, rcond=None)[0].T @ basis)


def steps(labels: Array) -> Array:
    """How far each label has climbed each step of its scale, from 0 to 1. Nothing depends on the scale's units."""
    knots, shares = np.unique(labels[~np.isnan(labels)]), np.linspace(0, 1, _MAX_STEPS + 1)
    if len(knots) > len(shares):
        edges = np.unique(np.nanquantile(labels, shares))
        knots = edges if len(edges) > 2 else np.quantile(knots, shares)
    return np.asarray(((labels[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1))


def doubt_left(judges: Sequence[Judge], documents: Array) -> Array:
    """For each document, that of the best judge that labelled it; 1 if none did."""
    doubts = [np.where(np.isnan(judge.labels[documents]), 1, judge.doubt) for judge in judges]
    return np.asarray(np.min([np.ones(len(documents)), *doubts], axis=0))
