"""The examination curve, training on clicks and the verdict, against the truth that made the clicks."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor
from support import click_log, command, contest_of, feature, held_out_ndcg, scores_of, summary_of, table, train

import harness
from harness.arrays import spread
from harness.config import SplitConfig
from harness.data.splits import split_queries
from harness.estimation.examination import Curve, fit_curve
from harness.objectives.loss import LOSSES

QUICK = {"rounds": 25, "learning_rate": 0.3}


def curve_of(log, **columns):
    data = harness.load(log, columns=columns)
    return fit_curve(data, data.feature_names)


@pytest.mark.parametrize("exponent", [0.0, 0.5, 1.5])
def test_repeats_give_the_true_curve_within_its_interval(exponent):
    curves, true = (
        [curve_of(click_log(sessions=10, exponent=exponent, seed=n)) for n in range(10)],
        np.arange(1, 9) ** -exponent,
    )
    assert {curve.source for curve in curves} == {"repeats"}
    assert np.mean([curve.exponent for curve in curves]) == pytest.approx(exponent, abs=0.08)
    assert sum(low < exponent < high < low + 0.8 for low, high in (curve.exponents for curve in curves)) >= 8
    assert np.mean([(low <= true) & (true <= high) for low, high in (curve.band() for curve in curves)]) >= 0.85


def test_the_curve_is_poisson_regression_with_an_effect_for_each_result():
    log = click_log(40, 200, shown=3).dropna()
    counts = log.groupby(["doc", "position"], as_index=False)["clicked"].agg(["mean", "size"])
    design = pd.concat([pd.get_dummies(counts["position"]).iloc[:, 1:], pd.get_dummies(counts["doc"])], axis=1)
    oracle = PoissonRegressor(alpha=1e-9, fit_intercept=False, solver="newton-cholesky")
    oracle.fit(design.to_numpy(float), counts["mean"], counts["size"])
    np.testing.assert_allclose(curve_of(log).log_examination[1:], oracle.coef_[:2], atol=0.02)


def test_each_kind_of_evidence_is_used_and_named():
    fixed = click_log(jitter=0, exponent=0.7)
    shuffled = click_log(600, 1, jitter=100, exponent=0.7).assign(query=lambda rows: "r" + rows["query"], random=1)
    curves = [
        curve_of(fixed.assign(propensity=fixed["position"] ** -0.7), propensity="propensity"),
        curve_of(pd.concat([fixed, shuffled]), randomised="random"),
        curve_of(fixed),
    ]
    assert [curve.source for curve in curves] == ["propensities", "randomised", "assumed"]
    assert curves[0].exponent == pytest.approx(0.7) and curves[1].exponents[0] < 0.7 < curves[1].exponents[1]
    assert curves[2].exponents == (0, 2) and curves[2].exponent == pytest.approx(0.7, abs=0.2)


def true_ndcg(data, run):
    labels = data.rows[["doc"]].merge(table(len(data.query_ids)), how="left")["label"].to_numpy()
    return harness.evaluate(run.scores, labels[run.rows], data.queries[run.rows]).mean().iloc[0]


@pytest.fixture(scope="module")
def swayed():
    """The logging ranker sorts by c, which says nothing of relevance."""
    frame, random = table(200), np.random.default_rng(1)
    pages = []
    for _ in range(30):
        position = (frame["c"] + 0.3 * random.normal(size=len(frame))).groupby(frame["query"]).rank(ascending=False)
        clicked = random.random(len(frame)) < (0.2 + 0.1 * (2 ** frame["label"] - 1)) / position**1.3
        pages.append(frame.drop(columns="label").assign(position=position, clicked=clicked))
    return pd.concat(pages)


@pytest.fixture(scope="module")
def swayed_data(swayed):
    return harness.load(swayed)


@pytest.mark.parametrize("ranker", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("objective", LOSSES)
def test_debiasing_helps_every_objective(swayed_data, ranker, objective):
    data, keys = (
        swayed_data,
        {"ranker": {"name": ranker, **QUICK}, "objective": objective, "split": {"folds": 1}},
    )
    assert true_ndcg(data, train(data, **keys)) > true_ndcg(data, train(data, debias="none", **keys)) + 0.05


def test_a_folds_scores_ignore_its_test_clicks():
    log = click_log(40)
    data = harness.load(log)
    test = spread(split_queries(data, SplitConfig(1)).tested, data.offsets)
    changed = harness.load(
        log.assign(clicked=log["clicked"].mask(log["query"].isin(data.queries[test]) & (log["position"] == 7), 1))
    )
    before, after = (scores_of(each, train(each, ranker=QUICK, split={"folds": 1}))[test] for each in (data, changed))
    assert (before == after).all()


@pytest.mark.parametrize("metric", ["ndcg@10", "map"])
def test_a_better_run_that_raw_clicks_call_worse_is_called_better(swayed, metric):
    review = harness.compare(swayed.assign(new=swayed["a"] + 0.7 * swayed["b"]), ["c", "new"], {"eval.metric": metric})
    assert review.verdict.unjudged.views["plain"].interval[1] < 0
    assert (review.verdict.outcome, review.flags[0].code) == ("better", "position_bias")
    assert f"debiased {metric}" in review.markdown() and f"{metric}, raw clicks" in review.markdown()


def test_the_debiased_figure_is_the_metric_on_true_attractiveness():
    log = click_log(200, 60, shown=12, jitter=2)
    frame = table(200).assign(gain=lambda rows: 0.05 + 0.12 * (2 ** rows["label"] - 1))
    old, new = (
        harness.evaluate(frame[run], frame["gain"], frame["query"], gain="linear").mean().iloc[0] for run in "ba"
    )
    verdict = harness.compare(log, ["b", "a"]).verdict
    assert verdict.interval[0] < new - old < verdict.interval[1] and verdict.difference == pytest.approx(
        new - old, abs=0.02
    )


def test_where_the_order_never_varies_the_verdict_waits_for_judgments():
    log = click_log(jitter=0, shown=12)
    review = harness.compare(log, {"old": "b", "new": log["a"] + 0.7 * log["b"]})
    assert (review.verdict.reason, review.summary.decision.action) == ("position_bias", "judge")
    filled = review.to_judge.drop(columns="label").merge(table(150)[["doc", "label"]])
    later = review.with_judgments(filled)
    assert later.verdict.outcome == "better" and not later.summary.data.labels_are_clicks
    assert review.with_judgments(filled.head(5)).summary.data.labels_are_clicks


def test_no_flag_without_bias():
    assert harness.compare(click_log(exponent=0), ["b", "a"]).summary.audits["position_bias"].status == "clear"


def test_with_judgments_too_clicks_train_and_judgments_decide():
    log, judged = click_log(), table(150)[["doc", "label"]]
    upside_down = harness.load(log.merge(judged.assign(label=3 - judged["label"])), columns={"label": "label"})
    assert held_out_ndcg(upside_down, train(upside_down, ranker=QUICK)) < 0.8
    review = harness.compare(log.merge(judged), ["b", "a"], {"data.columns.label": "label"})
    assert review.verdict == harness.compare(table(150), ["b", "a"]).verdict
    agreement = review.summary.audits["position_bias"].evidence.agreement
    assert 0.5 < agreement.debiased < 1 and f"{agreement.debiased:.0%} of pairs" in review.summary.cautions[0]


def test_a_log_needs_no_other_key(here, shared_store):
    click_log().to_csv("log.csv", index=False)
    assert command("data.path=log.csv", "name=s", "hydra/launcher=basic") == 0
    summary = summary_of("s")
    assert (summary["decision"]["action"], summary["baseline"]) == ("ship", "incumbent")
    assert (here / "reports/s/examination.png").is_file() and summary["runs"][-1]["axes"]["debias"] == "ips"
    assert command("predict", "s", "log.csv", "out=scores.csv") == command("explain", "s", "q1") == 0


def test_real_randomised_searches_give_a_curve_that_the_assumed_range_covers(public):
    log = pd.concat(map(pd.read_csv, sorted((public / "expedia").glob("*.csv.gz"))))
    measured, assumed = (curve_of(part, doc="prop_id") for part in (log, log[log["random_bool"] == 0]))
    assert (measured.source, assumed.source) == ("randomised", "assumed")
    assert assumed.exponents[0] < measured.exponents[0] < measured.exponents[1] < assumed.exponents[1]


def test_each_impression_counts_by_its_own_propensity_and_not_by_its_positions():
    log = click_log(20, 5).dropna()
    log["propensity"] = np.random.default_rng(0).uniform(0.1, 1, len(log))
    data = harness.load(log, columns={"propensity": "propensity"})
    curve = fit_curve(data, data.feature_names)
    for tilt in (0, 0.5):
        expected = (log["propensity"] / log["position"] ** tilt).groupby(log["doc"]).sum()[data.docs]
        np.testing.assert_allclose(curve.examinations(data.evidence.clicks, tilt), expected, rtol=1e-6)


def swapped_pairs(never_shown):
    """Each query's two results were shown equally often at both positions: 200 clicks on top, and 100 below."""
    pairs = table(50, 2).drop(columns="label")
    parts = [pairs.assign(position=at, impressions=10, clicks=clicks) for at, clicks in ((1, [3, 1] * 50), (2, 1))]
    return harness.load(pd.concat([*parts, *[pairs.assign(doc=pairs["doc"] + "x")] * never_shown]))


