"""Ids match whatever program saved them, and are refused where they have lost digits."""

import json
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import harness
from harness.config import DataConfig
from harness.rankers.scorer import Signature
from harness.serving.prediction import score_rows

pytestmark = pytest.mark.usefixtures("here")
LONG = [2**60 + 1, 2**60 + 2, 2**60 + 3]


def figure(qrels, run):
    return harness.compare(qrels, {"run": run}).summary.runs[0].metrics["ndcg@10"]


def ranked(query, docs=("a", "b")):
    return pd.DataFrame({"query": [query] * len(docs) + ["other"], "doc": [*docs, "z"]}).assign(
        score=lambda rows: -rows.index
    )


@pytest.mark.parametrize("odd", ["café\xa0noir", "café\u202fnoir\u200b", "cafe\u0301\xa0noir"])
def test_ids_that_look_alike_match_across_tables_qrels_and_runs(odd):
    Path("qrels").write_text(f"{odd} 0 a 0\n{odd} 0 b 1\nother 0 z 1\n", encoding="utf-8")
    Path("a.run").write_text(f"{odd} Q0 a 1 2.5 t\n{odd} Q0 b 2 1.5 t\nother Q0 z 1 1 t\n", encoding="utf-8")
    plain = ranked("café noir")
    labels = plain.drop(columns="score").assign(label=[0, 1, 1])
    assert figure("qrels", plain) == figure(labels, "a.run") == figure(labels, ranked(odd)) == figure(labels, plain)


def test_ids_that_look_different_stay_so():
    queries = ["a b", "a  b", "A b", "ab", "a\u3000b", "á b", "07", "7", "7.0"]
    frame = pd.DataFrame({"query": queries, "doc": "d", "label": 1, "x": range(len(queries))})
    assert set(harness.load(frame).query_ids) == set(queries)


def write_json_lines(docs):
    Path("q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in judged(docs, object).to_dict("records")))
    return "q.jsonl"


def write_parquet(docs, kind):
    pyarrow.parquet.write_table(pa.table({**judged(docs, object), "doc": pa.array(docs, kind)}), "q.parquet")
    return "q.parquet"


def judged(docs, kind):
    labels = pd.Series([0, 1, 2, None], dtype=object)
    return pd.DataFrame({"query": ["q", "q", "q", "no hits"], "doc": pd.Series(docs, dtype=kind), "label": labels})


@pytest.mark.parametrize(
    "saved",
    [
        write_json_lines,
        lambda docs: write_parquet(docs, pa.int64()),
        lambda docs: write_parquet(docs, pa.uint64()),
        lambda docs: write_parquet([doc and Decimal(doc) for doc in docs], pa.decimal128(38, 9)),
        lambda docs: judged(docs, "Int64"),
        lambda docs: judged(docs, object),
    ],
)
def test_long_ids_beside_a_null_keep_their_digits(saved):
    assert figure(saved([*LONG, None]), ranked("q", [str(doc) for doc in LONG[::-1]])) == 1


@pytest.mark.parametrize("ending", [None, "csv", "parquet", "json", "xlsx"])
def test_ids_that_lost_digits_are_refused(ending):
    frame = given = pd.DataFrame({"query": "q", "doc": [5.0, 2.0**60], "label": [0, 1], "x": [1, 2]})
    if ending:
        options = {"orient": "records"} if ending == "json" else {"index": False}
        getattr(frame, f"to_{ending.replace('xlsx', 'excel')}")(given := f"data.{ending}", **options)
    with pytest.raises(harness.HarnessError, match=r"(row 2|line [23]): .* 'doc' .* lost its last digits"):
        harness.load(given)


def test_scores_have_the_ids_as_they_came():
    frame = pd.DataFrame({"query": ["a\xa0b", "a b"], "doc": ["x\u200b", "y"], "f": [1.0, 2.0]})
    scorer = SimpleNamespace(signature=Signature("linear", ["f"], {}, 0, ""), score_frame=lambda rows: rows["f"])
    scored = score_rows(scorer, ["f"], frame, DataConfig())
    assert scored.to_numpy().tolist() == [["a\xa0b", "x\u200b", 1.0, 2], ["a b", "y", 2.0, 1]]
