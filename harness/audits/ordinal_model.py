"""A cumulative logit model with a random intercept for each query: logit P(level > k) = cut_k + xβ + u_query."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from harness.arrays import Array

_QUERY_SPREADS = (0.1, 3.0)  # bounds on the deviation of the intercepts


@dataclass(frozen=True)
class OrdinalFit:
    cuts: Array
    slopes: Array
    covariance: Array  # of the cuts and slopes together
    intercepts: Array
    intercept_errors: Array


def fit_ordinal(
    inputs: Array, levels: Array, steps: int, queries: Array, query_count: int, prior: Array
) -> OrdinalFit:
    """Newton's method on the penalised likelihood; `prior` is the deviation of each slope.

    The intercepts' spread is estimated along the way, and they are eliminated from each solve.
    """
    precision = np.append(np.full(steps, 0.01), 1 / prior**2)
    shares = np.array([(np.sum(levels > step) + 0.5) / (len(levels) + 1) for step in range(steps)])
    theta = np.append(np.log(shares / (1 - shares)), np.zeros(inputs.shape[1]))
    intercepts, spread = np.zeros(query_count), 1.0
    # The derivative of each row's two bounds with respect to the parameters.
    d_low, d_high = (np.hstack((np.eye(steps + 2)[levels + shift, 1:-1], inputs)) for shift in (0, 1))
    for _ in range(40):
        bounds = np.concatenate(([np.inf], theta[:steps], [-np.inf]))
        base = inputs @ theta[steps:] + intercepts[queries]
        at_least, above = expit(bounds[levels] + base), expit(bounds[levels + 1] + base)
        chance = np.maximum(at_least - above, 1e-12)
        low, high = at_least * (1 - at_least) / chance, -above * (1 - above) / chance
        low_low, high_high = low * (low - 1 + 2 * at_least), high * (high - 1 + 2 * above)
        by_low = low_low[:, None] * d_low + (low * high)[:, None] * d_high
        by_high = high_high[:, None] * d_high + (low * high)[:, None] * d_low
        own = np.bincount(queries, low_low + high_high + 2 * low * high, query_count).clip(0) + spread**-2
        cross = np.column_stack(
            [np.bincount(queries, column, query_count) for column in (by_low + by_high).T]
        )
        pull = np.bincount(queries, low + high, query_count) - intercepts / spread**2
        curvature = d_low.T @ by_low + d_high.T @ by_high + np.diag(precision) - (cross.T / own) @ cross
        step = np.linalg.solve(
            curvature, low @ d_low + high @ d_high - precision * theta - cross.T @ (pull / own)
        )
        moves = (pull - cross @ step) / own
        largest = max(np.abs(step).max(), np.abs(moves).max())
        theta, intercepts = theta + step / max(largest, 1), intercepts + moves / max(largest, 1)
        theta[:steps] = np.minimum.accumulate(theta[:steps] + 1e-3 * np.arange(steps)) - 1e-3 * np.arange(
            steps
        )
        informed = np.sum(1 - 1 / (own * spread**2))
        spread = float(np.clip(np.sqrt((intercepts @ intercepts + 1) / (informed + 1)), *_QUERY_SPREADS))
        if largest < 3e-3:
            break
    return OrdinalFit(theta[:steps], theta[steps:], np.linalg.inv(curvature), intercepts, own**-0.5)
