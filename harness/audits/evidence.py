"""The runs of a review, measured by one ruler under each view of the unjudged documents."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import xxhash

from harness.arrays import Array
from harness.audits.collection import Collection
from harness.audits.relevance import Assumption, Relevance, can_estimate, fit_relevance
from harness.audits.signals import from_features, from_ranks
from harness.config import Config
from harness.data.feature_leaks import FeatureLeak
from harness.metrics.grades import Grades, discounts
from harness.metrics.ranking import Ranking
from harness.metrics.ruler import Metric, condense, measure
from harness.records.run import RunRecord, StoredRun

View = Literal["plain", "condensed", "true"]
_LEADING_RUNS = 12
_NEARLY_ALL = 0.95


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    candidate: str  # the name without the seed
    stored: StoredRun
    tied: Ranking  # before any tie rule
    ranking: Ranking
    valid: Ranking | None

    @classmethod
    def of(cls, name: str, candidate: str, stored: StoredRun, collection: Collection) -> "Entry":
        tied, valid = collection.rank(stored.array("rows"), stored.array("score")), None
        if stored.record.kind == "trained":
            valid = collection.settle_ties(collection.rank(stored.array("valid_rows"), stored.array("valid_score")))
        return cls(name, candidate, stored, tied, collection.settle_ties(tied), valid)

    @property
    def record(self) -> RunRecord:
        return self.stored.record


@dataclass(frozen=True)
class Table:
    """A metric with a row a query and a column a run."""

    values: Array
    weights: Array  # the chance that each query counts
    draws: Array  # the column means in each draw of the unjudged grades

    @classmethod
    def known(cls, values: Array) -> "Table":
        return cls(values, np.ones(len(values)), np.zeros((1, values.shape[1])))

    @property
    def means(self) -> Array:
        counts = ~np.isnan(self.values) * self.weights[:, None]
        with np.errstate(invalid="ignore"):
            return np.asarray((np.nan_to_num(self.values) * counts).sum(axis=0) / counts.sum(axis=0))

    @property
    def queries(self) -> int:
        return int((~np.isnan(self.values).all(axis=1)).sum())


@dataclass(frozen=True, eq=False)
class Evidence:
    config: Config
    collection: Collection
    tested: Array  # masks over the collection's queries
    validated: Array
    entries: list[Entry]
    baseline: str  # a candidate's name
    _tables: dict[object, Table] = field(default_factory=dict, init=False)

    @cached_property
    def metric(self) -> Metric:
        return Metric.parse(self.config.eval.metric)

    @property
    def depth(self) -> int:
        """The top of the list, for coverage and the like."""
        return self.metric.depth or 10

    @cached_property
    def candidates(self) -> dict[str, Array]:
        """For each configuration, the weights over the entries that average its seeds."""
        names = np.array([entry.candidate for entry in self.entries])
        return {name: (names == name) / (names == name).sum() for name in dict.fromkeys(names.tolist())}

    @cached_property
    def leaks(self) -> dict[str, FeatureLeak]:
        return self.collection.data.schema.distrusted(self.config.data.trusted)

    @cached_property
    def honest_features(self) -> tuple[str, ...]:
        return tuple(name for name in self.collection.data.feature_names if name not in self.leaks)

    def leaky_features(self, candidate: str) -> list[str]:
        """Those that a configuration was trained on, and that know the label."""
        return [name for name in self.seeds(candidate)[0].record.importance if name in self.leaks]

    @cached_property
    def baseline_chose_the_marks(self) -> bool:
        """Production did. An imported baseline may have, if it returns nearly all that is marked."""
        baseline, relevant = self.seeds(self.baseline)[0], self.collection.grades.relevant
        if baseline.record.kind != "imported":
            return self.baseline == "incumbent"
        return bool(relevant[baseline.ranking.rows].sum() >= _NEARLY_ALL * relevant.sum())

    def seeds(self, candidate: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.candidate == candidate]

    def table(self, view: View = "plain", metric: Metric | None = None) -> Table:
        metric = metric or self.metric
        if (view, metric) not in self._tables:
            self._tables[view, metric] = self.measure([entry.ranking for entry in self.entries], view, metric)
        return self._tables[view, metric]

    def measure(self, rankings: Sequence[Ranking], view: View, metric: Metric, queries: Array | None = None) -> Table:
        grades = self._truth if view == "true" else self.collection.grades
        if view == "condensed":
            rankings = [condense(ranking, grades) for ranking in rankings]
        values = np.column_stack([measure(metric, ranking, grades) for ranking in rankings])
        counts = self.tested if queries is None else queries
        values[~counts] = np.nan
        return Table.known(values)

    @cached_property
    def _truth(self) -> Grades:
        return self.collection.graded(self.collection.column("truth"))

    @cached_property
    def has_gaps(self) -> bool:
        return bool((self.collection.unjudged & self.collection.spread(self.tested)).any())

    @cached_property
    def relevance(self) -> Relevance | None:
        if not (self.has_gaps and can_estimate(self.collection)):
            return None
        rankings = [self.entries[place].ranking for place in self.distinct]
        if self.honest_features:
            signals = from_features(self.collection, self.honest_features)
        else:
            signals = from_ranks(self.collection, rankings, self.depth)
        leading = sorted(self.distinct, key=lambda place: -np.nan_to_num(self.table("condensed").means[place]))
        attention = [self.attention(self.entries[place].ranking) for place in leading[:_LEADING_RUNS]]
        known = self.collection.grades.judged[signals.rows].any()
        return fit_relevance(self.collection, signals, attention) if known else None

    @cached_property
    def distinct(self) -> list[int]:
        """The entries without repeats of a ranking, in an order that ignores their names."""
        keys = {}
        for place, entry in enumerate(self.entries):
            blocks = entry.tied.ties()
            content = np.add.reduceat(entry.tied.rows**2, blocks[:-1]) if len(blocks) > 1 else blocks
            keys[xxhash.xxh3_64_hexdigest(blocks.tobytes() + content.tobytes())] = place
        return [keys[key] for key in sorted(keys)]

    def attention(self, ranking: Ranking) -> Array:
        """Each document's discount in the ranking's top; 0 below it."""
        weights, top = np.zeros(len(self.collection)), ranking.top(self.metric.depth or 100)
        weights[top.rows] = top.attention(discounts(self.metric.depth or 100))
        return weights

    @cached_property
    def assumptions(self) -> list[Assumption]:
        """The model as it is, then the corners of the range that a verdict must survive.

        The range widens as the judged share of the lists falls. Random judgments replace it with a measurement.
        """
        if self.relevance is None or self.relevance.calibrated:
            return [Assumption()]
        collection = self.collection
        seen = collection.is_candidate
        if not collection.data.has_features:  # imported runs go far deeper than any metric looks
            seen = np.asarray(sum(self.attention(self.entries[place].ranking) for place in self.distinct)) > 0
        share = np.mean(collection.grades.judged[seen]) if np.any(seen) else 0.0
        factor = round(float(np.clip(max(share, 1e-9) ** -0.5, 2, 5)), 1)
        return [Assumption(), *(Assumption(odds, trust) for odds in (1 / factor, 1.5) for trust in (1.0, 0.5))]

    def estimated(self, assumption: Assumption = Assumption()) -> Table:  # noqa: B008
        """The deciding metric as it would be under complete judgments."""
        if assumption not in self._tables:
            self._tables[assumption] = self.estimate([entry.ranking for entry in self.entries], assumption)
        return self._tables[assumption]

    def estimate(self, rankings: Sequence[Ranking], assumption: Assumption, queries: Array | None = None) -> Table:
        if self.relevance is None:
            return self.measure(rankings, "plain", self.metric, queries)
        if self.metric.name != "pair_accuracy":
            rankings = [ranking.top(self.metric.depth) for ranking in rankings]
        counts = self.tested if queries is None else queries
        draws = 2 * int(np.clip(2_000_000 // len(self.collection), 8, 16))
        sums, seen = np.zeros((2, len(counts), len(rankings)))
        means = []
        for labels in self.relevance.draws(assumption, draws):
            grades = self.collection.graded(labels)
            values = np.column_stack([measure(self.metric, ranking, grades) for ranking in rankings])
            values[~counts] = np.nan
            sums, seen = sums + np.nan_to_num(values), seen + ~np.isnan(values)
            means.append(Table.known(values).means)
        values = np.divide(sums, seen, out=np.full(sums.shape, np.nan), where=seen > 0)
        return Table(values, seen.max(axis=1) / draws, np.nan_to_num(means))
