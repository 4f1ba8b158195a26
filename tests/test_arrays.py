"""Sorting within queries, by either of its two methods."""

import numpy as np
import pytest

from harness.arrays import descending, offsets_of, owners


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", [[1, 0, 15, 16, 17, 33, 70], [3, 900]], ids=["counted", "sorted"])
def test_descending_is_a_stable_sort(sizes, dtype):
    offsets, random = offsets_of(sizes), np.random.default_rng(0)
    scores = random.choice([-np.inf, -1, -0.0, 0, 1, 1 + 1e-15, np.inf, *random.normal(size=9)], sum(sizes))
    scores = scores.astype(dtype)
    np.testing.assert_array_equal(descending(scores, offsets), np.lexsort((-scores, owners(offsets))))
