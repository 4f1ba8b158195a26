"""`summary.json` and the tables beside it: all that a report may show."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harness.files import file_digest, read_versioned, write_json, write_text

FORMAT = 1
_TABLES = ("runs", "effects", "segments", "queries", "curves", "to_judge")
_FORMULA = re.compile(r"[=+@\t\r]|-(?!\d+$)")


class Review(NamedTuple):
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]  # by file name, less `.csv`

    def save(self, folder: Path) -> None:
        _keep_filled_list(folder)
        for name in _TABLES:
            if name in self.tables:
                write_text(folder / f"{name}.csv", as_csv(self.tables[name]))
            else:
                (folder / f"{name}.csv").unlink(missing_ok=True)
        if self.summary["to_judge"]:
            self.summary["to_judge"]["digest"] = file_digest(folder / "to_judge.csv")
        write_json(folder / "summary.json", self.summary)


def _keep_filled_list(folder: Path) -> None:
    """An assessor may be working in the list itself. What they typed must outlive the next list."""
    listed, written = folder / "to_judge.csv", (read_summary(folder) or {}).get("to_judge") or {}
    if listed.is_file() and (content := file_digest(listed)) != written.get("digest"):
        listed.replace(folder / f"to_judge.edited-{content[:6]}.csv")


def view_key(metric: object, view: str) -> str:
    """The name of a run's figure under a view of the unjudged documents."""
    return str(metric) if view == "plain" else f"{metric}:{view}"


def read_summary(folder: Path) -> dict[str, Any] | None:
    path = folder / "summary.json"
    return read_versioned(path, FORMAT) if path.is_file() else None


def as_json(value: Any) -> Any:
    """Plain values, with null for a number that is not finite."""
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [as_json(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_csv(table: pd.DataFrame, digits: str | None = "%.6g", separator: str = ",") -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def defuse(cell: Any) -> Any:
        cell = json.dumps(cell) if isinstance(cell, list | dict) else cell
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    text = {name: table[name].map(defuse) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    return str(table.assign(**text).to_csv(index=False, float_format=digits, sep=separator, lineterminator="\n"))
