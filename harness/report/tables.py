"""The tables beside the summary."""

import json
import re
from collections.abc import Collection
from dataclasses import fields
from typing import Any

import pandas as pd

from harness.errors import ConfigError
from harness.io.delimited import as_csv
from harness.records.comparisons import Comparison, Effect
from harness.records.summary import AgainstBaseline, Segment, Summary
from harness.report import leaderboard

TABLES = ("runs", "effects", "segments", "queries", "curves", "to_judge")
_FORMULA = re.compile(r"[\t\r]|\s*([=+@]|-(?!\d+\Z))")


def sheets(summary: Summary) -> dict[str, bytes | None]:
    """CSV files by name. None stands for a table that this review lacks, and an earlier one may have had."""
    found = tables(summary)
    return {f"{name}.csv": as_sheet(found[name]).encode() if name in found else None for name in TABLES}


def tables(summary: Summary) -> dict[str, pd.DataFrame]:
    long = summary.tables
    found = (runs(summary), effects(summary), segments(summary), long.by_query, long.curves, long.to_judge)
    return {name: table for name, table in zip(TABLES, found, strict=True) if table is not None and len(table)}


def runs(summary: Summary) -> pd.DataFrame:
    """In the leaderboard's order, with the deciding figure as the first number."""
    places = {row.name: place for place, row in enumerate(leaderboard.rows(summary))}
    rows, key = [], summary.deciding_key
    for run in sorted(
        summary.runs, key=lambda run: (places.get(run.configuration, len(places)), run is not summary.winner)
    ):
        lead = run.against_baseline or AgainstBaseline()
        rows.append(
            {
                "name": run.name,
                "kind": run.kind,
                "status": run.status,
                key: run.metrics.get(key),
                **run.axes,
                **run.metrics,
                **_flat(lead),
            }
            | {"wins": lead.wins, "tied_queries": lead.ties, "losses": lead.losses}
            | {name: getattr(run, name) for name in ("validation", "seed_spread", "meaning", "seconds", "error")}
            | {"gradient_below_cutoff": run.gradient_below_cutoff}
        )
    return pd.DataFrame(rows).astype({"seed": "Int64"})  # as a float, a long seed would be rounded


def effects(summary: Summary) -> pd.DataFrame:
    return _comparisons(summary.effects, Effect)


def segments(summary: Summary) -> pd.DataFrame:
    return _comparisons(summary.segments, Segment)


def as_sheet(table: pd.DataFrame, verbatim: Collection[str] = ()) -> str:
    """CSV for people: text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def defuse(cell: Any) -> Any:
        cell = json.dumps(cell) if isinstance(cell, list | dict) else cell
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    text = {
        name: table[name].map(defuse)
        for name in table
        if name not in verbatim and not pd.api.types.is_numeric_dtype(table[name])
    }
    return as_csv(table.assign(**text).rename(columns=defuse), float_format="%.6g")


def pairs_as_text(pairs: pd.DataFrame, ending: str) -> str:
    """Ids are exactly as they came, as the labels will be joined on them."""
    if ending.lower() == ".jsonl":
        return str(pairs.to_json(orient="records", lines=True, force_ascii=False))
    if ending.lower() == ".csv":
        return as_sheet(pairs, verbatim=("query", "doc"))
    raise ConfigError("out= must end in .jsonl or .csv.")


def _comparisons(rows: tuple[Comparison, ...], kind: type[Comparison]) -> pd.DataFrame:
    own = [field.name for field in fields(kind)][len(fields(Comparison)) :]
    columns = [*own, *_flat(Comparison())]
    return pd.DataFrame([{name: getattr(row, name) for name in own} | _flat(row) for row in rows], columns=columns)


def _flat(comparison: Comparison) -> dict[str, float | None]:
    low, high = comparison.interval
    return {"difference": comparison.difference, "low": low, "high": high, "p_value": comparison.p_value}
