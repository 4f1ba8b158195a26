"""The runs of a review, measured on the same queries under each view of the unjudged documents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import xxhash

from harness.arrays import Array, totals
from harness.comparison.differences import Difference, Measurement, differences
from harness.config import Config
from harness.data.clicks import shrunk_rates
from harness.data.feature_leaks import FeatureLeak
from harness.data.judgments import Judgments
from harness.data.ranking_data import RankingData
from harness.data.splits import Split, split_queries
from harness.estimation.attractiveness import ClickModel, model_clicks
from harness.estimation.examination import Curve, fit_curve
from harness.estimation.relevance import AS_MODELLED, Assumption, RelevanceModel, fit_relevance
from harness.estimation.signals import POOL_DEPTH, Signals, from_features, from_ranks, with_clicks
from harness.metrics.collection import Collection
from harness.metrics.grades import Grades, discounts
from harness.metrics.metric import Metric, condense, measure
from harness.metrics.ranking import Ranking
from harness.records.run import RunName, RunRecord, ScoredRun, Trace
from harness.records.summary import View

Pair = tuple[str, str]  # two configurations; the difference is the first less the second

_USUAL_DEPTH = 10  # the top of the list, for a metric without a cutoff
_LEADING_RUNS = 12  # that get a term of their own in the relevance model; more would each be fitted on too little
# Draws are dear on large data and matter less there, so their number follows a budget of documents × draws.
_DRAW_BUDGET, _MIN_DRAWS, _MAX_DRAWS = 4_000_000, 16, 32
# The range that a verdict must survive. It is a convention that held on the pools in docs/benchmarks.md: a model of
# the pool overrates what lies outside it, the more so the less of each list is judged, and seldom underrates it.
_MIN_OVERRATING, _MAX_OVERRATING = 2, 5
_MAX_UNDERRATING = 1.5
_MIN_TRUST = 0.5


@dataclass(frozen=True, eq=False)
class RankedRun:
    name: str
    configuration: str  # the name without the seed
    record: RunRecord
    trace: Trace | None
    tied: Ranking  # before any tie rule
    ranking: Ranking
    valid: Ranking | None
    rows: Array  # of the data, in the order of the trace's scores

    @classmethod
    def of(cls, name: RunName, run: ScoredRun, collection: Collection) -> Self:
        tied, trace = collection.rank(run.rows, run.scores), run.trace
        valid = collection.settle_ties(collection.rank(trace.valid_rows, trace.valid_score)) if trace else None
        return cls(*name, run.record, trace, tied, collection.settle_ties(tied), valid, run.rows)


@dataclass(frozen=True, eq=False)
class Evaluator:
    config: Config
    collection: Collection
    judgments: Judgments
    split: Split | None
    tested: Array  # masks over the collection's queries
    validated: Array
    runs: list[RankedRun]
    _measured: dict[object, Measurement] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, data: RankingData, runs: Mapping[RunName, ScoredRun], config: Config, judgments: Judgments) -> Self:
        """The runs, on the held-out queries that have a judgment."""
        data = judgments.applied_to(data)
        tested = validated = totals(~np.isnan(data.labels), data.offsets) > 0
        split = split_queries(data, config.split) if data.has_features else None
        if data.has("incumbent"):  # a log does not show production's order of a query that was only shuffled
            tested = tested & (totals(~np.isnan(data.column("incumbent")), data.offsets) > 0)
        if split:
            tested, validated = tested & split.tested, validated & split.validated
        collection = Collection.of(data, tested | validated, config.eval.conventions)
        ranked = [RankedRun.of(name, run, collection) for name, run in runs.items()]
        return cls(
            config, collection, judgments, split, tested[collection.queries], validated[collection.queries], ranked
        )

    @property
    def data(self) -> RankingData:
        return self.collection.data

    @cached_property
    def metric(self) -> Metric:
        return Metric.parse(self.config.eval.metric)

    @property
    def depth(self) -> int:
        """The top of the list, for coverage and the like."""
        return self.metric.depth or _USUAL_DEPTH

    # Runs and configurations

    @cached_property
    def seeds(self) -> dict[str, list[RankedRun]]:
        """The runs of each configuration."""
        by_configuration: dict[str, list[RankedRun]] = {}
        for run in self.runs:
            by_configuration.setdefault(run.configuration, []).append(run)
        return by_configuration

    @property
    def configurations(self) -> list[str]:
        return list(self.seeds)

    @property
    def trained(self) -> list[str]:
        return [name for name, (run, *_) in self.seeds.items() if run.record.kind == "trained"]

    def mean_of(self, name: str, by_run: Array) -> Array:
        """The mean over a configuration's seeds, of values whose last axis has a place for each run."""
        return np.asarray(by_run[..., self._weights[name] > 0].mean(axis=-1))

    @cached_property
    def distinct_runs(self) -> list[RankedRun]:
        """Without repeats of a ranking, in an order that ignores their names."""
        by_content = {}
        for run in self.runs:
            ties = run.tied.ties()
            members = np.add.reduceat(run.tied.rows**2, ties[:-1]) if len(ties) > 1 else ties  # in any order
            by_content[xxhash.xxh3_64_hexdigest(ties.tobytes() + members.tobytes())] = run
        return [by_content[key] for key in sorted(by_content)]

    @cached_property
    def leaks(self) -> dict[str, FeatureLeak]:
        return self.data.schema.distrusted(self.config.data.trusted)

    @cached_property
    def honest_features(self) -> tuple[str, ...]:
        return tuple(name for name in self.data.feature_names if name not in self.leaks)

    def leaky_features(self, name: str) -> list[str]:
        """Those that a configuration was trained on, and that know the label."""
        return [feature for feature in self.seeds[name][0].record.features if feature in self.leaks]

    # Differences

    def compare(self, a: str, b: str, view: View | None = None, queries: Array | None = None) -> Difference:
        """`a` less `b`. Without a view, the estimate under every assumption in the range."""
        return self.compare_together([[(a, b)]], view, queries)[0]

    def compare_together(
        self, comparisons: Sequence[Sequence[Pair]], view: View | None = None, queries: Array | None = None
    ) -> list[Difference]:
        """Each is the mean difference over its pairs. The intervals hold for all of them at once."""
        contrasts = [np.mean([self._weights[a] - self._weights[b] for a, b in pairs], axis=0) for pairs in comparisons]
        return self._differences([self.measured(view)] if view else self._estimates, contrasts, queries)

    def average(self, values: Array, names: Sequence[str]) -> dict[str, Difference]:
        """Each configuration's mean of a statistic that has a row a query and a column a run."""
        found = self._differences([Measurement.exact(values)], [self._weights[name] for name in names], None)
        return dict(zip(names, found, strict=True))

    def _differences(
        self, measurements: Sequence[Measurement], contrasts: Sequence[Array], queries: Array | None
    ) -> list[Difference]:
        confidence, units = self.config.eval.confidence, self.collection.units
        found = differences(measurements, np.column_stack(contrasts), confidence, units, queries) if contrasts else []
        return [difference.agreeing_with_test(confidence) for difference in found]

    @cached_property
    def _weights(self) -> dict[str, Array]:
        """For each configuration, the weights over the runs that average its seeds."""
        names = np.array([run.configuration for run in self.runs])
        return {name: (names == name) / len(seeds) for name, seeds in self.seeds.items()}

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

    def discounts(self, ranking: Ranking) -> Array:
        """Each document's discount in the ranking's top; 0 below it."""
        depth = self.metric.depth or POOL_DEPTH
        by_document, top = np.zeros(len(self.collection)), ranking.top(depth)
        by_document[top.rows] = top.weights(discounts(depth))
        return by_document

    def _values(self, rankings: Sequence[Ranking], grades: Grades, metric: Metric, queries: Array | None) -> Array:
        values = np.column_stack([measure(metric, ranking, grades) for ranking in rankings])
        values[~(self.tested if queries is None else queries)] = np.nan
        return values

    @cached_property
    def _truth(self) -> Grades:
        return self.collection.graded(self.collection.column("truth"))

    # The estimate

    @cached_property
    def has_unjudged(self) -> bool:
        return bool((self.collection.unjudged & self.collection.spread(self.tested)).any())

    @property
    def decides_on_clicks(self) -> bool:
        return self.data.schema.scale.from_clicks

    @property
    def rests_on_the_curve(self) -> bool:
        """Whether the chief doubt is position bias, and not the results that were never shown."""
        return bool(self.curve and self.decides_on_clicks and not (self.curve.is_measured and self.has_unjudged))

    @cached_property
    def curve(self) -> Curve | None:
        return fit_curve(self.data, self.honest_features) if self.data.clicks else None

    @cached_property
    def model(self) -> RelevanceModel | ClickModel | None:
        """None if there is nothing to estimate, or nothing shows what an irrelevant document looks like."""
        collection = self.collection
        if self.curve and self.decides_on_clicks:
            rates = self._debiased_rates(self.curve)
            signals = self._signals(rates)
            discounts = [self._held_out_discounts(run) for run in self._leading_runs(rates)]
            return model_clicks(collection, self.curve, signals, discounts, is_binary=not self.metric.is_graded)
        has_relevant = (collection.grades.labels[collection.is_candidate] > 0).any()
        if not (self.has_unjudged and has_relevant) or self.data.schema.scale.only_positives:
            return None
        signals = self._signals(collection.grades.labels)
        if not collection.grades.judged[signals.rows].any():
            return None
        if self.curve:
            signals = with_clicks(signals, self._debiased_rates(self.curve))
        if not self.judgments.calibrate:
            return fit_relevance(collection, signals, [], None)
        discounts = [self.discounts(run.ranking) for run in self._leading_runs(collection.grades.labels)]
        return fit_relevance(collection, signals, discounts, collection.of_rows(self.judgments.new_rows(self.data)))

    @property
    def is_calibrated(self) -> bool:
        return isinstance(self.model, RelevanceModel) and self.model.calibrated

    @cached_property
    def judged_grades(self) -> Grades:
        """What condensed lists are scored by: the judgments, or for clicks the debiased labels of what was shown."""
        if self.decides_on_clicks and isinstance(self.model, ClickModel):
            return self.collection.graded(self.model.shown_labels())
        return self.collection.grades

    def _signals(self, labels: Array) -> Signals:
        if self.honest_features:
            return from_features(self.collection, self.honest_features, labels)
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
        seen = self.collection.is_candidate
        if not self.data.has_features:  # imported runs go far deeper than any metric looks
            seen = np.any([self.discounts(run.ranking) > 0 for run in self.distinct_runs], axis=0)
        judged_share = max(np.mean(self.collection.grades.judged[seen]) if seen.any() else 0.0, 1e-9)
        overrating = round(float(np.clip(judged_share**-0.5, _MIN_OVERRATING, _MAX_OVERRATING)), 1)
        corners = [Assumption(odds, trust) for odds in (1 / overrating, _MAX_UNDERRATING) for trust in (1, _MIN_TRUST)]
        if not isinstance(self.model, ClickModel):
            return [AS_MODELLED, *corners]
        curve, corners = self.model.curve, corners if self.has_unjudged else [AS_MODELLED]
        # The ends of a measured curve's interval are unlikely as it is, and are not compounded with the corners.
        untilted = [AS_MODELLED] if curve.is_measured else corners
        tilted = [assumption._replace(tilt=tilt) for assumption in untilted for tilt in curve.tilts]
        return list(dict.fromkeys([AS_MODELLED, corners[0], *tilted, *(corners if curve.is_measured else ())]))

    @cached_property
    def _estimates(self) -> list[Measurement]:
        return self.estimate([run.ranking for run in self.runs], self.assumptions)

    def estimate(
        self, rankings: Sequence[Ranking], assumptions: Sequence[Assumption], queries: Array | None = None
    ) -> list[Measurement]:
        """The deciding metric as it would be with every document judged, under each assumption."""
        if self.model is None:
            return [self.measure(rankings, "plain", self.metric, queries)] * len(assumptions)
        if self.metric.looks_at_top_only:
            rankings = [ranking.top(self.metric.depth) for ranking in rankings]
        count = 2 * (int(np.clip(_DRAW_BUDGET // len(self.collection), _MIN_DRAWS, _MAX_DRAWS)) // 2)  # in pairs
        sums, counted = np.zeros((2, len(assumptions), len(self.tested), len(rankings)))
        means = np.zeros((len(assumptions), count, len(rankings)))
        for draw, label_sets in enumerate(self.model.draws(assumptions, count)):
            for place, labels in enumerate(label_sets):
                values = self._values(rankings, self.collection.graded(labels), self.metric, queries)
                counts = ~np.isnan(values)
                values[~counts] = 0
                sums[place] += values
                counted[place] += counts
                means[place, draw] = values.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        by_query = np.divide(sums, counted, out=np.full(sums.shape, np.nan), where=counted > 0)
        return list(map(Measurement, by_query, counted.max(axis=2) / count, means))
