"""New rows through a trained model, and their scores as ranks, a table or a TREC run."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.arrays import Array, places
from harness.config import Columns, DataConfig
from harness.data.assemble import number_docs
from harness.data.columns import assign_roles, role_values
from harness.data.hashing import pair_keys
from harness.data.reading import Given, name_of, read_frames, source_of
from harness.errors import ConfigError, DataError, some
from harness.files import staged, write_text
from harness.io.cells import as_numbers
from harness.io.column_names import find
from harness.io.letor import read_letor
from harness.io.reader import Source
from harness.io.text import decoding, format_of, ignore_progress
from harness.io.trec import format_run
from harness.metrics.ranking import rank_some
from harness.rankers.scorer import Scorer, Signature


def score_rows(scorer: Scorer, known_features: Collection[str], given: Given, config: DataConfig) -> pd.DataFrame:
    """`query`, `doc`, `score` and `rank` for each row, in the input's order."""
    source = source_of(given)
    with decoding(config.encoding):
        if isinstance(source, list) and format_of(source[0]) == "letor":
            rows, features = _from_letor(source, scorer.signature, known_features)
        else:
            rows, features = _from_table(source, name_of(given), scorer.signature, config)
    rows["doc"] = rows["doc"] if "doc" in rows else number_docs(rows)
    return with_ranks(rows[["query", "doc"]].assign(score=scorer.score_frame(features)))


def _from_letor(files: list[Path], signature: Signature, known: Collection[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows, features, names = read_letor(files, ignore_progress)
    if strange := [name for name in names if name not in known]:
        raise DataError(
            f"{files[0]} has the features {some(strange)}, but training had {some(known)}. Number them alike."
        )
    absent = [name for name in signature.features if name[0] == "f" and name[1:].isdigit() and name not in names]
    return rows, pd.DataFrame(features, columns=names, copy=False).assign(**dict.fromkeys(absent, 0.0))


def _from_table(
    source: Source, name: str, signature: Signature, config: DataConfig
) -> tuple[pd.DataFrame, pd.DataFrame]:
    frame, origin = read_frames(source, replace(config, categorical=tuple(signature.categories)))
    named = {"query": config.columns.query, "doc": config.columns.doc}
    ids = {role: column for role, column in named.items() if column and find(column, list(frame))}
    roles = assign_roles(frame, DataConfig(columns=Columns(query=ids.get("query"), doc=ids.get("doc"))), name, named)
    rows = role_values(frame, origin, roles)
    for feature in signature.features:
        if feature not in signature.categories and (column := find(feature, list(frame))):
            frame[column] = as_numbers(frame[column], origin, f"column {column!r}")
    return rows, frame


def with_ranks(scored: pd.DataFrame) -> pd.DataFrame:
    """Ranks from 1. Ties go by a hash of the ids, as the file's order may carry the labels."""
    order: Array = np.argsort(pair_keys(scored), kind="stable")
    queries, ids = pd.factorize(scored["query"])
    ranking = rank_some(scored["score"].to_numpy()[order], order, queries[order], len(ids))
    ranks = np.empty(len(scored), np.int64)
    ranks[ranking.rows] = places(ranking.offsets) + 1
    return scored.assign(rank=ranks)


def as_table(ranked: pd.DataFrame, separator: str = ",") -> str:
    """For programs to join on, so ids are exactly as they came."""
    return str(ranked.to_csv(index=False, sep=separator, lineterminator="\n"))


def write_scores(ranked: pd.DataFrame, out: Path, tag: str) -> None:
    """A table or a TREC run, by the ending of the name."""
    ending = out.suffix.lower()
    if ending == ".parquet":
        with staged(out) as draft:
            ranked.to_parquet(draft, index=False)
    elif ending in (".csv", ".tsv"):
        write_text(out, as_table(ranked, "," if ending == ".csv" else "\t"))
    elif ending in (".trec", ".run", ".txt", ""):
        write_text(out, format_run(ranked, tag))
    else:
        raise ConfigError(
            f"out={out} must end in .csv, .tsv or .parquet for a table, or .trec, .run or .txt for a TREC run."
        )
