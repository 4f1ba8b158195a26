"""The verdict: how the winner stands against the baseline, and how that depends on what nobody judged."""

from dataclasses import replace
from itertools import pairwise
from math import ceil
from typing import get_args

import numpy as np

from harness.arrays import Array
from harness.data.rounds import MIN_RANDOM_JUDGMENTS
from harness.errors import count, quoted
from harness.estimation.assumptions import Assumption
from harness.estimation.differences import Difference
from harness.estimation.lineup import RankedRun
from harness.estimation.relevance import RelevanceModel
from harness.metrics.paired import detectable, interval
from harness.records.summary import (
    AssumedBias,
    EarlierReview,
    Sensitivity,
    Verdict,
    View,
    ViewComparison,
    Withheld,
    view_key,
)
from harness.review.contest import MIN_UNITS_FOR_EQUIVALENCE, Contest
from harness.review.evaluator import Evaluator
from harness.review.runs import against_baseline

_UPSIDE_DOWN = 0.45  # of pairs in order, at the top of the interval; a random order has one half
_LEAST_GROWTH = 1.25  # a smaller sample than this is the same sample again

_DOUBLINGS = (-4, -2, -1, 0, 1, 2, 4)  # of the unjudged documents' odds, at which the difference is estimated
_DESIGN_EFFECT = 2  # judgments drawn with unequal chances are worth about half as many equal ones
_SPARE = 1.2  # some of a list never comes back


