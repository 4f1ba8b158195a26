"""Cells in this process: what a model may see, and that it learns."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from support import configure, held_out_ndcg, scores_of, table, train

import harness
from harness.arrays import spread
from harness.config import SplitConfig
from harness.data.splits import split_queries
from harness.errors import UnsupportedError
from harness.objectives.loss import LOSSES
from harness.training.cell import resolve
from harness.training.grid import plan_grid

BOOSTERS = ("lightgbm", "xgboost")
ONE_SPLIT = {"folds": 1}


def quick(name="lightgbm", **keys):
    return {"name": name, "rounds": 15, "learning_rate": 0.2, **keys}


def parts(data, folds=1):
    return [[spread(part, data.offsets) for part in fold] for fold in split_queries(data, SplitConfig(folds)).folds]


@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize("weighted", [False, True])
def test_stock_builtin_is_the_library_called_directly(name, weighted):
    frame = table(100).assign(w=lambda rows: 1.0 + rows.index // 12 % 3)
    data = harness.load(frame, columns={"weight": "w"}) if weighted else harness.load(frame)
    output = train(data, ranker={"name": name, "recipe": "stock"}, objective="builtin", split=ONE_SPLIT)
    ((rows, _, test),), (rounds,) = parts(data), output.record.rounds
    features, labels, sizes = data.features[rows], data.labels[rows], [12] * (rows.sum() // 12)
    weights = data.column("weight")[rows] / data.column("weight")[rows].mean() if weighted else None
    if name == "lightgbm":
        direct = lightgbm.Dataset(features, labels, group=sizes, weight=weights)
        expected = lightgbm.train({"objective": "lambdarank", "verbosity": -1}, direct, rounds).predict(
            data.features[test]
        )
    else:
        direct = xgboost.QuantileDMatrix(features, labels, group=sizes)
        direct.set_weight(weights[::12] if weighted else [])
        expected = xgboost.train({"objective": "rank:ndcg"}, direct, rounds).inplace_predict(data.features[test])
    np.testing.assert_allclose(scores_of(data, output)[test], expected, atol=1e-6)


def test_linear_logistic_is_logistic_regression():
    data = harness.load(table(100))
    ranker = {"name": "linear", "recipe": "stock", "patience": None}
    ((rows, _, test),) = parts(data)
    expected = LogisticRegression(C=1e9, tol=1e-9).fit(data.features[rows], data.labels[rows] > 0)
    found = scores_of(data, train(data, ranker=ranker, objective="logistic", split=ONE_SPLIT))[test]
    np.testing.assert_allclose(found, expit(expected.decision_function(data.features[test])), atol=1e-4)


@pytest.fixture(scope="module")
def interacting():
    frame = table(150, 20).assign(
        label=lambda rows: np.digitize(rows["a"] * rows["b"] + 0.4 * rows["c"], [0.2, 0.9, 1.8])
    )
    data = harness.load(frame)
    ((_, _, test),) = parts(data)
    single = max(
        harness.evaluate(column[test], data.labels[test], data.queries[test]).mean().iloc[0]
        for column in data.features.T
    )
    return data, max(single, held_out_ndcg(data, train(data, ranker="linear", split=ONE_SPLIT)))


@pytest.mark.parametrize("ranker", BOOSTERS)
@pytest.mark.parametrize("objective", LOSSES)
def test_every_objective_learns_an_interaction(interacting, ranker, objective):
    data, without_interactions = interacting
    assert (
        held_out_ndcg(data, train(data, ranker=ranker, objective=objective, split=ONE_SPLIT))
        > without_interactions + 0.1
    )


@pytest.mark.parametrize("objective", sorted(set(LOSSES) - {"builtin"}))
def test_every_objective_trains_the_linear_ranker(objective):
    data = harness.load(table())
    assert held_out_ndcg(data, train(data, ranker="linear", objective=objective)) > 0.85


@pytest.mark.parametrize("ranker", BOOSTERS)
def test_the_default_clears_the_bar_on_mq2008(public, ranker):
    data = harness.load(public / "mq2008")
    assert held_out_ndcg(data, train(data, ranker=ranker)) > 0.695


@pytest.mark.parametrize("ranker", [*BOOSTERS, "linear"])
@pytest.mark.parametrize("unjudged", ["auto", "exclude", "impute"])
def test_a_folds_scores_ignore_its_test_labels(ranker, unjudged):
    frame = table().assign(label=lambda rows: rows["label"].where(rows["c"] < 0.5))
    data = harness.load(frame)
    test = parts(data, 5)[2][2]
    changed = frame["label"].mask(frame["query"].isin(data.queries[test]), np.arange(len(frame)) % 5)
    before, after = (
        scores_of(version, train(version, ranker=quick(ranker, patience=3), unjudged=unjudged))
        for version in (data, harness.load(frame.assign(label=changed)))
    )
    assert (before[test] == after[test]).all()
    assert (before[~test] != after[~test]).any()


@pytest.mark.parametrize("ranker", BOOSTERS)
def test_the_seed_alone_decides_the_scores(ranker):
    data = harness.load(table())
    first, again, other = (train(data, ranker=quick(ranker), objective="yeti", seed=seed).scores for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_file_sorted_by_grade_has_no_advantage(with_ids):
    frame = table().round(0).drop(columns=[] if with_ids else "doc")
    plain, by_grade = harness.load(frame), harness.load(frame.sort_values("label", ascending=False))
    assert (
        scores_of(plain, train(plain, ranker=quick())) == scores_of(by_grade, train(by_grade, ranker=quick()))
    ).all()


@pytest.mark.parametrize("ranker", BOOSTERS)
@pytest.mark.parametrize("objective", ["builtin", "ranknet", "mse"])
def test_query_weights_mean_the_same_everywhere(ranker, objective):
    """Half of the queries like feature a and half dislike it. The weights decide which half is believed."""
    frame = table(80)
    likes = frame.index // 12 % 2 == 0
    frame["label"] = (frame["a"] * np.where(likes, 1, -1) > 0) * 1.0
    for favoured, sign in ((likes, 1), (~likes, -1)):
        data = harness.load(frame.assign(w=np.where(favoured, 20, 1)), columns={"weight": "w"}, features=["a"])
        scores = scores_of(data, train(data, ranker=quick(ranker, patience=None), objective=objective))
        assert sign * np.corrcoef(scores, data.features[:, 0])[0, 1] > 0.5


def test_candidates_depth_trains_on_the_incumbents_top_alone():
    frame = table().assign(incumbent=lambda rows: rows["c"])
    deep = frame.groupby("query")["c"].rank(ascending=False) > 6
    versions = [harness.load(frame), harness.load(frame.assign(label=frame["label"].mask(deep, 3)))]
    keys = {"ranker": quick(patience=None), "data": {"candidates": {"depth": 6}}, "objective": "listnet"}
    first, second = (scores_of(data, train(data, **keys)) for data in versions)
    assert (first == second).all() and not np.isnan(first).any()


@pytest.mark.parametrize("ranker", [*BOOSTERS, "linear"])
def test_categorical_and_missing_features(ranker):
    frame = table(60)
    frame["brand"] = np.random.default_rng(0).choice(list("pqrstu"), len(frame))
    frame = frame.assign(label=frame["brand"].isin(["q", "t"]) * 1.0, a=frame["a"].where(frame["b"] > 0))
    data = harness.load(frame, categorical=["brand"])
    assert held_out_ndcg(data, train(data, ranker=ranker, split=ONE_SPLIT)) > 0.97


def test_counts_are_used_as_they_are_or_refused_with_the_key_to_set():
    data = harness.load(table().assign(label=lambda rows: np.exp(4 + rows["a"]).round(1)))
    linear = {"eval": {"gain": "linear"}}
    scores = scores_of(data, train(data, objective="mse", **linear))
    assert scores.mean() == pytest.approx(data.labels.mean(), rel=0.1)
    with pytest.raises(UnsupportedError, match="gain=linear"):
        resolve(configure(objective="lambdarank", **linear), data)
    with pytest.raises(UnsupportedError, match="whole grades"):
        resolve(configure(objective="builtin", gain="linear", **linear), data)


def test_implicit_feedback_trains_by_default():
    frame = table(60)
    data = harness.load(frame.assign(label=np.where(frame["label"] > 0, 1, np.nan)))
    assert held_out_ndcg(data, train(data, ranker=quick(), objective="bpr")) > 0.8
    with pytest.raises(UnsupportedError, match="unjudged=negative"):
        resolve(configure(unjudged="exclude"), data)


def test_equivalent_cells_merge_and_impossible_ones_are_skipped():
    data = harness.load(table())
    asked = [
        (o, t, p) for o in ("mse", "ranknet", "builtin") for t in ("auto", "skip", "soft") for p in ("all", "hard")
    ]
    grid = plan_grid([configure(objective=o, ties=t, pairs=p) for o, t, p in asked], list(map(str, asked)), data)
    assert pd.Series([cell.settings["objective"] for cell in grid.cells]).value_counts().to_dict() == {
        "ranknet": 4,
        "mse": 1,
        "builtin": 1,
    }
    skipped = [request for request in grid.requests if request.skipped]
    assert len(skipped) == 3 and all("pairs=hard" in request.skipped for request in skipped)
    assert grid.cells[0].settings["ties"] is None


@pytest.mark.parametrize(
    ("ranker", "loss", "keys"),
    [
        ("lightgbm", "xendcg", {}), ("lightgbm", "regression", {"unjudged": "downweight"}),
        ("lightgbm", "lambdamart", {"pairs": "all", "gain": "linear"}), ("xgboost", "map", {}),
        ("xgboost", "pairwise", {"pairs": "per_doc"}), ("xgboost", "regression", {"unjudged": "impute"}),
        ("xgboost", "lambdamart", {"pairs": "all", "gain": "linear"}),
    ],
)  # fmt: skip
def test_the_boosters_other_losses(ranker, loss, keys):
    data = harness.load(table(60).assign(label=lambda rows: rows["label"].where(rows["c"] < 1)))
    output = train(data, ranker=quick(ranker), objective={"name": "builtin", "settings": {"loss": loss}}, **keys)
    assert held_out_ndcg(data, output) > 0.75


@pytest.mark.parametrize(
    ("ranker", "name"), [("lightgbm", "num_leafs"), ("xgboost", "num_leaves"), ("lightgbm", "n_estimators")]
)
def test_a_parameter_that_would_be_ignored_is_refused(ranker, name):
    with pytest.raises(UnsupportedError, match=r"no parameter|ranker\.rounds"):
        resolve(configure(ranker={"name": ranker, "params": {name: 3}}), harness.load(table()))


def test_a_parameter_overrides_the_recipe_under_any_alias():
    cell = resolve(configure(ranker={"params": {"colsample_bytree": 0.9}}), harness.load(table()))
    assert cell.params["feature_fraction"] == 0.9
