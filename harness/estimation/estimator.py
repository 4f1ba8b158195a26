"""What a review asks of its evidence. Each kind of evidence has a module here, with a function `estimator`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from itertools import islice
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from harness.arrays import Array
from harness.estimation.assumptions import Assumption, Range
from harness.estimation.differences import Difference, Measurement
from harness.estimation.judges import AssistedModel, Judge
from harness.estimation.lineup import Lineup, RankedRun
from harness.estimation.relevance import RelevanceModel
from harness.machine import in_threads
from harness.metrics.grades import Grades
from harness.metrics.ranking import Ranking
from harness.records.comparisons import Outcome
from harness.records.summary import Reason

Score = Callable[[Array], Array]  # from a label for each document to values with a row a query and a column a run

# Draws are dear on large data and matter less there, so their number follows a budget of documents × draws.
_DRAW_BUDGET, _MIN_DRAWS, _MAX_DRAWS = 4_000_000, 16, 32


class LabelModel(Protocol):
    """A distribution over the labels that are not known."""

    def draws(self, assumptions: Sequence[Assumption], count: int) -> Iterator[list[Array]]:
        """`count` times, a complete label set for each assumption."""

    def gain_moments(self) -> tuple[Array, Array]: ...

    @property
    def least_gain(self) -> float: ...


class Gains(NamedTuple):
    """What is believed of each document's gain."""

    mean: Array
    deviation: Array
    least: float  # that of a document which is only just relevant

    @classmethod
    def of(cls, model: LabelModel) -> "Gains":
        return cls(*model.gain_moments(), model.least_gain)


@dataclass(frozen=True, eq=False)
class Estimator:
    """This one takes the labels as they are, which is exact if every row has one."""

    lineup: Lineup
    judges: Sequence[Judge] = ()  # the model judges, if there are people's labels to hold them against

    is_modelled: ClassVar[bool] = False

    def estimate(
        self, rankings: Sequence[Ranking], assumptions: Sequence[Assumption], queries: Array | None = None
    ) -> list[Measurement]:
        """The deciding metric as it would be with every label known, under each assumption."""
        return [self.lineup.measure(rankings, self.lineup.collection.grades, queries=queries)] * len(assumptions)

    @property
    def range(self) -> Range:
        """The assumptions that a verdict must survive."""
        return Range()

    @cached_property
    def measurements(self) -> list[Measurement]:
        """Of every run on the test queries: first the estimate, and then all others that an interval must span."""
        assumptions = self.range.assumptions
        found = dict(zip(assumptions, self.estimate(self.lineup.rankings, assumptions), strict=True))
        return [replace(found[centre], ends=tuple(map(found.__getitem__, ends))) for centre, ends in self.range.spans]

    @property
    def known_grades(self) -> Grades:
        """What condensed lists are scored by."""
        return self.lineup.collection.grades

    def contradicts(self, outcome: Outcome, baseline: RankedRun, condensed: Callable[[], Difference]) -> bool:
        """Whether what is known forbids an outcome that the interval allows."""
        return False

    @property
    def gains(self) -> Gains | None:
        """For choosing what to judge next; None if nothing tells one unjudged document from another."""
        return None

    @property
    def doubt(self) -> Reason:
        """Why the assumptions can disagree."""
        return "unjudged"

    @property
    def is_calibrated(self) -> bool:
        """By judgments that were drawn at random."""
        return False

    @property
    def is_prediction_powered(self) -> bool:
        return False

    @property
    def relevance(self) -> RelevanceModel | None:
        """The model of the unjudged documents' grades, if it has one."""
        return None

    @property
    def assistance(self) -> AssistedModel | None:
        """That model, if model labels are among its inputs."""
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class Modelled(Estimator):
    """The metric on complete sets of labels, in which a model's draws stand for those that are not known."""

    model: LabelModel

    is_modelled: ClassVar[bool] = True

    def estimate(
        self, rankings: Sequence[Ranking], assumptions: Sequence[Assumption], queries: Array | None = None
    ) -> list[Measurement]:
        score, sums, counted, means = self.score(rankings, queries), np.zeros(1), np.zeros(1), []
        draws = self.model.draws(assumptions, self.draw_count)  # the next overwrites a draw while it is being scored
        scored = in_threads(score, (labels.copy() for label_sets in draws for labels in label_sets))
        while len(values := np.array(list(islice(scored, len(assumptions))))):
            counts = ~np.isnan(values)
            values[~counts] = 0
            sums, counted = sums + values, counted + counts
            means.append(values.sum(axis=1) / np.maximum(counts.sum(axis=1), 1))
        by_query = np.divide(sums, counted, out=np.full(sums.shape, np.nan), where=counted > 0)
        return list(map(Measurement, by_query, counted.max(axis=2) / self.draw_count, np.stack(means, axis=1)))

    def score(self, rankings: Sequence[Ranking], queries: Array | None) -> Score:
        lineup = self.lineup
        tops = lineup.tops(rankings)
        return lambda labels: lineup.measure(tops, lineup.collection.graded(labels), queries=queries).values

    @property
    def draw_count(self) -> int:
        """They come in pairs."""
        return 2 * (int(np.clip(_DRAW_BUDGET // self.lineup.collection.size, _MIN_DRAWS, _MAX_DRAWS)) // 2)

    def contradicts(self, outcome: Outcome, baseline: RankedRun, condensed: Callable[[], Difference]) -> bool:
        """It does if the documents with a label alone clearly say otherwise."""
        if not self.lineup.has_unjudged or self.is_calibrated:
            return False
        known, margin = condensed(), self.lineup.config.eval.min_effect if outcome == "equivalent" else 0
        return bool((known.low > margin and outcome != "better") or (known.high < -margin and outcome != "worse"))

    @property
    def gains(self) -> Gains | None:
        return Gains.of(self.model)


def estimator_for(lineup: Lineup) -> Estimator:
    found: Estimator = import_module(f"harness.estimation.{lineup.data.evidence.kind.name}").estimator(lineup)
    return found