def reach_verdict(contest: Contest, voided: bool, earlier: EarlierReview | None = None) -> Verdict | None:
    """`voided` withholds the verdict: held-out scores then say nothing about new queries."""
    lineup = contest.lineup
    evaluator, winner, settings = contest.evaluator, contest.winner, lineup.config.eval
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
        return withheld if any(map(lineup.leaky_features, lineup.configurations)) else None
    difference = contest.against_baseline[winner]
    outcome, reason = (withheld.outcome, withheld.reason) if voided else contest.outcome(winner)
    baseline = contest.representative(contest.baseline)
    is_unsigned = baseline.record.is_incumbent and not str(lineup.config.data.incumbent).startswith("+")
    if outcome == "better" and is_unsigned and _is_upside_down(evaluator, baseline):  # anything would beat it
        outcome, reason = "cannot_tell", "upside_down"
    if outcome == "better" and _is_unmatched(evaluator, baseline):
        outcome, reason = "cannot_tell", "unmatched"
    if contest.drift and reason not in get_args(Withheld):
        outcome, reason = "cannot_tell", "drift"
    opinion = outcome if lineup.data.evidence.kind.is_opinion and reason not in get_args(Withheld) else None
    if opinion:
        outcome, reason = "cannot_tell", "model_labels"
    others = [name for name in lineup.configurations if name in (contest.baseline, *contest.against_winner)]
    needed = difference.queries * (difference.detectable / settings.min_effect) ** 2
    return replace(
        withheld,
        **vars(against_baseline(contest, winner)),
        outcome=outcome,
        reason=reason,
        winner=contest.representative(winner).name,
        view="estimated" if evaluator.estimator.is_modelled else "plain",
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
        unjudged=sensitivity(contest, winner, earlier)
        if evaluator.estimator.is_modelled or lineup.has_unjudged
        else None,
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
    answered = contest.lineup.tested & (pair[0].tied.sizes > 0) & (pair[1].tied.sizes > 0)
    for run in pair:
        if missing := int((contest.lineup.tested & (run.tied.sizes == 0)).sum()):
            shared = evaluator.compare(winner, contest.baseline, queries=answered).mean
            rest = f" On the queries that both answer, the difference is {shared:+.3f}." if np.isfinite(shared) else ""
            caveats.append(
                f"{quoted(run.name)} returns nothing for {count(missing, 'query')}, and scores 0 there.{rest}"
            )
        one_tie_a_query = len(run.tied.ties()) - 1 == np.count_nonzero(run.tied.sizes) < len(run.tied.rows)
        if _is_unmatched(evaluator, run):
            caveats.append(f"{quoted(run.name)} returns no judged document. Does it spell ids as the judgments do?")
        elif _is_upside_down(evaluator, run):
            accuracy = np.nanmean(_accuracy(evaluator, run))
            caveats.append(
                f"{quoted(run.name)} puts only {accuracy:.0%} of judged pairs in order. Are its scores upside down?"
            )
        elif one_tie_a_query:
            caveats.append(f"{quoted(run.name)} gives all of a query's documents one score, so it ranks nothing.")
    return tuple(caveats)


def _is_unmatched(evaluator: Evaluator, run: RankedRun) -> bool:
    return not evaluator.lineup.collection.grades.judged[run.tied.rows].any()


def _is_upside_down(evaluator: Evaluator, run: RankedRun) -> bool:
    return interval(_accuracy(evaluator, run), evaluator.lineup.config.eval.confidence)[2] < _UPSIDE_DOWN


def _accuracy(evaluator: Evaluator, run: RankedRun) -> Array:
    return np.where(evaluator.lineup.tested, evaluator.pair_accuracy(run.tied), np.nan)


def sensitivity(contest: Contest, winner: str, earlier: EarlierReview | None) -> Sensitivity:
    """The comparison under each view, its hard bounds, and what it would take to settle it."""
    lineup = contest.lineup
    estimator, collection, model = contest.estimator, lineup.collection, contest.estimator.relevance
    views: list[View] = ["plain", "condensed", "estimated"]
    views += ["true"] if lineup.data.truth else []
    gap, gains = contest.discount_gap(winner), collection.grades.gains
    open_gaps = gap[collection.unjudged]
    # At worst, each unjudged document has the top grade if the baseline ranks it higher, and else none.
    worst, best = (gap @ gains + gains.max() * open_gaps[side].sum() for side in (open_gaps < 0, open_gaps > 0))
    lead = contest.against_baseline[winner]
    curve = _difference_by_odds(contest, winner) if estimator.is_modelled and lineup.has_unjudged else {}
    return Sensitivity(
        views={view: _under_view(contest, winner, view, earlier) for view in views},
        dcg_bounds=(worst / lineup.tested.sum(), best / lineup.tested.sum()),
        open_documents=int(np.count_nonzero(open_gaps)),
        assumptions=tuple(AssumedBias(**assumption._asdict()) for assumption in estimator.range.assumptions),
        calibrated=estimator.is_calibrated,
        only_positives=not estimator.is_modelled,
        outweighs_noise=bool(lead.high - lead.low > 2 * (2 * lead.critical * lead.sampling_error)),
        tipping_odds=_tipping_odds(curve),
        judgments_needed=_judgments_needed(contest, winner, model, curve, gap[model.unjudged]) if model else None,
    )


def _under_view(contest: Contest, winner: str, view: View, earlier: EarlierReview | None) -> ViewComparison:
    lineup = contest.lineup
    evaluator, key = contest.evaluator, view_key(lineup.metric, view)
    stored = earlier.metrics if earlier else {}
    before = np.array([stored.get(run.record.id, {}).get(key) for run in lineup.runs], dtype=float)
    decides = view == "estimated" or (view == "plain" and not contest.estimator.is_modelled)
    difference = contest.against_baseline[winner] if decides else evaluator.compare(winner, contest.baseline, view)
    return ViewComparison(
        **difference.as_comparison(),
        queries=evaluator.measured(view).queries,
        before=float(lineup.mean_of(winner, before) - lineup.mean_of(contest.baseline, before)),
    )


def _difference_by_odds(contest: Contest, winner: str) -> dict[int, float]:
    """By the number of doublings."""
    ours, theirs = ([run.ranking for run in contest.lineup.seeds[name]] for name in (winner, contest.baseline))
    estimates = contest.estimator.estimate(ours + theirs, [Assumption(2.0**doublings) for doublings in _DOUBLINGS])
    means = (estimate.means for estimate in estimates)
    return {x: y[: len(ours)].mean() - y[len(ours) :].mean() for x, y in zip(_DOUBLINGS, means, strict=True)}


def _tipping_odds(curve: dict[int, float]) -> float | None:
    """Where the curve crosses 0, nearest to the model's own odds."""
    crossings = [x0 - y0 * (x1 - x0) / (y1 - y0) for (x0, y0), (x1, y1) in pairwise(curve.items()) if y0 * y1 < 0]
    return float(2.0 ** min(crossings, key=abs)) if crossings else None


def _judgments_needed(
    contest: Contest, winner: str, model: RelevanceModel, curve: dict[int, float], open_gaps: Array
) -> int:
    """n random judgments measure the log-odds to within 1/√(n·p·(1 - p)); the rest is the sample of queries."""
    difference = contest.against_baseline[winner]
    relevant = np.average(1 - model.chances()[:, 0], weights=np.abs(open_gaps) + 1e-12)
    per_log_odds = (curve[1] - curve[-1]) / np.log(4)
    affordable_error = difference.mean / detectable(difference.critical, 1.0)
    spare_variance = affordable_error**2 - difference.sampling_error**2
    if not spare_variance > 0:
        return int(np.count_nonzero(open_gaps))
    enough = _DESIGN_EFFECT * per_log_odds**2 / (relevant * (1 - relevant) * spare_variance)
    fewest = _SPARE * (MIN_RANDOM_JUDGMENTS / contest.lineup.config.judge.random_share)
    return ceil(float(min(max(enough, fewest), np.count_nonzero(open_gaps))))
