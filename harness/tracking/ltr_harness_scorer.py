"""Scores rows inside a logged MLflow model. This file is copied there, so it imports nothing of this package.

The copy ends with its ranker's `load_alone`, and the function that MLflow calls.
"""

from __future__ import annotations  # that function's types are not imported here

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_LARGEST = np.finfo(np.float32).max


class Loaded:
    def __init__(self, folder: Path, load: Callable[[bytes], Callable[[Any], Any]]) -> None:
        self._signature = json.loads((folder / "signature.json").read_text(encoding="utf-8"))
        self._margins = load(next(folder.glob(f"{self._signature['ranker']}.*")).read_bytes())

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        features = np.column_stack([self._column(model_input, name) for name in self._signature["features"]])
        margins = self._margins(features.astype(np.float32)).astype(float) + self._signature["start"]
        return (1 + np.tanh(margins / 2)) / 2 if self._signature["meaning"] == "probability" else margins

    def _column(self, frame: pd.DataFrame, name: str) -> Any:
        """A category that training never saw is missing."""
        if name not in self._signature["categories"]:
            return frame[name].astype(float).clip(-_LARGEST, _LARGEST)
        text = frame[name].astype("string").str.strip().str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
        codes = pd.Index(self._signature["categories"][name]).get_indexer(text)
        return np.where(codes < 0, np.nan, codes)
