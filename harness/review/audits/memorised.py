"""Whether a model from elsewhere was trained on the test queries, and so has an unfair lead.

Such a model has fitted the noise in these very labels, and loses that when its inputs are nudged. An honest model
loses next to nothing.
"""

import numpy as np

from harness.errors import quoted, some
from harness.metrics.paired import interval
from harness.records.comparisons import Interval, Number, record
from harness.review.audits.finding import Finding, audit
from harness.review.contest import Contest

_MIN_LOST, _CONFIDENCE = 0.01, 0.99


@record
class Nudged:
    lost: Number  # of the share of judged pairs that it puts in order
    interval: Interval


@audit
def memorised(contest: Contest) -> Finding:
    collection, baselines, evidence = contest.lineup.collection, contest.lineup.data.baselines, {}
    for run in (run for run in contest.lineup.runs if run.record.kind == "baseline" and run.name in baselines):
        if (nudged := baselines[run.name].nudged) is None:
            continue
        sampled = ~np.isnan(nudged[run.rows])
        rankings = (collection.rank(run.rows[sampled], scores[sampled]) for scores in (run.scores, nudged[run.rows]))
        accuracies = list(map(contest.evaluator.pair_accuracy, rankings))
        lost, low, high = interval(accuracies[0] - accuracies[1], _CONFIDENCE, collection.units)
        evidence[run.name] = Nudged(lost=lost, interval=(low, high))
    if not evidence:
        return Finding.not_assessable("No baseline was given as a model file.")
    flagged = [
        name for name, found in evidence.items() if (found.interval[0] or 0) > 0 and (found.lost or 0) >= _MIN_LOST
    ]
    if not flagged:
        return Finding.clear("No model file shows signs of having been trained on the test queries.", evidence)
    caution = (
        f"{some(map(quoted, flagged), 2)} looks to have been trained on the test queries, and so scores too high here."
    )
    most = max(evidence[name].lost or 0 for name in flagged)
    message = f"{caution} With its inputs nudged, it loses up to {most:.0%} of the pairs."
    action = "Compare on queries that it has never seen, such as those from after its training."
    voids = contest.baseline in flagged and bool(contest.winner) and contest.outcome(str(contest.winner))[0] != "better"
    return Finding("raised", message, evidence, flagged, "high", action, caution, is_grave=True, voids_verdict=voids)
