"""The tables beside the summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from harness.audits.evidence import Entry

_RENAMED = {"ties": "tied_queries"}  # `ties` is an axis


def mean_curve(entry: Entry) -> pd.DataFrame:
    """The mean over folds, for the rounds that all of them reached, thinned to about 40 points."""
    by_round = entry.stored.curves().groupby("round")
    curve = by_round[["metric", "loss"]].mean()[by_round.size() == len(entry.record.rounds)].reset_index()
    kept = np.unique(np.linspace(0, len(curve) - 1, 40).round().astype(int))
    return curve.iloc[kept].assign(run=entry.name)[["run", "round", "metric", "loss"]]


def with_bounds(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    bounds = [dict(zip(("low", "high"), row.get("interval") or (), strict=False)) for row in rows]
    return pd.DataFrame([row | ends for row, ends in zip(rows, bounds, strict=True)]).drop(
        columns="interval", errors="ignore"
    )


def run_table(summary: dict[str, Any]) -> pd.DataFrame:
    first, last = ("name", "kind", "status"), ("validation", "seed_spread", "meaning", "seconds", "error")
    rows = [
        {key: run[key] for key in first}
        | run["axes"]
        | run["metrics"]
        | {_RENAMED.get(key, key): value for key, value in (run.get("against_baseline") or {}).items()}
        | {key: run.get(key) for key in last}
        for run in summary["runs"]
    ]
    return with_bounds(rows).astype({"seed": "Int64"})  # as a float, a long seed would be rounded
