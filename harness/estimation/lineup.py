"""The runs of a review, ranked on the same held-out queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xxhash

from harness.arrays import Array, totals
from harness.config import Config
from harness.data.dataset import Dataset
from harness.data.evidence import LaterRounds
from harness.data.feature_leaks import FeatureLeak
from harness.data.hashing import pair_keys
from harness.data.splits import Split, as_trained, latest_queries, split_queries
from harness.estimation.differences import Measurement
from harness.estimation.examination import Curve, fit_curve
from harness.metrics.collection import Collection
from harness.metrics.grades import Grades, discounts
from harness.metrics.metric import Metric, condense, measure
from harness.metrics.ranking import Ranking
from harness.records.run import Run, RunName, RunRecord, Trace

COMPLETE_DEPTH = 100  # "complete" judgments for imported runs reach this deep, as TREC's do
_LEADING_RUNS = 12  # that get a term of their own in a model; more would each be fitted on too little
_USUAL_DEPTH = 10  # the top of the list, for a metric without a cutoff


@dataclass(frozen=True, eq=False)
class RankedRun:
    name: str
    configuration: str  # the name without the seed
    record: RunRecord
    trace: Trace | None
    tied: Ranking  # before any tie rule
    ranking: Ranking
    valid: Ranking | None
    given: Run | None  # until its collection is narrowed
    content: str  # a digest, which is the same for the same ranking

    @classmethod
    def of(cls, name: RunName, run: Run, collection: Collection) -> Self:
        tied, trace = collection.rank(run.rows, run.scores), run.trace
        valid = collection.settle_ties(collection.rank(trace.valid_rows, trace.valid_score)) if trace else None
        ranking = collection.settle_ties(tied)
        return cls(*name, run.record, trace, tied, ranking, valid, run, _digest(tied))

    @property
    def rows(self) -> Array:
        """Of the data, in the order of these scores and the trace's."""
        assert self.given is not None
        return self.given.rows

    @property
    def scores(self) -> Array:
        assert self.given is not None
        return self.given.scores

    def renumbered(self, places: Array) -> Self:
        """For a narrowed collection, in which the data's rows no longer have a place each."""
        tied = self.tied._replace(rows=places[self.tied.rows])
        ranking = tied if self.ranking is self.tied else self.ranking._replace(rows=places[self.ranking.rows])
        return replace(self, tied=tied, ranking=ranking, given=None)

    @cached_property
    def mean_curve(self) -> pd.DataFrame:
        """A trained run's validation metric and loss: the mean over folds, for the rounds that all of them reached."""
        assert self.trace is not None
        by_round = self.trace.curves.groupby("round")
        return by_round[["metric", "loss"]].mean()[by_round.size() == len(self.record.rounds)].reset_index()


