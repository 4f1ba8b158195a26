"""One query's results under the baseline and under the winner."""

import numpy as np
import pandas as pd

from harness.comparison.contest import Contest
from harness.metrics.collection import Collection
from harness.metrics.ranking import Ranking
from harness.records.examples import Example, Result

_EACH_WAY = 5
_MAX_SHOWN = 20


def examples(contest: Contest, winner: str, by_query: pd.DataFrame) -> tuple[Example, ...]:
    """The queries that gained most, then those that lost most."""
    evaluator = contest.evaluator
    gained = by_query[by_query["difference"] > 0].iloc[::-1].head(_EACH_WAY)
    lost = by_query[by_query["difference"] < 0].head(_EACH_WAY)
    runs = [contest.representative(name) for name in (contest.baseline, winner)]
    places = pd.Index(evaluator.collection.query_ids).get_indexer([*gained["query"], *lost["query"]])
    return tuple(
        side_by_side(evaluator.collection, place, {run.name: run.ranking for run in runs}, evaluator.depth, difference)
        for place, difference in zip(places, [*gained["difference"], *lost["difference"]], strict=True)
    )


def side_by_side(
    collection: Collection, query: int, rankings: dict[str, Ranking], depth: int, difference: float | None
) -> Example:
    """`rankings` are the baseline's and then the winner's, by name."""
    data, scale = collection.data, collection.data.schema.scale
    old, new = (ranking.rows[ranking.offsets[query] : ranking.offsets[query + 1]] for ranking in rankings.values())

    def results(documents: np.ndarray, others: np.ndarray) -> tuple[Result, ...]:
        documents = documents[: min(depth, _MAX_SHOWN)]
        rows = data.rows.iloc[collection.source[documents]]
        shown = data.shown(collection.source[documents]).fillna("").to_numpy().tolist()
        grades, elsewhere = collection.grades.labels[documents] + scale.worst, pd.Index(others).get_indexer(documents)
        grades = grades * np.nan if scale.from_clicks else grades
        clicks = [
            (round(data.clicks.total[row]), round(data.clicks.impressions[row]))
            if data.clicks and scale.from_clicks
            else None
            for row in collection.source[documents]
        ]
        return tuple(
            Result(doc=doc, shown=tuple(filter(None, texts)), grade=grade, clicks=clicked, other_rank=rank + 1 or None)
            for doc, texts, grade, clicked, rank in zip(rows["doc"], shown, grades, clicks, elsewhere, strict=True)
        )

    text = data.rows["text"].iloc[data.offsets[collection.queries[query]]] if data.has("text") else None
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
