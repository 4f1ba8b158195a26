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
from harness.data.assembly import evidence_in, human_grades, joined_clicks, noting_clicks, with_units
from harness.data.baselines import looks_like_ranks
from harness.data.click_log import check_no_log_keys
from harness.data.dataset import Dataset, Given
from harness.data.evidence import Evidence, no_judgments
from harness.data.grades import no_match
from harness.data.hashing import hash_text, pair_keys
from harness.data.judges import join_model_labels, judge_files, read_model_labels
from harness.data.sheets import Sheet, name_of, read_judgments
from harness.errors import ConfigError, DataError, some, suggest
from harness.io.cells import as_numbers
from harness.io.column_names import find
from harness.io.purposes import Purpose
from harness.io.questions import inquiring
from harness.io.runs import read_run_file, read_run_table
from harness.io.text import where

_BY_CHANCE = 0.02  # of the queries, which may share a number with one of their documents
_SPELLING = r"\.0+$|^0+|[-_.:/'\" ]"
# A file; a table of `query`, `doc` and `score`; or, for the rows of the judgments' table, a column or the scores.
RunSource: TypeAlias = Path | pd.DataFrame | str | Array


@inquiring()
def read_runs(
    judgments: Given | Dataset, sources: Sequence[RunSource], config: DataConfig
) -> tuple[Dataset, list[tuple[Array, Array]]]:
    """The data, and each run's rows in it with their scores, in the run's own order."""
    notes, cautions = list[str](), set[str]()
    if isinstance(judgments, Dataset):
        sheet, source = Sheet.of(judgments), "the data"
    else:
        needs_doc, source = any(isinstance(run, Path | pd.DataFrame) for run in sources), name_of(judgments)
        sheet = read_judgments(judgments, Purpose.judgments(config), notes, needs_doc).numbered()
    if not sheet.clicks:
        check_no_log_keys(config)
    files = judge_files(config, list(sheet.scores))
    judged = _with_evidence(sheet.merged(config, notes), bool(files), source, config)
    rows, found = _with_runs(judged, sources, partial(_read, sheet=sheet, config=config, cautions=cautions))
    model_labels = pd.concat([sheet.model_labels, read_model_labels(files, rows, config)])
    judges = join_model_labels(rows, rows[[]], model_labels, notes)
    if rows["label"].count():
        returned = np.bincount(np.concatenate([own for own, _ in found]), minlength=len(rows)) > 0
        matched = returned[rows["label"].notna()]
        notes.append(f"{matched.mean():.1%} of {len(matched):,} judgments are of a document that some run returns.")
    has_unjudged = rows["label"][rows["query"].isin(judged["query"].unique())].hasnans
    grades = human_grades(rows, no_judgments(), has_unjudged, sheet, source, config, notes)
    evidence = Evidence(grades, joined_clicks(sheet, rows) if sheet.clicks else None, judges)
    features, (rows, shown) = np.empty((len(rows), 0), np.float32), _described(rows, sheet, config.columns)
    candidates = with_units(rows, np.arange(len(rows)), features, False, notes)
    schema = replace(sheet.schema, notes=tuple(notes), cautions=tuple(cautions), evidence_in=evidence_in(sheet, sheet))
    data = Dataset(candidates, features, evidence, schema, shown)
    return noting_clicks(data, sheet.clicks), found


def _with_evidence(sheet: Sheet, has_judges: bool, source: str, config: DataConfig) -> pd.DataFrame:
    """The pairs that are judged or, if none is, those that were shown or that a model may have labelled."""
    rows = sheet.rows.filter(["query", "doc", "label", "junk"])
    if not rows["label"].count() and (sheet.clicks or has_judges or len(sheet.model_labels)):
        return rows[sheet.clicks.known] if sheet.clicks else rows
    if not (rows["label"] > (config.scale or (0,))[0]).any():
        raise DataError(f"{source} has no label above the worst grade, so no run can be told from another.")
    return rows.dropna(subset="label")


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
            _check_ids(run, judged)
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


def _check_ids(run: pd.DataFrame, judged: pd.DataFrame) -> None:
    """Of a run without a judged pair. It may just find other documents, unless it plainly spells ids another way."""
    ours, theirs = (
        table[["query", "doc"]].apply(lambda ids: ids.str.casefold().str.replace(_SPELLING, "", regex=True))
        for table in (run, judged)
    )
    if not run["query"].isin(judged["query"].unique()).any() or len(ours.merge(theirs.drop_duplicates())):
        raise no_match(str(run["file"].iloc[0]), run, "the judgments", judged)


def _described(rows: pd.DataFrame, sheet: Sheet, columns: Columns) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table of judgments may also give each query's text, group and segment, and each document's title."""
    if len(sheet.shown.columns) < len(columns.stated.get("show", ())):
        raise ConfigError(f"data.columns.show names {some(columns.show or ())}, and the judgments lack some of them.")
    shown = rows[[]]
    if len(sheet.shown.columns):
        shown = sheet.shown.groupby(pair_keys(sheet.rows)).first().reindex(pair_keys(rows)).set_axis(rows.index)
    for role in ("text", "group", "segment", "date", "time"):
        if role in sheet.rows:
            rows[role] = rows["query"].map(sheet.rows.groupby("query")[role].first()).astype(sheet.rows[role].dtype)
        elif names := columns.stated.get(role):
            raise ConfigError(f"data.columns.{role} names {names[0]!r}, and the judgments have no such column.")
    return rows, shown


def _beside_the_judgments(source: str | Array, sheet: Sheet) -> pd.DataFrame:
    rows = sheet.rows[["query", "doc", "file", "line"]]
    if not isinstance(source, str):
        if "place" in sheet.rows and source.ndim == 1 and len(source) > sheet.rows["place"].max():
            source = np.append(source, np.nan)[sheet.rows["place"]]  # in a log, those of each pair's first impression
        if source.shape != (len(rows),):
            raise DataError(f"A run needs one score for each of the data's {len(rows):,} rows, not {source.shape}.")
        return rows.assign(score=as_numbers(pd.Series(source), rows, "the score"))
    columns = list(sheet.scores)
    name = source[1:] if source[:1] in ("+", "-") and source not in columns else source
    if (column := find(name, columns)) is None:
        raise ConfigError(f"The run {source!r} is neither a column of the data nor a file. {suggest(name, columns)}")
    scores, labels = as_numbers(sheet.scores[column], rows, f"column {column!r}"), sheet.rows.get("label", 0.0)
    if name == source and looks_like_ranks(scores, rows["query"], np.asarray(labels), column):
        raise DataError(
            f"Column {column!r} looks like a rank, where lower is better. Name the run '-{column}', "
            f"or '+{column}' if higher is better."
        )
    return rows.assign(score=-scores if source == f"-{name}" else scores)


def _read(source: RunSource, sheet: Sheet, config: DataConfig, cautions: set[str]) -> pd.DataFrame:
    """A row without a score was not returned."""
    if isinstance(source, Path):
        run = read_run_file(source, config)
    elif isinstance(source, pd.DataFrame):
        run = read_run_table(source, config)
    else:  # a pair may have a row for each rater
        run = _beside_the_judgments(source, sheet).drop_duplicates(["query", "doc", "score"])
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
