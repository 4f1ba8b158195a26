"""Slow starts, made on another thread or core before they are needed."""

import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from harness.config import Config, DataConfig, Simulator, TrackingConfig
from harness.objectives.objective import Objective
from harness.records.run import Run, RunRecord
from harness.review.summary import review
from harness.study.loader import load
from harness.tracking import open_mlflow


class WarmUp(threading.Thread):
    """Loads MLflow and opens its store while the cells train. Any error comes again when it is needed."""

    def __init__(self, tracking: Callable[[], TrackingConfig]) -> None:
        super().__init__(daemon=True)
        self._tracking = tracking
        self.start()

    def run(self) -> None:
        with suppress(Exception):
            open_mlflow(self._tracking())


def finish_warm_up() -> None:
    for thread in threading.enumerate():
        if isinstance(thread, WarmUp):
            thread.join()


def rehearse() -> None:
    """After an install, this compiles the kernels of training and of the review, while the data is being read."""
    config, labels, scores = Config(), np.array([0.0, 1.0]), np.zeros(2, np.float32)
    bound = Objective.of(config, None).fitted(labels).bind(labels, [0, 0])
    bound(scores, None)
    bound.loss(scores)
    data = load(DataConfig(simulator=Simulator(queries=20)))
    runs = [
        Run(RunRecord(name, "imported", "", name), np.arange(len(data)), column.astype(float))
        for name, column in zip("ab", data.features.T, strict=False)
    ]
    review(data, runs, config)
