"""The relevance model, against the process that made the grades."""

from dataclasses import replace

import numpy as np
import pytest
from review.handmade import loaded, pooled
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import norm
from support import contest_of, table

from harness.config import Conventions
from harness.estimation.assumptions import AS_MODELLED, Assumption
from harness.estimation.mixed_model import fit_mixed_logit
from harness.estimation.relevance import fit_relevance
from harness.estimation.signals import Signals, from_features, from_ranks
from harness.metrics.collection import Collection


def collection_of(frame):
    data = loaded(frame)
    return Collection.of(data, np.ones(len(data.query_ids), bool), Conventions())


def signals_of(collection, features):
    return from_features(collection, features, collection.grades.labels)


def climbing(queries=30, docs=100, outside=0.0):
    """Grades 0-3, reached step by step, and their chances. `outside` shifts the log-odds where `c` is negative."""
    frame = table(queries, docs)
    logits = frame["a"].to_numpy() + outside * (frame["c"].to_numpy() < 0)
    reaches = np.cumprod(expit([logits, logits / 2 + 0.5, logits / 2 - 1]), axis=0)
    grades = (np.random.default_rng(1).random(len(frame)) < reaches).sum(axis=0)
    return frame.assign(label=grades * 1.0), -np.diff(reaches, axis=0, prepend=1, append=0).T


def fitted(frame, judged, judged_later=None):
    collection = collection_of(frame.assign(label=frame["label"].where(judged)))
    signals = Signals.of(np.arange(len(frame)), frame[["a"]].to_numpy(), np.ones(1))
    return fit_relevance(collection, signals, [], judged_later)


def test_the_chances_of_each_grade_are_recovered():
    frame, chances = climbing()
    model = fitted(frame, frame["c"] > -1)
    assert model.grades.tolist() == [0, 1, 2, 3] and not model.calibrated
    assert np.abs(model.chances() - chances[frame["c"] <= -1]).mean() < 0.02


def test_draws_follow_the_chances_and_each_assumption_and_leave_judgments_alone():
    frame, _ = climbing()
    judged = (frame["c"] > -1).to_numpy()
    model = fitted(frame, judged)
    assumptions = [AS_MODELLED, Assumption(odds=0.25), Assumption(trust=0.5)]
    drawn = np.array([np.array(label_sets) for label_sets in model.draws(assumptions, 32)])
    assert (drawn[..., judged] == frame["label"][judged].to_numpy()).all()
    modelled, cautious, doubtful = drawn[..., ~judged].swapaxes(0, 1)
    chances = model.chances()
    assert np.abs((modelled[..., None] == model.grades).mean(axis=0) - chances).mean() < 0.025
    first, second = logit(1 - chances[:, 0]), logit(chances[:, 2:].sum(axis=1) / (1 - chances[:, 0]))
    assert np.abs((cautious > 0).mean(axis=0) - expit(first - np.log(4))).mean() < 0.025
    assert (cautious > 1).mean() == pytest.approx(
        np.mean(expit(first - np.log(4)) * expit(second - np.log(4))), abs=0.005
    )
    of_the_query = frame[~judged].assign(first=first).groupby("query")["first"].transform("mean").to_numpy()
    assert np.abs((doubtful > 0).mean(axis=0) - expit((first + of_the_query) / 2)).mean() < 0.025


def test_draws_carry_the_uncertainty_of_the_model_itself():
    frame, _ = climbing()
    model = fitted(frame, frame["c"] > -1)
    unsure = replace(model, first=replace(model.first, covariance=np.diag([0, 0.25])))
    shares = [np.mean(labels[model.unjudged] > 0) for (labels,) in unsure.draws([AS_MODELLED], 32)]
    chance = 1 - model.chances()[:, 0]
    assert np.std(shares) == pytest.approx(0.5 * np.mean(chance * (1 - chance)), rel=0.2)


