"""The click model: a distribution for each result's attractiveness, its chance of a click when it is looked at.

Attractiveness has a gamma prior whose mean depends on the signals and the query, and clicks are Poisson in the
expected examinations. So a result that was looked at often is known by its clicks, and one that seldom or never was,
by results like it. docs/clicks.md has the formulas.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy
from scipy.special import gammaln

from harness.arrays import Array
from harness.data.clicks import as_labels
from harness.estimation.examination import Curve
from harness.estimation.mixed_model import MixedFit, antithetic_draws, fit_mixed
from harness.estimation.relevance import Assumption, distrusted
from harness.estimation.signals import Signals
from harness.metrics.collection import Collection

_MAX_FITTED = 100_000  # shown results that the prior's shape is fitted to
_SHAPES = (0.2, 20.0)  # of the prior: from a few results getting all clicks to results all much alike
_ALTERNATIONS = 2  # between the slopes and the shape
_INTERCEPT_PRIOR = 10.0
_OWN_ORDER_PRIOR = 1.0  # a run's top rank may well be three times as attractive as the signals say


@dataclass(frozen=True)
class _Prior:
    fit: MixedFit
    shape: float
    examinations: Array


@dataclass(frozen=True, eq=False)
class ClickModel:
    collection: Collection
    curve: Curve
    documents: Array  # those that it estimates; any other is taken to be irrelevant
    inputs: Array
    is_binary: bool  # the metric counts relevant results, so each draw says whether a user would click
    _priors: dict[float, _Prior] = field(default_factory=dict, init=False)

    def draws(self, assumptions: Sequence[Assumption], count: int) -> Iterator[list[Array]]:
        """`count` times, a complete label set for each assumption."""
        priors = {tilt: self._prior(tilt) for tilt in {assumption.tilt for assumption in assumptions}}
        slopes = {
            tilt: prior.fit.slopes + antithetic_draws(prior.fit.covariance, count, np.random.default_rng(0))
            for tilt, prior in priors.items()
        }
        clicks = self._clicks
        for draw in range(count):
            gammas = {
                t: np.random.default_rng(draw).standard_gamma(prior.shape + clicks) for t, prior in priors.items()
            }
            users = np.random.default_rng([draw, 1]).random(len(clicks)) if self.is_binary else None
            label_sets = []
            for assumption in assumptions:
                rate = self._rates(priors[assumption.tilt], slopes[assumption.tilt][draw], assumption)
                attractiveness = gammas[assumption.tilt] / rate
                label_sets.append(self._as_labels(attractiveness if users is None else 1.0 * (users < attractiveness)))
            yield label_sets

    def gain_moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of each document's gain."""
        prior, (mean, deviation) = self._prior(0.0), np.zeros((2, len(self.collection)))
        shape, rate = prior.shape + self._clicks, self._rates(prior, prior.fit.slopes, Assumption())
        mean[self.documents], deviation[self.documents] = shape / rate, np.sqrt(shape) / rate
        return mean, deviation

    @property
    def least_gain(self) -> float:
        """That of a result which is only just relevant: the average one's."""
        return float(self._clicks.sum() / self._prior(0.0).examinations.sum())

    def shown_labels(self) -> Array:
        """The best guess for each result that was shown; NaN for the others."""
        means = self.gain_moments()[0]
        labels = self._as_labels(means[self.documents])
        if self.is_binary:  # more attractive than the average result
            labels = 1.0 * (means > self.least_gain)
        return np.where(self.collection.grades.judged, labels, np.nan)

    @property
    def _clicks(self) -> Array:
        assert self.collection.data.clicks is not None
        return np.asarray(self.collection.data.clicks.total[self.collection.source[self.documents]])

    def _as_labels(self, gains: Array) -> Array:
        labels = np.zeros(len(self.collection))
        labels[self.documents] = as_labels(gains) if self.collection.conventions.gain == "exponential" else gains
        return labels.clip(max=1) if isinstance(self.collection.conventions.gain, tuple) else labels

    def _rates(self, prior: _Prior, slopes: Array, assumption: Assumption) -> Array:
        """The rate of each posterior gamma. The assumption's odds and trust are about results never shown."""
        query, never_shown = self.collection.owner[self.documents], prior.examinations == 0
        logs = self.inputs @ slopes + prior.fit.intercepts[query]
        logs[never_shown] = distrusted(logs[never_shown], query[never_shown], assumption.trust) + np.log(
            assumption.odds
        )
        return np.asarray(prior.shape * np.exp(-logs.clip(-30, 0)) + prior.examinations)

    def _prior(self, tilt: float) -> _Prior:
        """Fitted anew for each curve, since a steeper curve makes lower results look better."""
        if tilt not in self._priors:
            assert self.collection.data.clicks is not None
            examinations = self.curve.examinations(self.collection.data.clicks, tilt)[
                self.collection.source[self.documents]
            ]
            self._priors[tilt] = _Prior(*self._fit(examinations), examinations)
        return self._priors[tilt]

    def _fit(self, examinations: Array) -> tuple[MixedFit, float]:
        """Negative binomial regression, with a random intercept for each query."""
        shown = np.flatnonzero(examinations > 0)
        clicks, exposure, shape = self._clicks[shown], examinations[shown], 1.0
        inputs, query = self.inputs[shown], self.collection.owner[self.documents[shown]]
        prior = np.append(np.ones(inputs.shape[1] - 1), _INTERCEPT_PRIOR)

        def score_and_information(logs: Array) -> tuple[Array, Array]:
            expected = exposure * np.exp(logs.clip(-30, 3))
            return (clicks - expected) / (1 + expected / shape), expected / (1 + expected / shape)

        for _ in range(_ALTERNATIONS):
            fit = fit_mixed(inputs, score_and_information, query, len(self.collection.queries), prior)
            expected = exposure * np.exp((inputs @ fit.slopes + fit.intercepts[query]).clip(-30, 3))
            shape = _best_shape(clicks[:_MAX_FITTED], expected[:_MAX_FITTED])
        return fit, shape


def model_clicks(
    collection: Collection, curve: Curve, signals: Signals, discounts: Sequence[Array], is_binary: bool
) -> ClickModel:
    """`discounts` is how much each of the leading runs counts on each document.

    They are inputs too, so that it is the clicks that say how good a run's top is, and not how much the run resembles
    the signals. Inputs are scaled so that each slope has a prior deviation of 1.
    """
    columns = np.zeros((len(collection), len(signals.prior)))
    columns[signals.rows] = signals.columns * np.hypot(signals.prior, signals.expected)
    shown = collection.grades.judged & collection.is_candidate
    documents = np.union1d(signals.rows, np.flatnonzero(shown))
    inputs = np.column_stack((columns, *(_OWN_ORDER_PRIOR * discount for discount in discounts)))
    inputs = np.column_stack((inputs - inputs[shown].mean(axis=0), np.ones(len(inputs))))
    return ClickModel(collection, curve, documents, inputs[documents], is_binary)


def _best_shape(clicks: Array, expected: Array) -> float:
    def surprise(log_shape: float) -> float:
        shape = np.exp(log_shape)
        each = (
            gammaln(clicks + shape) - gammaln(shape) + shape * log_shape - (clicks + shape) * np.log(shape + expected)
        )
        return float(-each.sum())

    return float(
        np.exp(
            scipy.optimize.minimize_scalar(
                surprise, bounds=np.log(_SHAPES), method="bounded", options={"xatol": 0.02}
            ).x
        )
    )
