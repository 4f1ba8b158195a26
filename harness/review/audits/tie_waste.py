"""How much of a run's gradient goes into pairs of equal grade, whose order no metric rewards."""

import numpy as np
import pandas as pd

from harness.estimation.lineup import RankedRun
from harness.metrics.collection import Collection
from harness.records.comparisons import Number, record
from harness.review.audits.finding import NOTHING_TRAINED, Finding, audit
from harness.review.contest import Contest

MAX_TIED_SHARE = 0.2


@record
class Ties:
    pairs: dict[str, int]  # by kind, as in the census
    gradient: dict[str, float] | None  # each kind's share; None where the loss has no pairs
    tie_spread: Number


@audit
def tie_waste(contest: Contest) -> Finding:
    lineup = contest.lineup
    runs = {name: lineup.seeds[name][0] for name in lineup.trained}
    evidence = {
        name: Ties(**run.record.census, tie_spread=_tie_spread(lineup.collection, run)) for name, run in runs.items()
    }
    shares = {name: found.gradient["tied"] for name, found in evidence.items() if found.gradient}
    if not shares:
        return Finding.not_assessable("No run here has a loss made of pairs." if runs else NOTHING_TRAINED, evidence)
    flagged = [name for name, share in shares.items() if share > MAX_TIED_SHARE]
    message = f"Pairs of equal grade take up to {max(shares.values()):.0%} of a run's gradient."
    action = "Keep such a tie policy only if the effect of `ties` shows that it pays; else set `ties=skip`."
    return Finding.about(contest, flagged, message, evidence, action)


def _tie_spread(collection: Collection, run: RankedRun) -> float:
    """The spread of scores within a grade, as a share of their spread within a query."""
    query, labels = collection.owner[run.tied.rows], collection.grades.labels[run.tied.rows]
    scores = pd.Series(run.tied.scores).where(~np.isnan(labels))
    within_grade = ((scores - scores.groupby([query, labels]).transform("mean")) ** 2).sum()
    within_query = ((scores - scores.groupby(query).transform("mean")) ** 2).sum()
    return float(np.sqrt(within_grade / within_query)) if within_query else np.nan
