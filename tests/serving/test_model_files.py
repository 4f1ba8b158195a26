"""Production's model is scored as production scores it, or a question is asked. A damaged one gets a message."""

import json
import re
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from serving.awkward import on_matches
from support import as_letor, finish, start, table

import harness
from harness.rankers import model_files
from harness.rankers.scorer import Scorer
from harness.serving.export import export_model

pytestmark = pytest.mark.usefixtures("here")
NAMES = ["a", "b", "c"]
QUIET = {"verbosity": -1, "num_threads": 1, "min_data_in_leaf": 5}


def incumbent(data, file, **keys):
    return harness.load(data, incumbent=file, **keys).rows.sort_values("input_order")["incumbent"]


def with_zeros(seed=0):
    rows = table(100, seed=seed)
    return rows.assign(a=rows["a"].clip(lower=0), b=rows["b"].where(rows["c"] > -0.5, 0))


def boosted(values, rows, file="live.json", names=NAMES, **params):
    booster = xgboost.train({"nthread": 1} | params, xgboost.DMatrix(values, rows["label"], feature_names=names), 8)
    booster.save_model(file)
    return booster


@pytest.mark.parametrize("as_file", [lambda rows: rows, lambda rows: as_letor(rows)], ids=["frame", "dense letor"])
def test_a_model_that_was_trained_on_a_sparse_matrix_is_asked_about(as_file):
    rows, names = with_zeros(), NAMES
    if isinstance(data := as_file(rows), str):
        Path("data.txt").write_text(data)
        data, names = "data.txt", None
    sparse = scipy.sparse.csr_matrix(rows[NAMES].to_numpy())
    booster = boosted(sparse, rows, names=names)
    with pytest.raises(harness.DataError, match=r"data.sparse_models=\[live.json\]"):
        incumbent(data, "live.json")
    for answer, values in ((["live.json"], sparse), ([], sparse.toarray())):
        wanted = booster.inplace_predict(values, validate_features=False)
        np.testing.assert_allclose(incumbent(data, "live.json", sparse_models=answer), wanted, atol=1e-6)


def test_the_labels_raise_the_question_where_the_trees_do_not():
    rows = table(100)
    rows["a"] = (rows["a"] + 5).mask(rows["label"] >= 2, 0)  # what is left out always goes right, as if nothing were
    boosted(scipy.sparse.csr_matrix(rows[["a"]].to_numpy()), rows, names=["a"], max_depth=1)
    trees = json.loads(Path("live.json").read_text())["learner"]["gradient_booster"]["model"]["trees"]
    assert not any(sum(tree["default_left"]) for tree in trees)
    with pytest.raises(harness.DataError, match="sparse_models"):
        incumbent(rows, "live.json")


@pytest.mark.parametrize("params", [{}, {"tree_method": "exact"}, {"booster": "dart"}, {"subsample": 0.5}])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_model_that_was_trained_on_every_value_is_not(params, gaps):
    earlier, rows = (each.assign(a=each["a"].mask(each.index % 10 < 10 * gaps)) for each in map(with_zeros, (1, 0)))
    if gaps and "tree_method" in params:  # `exact` sends a missing value left where it has seen none
        earlier, rows = (each.assign(b=each["b"].mask(each.index % 7 == 0)) for each in (earlier, rows))
    booster = boosted(earlier[NAMES], earlier, **params)
    np.testing.assert_allclose(incumbent(rows, "live.json"), booster.predict(xgboost.DMatrix(rows[NAMES])), atol=1e-6)


def test_a_sparse_file_is_reason_enough_to_ask():
    rows = with_zeros()
    boosted(rows[NAMES].to_numpy(), rows, names=None)
    Path("sparse.txt").write_text(as_letor(rows).replace(" 1:0.0 ", " "))
    with pytest.raises(harness.DataError, match="as 0 than as missing"):
        incumbent("sparse.txt", "live.json")
    with pytest.raises(harness.ConfigError, match=r"other\.json, which is no model file"):
        incumbent("sparse.txt", "live.json", sparse_models=["other.json"])


def test_a_model_that_lightgbm_trained_on_the_very_file_is_scored():
    rows = table()
    Path("rank.txt").write_text(re.sub(r" qid:\S+| #.*", "", as_letor(rows)))
    Path("rank.txt.query").write_text("12\n" * 40)
    booster = lightgbm.train(QUIET | {"objective": "lambdarank"}, lightgbm.Dataset("rank.txt"), 5)
    booster.save_model("live.txt")
    np.testing.assert_allclose(incumbent("rank.txt", "live.txt"), booster.predict("rank.txt"), atol=1e-6)
    # With one more feature in the data the widths agree, and every feature would be taken for its neighbour.
    Path("wider.txt").write_text(as_letor(rows.assign(d=rows["c"] ** 2), [*NAMES, "d"]))
    with pytest.raises(harness.DataError, match="from 0 or from 1"):
        incumbent("wider.txt", "live.txt")


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("levels", [["low", "mid", "high"], [30, 10, 20]])
def test_an_ordered_category_is_scored_by_its_codes(library, levels):
    rows = table()
    rows = rows.assign(flag=(rows["c"] > 0) * 1, size=np.array(levels)[np.digitize(rows["a"], [0, 1])])
    rows["brand"] = np.where(rows["b"] > 0, "zeta", "alpha")
    kinds = {"size": pd.CategoricalDtype(levels, ordered=True), "brand": "category"}
    inputs = rows[["flag", "size", "brand"]].astype(kinds)
    if library == "lightgbm":
        booster = lightgbm.train(QUIET, lightgbm.Dataset(inputs, rows["label"]), 5)
    else:
        booster = xgboost.train({}, xgboost.DMatrix(inputs, rows["label"], enable_categorical=True), 5)
    booster.save_model("live.json")
    wanted = getattr(booster, "inplace_predict", booster.predict)(inputs)
    np.testing.assert_allclose(incumbent(rows, "live.json"), wanted, atol=1e-6)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda trees: f"[{','.join(trees)}]",
        json.dumps,
        lambda trees: json.dumps({"objective": "rank:pairwise", "splits": list(map(json.loads, trees))}),
        lambda trees: json.dumps(
            {"model": {"name": "m", "model": {"type": "model/xgboost+json", "definition": f"[{','.join(trees)}]"}}}
        ),
    ],
    ids=["list", "strings", "object", "request"],
)
def test_the_plugins_dump_is_scored(wrap):
    rows = table()
    booster = boosted(rows[NAMES], rows, base_score=0)
    Path("dump.json").write_text(wrap(booster.get_dump(dump_format="json")))
    np.testing.assert_allclose(incumbent(rows, "dump.json"), booster.inplace_predict(rows[NAMES]), atol=1e-5)


