"""How the verdict depends on the documents that nobody judged."""

from math import ceil
from typing import Any

import numpy as np

from harness.arrays import Array
from harness.audits.contrasts import contrast
from harness.audits.relevance import MIN_RANDOM_JUDGMENTS, Assumption
from harness.audits.standing import Standing, attention_gap

_LOG_ODDS_GRID = np.log(2) * np.array([-4, -2, -1, 0, 1, 2, 4])


def sensitivity(standing: Standing) -> dict[str, Any]:
    """The comparison under each view, its hard bounds, and what it would take to settle it."""
    evidence, collection = standing.evidence, standing.evidence.collection
    assert standing.winner is not None
    lead, gap = standing.lead(standing.winner), attention_gap(standing, standing.winner)
    tables = {"plain": evidence.table(), "condensed": evidence.table("condensed"), "estimated": evidence.estimated()}
    if collection.data.has("truth"):
        tables["true"] = evidence.table("true")
    views = {
        view: contrast(evidence, [lead], [table]).describe(0) | {"queries": table.queries}
        for view, table in tables.items()
    }
    open_gaps, gains = gap[collection.unjudged], collection.grades.gains
    bounds = [gap @ gains + gains.max() * open_gaps[side].sum() for side in (open_gaps < 0, open_gaps > 0)]
    result: dict[str, Any] = {
        "views": views,
        "dcg_bounds": [bound / evidence.tested.sum() for bound in bounds],
        "open_documents": int(np.count_nonzero(open_gaps)),
        "assumptions": [assumption._asdict() for assumption in evidence.assumptions],
        "calibrated": bool(evidence.relevance and evidence.relevance.calibrated),
        "only_positives": evidence.relevance is None,
    }
    return result | (_tipping(standing, lead, gap[evidence.relevance.blank]) if evidence.relevance else {})


def _tipping(standing: Standing, lead: Array, open_gaps: Array) -> dict[str, Any]:
    evidence, found, column = standing.evidence, standing.against_baseline, standing.column
    assert evidence.relevance is not None
    involved = np.flatnonzero(lead)
    rankings = [evidence.entries[place].ranking for place in involved]
    curve = np.array(
        [evidence.estimate(rankings, Assumption(np.exp(x))).means @ lead[involved] for x in _LOG_ODDS_GRID]
    )
    crossings = [
        x0 - y0 * (x1 - x0) / (y1 - y0)
        for x0, x1, y0, y1 in zip(_LOG_ODDS_GRID, _LOG_ODDS_GRID[1:], curve, curve[1:], strict=False)
        if y0 * y1 < 0
    ]
    # n random judgments measure the log-odds to within 1/√(n·p·(1 - p)); the rest is the sample of queries.
    relevant = np.average(1 - evidence.relevance.chances()[:, 0], weights=np.abs(open_gaps) + 1e-12)
    slope = (curve[4] - curve[2]) / np.log(4)
    room = (found.paired.mean[column] / (found.paired.critical + 0.84)) ** 2 - found.sampling_error[column] ** 2
    fewest = MIN_RANDOM_JUDGMENTS / evidence.config.judge.random_share
    enough = max(2 * slope**2 / (relevant * (1 - relevant) * room), 1.2 * fewest) if room > 0 else np.inf
    return {
        "tipping_odds": float(np.exp(min(crossings, key=abs))) if crossings else None,
        "judgments_needed": ceil(min(enough, np.count_nonzero(open_gaps))),
    }
