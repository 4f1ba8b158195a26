"""The record of one run: a folder that appears whole or not at all."""

import shutil
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any, Literal

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.data.ranking_data import RankingData
from harness.files import read_versioned, staged, write_bytes, write_json

FORMAT = 1
_LIBRARIES = ("ltr-harness", "lightgbm", "xgboost", "xgboost-cpu", "numpy", "numba")


@cache
def library_versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _LIBRARIES}
    found["xgboost"] = found.pop("xgboost-cpu") or found["xgboost"]  # two builds of one library
    return {"python": python_version()} | {name: package.version for name, package in found.items() if package}


@dataclass(frozen=True)
class RunRecord:
    id: str
    kind: Literal["trained", "baseline", "imported"]
    data: str  # the snapshot's fingerprint
    name: str | None = None  # a trained run is named by how it differs from the others
    status: Literal["ok", "failed"] = "ok"
    error: str | None = None
    traceback: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # the resolved choices; None is "not applicable"
    config: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)  # as the library got them
    versions: dict[str, str] = field(default_factory=library_versions)
    seconds: float = 0.0
    family: str | None = None
    meaning: str = "order"
    refit: bool = False
    validation: float | None = None  # the deciding metric on condensed lists, before any refit
    validation_loss: float | None = None
    rounds: list[int] = field(default_factory=list)  # by fold
    best_metric_rounds: list[int] = field(default_factory=list)
    best_loss_rounds: list[int] = field(default_factory=list)
    census: dict[str, Any] = field(default_factory=dict)
    importance: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class RunOutput:
    """A run before it is stored.

    `arrays` has `rows` (the snapshot's row of each score) and `score`. A trained run adds, from before any
    refit, its validation scores, and its test scores and losses at other rounds: see docs/formats.md.
    """

    record: RunRecord
    arrays: dict[str, Array] = field(default_factory=dict)
    curves: pd.DataFrame | None = None  # fold, round, metric, loss
    models: dict[str, bytes] = field(default_factory=dict)

    def save(self, folder: Path, data: RankingData) -> "StoredRun":
        if (earlier := StoredRun.find(folder)) and earlier.record.status == "failed":
            shutil.rmtree(folder)
        with staged(folder) as draft:
            draft.mkdir()
            if self.arrays:
                arrays: dict[str, Any] = dict(self.arrays)
                scores = data.rows[["query", "doc"]].iloc[arrays["rows"]].assign(score=arrays.pop("score"))
                scores.to_parquet(draft / "scores.parquet", index=False)
                np.savez(draft / "arrays.npz", **arrays)
            if self.curves is not None:
                self.curves.to_parquet(draft / "curves.parquet", index=False)
            for name, content in self.models.items():
                write_bytes(draft / "models" / name, content)
            write_json(draft / "record.json", {"format": FORMAT, **vars(self.record)})
        return StoredRun(self.record, folder)


@dataclass(frozen=True)
class StoredRun:
    record: RunRecord
    folder: Path

    @classmethod
    def find(cls, folder: Path) -> "StoredRun | None":
        if not (folder / "record.json").is_file():
            return None
        return cls(RunRecord(**read_versioned(folder / "record.json", FORMAT)), folder)

    @property
    def scores_path(self) -> Path:
        return self.folder / "scores.parquet"

    def array(self, name: str) -> Array:
        if name == "score":
            return np.array(pd.read_parquet(self.scores_path, columns=["score"])["score"])
        with np.load(self.folder / "arrays.npz") as arrays:
            return np.asarray(arrays[name])

    def curves(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "curves.parquet")