@dataclass(frozen=True, eq=False)
class Lineup:
    config: Config
    collection: Collection
    split: Split | None
    tested: Array  # masks over the collection's queries
    validated: Array
    runs: list[RankedRun]

    @classmethod
    def of(cls, data: Dataset, runs: Mapping[RunName, Run], config: Config) -> Self:
        """The runs, on the held-out queries that the evidence says something about."""
        tested = validated = totals(data.evidence.deciding.measurable, data.offsets) > 0
        split = split_queries(data, config.split) if data.has_features else None
        if split and split.by_time and (held := [(r.rows, r.trace.valid_rows) for r in runs.values() if r.trace]):
            split = as_trained(split, data, *held[0])
        if data.incumbent:  # a log does not show production's order of a query that was only shuffled
            tested = tested & (totals(~np.isnan(data.incumbent.given), data.offsets) > 0)
        if split:
            tested, validated = tested & split.tested, validated & split.validated
        elif data.has("time"):
            tested = validated = tested & latest_queries(data)
        collection = Collection.of(data, tested | validated, config.eval.conventions)
        ranked = [RankedRun.of(name, run, collection) for name, run in runs.items()]
        if not (data.has_features or data.evidence.clicks or data.truth):  # these tell all documents apart
            collection, places = collection.narrowed(_looked_at(collection, ranked, Metric.parse(config.eval.metric)))
            for number, run in enumerate(ranked):  # one at a time, as each may be large
                ranked[number] = run.renumbered(places)
        return cls(config, collection, split, tested[collection.queries], validated[collection.queries], ranked)

    @property
    def data(self) -> Dataset:
        return self.collection.data

    @cached_property
    def metric(self) -> Metric:
        return Metric.parse(self.config.eval.metric)

    @property
    def depth(self) -> int:
        """The top of the list, for coverage and the like."""
        return self.metric.depth or _USUAL_DEPTH

    @cached_property
    def seeds(self) -> dict[str, list[RankedRun]]:
        """The runs of each configuration."""
        by_configuration: dict[str, list[RankedRun]] = {}
        for run in self.runs:
            by_configuration.setdefault(run.configuration, []).append(run)
        return by_configuration

    @property
    def rankings(self) -> list[Ranking]:
        return [run.ranking for run in self.runs]

    @property
    def configurations(self) -> list[str]:
        return list(self.seeds)

    @property
    def trained(self) -> list[str]:
        return [name for name, (run, *_) in self.seeds.items() if run.record.kind == "trained"]

    def mean_of(self, name: str, by_run: Array) -> Array:
        """The mean over a configuration's seeds, of values whose last axis has a place for each run."""
        return np.asarray(by_run[..., self.weights[name] > 0].mean(axis=-1))

    @cached_property
    def distinct_runs(self) -> list[RankedRun]:
        """Without repeats of a ranking, in an order that ignores their names."""
        by_content = {run.content: run for run in self.runs}
        return [by_content[key] for key in sorted(by_content)]

    @cached_property
    def leaks(self) -> dict[str, FeatureLeak]:
        return self.data.schema.distrusted(self.config.data.trusted)

    @cached_property
    def honest_features(self) -> tuple[str, ...]:
        return tuple(name for name in self.data.feature_names if name not in self.leaks)

    @cached_property
    def trusted_features(self) -> tuple[str, ...]:
        """Those that the estimate may use. The user may have had good reason to keep a column from every run."""
        used = {name for run in self.runs for name in run.record.features} or set(self.data.feature_names)
        return tuple(
            name for name in self.honest_features if name in used and name not in self.data.evidence.judges.names
        )

    def leaky_features(self, name: str) -> list[str]:
        """Those that a configuration was trained on, and that know the label."""
        return [feature for feature in self.seeds[name][0].record.features if feature in self.leaks]

    @cached_property
    def weights(self) -> dict[str, Array]:
        """For each configuration, the weights over the runs that average its seeds."""
        names = np.array([run.configuration for run in self.runs])
        return {name: (names == name) / len(seeds) for name, seeds in self.seeds.items()}

    @cached_property
    def has_unjudged(self) -> bool:
        return bool((self.collection.unjudged & self.collection.spread(self.tested)).any())

    @cached_property
    def known(self) -> Array:
        """A mask of the documents whose relevance counts as known."""
        return self.collection.of_rows(self.data.evidence.deciding.known, True)

    @cached_property
    def judged_share(self) -> float:
        """Imported runs go far deeper than any metric looks, so only their tops count."""
        seen = self.collection.is_candidate if self.data.has_features else self.stake > 0
        return float(np.mean(self.collection.grades.judged[seen])) if seen.any() else 0.0

    @property
    def later(self) -> LaterRounds | None:
        return self.data.evidence.grades.later if self.data.evidence.grades else None

    @cached_property
    def chances(self) -> Array:
        """The one that each document had, if it was drawn at random for judging, and else 1."""
        return self.collection.of_rows(self.later.chances, 1) if self.later else np.ones(len(self.collection))

    @cached_property
    def truth(self) -> Grades:
        """The hidden grades. They are for the `true` view alone, and no estimator may read them."""
        truth = self.data.truth
        assert truth is not None
        outside = (
            truth.outside["label"].set_axis(pair_keys(truth.outside)).reindex(pair_keys(self.data.evidence.outside))
        )
        return self.collection.graded(self.collection.of_rows(truth.labels, outside.to_numpy()))

    @cached_property
    def curve(self) -> Curve | None:
        return fit_curve(self.data, self.trusted_features) if self.data.evidence.clicks else None

    @cached_property
    def debiased_rates(self) -> Array | None:
        """Clicks an examination, as though each document had one more at the average rate; NaN if never shown."""
        if not ((clicks := self.data.evidence.clicks) and self.curve):
            return None
        looks = self.curve.examinations(clicks)
        rates = (clicks.total + 1) / (looks + looks.sum() / clicks.total.sum())
        return self.collection.of_rows(np.where(looks > 0, rates, np.nan))

    @cached_property
    def stake(self) -> Array:
        """How much the runs together count on each document."""
        return np.asarray(sum(self.discounts(run.ranking) for run in self.distinct_runs))

    def discounts(self, ranking: Ranking) -> Array:
        """Each document's discount in the ranking's top; 0 below it."""
        depth = self.metric.depth or COMPLETE_DEPTH
        by_document, top = np.zeros(len(self.collection)), ranking.top(depth)
        by_document[top.rows] = top.weights(discounts(depth))
        return by_document

    def tops(self, rankings: Sequence[Ranking]) -> list[Ranking]:
        """As much of each as the deciding metric looks at."""
        return [ranking.top(self.metric.depth if self.metric.looks_at_top_only else None) for ranking in rankings]

    def measure(
        self, rankings: Sequence[Ranking], grades: Grades, metric: Metric | None = None, queries: Array | None = None
    ) -> Measurement:
        """By default the deciding metric, on the test queries."""
        values = np.column_stack([measure(metric or self.metric, ranking, grades) for ranking in rankings])
        values[~(self.tested if queries is None else queries)] = np.nan
        return Measurement.exact(values)

    def leading_runs(self, labels: Array) -> list[RankedRun]:
        grades = self.collection.graded(labels)
        means = np.nan_to_num(self.measure([condense(run.ranking, grades) for run in self.distinct_runs], grades).means)
        return [self.distinct_runs[place] for place in np.argsort(-means, kind="stable")[:_LEADING_RUNS]]


def _digest(tied: Ranking) -> str:
    ties = tied.ties()
    members = np.add.reduceat(tied.rows**2, ties[:-1]) if len(ties) > 1 else ties  # in any order
    digest = xxhash.xxh3_64(ties.data)
    digest.update(members.data)
    return digest.hexdigest()


def _looked_at(collection: Collection, runs: Sequence[RankedRun], metric: Metric) -> Array:
    """A mask of the documents that have a label, or are in a top that is estimated. Deep runs have millions more."""
    data = collection.data
    wanted = collection.of_rows(
        ~np.isnan(data.labels) | data.evidence.judges.table.notna().any(axis=1).to_numpy(), True
    )
    for run in runs:
        wanted[run.tied.top(max(COMPLETE_DEPTH, metric.depth or 0)).rows] = True
    return wanted
