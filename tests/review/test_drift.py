"""No verdict that the latest queries contradict."""

import numpy as np
import pandas as pd
import pytest
from support import review_of, table

import harness
from harness.review.decision import failing
from harness.review.trend import contradicting, latest_periods

GATES = ["worse", "may_be_worse", "not_better", "drift"]


def dated(early, late):
    """The last quarter of the queries is late. `new` has that much noise, and `old` has 1."""
    frame, (one, other) = table(240), np.random.default_rng(1).normal(size=(2, 2880))
    day = frame.index // 12
    return frame[["query", "doc", "label"]].assign(
        searched_on=pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D"),
        old=frame["label"] + one,
        new=frame["label"] + np.where(day < 180, early, late) * other,
    )


def test_a_gain_that_has_ended_is_withheld_and_the_advice_settles_it():
    summary = harness.compare(dated(0.5, 2), ["old", "new"]).summary
    assert (summary.verdict.outcome, summary.verdict.reason) == ("cannot_tell", "drift")
    assert summary.verdict.interval[0] > 0 and summary.decision.action == "fix_data"
    assert all("`data.columns.time=searched_on`" in text for text in (summary.decision.text, summary.cautions[0]))
    assert failing(summary, GATES) == GATES[1:]
    assert (
        harness.compare(dated(0.5, 2), ["old", "new"], {"data.columns.time": "searched_on"}).verdict.outcome == "worse"
    )


@pytest.mark.parametrize(
    "keys", [{"data.columns.date": "none"}, {"data.columns.time": "searched_on", "data.duplicates": "latest"}]
)
def test_dates_that_are_not_the_queries_leave_all_of_them_in_the_test(keys):
    verdict = harness.compare(dated(0.5, 2), ["old", "new"], keys).verdict
    assert verdict.outcome == "better" and verdict.queries > 230


@pytest.mark.parametrize(("early", "late"), [(0.5, 0.5), (0.7, 0.2)])
def test_a_gain_that_lasts_or_grows_stands(early, late):
    summary = harness.compare(dated(early, late), ["old", "new"]).summary
    assert (summary.verdict.outcome, summary.audits["drift"].status) == ("better", "clear")


def test_a_model_that_leans_on_a_feature_which_has_died_is_not_better():
    data = harness.load(dated(0.5, 3).rename(columns={"old": "incumbent"}))
    assert review_of(data, model={}).verdict.reason == "drift"


def is_contradicted(differences, outcome, units=None):
    places = np.arange(len(differences))
    periods = latest_periods(differences, places * 1.0, places if units is None else units, np.ones(len(places)), 0.95)
    return contradicting(list(periods), outcome, 0.01) is not None


def test_equivalence_does_not_survive_a_late_change_either_way():
    noise, late = np.random.default_rng(0).normal(0, 0.02, 800), np.arange(800) >= 750
    found = [is_contradicted(noise + change * late, "equivalent") for change in (-0.04, 0, 0.04)]
    assert found == [True, False, True]


@pytest.mark.parametrize("copies", [1, 5])
def test_a_steady_gain_is_seldom_lost_however_often_its_queries_repeat(copies):
    gains, units = np.random.default_rng(0).normal(0.05, 0.2, (200, 160)), np.repeat(np.arange(160), copies)
    assert sum(is_contradicted(each[units], "better", units) for each in gains) <= 7
