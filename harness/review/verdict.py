"""The verdict: how the winner stands against the baseline, and how far to trust that."""

from dataclasses import replace
from math import ceil

import numpy as np

from harness.arrays import Array
from harness.comparison.contest import MIN_UNITS_FOR_EQUIVALENCE, Contest
from harness.comparison.differences import Difference
from harness.comparison.evaluator import Evaluator
from harness.comparison.lineup import RankedRun
from harness.errors import count, quoted
from harness.metrics.definitions import pair_accuracy
from harness.metrics.metric import condense
from harness.metrics.paired import interval
from harness.records.summary import EarlierReview, Verdict
from harness.review.runs import against_baseline
from harness.review.sensitivity import sensitivity

_UPSIDE_DOWN = 0.45  # of pairs in order, at the top of the interval; a random order has one half
_LEAST_GROWTH = 1.25  # a smaller sample than this is the same sample again


def reach_verdict(contest: Contest, voided: bool, earlier: EarlierReview | None = None) -> Verdict | None:
    """`voided` withholds the verdict: held-out scores then say nothing about new queries."""
    evaluator, winner, settings = contest.evaluator, contest.winner, contest.evaluator.config.eval
    withheld = Verdict(
        outcome="cannot_tell",
        reason="leakage",
        winner=None,
        baseline=contest.representative(contest.baseline).name,
        confidence=settings.confidence,
        comparisons=len(contest.challengers),
        min_effect=settings.min_effect,
    )
    if winner is None:
        return withheld if any(map(evaluator.leaky_features, evaluator.configurations)) else None
    difference = contest.against_baseline[winner]
    outcome, reason = (withheld.outcome, withheld.reason) if voided else contest.outcome(winner)
    baseline = contest.representative(contest.baseline)
    is_unsigned = baseline.record.is_incumbent and not str(evaluator.config.data.incumbent).startswith("+")
    if outcome == "better" and is_unsigned and _is_upside_down(evaluator, baseline):  # anything would beat it
        outcome, reason = "cannot_tell", "upside_down"
    opinion = outcome if evaluator.data.schema.scale.from_model and reason not in ("leakage", "upside_down") else None
    if opinion:
        outcome, reason = "cannot_tell", "model_labels"
    others = [name for name in evaluator.configurations if name in (contest.baseline, *contest.against_winner)]
    needed = difference.queries * (difference.detectable / settings.min_effect) ** 2
    return replace(
        withheld,
        **vars(against_baseline(contest, winner)),
        outcome=outcome,
        reason=reason,
        winner=contest.representative(winner).name,
        view="estimated" if evaluator.model else "plain",
        queries=difference.queries,
        detectable=difference.detectable,
        queries_needed=max(ceil(needed), MIN_UNITS_FOR_EQUIVALENCE) if np.isfinite(needed) else None,
        caveats=_caveats(contest, winner),
        indistinguishable=tuple(
            name for name in others if contest.outcome_against_winner(name) not in ("better", "worse")
        ),
        contenders=tuple(contest.contenders),
        units=difference.units,
        opinion=opinion,
        more_units=more_units(difference, settings.min_effect) if (opinion or outcome) == "cannot_tell" else None,
        unjudged=sensitivity(contest, winner, earlier) if evaluator.model or evaluator.has_unjudged else None,
    )


def more_units(difference: Difference, min_effect: float) -> int | None:
    """Enough to call a difference of the size seen, or to rule out one that matters. It is rough, so it is rounded."""
    needed = difference.units * (difference.detectable / max(abs(difference.mean), min_effect)) ** 2
    if not np.isfinite(needed):
        return None
    more = max(needed, MIN_UNITS_FOR_EQUIVALENCE, _LEAST_GROWTH * difference.units) - difference.units
    step = 10 ** max(len(str(ceil(more))) - 2, 0)
    return int(ceil(more / step) * step)


def _caveats(contest: Contest, winner: str) -> tuple[str, ...]:
    """Signs that one of the two runs is broken, and that the verdict is about the breakage."""
    evaluator, caveats = contest.evaluator, []
    pair = [contest.representative(name) for name in (winner, contest.baseline)]
    answered = evaluator.tested & (pair[0].tied.sizes > 0) & (pair[1].tied.sizes > 0)
    for run in pair:
        if missing := int((evaluator.tested & (run.tied.sizes == 0)).sum()):
            shared = evaluator.compare(winner, contest.baseline, queries=answered).mean
            rest = f" On the queries that both answer, the difference is {shared:+.3f}." if np.isfinite(shared) else ""
            caveats.append(
                f"{quoted(run.name)} returns nothing for {count(missing, 'query')}, and scores 0 there.{rest}"
            )
        one_tie_a_query = len(run.tied.ties()) - 1 == np.count_nonzero(run.tied.sizes) < len(run.tied.rows)
        if _is_upside_down(evaluator, run):
            accuracy = np.nanmean(_pair_accuracy(evaluator, run))
            caveats.append(
                f"{quoted(run.name)} puts only {accuracy:.0%} of judged pairs in order. Are its scores upside down?"
            )
        elif one_tie_a_query:
            caveats.append(f"{quoted(run.name)} gives all of a query's documents one score, so it ranks nothing.")
    return tuple(caveats)


def _is_upside_down(evaluator: Evaluator, run: RankedRun) -> bool:
    return interval(_pair_accuracy(evaluator, run), evaluator.config.eval.confidence)[2] < _UPSIDE_DOWN


def _pair_accuracy(evaluator: Evaluator, run: RankedRun) -> Array:
    """NaN for a query in which the run returns no two documents of known and unequal grade."""
    grades = evaluator.judged_grades
    ranking = run.tied if evaluator.data.schema.scale.only_positives else condense(run.tied, grades)
    return np.where(evaluator.tested & (ranking.sizes > 0), pair_accuracy(ranking, grades, None), np.nan)
