"""Evidence stays with its rows when they are moved, judged again, hidden or stored."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from review.handmade import loaded
from support import click_log, contest_of, feature, table

import harness
from harness.data.dataset import Baseline
from harness.data.evidence import Scale
from harness.data.rounds import Rounds
from harness.data.snapshots import open_snapshot, save

LOG = click_log(6, 4)
JUDGED = table(6).assign(judge=np.arange(72) % 4)[["query", "doc", "label", "judge"]]


def test_rows_that_are_taken_keep_their_own_grades_clicks_and_model_labels():
    data = harness.load(LOG.merge(JUDGED), model_labels="judge", columns={"label": "label"})
    rows = np.random.default_rng(0).choice(72, 40)
    taken, docs = data.evidence.take(rows), data.docs[rows]
    counts = LOG.groupby("doc")["clicked"].agg(["sum", "count"]).loc[docs]
    expected = JUDGED.set_index("doc").loc[docs]
    np.testing.assert_array_equal([taken.grades.labels, taken.judges.of("judge")], expected[["label", "judge"]].T)
    np.testing.assert_array_equal([taken.clicks.total, taken.clicks.impressions], counts.T)


def rounds_of(rows, probability=1.0):
    labelled = pd.DataFrame(rows, columns=["query", "doc", "label"])
    return Rounds.of(labelled, np.ones(len(labelled), bool), np.full(len(labelled), probability))


def with_outside(**keys):
    """Two queries of three rows, of which `d2` is unjudged, and two judged documents that are no candidates."""
    frame = table(2, 3).assign(label=[0, 1, np.nan, 2, 0, 1], incumbent=[3.5, 2.5, 1.5, 1.5, 2.5, 3.5])
    outside = pd.DataFrame({"query": ["q0", "q1"], "doc": ["x", "y"], "label": [2, 1]})
    pd.concat([frame[["query", "doc", "label"]].dropna(), outside]).to_csv("judged.csv", index=False)
    return loaded(frame.drop(columns="label"), judgments="judged.csv", **keys)


def by_doc(rows):
    return dict(zip(rows["doc"], rows["label"], strict=True))


def test_a_later_grade_replaces_the_earlier_one_among_the_candidates_and_outside_them(here):
    rounds = rounds_of([("q1", "z", 2.0), ("q1", "d3", 0.0), ("q0", "x", 0.0), ("q0", "d2", 2.0)])
    grades = rounds.on_top_of(with_outside(), [])
    assert grades.labels.tolist() == [0, 1, 2, 0, 0, 1] and by_doc(grades.outside) == {"x": 0, "y": 1, "z": 2}


def test_only_a_new_grade_that_was_drawn_stands_for_others(here):
    labelled = pd.DataFrame({"query": ["q1", "q0", "q0"], "doc": ["d3", "d2", "d0"], "label": 1.0})
    rounds = Rounds.of(labelled, np.array([False, True, True]), np.array([0.5, 0.25, np.nan]))
    later = rounds.on_top_of(with_outside(), []).later
    assert later.chances.tolist() == [1, 1, 0.25, 1, 1, 1] and np.flatnonzero(later.is_new).tolist() == [0, 2]


def test_a_pool_hides_the_grades_below_it_and_outside_the_candidates_and_keeps_them_as_truth(here):
    data = with_outside()
    for pool in (data.pooled(1), data.pooled(2).pooled(1)):
        np.testing.assert_array_equal(pool.labels, [0, np.nan, np.nan, np.nan, np.nan, 1])
        np.testing.assert_array_equal(pool.truth.labels, [0, 1, np.nan, 2, 0, 1])
        assert pool.evidence.outside["label"].isna().all() and by_doc(pool.truth.outside) == {"x": 2, "y": 1}


def test_the_true_view_counts_the_hidden_grades_outside_the_candidates(here):
    data = with_outside().pooled(2).with_features(())
    means = contest_of(data, {"eval": {"metric": "recall@2"}}).evaluator.measured("true").means
    assert means == pytest.approx([(1 / 2 + 1 / 3) / 2])


def test_a_snapshot_gives_back_every_part(here):
    outside = pd.DataFrame({"query": ["q0"], "doc": ["x"], "label": [2]})
    pd.concat([JUDGED.drop(columns="judge"), outside]).eval("label = label + 1").to_csv("judged.csv", index=False)
    frame = LOG.merge(JUDGED.drop(columns="label")).assign(title=lambda rows: "About " + rows["doc"])
    data = harness.load(frame, judgments="judged.csv", model_labels="judge", scale=[1, 4], pool={"depth": 5})
    model = Baseline("model.txt", feature(data, "a"), feature(data, "c"), {"bytes": 9.0})
    data = replace(data, baselines={**data.baselines, "model": model})
    found = open_snapshot(save(data, here))

    def arrays(each):
        ours, theirs = each.baselines["model"], each.incumbent
        return each.features, each.truth.labels, ours.given, ours.nudged, theirs.given, theirs.nudged

    def tables(each):
        evidence = each.evidence
        bodies = evidence.grades, evidence.clicks, evidence.judges
        return each.candidates, each.shown, each.truth.outside, evidence.outside, *(body.table for body in bodies)

    np.testing.assert_equal(arrays(found), arrays(data))
    for ours, theirs in zip(tables(found), tables(data), strict=True):
        assert theirs.size and ours.to_csv() == theirs.to_csv()
    assert (found.schema, found.evidence.grades.scale) == (data.schema, Scale(1, 4))
    assert (found.baselines["model"].source, found.baselines["model"].cost) == ("model.txt", {"bytes": 9})
    assert replace(found).fingerprint == found.fingerprint == data.fingerprint


def test_the_same_labels_as_marks_and_as_judgments_are_two_snapshots(here):
    frame = table(10).assign(label=[1, 0, np.nan] * 40)
    for only_positives in (True, False):
        found = open_snapshot(save(harness.load(frame, only_positives=only_positives), here))
        assert found.evidence.grades.only_positives == only_positives
        assert found.evidence.deciding.known.sum() == (120 if only_positives else 80)
