"""Where the winner's lead comes from: by segment, by query, and result by result."""

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.metrics.collection import Collection
from harness.metrics.ranking import Ranking
from harness.records.comparisons import Example, Result
from harness.records.summary import Segment
from harness.review.contest import Contest

_MAX_SEGMENTS = 12

_EACH_WAY = 5
_MAX_SHOWN = 20


def segments(contest: Contest, winner: str) -> tuple[Segment, ...]:
    """These intervals are not corrected for being many."""
    lineup = contest.lineup
    evaluator, collection = contest.evaluator, lineup.collection
    kinds = {"list length": _length_bands(contest.representative(winner).tied.sizes, lineup.tested)}
    if lineup.data.has("segment"):
        kinds["segment"] = pd.Series(lineup.data.by_query("segment")[collection.queries]).fillna("(none)")
    if evaluator.estimator.is_modelled:
        kinds["judgments"] = pd.Series(np.where(collection.grades.relevant_count > 0, "resolved", "unresolved"))
    found = []
    for kind, names in kinds.items():
        common = names[lineup.tested].value_counts().head(_MAX_SEGMENTS).sort_index().index
        for name in common if len(common) > 1 else ():
            lead = evaluator.compare(winner, contest.baseline, queries=(names == name).to_numpy())
            if lead.queries:
                found.append(Segment(by=kind, segment=str(name), queries=lead.queries, **lead.as_comparison()))
    return tuple(found)


def by_query(contest: Contest, winner: str) -> pd.DataFrame:
    """The winner and the baseline on each query, the greatest loss first."""
    evaluator = contest.evaluator
    ours, theirs = (
        contest.lineup.mean_of(name, evaluator.measured("estimated").values) for name in (winner, contest.baseline)
    )
    columns = {
        "query": contest.lineup.collection.query_ids,
        "winner": ours,
        "baseline": theirs,
        "difference": ours - theirs,
    }
    return pd.DataFrame(columns).dropna().sort_values(["difference", "query"], ignore_index=True)


def _length_bands(sizes: Array, tested: Array) -> pd.Series:
    """Thirds of the queries, by the length of their lists."""
    ends = np.unique(np.quantile(sizes[tested], [1 / 3, 2 / 3, 1], method="lower"))
    starts = [sizes[tested].min(), *(ends[:-1] + 1)]
    names = [f"{start}" if start == end else f"{start} to {end}" for start, end in zip(starts, ends, strict=True)]
    bands = np.searchsorted(ends, sizes).clip(max=len(ends) - 1)
    return pd.Series(pd.Categorical.from_codes(bands, names, ordered=True))


def examples(contest: Contest, winner: str, by_query: pd.DataFrame) -> tuple[Example, ...]:
    """The queries that gained most, then those that lost most."""
    lineup = contest.lineup
    gained = by_query[by_query["difference"] > 0].iloc[::-1].head(_EACH_WAY)
    lost = by_query[by_query["difference"] < 0].head(_EACH_WAY)
    runs = [contest.representative(name) for name in (contest.baseline, winner)]
    places = pd.Index(lineup.collection.query_ids).get_indexer([*gained["query"], *lost["query"]])
    return tuple(
        side_by_side(lineup.collection, place, {run.name: run.ranking for run in runs}, lineup.depth, difference)
        for place, difference in zip(places, [*gained["difference"], *lost["difference"]], strict=True)
    )


def side_by_side(
    collection: Collection, query: int, rankings: dict[str, Ranking], depth: int, difference: float | None
) -> Example:
    """`rankings` are the baseline's and then the winner's, by name."""
    data = collection.data
    old, new = (ranking.rows[ranking.offsets[query] : ranking.offsets[query + 1]] for ranking in rankings.values())

    def results(documents: np.ndarray, others: np.ndarray) -> tuple[Result, ...]:
        documents = documents[: min(depth, _MAX_SHOWN)]
        ranks = {document: rank for rank, document in enumerate(others.tolist(), start=1)}
        rows, elsewhere = collection.source[documents], map(ranks.get, documents.tolist())
        shown, cited = data.shown.iloc[rows].fillna("").to_numpy().tolist(), map(data.evidence.deciding.cite, rows)
        return tuple(
            Result(doc=doc, shown=tuple(filter(None, texts)), grade=grade, clicks=clicks, other_rank=rank)
            for doc, texts, (grade, clicks), rank in zip(
                data.ids["doc"].iloc[rows], shown, cited, elsewhere, strict=True
            )
        )

    text = data.candidates["text"].iloc[data.offsets[collection.queries[query]]] if data.has("text") else None
    baseline, winner = rankings
    return Example(
        query=collection.query_ids[query],
        text=text if isinstance(text, str) else None,
        difference=difference,
        baseline=baseline,
        winner=winner,
        baseline_results=results(old, new),
        winner_results=results(new, old),
    )
