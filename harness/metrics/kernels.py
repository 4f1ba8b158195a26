"""Sums down a ranking, each the exact mean over all orders of tied scores.

Each takes a ranking's rows, scores and offsets, then values by row, and gives a number a query.
"""

import numpy as np

from harness.arrays import Array
from harness.jit import inline, kernel


@inline
def _tie_end(scores: Array, start: int, stop: int) -> int:
    end = start + 1
    while end < stop and scores[end] == scores[start]:
        end += 1
    return end


@inline
def _total(values: Array, rows: Array, start: int, stop: int) -> float:
    total = 0.0
    for place in range(start, stop):
        total += values[rows[place]]
    return total


@kernel
def weighted_sum(rows: Array, scores: Array, offsets: Array, values: Array, by_rank: Array) -> Array:
    """Σ weight(rank) · value. Each place in a tie holds the tie's mean value."""
    sums = np.zeros(len(offsets) - 1)
    for query in range(len(sums)):
        first = start = offsets[query]
        cut = min(offsets[query + 1], first + len(by_rank))
        while start < cut:
            end = _tie_end(scores, start, offsets[query + 1])
            mean = _total(values, rows, start, end) / (end - start)
            for place in range(start, min(end, cut)):
                sums[query] += mean * by_rank[place - first]
            start = end
    return sums


@kernel
def best_sum(values: Array, offsets: Array, by_rank: Array) -> Array:
    """Σ weight(rank) · value in the best order. For a short top, insertion beats any sort."""
    sums, top = np.zeros(len(offsets) - 1), np.zeros(len(by_rank))
    for query in range(len(sums)):
        filled = 0
        for value in values[offsets[query] : offsets[query + 1]]:
            if value > (top[filled - 1] if filled == len(top) else 0):
                filled = min(filled + 1, len(top))
                place = filled - 1
                while place > 0 and top[place - 1] < value:
                    top[place] = top[place - 1]
                    place -= 1
                top[place] = value
        for place in range(filled):
            sums[query] += top[place] * by_rank[place]
    return sums


@kernel
def precision_sum(rows: Array, scores: Array, offsets: Array, relevant: Array, depth: int) -> Array:
    """Σ precision at each relevant place."""
    sums = np.zeros(len(offsets) - 1)
    for query in range(len(sums)):
        first = start = offsets[query]
        cut, above = min(offsets[query + 1], first + depth), 0.0
        while start < cut:
            end = _tie_end(scores, start, offsets[query + 1])
            hits = _total(relevant, rows, start, end)
            peers = (hits - 1) / max(end - start - 1, 1)  # chance that another tied place is relevant too
            for place in range(start, min(end, cut)):
                sums[query] += hits / (end - start) * (above + 1 + peers * (place - start)) / (place - first + 1)
            start, above = end, above + hits
    return sums


@kernel
def cascade(rows: Array, scores: Array, offsets: Array, satisfies: Array, depth: int) -> Array:
    """The expected 1/rank at which a reader stops, given each document's chance of satisfying them."""
    sums = np.zeros(len(offsets) - 1)
    passes = np.empty(depth + 1)  # the chance of getting past the first j places of a tie
    for query in range(len(sums)):
        first = start = offsets[query]
        cut, arrives = min(offsets[query + 1], first + depth), 1.0
        while start < cut and arrives > 0:
            end = _tie_end(scores, start, offsets[query + 1])
            shown, mixed = min(end, cut) - start, 0
            passes[: shown + 1] = 1.0
            for place in range(start, end):
                mixed += satisfies[rows[place]] == 0
            for place in range(start, end):
                if satisfies[rows[place]] > 0:  # mix it in: it lands in the first j places with chance j/mixed
                    mixed += 1
                    for j in range(min(shown, mixed), 0, -1):
                        inside = (1 - satisfies[rows[place]]) * passes[j - 1]
                        passes[j] = (j * inside + (mixed - j) * passes[j]) / mixed
            for j in range(shown):
                sums[query] += arrives * (passes[j] - passes[j + 1]) / (start - first + j + 1)
            start, arrives = end, arrives * passes[shown]
    return sums


@kernel
def preference_sum(
    rows: Array, scores: Array, offsets: Array, relevant: Array, rejected: Array, limits: Array, depth: int
) -> Array:
    """Σ over relevant places of 1 - min(judged-irrelevant documents above, limit) / limit."""
    sums = np.zeros(len(offsets) - 1)
    for query in range(len(sums)):
        first = start = offsets[query]
        cut, above, limit = min(offsets[query + 1], first + depth), 0.0, max(limits[query], 1.0)
        while start < cut:
            end = _tie_end(scores, start, offsets[query + 1])
            hits, misses = _total(relevant, rows, start, end), int(_total(rejected, rows, start, end))
            if hits and end <= cut:  # any number of the tie's misses is equally likely to come first
                for ahead in range(misses + 1):
                    sums[query] += hits / (misses + 1) * max(1 - (above + ahead) / limit, 0.0)
            elif hits:
                chance = np.zeros(misses + 2)  # of each number of misses before the current place
                chance[0] = 1.0
                for place in range(cut - start):
                    for ahead in range(min(place, misses), -1, -1):
                        sums[query] += hits / (end - start) * chance[ahead] * max(1 - (above + ahead) / limit, 0.0)
                        moves = chance[ahead] * (misses - ahead) / (end - start - 1 - place)
                        chance[ahead] -= moves
                        chance[ahead + 1] += moves
            start, above = end, above + misses
    return sums


