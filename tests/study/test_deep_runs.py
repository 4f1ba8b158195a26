"""A review merges the unjudged documents below the runs' tops. No figure may show it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from support import command, runs_of, summary_of

import harness
from harness.data.hashing import hash_text, pair_keys
from harness.data.pairs import distinct_pairs

pytestmark = pytest.mark.usefixtures("here", "shared_store")
QUERIES, DOCS, DEPTH = 12, 700, 400
MEASURES = {"map": "map", "mrr": "recip_rank", "ndcg@1000": "ndcg_cut_1000", "bpref": "bpref", "precision@200": "P_200"}


def generated():
    """Scores have many ties, and some queries have nothing relevant in a top 100."""
    random = np.random.default_rng(0)
    pairs = pd.MultiIndex.from_product([range(QUERIES), range(DOCS)], names=["query", "doc"]).to_frame(index=False)
    pairs = pairs.astype("str").add(["q", "d"])

    def run():
        scored = pairs.assign(score=random.normal(size=len(pairs)).round(1))
        return scored.sort_values("score", ascending=False).groupby("query").head(DEPTH).sample(frac=1, random_state=0)

    graded = pairs.assign(label=random.choice(3, len(pairs), p=[0.6, 0.3, 0.1]))
    return graded.sample(frac=0.03, random_state=0), graded, {"a": run(), "b": run()}


QRELS, EVERY_GRADE, RUNS = generated()


def nested(frame, column):
    return {q: dict(zip(rows["doc"], rows[column].tolist(), strict=True)) for q, rows in frame.groupby("query")}


def assert_as_trec_eval(metrics, qrels, run):
    by_query = pytrec_eval.RelevanceEvaluator(nested(qrels, "label"), set(MEASURES.values())).evaluate(
        nested(run, "score")
    )
    expected = pd.DataFrame(by_query).mean(axis=1)
    assert {name: metrics[name] for name in MEASURES} == pytest.approx({k: expected[v] for k, v in MEASURES.items()})


def write_files():
    Path("qrels").write_text("".join(f"{query} 0 {doc} {label}\n" for query, doc, label in QRELS.to_numpy()))
    for name, run in RUNS.items():
        Path(name).write_text("".join(f"{query} Q0 {doc} 1 {score} t\n" for query, doc, score in run.to_numpy()))


def test_a_stored_study_keeps_the_full_depth():
    write_files()
    keys = "name=s", "eval.preset=trec", f"eval.metrics=[{','.join(MEASURES)}]"
    assert command("evaluate", "qrels", "a", "b", *keys) == 0
    for name, run in RUNS.items():
        assert_as_trec_eval(runs_of("s")[name]["metrics"], QRELS, run)
    pairs, facts = pd.concat([QRELS, *RUNS.values()]).drop_duplicates(["query", "doc"]), summary_of("s")["data"]
    assert (facts["rows"], facts["list_length"]["max"]) == (len(pairs), pairs.groupby("query").size().max())

    EVERY_GRADE.drop(index=QRELS.index).sample(frac=0.1, random_state=0).to_csv("more.csv", index=False)
    assert command("report", "s", "judgments=more.csv", "eval.metric=ndcg@1000") == 0
    assert_as_trec_eval(runs_of("s")["b"]["metrics"], pd.concat([QRELS, pd.read_csv("more.csv")]), RUNS["b"])

    assert command("export", "s", "run=b", "out=b.csv") == 0
    pd.testing.assert_frame_equal(pd.read_csv("b.csv").drop(columns="rank"), RUNS["b"].reset_index(drop=True))


@pytest.mark.parametrize(
    "settings",
    [{}, {"eval.metric": "ndcg@300"}, {"eval.metric": "map", "eval.ties": "docid"}, {"data.model_labels": ["llm.csv"]}],
    ids=str,
)
def test_the_review_is_the_same_as_with_every_document(settings, monkeypatch):
    def review():
        summary = harness.compare(QRELS, RUNS, settings | {"eval.metrics": ["pair_accuracy", "err", "rbp"]}).summary
        figures = json.loads(summary.to_json(), parse_float=lambda text: round(float(text), 9))
        return figures, summary.tables.examples, summary.tables.to_judge[["query", "doc"]].to_dict()

    EVERY_GRADE.rename(columns={"label": "model_label"}).sample(frac=0.7, random_state=0).to_csv("llm.csv", index=False)
    narrowed = review()
    monkeypatch.setattr("harness.estimation.lineup._looked_at", lambda collection, *_: np.ones(len(collection), bool))
    assert narrowed == review()


def test_a_document_that_comes_again_at_the_bottom_is_refused_by_its_lines():
    write_files()
    query, doc, _ = RUNS["b"].iloc[-1]
    Path("b").write_text(Path("b").read_text() + f"{query} Q0 {doc} 1 -9 t\n")
    with pytest.raises(harness.DataError, match=f"b, lines 4800 and 4801: document '{doc}' is returned twice"):
        harness.compare("qrels", {name: Path(name) for name in RUNS})


def test_pairs_are_in_the_order_of_their_hashes_whatever_the_order_of_the_tables():
    tables = [table[["query", "doc"]] for table in (QRELS, RUNS["a"], RUNS["b"].sort_values("query"))]
    pairs, places = distinct_pairs(tables)
    expected = pd.concat(tables).drop_duplicates()
    expected = expected.iloc[np.lexsort((pair_keys(expected), hash_text(expected["query"])))]
    pd.testing.assert_frame_equal(pairs, expected.reset_index(drop=True))
    for table, own in zip(tables, places, strict=True):
        np.testing.assert_array_equal(pairs.iloc[own], table)
