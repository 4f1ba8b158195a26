"""The base of all pair losses, a user's own included."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from harness.arrays import Array, descending, reseed
from harness.objectives.lists import Levels, Lists, pairs_within
from harness.objectives.loss import Loss, Policies, Prepared, Request, Terms, breaks_ties
from harness.objectives.pair_driver import WEIGHT, Slopes, compile_driver
from harness.objectives.samplers import SAMPLERS, Candidates, Draw


class Swaps(NamedTuple):
    """What a metric-weighted loss knows of its metric."""

    gains: Array  # by row
    by_rank: Callable[[Array], Array]  # the rows in rank order -> the driver's per-rank table
    sizes: Array  # each query's total pair weight under a random order
    reach: float = 0.0  # the number that `weigh` is given


@dataclass(frozen=True)
class PairLoss(Loss):
    """Subclass this and write `term`; every sampler, policy and ranker then works."""

    family = "pairwise"
    usual: ClassVar = {"ties": "skip", "pairs": "all", "weighting": "query"}
    tied_term: ClassVar[Any] = None  # a static method like `term`, for `ties=soft`; by default the mean of both orders
    weigh: ClassVar[Any] = None  # a static method that weighs a pair by its effect on a metric

    @staticmethod
    @abstractmethod
    def term(gap: Any, setting: Any) -> tuple[Any, Any, Any]:
        """The loss, its slope and its curvature, where the better document scores `gap` above the worse."""

    @property
    def setting(self) -> float:
        """The number that `term` is given."""
        return 1.0

    def by_odds(self, scores: Array) -> Slopes | None:
        """A quicker way to the term's slope and curvature, if there is one for these scores."""
        return None

    def grades(self, lists: Lists) -> Array:
        """The labels whose order makes the pairs."""
        return lists.labels

    def swaps(self, lists: Lists, policies: Policies, dtype: Any) -> Swaps | None:
        return None

    def ranking_scores(self, scores: Array, lists: Lists, round: int) -> list[Array]:
        """The scores to rank by. The loss is the mean over these rankings."""
        return [scores]

    def damps(self) -> bool:
        return False

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        assert policies.pairs is not None
        soft = policies.ties == "soft"
        levels = Levels.of(lists, self.grades(lists), break_ties=breaks_ties(policies.ties))
        sampler: Draw = SAMPLERS[policies.pairs.name].prepare(Candidates(lists, levels, soft), policies.pairs)
        swaps = self.swaps(lists, policies, dtype)
        by_row = np.array([levels.heights, lists.weights, swaps.gains if swaps else lists.labels], dtype)
        settings = dtype(self.setting), dtype(swaps.reach if swaps else 0)
        places, kind = np.arange(len(lists.labels)), type(self)

        def evaluate(scores: Array, request: Request, by_row: Array = by_row) -> Terms:
            by_odds = None if soft or request.loss else self.by_odds(scores)
            drive = compile_driver(kind.term, kind.tied_term, kind.weigh, soft, request.loss, by_odds)
            terms, keys = Terms.zeros(lists, dtype), reseed(lists.query_keys, request.round)
            rankings = self.ranking_scores(scores, lists, request.round)
            for ranking in rankings:
                ranked = cache(partial(descending, ranking, lists.offsets))
                order, spans = sampler.draw(ranked, keys)
                ranks, by_rank = places, by_row  # never read without a metric
                if swaps:
                    ranks, by_rank = np.empty_like(places), swaps.by_rank(ranked())
                    ranks[ranked()] = places
                damped = request.damped and self.damps()
                drive(scores, by_row, by_rank, ranks, order, lists.offsets, *spans, *settings, damped, *terms)
            return terms if len(rankings) == 1 else Terms(*(part / len(rankings) for part in terms))

        def pair_mass(scores: Array, rows: Array) -> Array:
            masked = by_row.copy()
            masked[WEIGHT] *= rows
            return evaluate(scores, Request(), masked).losses

        sizes = swaps.sizes if swaps else _pair_weight(lists, levels, soft) * sampler.kept
        return Prepared(evaluate, sizes, pair_mass)


def _pair_weight(lists: Lists, levels: Levels, soft: bool) -> Array:
    every = pairs_within(lists.weights, lists.offsets)
    if soft:
        return every
    bounds = np.unique(np.append(levels.starts, len(levels.starts)))
    tied = np.zeros(len(levels.starts))
    tied[bounds[:-1]] = pairs_within(lists.weights[levels.order], bounds)
    return every - lists.total(tied)
