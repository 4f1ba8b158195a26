"""Whether a few long queries supply most of the gradient, though the metric counts every query alike."""

import numpy as np

from harness.arrays import Array
from harness.records.comparisons import Interval, record
from harness.review.audits.finding import Finding, audit
from harness.review.contest import Contest

LONGEST, MAX_LONGEST_SHARE = 0.1, 0.5
_NORMAL_95 = 1.96


@record
class Dominance:
    longest_share: float
    interval: Interval
    effective_queries: float
    queries: int


@audit
def query_dominance(contest: Contest) -> Finding:
    traces = {name: run.trace for name, (run, *_) in contest.lineup.seeds.items() if run.trace}
    evidence = {
        name: _dominance(trace.gradient_shares, trace.training_sizes)
        for name, trace in traces.items()
        if len(trace.training_sizes) >= 1 / LONGEST and trace.gradient_shares.any()
    }
    if not evidence:
        return Finding.not_assessable("It needs a run trained on at least ten queries.")
    flagged = [name for name, found in evidence.items() if found.longest_share > MAX_LONGEST_SHARE]
    most = max(found.longest_share for found in evidence.values())
    message = f"The longest tenth of the training queries supplies up to {most:.0%} of a run's gradient."
    return Finding.about(contest, flagged, message, evidence, "Try `weighting=query`.")


def _dominance(shares: Array, sizes: Array) -> Dominance:
    is_long = np.zeros(len(sizes), bool)
    is_long[np.argsort(-sizes, kind="stable")[: max(round(LONGEST * len(sizes)), 1)]] = True
    share = shares[is_long].sum()
    margin = _NORMAL_95 * np.linalg.norm(shares * (is_long - share))  # the standard error of a ratio of sums
    return Dominance(
        longest_share=share,
        interval=(max(share - margin, 0), min(share + margin, 1)),
        effective_queries=float(1 / (shares @ shares)),
        queries=len(shares),
    )
