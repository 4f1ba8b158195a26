"""Losses as guides to the metric, against plain formulas and a general optimiser."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from review.handmade import as_trained, reviewed
from scipy.optimize import minimize
from scipy.special import expit
from support import table, train

import harness
from harness.objectives.diagnostics import best_scaling, gradient_by_rank, share_below
from harness.report.wording import best_guide

FRAME = table(120, 20)
SQUARED = {"objective": {"name": "mse"}}


@pytest.mark.parametrize("name", ["mse", "logistic", "ordinal", "ranknet", "lambdarank", "listnet", "rankmse"])
def test_the_best_scale_is_the_one_that_an_optimiser_finds(name):
    bound, plain = harness.objective(name).bind(FRAME["label"], FRAME["query"]), FRAME["a"].to_numpy()
    lowest = minimize(lambda line: bound.loss(np.exp(line[0]) * plain + line[1]), [0, 0], method="Nelder-Mead").fun
    scores = 300 * plain + 1000
    assert bound.loss(best_scaling(bound, scores)(scores)) == pytest.approx(lowest, rel=1e-3)


def test_a_loss_that_minds_each_querys_level_is_the_worse_guide():
    random, query = np.random.default_rng(0), FRAME.index // 20
    models = [
        (
            FRAME["a"]
            + 0.7 * FRAME["b"]
            + noise * random.normal(size=len(FRAME))
            + level * random.normal(size=120)[query]
        )
        for noise, level in zip(np.linspace(0, 2, 30), random.uniform(0, 5, 30), strict=True)
    ]
    runs = [
        as_trained(str(at), scores.to_numpy(), config={"objective": {"name": ("mse", "ranknet")[at % 2]}})
        for at, scores in enumerate(models)
    ]
    summary = reviewed(FRAME, runs)
    best, worst = summary.fidelity
    assert (best.loss, best.is_worse, worst.loss, worst.is_worse, best.models) == ("ranknet", False, "mse", True, 30)
    agreement = agreement_of_squared_error(models)
    assert worst.agreement == pytest.approx(agreement) and worst.interval[0] < agreement < worst.interval[1]
    assert "`ranknet` is the best guide" in best_guide(summary) and "change no order" in best_guide(summary)


def test_the_gradient_below_the_cutoff_is_that_of_the_rows_ranked_there():
    bound, scores = harness.objective("mse").bind(FRAME["label"], FRAME["query"]), FRAME["a"]
    errors, is_below = (scores - FRAME["label"]).abs(), scores.groupby(FRAME["query"]).rank(ascending=False) > 5
    found = share_below(gradient_by_rank(bound, scores.to_numpy()), 5)
    assert found == pytest.approx(errors[is_below].sum() / errors.sum(), rel=1e-3)


def test_a_trained_run_records_where_its_gradient_went():
    data = harness.load(FRAME)
    runs = [train(data, objective=name, ranker={"rounds": 10}) for name in ("lambdarank", "mse")]
    weighted, squares = (share_below(run.trace.gradient_by_rank, 10) for run in runs)
    assert 0 < weighted < squares < 1


def noisy_models(count):
    """Scores of all qualities, with a level for each query, which a float32 holds exactly."""
    random = np.random.default_rng(1)
    noise = np.linspace(0, 2, count)[:, None] * random.normal(size=(count, len(FRAME)))
    levels = random.uniform(0, 2, (count, 1)) * random.normal(size=(count, 120)).repeat(20, axis=1)
    return (FRAME["a"].to_numpy() + noise + levels).astype(np.float32).astype(float)


def agreement_of_squared_error(models):
    """The share of pairs of models that least squares, rescaled, orders as NDCG does."""
    ndcg = [harness.evaluate(scores, FRAME["label"], FRAME["query"]).mean().iloc[0] for scores in models]
    counted = FRAME.groupby("query")["label"].transform("max") > 0
    fit = [np.corrcoef(scores[counted], FRAME["label"][counted])[0, 1] for scores in models]
    return np.mean([(ndcg[a] > ndcg[b]) == (fit[a] > fit[b]) for a, b in combinations(range(len(models)), 2)])


def test_a_loss_is_taken_on_the_raw_scores_behind_probabilities():
    models = noisy_models(12)
    runs = [
        replace(as_trained(str(at), raw, config=SQUARED, meaning="probability"), scores=expit(raw))
        for at, raw in enumerate(models)
    ]
    (found,) = reviewed(FRAME, runs).fidelity
    assert (found.models, found.agreement) == pytest.approx((12, agreement_of_squared_error(models)))


def test_each_checkpoint_is_a_model_whatever_the_order_of_its_runs_rows():
    models, runs = noisy_models(12), []
    for at in range(3):
        rows = np.random.default_rng(at).permutation(len(FRAME))
        final, *earlier = (scores[rows] for scores in models[at::3])
        trace = dict(zip(("at_half", "at_best_metric", "at_best_loss"), earlier, strict=True), valid_rows=rows)
        runs.append(replace(as_trained(str(at), final, trace=trace, config=SQUARED), rows=rows))
    (found,) = reviewed(FRAME, runs).fidelity
    assert (found.models, found.agreement) == pytest.approx((12, agreement_of_squared_error(models)))
