"""The runs of a review, measured under each view of the unjudged documents, and their differences."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from harness.arrays import Array
from harness.estimation.differences import Difference, Measurement, differences
from harness.estimation.estimator import Estimator
from harness.estimation.lineup import Lineup, RankedRun
from harness.metrics.definitions import pair_accuracy
from harness.metrics.metric import Metric, condense
from harness.metrics.ranking import Ranking
from harness.records.summary import View
from harness.review.training_noise import training_variance

Pair = tuple[str, str]  # two configurations; the difference is the first less the second


@dataclass(frozen=True, eq=False)
class Evaluator:
    estimator: Estimator
    _measured: dict[object, Measurement] = field(default_factory=dict, init=False)

    @property
    def lineup(self) -> Lineup:
        return self.estimator.lineup

    def measured(self, view: View = "plain", metric: Metric | None = None) -> Measurement:
        """Every run, on the test queries. Only the deciding metric is estimated."""
        if view == "estimated":
            return self.estimator.measurements[0]
        metric = metric or self.lineup.metric
        if (view, metric) not in self._measured:
            self._measured[view, metric] = self.measure(self.lineup.rankings, view, metric)
        return self._measured[view, metric]

    def measure(self, rankings: Sequence[Ranking], view: View, metric: Metric) -> Measurement:
        grades = self.lineup.truth if view == "true" else self.lineup.collection.grades
        if view == "condensed":
            grades = self.estimator.known_grades
            rankings = [condense(ranking, grades) for ranking in rankings]
        return self.lineup.measure(rankings, grades, metric)

    @property
    def judged_view(self) -> View:
        """The one that sees what a loss does: only the grades that are known."""
        return "condensed" if self.estimator.is_modelled else "plain"

    @cached_property
    def checkpoints(self) -> dict[str, Array]:
        """By each name in a run's trace, the metric of its model at that round, from before any refit."""
        lineup = self.lineup

        def measured(run: RankedRun, name: str) -> Array:
            collection, ranking = lineup.collection, run.ranking
            if run.trace:
                ranking = collection.settle_ties(collection.rank(run.rows, getattr(run.trace, name)))
            return self.measure([ranking], self.judged_view, lineup.metric).values

        names = ("at_half", "at_best_metric", "at_best_loss")
        return {name: np.hstack([measured(run, name) for run in lineup.runs]) for name in names}

    def pair_accuracy(self, ranking: Ranking) -> Array:
        """NaN for a query in which it returns no two documents of known and unequal grade."""
        ranking = ranking.keep(self.lineup.known[ranking.rows])
        return np.where(ranking.sizes > 0, pair_accuracy(ranking, self.estimator.known_grades, None), np.nan)

    def compare(self, a: str, b: str, view: View | None = None, queries: Array | None = None) -> Difference:
        """`a` less `b`. Without a view, the estimate under every assumption in the range."""
        return self.compare_together([[(a, b)]], view, queries)[0]

    def compare_together(
        self, comparisons: Sequence[Sequence[Pair]], view: View | None = None, queries: Array | None = None
    ) -> list[Difference]:
        """Each is the mean difference over its pairs. The intervals hold for all of them at once."""
        return self._differences(self._under(view), list(map(self.contrast, comparisons)), queries)

    def compare_settings(self, comparisons: Sequence[Sequence[Pair]], view: View | None = None) -> list[Difference]:
        """The same for the settings behind the runs, which another seed would have trained otherwise."""
        return self._differences(self._under(view), list(map(self.contrast, comparisons)), None, trained=True)

    def contrast(self, pairs: Sequence[Pair]) -> Array:
        """The weights over the runs that give the mean difference."""
        return np.asarray(np.mean([self.lineup.weights[a] - self.lineup.weights[b] for a, b in pairs], axis=0))

    def average(self, values: Array, names: Sequence[str]) -> dict[str, Difference]:
        """Each configuration's mean of a statistic that has a row a query and a column a run."""
        found = self._differences([Measurement.exact(values)], [self.lineup.weights[name] for name in names], None)
        return dict(zip(names, found, strict=True))

    def _under(self, view: View | None) -> list[Measurement]:
        return [self.measured(view)] if view else self.estimator.measurements

    def _differences(
        self,
        measurements: Sequence[Measurement],
        contrasts: Sequence[Array],
        queries: Array | None,
        trained: bool = False,
    ) -> list[Difference]:
        if not contrasts:
            return []
        lineup, weights = self.lineup, np.column_stack(contrasts)
        luck = partial(training_variance, lineup, measurements[0], weights) if trained else np.zeros_like
        confidence = lineup.config.eval.confidence
        found = differences(measurements, weights, confidence, lineup.collection.units, queries, luck)
        return [difference.agreeing_with_test(confidence) for difference in found]