def test_random_judgments_correct_the_level_outside_the_pool():
    frame, chances = climbing(outside=-2)
    in_pool, later = (frame["c"] >= 0).to_numpy(), ((frame["c"] < 0) & (frame.index % 4 == 0)).to_numpy()
    true = 1 - chances[~in_pool & ~later, 0].mean()
    naive, corrected = (1 - fitted(frame, in_pool | later, mask).chances()[:, 0].mean() for mask in (None, later))
    assert abs(corrected - true) < 0.03 and naive > true + 0.2


@pytest.mark.parametrize("sign", [1, -1])
def test_the_incumbents_rank_is_used_only_if_higher_means_better(sign):
    frame, _ = climbing(10, 40)
    frame["label"] *= frame.index % 2  # so that relevant and irrelevant are not equally common
    collection = collection_of(frame.assign(label=frame["label"].where(frame["c"] > 0)))
    signals = Signals.of(np.arange(400), frame[["a", "b"]].to_numpy() * [sign, 1], np.ones(2), has_incumbent=True)
    model = fit_relevance(collection, signals, [], None)
    follows = np.corrcoef(frame["a"][model.unjudged], 1 - model.chances()[:, 0])[0, 1]
    assert follows > 0.7 if sign > 0 else abs(follows) < 0.2
    assert model.chances()[:, 0].mean() == pytest.approx(np.mean(frame["label"] == 0), abs=0.08)
    assert model.signal_score == pytest.approx(frame["b"])


def test_labels_with_many_values_keep_their_mean_and_their_zeros():
    frame = table(20, 100)
    frame["label"] = np.random.default_rng(0).integers(0, 30, 2000) * (frame["b"] > 0.0)
    model = fitted(frame, frame["c"] > -1)
    assert len(model.grades) <= 8 and model.grades[0] == 0 and model.grades[-1] > 27
    assert (model.chances() @ model.grades).mean() == pytest.approx(frame["label"].mean(), rel=0.08)
    assert model.chances()[:, 0].mean() == pytest.approx(np.mean(frame["label"] == 0), abs=0.03)


