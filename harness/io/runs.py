"""A run, as a table or a TREC file, becomes rows of `query`, `doc` and `score`, where a higher score is better."""

from pathlib import Path

import pandas as pd

from harness.config import Columns, DataConfig
from harness.errors import DataError, some
from harness.io import trec
from harness.io.cells import try_numbers
from harness.io.layout import read_pairs
from harness.io.paths import list_files
from harness.io.purposes import Purpose
from harness.io.questions import Answer, ask, with_values
from harness.io.reader import Source
from harness.io.text import decoding, format_of

_OUT_OF_ORDER = 0.02  # of the queries, in which a table's score may somewhere rise from one rank to the next
_REVERSED = 0.9  # of the steps at which a TREC file's score changes. Its ranks are often careless, and are ignored.


def read_run_file(path: Path, config: DataConfig) -> pd.DataFrame:
    with decoding(config.encoding):
        files = list_files(str(path))
        if format_of(files[0]) not in ("trec", "letor"):
            return read_run_table(files, config)
        run, start = trec.read_run(path), trec.start_of_run(path)
        steps = _steps(start["query"], start["rank"], start["score"])
        if (steps > 0).mean() > _REVERSED and _goes_by_rank(start["rank"], start["score"], path, config.columns):
            return trec.read_run_by_rank(path)
        return run


def read_run_table(source: Source, config: DataConfig) -> pd.DataFrame:
    # `none` chooses between the two where a run has both. Another run may have only that one.
    purpose = Purpose.pairs(config, "score", "rank")
    batch, layout = read_pairs(source, purpose.without(*(r for r in ("score", "rank") if purpose.stated.get(r) == ())))
    file, score, rank = batch.origin["file"].iloc[0], layout.one("score"), layout.one("rank")
    if not (layout.one("doc") and (column := score or rank)):
        raise DataError(
            f"As a run, {file} needs the columns query, doc and score or rank, and has {some(batch.frame, 10)}."
        )
    rows = layout.rows(batch)
    if score and rank:
        ranks, scores = batch.frame[rank], batch.frame[score]
        steps = _steps(rows["query"], ranks, scores)
        is_contradicted = steps.index[steps > 0].nunique() > _OUT_OF_ORDER * rows["query"].nunique()
        if (is_contradicted or _stated_order(config.columns)) and _goes_by_rank(ranks, scores, file, config.columns):
            column = rank
    values = layout.numbers(batch, column)
    return rows.assign(score=-values if column == rank else values)


def _steps(queries: pd.Series, ranks: pd.Series, scores: pd.Series) -> pd.Series:
    """By query, each change of the score from one rank to the next."""
    run = pd.DataFrame({"query": pd.factorize(queries)[0], "rank": try_numbers(ranks)[0].to_numpy()})
    run = run.assign(score=try_numbers(scores)[0].to_numpy()).dropna()
    change = run.sort_values(["query", "rank"]).set_index("query", drop=False).diff()
    return change["score"][(change["query"] == 0) & (change["rank"] > 0) & (change["score"].abs() > 0)]


def _stated_order(columns: Columns) -> str | None:
    if columns.score:
        return "rank" if columns.score == "none" else "score"
    return columns.rank and ("score" if columns.rank == "none" else "rank")


def _goes_by_rank(ranks: pd.Series, scores: pd.Series, source: object, columns: Columns) -> bool:
    if not (order := _stated_order(columns)):
        ask(
            f"{source}: {with_values(scores)} and {with_values(ranks)} put the results in different orders.",
            Answer("data.columns.score", "none", "the ranks give the order, as when the scores are distances"),
            Answer("data.columns.rank", "none", "the scores do, with the highest first"),
        )
    return order == "rank"
