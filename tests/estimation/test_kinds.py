"""A new kind of evidence is its words and its estimator. The review and the report need nothing else."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support import feature, review_of, table

import harness
from harness.data.evidence import KINDS, HumanGrades, Kind
from harness.estimation.estimator import Modelled
from harness.report.pages import markdown

VOTES = Kind("votes", "votes", "readers' votes", known="voted on", covered="voted on", unknown="Results without a vote")


class Votes(HumanGrades):
    kind = VOTES


class Oracle:
    """A model that knows the labels."""

    least_gain = 1.0

    def __init__(self, labels):
        self.labels = labels

    def draws(self, assumptions, count):
        return ([self.labels] * len(assumptions) for _ in range(count))

    def gain_moments(self):
        return self.labels, self.labels + 1


def test_a_new_kind_is_reviewed_by_its_own_estimator_and_in_its_own_words(monkeypatch):
    rows = table()
    whole = harness.load(rows)
    data = harness.load(rows.assign(label=rows["label"].where(rows["b"] > 0)))
    data = replace(data, evidence=replace(data.evidence, grades=Votes(**vars(data.evidence.grades))))
    module = SimpleNamespace(
        estimator=lambda lineup: Modelled(lineup, model=Oracle(lineup.collection.of_rows(whole.labels)))
    )
    monkeypatch.setitem(sys.modules, "harness.estimation.votes", module)
    monkeypatch.setitem(KINDS, "votes", VOTES)
    runs = {name: feature(data, name) for name in "ba"}
    summary = review_of(data, **runs)
    assert summary.verdict.difference == pytest.approx(review_of(whole, **runs).verdict.difference)
    assert "Results without a vote" in markdown(summary) and "is voted on" in summary.audits["low_coverage"].message
