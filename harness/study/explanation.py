"""Why the winner ranks one query as it does."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import Config
from harness.data.dataset import Dataset
from harness.data.splits import split_queries
from harness.errors import ConfigError, some, suggest
from harness.metrics.collection import Collection
from harness.metrics.grades import discounts
from harness.rankers.scorer import Scorer
from harness.records.comparisons import Contribution, Example, Result
from harness.records.run import Run, RunRecord
from harness.records.summary import Summary
from harness.review.queries import side_by_side
from harness.training.baselines import feature_scores

_FOR_A_RESULT, _FOR_THE_QUERY = 3, 5
_MAX_SUGGESTED = 5000


def explain(
    data: Dataset,
    runs: dict[str, Run],
    config: Config,
    summary: Summary,
    query: str,
    model_of: Callable[[RunRecord, int], Scorer],
) -> Example:
    """`model_of` gives a trained run's model in a fold. It is the fold that held the query out, if any did."""
    number, names = _find_query(data, query), compared_runs(summary)
    rows = np.arange(data.offsets[number], data.offsets[number + 1])
    folds = split_queries(data, config.split).folds if data.has_features else []
    held_out = [place for place, fold in enumerate(folds, start=1) if fold.test[number]]
    models = {name: model_of(runs[name].record, (held_out or [1])[0]) for name in names if runs[name].trace}
    collection = Collection.of(data, np.arange(len(data.query_ids)) == number, config.eval.conventions)

    def scores_of(name: str) -> tuple[Array, Array]:
        run = runs[name]
        if held_out or not folds:
            return run.rows, run.scores
        if name in models:
            return rows, models[name].score(data.take(rows, tuple(models[name].signature.features)))
        return rows, feature_scores(run.record, data, rows) if run.record.params else data.baselines[name].scores[rows]

    rankings = {name: collection.settle_ties(collection.rank(*scores_of(name))) for name in names}
    example = side_by_side(collection, 0, rankings, summary.depth, _difference(summary, data.query_ids[number]))
    example = replace(example, was_trained_on=bool(folds and not held_out))
    return _with_contributions(example, models[names[1]], data, rows) if names[1] in models else example


def compared_runs(summary: Summary) -> list[str]:
    if not (summary.verdict and summary.verdict.winner):
        raise ConfigError(f"{summary.name} has no winner to set beside the baseline. {summary.headline}")
    return [summary.verdict.baseline, summary.verdict.winner]


def _find_query(data: Dataset, query: str) -> int:
    """By its id, or else by its text in any letter case."""
    ids = pd.Series(data.query_ids, dtype="str")
    texts = pd.Series(data.by_query("text"), dtype="str") if data.has("text") else ids
    for matches in (ids == query, ids.str.casefold() == query.casefold(), texts.str.casefold() == query.casefold()):
        if matches.sum() > 1:
            raise ConfigError(f"Several queries are {query!r}. Give one of their ids: {some(ids[matches], 10)}.")
        if matches.any():
            return int(matches.to_numpy().argmax())
    raise ConfigError(f"There is no query {query!r}. {suggest(query, texts.dropna().head(_MAX_SUGGESTED))}")


def _difference(summary: Summary, query: str) -> float | None:
    by_query = summary.tables.by_query
    return None if by_query is None else next(iter(by_query["difference"][by_query["query"] == query]), None)


def _with_contributions(example: Example, winner: Scorer, data: Dataset, rows: Array) -> Example:
    features = winner.signature.features
    amounts = winner.model.contributions(data.take(rows, tuple(features)))
    by_doc = pd.DataFrame(amounts - amounts.mean(axis=0), data.ids["doc"].iloc[rows], features)

    def largest(amounts: pd.Series, limit: int) -> tuple[Contribution, ...]:
        kept = amounts[amounts.abs().nlargest(limit).index]
        return tuple(Contribution(feature=name, amount=amount) for name, amount in kept.items() if abs(amount) > 1e-9)

    def top_mean(results: Sequence[Result]) -> pd.Series:
        weights = discounts(len(results))
        return weights @ by_doc.loc[[result.doc for result in results]] / weights.sum()

    old, new = (
        tuple(replace(result, moved_by=largest(by_doc.loc[result.doc], _FOR_A_RESULT)) for result in results)
        for results in (example.baseline_results, example.winner_results)
    )
    overall = largest(top_mean(new) - top_mean(old), _FOR_THE_QUERY)
    return replace(example, baseline_results=old, winner_results=new, moved_by=overall)