@kernel
def concordance(rows: Array, scores: Array, offsets: Array, levels: Array, depth: int) -> tuple[Array, Array]:
    """Right less wrong pairs, and all pairs, of unequal level. Two places past the depth count as tied."""
    margins, pairs = np.zeros(len(offsets) - 1), np.zeros(len(offsets) - 1)
    highest = 0
    for level in levels:  # which compiles much sooner than `max` does
        highest = max(highest, level)
    tree = np.zeros(highest + 2, np.int64)  # a Fenwick tree over the levels of the places below
    for query in range(len(pairs)):
        first, stop = offsets[query], offsets[query + 1]
        for place in range(first, stop):
            lower, higher = _around(tree, levels[rows[place]], place - first)
            pairs[query] += lower + higher
            _add(tree, levels[rows[place]], 1)
        start = first
        while start < stop:
            end = _tie_end(scores, start, stop)
            shown = max(min(end, first + depth) - start, 0) / (end - start)
            for place in range(start, end):
                _add(tree, levels[rows[place]], -1)
            for place in range(start, end):
                lower, higher = _around(tree, levels[rows[place]], stop - end)
                margins[query] += shown * (lower - higher)
            start = end
    return margins, pairs


@inline
def _add(tree: Array, level: int, amount: int) -> None:
    node = level + 1
    while node < len(tree):
        tree[node] += amount
        node += node & -node


@inline
def _below(tree: Array, level: int) -> int:
    found = 0
    while level > 0:
        found += tree[level]
        level -= level & -level
    return found


@inline
def _around(tree: Array, level: int, size: int) -> tuple[int, int]:
    return _below(tree, level), size - _below(tree, level + 1)


@kernel
def exponential_gains(labels: Array) -> Array:
    """2^label - 1. Whole grades are the rule, and a shift is much quicker than a power."""
    gains = np.empty(len(labels))
    for row, label in enumerate(labels):
        gains[row] = (1 << int(label)) - 1 if label >= 0 and label == int(label) else np.exp2(label) - 1
    return gains


@kernel
def top_sizes(scores: Array, offsets: Array, depth: int) -> Array:
    """The places down to the depth, and to the end of a tie that straddles it."""
    sizes = offsets[1:] - offsets[:-1]
    for query in range(len(sizes)):
        if sizes[query] > depth:
            sizes[query] = _tie_end(scores, offsets[query] + depth - 1, offsets[query + 1]) - offsets[query]
    return sizes


@kernel
def mean_ranks(scores: Array, offsets: Array) -> Array:
    """From 1; the places of a tie share their mean."""
    ranks = np.empty(len(scores))
    for query in range(len(offsets) - 1):
        first = start = offsets[query]
        while start < offsets[query + 1]:
            end = _tie_end(scores, start, offsets[query + 1])
            for place in range(start, end):
                ranks[place] = (start + end + 1) / 2 - first
            start = end
    return ranks


@kernel
def by_query(rows: Array, scores: Array, queries: Array, offsets: Array) -> tuple[Array, Array]:
    """The rows and their scores, with each query's together and otherwise in the same order."""
    grouped_rows, grouped_scores, free = np.empty(len(rows), np.int64), np.empty(len(rows)), offsets.copy()
    for place, query in enumerate(queries):
        grouped_rows[free[query]], grouped_scores[free[query]] = rows[place], scores[place]
        free[query] += 1
    return grouped_rows, grouped_scores


@kernel
def is_falling(scores: Array, offsets: Array) -> bool:
    for query in range(len(offsets) - 1):
        for place in range(offsets[query] + 1, offsets[query + 1]):
            if not scores[place - 1] >= scores[place]:
                return False
    return True


@kernel
def outranking(
    rows: Array, scores: Array, offsets: Array, counts: Array, rivals: Array, rival_offsets: Array
) -> tuple[Array, Array]:
    """Pairs of a rival score and a row that `counts`: those that the rival wins less those that it loses, and all.

    Only the rivals need be in order.
    """
    margins, pairs = np.zeros(len(offsets) - 1), np.zeros(len(offsets) - 1)
    for query in range(len(pairs)):
        own = rivals[rival_offsets[query] : rival_offsets[query + 1]]
        last, lead, margin, found = np.nan, 0, 0, 0
        for place in range(offsets[query], offsets[query + 1]):
            if counts[rows[place]]:
                if scores[place] != last:
                    last = scores[place]
                    lead = _above(own, last, False) + _above(own, last, True) - len(own)
                margin, found = margin + lead, found + 1
        margins[query], pairs[query] = margin, found * len(own)
    return margins, pairs


@inline
def _above(falling: Array, score: float, or_equal: bool) -> int:
    low, high = 0, len(falling)
    while low < high:
        middle = (low + high) >> 1
        if falling[middle] > score or (or_equal and falling[middle] == score):
            low = middle + 1
        else:
            high = middle
    return low
