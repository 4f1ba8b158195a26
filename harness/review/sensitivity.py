"""How the verdict depends on the documents that nobody judged."""

from itertools import pairwise
from math import ceil

import numpy as np

from harness.arrays import Array
from harness.comparison.contest import Contest
from harness.data.judgments import MIN_RANDOM_JUDGMENTS
from harness.estimation.relevance import Assumption, RelevanceModel
from harness.metrics.paired import detectable
from harness.records.summary import AssumedBias, EarlierReview, Sensitivity, View, ViewComparison, view_key

_DOUBLINGS = (-4, -2, -1, 0, 1, 2, 4)  # of the unjudged documents' odds, at which the difference is estimated
_DESIGN_EFFECT = 2  # judgments drawn with unequal chances are worth about half as many equal ones
_SPARE = 1.2  # some of a list never comes back


def sensitivity(contest: Contest, winner: str, earlier: EarlierReview | None) -> Sensitivity:
    """The comparison under each view, its hard bounds, and what it would take to settle it."""
    evaluator, collection, model = contest.evaluator, contest.evaluator.collection, contest.evaluator.model
    views: list[View] = ["plain", "condensed", "estimated"]
    views += ["true"] if evaluator.data.has("truth") else []
    gap, gains = contest.discount_gap(winner), collection.grades.gains
    open_gaps = gap[collection.unjudged]
    # At worst, each unjudged document has the top grade if the baseline ranks it higher, and else none.
    worst, best = (gap @ gains + gains.max() * open_gaps[side].sum() for side in (open_gaps < 0, open_gaps > 0))
    lead = contest.against_baseline[winner]
    curve = _difference_by_odds(contest, winner) if model and evaluator.has_unjudged else {}
    return Sensitivity(
        views={view: _under_view(contest, winner, view, earlier) for view in views},
        dcg_bounds=(worst / evaluator.tested.sum(), best / evaluator.tested.sum()),
        open_documents=int(np.count_nonzero(open_gaps)),
        assumptions=tuple(AssumedBias(**assumption._asdict()) for assumption in evaluator.assumptions),
        calibrated=evaluator.is_calibrated,
        only_positives=model is None,
        outweighs_noise=bool(lead.high - lead.low > 2 * (2 * lead.critical * lead.sampling_error)),
        tipping_odds=_tipping_odds(curve),
        judgments_needed=_judgments_needed(contest, winner, model, curve, gap[model.unjudged])
        if isinstance(model, RelevanceModel)
        else None,
    )


def _under_view(contest: Contest, winner: str, view: View, earlier: EarlierReview | None) -> ViewComparison:
    evaluator, key = contest.evaluator, view_key(contest.evaluator.metric, view)
    stored = earlier.metrics if earlier else {}
    before = np.array([stored.get(run.record.id, {}).get(key) for run in evaluator.runs], dtype=float)
    decides = view == "estimated" or (view == "plain" and evaluator.model is None)
    difference = contest.against_baseline[winner] if decides else evaluator.compare(winner, contest.baseline, view)
    return ViewComparison(
        **difference.as_comparison(),
        queries=evaluator.measured(view).queries,
        before=float(evaluator.mean_of(winner, before) - evaluator.mean_of(contest.baseline, before)),
    )


def _difference_by_odds(contest: Contest, winner: str) -> dict[int, float]:
    """By the number of doublings."""
    ours, theirs = ([run.ranking for run in contest.evaluator.seeds[name]] for name in (winner, contest.baseline))
    estimates = contest.evaluator.estimate(ours + theirs, [Assumption(2.0**doublings) for doublings in _DOUBLINGS])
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
    fewest = _SPARE * (MIN_RANDOM_JUDGMENTS / contest.evaluator.config.judge.random_share)
    return ceil(float(min(max(enough, fewest), np.count_nonzero(open_gaps))))
