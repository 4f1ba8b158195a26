"""A path, a frame and the result of `load` give the same review."""

import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from support import ROOT, click_log, command, summary_of, table

import harness

pytestmark = pytest.mark.usefixtures("here", "shared_store")
QUICK = {"ranker.rounds": 8, "ranker.learning_rate": 0.3}
COLUMNS = {"time": "day", "group": "visitor", "weight": "traffic", "segment": "market"}
KEYS = {"columns": COLUMNS, "categorical": ["shop"], "judgments": "qrels.txt", "incumbent": "b"}


@pytest.fixture(autouse=True)
def only_the_review(monkeypatch):
    monkeypatch.setattr("harness.tracking.runs.log_review", lambda summary, *_: (summary, []))
    monkeypatch.setattr("harness.report.figures.names", lambda _: [])


@pytest.fixture
def rows(here):
    """Some relevant documents are judged and no candidates, and some candidates are not judged."""
    every = table(80)
    number = every.index // 12
    every = every.assign(
        day=number, visitor=number // 2, traffic=1 + number % 3, market=np.where(number % 2, "north", "south")
    )
    every["shop"] = np.where(every["label"] + every["c"] > 1, 7, every.index % 5 * 3)
    judged = every[every["b"] > -0.5]
    judged.assign(zero=0)[["query", "zero", "doc", "label"]].to_csv("qrels.txt", sep=" ", header=False, index=False)
    rows = every[(every["label"] < 3) | (every.index % 2 == 0)].drop(columns="label")
    rows.to_csv("rows.csv", index=False)
    return rows


def found(review):
    summary = review.summary
    runs = {run.name: (run.metrics, run.importance) for run in summary.runs}
    return summary.verdict, summary.segments, summary.flags, summary.data.split, runs, review.to_judge.to_csv()


def as_settings(keys):
    return {f"data.{key}": value for key, value in keys.items()}


def test_a_sweep_is_the_same_from_each(rows):
    from_path = harness.sweep("rows.csv", settings=QUICK | as_settings(KEYS))
    assert "by time" in from_path.summary.data.split and from_path.verdict.units < from_path.verdict.queries
    assert found(harness.sweep(rows, settings=QUICK | as_settings(KEYS))) == found(from_path)
    for given in ("rows.csv", rows):
        assert found(harness.sweep(harness.load(given, **KEYS), settings=QUICK)) == found(from_path)


def test_settings_apply_on_top_of_those_that_load_was_given(rows):
    more = {"pool": {"depth": 4}, "incumbent": "a"}
    wanted = harness.sweep("rows.csv", settings=QUICK | as_settings(KEYS | more))
    assert found(harness.sweep(harness.load(rows, **KEYS), settings=QUICK | as_settings(more))) == found(wanted)


def test_what_was_loaded_is_not_read_again_and_keeps_only_its_features(rows, here):
    data = harness.load("rows.csv", **KEYS, features=["-c*"])
    (here / "rows.csv").unlink()
    review = harness.sweep(data, {"data.features": [["*"], ["-a"]]}, QUICK)
    used = sorted(sorted(run.importance) for run in review.summary.runs if run.kind == "trained")
    assert used == [["a", "shop"], ["shop"]]
    assert len(review.predict(rows)) == len(rows)


def test_a_log_is_the_same_from_each():
    log = click_log(40, 6)
    wanted = found(harness.sweep(log, settings=QUICK))
    assert found(harness.sweep(harness.load(log), settings=QUICK)) == wanted
    assert found(harness.compare(harness.load(log), ["b", "a"]))[:2] == found(harness.compare(log, ["b", "a"]))[:2]


def test_a_comparison_keeps_groups_the_scale_and_judgments_outside_the_candidates(rows):
    keys = {"columns": {"group": "visitor", "segment": "market"}, "scale": [1, 4]}
    qrels = pd.read_csv("qrels.txt", sep=" ", names=["query", "zero", "doc", "label"]).drop(columns="zero")
    qrels = qrels.assign(label=qrels["label"] + 1)
    qrels.to_csv("judgments.csv", index=False)
    whole = rows.merge(qrels, how="outer")
    whole[["visitor", "market"]] = whole.groupby("query")[["visitor", "market"]].transform("first")
    data = harness.load(rows, judgments="judgments.csv", **keys)
    wanted = harness.compare(whole, ["b", "a"], as_settings(keys))
    assert len(data.evidence.outside) and wanted.verdict.units == 40
    assert found(harness.compare(data, ["b", "a"])) == found(wanted)
    by_row = dict(zip(data.feature_names, data.features.T, strict=True))
    assert found(harness.compare(data, {name: by_row[name] for name in "ba"})) == found(wanted)


@pytest.mark.parametrize("name", ["clicks", "judged", "model-labels", "positives"])
def test_data_that_an_earlier_format_holds_keeps_its_name_so_that_its_runs_are_reused(name, here):
    shutil.copytree(ROOT / f"tests/stored/format-3-{name}", here, dirs_exist_ok=True)
    before = summary_of("old")
    assert command(*shlex.split(before["commands"][0])[3:]) == 0
    assert summary_of("old")["data"]["fingerprint"] == before["data"]["fingerprint"]
