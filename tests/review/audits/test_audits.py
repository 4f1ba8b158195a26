"""Each flag with a case that should raise it and one that should not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import collection, contest_of, feature, relabelled, table, with_incumbent

from harness.review.audits.finding import AUDITS


def raised(code, contest):
    finding = AUDITS[code](contest)
    return finding.configurations if finding.status == "raised" else finding.status


def judged_at_random(share, seed=0):
    data = collection(1000, seed)
    return relabelled(data, np.where(np.random.default_rng(seed).random(len(data)) < share, data.labels, np.nan))


def test_complete_labels_cannot_show_judgment_bias():
    contest = contest_of(collection(1000), other=feature(collection(1000), "semantic"))
    assert {raised(code, contest) for code in ("low_coverage", "pool_bias", "imitation", "verdict_flips")} == {
        "not_assessable"
    }


@pytest.mark.parametrize("seed", range(4))
def test_pool_bias_follows_how_the_judgments_were_chosen(seed):
    pooled, random = collection(10, seed), judged_at_random(0.25, seed)
    assert raised("pool_bias", contest_of(pooled, other=feature(pooled, "semantic"))) == ["other"]
    assert raised("pool_bias", contest_of(random, other=feature(random, "semantic"))) == "clear"


def test_pool_bias_needs_no_incumbent_and_is_not_fooled_by_list_length():
    for data, status in ((collection(10), "raised"), (judged_at_random(0.25), "clear")):
        blind = replace(data, baselines={})
        assert AUDITS["pool_bias"](contest_of(blind, other=feature(data, "semantic"))).status == status
    frame = table(80, 20).assign(c=lambda rows: rows.index // 20)  # a feature of the query predicts its judged share
    frame["label"] = frame["label"].where(np.random.default_rng(0).random(len(frame)) < frame["c"] / 80)
    assert raised("pool_bias", contest_of(with_incumbent(frame))) == "clear"


def test_coverage_imitation_and_flips_on_a_shallow_pool():
    data = collection(10)
    contest = contest_of(
        data, naive={"objective": "lambdarank", "unjudged": "negative"}, careful={"unjudged": "exclude"}
    )
    assert set(raised("low_coverage", contest)) & {"careful", "incumbent"} == {"careful"}
    assert raised("imitation", contest) == ["naive"]
    assert {"naive", "careful"} <= set(raised("verdict_flips", contest))
    assert contest.winner == "careful"
    nearly = contest_of(judged_at_random(0.95), naive={"unjudged": "negative"})
    assert {raised(code, nearly) for code in ("low_coverage", "imitation", "verdict_flips")} == {"clear"}


def test_leave_out_uniques():
    data = collection(10)
    contest = contest_of(data, {"judge": {"contributors": ["incumbent", "twin"]}}, twin=data.incumbent.given)
    assert AUDITS["pool_bias"](contest).evidence.leave_out_uniques["twin"].loses == 0
    alone = contest_of(data, {"judge": {"contributors": ["incumbent"]}})
    assert AUDITS["pool_bias"](alone).evidence.leave_out_uniques["incumbent"].loses == pytest.approx(
        alone.evaluator.measured().means[0]
    )


def test_tied_scores():
    data = with_incumbent(table())
    assert raised("tied_scores", contest_of(data, constant=np.zeros(len(data)), fine=data.features[:, 0])) == [
        "constant"
    ]
    assert raised("tied_scores", contest_of(data, fine=data.features[:, 0])) == "clear"


@pytest.mark.parametrize(("queries", "status"), [(30, ["other"]), (3000, "clear")])
def test_underpowered(queries, status):
    data = with_incumbent(table(queries))
    assert raised("underpowered", contest_of(data, other=data.features[:, 1] + 0.3 * data.features[:, 2])) == status


def test_tie_waste():
    data = with_incumbent(table(60, 30).assign(label=lambda rows: (rows["label"] > 1) * 1))
    contest = contest_of(data, **{ties: {"objective": "ranknet", "ties": ties} for ties in ("skip", "soft", "random")})
    assert raised("tie_waste", contest) == ["soft", "random"]
    spreads = {name: found.tie_spread for name, found in AUDITS["tie_waste"](contest).evidence.items()}
    assert spreads["soft"] < spreads["skip"]


def test_query_dominance():
    giants = table(4, 200, seed=1).assign(query=lambda rows: "long" + rows["query"])
    runs = {weighting: {"objective": "ranknet", "weighting": weighting} for weighting in ("none", "query")}
    assert raised("query_dominance", contest_of(with_incumbent(pd.concat([table(60), giants])), **runs)) == ["none"]


def test_surrogate_gap():
    """Whole queries get labels that no feature explains, so squared error soon overfits while the order improves."""
    frame = table(150, 20)
    random, query = np.random.default_rng(0), frame.index // 20
    frame = frame.assign(
        c=random.normal(size=150)[query], label=frame["label"] + 25 * random.integers(0, 2, 150)[query]
    )
    keys = {
        "objective": "mse",
        "ranker": {"recipe": "stock", "rounds": 80, "patience": None},
        "eval": {"metric": "pair_accuracy"},
    }
    assert raised("surrogate_gap", contest_of(with_incumbent(frame), {"eval": keys["eval"]}, mse=keys)) == ["mse"]
    assert (
        raised("surrogate_gap", contest_of(with_incumbent(table(150, 20)), {"eval": keys["eval"]}, mse=keys)) == "clear"
    )
