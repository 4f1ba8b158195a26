"""Scores rows inside a logged MLflow model. This file is copied there, so it imports nothing of this package."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_LARGEST, _MAX_DEVIATIONS = np.finfo(np.float32).max, 1e3


class Loaded:
    def __init__(self, folder: Path) -> None:
        self._signature = json.loads((folder / "signature.json").read_text(encoding="utf-8"))
        self._library = self._signature["ranker"]
        content = next(folder.glob(f"{self._library}.*")).read_bytes()
        if self._library == "lightgbm":
            self._model = __import__("lightgbm").Booster(model_str=content.decode())
        elif self._library == "xgboost":
            self._model = __import__("xgboost").Booster(model_file=bytearray(content))
        else:
            self._model = {key: np.array(values) for key, values in json.loads(content).items()}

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

    def _margins(self, features: Any) -> Any:
        model = self._model
        if self._library == "lightgbm":
            return model.predict(features, raw_score=True)
        if self._library == "xgboost":
            return model.inplace_predict(features, predict_type="margin")
        values = np.where(
            model["codes"] < 0, features[:, model["columns"]], features[:, model["columns"]] == model["codes"]
        )
        terms = np.nan_to_num(((values - model["means"]) / model["deviations"]).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS))
        return terms @ model["weights"][:-1] + model["weights"][-1]


def _load_pyfunc(path: str) -> Loaded:
    """MLflow calls this by name."""
    return Loaded(Path(path))