@pytest.mark.parametrize("never_shown", [False, True])
def test_the_range_reaches_both_ends_of_a_measured_curves_interval(never_shown):
    """The exponent is the log of a ratio of two counts, whose variance is the sum of their inverses."""
    data = swapped_pairs(never_shown)
    estimator = contest_of(data, new=feature(data, "a")).estimator
    reach = 1.96 * np.sqrt(1 / 200 + 1 / 100) / np.log(2) + 0.1  # and a tenth, for users who are unlike the model
    tilted = [each for each in estimator.range.assumptions if each.tilt]
    assert [each.tilt for each in tilted] == pytest.approx([-reach, reach], rel=0.01)
    assert {(each.odds, each.trust) for each in tilted} == {(1, 1)}
    untilted = {(each.odds, each.trust) for each in estimator.range.assumptions if not each.tilt}
    assert untilted == {(1, 1), *(product((0.5, 1.5), (1, 0.5)) if never_shown else ())}


def test_the_interval_widens_with_the_doubt_about_a_measured_curve(monkeypatch):
    log = click_log(60, 5, jitter=0.5, shown=12)
    ranged = harness.compare(log, ["b", "a"]).verdict
    monkeypatch.setattr(Curve, "tilts", (0.0, 0.0))
    certain = harness.compare(log, ["b", "a"]).verdict
    assert curve_of(log).is_measured and ranged.difference == certain.difference
    assert ranged.interval[0] < certain.interval[0] - 0.05 and ranged.interval[1] >= certain.interval[1]


def test_an_assumed_curve_is_doubted_at_every_corner_of_the_range():
    data = harness.load(click_log(30, 5, jitter=0))
    estimator = contest_of(data, new=feature(data, "a")).estimator
    guess = estimator.lineup.curve.exponent
    found = {(each.odds, each.trust, round(guess + each.tilt, 9)) for each in estimator.range.assumptions}
    assert found >= set(product((0.5, 1.5), (1, 0.5), (0, 2))) and estimator.doubt == "position_bias"
