"""Whether the latest queries bear out a difference that was measured on all of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from harness.arrays import Array
from harness.metrics.paired import interval, standard_errors
from harness.records.comparisons import Outcome

_SHARES = (1 / 2, 1 / 4, 1 / 8, 1 / 16)  # of the queries, as a change may have come at any time
_FALSE_ALARMS = 0.01  # in one period and direction; they overlap, so together they raise fewer than twice as many
_MIN_UNITS = 5  # on either side of a period's start


class Period(NamedTuple):
    """The queries from some date on, against those before it."""

    since: float
    queries: int
    difference: float
    low: float  # the ends of its own interval
    high: float
    earlier: float  # the difference before it
    change: float  # from then, as a multiple of the most that chance explains


def latest_periods(
    differences: Array, dates: Array, units: Array, weights: Array, confidence: float
) -> Iterator[Period]:
    """There is a place for each query in the arrays, and NaN leaves it out. Queries of one date are never parted."""
    used = ~np.isnan(differences) & ~np.isnan(dates) & (weights > 0)
    differences, dates, units, weights = differences[used], dates[used], units[used], weights[used]
    moments, counts = np.unique(dates, return_counts=True)
    if len(moments) < 2:
        return
    later = 1 - np.cumsum(counts[:-1]) / len(dates)
    starts = np.unique([moments[1 + np.abs(later - share).argmin()] for share in _SHARES])
    for since in starts:
        late = dates >= since
        if (fewest := min(len(np.unique(units[side])) for side in (late, ~late))) < _MIN_UNITS:
            continue
        sides = np.where(np.column_stack((late, ~late)), differences[:, None], np.nan)
        (now, before), errors = standard_errors(sides, units, weights)
        # A few queries can agree by chance, so they are granted at least the spread of those before them.
        error = np.hypot(max(errors[0], errors[1] * np.sqrt(np.sum(~late) / np.sum(late))), errors[1])
        by_chance = stdtrit(2 * fewest - 2, 1 - _FALSE_ALARMS) * error
        _, low, high = interval(sides[:, 0], confidence, units, weights)
        yield Period(since, int(late.sum()), now, low, high, before, (now - before) / max(by_chance, 1e-9))


def contradicting(periods: list[Period], outcome: Outcome, min_effect: float) -> Period | None:
    """The period that differs most clearly from the time before it, in a way that the outcome does not survive."""
    changed = sorted((period for period in periods if abs(period.change) > 1), key=lambda period: -abs(period.change))
    fallen = [period for period in changed if period.change < 0]
    against = {
        # A gain that has shrunk stands, if it is still clear since the sharpest fall.
        "better": [period for period in fallen if period.difference <= 0 or (period is fallen[0] and period.low <= 0)]
        + [period for period in periods if period.high < 0],
        "equivalent": [period for period in changed if period.difference * np.sign(period.change) > min_effect],
        "cannot_tell": [period for period in fallen if period.difference < -min_effect],
        "worse": [],
    }
    return next(iter(against[outcome]), None)
