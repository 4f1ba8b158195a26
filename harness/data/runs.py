"""Judgments and existing runs become `Dataset` without features: a row for each document that any of them names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import Columns, DataConfig
from harness.data.assemble import number_docs, with_clicks, with_units
from harness.data.click_log import check_no_log_keys
from harness.data.columns import assign_roles, role_values
from harness.data.dataset import SHOWN, Dataset, Schema
from harness.data.hashing import hash_text, pair_keys
from harness.data.incumbent import looks_like_ranks
from harness.data.judge_files import judge_files, read_model_labels
from harness.data.labels import no_match
from harness.data.model_labels import join_model_labels, opinion
from harness.data.reading import Given, Votes, merge_votes, name_of, read_frames, read_votes
from harness.data.scale import Scale, decide_scale
from harness.errors import ConfigError, DataError, some, suggest
from harness.io.cells import as_numbers
from harness.io.column_names import find
from harness.io.paths import list_files
from harness.io.reader import Source
from harness.io.text import decoding, format_of, where
from harness.io.trec import read_run

_BY_CHANCE = 0.02  # of the queries, which may share a number with one of their documents
# A file; a table of `query`, `doc` and `score`; or, for the rows of the judgments' table, a column or the scores.
RunSource: TypeAlias = Path | pd.DataFrame | str | Array


def read_runs(
    judgments: Given, sources: Sequence[RunSource], config: DataConfig
) -> tuple[Dataset, list[tuple[Array, Array]]]:
    """The data, and each run's rows in it with their scores, in the run's own order."""
    notes, cautions = list[str](), set[str]()
    needs_doc = any(isinstance(source, Path | pd.DataFrame) for source in sources)
    votes = read_votes(judgments, config, notes, needs_doc)
    if "doc" not in votes.rows:
        votes.rows["doc"] = number_docs(votes.rows)
    votes = votes.joinable()
    merged, read = merge_votes(votes, config, notes), partial(_read, votes=votes, config=config, cautions=cautions)
    judged, files = merged.rows, judge_files(config, [] if votes.table is None else list(votes.table))
    scale = Scale()
    if votes.counts is None:
        check_no_log_keys(config)
    if votes.counts is not None and not len(judged):  # every result that was shown is known
        scale = Scale(from_clicks=True)
        judged = votes.rows[votes.rows["pair"].isin(votes.counts["pair"])][["query", "doc"]].assign(label=np.nan)
    elif not len(judged) and (files or len(merged.model_labels)):
        judged, scale = votes.rows[["query", "doc"]].assign(label=np.nan), Scale(from_model=True)
    elif not (judged["label"] > (config.scale or (0,))[0]).any():
        raise DataError(f"{name_of(judgments)} has no label above the worst grade, so no run can be told from another.")
    known, found = _with_runs(judged, sources, read)
    known = join_model_labels(known, pd.concat([merged.model_labels, read_model_labels(files, known, config)]), notes)
    if scale.from_model:
        known["label"] = opinion(known)
        scale = replace(scale, best=known["label"].max())
    elif not scale.from_clicks:
        returned = np.bincount(np.concatenate([rows for rows, _ in found]), minlength=len(known)) > 0
        matched = returned[known["label"].notna()]
        notes.append(f"{matched.mean():.1%} of {len(matched):,} judgments are of a document that some run returns.")
        has_unjudged = known["label"][known["query"].isin(judged["query"].unique())].hasnans
        scale = decide_scale(judged["label"].to_numpy(), has_unjudged, votes.form, config, name_of(judgments), notes)
    rows = known.assign(label=known["label"] - scale.worst, input_order=np.arange(len(known)))
    if "junk" in rows:
        rows["junk"] = rows["junk"].eq(True)
    features = np.empty((len(rows), 0), np.float32)
    rows = with_units(_with_descriptions(rows, votes.rows, config.columns), features, False, notes)
    data = Dataset(features, rows, Schema(notes=tuple(notes), scale=scale, cautions=tuple(cautions)))
    if votes.counts is None:
        return data, found
    return with_clicks(replace(data, rows=rows.assign(pair=pair_keys(rows))), votes.counts), found


def _with_runs(
    judged: pd.DataFrame, sources: Sequence[RunSource], read: Callable[[RunSource], pd.DataFrame]
) -> tuple[pd.DataFrame, list[tuple[Array, Array]]]:
    """Keys are matched by sorting, which on millions of rows is several times as fast as a hash table."""
    tables, keys, runs = [judged], [pair_keys(judged)], []
    judged_keys = known = np.sort(keys[0])
    for run in map(read, sources):
        own = run["key"].to_numpy()
        by_key = np.argsort(own)
        in_order = own[by_key]
        _check_once(run, in_order)
        if not _among(judged_keys, in_order).any():
            raise no_match(str(run["file"].iloc[0]), run, "the judgments", judged)
        is_new = np.empty(len(run), bool)
        is_new[by_key] = ~(found := _among(in_order, known))
        known = np.sort(np.append(known, in_order[~found]), kind="stable")
        tables.append(run.loc[is_new, ["query", "doc"]])
        keys.append(own[is_new])
        runs.append((in_order, by_key, run["score"].to_numpy()))
    rows = pd.concat(tables, ignore_index=True)
    distinct, first = np.unique(np.concatenate(keys), return_index=True)
    queries, names = pd.factorize(rows["query"])
    by_hash = np.argsort(np.argsort(hash_text(names))).astype(np.min_scalar_type(len(names)))
    order = np.argsort(by_hash[queries[first]], kind="stable")
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order))
    found_runs = []
    for in_order, by_key, scores in runs:
        own = np.empty(len(scores), np.int64)
        own[by_key] = places[np.searchsorted(distinct, in_order)]
        found_runs.append((own, scores))
    return rows.iloc[first[order]].reset_index(drop=True), found_runs


def _among(keys: Array, others: Array) -> Array:
    """Both are in rising order."""
    return np.asarray(others[np.searchsorted(others, keys).clip(max=len(others) - 1)] == keys)


def _check_once(run: pd.DataFrame, in_order: Array) -> None:
    if (in_order[1:] == in_order[:-1]).any():
        twice = run[run["key"] == run["key"][run["key"].duplicated()].iloc[0]]
        raise DataError(
            f"{where(twice)}: document {twice['doc'].iloc[0]!r} is returned twice for query "
            f"{twice['query'].iloc[0]!r}. Keep one line."
        )


def _with_descriptions(rows: pd.DataFrame, votes: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """A table of judgments may also give each query's text, group and segment, and each document's title."""
    shown = [name for name in votes if name.startswith(SHOWN)]
    if len(shown) < len(columns.show or ()):
        raise ConfigError(f"data.columns.show names {some(columns.show or ())}, and the judgments lack some of them.")
    for name in shown:
        rows[name] = pd.Series(pair_keys(rows)).map(votes[name].groupby(pair_keys(votes)).first()).astype("str")
    for role in ("text", "group", "segment"):
        if role in votes:
            rows[role] = rows["query"].map(votes.groupby("query")[role].first()).astype("str")
        elif name := getattr(columns, role, None):
            raise ConfigError(f"data.columns.{role} names {name!r}, and the judgments have no such column.")
    return rows


def _from_table(source: Source, config: DataConfig) -> pd.DataFrame:
    """With scores, or else ranks."""
    frame, origin = read_frames(source, config)
    query, doc = (name and find(name, list(frame)) for name in (config.columns.query, config.columns.doc))
    file, (score, rank) = origin["file"].iloc[0], (find(name, list(frame)) for name in ("score", "rank"))
    roles = assign_roles(frame, DataConfig(columns=Columns(query, doc)), file, ("query", "doc"))
    if "doc" not in roles or not (column := score or rank):
        raise DataError(f"As a run, {file} needs the columns query, doc and score or rank, and has {some(frame, 10)}.")
    values = as_numbers(frame[column], origin, f"column {column!r}")
    return role_values(frame, origin, roles).assign(score=values if score else -values)


def _beside_the_judgments(source: str | Array, votes: Votes) -> pd.DataFrame:
    rows = votes.rows[["query", "doc", "file", "line"]]
    if not isinstance(source, str):
        if "log_row" in votes.rows and source.shape[:1] > (votes.rows["log_row"].max(),):
            source = source[votes.rows["log_row"]]  # a score for each impression: those of each pair's first
        if source.shape != (len(rows),):
            raise DataError(f"A run needs one score for each of the data's {len(rows):,} rows, not {source.shape}.")
        return rows.assign(score=as_numbers(pd.Series(source), rows, "the score"))
    columns = [] if votes.table is None else list(votes.table)
    name = source[1:] if source[:1] in ("+", "-") and source not in columns else source
    if votes.table is None or (column := find(name, columns)) is None:
        raise ConfigError(f"The run {source!r} is neither a column of the data nor a file. {suggest(name, columns)}")
    scores = as_numbers(votes.table[column], rows, f"column {column!r}")
    evidence = votes.rows if "label" in votes.rows else votes.rows.assign(label=0.0)
    if name == source and looks_like_ranks(scores, evidence, column):
        raise DataError(
            f"Column {column!r} looks like a rank, where lower is better. Name the run '-{column}', "
            f"or '+{column}' if higher is better."
        )
    return rows.assign(score=-scores if source == f"-{name}" else scores)


def _read(source: RunSource, votes: Votes, config: DataConfig, cautions: set[str]) -> pd.DataFrame:
    """A row without a score was not returned."""
    if isinstance(source, Path):
        with decoding(config.encoding):
            files = list_files(str(source))
            is_table = format_of(files[0]) not in ("trec", "letor")
            run = _from_table(files, config) if is_table else read_run(source)
    elif isinstance(source, pd.DataFrame):
        run = _from_table(source, config)
    else:  # a pair may have a row for each rater
        run = _beside_the_judgments(source, votes).drop_duplicates(["query", "doc", "score"])
    if (is_self := run["query"] == run["doc"]).any() and config.self_matches == "drop":
        run = run[~is_self]
    elif is_self.any() and is_self.sum() > _BY_CHANCE * run["query"].nunique():
        cautions.add(
            "A run returns documents whose id is their query's, and they count against it. BEIR leaves those out, "
            "as `data.self_matches=drop` does."
        )
    if not len(run := run.dropna(subset="score")):
        raise DataError("A run has no score at all. Give it some, or leave it out.")
    return run.assign(key=pair_keys(run))
