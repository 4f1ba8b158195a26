"""A trained model with all that it needs to score new rows. Loading one runs no pickled code."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from harness.arrays import Array
from harness.data.columns import find
from harness.data.formats.values import as_name
from harness.errors import DataError, some
from harness.files import read_versioned
from harness.rankers import ranker_named
from harness.rankers.gaps import FEW_ROWS
from harness.rankers.protocol import Model

FORMAT = 1


@dataclass(frozen=True)
class Signature:
    ranker: str
    features: list[str]
    categories: dict[str, list[str]]
    start: float  # added to the native model's output
    meaning: str  # for "probability", a sigmoid follows
    gaps: dict[str, int] = field(default_factory=dict)  # how many rows may all lack a feature, where that is usual


@dataclass(frozen=True)
class Scorer:
    signature: Signature
    model: Model

    def score(self, features: Array) -> Array:
        return self.link(self.model.predict(features) + self.signature.start)

    def link(self, margins: Array) -> Array:
        return np.asarray(expit(margins)) if self.signature.meaning == "probability" else margins

    def score_frame(self, frame: pd.DataFrame) -> Array:
        return self.score(self.encode(frame))

    def encode(self, frame: pd.DataFrame) -> Array:
        """Features are matched by name. A category that training never saw is missing."""
        columns = _match(self.signature.features, list(frame))
        features, largest = np.empty((len(frame), len(columns)), np.float32), np.finfo(np.float32).max
        for place, (name, column) in enumerate(columns.items()):
            if name in self.signature.categories:
                values = as_name(frame[column])
                codes = pd.Index(self.signature.categories[name]).get_indexer(values)
                if values.count() >= 20 and (codes < 0).all():
                    raise DataError(
                        f"No value in column {column!r} is a known category: {some(self.signature.categories[name])}."
                    )
                features[:, place] = np.where(codes < 0, np.nan, codes)
            else:
                features[:, place] = values = frame[column].astype(float).clip(-largest, largest)
            if len(frame) > self.signature.gaps.get(name, FEW_ROWS) and not values.count():
                raise DataError(
                    f"Column {column!r} is empty in all {len(frame):,} rows, unlike in training. Fill it, or train "
                    f"without it: data.features=[-{name}]."
                )
        return features

    def files(self) -> dict[str, bytes]:
        described = json.dumps({"format": FORMAT, **asdict(self.signature)}, indent=1).encode()
        return {"signature.json": described, _native_name(self.signature): self.model.dump()}

    @classmethod
    def open(cls, folder: Path) -> "Scorer":
        signature = Signature(**read_versioned(folder / "signature.json", FORMAT)[1])
        return cls(signature, ranker_named(signature.ranker).load((folder / _native_name(signature)).read_bytes()))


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
