"""What the rankers have in common: the cache of binned data, and the checks on built-in losses."""

import atexit
import re
import threading
import time
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from harness.arrays import Array, spread
from harness.errors import UnsupportedError
from harness.objectives.bound import Bound
from harness.objectives.builtin import Builtin
from harness.objectives.objective import Objective

Value = TypeVar("Value")
_CACHED_VALUES = 150_000_000
_local = threading.local()  # a booster's data is not safe to share between the threads of a Dask worker
atexit.register(lambda: vars(_local).clear())  # while the libraries that must free it are still loaded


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


def builtin_loss(objective: Objective, library: str, losses: Collection[str], samplers: Collection[str]) -> str | None:
    """The name of the booster's own loss, if that is the objective and the booster can honour its policies."""
    if not isinstance(objective.loss, Builtin):
        return None
    loss, policies = objective.loss.loss, objective.policies
    if loss not in losses:
        raise UnsupportedError(f"{library} has no built-in loss for objective.loss={loss}.")
    fixed = {
        f"pairs={policies.pairs and policies.pairs.name}": not policies.pairs or policies.pairs.name in samplers,
        f"ties={policies.ties}": policies.ties == objective.loss.axes().get("ties"),
        "weighting=query": policies.weighting != "query",
        f"unjudged={objective.unjudged.name}": loss == "regression"
        or objective.unjudged.name in ("exclude", "negative"),
        "a gain of your own": loss != "xendcg" or policies.gain == "exponential",
    }
    for choice, honoured in fixed.items():
        if not honoured:
            raise UnsupportedError(f"{library}'s own {loss} loss cannot honour {choice}; our losses can.")
    return loss


def samples(params: dict[str, Any], names: str) -> bool:
    """Whether any parameter that this pattern finds is switched on, or is a share of the rows or the features."""
    values = (value for name, value in params.items() if re.search(names, name))
    return any(value is True or value not in (0, 1, None, "bagging") for value in values)


def row_weights(bound: Bound) -> Array | None:
    """For a built-in loss: a weight a row, with a mean of 1 over the queries; None if all are alike."""
    rows = bound.rows
    weights = spread(rows.query_weights / rows.query_weights.mean(), rows.lists.offsets) * rows.lists.weights
    return None if abs(weights - 1).max() < 1e-12 else weights
