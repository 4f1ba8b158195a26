"""Exports for OpenSearch, against a scorer written from its plugin's rules, and the boosters' own files."""

import json
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit
from serving.awkward import CASES, NAMES, awkward_rows, exported, frame, on_matches, scorer_of, trained
from support import QUICK, command, table

import harness
from harness.serving.engines import opensearch
from harness.serving.export import ENGINES, export_model

f32 = np.float32


def plugin_score(model, row, missing):
    """`missing` is what a version does with a missing value: a number to read it as, "right" or "model"."""
    values, definition = dict(zip(NAMES, row, strict=True)), json.loads(model["definition"])
    if model["type"] == "model/linear":
        norms = {name: each["standard"] for name, each in model["feature_normalizers"].items()}
        return sum(
            f32(weight) * (values[name] - f32(norms[name]["mean"])) / f32(norms[name]["standard_deviation"])
            for name, weight in definition.items()
        )
    total = f32(0)
    for node in definition["splits"] if isinstance(definition, dict) else definition:
        while "leaf" not in node:
            (yes, no), value = node["children"], values[node["split"]]
            assert (node["yes"], node["no"]) == (yes["nodeid"], no["nodeid"]) and node["depth"] >= 0
            if np.isnan(value) and missing == "model":
                node = yes if node["missing"] == node["yes"] else no
            else:
                value = f32(missing) if np.isnan(value) and missing != "right" else value
                node = yes if value < f32(node["split_condition"]) else no
        total += f32(node["leaf"])
    return expit(total) if "objective" in definition else total


@pytest.mark.parametrize("missing", ["model", "right", 3.4028235e38])
@pytest.mark.parametrize(("ranker", "objective"), CASES)
def test_every_version_of_the_plugin_gives_predicts_scores_and_none_below_zero(ranker, objective, missing):
    scorer, data = trained(ranker, objective)
    rows = awkward_rows(scorer, data, may_lack=["gappy"], count=200)
    model = exported(ranker, objective, "opensearch")["model"]["model"]
    found = np.array([plugin_score(model, row, missing) for row in rows], float)
    has_sigmoid = objective == "logistic" and ranker != "linear"
    wanted = scorer.score(rows) if has_sigmoid else scorer.model.predict(rows) + scorer.signature.start
    assert found.min() >= 0
    np.testing.assert_allclose(found - round(np.median(found - wanted)), wanted, atol=3e-5, rtol=0)


@pytest.mark.parametrize(
    ("format", "missing"),
    [
        ("opensearch", 0),
        ("opensearch", "right"),
        ("opensearch", "model"),
        ("elasticsearch", 0),
        ("elasticsearch", "model"),
    ],
)
@pytest.mark.parametrize("ranker", ["lightgbm", "xgboost"])
def test_a_feature_that_does_not_match_scores_as_zero(ranker, format, missing):
    scorer, data = on_matches(ranker)
    rows, export = awkward_rows(scorer, data, may_lack=[], count=200), export_model(scorer, data, format, "s")
    model = json.loads(export.content)["model"]["model"]
    found = np.array([plugin_score(model, row, missing) for row in np.where(rows == 0, np.nan, rows)], float)
    assert (rows == 0).any(axis=0).all() and "3.4028235e+38" not in " ".join(export.notes)
    np.testing.assert_allclose(found - round(np.median(found - scorer.score(rows))), scorer.score(rows), atol=1e-5)


def test_the_check_tries_each_version_with_zeros_unset(monkeypatch):
    monkeypatch.setitem(ENGINES, "opensearch", ENGINES["opensearch"]._replace(write=ENGINES["elasticsearch"].write))
    with pytest.raises(harness.ConfigError, match=r"OpenSearch 3\.2 to 3\.7 would score"):
        export_model(*on_matches("lightgbm"), "opensearch", "s")


def test_a_model_too_large_to_spell_out_is_refused_with_a_way_out(monkeypatch):
    monkeypatch.setattr(opensearch, "_MAX_NODES", 25 * 15)
    with pytest.raises(harness.ConfigError, match="format=elasticsearch"):
        export_model(*on_matches("lightgbm"), "opensearch", "s")
    assert export_model(*on_matches("lightgbm"), "elasticsearch", "s").content


@pytest.mark.parametrize("ranker", ["lightgbm", "xgboost"])
def test_solr_gets_keys_and_advice_for_missing_values_only_where_the_study_had_some(ranker):
    plain, gappy = (export_model(*each, "solr", "s") for each in (on_matches(ranker), trained(ranker, "blend")))
    assert not any(word in f"{plain.content}{plain.notes}" for word in ("missing", "isNull", "defaultValue", "9.2"))
    (advice,) = (note for note in gappy.notes if "defaultValue" in note)
    assert "Solr 9.2" in advice and [name for name in NAMES if name in advice] == ["gappy"]


