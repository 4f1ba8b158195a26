from itertools import product

import numpy as np
import pytest
from scipy import stats

from harness.metrics.paired import interval, paired_test, wins_ties_losses


def test_one_comparison_agrees_with_the_t_interval():
    differences = np.random.default_rng(0).normal(0.02, 0.1, 300)
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert interval(differences, 0.95)[1:] == pytest.approx(expected)
    found = paired_test(differences[:, None], 0.95)
    assert (found.low[0], found.high[0]) == pytest.approx(expected)


def test_randomisation_test_agrees_with_full_enumeration():
    differences = np.random.default_rng(1).normal(0.4, 1, 12)
    flipped = np.array(list(product([-1, 1], repeat=12))) @ differences
    exact = np.mean(np.abs(flipped) >= abs(differences.sum()) - 1e-12)
    assert paired_test(differences[:, None], 0.95).p_value[0] == pytest.approx(exact, abs=0.02)


def test_correction_follows_the_number_of_distinct_candidates():
    differences = np.random.default_rng(2).normal(size=(400, 20))
    sidak = stats.t.ppf((1 + 0.95 ** (1 / 20)) / 2, 399)
    assert paired_test(differences, 0.95).critical == pytest.approx(sidak, abs=0.08)
    assert paired_test(differences[:, [0] * 20], 0.95).critical == pytest.approx(1.97, abs=0.08)


def test_the_best_of_twenty_equals_is_covered():
    random, missed = np.random.default_rng(3), 0
    for _ in range(150):
        differences = random.normal(size=(50, 20)) - random.normal(size=(50, 1))
        found = paired_test(differences, 0.95)
        missed += found.low[found.mean.argmax()] > 0
    assert missed <= 8


def test_copies_in_a_group_add_no_certainty():
    differences = np.random.default_rng(4).normal(size=(30, 1))
    copied = paired_test(np.repeat(differences, 5, axis=0), 0.95, groups=np.repeat(np.arange(30), 5))
    assert copied.error == pytest.approx(paired_test(differences, 0.95).error)
    assert copied.units == 30


def test_one_query_gives_no_interval():
    assert np.isnan(paired_test(np.array([[0.3], [np.nan]]), 0.95).low[0])


def test_wins_ties_and_losses():
    assert wins_ties_losses(np.array([0.1, 1e-17, -0.2, np.nan, 0.3])) == (2, 1, 1)
