"""New rows through a trained model, and their scores as ranks, a table or a TREC run."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.arrays import Array, places
from harness.config import DataConfig
from harness.data.dataset import Given
from harness.data.hashing import pair_keys
from harness.data.sheets import number_docs, source_of
from harness.errors import ConfigError, DataError, some
from harness.files import staged, write_text
from harness.io.cells import as_written, with_ids_as_seen
from harness.io.column_names import find
from harness.io.delimited import as_csv
from harness.io.layout import read_pairs
from harness.io.letor import letor_as_written
from harness.io.purposes import Purpose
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
            rows, features = _from_table(source, scorer.signature, config)
    rows["doc"] = rows["doc"] if "doc" in rows else number_docs(rows)
    return with_ranks(rows[["query", "doc"]].assign(score=scorer.score_frame(features)))


def _from_letor(files: list[Path], signature: Signature, known: Collection[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows, features, names = letor_as_written(files, ignore_progress)
    if strange := [name for name in names if name not in known]:
        raise DataError(
            f"{files[0]} has the features {some(strange)}, but training had {some(known)}. Number them alike."
        )
    absent = [name for name in signature.features if name[0] == "f" and name[1:].isdigit() and name not in names]
    return rows, pd.DataFrame(features, columns=names, copy=False).assign(**dict.fromkeys(absent, 0.0))


def _from_table(source: Source, signature: Signature, config: DataConfig) -> tuple[pd.DataFrame, pd.DataFrame]:
    batch, layout = read_pairs(source, Purpose.pairs(replace(config, categorical=tuple(signature.categories))))
    for feature in signature.features:
        if feature not in signature.categories and (column := find(feature, list(batch.frame))):
            batch.frame[column] = layout.numbers(batch, column)
    ids = {role: as_written(batch.frame[name]) for role in ("query", "doc") if (name := layout.one(role))}
    return layout.rows(batch).assign(**ids), batch.frame


def with_ranks(scored: pd.DataFrame) -> pd.DataFrame:
    """Ranks from 1. Ties go by a hash of the ids, as the file's order may carry the labels."""
    seen = with_ids_as_seen(scored)
    order: Array = np.argsort(pair_keys(seen), kind="stable")
    queries, ids = pd.factorize(seen["query"])
    ranking = rank_some(scored["score"].to_numpy()[order], order, queries[order], len(ids))
    ranks = np.empty(len(scored), np.int64)
    ranks[ranking.rows] = places(ranking.offsets) + 1
    return scored.assign(rank=ranks)


def as_table(ranked: pd.DataFrame, separator: str = ",") -> str:
    """For programs to join on, so ids are exactly as they came."""
    return as_csv(ranked, separator)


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
