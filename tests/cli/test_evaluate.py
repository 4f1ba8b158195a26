"""`evaluate`: existing TREC runs."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import pytrec_eval
from support import command, configure, finish, runs_of, start, summary_of, table, tracker

from harness.config import TrackingConfig
from harness.data.runs import read_runs
from harness.metrics.collection import Collection
from harness.metrics.metric import Metric, measure
from harness.tracking.client import EMPTY_STORE, connect

pytestmark = pytest.mark.usefixtures("here", "shared_store")
TREC_NAMES = {
    "map": "map", "map_cut_10": "map@10", "ndcg": "ndcg", "ndcg_cut_10": "ndcg@10", "ndcg_cut_100": "ndcg@100",
    "P_5": "precision@5", "P_1000": "precision@1000", "recall_100": "recall@100", "recip_rank": "mrr", "bpref": "bpref",
}  # fmt: skip


@pytest.mark.parametrize(
    ("expected", "qrels", "run", "relevant"),
    [
        ("out.test", "qrels.test.with-comments", "results.test", None),
        ("out.comment.test", "qrels.comment.test", "results.comment.test", None),
        ("out.test.aq", "qrels.test", "results.test", None),
        ("out.test.aqc", "qrels.test", "results.trunc", None),
        ("out.test.aql", "qrels.rel_level", "results.test", 2),
    ],
)
def test_trec_evals_own_expected_outputs(public, expected, qrels, run, relevant):
    folder, config = public / "trec_eval", configure(eval={"preset": "trec", "relevant": relevant})
    data, (scored,) = read_runs(str(folder / qrels), [folder / run], config.data)
    judged = np.add.reduceat(~np.isnan(data.labels), data.offsets[:-1]) > 0
    collection, names = (
        Collection.of(data, judged, config.eval.conventions),
        TREC_NAMES | {"rbp": "rbp"},
    )
    ranking = collection.settle_ties(collection.rank(*scored))
    lines = [line.split() for line in (folder / expected).read_text().splitlines() if line.split()[0] in names]
    for name, query, value in lines:
        values = measure(Metric.parse(names[name]), ranking, collection.grades)
        found = values.mean() if query == "all" else values[collection.query_ids == query][0]
        assert found == pytest.approx(float(value), abs=5.1e-5), (name, query)
    assert len(lines) >= 5


def write_run(name, lists):
    Path(name).write_text(
        "".join(f"{q} Q0 {doc} {r} {-r} tag\n" for q, docs in lists.items() for r, doc in enumerate(docs))
    )


def test_the_ideal_list_comes_from_all_judgments():
    Path("qrels").write_text("1 0 a 1\n1 0 b 3\n")
    write_run("only.run", {1: "a"})
    assert command("evaluate", "qrels", "only.run", "name=e") == 0
    assert runs_of("e")["only.run"]["metrics"]["ndcg@10"] == pytest.approx(0.131046, abs=1e-6)
    assert summary_of("e")["verdict"] is None


def test_junk_is_not_judged_irrelevant_for_bpref():
    Path("qrels").write_text("1 0 a -2\n1 0 b 1\n1 0 c 0\n")
    write_run("run", {1: "abc"})
    assert command("evaluate", "qrels", "run", "name=e", "eval.preset=trec", "eval.metrics=[bpref,map]") == 0
    oracle = pytrec_eval.RelevanceEvaluator({"1": {"a": -2, "b": 1, "c": 0}}, {"bpref", "map"})
    expected = oracle.evaluate({"1": {"a": 3.0, "b": 2.0, "c": 1.0}})["1"]
    assert {name: runs_of("e")["run"]["metrics"][name] for name in expected} == expected == {"bpref": 1, "map": 0.5}


def test_missing_unjudged_empty_and_single_document_queries_are_accounted_for():
    Path("qrels").write_text("1 0 a 1\n2 0 a 1\n2 0 b -2\n2 0 c -1\n3 0 a 0\n")
    write_run("one", {1: "a", 3: "a", 4: "a"})
    write_run("two", {1: "a", 2: "ab"})
    assert command("evaluate", "qrels", "one", "two", "name=e") == 0
    summary, report = summary_of("e"), Path("reports/e/report.md").read_text(encoding="utf-8")
    assert [run["metrics"]["ndcg@10"] for run in summary["runs"]] == [0.5, 1]
    assert summary["runs"][0]["missing_queries"] == ["2"]
    assert summary["query_counts"]["without_judgments"] == ["4"]
    assert summary["verdict"]["outcome"] == "cannot_tell"
    for words in (
        "1 query left out",
        "In 1 query the order cannot matter",
        "-1 read as unjudged",
        "-2 read as junk",
        "exponential gain",
    ):
        assert words in report


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ("1 Q0 a 1 2 t\n1 Q0 b 2 1 t\n1 Q0 a 3 0 t\n", "run, lines 1 and 3"),
        ("1 Q0 a 1 high t\n", "run, line 1"),
        ("1 Q0 a\n", "too few fields"),
        ("01 Q0 a 1 1 t\n", "('01', 'a')"),
    ],
)
def test_bad_runs(capsys, run, message):
    Path("qrels").write_text("1 0 a 1\n")
    Path("run").write_text(run)
    assert command("evaluate", "qrels", "run") == 2
    assert message in capsys.readouterr().err


@pytest.fixture
def graded():
    """Forty fully judged queries, a run that ranks them well and one that ranks them badly."""
    random = np.random.default_rng(0)
    grades = random.integers(0, 3, (40, 8))
    rows = [f"q{q},d{d},{grade}\r\n" for (q, d), grade in np.ndenumerate(grades)]
    Path("ratings.csv").write_text("query,docid,rating\r\n" + "".join(rows))
    for name, noise in (("good", 0.3), ("bad", 5)):
        write_run(
            name, {f"q{q}": [f"d{d}" for d in np.argsort(random.normal(-row, noise))] for q, row in enumerate(grades)}
        )
    Path("copy.run.gz").write_bytes(gzip.compress(Path("good").read_bytes()))


@pytest.mark.parametrize(
    ("arguments", "outcome", "winner"),
    [
        (["bad", "good"], "better", "good"),
        (["bad", "good", "baseline=good"], "worse", "bad"),
        (["good", "copy.run.gz"], "equivalent", "copy.run"),
    ],
)
def test_verdicts(graded, arguments, outcome, winner):
    assert command("evaluate", "ratings.csv", *arguments, "name=e") == 0
    verdict = summary_of("e")["verdict"]
    assert (verdict["outcome"], verdict["winner"]) == (outcome, winner)


def test_new_judgments_rescore_every_run(graded, capsys):
    assert command("evaluate", "ratings.csv", "bad", "good", "name=e") == 0
    before = runs_of("e")
    Path("more").write_text("q0 0 unseen 3\n")
    assert command("report", "e", "judgments=more") == 0
    assert all(run["metrics"]["ndcg@10"] < before[name]["metrics"]["ndcg@10"] for name, run in runs_of("e").items())
    Path("changed").write_text("q0 0 unseen 0\n")
    assert command("report", "e", "judgments=changed") == 2
    assert "data.duplicates" in capsys.readouterr().err
    assert command("report", "e", "judgments=changed", "data.duplicates=latest") == 0
    assert runs_of("e")["good"]["metrics"] == before["good"]["metrics"]


def test_a_copied_run_changes_no_estimate(public):
    runs = [public / f"robust03/runs/input.{name}.gz" for name in ("humR03dc", "NLPR03vb10")]
    Path("copy.gz").write_bytes(runs[0].read_bytes())
    lines = (public / "robust03/robust03_qrels.txt").read_text().splitlines(keepends=True)
    Path("qrels").write_text("".join(lines[::3]))
    assert (
        command("evaluate", "qrels", *runs, "name=two")
        == command("evaluate", "qrels", "copy.gz", *runs, "name=three")
        == 0
    )
    for name, run in runs_of("two").items():
        assert (
            run["metrics"]["ndcg@10:estimated"]
            == runs_of("three")[name]["metrics"]["ndcg@10:estimated"]
            != run["metrics"]["ndcg@10"]
        )


def test_mismatched_new_judgments_are_refused_and_added_ones_can_be_withdrawn(graded, capsys):
    assert command("evaluate", "ratings.csv", "bad", "good", "name=e") == 0
    before = runs_of("e")["good"]["metrics"]
    Path("upper").write_text("".join(f"q{q} 0 D1 2\n" for q in range(40)))
    Path("scale").write_text("q0 0 new 30\n")
    Path("more").write_text("q0 0 new 3\n")
    assert [command("report", "e", f"judgments={file}") for file in ("upper", "scale", "more")] == [2, 2, 0]
    assert "('q0', 'D1')" in capsys.readouterr().err and runs_of("e")["good"]["metrics"] != before
    assert command("report", "e", "judgments=null") == 0 and runs_of("e")["good"]["metrics"] == before


def test_a_truncated_baseline_is_called_out_beside_the_verdict(graded):
    Path("half").write_text("".join(Path("good").read_text().splitlines(keepends=True)[:160]))
    assert command("evaluate", "ratings.csv", "half", "bad", "name=e") == 0
    (caveat,) = summary_of("e")["verdict"]["caveats"]
    assert "`half` returns nothing for 20 queries" in caveat and "the difference is -0." in caveat


def test_a_real_process_logs_through_its_helper_into_a_copy_of_the_empty_store(here, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    frame = table()
    frame.assign(zero=0)[["query", "zero", "doc", "label"]].to_csv("qrels", sep=" ", header=False, index=False)
    for name in "ab":
        Path(name).write_text("".join(f"{q} Q0 {d} 0 {s} x\n" for q, d, s in frame[["query", "doc", name]].values))
    connect(TrackingConfig(f"sqlite:///{here}/first/mlflow.db"))
    assert EMPTY_STORE.is_file()
    out, _ = finish(start("evaluate", "qrels", "b", "a", "name=both"))
    client, _ = tracker()
    assert summary_of("both")["decision"]["text"] in " ".join(out.split())
    assert client.get_run(summary_of("both")["mlflow_run_id"]).data.tags["winner"] == "a"
    assert client.get_experiment("0").artifact_location == f"{here}/mlruns/0"
