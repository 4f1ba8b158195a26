"""The model that ships, and scoring new rows with it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.arrays import Array, places
from harness.config import Columns, Config, DataConfig, parse
from harness.data.assemble import number_docs
from harness.data.columns import assign_roles, find, role_values
from harness.data.feature_leaks import describe_leaks
from harness.data.formats.letor import read_letor
from harness.data.formats.text import format_of
from harness.data.formats.trec import format_run
from harness.data.formats.values import as_numbers
from harness.data.hashing import pair_keys
from harness.data.ranking_data import Schema
from harness.data.reading import ignore_progress, read_frames
from harness.data.sources import locate
from harness.errors import ConfigError, DataError, some, suggest
from harness.files import staged, write_bytes, write_text
from harness.metrics.ranking import rank_some
from harness.rankers.scorer import Scorer
from harness.records.run import StoredRun
from harness.records.study import Study
from harness.records.summary import read_summary
from harness.sweep.cells import resolve
from harness.sweep.executors import available_cores
from harness.sweep.naming import name_runs, swept_axes
from harness.sweep.snapshots import snapshot
from harness.sweep.training.fold import Fit


def find_run(study: Study, name: str | None) -> StoredRun:
    """The run of that name; by default the winner."""
    runs = [run for run in study.runs() if run.record.status == "ok"]
    names = name_runs([run.record for run in study.runs()], swept_axes(study.requests))
    known = {names[run.record.id][0]: run for run in runs}
    if name is None:
        verdict = (read_summary(study.report_folder) or {}).get("verdict") or {}
        if verdict.get("reason") == "leakage" and verdict["winner"] is None:
            raise ConfigError(f"{study.name} has no winner: every candidate uses a feature that knows the label.")
        if (name := verdict.get("winner")) is None:
            raise ConfigError(f"{study.name} has no winner on file. Run `report {study.name}`, or pass run=.")
    if name not in known:
        raise ConfigError(f"{study.name} has no finished run named {name!r}. {suggest(str(name), known)}")
    return known[name]


def model_folder(run: StoredRun, fold: int | None = None) -> Path:
    """With one split, the model that was tested ships. After cross-validation, one trained on all queries does."""
    if run.record.kind != "trained":
        raise ConfigError(f"{run.record.name} was not trained here, so it has no model.")
    folds = len(run.record.rounds)
    if fold is not None and not 1 <= fold <= folds:
        raise ConfigError(f"fold={fold} does not exist: this run has folds 1 to {folds}.")
    return run.folder / "models" / ("final" if fold is None and folds > 1 else f"fold{fold or 1}")


def ship(study: Study, run: StoredRun, fold: int | None = None) -> Path:
    """The model's folder, after training the final model if it is not there yet."""
    folder, data = model_folder(run, fold), snapshot(study)
    leaks = data.schema.distrusted(parse(Config, study.config).data.trusted)
    if used := [leak for name, leak in leaks.items() if name in run.record.importance]:
        raise ConfigError(" ".join(describe_leaks(used)))
    if not folder.exists():
        config = parse(Config, run.record.config)  # its parameters are taken from the record, as they were used
        cell = resolve(replace(config, ranker=replace(config.ranker, params={})), data)
        cell = replace(cell, params=run.record.params)
        fit = Fit(cell, data, np.ones(len(data.query_ids), bool), None, available_cores())
        with staged(folder) as draft:
            for name, content in fit.run(int(np.median(run.record.rounds))).files().items():
                write_bytes(draft / name, content)
    return folder


def predict(scorer: Scorer, schema: Schema, path: str, config: DataConfig) -> pd.DataFrame:
    """`query`, `doc`, `score` and `rank` for each row of a file, in the file's order."""
    files, signature = list(locate(path)), scorer.signature
    if format_of(files[0]) == "letor":
        rows, features, names = read_letor(files, ignore_progress)
        if strange := [name for name in names if name not in schema.features]:
            raise DataError(
                f"{path} has the features {some(strange)}, but training had {some(schema.features)}. Number them alike."
            )
        absent = [name for name in signature.features if name[0] == "f" and name[1:].isdigit() and name not in names]
        frame = pd.DataFrame(features, columns=names, copy=False).assign(**dict.fromkeys(absent, 0.0))
    else:
        frame, origin = read_frames(files, replace(config, categorical=tuple(signature.categories)))
        ids = {
            role: name
            for role in ("query", "doc")
            if (name := getattr(config.columns, role)) and find(name, list(frame))
        }
        roles = assign_roles(list(frame), DataConfig(columns=Columns(**ids)), path, ("query", "doc"))
        rows = role_values(frame, origin, roles)
        for name in signature.features:
            if name not in signature.categories and (column := find(name, list(frame))):
                frame[column] = as_numbers(frame[column], origin, f"column {column!r}")
    rows["doc"] = rows["doc"] if "doc" in rows else number_docs(rows)
    return with_ranks(rows[["query", "doc"]].assign(score=scorer.score_frame(frame)))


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
