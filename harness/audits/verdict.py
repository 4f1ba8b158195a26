"""The verdict: how the winner stands against the baseline, and how far to trust that."""

from math import ceil
from typing import Any

import numpy as np

from harness.arrays import Array
from harness.audits.contrasts import contrast
from harness.audits.evidence import Entry, Evidence
from harness.audits.sensitivity import sensitivity
from harness.audits.standing import MIN_UNITS_FOR_EQUIVALENCE, Standing
from harness.errors import count
from harness.metrics.definitions import pair_accuracy
from harness.metrics.paired import interval, wins_ties_losses
from harness.metrics.ruler import condense


def decide(standing: Standing, leaked: bool) -> dict[str, Any] | None:
    """`leaked` withholds the verdict: held-out scores then say nothing about new queries."""
    evidence, found = standing.evidence, standing.against_baseline if standing.winner else None
    if found is None or standing.winner is None:
        nobody = dict.fromkeys(("winner", "difference", "p_value", "unjudged")) | {"interval": [None, None]}
        baseline = standing.representative(evidence.baseline).name
        withheld = {"outcome": "cannot_tell", "reason": "leakage", "baseline": baseline, "caveats": []}
        return withheld | nobody if any(map(evidence.leaky_features, standing.rivals)) else None
    column, settings = standing.column, evidence.config.eval
    paired = found.paired
    outcome, reason = standing.outcome(standing.winner)
    if leaked:
        outcome, reason = "cannot_tell", "leakage"
    queries = int((~np.isnan(found.differences[:, column])).sum())
    needed = queries * (paired.detectable[column] / settings.min_effect) ** 2
    wins, ties, losses = wins_ties_losses(found.differences[:, column])
    return {
        "outcome": outcome,
        "reason": reason,
        "winner": standing.representative(standing.winner).name,
        "baseline": standing.representative(evidence.baseline).name,
        **found.describe(column),
        "view": "estimated" if evidence.relevance else "plain",
        "confidence": settings.confidence,
        "comparisons": len(standing.rivals),
        "queries": queries,
        "wins": wins,
        "ties": ties,
        "losses": losses,
        "min_effect": settings.min_effect,
        "detectable": paired.detectable[column],
        "queries_needed": max(ceil(needed), MIN_UNITS_FOR_EQUIVALENCE) if np.isfinite(needed) else None,
        "caveats": _caveats(standing),
        "indistinguishable": standing.peers(),
        "unjudged": sensitivity(standing) if evidence.has_gaps else None,
    }


def _caveats(standing: Standing) -> list[str]:
    """Signs that one of the two runs is broken, and that the verdict is about the breakage."""
    evidence, caveats = standing.evidence, []
    assert standing.winner is not None
    pair = [standing.representative(name) for name in (standing.winner, evidence.baseline)]
    answered = evidence.tested & (pair[0].tied.sizes > 0) & (pair[1].tied.sizes > 0)
    for entry in pair:
        if missing := int((evidence.tested & (entry.tied.sizes == 0)).sum()):
            shared = contrast(evidence, [standing.lead(standing.winner)], queries=answered).paired.mean[0]
            rest = f" On the queries that both answer, the difference is {shared:+.3f}." if np.isfinite(shared) else ""
            caveats.append(f"{entry.name} returns nothing for {count(missing, 'query')}, and scores 0 there.{rest}")
        accuracy = _pair_accuracy(evidence, entry)
        mean, _, high = interval(accuracy, evidence.config.eval.confidence)
        if high < 0.45:
            caveats.append(f"{entry.name} puts only {mean:.0%} of judged pairs in order. Are its scores upside down?")
        elif len(entry.tied.ties()) - 1 == np.count_nonzero(entry.tied.sizes) < len(entry.tied.rows):
            caveats.append(f"{entry.name} gives all of a query's documents one score, so it ranks nothing.")
    return caveats


def _pair_accuracy(evidence: Evidence, entry: Entry) -> Array:
    """NaN for a query in which the run returns no two documents of known and unequal grade."""
    grades, only_positives = evidence.collection.grades, evidence.collection.data.schema.scale.only_positives
    ranking = entry.tied if only_positives else condense(entry.tied, grades)
    return np.where(evidence.tested & (ranking.sizes > 0), pair_accuracy(ranking, grades, None), np.nan)
