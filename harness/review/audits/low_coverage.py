"""How much of each run's top is judged."""

import numpy as np

from harness.arrays import places
from harness.errors import count, quoted
from harness.estimation.lineup import Lineup
from harness.metrics.metric import Metric
from harness.records.comparisons import Interval, Number, record
from harness.review.audits.finding import EVERY_ROW_JUDGED, Finding, audit
from harness.review.contest import Contest

MIN_COVERAGE = 0.8
_DEEPEST_SHOWN = 100


@record
class Coverage:
    judged: Number
    interval: Interval
    by_rank: tuple[float, ...]


@audit
def low_coverage(contest: Contest) -> Finding:
    lineup = contest.lineup
    evaluator, depth = contest.evaluator, lineup.depth
    if not lineup.has_unjudged:
        return Finding.not_assessable(EVERY_ROW_JUDGED)
    judged = evaluator.measured("plain", Metric("judged", depth)).values
    returned = np.column_stack([run.ranking.sizes > 0 for run in lineup.runs])
    shares = evaluator.average(np.where(returned, judged, np.nan), lineup.configurations)
    evidence = {
        name: Coverage(judged=s.mean, interval=(max(s.low, 0), min(s.high, 1)), by_rank=_by_rank(lineup, name))
        for name, s in shares.items()
    }
    low = [name for name, share in shares.items() if share.mean < MIN_COVERAGE]
    kind = lineup.data.evidence.kind
    least = np.nanmin([share.mean for share in shares.values()])
    if not low:
        return Finding.clear(f"At least {least:.0%} of every run's top {depth} is {kind.covered}.", evidence)
    message = (
        f"In {count(len(low), 'run')}, less than {MIN_COVERAGE:.0%} of the top {depth} is {kind.covered}: "
        f"as little as {least:.0%}, against {shares[contest.baseline].mean:.0%} for the baseline."
    )
    action = "Have `to_judge.csv` filled in, then pass it to `report` as `judgments=`."

    def caution(name: str) -> str:
        if not contest.estimator.is_modelled:
            return f"Only relevant results were marked, so {quoted(contest.winner)} gets no credit for new good ones."
        unhelped = ", and the model labels were no help" * bool(contest.estimator.judges)
        how = " with the help of model labels" if contest.estimator.assistance else unhelped
        return kind.gap.format(share=f"{1 - shares[name].mean:.0%} of the top {depth} of {quoted(name)}", how=how)

    return Finding.about(contest, low, message, evidence, action, caution)


def _by_rank(lineup: Lineup, name: str) -> tuple[float, ...]:
    """The judged share at each rank, to twice the cutoff; tied places share their mean."""
    depth = min(2 * lineup.depth, _DEEPEST_SHOWN)
    judged, seen = np.zeros((2, depth))
    for run in lineup.seeds[name]:
        top = run.ranking.top(depth)
        place = places(top.offsets)
        judged += np.bincount(place, top.share(lineup.collection.grades.judged[top.rows]), depth)[:depth]
        seen += np.bincount(place, minlength=depth)[:depth]
    return tuple(judged[seen > 0] / seen[seen > 0])
