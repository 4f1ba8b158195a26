"""A trained model with all that it needs to score new rows. Loading one runs no pickled code."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from harness.arrays import Array
from harness.errors import DataError, some
from harness.files import bytes_digest, read_versioned
from harness.io.cells import as_name
from harness.io.column_names import find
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
