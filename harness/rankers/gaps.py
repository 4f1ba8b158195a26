"""How many rows may all lack a feature before that is a fault in the input, and not chance."""

import numpy as np

from harness.arrays import Array, totals

_CHANCE = 1e-6
_RAREST = 0.05  # a value may be missing in a request although it never was in training


def _longest_run(share: float) -> int:
    return int(np.log(_CHANCE) / np.log(min(share, 1 - _CHANCE))) if share else 0


FEW_ROWS = _longest_run(_RAREST)


def plausible_gap(missing: Array, offsets: Array) -> int:
    """From where training lacked the feature. Some are missing row by row, and some for a whole query at once."""
    sizes = np.diff(offsets)
    empty = totals(missing.astype(float), offsets) == sizes
    by_query = max(_longest_run(empty.mean()), 1) * sizes[empty].max(initial=0)
    return max(FEW_ROWS, _longest_run(missing.mean()), int(by_query))
