"""What a ranker trains on, and the cache of its binned form."""

import atexit
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from harness.arrays import Array, spread
from harness.objectives.objective import Bound

Value = TypeVar("Value")
LARGE_VALUES, _BATCH_VALUES = 30_000_000, 4_000_000
_CACHED_VALUES = 150_000_000
_local = threading.local()  # a booster's data is not safe to share between the threads of a Dask worker


atexit.register(lambda: vars(_local).clear())  # while the libraries that must free it are still loaded


@dataclass(frozen=True)
class FeatureRows:
    """Rows of features. Equal keys mean equal rows, so that they are binned only once."""

    key: str
    take: Callable[[slice | Array], Array]  # some of the rows
    names: tuple[str, ...]
    categorical: tuple[int, ...]
    rows: int

    @property
    def is_large(self) -> bool:
        """Then it is read a batch at a time, and never copied whole."""
        return self.rows * len(self.names) > LARGE_VALUES

    @property
    def batch_rows(self) -> int:
        return _BATCH_VALUES // len(self.names) + 1

    def whole(self) -> Array:
        return self.take(slice(None))

    def batches(self) -> Iterator[Array]:
        return (self.take(slice(start, start + self.batch_rows)) for start in range(0, self.rows, self.batch_rows))


@dataclass(frozen=True)
class Problem:
    train: FeatureRows
    valid: FeatureRows | None
    bound: Bound  # to exactly the rows of `train`
    builtin: bool  # the booster computes the loss itself
    start: float  # added to every score that the loss sees
    params: dict[str, Any]
    threads: int


def remembered(key: object, size: int, build: Callable[[], Value]) -> Value:
    """`build()`, or its earlier result. The least recently used go first, so memory ignores the cell count."""
    cache: dict[object, tuple[int, Any]] = vars(_local).setdefault("cache", {})
    if key not in cache:
        while cache and size + sum(held for held, _ in cache.values()) > max(_CACHED_VALUES, size):
            del cache[next(iter(cache))]
        started = time.process_time()
        cache[key] = size + 100_000, build()
        _local.seconds = seconds_building() + time.process_time() - started
    cache[key] = cache.pop(key)
    value: Value = cache[key][1]
    return value


def seconds_building() -> float:
    """The processor time that this thread has spent on what it remembers."""
    return float(getattr(_local, "seconds", 0.0))


def row_weights(bound: Bound) -> Array | None:
    """For a built-in loss: a weight a row, with a mean of 1 over the queries; None if all are alike."""
    rows = bound.rows
    weights = spread(rows.query_weights / rows.query_weights.mean(), rows.lists.offsets) * rows.lists.weights
    return None if abs(weights - 1).max() < 1e-12 else weights
