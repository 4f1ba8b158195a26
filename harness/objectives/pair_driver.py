"""The one loop behind every pair loss, sampler and policy: loss = term × pair weight × mask."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from harness.arrays import Array
from harness.jit import inline, vector_kernel
from harness.objectives.vector_math import HALF, ONE, ZERO, exp

Term = Callable[[Any, Any], tuple[Any, Any, Any]]
Slopes = Callable[[Any, Any, Any], tuple[Any, Any]]
Weigh = Callable[[Any, Any, Any, Any], Any]

# Columns of the per-row table and of the per-rank table.
HEIGHT, WEIGHT, GAIN = range(3)
UPPER, LOWER = range(2)
# One query's rows are copied into tiles, in which each field lies a fixed distance from the last. The compiler then
# knows that the fields do not overlap, and need not check that before each span.
_TILE, _LANES = 256, 8
_SCORE, _HEIGHT, _WEIGHT, _GAIN, _UPPER, _LOWER, _RANK, _ODDS, _GRADIENT, _HESSIAN, _TILE_SIZE = (
    np.uint64(field * (_TILE + 2 * _LANES)) for field in range(11)
)
_DAMPING = np.float32(0.01)
_inline = cache(inline)


@cache
def compile_driver(
    term: Term, tied_term: Term | None, weigh: Weigh | None, soft: bool, for_loss: bool, by_odds: Slopes | None = None
) -> Any:
    """Machine code for one loss. `tied_term` serves `soft` ties; without one, both orders count half.

    It adds to the gradient and Hessian, and to each query's total: its loss, or else its Σ|pair gradient|.
    `by_odds` stands in for `term`, and is given the worse document's e^(setting × score) and the sum of both.
    """
    term, weighed, mirrored = _inline(term), weigh is not None, tied_term is None
    tied, weight_of = _inline(tied_term if soft and tied_term else term), _inline(weigh or _unweighted)
    has_odds, slopes = by_odds is not None, _inline(by_odds or term)

    def drive(
        scores: Array, by_row: Array, by_rank: Array, ranks: Array, order: Array, offsets: Array,
        bounds: Array, spans: Array, span_weights: Array, setting: Any, reach: Any, damped: bool,
        totals: Array, gradient: Array, hessian: Array,
    ) -> None:  # fmt: skip
        number = scores.dtype.type
        longest = 0
        for query in range(len(offsets) - 1):
            longest = max(longest, offsets[query + 1] - offsets[query])
        tiles = np.zeros(_cell(longest) + _TILE_SIZE, number)
        for query in range(len(offsets) - 1):
            if bounds[query] == bounds[query + 1]:
                continue
            first, size, varied = offsets[query], offsets[query + 1] - offsets[query], False
            for place in range(size):
                row, cell = np.uint64(order[np.uint64(first + place)]), _cell(place)
                tiles[cell + _SCORE], tiles[cell + _HEIGHT] = scores[row], by_row[HEIGHT, row]
                tiles[cell + _WEIGHT], tiles[cell + _GRADIENT], tiles[cell + _HESSIAN] = by_row[WEIGHT, row], 0, 0
                if weighed:
                    at = np.uint64(ranks[row])
                    tiles[cell + _UPPER], tiles[cell + _LOWER] = by_rank[UPPER, at], by_rank[LOWER, at]
                    tiles[cell + _GAIN], tiles[cell + _RANK] = by_row[GAIN, row], ranks[row] - first
                    varied |= scores[row] != tiles[_SCORE]
            for place in range(0, size if has_odds else 0, _TILE):
                for step in range(np.uint64(min(size - place, _TILE))):
                    tiles[_cell(place) + step + _ODDS] = exp(setting * tiles[_cell(place) + step + _SCORE])
            for step in range(np.uint64(1), np.uint64(_LANES)):  # so that a span can end on a whole vector
                tiles[_cell(size - 1) + step + _WEIGHT] = 0
            base, slant = (_DAMPING, ONE) if damped and varied else (ONE, ZERO)
            total = 0.0
            for span in range(np.uint64(bounds[query]), np.uint64(bounds[query + 1])):
                a, start, stop = _cell(spans[span, 0]), np.int64(spans[span, 1]), np.int64(spans[span, 2])
                score_a, height_a, gain_a = tiles[a + _SCORE], tiles[a + _HEIGHT], tiles[a + _GAIN]
                upper_a, lower_a, rank_a = tiles[a + _UPPER], tiles[a + _LOWER], tiles[a + _RANK]
                odds_a = tiles[a + _ODDS]
                weight_a = tiles[a + _WEIGHT] * number(span_weights[span])
                gradient_a = hessian_a = sum_a = number(0)
                while start < stop:
                    cell, count = _cell(start), min(stop - start, _TILE - (start & (_TILE - 1)))
                    start += count
                    if start == size and count > 1:
                        count = (count + _LANES - 1) & -_LANES
                    for step in range(np.uint64(count)):
                        b = cell + step  # unsigned: a check for negative indices would stop vectorising
                        height_b = tiles[b + _HEIGHT]
                        sign = ONE if height_a >= height_b else -ONE
                        gap, w = sign * (score_a - tiles[b + _SCORE]), weight_a * tiles[b + _WEIGHT]
                        if has_odds:
                            odds_b = tiles[b + _ODDS]
                            worse = odds_b if height_a >= height_b else odds_a
                            value, (slope, curvature) = ZERO, slopes(worse, odds_a + odds_b, setting)
                        else:
                            value, slope, curvature = term(gap, setting)
                        if not soft:
                            w = w if height_a != height_b else ZERO
                        elif height_a == height_b and mirrored:
                            other = tied(-gap, setting)
                            value, slope = HALF * (value + other[0]), HALF * (slope - other[1])
                            curvature = HALF * (curvature + other[2])
                        elif height_a == height_b:
                            value, slope, curvature = tied(gap, setting)
                        if weighed:
                            from_above, from_below = upper_a - tiles[b + _LOWER], tiles[b + _UPPER] - lower_a
                            swap = from_above if rank_a < tiles[b + _RANK] else from_below
                            distance = max(abs(rank_a - tiles[b + _RANK]), ONE)
                            w *= weight_of(
                                abs(gain_a - tiles[b + _GAIN]), swap if swap > ZERO else ZERO, distance, reach
                            )
                            w /= base + slant * abs(gap)
                        if for_loss:
                            sum_a += w * value if w else ZERO
                        else:
                            pair_gradient, pair_hessian = (w * slope, w * curvature) if w else (ZERO, ZERO)
                            gradient_a += sign * pair_gradient
                            tiles[b + _GRADIENT] -= sign * pair_gradient
                            hessian_a += pair_hessian
                            tiles[b + _HESSIAN] += pair_hessian
                            sum_a += abs(pair_gradient)
                tiles[a + _GRADIENT] += gradient_a
                tiles[a + _HESSIAN] += hessian_a
                total += sum_a
            shrink = math.log2(1 + 2 * total) / (2 * total) if damped and total > 0 else 1.0
            totals[query] += total * shrink
            for place in range(0 if for_loss else size):
                row, cell = np.uint64(order[np.uint64(first + place)]), _cell(place)
                gradient[row] += number(shrink) * tiles[cell + _GRADIENT]
                hessian[row] += number(shrink) * tiles[cell + _HESSIAN]

    return vector_kernel(drive)


@inline
def _cell(place: Any) -> Any:
    """Where a place's first field is."""
    return np.uint64(place) // np.uint64(_TILE) * _TILE_SIZE + np.uint64(place) % np.uint64(_TILE)


def _unweighted(gain_gap: Any, swap: Any, distance: Any, reach: Any) -> Any:
    return ONE