def test_a_dump_is_asked_about_where_the_plugins_versions_differ():
    rows = with_zeros()
    booster = boosted(rows[NAMES], rows, base_score=0)
    booster.dump_model("dump.json", dump_format="json")
    with pytest.raises(harness.DataError, match=r"OpenSearch 3\.2 to 3\.7"):
        incumbent(rows, "dump.json")
    found = incumbent(rows, "dump.json", sparse_models=[])
    np.testing.assert_allclose(found, booster.inplace_predict(rows[NAMES]), atol=1e-5)
    with pytest.raises(harness.DataError, match="versions score those differently"):
        incumbent(rows.assign(a=rows["a"].replace(0, np.nan)), "dump.json", sparse_models=[])


@pytest.mark.parametrize(("ranker", "format"), [("lightgbm", "opensearch"), ("xgboost", "native")])
def test_our_own_export_needs_no_question(ranker, format):
    scorer, data = on_matches(ranker)
    Path("live.json").write_bytes(export_model(scorer, data, format, "s").content)
    found = incumbent(data.to_frame(), "live.json") - scorer.score(data.features)
    np.testing.assert_allclose(found, round(found.median()), atol=1e-5)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"## LambdaMART\n<ensemble></ensemble>", "RankLib"),
        (b"CBM1\x00\x01", "CatBoost"),
        (b'{"class": "org.apache.solr.ltr.model.LinearModel"}', "Solr"),
        (b'{"name": "tree", "tree_info": []}', "LightGBM's dump"),
        (b"", "not what"),
    ],
)
def test_another_kind_of_file_is_named_with_the_cure(content, kind):
    Path("live.model").write_bytes(content)
    with pytest.raises(harness.DataError, match=f"{kind}.*scores as a column"):
        incumbent(table(), "live.model")


def test_a_linear_booster_is_refused():
    boosted((rows := table())[NAMES], rows, booster="gblinear")
    with pytest.raises(harness.DataError, match=r"gblinear.*scores as a column"):
        incumbent(rows, "live.json")


DAMAGE = {
    "cut": ("live.txt", lambda content: content[: len(content) // 2]),
    "squeezed": ("live.txt", lambda content: re.sub(rb"\n+", b"\n", content)),
    "a loop": ("live.txt", lambda content: re.sub(rb"left_child=\d", b"left_child=0", content)),
    "no such feature": ("live.txt", lambda content: re.sub(rb"split_feature=\d", b"split_feature=9", content)),
    "a letter for a count": ("live.txt", lambda content: content.replace(b"num_cat=0", b"num_cat=7", 1)),
    "cut json": ("live.json", lambda content: content[:-200]),
    "a loop in json": ("live.json", lambda content: content.replace(b'"left_children":[1,3', b'"left_children":[1,1')),
    "cut ubj": ("live.ubj", lambda content: content[: content.index(b"base_weights") + 19]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_gets_one_message(damage):
    (file, spoil), rows = DAMAGE[damage], table()
    rows.to_csv("data.csv", index=False)
    if file == "live.txt":
        lightgbm.train(QUIET, lightgbm.Dataset(rows[NAMES], rows["label"]), 30).save_model(file)
    else:
        boosted(rows[NAMES], rows, file)
    Path(file).write_bytes(spoil(Path(file).read_bytes()))
    _, err = finish(start("check", "data.path=data.csv", f"data.incumbent={file}"), 2)
    assert err.count("\n") == 1 and f"{file} is damaged" in err


@pytest.mark.parametrize("script", ["while True: pass", "held = b'x' * (1 << 28)\nimport time; time.sleep(60)"])
def test_a_trial_that_takes_too_much_is_ended(script, monkeypatch):
    monkeypatch.setattr(model_files, "_SECONDS", 1)
    monkeypatch.setattr(model_files, "_BYTES", 1 << 27)
    assert model_files.survives("pass", b"") and not model_files.survives(script, b"")


@pytest.mark.parametrize("has_digest", [True, False])
def test_a_stored_model_that_is_damaged_gets_one_message(has_digest):
    files = on_matches("lightgbm")[0].files()
    signature = {
        key: value for key, value in json.loads(files["signature.json"]).items() if has_digest or key != "digest"
    }
    Path("signature.json").write_text(json.dumps(signature))
    Path("lightgbm.txt").write_bytes(files["lightgbm.txt"])
    assert Scorer.open(Path()).model.trees == 25
    Path("lightgbm.txt").write_bytes(files["lightgbm.txt"][:5000])
    with pytest.raises(harness.DataError, match="missing or damaged"):
        Scorer.open(Path())
