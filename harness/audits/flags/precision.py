"""Whether the measurement is fine enough: too few queries, or too many tied scores."""

import numpy as np

from harness.audits.contrasts import pooled
from harness.audits.flags.finding import Finding, audit, not_assessable, severity_for
from harness.audits.standing import MIN_UNITS_FOR_EQUIVALENCE, Standing
from harness.errors import count


@audit
def underpowered(standing: Standing) -> Finding:
    if standing.winner is None:
        return not_assessable("There is no comparison to have power for.")
    found, column, wanted = standing.against_baseline, standing.column, standing.evidence.config.eval.min_effect
    detectable, units = found.paired.detectable[column], found.paired.units
    details = {"detectable": detectable, "min_effect": wanted, "independent_queries": units}
    message = f"With {count(units, 'independent query')}, "
    if np.isnan(detectable) or (units < MIN_UNITS_FOR_EQUIVALENCE and detectable <= wanted):
        message += "the noise itself cannot be measured well."
    else:
        message += f"the smallest difference that would usually be seen is {detectable:.3f}; {wanted:g} matters."
        if detectable <= wanted:
            return Finding("clear", message, details)
    decided = standing.outcome(standing.winner)[0] != "cannot_tell"
    action = "The gap seen here is clear all the same; smaller ones need more queries." if decided else "Add queries."
    return Finding("raised", message, details, [standing.winner], "low" if decided else "medium", action)


@audit
def tied_scores(standing: Standing) -> Finding:
    evidence, names = standing.evidence, list(standing.evidence.candidates)
    values = evidence.collection.grades.values
    best, worst = (
        evidence.measure(
            [entry.tied.top(evidence.metric.depth).untie(sign * values) for entry in evidence.entries],
            "plain",
            evidence.metric,
        )
        for sign in (1, -1)
    )
    swing = pooled(evidence, best.values - worst.values, names)
    details = {
        name: {"swing": swing.paired.mean[at], "interval": [swing.low[at], swing.high[at]]}
        for at, name in enumerate(names)
    }
    flagged = [
        name for name, size in zip(names, swing.paired.mean, strict=True) if size >= evidence.config.eval.min_effect
    ]
    largest = np.nan_to_num(swing.paired.mean).max()
    message = f"From the worst order of tied scores to the best, {evidence.metric} moves by up to {largest:.3f}."
    if not flagged:
        return Finding("clear", message, details)
    action = f"Figures here use the `{evidence.collection.conventions.ties}` order. Check how production breaks ties."
    return Finding("raised", message, details, flagged, severity_for(standing, flagged), action)
