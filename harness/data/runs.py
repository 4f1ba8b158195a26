"""Judgments and existing runs become `Dataset` without features: a row for each document that any of them names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from harness.arrays import Array, run_offsets
from harness.config import DataConfig
from harness.data.assembly import evidence_in, human_grades, joined_clicks, noting_clicks, with_units
from harness.data.baselines import looks_like_ranks
from harness.data.click_log import check_no_log_keys
from harness.data.dataset import Dataset, Given
from harness.data.evidence import Evidence, no_judgments
from harness.data.grades import no_match
from harness.data.hashing import pair_keys
from harness.data.judges import join_model_labels, judge_files, read_model_labels
from harness.data.pairs import distinct_pairs
from harness.data.sheets import Sheet, name_of, read_judgments
from harness.errors import ConfigError, DataError, some, suggest
from harness.io.cells import as_numbers
from harness.io.column_names import find
from harness.io.purposes import Purpose
from harness.io.questions import inquiring
from harness.io.runs import read_run_file, read_run_table
from harness.io.text import where
from harness.machine import release_memory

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
    rows, is_judged, found = _with_runs(judged, sources, partial(_read, sheet=sheet, config=config, cautions=cautions))
    model_labels = pd.concat([sheet.model_labels, read_model_labels(files, rows, config)])
    judges = join_model_labels(rows, rows[[]], model_labels, notes)
    if rows["label"].count():
        returned = np.any([_mask(own, len(rows)) for own, _ in found], axis=0)
        matched = returned[rows["label"].notna()]
        notes.append(f"{matched.mean():.1%} of {len(matched):,} judgments are of a document that some run returns.")
    has = partial(np.logical_or.reduceat, indices=run_offsets(rows["query"].array)[:-1])  # by query
    has_unjudged = bool((has(is_judged) & has(rows["label"].isna().to_numpy())).any())
    grades = human_grades(rows, no_judgments(), has_unjudged, sheet, source, config, notes)
    evidence = Evidence(grades, joined_clicks(sheet, rows) if sheet.clicks else None, judges)
    features, (rows, shown) = np.empty((len(rows), 0), np.float32), _described(rows, sheet, config)
    candidates = with_units(rows, np.arange(len(rows), dtype=np.int32), features, False, notes)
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
) -> tuple[pd.DataFrame, Array, list[tuple[Array, Array]]]:
    """A row for each pair, a mask of those among the `judged`, and each run's rows with their scores."""
    scores = []

    def read_ids(source: RunSource) -> pd.DataFrame:
        release_memory()
        run = read(source)
        scores.append(run["score"].to_numpy())
        return run[["query", "doc"]]

    rows, (own, *found) = distinct_pairs(chain([judged], map(read_ids, sources)))
    is_judged = _mask(own, len(rows))
    for source, places in zip(sources, found, strict=True):
        # A run's ids and lines are not kept, so one that looks wrong is read again.
        if np.count_nonzero(returned := _mask(places, len(rows))) < len(places):
            raise _returned_twice(read(source), pd.Series(places))
        if not returned[own].any():
            _check_ids(read(source), judged)
    labels = np.full(len(rows), np.nan)
    labels[own] = judged["label"]
    rows["label"] = pd.Series(labels, copy=False)
    if "junk" in judged:
        rows["junk"] = _mask(own[judged["junk"].eq(True)], len(rows))
    return rows, is_judged, list(zip(found, scores, strict=True))


def _mask(places: Array, length: int) -> Array:
    mask = np.zeros(length, bool)
    mask[places] = True
    return mask


def _returned_twice(run: pd.DataFrame, places: pd.Series) -> DataError:
    twice = run[(places == places[places.duplicated()].iloc[0]).to_numpy()]
    return DataError(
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


def _described(rows: pd.DataFrame, sheet: Sheet, config: DataConfig) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table of judgments may also give each query's text, group and segment, and each document's title."""
    columns, is_the_votes = config.columns, config.duplicates == "latest"  # a vote's time is not its query's
    if len(sheet.shown.columns) < len(columns.stated.get("show", ())):
        raise ConfigError(f"data.columns.show names {some(columns.show or ())}, and the judgments lack some of them.")
    shown = rows[[]]
    if len(sheet.shown.columns):
        shown = sheet.shown.groupby(pair_keys(sheet.rows)).first().reindex(pair_keys(rows)).set_axis(rows.index)
    for role in ("text", "group", "segment", "date", *["time"] * (not is_the_votes)):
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
    if not run["score"].count():
        raise DataError("A run has no score at all. Give it some, or leave it out.")
    return run.dropna(subset="score") if run["score"].hasnans else run
