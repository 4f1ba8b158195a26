"""Where the winner's lead comes from: by segment and by query."""

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.comparison.contest import Contest
from harness.records.summary import Segment

_MAX_SEGMENTS = 12


def segments(contest: Contest, winner: str) -> tuple[Segment, ...]:
    """These intervals are not corrected for being many."""
    evaluator, collection = contest.evaluator, contest.evaluator.collection
    kinds = {"list length": _length_bands(contest.representative(winner).tied.sizes, evaluator.tested)}
    if evaluator.data.has("segment"):
        kinds["segment"] = pd.Series(evaluator.data.by_query("segment")[collection.queries]).fillna("(none)")
    if evaluator.model:
        kinds["judgments"] = pd.Series(np.where(collection.grades.relevant_count > 0, "resolved", "unresolved"))
    found = []
    for kind, names in kinds.items():
        common = names[evaluator.tested].value_counts().head(_MAX_SEGMENTS).sort_index().index
        for name in common if len(common) > 1 else ():
            lead = evaluator.compare(winner, contest.baseline, queries=(names == name).to_numpy())
            if lead.queries:
                found.append(Segment(by=kind, segment=str(name), queries=lead.queries, **lead.as_comparison()))
    return tuple(found)


def by_query(contest: Contest, winner: str) -> pd.DataFrame:
    """The winner and the baseline on each query, the greatest loss first."""
    evaluator = contest.evaluator
    ours, theirs = (
        evaluator.mean_of(name, evaluator.measured("estimated").values) for name in (winner, contest.baseline)
    )
    columns = {"query": evaluator.collection.query_ids, "winner": ours, "baseline": theirs, "difference": ours - theirs}
    return pd.DataFrame(columns).dropna().sort_values(["difference", "query"], ignore_index=True)


def _length_bands(sizes: Array, tested: Array) -> pd.Series:
    """Thirds of the queries, by the length of their lists."""
    ends = np.unique(np.quantile(sizes[tested], [1 / 3, 2 / 3, 1], method="lower"))
    starts = [sizes[tested].min(), *(ends[:-1] + 1)]
    names = [f"{start}" if start == end else f"{start} to {end}" for start, end in zip(starts, ends, strict=True)]
    bands = np.searchsorted(ends, sizes).clip(max=len(ends) - 1)
    return pd.Series(pd.Categorical.from_codes(bands, names, ordered=True))
