"""The figures beside the verdict, on cases that can be counted by hand."""

import numpy as np
import pandas as pd
import pytest
from review.handmade import as_given, as_trained, at_one, duel, duels, hits, reviewed, scoring
from scipy import stats
from support import table

import harness
from harness.records.study import AskedCell, History
from harness.records.summary import QueryCounts


@pytest.mark.parametrize(
    ("used", "values", "recommended"),
    [(None, ["skip", "soft"], None), ("skip", ["auto", "skip"], "skip"), ("skip", ["auto", "default"], "auto")],
)
def test_values_that_name_one_run_have_no_effect(used, values, recommended):
    run = as_trained("new", scoring(hits(30)), settings={"ties": used})
    history = History(requests=[AskedCell({"ties": value}, run.record.id) for value in values])
    summary = reviewed(duels(30), [as_given("old", scoring(hits(15, 15))), run], at_one(), history)
    assert [(each.axis, each.value) for each in summary.recommendations] == [("ties", recommended)]
    assert [(each.matched, each.pairs, each.difference) for each in summary.effects] == [(1, 0, None)]
    assert summary.not_applicable == (() if used else ("ties",))
    assert (summary.cells.asked, summary.cells.distinct) == (2, 1)


def test_a_withheld_verdict_recommends_nothing():
    runs = [as_trained(name, scoring(hits(count, 40 - count))) for name, count in (("linear", 30), ("trees", 40))]
    history = History(requests=[AskedCell({"ranker": run.record.settings["ranker"]}, run.record.id) for run in runs])
    for old, recommended in ((hits(20, 20), ["trees"]), (hits(0, 40), [])):
        summary = reviewed(duels(40), [as_given("incumbent", scoring(old), "baseline"), *runs], at_one(), history)
        assert [each.value for each in summary.recommendations] == recommended


def test_each_seed_has_its_own_figures_and_a_configuration_their_mean():
    runs = [
        as_trained(
            "new", scoring(hits(count, 40 - count)), seed, trace={"valid_score": scoring(hits(valid, 40 - valid))}
        )
        for seed, (count, valid) in enumerate([(24, 10), (28, 30), (38, 20)])
    ]
    history = History(requests=[AskedCell({"seed": str(seed)}, run.record.id) for seed, run in enumerate(runs)])
    summary = reviewed(duels(40), [as_given("old", scoring(hits(20, 20))), *runs], at_one(), history)
    old, *seeds = summary.runs
    assert [run.metrics["precision@1"] for run in seeds] == pytest.approx([0.6, 0.7, 0.95])
    assert [run.validation for run in seeds] == pytest.approx([0.25, 0.75, 0.5])
    assert seeds[0].seed_spread == pytest.approx(stats.tstd([0.6, 0.7, 0.95]))
    assert (old.validation, old.seed_spread, old.against_baseline) == (None, None, None)
    assert summary.configurations["new"]["mrr"] == pytest.approx(0.75 + 0.25 / 2)
    assert (summary.verdict.winner, summary.verdict.difference) == ("new/seed=1", pytest.approx(0.25))
    assert summary.effects == summary.recommendations == ()


def test_runs_that_would_share_a_name_are_not_taken_for_seeds():
    runs = [as_trained("new", scoring(hits(30)), seed, settings={"ranker.rounds": 10 + seed}) for seed in range(2)]
    assert len(reviewed(duels(30), runs).configurations) == 2


def test_two_seeds_are_told_apart_and_have_a_spread():
    first, second = reviewed(duels(20), [as_trained("new", scoring(hits(20)), seed) for seed in range(2)]).runs
    assert (first.name, second.name, second.configuration, second.seed_spread) == ("new/seed=0", "new/seed=1", "new", 0)


def test_the_most_important_features_come_first():
    run = as_trained("new", scoring(hits(20)), importance={"a": 0.2, "b": 0.7, "c": 0.1})
    assert list(reviewed(duels(20), [run]).runs[0].importance) == ["b", "a", "c"]


def test_calibration_is_the_gap_between_the_predicted_and_the_observed_rate():
    settings = {"objective.threshold": 1}
    run = as_trained("new", np.tile([0.75, 0.15], 20), settings=settings, meaning="probability")
    old, new = reviewed(duels(20), [as_given("old", scoring(hits(10, 10))), run]).runs
    assert new.metrics["calibration_error"] == pytest.approx((0.25 + 0.15) / 2)
    assert "calibration_error" not in old.metrics


