"""The click model: a distribution for each result's attractiveness, its chance of a click when it is looked at.

Attractiveness has a gamma prior whose mean depends on the signals and the query, and clicks are Poisson in the
expected examinations. So a result that was looked at often is known by its clicks, and one that seldom or never was,
by results like it. docs/clicks.md has the formulas.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy
from scipy.special import gammaln

from harness.arrays import Array
from harness.data.evidence import Clicks, label_of_gain
from harness.estimation.assumptions import AS_MODELLED, Assumption, Range, corners
from harness.estimation.estimator import Estimator, Modelled
from harness.estimation.examination import Curve
from harness.estimation.lineup import Lineup, RankedRun
from harness.estimation.mixed_model import MixedFit, antithetic_draws, fit_mixed
from harness.estimation.relevance import distrusted
from harness.estimation.signals import signals_of
from harness.metrics.collection import Collection
from harness.metrics.grades import Grades
from harness.records.summary import Reason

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
    log: Clicks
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
        return np.asarray(self.log.total[self.collection.source[self.documents]])

    def _as_labels(self, gains: Array) -> Array:
        labels = np.zeros(len(self.collection))
        labels[self.documents] = label_of_gain(gains) if self.collection.conventions.gain == "exponential" else gains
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
            examinations = self.curve.examinations(self.log, tilt)[self.collection.source[self.documents]]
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Debiased(Modelled):
    model: ClickModel

    @cached_property
    def range(self) -> Range:
        """The ends of a measured curve's interval are unlikely as it is, and are not compounded with the corners."""
        curve = self.model.curve
        if not self.lineup.has_unjudged:
            tilted = [Assumption(tilt=tilt) for tilt in curve.tilts]
            return Range.through(tilted, cautious=Assumption(tilt=min(curve.tilts)))
        cautious, every = corners(self.lineup.judged_share)
        tilted = [
            each._replace(tilt=tilt) for each in ([AS_MODELLED] if curve.is_measured else every) for tilt in curve.tilts
        ]
        return Range.through([cautious, *tilted, *(every if curve.is_measured else ())], cautious)

    @cached_property
    def known_grades(self) -> Grades:
        """The debiased labels of what was shown."""
        return self.lineup.collection.graded(self.model.shown_labels())

    @property
    def doubt(self) -> Reason:
        return "unjudged" if self.model.curve.is_measured and self.lineup.has_unjudged else "position_bias"


def estimator(lineup: Lineup) -> Estimator:
    """How much each of the leading runs counts on a document is an input, beside the signals.

    So it is the clicks that say how good a run's top is, and not how much the run resembles the signals. Inputs are
    scaled so that each slope has a prior deviation of 1.
    """
    collection, log, curve, rates = lineup.collection, lineup.data.evidence.clicks, lineup.curve, lineup.debiased_rates
    assert log and curve and rates is not None
    signals, discounts = (
        signals_of(lineup, rates),
        [_held_out_discounts(lineup, run) for run in lineup.leading_runs(rates)],
    )
    columns = np.zeros((len(collection), len(signals.prior)))
    columns[signals.rows] = signals.columns * np.hypot(signals.prior, signals.expected)
    shown = collection.grades.judged & collection.is_candidate
    documents = np.union1d(signals.rows, np.flatnonzero(shown))
    inputs = np.column_stack((columns, *(_OWN_ORDER_PRIOR * discount for discount in discounts)))
    inputs = np.column_stack((inputs - inputs[shown].mean(axis=0), np.ones(len(inputs))))
    return Debiased(
        lineup, model=ClickModel(collection, log, curve, documents, inputs[documents], not lineup.metric.is_graded)
    )


def _held_out_discounts(lineup: Lineup, run: RankedRun) -> Array:
    """On a query that only validates, a trained run's order is known too. For any other run it is not."""
    is_tested, on_test = lineup.collection.spread(run.ranking.sizes > 0), lineup.discounts(run.ranking)
    elsewhere = on_test[is_tested].mean() if run.valid is None else lineup.discounts(run.valid)
    return np.where(is_tested, on_test, elsewhere)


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
