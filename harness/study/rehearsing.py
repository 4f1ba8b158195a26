"""After an install, the kernels of training and of the review compile on another core while the data is being read."""

import numpy as np

from harness.config import Config, DataConfig, Simulator
from harness.data.judgments import Judgments
from harness.data.loading import load
from harness.objectives.objective import Objective
from harness.records.run import Run, RunRecord
from harness.review.summary import review


def rehearse() -> None:
    config, labels, scores = Config(), np.array([0.0, 1.0]), np.zeros(2, np.float32)
    bound = Objective.of(config, None).fitted(labels).bind(labels, [0, 0])
    bound(scores, None)
    bound.loss(scores)
    data = load(DataConfig(simulator=Simulator(queries=20)))
    runs = [
        Run(RunRecord(name, "imported", "", name), np.arange(len(data)), column.astype(float))
        for name, column in zip("ab", data.features.T, strict=False)
    ]
    review(data, runs, config, Judgments())