def test_curves_are_averaged_over_the_rounds_that_every_fold_reached():
    curves = pd.DataFrame({"fold": [0, 0, 0, 1, 1], "round": [1, 2, 3, 1, 2], "metric": [1, 2, 9, 3, 4], "loss": 1})
    run = as_trained("new", scoring(hits(20)), trace={"curves": curves}, rounds=[3, 2])
    assert reviewed(duels(20), [run]).tables.curves[["round", "metric"]].to_numpy().tolist() == [[1, 2], [2, 3]]


def test_the_worst_queries_and_the_examples_are_those_that_moved():
    summary = duel(old=[1, 1, 0, 1, 0, 0.5], new=[1, 0.5, 1, 0, 0, 1])
    worst = [(each.query, each.winner, each.baseline, each.difference) for each in summary.worst_queries]
    assert worst == [("q3", 0, 1, -1), ("q1", 0.5, 1, -0.5)]
    examples = summary.tables.examples
    assert [(each.query, each.difference) for each in examples] == [("q2", 1), ("q5", 0.5), ("q3", -1), ("q1", -0.5)]
    first = examples[0]
    assert (first.baseline, first.winner) == ("old", "new")
    assert [(each.doc, each.grade, each.other_rank) for each in first.winner_results] == [("d4", 1, 2)]
    assert [each.doc for each in first.baseline_results] == ["d5"]


def test_a_segment_has_the_difference_on_its_own_queries():
    old, new = hits(15, 25), hits(0, 5, 26, 9)
    runs = [as_given("old", scoring(old)), as_given("new", scoring(new))]
    frame = duels(40, market=np.repeat(["de", "fr"], [25, 15]))
    de, fr = reviewed(frame, runs, at_one(), columns={"segment": "market"}).segments
    assert (de.segment, de.queries, fr.segment, fr.queries, fr.difference) == ("de", 25, "fr", 15, pytest.approx(0.4))
    assert de.interval == pytest.approx(stats.ttest_rel(new[:25], old[:25]).confidence_interval())


def test_queries_are_banded_in_thirds_by_the_length_of_their_lists():
    frame = table(9, 10).assign(label=[1, *[0] * 9] * 9)
    summary = harness.compare(frame[frame.index % 10 < frame.index // 10 + 2], ["b", "a"]).summary
    assert [(each.segment, each.queries) for each in summary.segments] == [("2 to 4", 3), ("5 to 7", 3), ("8 to 10", 3)]


def test_every_kind_of_query_is_counted():
    lists = {
        "usual": [2, 0, 1, 0],
        "partly judged": [1, np.nan, 0],
        "one grade so far": [1, np.nan],
        "one grade": [1, 1],
        "single": [2],
        "another single": [2],
        "also one grade": [2, 2],
        "empty": [0, 0],
        "unresolved": [0, 0, np.nan],
        "unjudged": [np.nan, np.nan],
    }
    frame = table(1, 22).assign(query=[q for q in lists for _ in lists[q]], label=np.concatenate([*lists.values()]))
    summary = harness.compare(frame, ["b", "a"]).summary
    assert summary.query_counts == QueryCounts(
        plain=7, condensed=7, estimated=8, left_out=2, unresolved=1, order_cannot_matter=4,
        left_out_ids=("empty", "unresolved"), without_judgments=("unjudged",),
    )  # fmt: skip
    facts = summary.data
    assert (facts.rows, facts.queries, facts.empty_queries, facts.unresolved_queries) == (22, 10, 1, 2)
    assert (facts.grades, facts.label_range, facts.judged_share) == ({"0": 7, "1": 5, "2": 5}, (0, 2), 17 / 22)
    assert vars(facts.list_length) == {"min": 1, "median": 2, "max": 4}
    assert {each.segment: each.queries for each in summary.segments if each.by == "judgments"} == {
        "resolved": 7,
        "unresolved": 1,
    }


def test_grades_are_shown_on_the_scale_that_they_came_on():
    frame = duels(4).assign(label=[3, 1] * 4)
    runs = {"old": scoring(hits(0, 4)), "new": scoring(hits(4))}
    summary = harness.compare(frame, runs, {"data.scale": [1, 3]}).summary
    assert summary.data.grades == {"1": 4, "3": 4}
    assert [result.grade for result in summary.tables.examples[0].winner_results] == [3, 1]
