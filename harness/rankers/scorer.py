"""A trained model with all that it needs to score new rows, and what that costs. Loading one runs no pickled code."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from harness.arrays import Array, totals
from harness.errors import DataError, some
from harness.files import bytes_digest, read_versioned
from harness.io.cells import as_name
from harness.io.column_names import find
from harness.rankers import ranker_named
from harness.rankers.protocol import Model, Predictor

_CHANCE = 1e-6
_RAREST = 0.05  # a value may be missing in a request although it never was in training

FORMAT = 1

_DOCUMENTS, _TRIES = 1000, 3


def _longest_run(share: float) -> int:
    return int(np.log(_CHANCE) / np.log(min(share, 1 - _CHANCE))) if share else 0


FEW_ROWS = _longest_run(_RAREST)


def plausible_gap(missing: Array, offsets: Array) -> int:
    """How many rows may all lack a feature before that is a fault in the input, by where training lacked it.

    Some are missing row by row, and some for a whole query at once.
    """
    sizes = np.diff(offsets)
    empty = totals(missing.astype(float), offsets) == sizes
    by_query = max(_longest_run(empty.mean()), 1) * sizes[empty].max(initial=0)
    return max(FEW_ROWS, _longest_run(missing.mean()), int(by_query))


@dataclass(frozen=True)
class Signature:
    ranker: str
    features: list[str]
    categories: dict[str, list[str]]
    start: float  # added to the native model's output
    meaning: str  # for "probability", a sigmoid follows
    gaps: dict[str, int] = field(default_factory=dict)  # how many rows may all lack a feature, where that is usual

    def encode(self, frame: pd.DataFrame) -> Array:
        """Features are matched by name. A category that training never saw is missing."""
        columns = _match(self.features, list(frame))
        features, largest = np.empty((len(frame), len(columns)), np.float32), np.finfo(np.float32).max
        for place, (name, column) in enumerate(columns.items()):
            if name in self.categories:
                values = as_name(frame[column])
                codes = pd.Index(self.categories[name]).get_indexer(values)
                if values.count() >= 20 and (codes < 0).all():
                    raise DataError(
                        f"No value in column {column!r} is a known category: {some(self.categories[name])}."
                    )
                features[:, place] = np.where(codes < 0, np.nan, codes)
            else:
                features[:, place] = values = frame[column].astype(float).clip(-largest, largest)
            if len(frame) > self.gaps.get(name, FEW_ROWS) and not values.count():
                raise DataError(
                    f"Column {column!r} is empty in all {len(frame):,} rows, unlike in training. Fill it, or train "
                    f"without it: data.features=[-{name}]."
                )
        return features


@dataclass(frozen=True)
class Scorer:
    signature: Signature
    model: Model

    def score(self, features: Array) -> Array:
        return self.link(self.model.predict(features) + self.signature.start)

    def link(self, margins: Array) -> Array:
        return np.asarray(expit(margins)) if self.signature.meaning == "probability" else margins

    def score_frame(self, frame: pd.DataFrame) -> Array:
        return self.score(self.signature.encode(frame))

    def files(self) -> dict[str, bytes]:
        content = self.model.dump()
        described = {"format": FORMAT, **asdict(self.signature), "digest": bytes_digest(content)}
        return {"signature.json": json.dumps(described, indent=1).encode(), _native_name(self.signature): content}

    @classmethod
    def open(cls, folder: Path) -> "Scorer":
        stored = read_versioned(folder / "signature.json", FORMAT)[1]
        digest, signature = stored.pop("digest", None), Signature(**stored)
        path, ranker = folder / _native_name(signature), ranker_named(signature.ranker)
        with suppress(OSError, ValueError, LookupError):
            if digest is None:  # earlier releases kept none
                return cls(signature, ranker.load_outside(path.read_bytes())[0])
            if digest == bytes_digest(content := path.read_bytes()):
                return cls(signature, ranker.load(content))
        raise DataError(f"{path} is missing or damaged. Restore it, or delete its run's folder and sweep again.")


def _match(features: list[str], columns: list[str]) -> dict[str, str]:
    """Each feature's column: the one of its exact name, or else the only one that is spelled like it."""
    spare = [column for column in columns if isinstance(column, str) and column not in features]
    matched: dict[str, str] = {}
    for name in features:
        found = [name] * columns.count(name) or [column for column in spare if find(name, [column])]
        if len(found) > 1:
            raise DataError(f"The columns {some(map(repr, found))} could each be the feature {name!r}. Keep one.")
        if found and found[0] in matched.values():
            raise DataError(f"Column {found[0]!r} could be {name!r} or another feature. Name it as in training.")
        if found:
            matched[name] = found[0]
    if absent := [name for name in features if name not in matched]:
        raise DataError(f"The model needs the features {some(absent, 10)}, which the input lacks.")
    return matched


def _native_name(signature: Signature) -> str:
    return signature.ranker + ranker_named(signature.ranker).SUFFIX


def serving_cost(model: Predictor, features: Array) -> dict[str, float]:
    """Its trees, the size of its file, and the time to score a thousand rows like these on one thread."""
    rows, times = np.resize(features[:_DOCUMENTS], (_DOCUMENTS, features.shape[1])), []
    alone = model.on_one_thread()
    with threadpool_limits(1):
        for _ in range(_TRIES):
            started = time.perf_counter()
            alone.predict(rows)
            times.append(time.perf_counter() - started)
    return {"trees": model.trees, "bytes": len(model.dump()), "milliseconds": 1000 * min(times)}
