"""The record of one run: a folder that appears whole or not at all."""

import shutil
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from harness.arrays import Array
from harness.errors import ConfigError
from harness.files import read_versioned, staged, write_bytes, write_json
from harness.records import migrations

FORMAT = 1
_BLOCK_ROWS = 500_000
_LIBRARIES = ("ltr-harness", "lightgbm", "xgboost", "xgboost-cpu", "numpy", "numba")


@cache
def library_versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _LIBRARIES}
    found["xgboost"] = found.pop("xgboost-cpu") or found["xgboost"]  # two builds of one library
    return {"python": python_version()} | {name: package.version for name, package in found.items() if package}


class RunName(NamedTuple):
    run: str
    configuration: str  # without the seed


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
    own_seconds: float | None = None  # of processor time, without the binning and compiling that later runs are spared
    family: str | None = None
    meaning: str = "order"
    refit: bool = False
    validation: float | None = None  # the deciding metric on condensed lists, before any refit
    validation_loss: float | None = None
    rounds: list[int] = field(default_factory=list)  # by fold
    best_metric_rounds: list[int] = field(default_factory=list)
    best_loss_rounds: list[int] = field(default_factory=list)
    census: dict[str, Any] = field(default_factory=dict)
    cost: dict[str, float] | None = None  # of serving its model
    importance: dict[str, float] = field(default_factory=dict)

    @property
    def is_incumbent(self) -> bool:
        """An imported run is not, whatever its file is called."""
        return self.kind == "baseline" and self.name == "incumbent"

    @property
    def features(self) -> tuple[str, ...]:
        """Those that it was trained on."""
        return tuple(self.importance)


@dataclass(frozen=True, eq=False)
class Trace:
    """What training left behind, from before any refit. Test scores are aligned with the run's own."""

    valid_rows: Array
    valid_score: Array
    at_best_metric: Array  # the test scores at the round with the best validation metric
    at_best_loss: Array
    at_half: Array
    loss_queries: Array  # the test queries
    loss_change: Array  # theirs, over the second half of training
    gradient_shares: Array  # of the first fold's training queries
    training_sizes: Array
    curves: pd.DataFrame  # fold, round, metric, loss
    gradient_by_rank: Array  # shares


@dataclass(frozen=True, eq=False)
class Run:
    """What a review takes, whether it was trained here, read from a TREC file or a column of scores."""

    record: RunRecord
    rows: Array = field(default_factory=lambda: np.empty(0, int))  # the data's row of each score
    scores: Array = field(default_factory=lambda: np.empty(0))
    trace: Trace | None = None
    models: dict[str, bytes] = field(default_factory=dict)  # files by name, on their way to being stored

    def save(self, folder: Path, ids: pd.DataFrame) -> "StoredRun":
        """`ids` has the `query` and `doc` of each of the data's rows."""
        if (earlier := StoredRun.find(folder)) and earlier.record.status == "failed":
            shutil.rmtree(folder)
        with staged(folder) as draft:
            draft.mkdir()
            if self.record.status == "ok":
                self._write_scores(draft / "scores.parquet", ids)
                arrays = dict(vars(self.trace)) if self.trace else {}
                if self.trace:
                    arrays.pop("curves").to_parquet(draft / "curves.parquet", index=False)
                np.savez(draft / "arrays.npz", rows=self.rows, **arrays)
            for name, content in self.models.items():
                write_bytes(draft / "models" / name, content)
            write_json(draft / "record.json", {"format": FORMAT, **vars(self.record)})
        return StoredRun(self.record, folder)

    def _write_scores(self, file: Path, ids: pd.DataFrame) -> None:
        """In blocks, as a deep run's ids are large."""
        every = pa.Table.from_pandas(ids, preserve_index=False).replace_schema_metadata().combine_chunks()
        schema = every.schema.append(pa.field("score", pa.from_numpy_dtype(self.scores.dtype)))
        with pq.ParquetWriter(file, schema, use_dictionary=["query"], write_statistics=False) as writer:
            for start in range(0, len(self.rows), _BLOCK_ROWS):
                block = slice(start, start + _BLOCK_ROWS)
                scores = pa.array(self.scores[block], from_pandas=True)
                writer.write_table(every.take(self.rows[block]).append_column("score", scores))


@dataclass(frozen=True)
class StoredRun:
    record: RunRecord
    folder: Path

    @classmethod
    def find(cls, folder: Path) -> "StoredRun | None":
        if not (folder / "record.json").is_file():
            return None
        return cls(RunRecord(**read_versioned(folder / "record.json", FORMAT)[1]), folder)

    @property
    def scores_path(self) -> Path:
        return self.folder / "scores.parquet"

    def model_folder(self, fold: int | None = None) -> Path:
        """With one split, the model that was tested ships. After cross-validation, one trained on all queries does."""
        if self.record.kind != "trained":
            raise ConfigError(f"{self.record.name} was not trained here, so it has no model.")
        folds = len(self.record.rounds)
        if fold is not None and not 1 <= fold <= folds:
            raise ConfigError(f"fold={fold} does not exist: this run has folds 1 to {folds}.")
        return self.folder / "models" / ("final" if fold is None and folds > 1 else f"fold{fold or 1}")

    def load(self) -> Run:
        """Without its models."""
        if self.record.status != "ok":
            return Run(self.record)
        with np.load(self.folder / "arrays.npz") as stored:
            arrays = dict(stored)
        rows, scores = arrays.pop("rows"), np.array(pd.read_parquet(self.scores_path, columns=["score"])["score"])
        if not arrays:
            return Run(self.record, rows, scores)
        curves = pd.read_parquet(self.folder / "curves.parquet")
        return Run(self.record, rows, scores, Trace(**migrations.trace(arrays), curves=curves))
