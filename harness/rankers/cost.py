"""What a model costs to serve."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from harness.arrays import Array
from harness.rankers.protocol import Predictor

_DOCUMENTS, _TRIES = 1000, 3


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