def test_the_mixed_logit_knows_its_own_error():
    """With a rate of one half, n outcomes measure a slope on ±1 with a variance of 4 / n."""
    inputs, outcomes = np.tile([[1.0], [-1.0]], (200, 1)), np.tile([True, True, False, False], 100)
    fit = fit_mixed_logit(inputs, outcomes, np.arange(400) // 40, 10, np.array([0.5]))
    assert (fit.slopes[0], fit.covariance[0, 0]) == pytest.approx((0, 1 / (400 / 4 + 1 / 0.5**2)))


@pytest.mark.parametrize("spread", [0.5, 2])
def test_the_intercepts_are_shrunk_as_far_as_the_queries_are_alike(spread):
    """The best guesses regress on the truth with a slope of 1: no more shrinkage, or less, would improve them."""
    random, queries = np.random.default_rng(0), np.arange(6000) // 12
    intercepts = random.normal(0, spread, 500)
    outcomes = random.random(6000) < expit(1 + intercepts[queries])
    fit = fit_mixed_logit(np.ones((6000, 1)), outcomes, queries, 500, np.array([10.0]))
    assert np.polyfit(fit.intercepts, intercepts, 1)[0] == pytest.approx(1, abs=0.25)


def test_a_querys_signals_follow_relevance_and_owe_nothing_to_its_own_labels():
    frame = pooled(table(30), 8, by="c").assign(incumbent=lambda rows: rows["c"])
    own = (frame["query"] == "q0").to_numpy()
    signals, changed = (
        signals_of(collection_of(version), ("a", "b"))
        for version in (frame, frame.assign(label=frame["label"].mask(own, 3 - frame["label"])))
    )
    assert (signals.columns[own] == changed.columns[own]).all() and (signals.columns != changed.columns).any()
    assert signals.has_incumbent
    assert np.exp(-signals.columns[:, 0]) == pytest.approx(frame.groupby("query")["c"].rank(ascending=False))
    assert (np.corrcoef(frame["a"] + 0.7 * frame["b"], signals.columns[:, 1:].T)[0] > 0.9).all()
    assert signals.prior * signals.columns[frame["label"].notna()].std(axis=0) == pytest.approx(1)


def test_signals_ignore_the_units_of_a_feature():
    frame = pooled(table(30), 8, by="c")
    usual, rescaled = (
        signals_of(collection_of(version), ("a", "b")).columns[:, 1]
        for version in (frame, frame.assign(a=50 + 100 * frame["a"]))
    )
    assert usual == pytest.approx(rescaled, abs=1e-4)


def test_runs_that_resemble_each_other_share_one_vote():
    frame = table(5, 200)
    collection, rows = collection_of(frame), np.arange(1000)
    rankings = [collection.rank(rows, frame["a"].to_numpy() * sign) for sign in (1, 2, -1)]
    signals = from_ranks(collection, rankings, 10)
    own = signals.prior[1:]
    assert own**2 / np.sum(own**2) == pytest.approx([0.25, 0.25, 0.5], abs=1e-4)
    assert np.linalg.norm(own) == pytest.approx(from_ranks(collection, rankings[:1], 10).prior[1])
    assert not signals.has_incumbent
    ranks = frame.groupby("query")["a"].rank(ascending=False)
    assert signals.columns[:, :2].sum(axis=1) == pytest.approx(norm.isf((ranks - 0.5) / 200))
    tops = from_ranks(collection, [ranking.top(20) for ranking in rankings], 10)  # of lists whose length is not known
    known = ranks[tops.rows].where(ranks <= 20, 500)
    assert tops.columns[:, :2].sum(axis=1) == pytest.approx(norm.isf((known - 0.5) / 1000))
    assert from_ranks(collection, rankings[:1], 10).rows.tolist() == frame.index[ranks <= 100].tolist()


def test_nothing_is_estimated_if_every_document_is_judged():
    frame = table(10)
    evaluator = contest_of(loaded(frame), old=frame["a"].to_numpy()).evaluator
    assert not evaluator.estimator.is_modelled and evaluator.measured("estimated").means == evaluator.measured().means


def test_a_query_with_many_relevant_documents_is_expected_to_have_more():
    frame = table(20, 60)
    rate = np.where(frame.index < 600, 0.8, 0.1)
    frame["label"] = 1.0 * (np.random.default_rng(1).random(1200) < rate)
    model = fitted(frame, frame["c"] > -0.5)
    assert np.abs(model.chances()[:, 1] - rate[model.unjudged]).mean() < 0.07


def test_the_slopes_maximise_the_penalised_likelihood_and_the_intercepts_absorb_a_level():
    random, queries = np.random.default_rng(0), np.arange(200) // 20
    inputs, prior = np.column_stack((random.normal(size=200), np.ones(200))), np.array([0.2, 10])
    outcomes = random.random(200) < expit(inputs @ [2, 1] + random.normal(size=10)[queries])
    fit = fit_mixed_logit(inputs, outcomes, queries, 10, prior)

    def cost(slopes):
        chances = expit(inputs @ slopes + fit.intercepts[queries])
        return -stats.bernoulli.logpmf(outcomes, chances).sum() - stats.norm.logpdf(slopes, 0, prior).sum()

    assert fit.slopes == pytest.approx(minimize(cost, np.zeros(2)).x, abs=0.005)
    assert fit.covariance[1, 1] > 1.5 * 4 / 200  # ten unlike queries show the level less well than 200 outcomes would


def test_drawn_slopes_are_centred_on_the_fitted_ones():
    frame, _ = climbing()
    model = fitted(frame, frame["c"] > -1)
    unsure = replace(model, first=replace(model.first, covariance=np.diag([0, 1.0])))
    shares = [np.mean(labels[model.unjudged] > 0) for (labels,) in unsure.draws([AS_MODELLED], 32)]
    assert np.mean(shares) == pytest.approx(1 - model.chances()[:, 0].mean(), abs=0.01)


def test_one_huge_count_does_not_carry_the_signals_away():
    frame = table(30)
    clicks = np.floor(np.exp(frame["a"])).mask(frame["a"] == frame["a"].min(), 1e6)
    collection = collection_of(frame.assign(label=clicks.where(frame.index != 1)))
    assert (np.corrcoef(frame["a"], signals_of(collection, ("a", "b")).columns.T)[0] > 0.8).all()
