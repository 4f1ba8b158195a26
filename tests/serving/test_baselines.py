"""Production's model and further baselines, in the same review as the trained runs."""

import pickle
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from review.handmade import as_given, as_trained, at_one, duels, hits, reviewed, scoring
from support import table

import harness

pytestmark = pytest.mark.usefixtures("here", "shared_store")
INPUTS = ["brand", "b", "position", "a"]  # in another order than the data's, and two that are not features unasked


def searches(queries=150, seed=0):
    rows = table(queries, seed=seed)
    return rows.assign(brand=np.where(rows["b"] + rows["c"] > 0, "zeta", "alpha"), position=rows.index % 12 + 1)


def production(library, rows, rounds=20):
    """Saves a model, and returns how its own library scores a table."""

    def inputs(some):
        return some[INPUTS].astype({"a": "float32", "b": "float32", "brand": pd.CategoricalDtype(["zeta", "alpha"])})

    if library == "lightgbm":
        booster = lightgbm.train(
            {"verbosity": -1, "num_threads": 1}, lightgbm.Dataset(inputs(rows), rows["label"]), rounds
        )
    else:
        booster = xgboost.train(
            {"nthread": 1}, xgboost.DMatrix(inputs(rows), rows["label"], enable_categorical=True), rounds
        )
    booster.save_model(name := {"lightgbm": "live.txt", "xgboost": "live.ubj"}[library])
    return name, lambda some: getattr(booster, "inplace_predict", booster.predict)(inputs(some))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_model_file_is_scored_by_feature_name(library):
    (file, predict), rows = production(library, searches(seed=1)), searches()
    rows.to_csv("data.csv", index=False)
    data = harness.load("data.csv", incumbent=file)
    np.testing.assert_allclose(data.rows.sort_values("input_order")["incumbent"], predict(rows), atol=1e-6)
    assert data.feature_names == ("a", "b", "c")
    with pytest.raises(harness.DataError, match="needs the features b"):
        harness.load(rows.drop(columns="b"), incumbent=file)


def test_a_pickle_and_a_model_without_names_are_refused():
    rows = table()
    booster = lightgbm.train({"verbosity": -1}, lightgbm.Dataset(rows[["a", "b", "c"]].to_numpy(), rows["label"]), 2)
    booster.save_model("nameless.txt")
    Path("model.pkl").write_bytes(pickle.dumps(booster))
    for file, cause in (("nameless.txt", "does not name"), ("model.pkl", "pickle"), ("gone.txt", "such a file")):
        with pytest.raises(harness.HarnessError, match=cause):
            harness.load(rows, incumbent=file)


def test_baselines_stand_in_the_review_and_are_no_features():
    (file, _), rows = production("lightgbm", searches(seed=1)), searches()
    rows = rows.assign(old=rows["a"], old_rank=rows.groupby("query")["a"].rank(ascending=False))
    settings = {"data.baselines": ["old", "-old_rank", file], "ranker.rounds": 10, "split.folds": 1}
    review = harness.sweep(rows, settings=settings, name="s")
    runs = {run.name: run for run in review.summary.runs}
    assert review.verdict.baseline == "old" and runs["old"].metrics == runs["old_rank"].metrics
    assert set(review.summary.winner.importance) == {"a", "b", "c"}
    assert (runs[file].cost.trees, review.summary.winner.cost.trees) == (20, 10) and runs[file].cost.milliseconds > 0
    assert "| `live.txt` | 20 |" in review.markdown()
    assert all(review.explain(query).example.baseline_results for query in ("q0", "q1", "q2"))
    with pytest.raises(harness.DataError, match="looks like a rank"):
        harness.load(rows, baselines=["old_rank"])


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize(("seed", "status"), [(0, "raised"), (1, "clear")])
def test_a_model_that_was_trained_on_the_test_queries_cannot_win(library, seed, status):
    file, _ = production(library, searches(seed=seed), 100)
    summary = harness.sweep(searches(), settings={"data.incumbent": file, "ranker": "linear"}).summary
    assert summary.audits["memorised"].status == status
    assert ("trained on the test queries" in summary.decision.text) == summary.verdict.is_withheld == (seed == 0)


@pytest.mark.parametrize(("size", "right", "named"), [(40, 899, "small"), (60, 899, None), (40, 850, None)])
def test_a_much_smaller_run_is_named_if_it_is_as_good(size, right, named):
    runs = [
        as_trained(name, scoring(hits(count, 1000 - count)), cost={"trees": 1, "bytes": own, "milliseconds": 1})
        for name, count, own in (("large", 900, 100), ("small", right, size))
    ]
    found = reviewed(duels(1000), [as_given("old", scoring(hits(500, 500))), *runs], at_one()).smaller_run
    assert (found and found.split("/")[0]) == named


def test_a_model_that_stopped_early_is_scored_as_its_library_scores_it():
    rows, other = searches(), searches(20, seed=1)
    parts = [(each[["a", "b"]].assign(fresh=(each["b"] > 0)), each["label"]) for each in (rows, other)]
    model = xgboost.XGBRegressor(early_stopping_rounds=20).fit(*parts[0], eval_set=parts[1:], verbose=False)
    model.save_model("early.json")
    inputs = parts[0][0].astype({"fresh": "category"})[["fresh"]]
    booster = lightgbm.train({"verbosity": -1}, lightgbm.Dataset(inputs, rows["label"]), 3)
    booster.save_model("flag.txt")
    for file, wanted in (("early.json", model.predict(parts[0][0])), ("flag.txt", booster.predict(inputs))):
        found = harness.load(rows.assign(fresh=rows["b"] > 0), incumbent=file).rows.sort_values("input_order")
        np.testing.assert_allclose(found["incumbent"], wanted, atol=1e-6)
