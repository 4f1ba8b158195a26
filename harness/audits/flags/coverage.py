"""How much of each run is judged, and whether the treatment of the rest picks the winner."""

from itertools import permutations

import numpy as np

from harness.arrays import places
from harness.audits.contrasts import contrast, pooled
from harness.audits.evidence import Evidence
from harness.audits.flags.finding import EVERY_ROW_JUDGED, Finding, audit, not_assessable, severity_for
from harness.audits.standing import Standing
from harness.errors import count
from harness.metrics.ruler import Metric

MIN_COVERAGE = 0.8
_JUDGE_MORE = "Have `to_judge.csv` filled in, then pass it to `report` as `judgments=`."


@audit
def low_coverage(standing: Standing) -> Finding:
    evidence = standing.evidence
    if not evidence.has_gaps:
        return not_assessable(EVERY_ROW_JUDGED)
    names, depth = list(evidence.candidates), evidence.depth
    judged = evidence.table("plain", Metric("judged", depth)).values
    returned = np.column_stack([entry.ranking.sizes > 0 for entry in evidence.entries])
    found = pooled(evidence, np.where(returned, judged, np.nan), names)
    shares = dict(zip(names, found.paired.mean, strict=True))
    details = {
        name: {
            "judged": shares[name],
            "interval": [max(found.low[at], 0), min(found.high[at], 1)],
            "by_rank": _by_rank(evidence, name),
        }
        for at, name in enumerate(names)
    }
    low = [name for name in names if shares[name] < MIN_COVERAGE]
    least = np.nanmin(found.paired.mean)
    if not low:
        return Finding("clear", f"At least {least:.0%} of every run's top {depth} is judged.", details)
    message = (
        f"In {count(len(low), 'run')}, less than {MIN_COVERAGE:.0%} of the top {depth} is judged: "
        f"as little as {least:.0%}, against {shares[evidence.baseline]:.0%} for the baseline."
    )
    return Finding("raised", message, details, low, severity_for(standing, low), _JUDGE_MORE)


@audit
def verdict_flips(standing: Standing) -> Finding:
    evidence, names = standing.evidence, list(standing.evidence.candidates)
    if not evidence.has_gaps:
        return not_assessable(EVERY_ROW_JUDGED)
    if evidence.relevance is None or len(names) < 2:
        return not_assessable("It needs two runs, and both relevant and irrelevant judgments.")
    tables = {"plain": evidence.table(), "condensed": evidence.table("condensed"), "estimated": evidence.estimated()}
    leaders = {
        view: max(names, key=lambda name: np.nan_to_num(table.means) @ evidence.candidates[name])
        for view, table in tables.items()
    }
    flips = []
    for view, other in permutations(tables, 2):
        if leaders[view] != leaders[other]:
            lead = contrast(evidence, [standing.lead(leaders[view], leaders[other])], [tables[view]])
            if lead.low[0] > 0 and lead.paired.mean[0] >= evidence.config.eval.min_effect:
                flips.append({"view": view, "leader": leaders[view], "over": leaders[other], **lead.describe(0)})
    details = {"leaders": leaders, "flips": flips}
    if not flips:
        return Finding("clear", "No view of the unjudged documents has a clearly different leader.", details)
    message = (
        f"With unjudged as 0, {leaders['plain']} leads; on condensed lists, {leaders['condensed']}; "
        f"by the estimate, {leaders['estimated']}."
    )
    action = "Do not quote the unjudged-as-0 figure alone."
    return Finding("raised", message, details, list(dict.fromkeys(leaders.values())), "high", action)


def _by_rank(evidence: Evidence, name: str) -> list[float]:
    """The judged share at each rank, to twice the cutoff; tied places share their mean."""
    depth = min(2 * evidence.depth, 100)
    judged, seen = np.zeros((2, depth))
    for entry in evidence.seeds(name):
        top = entry.ranking.top(depth)
        place = places(top.offsets)
        judged += np.bincount(place, top.share(evidence.collection.grades.judged[top.rows]), depth)[:depth]
        seen += np.bincount(place, minlength=depth)[:depth]
    return list(judged[seen > 0] / seen[seen > 0])
