"""The rows of one part of a fold, as the ranker, the loss and the metric each need them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xxhash

from harness.arrays import Array, kept_offsets, spread
from harness.config import Conventions
from harness.data.dataset import Dataset
from harness.data.hashing import hash_text
from harness.files import digest
from harness.io.spool import blocks_of
from harness.metrics.grades import Grades
from harness.metrics.metric import Metric, measure, tie_priority
from harness.metrics.ranking import rank
from harness.objectives.objective import Bound, Objective
from harness.rankers.problem import FeatureRows
from harness.rankers.scorer import plausible_gap


class Targets(NamedTuple):
    """What a model learns from and stops on, for each of the data's rows."""

    labels: Array  # NaN is unjudged
    known: Array  # a mask of the rows that a condensed list keeps
    are_smoothed: bool = False  # by a model already


@dataclass(frozen=True, eq=False)
class Part:
    data: Dataset
    targets: Targets
    mask: Array  # over all rows

    @classmethod
    def of_queries(cls, data: Dataset, targets: Targets, queries: Array) -> "Part":
        return cls(data, targets, spread(queries, data.offsets))

    def only(self, mask: Array) -> "Part":
        return replace(self, mask=self.mask & mask)

    @cached_property
    def rows(self) -> Array:
        return np.flatnonzero(self.mask)

    @cached_property
    def queries(self) -> Array:
        """A mask of the queries that have a row here."""
        return np.diff(kept_offsets(self.mask, self.data.offsets)) > 0

    @cached_property
    def offsets(self) -> Array:
        return np.unique(kept_offsets(self.mask, self.data.offsets))

    @property
    def labels(self) -> Array:
        return np.asarray(self.targets.labels[self.rows])

    def feature_rows(self, features: tuple[str, ...]) -> FeatureRows:
        key = digest(self.data.fingerprint, xxhash.xxh3_64_hexdigest(self.mask.tobytes()), features)
        categorical = tuple(place for place, name in enumerate(features) if name in self.data.schema.categories)
        return FeatureRows(
            key, lambda some: self.data.take(self.rows[some], features), features, categorical, len(self.rows)
        )

    def gaps(self, features: tuple[str, ...]) -> dict[str, int]:
        """For each feature with missing values, how many rows of new input may all lack it."""
        values, names = self.data.features, self.data.feature_names
        places = [place for place in self.data.incomplete_features if names[place] in features]
        if not places:
            return {}
        blocks = (np.isnan(values[self.rows[some]][:, places]) for some in blocks_of(len(self.rows), len(names)))
        missing = np.concatenate([np.packbits(block, axis=1) for block in blocks])
        return {
            names[place]: plausible_gap((missing[:, at // 8] & (128 >> at % 8)) > 0, self.offsets)
            for at, place in enumerate(places)
        }

    def bind(self, objective: Objective, imputed: Array | None) -> Bound:
        weights = self.data.column("weight")[self.rows] if self.data.has("weight") else None
        keys = hash_text(self.data.query_ids[self.queries])
        expected = None if imputed is None else imputed[self.rows]
        return objective.bind_groups(self.labels, self.offsets, keys, weights, expected)


class CondensedMetric:
    """A part's metric by query on its judged rows alone, ready to be taken every round."""

    def __init__(self, part: Part, metric: str, conventions: Conventions) -> None:
        data, self.judged = part.data, part.only(part.targets.known)
        self._metric, self._kept = Metric.parse(metric), self.judged.mask[part.rows]
        self._grades = Grades(self.judged.labels, self.judged.offsets, conventions)
        rows = self.judged.rows
        self._priority = tie_priority(
            conventions, data.column("input_order")[rows], lambda: data.candidates["doc"].iloc[rows]
        )

    def __call__(self, scores: Array) -> Array:
        if not len(self.judged.rows):
            return np.empty(0)
        return measure(self._metric, rank(scores[self._kept], self.judged.offsets), self._grades, self._priority)
