"""Whether there are enough queries to see a difference that matters."""

import numpy as np

from harness.errors import count
from harness.records.comparisons import Number, record
from harness.review.audits.finding import Finding, audit
from harness.review.contest import MIN_UNITS_FOR_EQUIVALENCE, Contest


@record
class Power:
    detectable: Number
    min_effect: float
    independent_queries: int


@audit
def underpowered(contest: Contest) -> Finding:
    if contest.winner is None:
        return Finding.not_assessable("There is no comparison to have power for.")
    difference, wanted = contest.against_baseline[contest.winner], contest.lineup.config.eval.min_effect
    detectable, units = difference.detectable, difference.units
    evidence = Power(detectable=detectable, min_effect=wanted, independent_queries=units)
    message = f"With {count(units, 'independent test query')}, "
    if np.isnan(detectable) or (units < MIN_UNITS_FOR_EQUIVALENCE and detectable <= wanted):
        message += "the noise itself cannot be measured well."
    else:
        message += f"the smallest difference that would usually be seen is {detectable:.3f}; {wanted:g} matters."
        if detectable <= wanted:
            return Finding.clear(message, evidence)
    if contest.outcome(contest.winner)[0] == "cannot_tell":
        return Finding("raised", message, evidence, [contest.winner], "medium", "Add test queries.")
    action = "The gap seen here is clear all the same; smaller ones need more queries."
    return Finding("raised", message, evidence, [contest.winner], "low", action)
