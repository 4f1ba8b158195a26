"""Losses as guides to the metric, against plain formulas and a general optimiser."""

from itertools import combinations

import numpy as np
import pytest
from review.handmade import as_trained, reviewed
from scipy.optimize import minimize
from support import table, train

import harness
from harness.objectives.diagnostics import best_scaling, gradient_by_rank, share_below
from harness.report.wording import best_guide

FRAME = table(120, 20)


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
    ndcg = [harness.evaluate(scores, FRAME["label"], FRAME["query"]).mean().iloc[0] for scores in models]
    counted = FRAME.groupby("query")["label"].transform("max") > 0
    fit = [np.corrcoef(scores[counted], FRAME["label"][counted])[0, 1] for scores in models]  # least squares, rescaled
    agreement = np.mean([(ndcg[a] > ndcg[b]) == (fit[a] > fit[b]) for a, b in combinations(range(30), 2)])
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
