"""Differences and their intervals, against scipy and sums done by hand."""

from dataclasses import replace

import numpy as np
import pytest
from review.handmade import as_given, as_trained, at_one, duels, hits, loaded, pooled, scoring
from scipy import stats
from sklearn.metrics import ndcg_score
from support import contest_of, table

import harness
from harness.estimation.assumptions import AS_MODELLED
from harness.estimation.differences import Measurement, differences

OLD, NEW = hits(15, 25), hits(0, 5, 26, 9)  # 16 wins and 5 losses


def evaluator_of(config=None, frame=None, **runs):
    data = loaded(duels(len(runs["old"])) if frame is None else frame)
    return contest_of(data, config or at_one(), **{name: scoring(each) for name, each in runs.items()}).evaluator


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_one_comparison_has_students_interval_and_the_sign_tests_p_value(confidence):
    found = evaluator_of(at_one(confidence=confidence), old=OLD, new=NEW).compare("new", "old")
    expected, error = stats.ttest_rel(NEW, OLD).confidence_interval(confidence), stats.sem(NEW - OLD)
    assert (found.mean, found.queries, found.units) == pytest.approx((11 / 40, 40, 40))
    assert found.interval == pytest.approx(expected) and found.modelled_interval == pytest.approx(expected)
    assert found.p_value == pytest.approx(stats.binomtest(16, 21).pvalue, abs=0.008)
    assert stats.norm.sf(stats.t.ppf((1 + confidence) / 2, 39) - found.detectable / error) == pytest.approx(0.8)


