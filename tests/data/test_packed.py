"""What search engines and warehouses export is read as the plain table would be."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.io import delimited

pytestmark = pytest.mark.usefixtures("here")
IDS = pd.DataFrame({"query": ["q", "q", "r", "r"], "doc": list("abcd"), "label": [0, 1, 2, 0]})
VALUES = [{"near(f,e)": 1.5, "body": -2.0}, {"body": 3e-5}, {}, {"near(f,e)": 4.0, "body": 5.0}]
NAMES = list(VALUES[0])
PLAIN = IDS.join(pd.DataFrame(VALUES).fillna(0))


def assert_same(given, plain=PLAIN):
    pd.testing.assert_frame_equal(harness.load(given).to_frame(), harness.load(plain).to_frame())


def ltrlog(values):
    return [{"main": [{"name": name} | ({"value": values[name]} if name in values else {}) for name in NAMES]}]


def solr(values, mark="=", separator=","):
    return separator.join(f"{name}{mark}{value}" for name, value in values.items())


def athena(values):
    return "[" + ", ".join(f"{{name={name}, value={values.get(name, 'null')}}}" for name in NAMES) + "]"


def dense(values):
    return dict.fromkeys(NAMES, 0.0) | values


def write_lines(records):
    Path("data.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return "data.jsonl"


@pytest.mark.parametrize(
    ("column", "pack"),
    [
        ("[features]", solr),
        ("[features]", lambda values: solr(dense(values))),
        ("fv", lambda values: solr(values, ":", " ")),
        ("logged", lambda values: solr(values, ":", ";")),
        ("features", lambda values: "{" + solr(dense(values), "=", ", ") + "}"),
        ("features", lambda values: json.dumps(dense(values))),
        ("_ltrlog", ltrlog),
        ("_ltrlog", lambda values: json.dumps(ltrlog(values))),
        ("log", athena),
    ],
)
def test_feature_logs(column, pack):
    frame = IDS.assign(**{column: list(map(pack, VALUES))})
    frame.to_csv("data.csv", index=False)
    frame.to_parquet("data.parquet")
    for given in (frame, "data.csv", "data.parquet", write_lines(frame.to_dict("records"))):
        assert_same(given)


def test_a_row_without_its_log_has_missing_values():
    logs = [solr(dense(VALUES[0])), "", None, solr(VALUES[3])]
    assert_same(IDS.assign(fv=logs), IDS.join(pd.DataFrame([VALUES[0], {}, {}, VALUES[3]])))


@pytest.mark.parametrize("cell", ["a=1,b", "a=1,b=x", "a=1,a=2"])
def test_a_damaged_log_is_refused(cell):
    with pytest.raises(harness.HarnessError, match=r"row 3: column '\[features\]'"):
        harness.load(IDS.assign(**{"[features]": ["a=1,b=2", "a=2,b=2", cell, "a=3,b=1"]}))


def test_a_click_log_has_one_set_of_features_in_all_its_pieces(monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINE_BYTES", 60)
    monkeypatch.setattr(delimited, "_PIECE_BYTES", 1)
    log = IDS.drop(columns="label").assign(position=[1, 2, 1, 2], clicked=[1, 0, 0, 1])
    log.assign(fv=["a=1", "a=2", "a=3", "b=4"]).to_csv("log.csv", index=False)
    assert_same("log.csv", log.assign(a=[1, 2, 3, 0], b=[0, 0, 0, 4]))


@pytest.mark.parametrize("form", ["[{}, {}]", "{{{},{}}}", "[ {}  {}]"])
def test_lists_as_text(form):
    vectors = [[1.5, 2], [np.nan, -1e-7], [0, 3], [4, 5]]
    packed = [form.format(*vector).replace("nan", "null") for vector in vectors]
    assert_same(IDS.assign(v=packed), IDS.assign(v=vectors))


def test_other_text_is_left_alone():
    others = {"tags": ["[1, 2]", "[3]", "[4, 5, 6]", "[]"], "at": "12:30, 14:00", "size": "eu:42", "features": "Soft"}
    assert harness.load(PLAIN.assign(**others)).feature_names == tuple(NAMES)


def test_whole_responses():
    rows = IDS.assign(values=VALUES).groupby("query")[["doc", "label", "values"]]
    hits = {
        query: [
            {"_id": doc, "label": label, "fields": {"_ltrlog": ltrlog(values)}} for doc, label, values in own.values
        ]
        for query, own in rows
    }
    assert_same(write_lines({"query": query, "took": 3, "hits": {"hits": own}} for query, own in hits.items()))
    docs = {
        query: [{"id": doc, "label": label, "[features]": solr(values)} for doc, label, values in own.values]
        for query, own in rows
    }
    assert_same(write_lines({"responseHeader": {"params": {"q": q}}, "response": {"docs": docs[q]}} for q in docs))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda queries: queries,
        lambda queries: {"name": "ours", "type": "IMPORT_JUDGMENT", "judgmentRatings": queries},
        lambda queries: {"took": 1, "hits": {"hits": [{"_id": "1", "_source": {"judgmentRatings": queries}}]}},
    ],
)
def test_judgment_lists_of_the_workbench(wrap):
    queries = [
        {"query": query, "ratings": [{"docId": doc, "rating": f"{label:.3f}"} for _, doc, label in own.values]}
        for query, own in IDS.groupby("query")
    ]
    Path("list.json").write_text(json.dumps(wrap([*queries, {"query": "unrated", "ratings": []}]), indent=1))
    run = {"run": IDS[["query", "doc"]].assign(score=[4, 3, 2, 1])}
    found, plain = (harness.compare(given, run).summary.runs[0].metrics for given in ("list.json", IDS))
    assert found["ndcg@10"] == plain["ndcg@10"]
