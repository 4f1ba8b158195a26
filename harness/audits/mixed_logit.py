"""Logistic regression with a random intercept for each query."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from harness.arrays import Array

_SPREADS = (0.1, 4.0)  # bounds on the deviation of the intercepts


@dataclass(frozen=True)
class MixedLogit:
    slopes: Array
    covariance: Array
    intercepts: Array


def fit_mixed_logit(inputs: Array, outcomes: Array, queries: Array, query_count: int, prior: Array) -> MixedLogit:
    """Newton's method on the penalised likelihood; `prior` is the deviation of each slope.

    The intercepts are eliminated from each solve, and their spread is estimated along the way.
    """
    slopes, intercepts, spread, precision = np.zeros(len(prior)), np.zeros(query_count), 1.0, prior**-2.0
    for _ in range(50):
        chance = expit(inputs @ slopes + intercepts[queries])
        surprise, weighted = outcomes - chance, inputs * (chance * (1 - chance))[:, None]
        own = np.bincount(queries, chance * (1 - chance), query_count) + spread**-2
        cross = np.array([np.bincount(queries, column, query_count) for column in weighted.T])
        pull = np.bincount(queries, surprise, query_count) - intercepts / spread**2
        curvature = inputs.T @ weighted + np.diag(precision) - (cross / own) @ cross.T
        step = np.linalg.solve(curvature, surprise @ inputs - precision * slopes - cross @ (pull / own))
        moves = (pull - step @ cross) / own
        largest = max(np.abs(step).max(), np.abs(moves).max())
        slopes, intercepts = slopes + step / max(largest, 1), intercepts + moves / max(largest, 1)
        informed = np.sum(1 - 1 / (own * spread**2))
        spread = float(np.clip(np.sqrt((intercepts @ intercepts + 1) / (informed + 1)), *_SPREADS))
        if largest < 3e-3:
            break
    return MixedLogit(slopes, np.linalg.inv(curvature), intercepts)
