"""How a verdict is said to depend on the documents that nobody judged."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from review.handmade import loaded, pooled
from scipy import stats
from sklearn.metrics import dcg_score
from support import contest_of, table

import harness
from harness.estimation.differences import Measurement
from harness.estimation.estimator import Modelled
from harness.estimation.relevance import RelevanceModel
from harness.review.contest import Contest
from harness.review.verdict import sensitivity


def test_the_bounds_are_the_extremes_over_every_way_to_grade_the_unjudged():
    labels = np.array([2, 0, np.nan, np.nan, 1, np.nan, 0, np.nan])
    old, new = np.array([4, 3, 2, 1, 4, 3, 2, 1]), np.array([2, 3, 4, 1, 3, 1, 2, 4])
    frame = pd.DataFrame({"query": np.repeat(["x", "y"], 4), "doc": list("abcdefgh"), "label": labels})
    found = harness.compare(frame, {"old": old, "new": new}).verdict.unjudged
    gaps = []
    for grades in product((0, 2), repeat=4):
        gains = 2**labels - 1
        gains[np.isnan(labels)] = 2.0 ** np.array(grades) - 1
        gaps.append(np.subtract(*(dcg_score(gains.reshape(2, 4), run.reshape(2, 4)) for run in (new, old))))
    assert found.dcg_bounds == pytest.approx((min(gaps), max(gaps)))
    assert found.open_documents == found.judgments_needed == 3  # both runs put `d` last


def test_each_view_reports_its_own_difference_and_what_it_was_before_the_latest_judgments():
    frame = table(20)
    first = harness.compare(pooled(frame, 4), ["b", "a"])
    second = first.with_judgments(first.to_judge.drop(columns="label").merge(frame[["doc", "label"]]))
    figures = second.summary.configurations
    for view, key in (("plain", "ndcg@10"), ("condensed", "ndcg@10:condensed"), ("estimated", "ndcg@10:estimated")):
        before, after = (review.verdict.unjudged.views[view] for review in (first, second))
        assert after.difference == pytest.approx(figures["a"][key] - figures["b"][key])
        assert before.before is None and after.before == pytest.approx(before.difference)
    verdict = second.verdict
    assert (verdict.view, verdict.wins, verdict.unjudged.only_positives) == ("estimated", None, False)
    assert not second.summary.only_positives


@pytest.mark.parametrize("only_positives", [False, True])
def test_the_deciding_view_has_the_verdicts_interval_and_the_others_are_uncorrected(only_positives):
    frame = pooled(table(30), 6)
    frame["label"] = frame["label"].where((frame["label"] > 0) | (not only_positives))
    settings = {"data.only_positives": only_positives}
    summary = harness.compare(frame, {"b": "b", "a": "a", "c": "c", "d": -frame["a"]}, settings).summary
    verdict = summary.verdict
    assert verdict.view == ("plain" if only_positives else "estimated")
    assert verdict.unjudged.only_positives == summary.only_positives == only_positives
    assert [view for view, row in verdict.unjudged.views.items() if row.interval == verdict.interval] == (
        ["plain", "estimated"] if only_positives else ["estimated"]
    )


def test_a_lead_that_no_odds_could_turn_has_no_tipping_point_and_needs_the_fewest_judgments_that_calibrate():
    frame = pooled(table(60), 9, by="c")
    good = frame["a"] + 0.7 * frame["b"]
    found = harness.compare(frame, {"old": -good, "new": good}).verdict.unjudged
    assert found.tipping_odds is None
    assert found.judgments_needed == 72 < found.open_documents  # 30 at random, which are half of a list, and 20% spare


@pytest.fixture
def sensitivity_if(monkeypatch):
    """For a lead that rises by 0.05 with the log-odds of the unjudged, of which a fifth are expected to be relevant."""
    frame = pooled(table(40, 20), 3, by="c")
    contest = contest_of(loaded(frame), old=frame["b"].to_numpy(), new=frame["a"].to_numpy())
    measured = contest.evaluator.compare("new", "old")
    monkeypatch.setattr(RelevanceModel, "chances", lambda model: np.tile([0.8, 0.15, 0.05], (len(model.unjudged), 1)))

    def found(mean, **fields):
        def estimate(estimator, rankings, assumptions):
            return [Measurement.exact(np.array([[0.5 + mean + 0.05 * np.log(a.odds), 0.5]])) for a in assumptions]

        monkeypatch.setattr(Modelled, "estimate", estimate)
        monkeypatch.setattr(Contest, "against_baseline", {"new": replace(measured, mean=mean, critical=2, **fields)})
        return sensitivity(contest, "new", None)

    return found


def test_the_tipping_odds_are_where_the_lead_vanishes(sensitivity_if):
    for odds in (1 / 12, 1 / 3, 0.8, 1.5, 3, 12):
        assert sensitivity_if(-0.05 * np.log(odds)).tipping_odds == pytest.approx(odds)
    assert sensitivity_if(0.2).tipping_odds is sensitivity_if(-0.2).tipping_odds is None


def test_the_judgments_needed_would_show_the_lead_four_times_in_five(sensitivity_if):
    needed = sensitivity_if(0.04, sampling_error=0.008).judgments_needed
    error_of_log_odds = 1 / np.sqrt(needed / 2 * 0.2 * 0.8)  # unequal chances halve their worth
    error = np.hypot(0.008, 0.05 * error_of_log_odds)
    assert stats.norm.sf(2 - 0.04 / error) == pytest.approx(0.8, abs=0.003)
    hopeless = sensitivity_if(0.04, sampling_error=0.02)
    assert hopeless.judgments_needed == hopeless.open_documents


def test_unjudged_documents_outweigh_the_noise_once_they_double_the_interval(sensitivity_if):
    """The queries alone would give a width of 0.04."""
    narrow, wide = (sensitivity_if(0.1, sampling_error=0.01, low=0.05, high=high) for high in (0.12, 0.14))
    assert wide.outweighs_noise and not narrow.outweighs_noise