@pytest.mark.parametrize("objective", ["blend", "mse", "logistic", "builtin"])
@pytest.mark.parametrize("ranker", ["lightgbm", "xgboost"])
def test_a_native_file_scores_a_table_by_itself(ranker, objective):
    rows = frame().assign(brand=lambda rows: np.where(rows["label"] > 1, "b", np.where(rows["plain"] > 0, "c", "a")))
    rows["brand"] = rows["brand"].where(rows["count"] > -1, "b")
    data = harness.load(rows, categorical=["brand"])
    scorer = scorer_of(data, ranker={"name": ranker, "rounds": 10, "recipe": "stock"}, objective=objective)
    content = export_model(scorer, data, "native", "s").content
    inputs = rows[NAMES].astype(f32).assign(brand=pd.Categorical(rows["brand"], ["c", "b", "a"]))
    if ranker == "lightgbm":
        booster = lightgbm.Booster(model_str=content.decode())
        found, names, kind = booster.predict(inputs), booster.feature_name(), booster.dump_model()["objective"]
    else:
        booster, kind = (
            xgboost.Booster(model_file=bytearray(content)),
            json.loads(content)["learner"]["objective"]["name"],
        )
        found, names = booster.predict(xgboost.DMatrix(inputs, enable_categorical=True)), booster.feature_names
    np.testing.assert_allclose(found, scorer.score_frame(rows), atol=1e-5)
    assert names == list(inputs) and ("binary" if objective == "logistic" else "rank") in kind


@pytest.mark.parametrize(
    ("ranker", "keys", "reason"),
    [
        ({"params": {"linear_tree": True}}, {}, "linear_tree"),
        ({"params": {"zero_as_missing": True}}, {}, "zero_as_missing"),
        ({}, {"categorical": ["count"], "features": ["count"]}, "no categories"),
        ({"name": "xgboost"}, {"categorical": ["count"], "features": ["count"]}, "no categories"),
        ({"name": "linear"}, {}, "missing gappy"),
    ],
)
def test_what_an_engine_cannot_express_is_refused(ranker, keys, reason):
    data = harness.load(frame(), **keys)
    scorer = scorer_of(data, ranker={"rounds": 5, "recipe": "stock"} | ranker)
    for format in ("solr", "opensearch"):
        with pytest.raises(harness.ConfigError, match=reason):
            export_model(scorer, data, format, "s")


def test_a_file_that_would_score_otherwise_is_refused(monkeypatch):
    solr = ENGINES["solr"]
    faulty = solr._replace(write=lambda model: solr.write(replace(model, formula=replace(model.formula, offset=0))))
    monkeypatch.setitem(ENGINES, "solr", faulty)
    with pytest.raises(harness.ConfigError, match="otherwise than `predict`"):
        export_model(*trained("lightgbm", "mse"), "solr", "s")


@pytest.mark.usefixtures("here", "shared_store")
@pytest.mark.parametrize("ranker", ["lightgbm", "xgboost"])
def test_constraints_hold_on_the_shipped_model_and_its_export_is_the_next_incumbent(ranker, capsys):
    rows = table(100)
    rows.to_csv("data.csv", index=False)
    keys = "data.path=data.csv", f"ranker={ranker}", *QUICK
    assert command(*keys, "name=s", "+ranker.monotone.a=down", "+ranker.monotone.c=up") == 0
    for name, sign in (("a", -1), ("c", 1)):
        steps = [
            harness.open_review("s").predict(rows.assign(**{name: value}))["score"] for value in (-2, -0.5, 0, 1, 2)
        ]
        assert (sign * np.diff(steps, axis=0) >= -1e-7).all()
    assert (
        command("export", "s", "format=native", "out=live.model")
        == command("export", "s", "format=solr", "out=s.json")
        == 0
    )
    assert json.loads(Path("s.json").read_text())["name"] == "s" and "checked against" in capsys.readouterr().err
    loaded = harness.load("data.csv", incumbent="live.model").rows.sort_values("input_order")
    np.testing.assert_allclose(loaded["incumbent"], harness.open_review("s").predict(rows)["score"], atol=1e-6)
    assert command("export", "s", "format=ranklib") == command(*keys, "+ranker.monotone.d=up") == 2


@pytest.mark.parametrize("ranker", ["lightgbm", "xgboost"])
def test_a_native_file_knows_categories_that_are_whole_numbers(ranker):
    rows = table().assign(shop=lambda rows: np.where(rows["label"] > 0, 70, 8))[["query", "label", "shop"]]
    data = harness.load(rows, categorical=["shop"])
    scorer = scorer_of(data, ranker={"name": ranker, "rounds": 5, "recipe": "stock"})
    export, inputs = export_model(scorer, data, "native", "s"), rows[["shop"]].astype("category")
    if ranker == "lightgbm":
        found = lightgbm.Booster(model_str=export.content.decode()).predict(inputs)
    else:
        found = xgboost.Booster(model_file=bytearray(export.content)).inplace_predict(inputs)
    np.testing.assert_allclose(found, scorer.score_frame(rows), atol=1e-5)
    assert "shop" in export.notes[-1]
