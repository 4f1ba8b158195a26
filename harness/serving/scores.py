"""Scores as ranks, and as a table or a TREC run."""

from pathlib import Path

import numpy as np
import pandas as pd

from harness.arrays import Array, places
from harness.data.formats.trec import format_run
from harness.data.hashing import pair_keys
from harness.errors import ConfigError
from harness.files import staged, write_text
from harness.metrics.ranking import rank_some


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
