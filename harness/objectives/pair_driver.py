"""The one loop behind every pair loss, sampler and policy: loss = term × pair weight × mask."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from harness.arrays import Array
from harness.jit import inline, vector_kernel
from harness.objectives.vector_math import HALF, ONE, ZERO

Term = Callable[[Any, Any], tuple[Any, Any, Any]]
Weigh = Callable[[Any, Any, Any, Any], Any]

# Columns of the per-row table and of the per-rank table.
HEIGHT, WEIGHT, GAIN = range(3)
UPPER, LOWER = range(2)
_LANES = 16
_DAMPING = np.float32(0.01)
_inline = cache(inline)


@cache
def compile_driver(term: Term, tied_term: Term | None, weigh: Weigh | None, soft: bool, for_loss: bool) -> Any:
    """Machine code for one loss. `tied_term` serves `soft` ties; without one, both orders count half.

    It adds to the gradient and Hessian, and to each query's total: its loss, or else its Σ|pair gradient|.
    """
    term, weighed, mirrored = _inline(term), weigh is not None, tied_term is None
    tied, weight_of = _inline(tied_term if soft and tied_term else term), _inline(weigh or _unweighted)

    def drive(
        scores: Array, by_row: Array, by_rank: Array, ranks: Array, order: Array, offsets: Array,
        bounds: Array, spans: Array, span_weights: Array, setting: Any, reach: Any, damped: bool,
        totals: Array, gradient: Array, hessian: Array,
    ) -> None:  # fmt: skip
        number, room = scores.dtype.type, np.diff(offsets).max() + _LANES
        # One query's rows, in the sampler's order. `list_gradient` and `list_hessian` gather its gradient and Hessian.
        score, height, weight = np.zeros(room, number), np.zeros(room, number), np.zeros(room, number)
        gain, upper, lower = np.zeros(room, number), np.zeros(room, number), np.zeros(room, number)
        list_gradient, list_hessian, rank = np.zeros(room, number), np.zeros(room, number), np.zeros(room, number)
        for query in range(len(offsets) - 1):
            if bounds[query] == bounds[query + 1]:
                continue
            first, size, varied = offsets[query], offsets[query + 1] - offsets[query], False
            rows = order[first : first + size]
            for place in range(size):
                row = np.uint64(rows[place])
                score[place], height[place], weight[place] = scores[row], by_row[HEIGHT, row], by_row[WEIGHT, row]
                if weighed:
                    at = np.uint64(ranks[row])
                    upper[place], lower[place] = by_rank[UPPER, at], by_rank[LOWER, at]
                    gain[place], rank[place] = by_row[GAIN, row], ranks[row] - first
                    varied |= score[place] != score[0]
            weight[size : size + _LANES] = 0  # padding, so that a span can end on a whole vector
            list_gradient[: size + _LANES] = 0
            list_hessian[: size + _LANES] = 0
            base, slant = (_DAMPING, ONE) if damped and varied else (ONE, ZERO)
            total = 0.0
            for span in range(bounds[query], bounds[query + 1]):
                a, start, count = spans[span, 0], spans[span, 1], spans[span, 2] - spans[span, 1]
                if start + count == size and count > 3:
                    count = (count + _LANES - 1) // _LANES * _LANES
                score_a, height_a, gain_a, upper_a, lower_a = score[a], height[a], gain[a], upper[a], lower[a]
                rank_a, weight_a = rank[a], weight[a] * number(span_weights[span])
                gradient_a = hessian_a = sum_a = number(0)
                for step in range(np.uint64(count)):
                    b = np.uint64(start) + step  # unsigned: a check for negative indices would stop vectorising
                    sign = ONE if height_a >= height[b] else -ONE
                    gap, w = sign * (score_a - score[b]), weight_a * weight[b]
                    value, slope, curvature = term(gap, setting)
                    if not soft:
                        w = w if height_a != height[b] else ZERO
                    elif height_a == height[b] and mirrored:
                        other = tied(-gap, setting)
                        value, slope = HALF * (value + other[0]), HALF * (slope - other[1])
                        curvature = HALF * (curvature + other[2])
                    elif height_a == height[b]:
                        value, slope, curvature = tied(gap, setting)
                    if weighed:
                        from_above, from_below = upper_a - lower[b], upper[b] - lower_a
                        swap = from_above if rank_a < rank[b] else from_below
                        distance = max(abs(rank_a - rank[b]), ONE)
                        w *= weight_of(abs(gain_a - gain[b]), swap if swap > ZERO else ZERO, distance, reach)
                        w /= base + slant * abs(gap)
                    if for_loss:
                        sum_a += w * value if w else ZERO
                    else:
                        pair_gradient, pair_hessian = (w * slope, w * curvature) if w else (ZERO, ZERO)
                        gradient_a += sign * pair_gradient
                        list_gradient[b] -= sign * pair_gradient
                        hessian_a += pair_hessian
                        list_hessian[b] += pair_hessian
                        sum_a += abs(pair_gradient)
                list_gradient[a] += gradient_a
                list_hessian[a] += hessian_a
                total += sum_a
            shrink = math.log2(1 + 2 * total) / (2 * total) if damped and total > 0 else 1.0
            totals[query] += total * shrink
            for place in range(0 if for_loss else size):
                gradient[np.uint64(rows[place])] += number(shrink) * list_gradient[place]
                hessian[np.uint64(rows[place])] += number(shrink) * list_hessian[place]

    return vector_kernel(drive)


def _unweighted(gain_gap: Any, swap: Any, distance: Any, reach: Any) -> Any:
    return ONE
