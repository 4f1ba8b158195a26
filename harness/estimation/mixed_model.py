"""Regression with a random intercept for each query, by penalised likelihood (Breslow and Clayton, 1993)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from harness.arrays import Array

_SPREADS = (0.1, 4.0)  # bounds on the intercepts' deviation: from queries all alike to odds that differ 50-fold
_MAX_STEPS = 50
_CONVERGED = 3e-3  # a step in log-odds that moves no probability by more than 0.001


@dataclass(frozen=True)
class MixedFit:
    slopes: Array
    covariance: Array
    intercepts: Array


def fit_mixed_logit(
    inputs: Array,
    outcomes: Array,
    queries: Array,
    query_count: int,
    prior: Array,
    expected: Array | None = None,
    weights: Array | float = 1.0,
) -> MixedFit:
    """`expected` is the mean of each slope's prior; by default 0."""
    expected = np.zeros(len(prior)) if expected is None else expected
    offset = inputs @ expected

    def score_and_information(logits: Array) -> tuple[Array, Array]:
        chance = expit(logits + offset)
        return weights * (outcomes - chance), weights * chance * (1 - chance)

    fit = fit_mixed(inputs, score_and_information, queries, query_count, prior)
    return replace(fit, slopes=fit.slopes + expected)


def fit_mixed(
    inputs: Array, likelihood: Callable[[Array], tuple[Array, Array]], queries: Array, query_count: int, prior: Array
) -> MixedFit:
    """Newton's method. `likelihood` gives each row's score and information at its linear predictor, and
    `prior` is the deviation of each slope's normal prior.

    The intercepts are eliminated from each solve by a Schur complement, and their spread is estimated along the way.
    """
    slopes, intercepts, spread, precision = np.zeros(len(prior)), np.zeros(query_count), 1.0, prior**-2.0
    for _ in range(_MAX_STEPS):
        residual, variance = likelihood(inputs @ slopes + intercepts[queries])
        weighted = inputs * variance[:, None]

        intercept_hessian = np.bincount(queries, variance, query_count) + spread**-2
        intercept_gradient = np.bincount(queries, residual, query_count) - intercepts / spread**2
        cross_hessian = np.array([np.bincount(queries, column, query_count) for column in weighted.T])
        hessian = inputs.T @ weighted + np.diag(precision) - (cross_hessian / intercept_hessian) @ cross_hessian.T
        gradient = residual @ inputs - precision * slopes - cross_hessian @ (intercept_gradient / intercept_hessian)

        slope_step = np.linalg.solve(hessian, gradient)
        intercept_step = (intercept_gradient - slope_step @ cross_hessian) / intercept_hessian
        largest = max(np.abs(slope_step).max(), np.abs(intercept_step).max())
        damping = max(largest, 1)  # a longer step in log-odds may overshoot
        slopes, intercepts = slopes + slope_step / damping, intercepts + intercept_step / damping

        # The intercepts' sum of squares over their degrees of freedom, with one imagined query of deviation 1.
        freedom = np.sum(1 - 1 / (intercept_hessian * spread**2))
        spread = float(np.clip(np.sqrt((intercepts @ intercepts + 1) / (freedom + 1)), *_SPREADS))
        if largest < _CONVERGED:
            break
    return MixedFit(slopes, np.linalg.inv(hessian), intercepts)


def antithetic_draws(covariance: Array, count: int, random: np.random.Generator) -> Array:
    """Normal draws in opposite pairs. They are orthogonalised, so that even a few have nearly the right covariance."""
    left, _, right = np.linalg.svd(random.standard_normal((count // 2, len(covariance))), full_matrices=False)
    values, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(values.clip(0))).T
    half = np.sqrt(max(count // 2, len(covariance))) * left @ right @ root
    return np.vstack((half, -half))
