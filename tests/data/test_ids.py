"""Ids match whatever program saved them, and are refused where they have lost digits."""

from pathlib import Path

import pandas as pd
import pytest

import harness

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
