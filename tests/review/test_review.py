"""The review as a pure function."""

import numpy as np
import pytest
from support import collection, contest_of, feature, review_of, table, with_incumbent

import harness
from harness.estimation.assumptions import Assumption
from harness.metrics.definitions import METRICS, Definition, precision, recall
from harness.review.audits.finding import AUDITS, Finding


def test_a_review_touches_no_disk_and_repeats_itself(here):
    data = collection(10)
    first, second = (review_of(data, other=feature(data, "semantic")) for _ in range(2))
    assert first == second and not list(here.iterdir())


def test_the_sign_turns_at_the_tipping_odds():
    data = collection(5)
    scores = feature(data, "semantic")
    odds = review_of(data, other=scores).verdict.unjudged.tipping_odds
    estimator = contest_of(data, other=scores).estimator
    estimates = estimator.estimate(estimator.lineup.rankings, [Assumption(odds / 1.2), Assumption(odds * 1.2)])
    below, above = (np.diff(estimate.means)[0] for estimate in estimates)
    assert below < 0 < above


def test_imported_runs_are_audited_for_pool_bias():
    frame = table(60, 30)
    for judged, status in (
        (frame.groupby("query")["b"].rank(ascending=False) <= 10, "raised"),
        (frame["c"] > 0.4, "clear"),
    ):
        summary = harness.compare(frame.assign(label=frame["label"].where(judged)), ["b", "a"]).summary
        assert summary.audits["pool_bias"].status == status


@pytest.mark.parametrize(("returned", "calibrated"), [(1.0, True), (0.85, True), (0.6, False)])
def test_random_judgments_correct_the_estimate_only_if_most_come_back(returned, calibrated):
    frame = table(80, 20)
    review = harness.compare(frame.assign(label=frame["label"].where(frame["b"] > 0.5)), ["b", "a"])
    sheet = review.to_judge.drop(columns="label").merge(frame[["doc", "label"]])
    some = sheet.groupby(sheet["probability"] < 1).sample(frac=returned, random_state=0)
    assert review.with_judgments(some).verdict.unjudged.calibrated == calibrated


def test_a_new_metric_and_a_new_audit_need_only_be_registered(monkeypatch):
    def f1(*arguments):
        p, r = precision(*arguments), recall(*arguments)
        return 2 * p * r / np.maximum(p + r, 1e-12)

    monkeypatch.setitem(METRICS, "f1", Definition(f1, "relevance"))
    monkeypatch.setitem(AUDITS, "mine", lambda contest: Finding("raised", "Look.", None, [contest.winner]))
    data = with_incumbent(table())
    summary = review_of(data, {"eval": {"metric": "f1@5"}, "fail_on": ["mine"]}, other=feature(data, "a"))
    assert summary.metric == "f1@5" and [flag.runs for flag in summary.flags if flag.code == "mine"] == [("other",)]
