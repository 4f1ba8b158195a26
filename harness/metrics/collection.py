"""The held-out queries and every known document of theirs, on which all runs are measured."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from harness.arrays import Array, offsets_of, owners, spread, totals
from harness.config import Conventions
from harness.data.dataset import Dataset
from harness.data.splits import related_queries
from harness.jit import kernel
from harness.metrics.grades import Grades
from harness.metrics.metric import tie_priority
from harness.metrics.ranking import Ranking, rank_some


@dataclass(frozen=True, eq=False)
class Collection:
    """A query's candidates come first, then its judged documents that were not candidates."""

    data: Dataset
    conventions: Conventions
    queries: Array  # their numbers in the data
    offsets: Array
    source: Array  # each document's row in the data, continuing into the rows of its evidence's `outside`
    size: int  # the number of documents, with those that `narrowed` has merged

    @classmethod
    def of(cls, data: Dataset, queries: Array, conventions: Conventions) -> "Collection":
        outside = pd.Index(data.query_ids).get_indexer(data.evidence.outside["query"])
        owner = np.concatenate((owners(data.offsets), outside))
        source = np.flatnonzero(queries[owner] & (owner >= 0))
        source = source[np.argsort(owner[source], kind="stable")]
        sizes = np.bincount(owner[source], minlength=len(queries))[queries]
        return cls(data, conventions, np.flatnonzero(queries), offsets_of(sizes), source, len(source))

    def narrowed(self, wanted: Array) -> tuple["Collection", Array]:
        """Only the documents in a mask and, for all the others of a query, the first of them; and each one's new place.

        A metric cannot tell unjudged documents apart, so one can stand in a ranking for any number of them.
        """
        places, kept = _merge_others(wanted, self.offsets)
        return replace(self, offsets=np.searchsorted(kept, self.offsets), source=self.source[kept]), places

    def __len__(self) -> int:
        return len(self.source)

    def of_rows(self, values: Array, outside: Array | float = np.nan) -> Array:
        """A value for each document, from one for each of the data's rows and those for the documents outside them."""
        beyond = np.broadcast_to(outside, len(self.data.evidence.outside))
        return np.asarray(np.concatenate((values, beyond))[self.source])

    @cached_property
    def grades(self) -> Grades:
        return self.graded(self.of_rows(self.data.labels, self.data.evidence.outside["label"].to_numpy()))

    def graded(self, labels: Array) -> Grades:
        return Grades(labels, self.offsets, self.conventions, self._junk)

    @cached_property
    def _junk(self) -> Array | None:
        grades = self.data.evidence.grades
        if not (grades and "junk" in grades.table):
            return None
        return self.of_rows(grades.table["junk"].to_numpy(), grades.outside.get("junk", 0) == 1)

    @cached_property
    def is_candidate(self) -> Array:
        return np.asarray(self.source < len(self.data))

    @cached_property
    def unjudged(self) -> Array:
        return np.asarray(~self.grades.judged & self.is_candidate)

    @cached_property
    def owner(self) -> Array:
        return owners(self.offsets)

    @cached_property
    def query_ids(self) -> Array:
        return np.asarray(self.data.query_ids[self.queries])

    @cached_property
    def units(self) -> Array | None:
        """A number for each set of related queries, if there are any."""
        units, distinct = pd.factorize(related_queries(self.data)[self.queries])
        return units if len(distinct) < len(units) else None

    def total(self, values: Array) -> Array:
        return totals(values, self.offsets)

    def spread(self, by_query: Array) -> Array:
        return spread(by_query, self.offsets)

    @cached_property
    def _place_of(self) -> Array:
        places = np.full(len(self.data) + len(self.data.evidence.outside), -1)
        places[self.source] = np.arange(len(self))
        return places

    def rank(self, rows: Array, scores: Array) -> Ranking:
        """A run's ranking, from its rows of the data in the order of its file. Ties remain."""
        places = self._place_of[rows]
        if not (here := places >= 0).all():
            scores, places = scores[here], places[here]
        return rank_some(scores, places, self.owner[places], len(self.queries))

    def settle_ties(self, ranking: Ranking) -> Ranking:
        """Apply `eval.ties`, if it is a rule that does not look at grades."""
        if self.conventions.ties == "input":
            return ranking._replace(scores=-np.arange(len(ranking.rows), dtype=float))
        return ranking if self._by_docid is None else ranking.untie(self._by_docid)

    @cached_property
    def _by_docid(self) -> Array | None:
        docs = self.data.candidates["doc"]
        return tie_priority(self.conventions, self.source, lambda: docs.iloc[self.source.clip(max=len(docs) - 1)])

    def ranks(self, ranking: Ranking) -> Array:
        """Each document's rank from 1, the mean among ties; infinite if it was not returned."""
        ranks = np.full(len(self), np.inf)
        ranks[ranking.rows] = ranking.ranks()
        return ranks


@kernel
def _merge_others(wanted: Array, offsets: Array) -> tuple[Array, Array]:
    places, kept, count = np.empty(len(wanted), np.int32), np.empty(len(wanted), np.int32), 0
    for query in range(len(offsets) - 1):
        other = -1
        for document in range(offsets[query], offsets[query + 1]):
            if wanted[document] or other < 0:
                other = other if wanted[document] else count
                places[document], kept[count] = count, document
                count += 1
            else:
                places[document] = other
    return places, kept[:count]