def test_related_queries_count_once():
    frame = duels(40, user=np.arange(40) // 4)
    runs = {"old": scoring(OLD), "new": scoring(NEW)}
    found = contest_of(loaded(frame, columns={"group": "user"}), at_one(), **runs).against_baseline["new"]
    assert (found.queries, found.units) == (40, 10)
    by_user = (NEW - OLD).reshape(10, 4).mean(axis=1)
    assert found.interval == pytest.approx(stats.ttest_1samp(by_user, 0).confidence_interval())


def test_a_comparison_on_some_queries_ignores_the_others():
    some = np.arange(40) < 25
    found = evaluator_of(old=OLD, new=NEW).compare("new", "old", queries=some)
    assert found.queries == 25
    assert found.interval == pytest.approx(stats.ttest_rel(NEW[some], OLD[some]).confidence_interval())


def test_the_more_challengers_the_wider_each_interval():
    random = np.random.default_rng(0)
    runs = {f"run{number}": scoring(random.integers(0, 2, 200)) for number in range(7)}
    contest = contest_of(loaded(duels(200)), at_one(), **runs)
    widening = np.ptp(contest.against_baseline["run1"].interval) / np.ptp(
        contest.evaluator.compare("run1", "run0").interval
    )
    assert 1.2 < widening <= stats.t.isf(0.025 / 6, 199) / stats.t.isf(0.025, 199) + 1e-9


@pytest.mark.parametrize(("queries", "interval"), [(5, (0, 1)), (8, (1, 1))])
def test_a_clean_sweep_excludes_zero_only_if_chance_could_not_give_it(queries, interval):
    """Chance gives one with a probability of 2 / 2^queries, though Student's interval has no width."""
    evaluator = evaluator_of(old=np.zeros(queries), new=np.ones(queries))
    assert evaluator.compare("new", "old").interval == interval
    assert evaluator.compare("old", "new").interval == (-interval[1], -interval[0])


def test_seeds_are_averaged_query_by_query():
    seeds = [NEW, hits(30, 10), hits(0, 20, 20)]
    runs = {f"seed{seed}": as_trained("new", scoring(each), seed) for seed, each in enumerate(seeds)}
    contest = contest_of(loaded(duels(40)), at_one(), old=scoring(OLD), **runs)
    expected = stats.ttest_rel(np.mean(seeds, axis=0), OLD).confidence_interval()
    assert contest.challengers == ["new"] and contest.against_baseline["new"].interval == pytest.approx(expected)
    assert contest.representative("new").name == "new/seed=1"


def test_the_interval_spans_every_assumption_and_adds_the_variance_of_the_draws():
    values = np.random.default_rng(0).random((30, 2))
    draws = np.array([[0.0, 0.1], [0.0, -0.1]])  # the difference has a deviation of 0.1
    shifted = [Measurement(values + np.array([0, shift]), np.ones(30), draws) for shift in (0, -0.2, 0.3)]
    (found,) = differences(shifted, np.array([[-1.0], [1.0]]), 0.95, None, None)
    gaps = values[:, 1] - values[:, 0]
    mean, margin = gaps.mean(), stats.t.isf(0.025, 29) * np.sqrt(stats.sem(gaps) ** 2 + 0.01)
    assert (found.mean, found.sampling_error) == pytest.approx((mean, stats.sem(gaps)))
    assert found.modelled_interval == pytest.approx((mean - margin, mean + margin))
    assert found.interval == pytest.approx((mean - 0.2 - margin, mean + 0.3 + margin))


def test_a_query_counts_by_its_weight_and_only_where_both_runs_have_a_figure():
    values = np.array([[0, 1], [0, 0.5], [np.nan, 0], [np.nan, np.nan]])
    measurement = Measurement(values, np.array([1, 0.5, 0.5, 1]), np.zeros((1, 2)))
    (found,) = differences([measurement], np.array([[-1.0], [1.0]]), 0.95, None, None)
    assert (measurement.queries, *measurement.means) == pytest.approx((3, 0, 1.25 / 2))
    assert (found.queries, found.mean) == pytest.approx((2, 1.25 / 1.5))


def test_each_view_treats_unjudged_documents_in_its_own_way():
    frame = table(12).assign(
        label=lambda rows: rows["label"].mask(rows.index % 12 == 0, 1), incumbent=[9, *[0] * 11] * 12
    )
    data = loaded(frame.assign(incumbent=frame["incumbent"] + frame["b"])).pooled(5)
    evaluator = contest_of(data, new=data.features[:, 0]).evaluator
    labels, truth, scores = (x.reshape(12, 12) for x in (data.labels, data.truth.labels, data.features[:, 0]))
    judged = ~np.isnan(labels)
    expected = {
        "plain": ndcg_score(2 ** np.nan_to_num(labels) - 1, scores, k=10),
        "condensed": ndcg_score(2 ** labels[judged].reshape(12, 5) - 1, scores[judged].reshape(12, 5), k=10),
        "true": ndcg_score(2**truth - 1, scores, k=10),
    }
    assert {view: evaluator.measured(view).means[1] for view in expected} == pytest.approx(expected)


def test_only_test_queries_are_measured_and_only_validation_queries_choose():
    frame = duels(60, fold=np.repeat(["train", "valid", "test"], 20))
    runs = {"lucky": hits(25, 15, 20), "sound": hits(0, 20, 25, 15)}
    trained = {name: as_trained(name, scoring(by_query)) for name, by_query in runs.items()}
    contest = contest_of(loaded(frame), at_one(), old=scoring(hits(50, 10)), **trained)
    assert contest.evaluator.measured().queries == 20
    assert contest.evaluator.measured().means == pytest.approx([0.5, 1, 0.25])
    assert contest.selection_scores[1:] == pytest.approx([0.25, 1]) and contest.winner == "sound"


@pytest.mark.parametrize(("depth", "overrating"), [(15, 2), (4, 3), (1, 5)])
def test_the_shallower_the_pool_the_wider_the_range_of_assumptions(depth, overrating):
    """One over the root of the judged share, from 2 to 5."""
    frame = pooled(table(20, 36), depth)
    verdict = harness.compare(frame, ["b", "a"], {"eval.metric": "ndcg@36"}).verdict
    assert [(each.odds, each.trust) for each in verdict.unjudged.assumptions] == [(1, 1), (1 / overrating, 1), (1.5, 1)]
    with_features = contest_of(loaded(frame), old=frame["b"].to_numpy(), new=frame["a"].to_numpy()).estimator
    expected = [(1, 1), (1 / overrating, 1), (1 / overrating, 0.5), (1.5, 1), (1.5, 0.5)]
    assert [(each.odds, each.trust) for each in with_features.range.assumptions] == expected


def test_the_ends_of_a_range_count_as_one_more_error():
    values = np.column_stack((np.zeros(100), np.tile([0.0, 0.2], 50)))
    centre, contrast = Measurement.exact(values), np.array([[-1.0], [1.0]])
    ends = tuple(Measurement.exact(values + np.array([0, move])) for move in (-0.04, 0.01))
    (plain,), (ranged,) = (
        differences([each], contrast, 0.95, None, None) for each in (centre, replace(centre, ends=ends))
    )
    margin = plain.high - 0.1
    assert ranged.interval == pytest.approx((0.1 - np.hypot(margin, 0.04), 0.1 + np.hypot(margin, 0.01)))


def test_the_estimate_is_the_mean_over_the_completed_labels():
    frame = pooled(table(15, 4), 2)
    evaluator = contest_of(loaded(frame), old=frame["b"].to_numpy(), new=frame["a"].to_numpy()).evaluator
    estimate, model = evaluator.measured("estimated"), evaluator.estimator.model
    completed = [labels.copy() for (labels,) in model.draws([AS_MODELLED], len(estimate.draws))]
    values = np.array([harness.evaluate(frame["a"], labels, frame["query"]).iloc[:, 0] for labels in completed])
    assert estimate.weights == pytest.approx(np.mean(~np.isnan(values), axis=0)) and estimate.weights.min() < 1
    assert estimate.values[:, 1] == pytest.approx(np.nanmean(values, axis=0))
    assert estimate.draws[:, 1] == pytest.approx(np.nanmean(values, axis=1))


def test_a_copy_of_a_run_and_the_order_of_the_runs_leave_the_estimate_alone():
    frame = pooled(table(20), 4)
    alone, copied = (
        harness.compare(frame, runs).summary.configurations
        for runs in ({"old": "b", "new": "a"}, {"new": "a", "copy": 2 * frame["a"], "old": "b"})
    )
    assert alone["new"] == pytest.approx(copied["new"]) and alone["old"] == pytest.approx(copied["old"])


def test_the_discount_gap_is_the_difference_in_dcg_weights():
    runs = {"old": as_given("old", scoring([1, 1, 0, 0, 0])), "new": as_given("new", scoring([0, 1, 1, 0, 0]))}
    step = 1 - 1 / np.log2(3)
    gap = contest_of(loaded(duels(5)), **runs).discount_gap("new")
    assert gap == pytest.approx([-step, step, 0, 0, step, -step, 0, 0, 0, 0])


def test_a_query_without_a_judgment_is_not_estimated():
    frame = pooled(table(20), 6)
    summary = harness.compare(frame.assign(label=frame["label"].mask(frame.index < 36)), ["b", "a"]).summary
    assert summary.verdict.queries == 17 and not summary.tables.to_judge["query"].isin(["q0", "q1", "q2"]).any()


def test_unjudged_documents_outside_the_test_part_call_for_no_estimate():
    frame = duels(30, fold=np.repeat(["train", "valid", "test"], 10))
    for row, is_estimated in ((1, False), (21, False), (41, True)):
        data = loaded(frame.assign(label=frame["label"].mask(frame.index == row)))
        contest = contest_of(data, old=scoring(hits(30)))
        assert contest.lineup.has_unjudged == contest.estimator.is_modelled == is_estimated


def test_documents_below_every_runs_top_do_not_widen_the_range_of_assumptions():
    frame = pooled(table(20, 36), 2)
    verdict = harness.compare(
        frame, {"old": "b", "new": frame["b"] + 0.1 * frame["a"]}, {"eval.metric": "ndcg@3"}
    ).verdict
    assert min(each.odds for each in verdict.unjudged.assumptions) == 1 / 2


@pytest.mark.parametrize("metric", ["ndcg@3", "map"])
def test_the_estimate_is_near_the_plain_figure_if_one_document_is_unjudged(metric):
    frame = table(40)
    frame.loc[0, "label"] = np.nan
    figures = harness.compare(frame, ["b", "c"], {"eval.metric": metric}).summary.configurations["c"]
    assert figures[f"{metric}:estimated"] == pytest.approx(figures[metric], abs=0.01)


def test_the_discount_gap_stops_at_the_cutoff_and_leaves_out_validation_queries():
    frame = duels(6, fold=np.repeat(["train", "valid", "test"], 2))
    contest = contest_of(loaded(frame), at_one(), old=scoring(hits(0, 6)), new=scoring(hits(6)))
    assert contest.discount_gap("new").tolist() == [0, 0, 0, 0, 1, -1, 1, -1]
