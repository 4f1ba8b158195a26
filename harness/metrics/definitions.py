"""The metrics. Each maps a ranking, the grades and a cutoff to a number a query.

A ratio with nothing to divide by is NaN, which `eval.empty` then settles.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from harness.arrays import Array, places, spread, totals
from harness.metrics import grades as graded
from harness.metrics.grades import Grades, reach
from harness.metrics.kernels import cascade, concordance, outranking, precision_sum, preference_sum, weighted_sum
from harness.metrics.ranking import Ranking, rank

Formula = Callable[[Ranking, Grades, int | None], Array]
Uses = Literal["gains", "relevance", "pairs", "coverage"]  # the last describes the judgments, not the run


class Definition(NamedTuple):
    formula: Formula
    uses: Uses


METRICS: dict[str, Definition] = {}


def metric(name: str, uses: Uses = "relevance") -> Callable[[Formula], Formula]:
    """Register a formula. `uses` decides which queries have nothing to find, and so are left out."""

    def register(formula: Formula) -> Formula:
        METRICS[name] = Definition(formula, uses)
        return formula

    return register


@metric("dcg", "gains")
def dcg(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """Σ gain / log2(rank + 1) (Järvelin and Kekäläinen, 2002)."""
    return graded.dcg(ranking, grades.gains, depth)


@metric("ndcg", "gains")
def ndcg(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """DCG over that of the best order of all the query's judged documents."""
    return _ratio(dcg(ranking, grades, depth), grades.ideal(depth))


@metric("err", "gains")
def expected_reciprocal_rank(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """Σ P(the reader stops at a rank) / rank (Chapelle et al., 2009)."""
    top = np.array([grades.conventions.top_grade or grades.values.max()])
    scale = graded.gains(top, grades.conventions.gain, "eval.gain")[0] + 1
    return cascade(*ranking, np.minimum(grades.gains / scale, 1), reach(ranking, depth))


@metric("mrr", "relevance")
def reciprocal_rank(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """1 / the rank of the first relevant document."""
    found = cascade(*ranking, grades.relevant, reach(ranking, depth))
    return _ratio(found, np.sign(grades.relevant_count))


@metric("map", "relevance")
def average_precision(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """The mean, over the relevant documents, of the precision at their ranks."""
    divisor = grades.relevant_count
    if depth and grades.conventions.map_divisor == "cutoff":
        divisor = np.minimum(divisor, depth)
    return _ratio(precision_sum(*ranking, grades.relevant, reach(ranking, depth)), divisor)


@metric("precision", "relevance")
def precision(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """The relevant share of the first k places."""
    return np.asarray(_count(ranking, grades.relevant, depth) / (depth or np.maximum(ranking.sizes, 1)))


@metric("recall", "relevance")
def recall(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """The share of the relevant documents that are in the first k places."""
    return _ratio(_count(ranking, grades.relevant, depth), grades.relevant_count)


@metric("success", "relevance")
def success(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """Whether any of the first k places is relevant."""
    ties, place = ranking.ties(), places(ranking.offsets)
    found, left = spread(totals(grades.relevant[ranking.rows], ties), ties), spread(np.diff(ties), ties) - places(ties)
    # In a tie, a place misses with the share of irrelevant documents among those that are still to come.
    misses = np.where(place < reach(ranking, depth), (1 - found / left).clip(1e-300), 1)
    return _ratio(1 - np.exp(totals(np.log(misses), ranking.offsets)), np.sign(grades.relevant_count))


@metric("rbp", "relevance")
def rank_biased_precision(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """(1 - p) Σ relevance · p^(rank - 1) (Moffat and Zobel, 2008).

    With linear gain it is graded as in trec_eval: a grade counts as a share of its query's highest.
    """
    worth = grades.shares if grades.conventions.gain == "linear" else grades.relevant
    return _rank_biased(ranking, worth, grades.conventions.persistence, depth)


@metric("rbp_residual", "coverage")
def rbp_residual(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """What RBP would gain if every unjudged place, and all past the end, were relevant."""
    return 1 - _rank_biased(ranking, grades.judged.astype(float), grades.conventions.persistence, depth)


@metric("bpref", "relevance")
def bpref(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """How seldom judged-irrelevant documents precede relevant ones (Buckley and Voorhees, 2004). Junk is skipped."""
    rejected = (grades.judged - grades.relevant) * (1 if grades.junk is None else ~grades.junk)
    limits = np.minimum(grades.relevant_count, totals(rejected, grades.offsets))
    found = preference_sum(*ranking, grades.relevant, rejected, limits, reach(ranking, depth))
    return _ratio(found, grades.relevant_count)


@metric("pair_accuracy", "pairs")
def pair_accuracy(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """The share of returned pairs of unequal grade that are in order; a tie counts half."""
    levels = np.unique(grades.values, return_inverse=True)[1]
    margins, pairs = concordance(*ranking, levels, reach(ranking, depth))
    return np.where(ranking.sizes > 0, 0.5 + 0.5 * _ratio(margins, pairs), 0.0)


@metric("judged", "coverage")
def judged(ranking: Ranking, grades: Grades, depth: int | None) -> Array:
    """The judged share of what was returned, so that a short, fully judged list scores 1."""
    shown = np.clip(ranking.sizes, 1, depth)
    return np.asarray(_count(ranking, grades.judged.astype(float), depth) / shown)


def separation(ranking: Ranking, first: Array, second: Array) -> Array:
    """By query, the chance that a document in the mask `first` outscores one in `second` (the AUC).

    The ranking need not be in order.
    """
    ours = ranking.keep(first[ranking.rows])
    margins, pairs = outranking(*ranking, second & ~first, rank(ours.scores, ours.offsets).scores, ours.offsets)
    return 0.5 + 0.5 * _ratio(margins, pairs)


def calibration_error(probabilities: Array, outcomes: Array, bins: int = 10) -> float:
    """The mean gap between predicted and observed rates, over equally wide bins of probability."""
    cells = np.minimum(probabilities * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(cells, probabilities - outcomes)).sum() / len(outcomes))


def _count(ranking: Ranking, marks: Array, depth: int | None) -> Array:
    return weighted_sum(*ranking, marks, np.ones(reach(ranking, depth)))


def _rank_biased(ranking: Ranking, worth: Array, stays: float, depth: int | None) -> Array:
    return weighted_sum(*ranking, worth, (1 - stays) * stays ** np.arange(reach(ranking, depth)))


def _ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0))
