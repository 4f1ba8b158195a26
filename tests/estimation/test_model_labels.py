"""Model labels as evidence: what they gain, what they cost, and what no judge can do."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from judged_by_models import RUNS, answered, flags_of, in_top, judges_in, true_lead, with_judge, world
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression
from sklearn.metrics import cohen_kappa_score
from support import contest_of, feature, relabelled, table

import harness
from harness.config import DataConfig, UnjudgedConfig
from harness.data.runs import read_runs
from harness.estimation.assumptions import AS_MODELLED, Assumption
from harness.estimation.judgments import Completed, prediction_powered
from harness.estimation.signals import signals_of
from harness.records.run import Run, RunRecord
from harness.review.audits.finding import AUDITS
from harness.training.parts import Part, Targets
from harness.training.targets import impute


def width(review):
    low, high = review.verdict.interval
    return high - low


def figures(review):
    return [review.verdict.difference, *review.verdict.interval]


def test_a_good_judge_cuts_the_error_and_narrows_the_interval():
    errors, widths = [], []
    for seed in range(4):
        frame = world(seed=seed, new_noise=0.7)
        reviews = with_judge(frame), with_judge(frame, frame["fair"])
        old, new = (harness.evaluate(frame[run], frame["truth"], frame["query"])["ndcg@10"] for run in RUNS)
        errors.append([(each.by_query.set_index("query")["difference"] - (new - old)).abs().mean() for each in reviews])
        widths.append(list(map(width, reviews)))
        assert "model_label_bias" not in flags_of(reviews[1])
    assert np.mean(errors, axis=0)[1] < 0.7 * np.mean(errors, axis=0)[0]
    assert np.median(np.divide(*np.transpose(widths))) > 1.2


@pytest.mark.parametrize("kind", ["random", "constant", "a copy of the new run", "only holes", "only the pool"])
def test_a_useless_judge_changes_nothing(kind):
    frame = world()
    labels = {
        "random": np.random.default_rng(1).integers(0, 4, len(frame)),
        "constant": 3,
        "a copy of the new run": -np.log(frame.groupby("query")["new"].rank(ascending=False)),
        "only holes": frame["fair"].where(frame["label"].isna()),
        "only the pool": frame["fair"].where(frame["label"].notna()),
    }[kind]
    review = with_judge(frame, labels)
    assert figures(review) == figures(with_judge(frame)) and not judges_in(review).judges[0].used
    assert ("Have the judged pairs labelled too" in review.markdown()) == (kind == "only holes")
    assert "the model labels were no help" in review.markdown()


@pytest.mark.parametrize("rescale", [lambda x: 1 + x, lambda x: 25 * x - 40, lambda x: x / 3])
def test_a_judges_scale_does_not_matter(rescale):
    frame = world(40)
    assert figures(with_judge(frame, rescale(frame["fair"]))) == pytest.approx(
        figures(with_judge(frame, frame["fair"])), abs=1e-6
    )


def test_a_judge_may_give_distances_where_lower_is_better():
    frame = world(40)
    rising, falling = (with_judge(frame, sign * frame["fair"]).verdict.difference for sign in (1, -1))
    assert falling == pytest.approx(rising, abs=0.004) and falling != with_judge(frame).verdict.difference


def test_having_a_label_is_no_evidence_and_no_human_label_is_replaced():
    frame = world(40)
    has_label = frame["label"].notna() | (frame["truth"] > 0)  # as when only pooled documents were sent
    judge, frame = frame["fair"].where(has_label), frame.drop(columns=["fair", "truth"])
    data, bare = harness.load(frame.assign(judge=judge), model_labels="judge"), harness.load(frame)
    helped, alone = (contest_of(each, **{run: feature(each, run) for run in RUNS}).estimator for each in (data, bare))
    ((ours,),), ((theirs,),) = (list(each.model.draws([AS_MODELLED], 2))[:1] for each in (helped, alone))
    labelled, judged = ~np.isnan(data.evidence.judges.of("judge")), ~np.isnan(data.labels)
    assert np.array_equal(ours[~labelled], theirs[~labelled]) and np.array_equal(ours[judged], data.labels[judged])
    assert not np.array_equal(ours, theirs)


def test_several_judges_with_different_gaps_do_better_than_either():
    frame = world(120, new_noise=0.7)
    half = np.arange(len(frame)) % 2 == 0
    frame = frame.assign(first=frame["fair"].where(half), second=(frame["fair"] / 3).where(~half))
    saved = [
        judges_in(harness.compare(frame, RUNS, {"data.model_labels": names})).judgments_saved
        for names in (["first"], ["second"], ["first", "second"])
    ]
    assert saved[2] > 1.3 * max(saved[:2]) > 0


def test_agreement_and_leniency_match_independent_figures():
    frame = world()
    lenient, judged = (frame["fair"] + (frame["fair"] == 0) * (frame.index % 2)), frame["label"].notna()
    (judge,) = judges_in(with_judge(frame, lenient)).judges
    assert (judge.labelled, judge.checked) == (len(frame), judged.sum())
    assert judge.kappa == pytest.approx(cohen_kappa_score(lenient[judged], frame["label"][judged]))
    assert judge.leniency == pytest.approx((lenient - frame["label"]).mean())
    pool = frame.assign(judge=lenient)[judged]
    pairs = pool.merge(pool, on="query").query("label_x > label_y")
    in_order = (np.sign(pairs["judge_x"] - pairs["judge_y"]) + 1) / 2
    assert judge.pair_agreement == pytest.approx(in_order.groupby(pairs["query"]).mean().mean())
    assert judges_in(with_judge(frame, lenient / 3)).judges[0].kappa is None


@pytest.mark.parametrize("favoured", ["its whole top", "its unjudged finds"])
def test_a_judge_that_favours_a_worse_run_is_flagged_and_cannot_make_it_win(favoured):
    frame = world(new_noise=1.3)
    bonus = in_top(frame, "new") & (frame["label"].isna() | (favoured == "its whole top"))
    labels = (frame["fair"] + bonus).clip(0, 3)
    assert true_lead(frame) < 0 < true_lead(frame.assign(truth=frame["label"].fillna(labels)))
    review = with_judge(frame, labels)
    assert "new" in flags_of(review)["model_label_bias"].runs and review.verdict.outcome != "better"
    assert review.verdict.interval[0] <= with_judge(frame).verdict.interval[0]
    assert any("must hold without model labels" in caution for caution in review.summary.cautions)


def test_the_favour_is_the_planted_one():
    frame = world(300)
    noise = np.random.default_rng(2).uniform(0, 4, len(frame)).round()
    labels = frame["truth"].clip(0, 1) + in_top(frame, "new") + (noise > 2) * 2  # from 0 to 4
    assert judges_in(with_judge(frame, labels)).judges[0].favour["new"] == pytest.approx(1 / 4, abs=0.025)


def test_after_random_judgments_the_interval_holds_for_a_judge_that_lies_about_unjudged_results():
    for seed in range(5):
        frame = world(seed=seed, new_noise=1.2)
        first = with_judge(frame, frame["fair"].mask(in_top(frame, "new") & frame["label"].isna(), 3))
        assert first.verdict.difference > true_lead(frame) + 0.1
        second = first.with_judgments(answered(first.to_judge, frame))
        low, high = second.verdict.interval
        assert low < true_lead(frame) < high and high - low < 0.25 and judges_in(second).prediction_powered


@pytest.mark.parametrize("rounds", [1, 2])
def test_the_correction_is_unbiased_however_wrong_the_model_is(rounds, monkeypatch):
    """The mean over samples must be the truth, with a score that is linear in the labels."""
    frame = world(30).assign(old=lambda f: f["old"] - 3 * (f["truth"] == 3))
    frame = frame.assign(label=(frame["truth"] == 1).astype(float).where(in_top(frame, "old")))
    frame = frame.assign(truth=frame["label"].fillna((frame["truth"] != 1).astype(float)))  # nothing like the pool
    data = harness.load(frame, features=[*RUNS, "truth"], trusted=["truth"])
    truth, random = feature(data, "truth"), np.random.default_rng(0)
    pool = harness.load(frame.drop(columns=["truth", "fair"]))
    estimator = contest_of(pool, **{run: feature(pool, run) for run in RUNS}).estimator
    model, count = estimator.model, estimator.draw_count
    chance, found = np.where(model.collection.unjudged, random.choice([0.1, 0.4], len(pool)), 0), []

    def score(labels):
        return model.collection.total(labels)[:, None]

    monkeypatch.setattr(Completed, "score", lambda *_: score)
    for _ in range(8):
        drawn = (random.random((rounds, len(pool))) < chance).any(axis=0)
        known = relabelled(pool, np.where(drawn, truth, pool.labels))
        blind = replace(model, collection=replace(model.collection, data=known))
        blind = blind.about(np.flatnonzero(blind.collection.unjudged))
        (estimate,) = replace(estimator, model=blind).estimate([], [AS_MODELLED])
        corrected = prediction_powered(estimate, blind, np.where(drawn, chance, 1), np.ones(len(pool)), score, count)
        found.append([estimate.means[0], corrected.means[0]])
    before, after = np.mean(found, axis=0) - truth.sum() / 30
    assert abs(before) > 4 and abs(after) < 0.1 * abs(before)


def test_the_interval_includes_the_corrected_one(monkeypatch):
    frame = world(60)
    first = with_judge(frame, frame["fair"])
    returned = answered(first.to_judge, frame)
    powered = first.with_judgments(returned)
    monkeypatch.setattr("harness.estimation.judgments.prediction_powered", lambda estimate, *_: estimate)
    modelled = first.with_judgments(returned)
    assert width(powered) > width(modelled) and powered.verdict.difference == modelled.verdict.difference


def test_without_any_human_label_the_review_is_the_judges_opinion_until_people_check_it():
    frame = world(new_noise=0.4)
    review = harness.compare(
        frame[["query", "doc", *RUNS]].assign(llm_label=frame["fair"]), RUNS, {"judge.budget": 100}
    )
    verdict = review.verdict
    assert (verdict.outcome, verdict.reason, verdict.opinion) == ("cannot_tell", "model_labels", "better")
    assert verdict.difference == pytest.approx(true_lead(frame.assign(truth=frame["fair"])))
    assert review.summary.decision.action == "judge" and "only the opinion" in review.markdown().split("## ")[0]
    listed = answered(review.to_judge, frame)
    assert review.with_judgments(listed.head(10)).verdict.opinion == "better"
    checked = review.with_judgments(listed)
    assert (checked.verdict.outcome, checked.verdict.opinion) == ("better", None)
    assert checked.verdict.queries == 80 > listed["query"].nunique()
    assert checked.verdict.interval[0] < true_lead(frame) < checked.verdict.interval[1]


def test_an_opinion_fails_the_gates_that_it_cannot_clear():
    frame = world(40, new_noise=0.3)[["query", "doc", "fair", *RUNS]]
    settings = {"data.model_labels": "fair", "fail_on": ["worse", "may_be_worse", "not_better"]}
    assert harness.compare(frame, RUNS, settings).failing == ["may_be_worse", "not_better"]
    assert harness.compare(frame, RUNS[::-1], settings).failing == settings["fail_on"]


def test_rank_alone_does_not_lean_towards_the_new_run():
    """Two equally good runs: the estimate of their difference must centre on the truth."""
    errors = [with_judge(frame).verdict.difference - true_lead(frame) for frame in (world(60, 40, s) for s in range(8))]
    assert abs(np.mean(errors)) < 0.025


def training_frame():
    frame = table(80, 20)
    judge = (frame["label"] + np.random.default_rng(3).normal(0, 0.3, len(frame))).round()
    pooled = frame["label"].where(frame.index % 20 < 6)
    return frame.assign(label=pooled, judge=judge).drop(columns="a"), frame["label"]


@pytest.mark.parametrize("policy", ["impute", "cautious"])
def test_imputation_uses_the_judge_and_only_the_folds_human_labels(policy):
    frame, truth = training_frame()

    def imputed(frame, **keys):
        data = harness.load(frame, **keys)
        targets = Targets(data.labels, ~np.isnan(data.labels))
        part = Part.of_queries(data, targets, np.isin(data.query_ids, frame["query"][:800]))
        return impute(part, UnjudgedConfig(policy), ("b", "c"))[0][np.argsort(data.column("input_order"))]

    helped, alone, holes = imputed(frame, model_labels="judge"), imputed(frame), frame["label"].isna()
    assert np.mean((helped - truth)[holes] ** 2) < 0.5 * np.mean((alone - truth)[holes] ** 2)
    flipped = frame.assign(label=frame["label"].where(frame.index < 800, 3 - frame["label"]))
    assert np.array_equal(imputed(flipped, model_labels="judge"), helped)
    useless = frame.assign(judge=np.random.default_rng(4).permutation(frame["judge"]))
    assert np.array_equal(imputed(useless, model_labels="judge")[holes], alone[holes])


def test_a_judge_is_no_feature_unless_asked_for_and_is_then_flagged():
    frame, _ = training_frame()
    assert harness.load(frame, model_labels="judge").feature_names == ("b", "c")
    data = harness.load(frame.assign(incumbent=frame["b"]), model_labels="judge", features=["*", "judge"])
    keys = {"data": {"features": ["*", "judge"], "trusted": ["judge"]}}
    contest = contest_of(data, config=keys, new=keys)
    assert contest.lineup.trusted_features == ("b", "c")
    assert AUDITS["model_label_bias"](contest).message.startswith("The judge `judge` is a feature of `new`.")


def test_a_column_that_no_run_may_use_does_not_feed_the_estimate():
    frame, truth = training_frame()
    frame = frame.drop(columns="judge").assign(incumbent=frame["b"])
    hint = truth + np.random.default_rng(5).normal(0, 1, len(frame))
    dropped = contest_of(harness.load(frame.assign(hint=hint)), new={"data": {"features": ["-hint"]}})
    absent = contest_of(harness.load(frame), new={})
    assert dropped.against_baseline["new"].interval == absent.against_baseline["new"].interval


def helped_by(frame, labels):
    data = harness.load(frame.drop(columns=["fair", "truth"]).assign(judge=labels), model_labels="judge")
    return contest_of(data, **{run: feature(data, run) for run in RUNS}).estimator


def test_the_range_still_applies_to_labelled_documents_as_far_as_the_judge_leaves_doubt():
    frame = world(40)
    estimator = helped_by(frame, frame["fair"])
    model, (judge,) = estimator.assistance, estimator.judges
    known = np.column_stack((judge.known, np.eye(40)[judge.query]))[judge.checked]
    left = [
        labels - LinearRegression().fit(known, labels).predict(known)
        for labels in (judge.labels[judge.checked], judge.human[judge.checked])
    ]
    doubt = 1 - np.corrcoef(left)[0, 1] ** 2
    assert model.doubt == pytest.approx(doubt) and 0.2 < doubt < 0.8
    assert {(each.odds, each.trust) for each in estimator.range.assumptions} == {(1, 1), *product((0.5, 1.5), (1, 0.5))}

    assumptions = [Assumption(odds=0.1), Assumption(trust=0.0)]
    relevant = np.mean([np.array(sets)[:, model.unjudged] > 0 for sets in model.draws(assumptions, 32)], axis=0)
    logits = pd.Series(logit(1 - model.chances()[:, 0]))
    of_the_query = logits.groupby(judge.query[model.unjudged]).transform("mean")
    expected = expit([logits + doubt * np.log(0.1), (1 - doubt) * logits + doubt * of_the_query])
    assert np.abs(relevant - expected).mean(axis=1).max() < 0.04


def test_a_judge_in_dispute_gets_the_whole_range_and_is_also_done_without():
    frame = world(40)
    estimator = helped_by(frame, frame["fair"] + 2 * in_top(frame, "new"))
    found = {(each.odds, each.trust, each.model_labels) for each in estimator.range.assumptions}
    assert estimator.assistance.doubt == 1
    assert found == {(*each, used) for each in [(1, 1), *product((0.5, 1.5), (1, 0.5))] for used in (True, False)}


def test_what_a_judge_only_echoes_of_the_runs_does_not_reach_the_model():
    """Among documents of one query and one human grade, the model's input from the judge must not follow the runs."""
    frame = world(40)
    given = frame.assign(judge=frame["fair"] + 0.3 * (frame["old"] + frame["new"]))
    data, scored = read_runs(given, RUNS, DataConfig(model_labels=("judge",)))
    runs = {name: Run(RunRecord(name, "imported", "", name), *own) for name, own in zip(RUNS, scored, strict=True)}
    estimator = contest_of(data, **runs).estimator
    (judge,), model = estimator.judges, estimator.assistance.labelled
    belief = (judge.known @ signals_of(estimator.lineup, judge.human).expected)[judge.checked]
    known = np.column_stack(
        (belief, pd.get_dummies(judge.human[judge.checked]), np.eye(40)[judge.query[judge.checked]])
    )
    inputs = model.inputs[np.searchsorted(model.rows, judge.checked), judge.known.shape[1] : -1]
    assert LinearRegression().fit(known, judge.labels[judge.checked]).coef_[0] > 0.3
    assert inputs.shape[1] == 5 and LinearRegression().fit(known, inputs).coef_[:, 0] == pytest.approx(0, abs=1e-6)
