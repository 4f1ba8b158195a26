"""New rows, from a file or a DataFrame, through a trained model."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.config import Columns, DataConfig
from harness.data.assemble import number_docs
from harness.data.columns import assign_roles, find, role_values
from harness.data.formats.letor import read_letor
from harness.data.formats.text import decoding, format_of
from harness.data.formats.values import as_numbers
from harness.data.reading import Given, Source, ignore_progress, name_of, read_frames, source_of
from harness.errors import DataError, some
from harness.rankers.scorer import Scorer, Signature
from harness.serving.scores import with_ranks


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
