"""`summary.json` and the tables beside it: all that a report may show."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harness.files import json_bytes, read_versioned

FORMAT = 1
SUMMARY = "summary.json"
TABLES = ("runs", "effects", "segments", "queries", "curves", "to_judge")
_FORMULA = re.compile(r"[=+@\t\r]|-(?!\d+$)")


class Review(NamedTuple):
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]  # by file name, less `.csv`

    def files(self) -> dict[str, bytes | None]:
        """By name. None stands for a table that this review lacks, and an earlier one may have had."""
        sheets = {
            f"{name}.csv": as_sheet(self.tables[name]).encode() if name in self.tables else None for name in TABLES
        }
        return sheets | {SUMMARY: json_bytes(self.summary)}


def view_key(metric: object, view: str) -> str:
    """The name of a run's figure under a view of the unjudged documents."""
    return str(metric) if view == "plain" else f"{metric}:{view}"


def read_summary(folder: Path) -> dict[str, Any] | None:
    path = folder / SUMMARY
    return read_versioned(path, FORMAT) if path.is_file() else None


def as_json(value: Any) -> Any:
    """Plain values, with null for a number that is not finite."""
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [as_json(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_sheet(table: pd.DataFrame) -> str:
    """CSV for people: text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def defuse(cell: Any) -> Any:
        cell = json.dumps(cell) if isinstance(cell, list | dict) else cell
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    text = {name: table[name].map(defuse) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    return str(table.assign(**text).to_csv(index=False, float_format="%.6g", lineterminator="\n"))
