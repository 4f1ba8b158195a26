"""The runs of a review, measured on the same queries under each view of the unjudged documents."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from harness.arrays import Array, kept_offsets
from harness.data.clicks import shrunk_rates
from harness.data.dataset import MODEL
from harness.estimation import assumptions as ranges
from harness.estimation.assisted import AssistedModel, assist
from harness.estimation.attractiveness import ClickModel, model_clicks
from harness.estimation.completing import Score, completed, prediction_powered
from harness.estimation.differences import Difference, Measurement, differences
from harness.estimation.examination import Curve, fit_curve
from harness.estimation.judges import MAX_WEIGHT, Judge
from harness.estimation.lineup import Lineup, RankedRun
from harness.estimation.relevance import AS_MODELLED, Assumption, RelevanceModel, fit_relevance
from harness.estimation.signals import Signals, from_features, from_ranks, with_clicks
from harness.metrics.grades import Grades
from harness.metrics.metric import Metric, condense
from harness.metrics.ranking import Ranking
from harness.records.summary import View
from harness.review.training_noise import training_variance

Pair = tuple[str, str]  # two configurations; the difference is the first less the second

_LEADING_RUNS = 12  # that get a term of their own in the relevance model; more would each be fitted on too little


@dataclass(frozen=True, eq=False)
class Evaluator(Lineup):
    _measured: dict[object, Measurement] = field(default_factory=dict, init=False)

    # Differences

    def compare(self, a: str, b: str, view: View | None = None, queries: Array | None = None) -> Difference:
        """`a` less `b`. Without a view, the estimate under every assumption in the range."""
        return self.compare_together([[(a, b)]], view, queries)[0]

    def compare_together(
        self, comparisons: Sequence[Sequence[Pair]], view: View | None = None, queries: Array | None = None
    ) -> list[Difference]:
        """Each is the mean difference over its pairs. The intervals hold for all of them at once."""
        contrasts = list(map(self.contrast, comparisons))
        return self._differences([self.measured(view)] if view else self._estimates, contrasts, queries)

    def compare_settings(self, comparisons: Sequence[Sequence[Pair]], view: View | None = None) -> list[Difference]:
        """The same for the settings behind the runs, which another seed would have trained otherwise."""
        contrasts = list(map(self.contrast, comparisons))
        return self._differences([self.measured(view)] if view else self._estimates, contrasts, None, trained=True)

    def contrast(self, pairs: Sequence[Pair]) -> Array:
        """The weights over the runs that give the mean difference."""
        return np.asarray(np.mean([self.weights[a] - self.weights[b] for a, b in pairs], axis=0))

    def average(self, values: Array, names: Sequence[str]) -> dict[str, Difference]:
        """Each configuration's mean of a statistic that has a row a query and a column a run."""
        found = self._differences([Measurement.exact(values)], [self.weights[name] for name in names], None)
        return dict(zip(names, found, strict=True))

    def _differences(
        self,
        measurements: Sequence[Measurement],
        contrasts: Sequence[Array],
        queries: Array | None,
        trained: bool = False,
    ) -> list[Difference]:
        if not contrasts:
            return []
        confidence, weights = self.config.eval.confidence, np.column_stack(contrasts)
        luck = partial(training_variance, self, measurements[0], weights) if trained else np.zeros_like
        found = differences(measurements, weights, confidence, self.collection.units, queries, luck)
        return [difference.agreeing_with_test(confidence) for difference in found]

    # Measurements

    def measured(self, view: View = "plain", metric: Metric | None = None) -> Measurement:
        """Every run, on the test queries. Only the deciding metric is estimated."""
        if view == "estimated":
            return self._estimates[0]
        metric = metric or self.metric
        if (view, metric) not in self._measured:
            self._measured[view, metric] = self.measure([run.ranking for run in self.runs], view, metric)
        return self._measured[view, metric]

    def measure(
        self, rankings: Sequence[Ranking], view: View, metric: Metric, queries: Array | None = None
    ) -> Measurement:
        grades = self._truth if view == "true" else self.collection.grades
        if view == "condensed":
            grades = self.judged_grades
            rankings = [condense(ranking, grades) for ranking in rankings]
        return Measurement.exact(self._values(rankings, grades, metric, queries))

    @property
    def judged_view(self) -> View:
        """The one that sees what a loss does: only the grades that are known."""
        return "condensed" if self.model else "plain"

    @cached_property
    def checkpoints(self) -> dict[str, Array]:
        """By each name in a run's trace, the metric of its model at that round, from before any refit."""

        def ranking(run: RankedRun, name: str) -> Ranking:
            if run.trace is None:
                return run.ranking
            return self.collection.settle_ties(self.collection.rank(run.rows, getattr(run.trace, name)))

        return {
            name: np.hstack(
                [self.measure([ranking(run, name)], self.judged_view, self.metric).values for run in self.runs]
            )
            for name in ("at_half", "at_best_metric", "at_best_loss")
        }

    @cached_property
    def _truth(self) -> Grades:
        return self.collection.graded(self.collection.column("truth"))

    # The estimate

    @property
    def rests_on_the_curve(self) -> bool:
        """Whether the chief doubt is position bias, and not the results that were never shown."""
        return bool(self.curve and self.decides_on_clicks and not (self.curve.is_measured and self.has_unjudged))

    @cached_property
    def curve(self) -> Curve | None:
        return fit_curve(self.data, self.trusted_features) if self.data.clicks else None

    @cached_property
    def model(self) -> RelevanceModel | ClickModel | None:
        """None if there is nothing to estimate, or nothing shows what an irrelevant document looks like."""
        collection = self.collection
        if self.curve and self.decides_on_clicks:
            rates = self._debiased_rates(self.curve)
            signals = self._signals(rates)
            discounts = [self._held_out_discounts(run) for run in self._leading_runs(rates)]
            return model_clicks(collection, self.curve, signals, discounts, is_binary=not self.metric.is_graded)
        return self._relevance_model(self._judged_signals) if self._judged_signals else None

    def _relevance_model(self, signals: Signals) -> RelevanceModel:
        collection = self.collection
        later = collection.of_rows(self.judgments.new_rows(self.data))
        fit = partial(fit_relevance, collection, discounts=[], judged_later=None)
        if self.judgments.calibrate:
            discounts = [self.discounts(run.ranking) for run in self._leading_runs(collection.grades.labels)]
            fit = partial(fit, discounts=discounts, judged_later=later)
        judges = [judge for judge in self.judges if judge.is_useful]
        if (model := assist(signals, judges, fit, collection.unjudged, later)) is None:
            return fit(signals)
        return replace(model, doubt=1.0) if self._is_disputed(model) else model

    @cached_property
    def _judged_signals(self) -> Signals | None:
        collection = self.collection
        has_relevant = (collection.grades.labels[collection.is_candidate] > 0).any()
        if not (self.has_unjudged and has_relevant) or self.data.schema.scale.only_positives:
            return None
        signals = self._signals(collection.grades.labels)
        if not collection.grades.judged[signals.rows].any():
            return None
        return with_clicks(signals, self._debiased_rates(self.curve)) if self.curve else signals

    @property
    def is_calibrated(self) -> bool:
        return isinstance(self.model, RelevanceModel) and self.model.calibrated

    @cached_property
    def judges(self) -> list[Judge]:
        """The model judges, if there are human labels to hold them against."""
        collection = self.collection
        if not self.data.judges or self.data.schema.scale.is_unjudged:
            return []
        weights = (1 / self._probabilities).clip(max=MAX_WEIGHT)
        known, human = np.zeros((len(collection), 0)), collection.grades.labels
        if signals := self._judged_signals:
            known, human = np.zeros((len(collection), len(signals.prior))), np.full(len(collection), np.nan)
            known[signals.rows], human[signals.rows] = signals.columns, collection.grades.labels[signals.rows]
        return [
            Judge(name, collection.column(MODEL + name), human, collection.owner, known, weights)
            for name in self.data.judges
        ]

    @cached_property
    def _probabilities(self) -> Array:
        """The chance that each document had, if it was drawn at random for judging, and else 1."""
        by_row = np.append(self.judgments.probabilities(self.data), np.ones(len(self.data.outside)))
        return np.asarray(by_row[self.collection.source])

    def is_favoured(self, run: RankedRun, judge: Judge) -> bool:
        return judge.name in run.record.features or judge.favours(self.discounts(run.ranking) > 0)

    def is_shifted(self, run: RankedRun, model: AssistedModel) -> bool:
        """Whether model labels move its unjudged results further than the range of assumptions would."""
        lowest, highest = ranges.odds_range(self._judged_share)
        return not lowest <= model.shift(self.discounts(run.ranking)) <= highest

    def _is_disputed(self, model: AssistedModel) -> bool:
        useful = [judge for judge in self.judges if judge.is_useful]
        return any(
            self.is_shifted(run, model) or any(self.is_favoured(run, judge) for judge in useful)
            for run in self.distinct_runs
        )

    @cached_property
    def judged_grades(self) -> Grades:
        """What condensed lists are scored by: the judgments, or for clicks the debiased labels of what was shown."""
        if self.decides_on_clicks and isinstance(self.model, ClickModel):
            return self.collection.graded(self.model.shown_labels())
        return self.collection.grades

    def _signals(self, labels: Array) -> Signals:
        if self.trusted_features:
            return from_features(self.collection, self.trusted_features, labels)
        return from_ranks(self.collection, [run.ranking for run in self.distinct_runs], self.depth)

    def _debiased_rates(self, curve: Curve) -> Array:
        assert self.data.clicks is not None
        rates = shrunk_rates(self.data.clicks.total, curve.examinations(self.data.clicks))
        return np.asarray(np.append(rates, np.full(len(self.data.outside), np.nan))[self.collection.source])

    def _leading_runs(self, labels: Array) -> list[RankedRun]:
        grades = self.collection.graded(labels)
        condensed = [condense(run.ranking, grades) for run in self.distinct_runs]
        means = np.nan_to_num(Measurement.exact(self._values(condensed, grades, self.metric, None)).means)
        return [self.distinct_runs[place] for place in np.argsort(-means, kind="stable")[:_LEADING_RUNS]]

    def _held_out_discounts(self, run: RankedRun) -> Array:
        """On a query that only validates, a trained run's order is known too. For any other run it is not."""
        is_tested, on_test = self.collection.spread(run.ranking.sizes > 0), self.discounts(run.ranking)
        elsewhere = on_test[is_tested].mean() if run.valid is None else self.discounts(run.valid)
        return np.where(is_tested, on_test, elsewhere)

    @cached_property
    def assumptions(self) -> list[Assumption]:
        """The model as it is, then the corners of the range that a verdict must survive, the most cautious first.

        Random judgments replace the range with a measurement.
        """
        if self.model is None or self.is_calibrated:
            return [AS_MODELLED]
        corners = ranges.corners(self._judged_share, bool(self.trusted_features) or self.decides_on_clicks)
        if isinstance(self.model, ClickModel):
            corners = ranges.with_curve(corners if self.has_unjudged else [AS_MODELLED], self.model.curve)
        elif isinstance(self.model, AssistedModel) and self.model.doubt == 1:
            corners += ranges.without_model_labels(corners)
        return list(dict.fromkeys([AS_MODELLED, *corners]))

    @cached_property
    def _judged_share(self) -> float:
        """Imported runs go far deeper than any metric looks, so only their tops count."""
        seen = self.collection.is_candidate if self.data.has_features else self.stake > 0
        return float(np.mean(self.collection.grades.judged[seen])) if seen.any() else 0.0

    @property
    def is_prediction_powered(self) -> bool:
        return self.is_calibrated and (isinstance(self.model, AssistedModel) or self._has_queries_without_judgments)

    @property
    def _has_queries_without_judgments(self) -> bool:
        return not self.collection.total(self.collection.grades.judged).all()

    @cached_property
    def _estimates(self) -> list[Measurement]:
        rankings = [run.ranking for run in self.runs]
        estimates = self.estimate(rankings, self.assumptions)
        if isinstance(self.model, RelevanceModel) and not self.trusted_features:  # the model's own, then two ends
            estimates = [
                replace(estimates[at], ends=tuple(estimates[at + 1 : at + 3])) for at in range(0, len(estimates), 3)
            ]
        if self.is_prediction_powered and isinstance(self.model, RelevanceModel):
            score = self._score(rankings, None)
            estimates.append(prediction_powered(estimates[0], self.model, self._probabilities, self.stake, score))
        return estimates

    def estimate(
        self, rankings: Sequence[Ranking], assumptions: Sequence[Assumption], queries: Array | None = None
    ) -> list[Measurement]:
        """The deciding metric as it would be with every document judged, under each assumption."""
        if self.model is None:
            return [self.measure(rankings, "plain", self.metric, queries)] * len(assumptions)
        return completed(self.model, assumptions, self._score(rankings, queries))

    def _score(self, rankings: Sequence[Ranking], queries: Array | None) -> Score:
        """Documents that are neither judged, estimated nor in a top are left out, as deep runs have millions."""
        collection = self.collection
        if self.metric.looks_at_top_only:
            rankings = [ranking.top(self.metric.depth) for ranking in rankings]
        if self.data.has_features or not isinstance(self.model, RelevanceModel):
            return lambda labels: self._values(rankings, collection.graded(labels), self.metric, queries)
        matters = collection.grades.judged.copy()
        for rows in (self.model.rows, *(ranking.rows for ranking in rankings)):
            matters[rows] = True
        kept = np.flatnonzero(matters)
        few = replace(collection, offsets=kept_offsets(matters, collection.offsets), source=collection.source[kept])
        rankings = [ranking._replace(rows=np.searchsorted(kept, ranking.rows)) for ranking in rankings]
        return lambda labels: self._values(rankings, few.graded(labels[kept]), self.metric, queries)
