"""The command line, end to end: sweeps, records, MLflow, resuming, the report and the shipped model."""

import json
import re
from pathlib import Path

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
from support import QUICK, as_letor, command, finish, runs_of, start, summary_of, table, tracker

import harness

SWEEP = (
    "-m",
    "name=s",
    "data.path=data.csv",
    "ranker=lightgbm,xgboost",
    "objective=mse,ranknet,builtin",
    "ties=skip,soft",
)
LOCAL = ("hydra/launcher=basic", "data.path=data.csv", *QUICK)  # in this process, which saves starting workers


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """One real sweep, in a folder whose name needs quoting in a URI."""
    folder = tmp_path_factory.mktemp("swept") / "my 100% #1"
    folder.mkdir()
    table(60).assign(incumbent=lambda rows: rows["b"]).to_csv(folder / "data.csv", index=False)
    out, _ = finish(start(*SWEEP, "pairs=auto,hard", *QUICK, cwd=folder))
    return folder, out


@pytest.fixture
def inside(swept, monkeypatch):
    monkeypatch.chdir(swept[0])
    return summary_of("s")


@pytest.fixture
def data(here, shared_store):
    frame = table()
    frame.to_csv("data.csv", index=False)
    return frame


def logged(summary):
    client, experiment = tracker()
    return client.search_runs([experiment], f"tags.mlflow.parentRunId = '{summary['mlflow_run_id']}'")


def test_cells_are_merged_skipped_and_named_by_what_differs(inside, swept):
    runs = runs_of("s")
    assert (inside["cells"]["asked"], inside["cells"]["distinct"], len(inside["cells"]["skipped"])) == (24, 12, 4)
    assert runs["lightgbm/mse"]["axes"]["ties"] is None
    assert runs["xgboost/ranknet/soft/all"]["axes"]["pairs"] == "all"
    assert (inside["verdict"]["outcome"], inside["verdict"]["baseline"]) == ("better", "incumbent")
    assert runs["best_feature"]["params"]["features"] == ["a"] * 5
    assert "reports/s/report.md" in swept[1] and "lightgbm/mse" in swept[1]


def test_every_number_can_be_recomputed_from_the_stored_scores(inside):
    labels, by_query = pd.read_csv("data.csv"), {}
    for run in inside["runs"]:
        scored = pd.read_parquet(run["scores"]).merge(labels, on=["query", "doc"], validate="1:1")
        assert scored["doc"].tolist() == labels["doc"].tolist()
        by_query[run["name"]] = found = harness.evaluate(
            scored["score"], scored["label"], scored["query"], ["ndcg@10", "map"]
        )
        assert found.mean().to_dict() == pytest.approx({name: run["metrics"][name] for name in found})
    verdict, means = inside["verdict"], {name: found["ndcg@10"].mean() for name, found in by_query.items()}
    assert verdict["difference"] == pytest.approx(means[verdict["winner"]] - means["incumbent"])
    (ties,) = (row for row in inside["effects"] if row["axis"] == "ties")
    gains = [means[name] - means[name.replace("soft", "skip")] for name in means if "soft" in name]
    sign = 1 if ties["value"] == "soft" else -1
    assert (ties["pairs"], sign * ties["difference"]) == (4, pytest.approx(np.mean(gains)))


def test_a_record_says_how_it_was_made(inside):
    folder = Path(runs_of("s")["xgboost/builtin/top_k"]["scores"]).parent
    record = json.loads((folder / "record.json").read_text())
    assert (record["format"], record["data"]) == (1, inside["data"]["fingerprint"])
    assert record["params"]["objective"] == "rank:ndcg" and record["versions"]["lightgbm"] == lightgbm.__version__
    assert pd.read_parquet(folder / "curves.parquet").shape == (5 * 20, 4)


def test_mlflow_has_a_parent_children_and_the_report(inside):
    client, children = tracker()[0], {run.info.run_id: run for run in logged(inside)}
    assert set(children) == {run["mlflow_run_id"] for run in inside["runs"]}
    mse = runs_of("s")["lightgbm/mse"]
    child, parent = children[mse["mlflow_run_id"]], client.get_run(inside["mlflow_run_id"])
    assert (child.data.params["objective"], child.data.params["ties"]) == ("mse", "n/a")
    assert child.data.metrics["ndcg_at_10"] == mse["metrics"]["ndcg@10"]
    assert len(client.get_metric_history(child.info.run_id, "valid_loss")) == 20
    assert child.inputs.dataset_inputs[0].dataset.digest == inside["data"]["fingerprint"]
    assert (parent.data.tags["verdict"], parent.info.status) == ("better", "FINISHED")
    assert parent.data.tags["action"] == "ship" and parent.data.tags["metric"] == min(child.data.metrics)
    assert child.data.metrics[parent.data.tags["metric"]] == mse["metrics"]["ndcg@10"]
    assert "report.md" in [artifact.path for artifact in client.list_artifacts(parent.info.run_id)]


def test_the_report_is_short_and_its_links_hold(inside):
    report = Path("reports/s/report.md").read_text(encoding="utf-8")
    assert len(report.splitlines()) < 200 and "cannot honour pairs=hard" in report
    links = re.findall(r"\]\((.+?)\)", report)
    assert "curves.png" in links and all(Path("reports/s", link).is_file() for link in links)


def test_fold_models_reproduce_the_stored_scores_and_mlflow_serves_the_final_one(inside):
    frame = pd.read_csv("data.csv")
    frame[["c", "doc", "b", "query", "a"]].to_csv("unlabelled.csv", index=False)
    for name in (inside["verdict"]["winner"], "xgboost/mse"):
        by_fold = []
        for fold in range(1, 6):
            assert command("predict", "s", "unlabelled.csv", f"run={name}", f"fold={fold}", "out=out.parquet") == 0
            by_fold.append(pd.read_parquet("out.parquet")["score"])
        stored = pd.read_parquet(runs_of("s")[name]["scores"])["score"].to_numpy()
        assert (np.array(by_fold) == stored).any(axis=0).all()

    assert command("predict", "s", "unlabelled.csv", "out=out.csv") == 0
    final = pd.read_csv("out.csv")
    assert list(final) == ["query", "doc", "score", "rank"] and final["doc"].equals(frame["doc"])
    assert final.sort_values("rank").groupby("query")["score"].is_monotonic_decreasing.all()
    mlflow.set_tracking_uri(tracker()[0].tracking_uri)
    try:
        served = mlflow.pyfunc.load_model(inside["model"]["mlflow_uri"])
    finally:
        mlflow.set_tracking_uri(None)
    np.testing.assert_allclose(served.predict(frame[["b", "a", "c"]]), final["score"])
    assert not [path for path in Path("outputs").rglob("*") if path.suffix in (".pkl", ".pickle")]


def test_exported_runs_evaluate_to_the_same_numbers(inside):
    Path("qrels").write_text(
        "".join(f"{r.query} 0 {r.doc} {r.label:g}\n" for r in pd.read_csv("data.csv").itertuples())
    )
    assert (
        command("export", "s", "run=lightgbm/mse", "out=mse.trec")
        == command("evaluate", "qrels", "mse.trec", "name=e")
        == 0
    )
    assert runs_of("e")["mse.trec"]["metrics"] == pytest.approx(runs_of("s")["lightgbm/mse"]["metrics"])


@pytest.mark.parametrize("ranker", ["lightgbm", "xgboost", "linear"])
def test_with_one_split_the_tested_model_ships_with_its_categories(data, ranker):
    data.assign(brand=np.where(data["a"] > 0.5, "007", np.where(data["c"] > 0, "7", "x"))).to_csv(
        "data.csv", index=False
    )
    assert (
        command(*LOCAL, "name=s", f"ranker={ranker}", "objective=logistic", "split.folds=1", "data.categorical=[brand]")
        == 0
    )
    run = runs_of("s")[f"{ranker}/logistic"]
    stored = pd.read_parquet(run["scores"])
    assert stored["score"].between(0, 1).all() and 0 <= run["metrics"]["calibration_error"] < 0.3
    pd.read_csv("data.csv", dtype=str).query("brand != 'x'").to_csv("new.csv", index=False)
    assert command("predict", "s", "new.csv", "out=out.parquet") == 0
    both = pd.read_parquet("out.parquet").merge(stored, on="doc")
    assert len(both) > 30 and (both["score_x"] == both["score_y"]).all()


def test_predict_reads_letor_and_refuses_what_it_cannot_score(data, capsys):
    Path("data.txt").write_text(as_letor(data))
    assert command(*LOCAL, "data.path=data.txt", "name=s") == 0
    Path("short.txt").write_text("0 qid:n 1:2 2:1\n0 qid:n 1:-2\n")
    assert command("predict", "s", "short.txt", "out=out.trec") == 0
    assert [line.split()[:4] for line in Path("out.trec").read_text().splitlines()] == [
        ["n", "Q0", "1", "1"],
        ["n", "Q0", "2", "2"],
    ]
    assert command("predict", "s", "data.csv") == command("predict", "s", "short.txt", "out=short.txt") == 2
    assert "needs the features f1, f2, f3" in capsys.readouterr().err
    Path("shifted.txt").write_text("0 qid:n 0:2 1:1 2:0\n")
    assert command("predict", "s", "shifted.txt") == 2


def stamps(name="s"):
    return {run["id"]: Path(run["scores"]).stat().st_mtime_ns for run in summary_of(name)["runs"]}


def test_a_name_resumes_and_widens_without_logging_twice(data):
    assert command(*LOCAL, "name=s", "objective=mse") == 0
    first, parent = stamps(), summary_of("s")["mlflow_run_id"]
    assert command(*LOCAL, "name=s", "objective=mse") == command(*LOCAL, "name=s", "objective=listnet") == 0
    assert first.items() < stamps().items()
    assert (
        set(runs_of("s"))
        == {"best_feature", "mse", "listnet"}
        == {run.info.run_name for run in logged(summary_of("s"))}
    )
    assert len(logged(summary_of("s"))) == 3 and summary_of("s")["mlflow_run_id"] == parent
    assert summary_of("s")["verdict"]["comparisons"] == 2


@pytest.mark.parametrize("change", ["data", "eval.gain=linear", "split.seed=1", "code"])
def test_nothing_is_reused_across_a_change_and_nothing_is_lost(data, change, monkeypatch):
    assert command(*LOCAL, "name=s", "objective=mse") == 0
    first, report = summary_of("s"), Path("reports/s/report.md").read_bytes()
    if change == "data":
        data.assign(a=-data["a"]).to_csv("data.csv", index=False)
    if change == "code":
        monkeypatch.setattr("harness.training.identity.TRAINING_VERSION", 999)
    assert command(*LOCAL, "name=s", "objective=mse", *[change] * ("=" in change)) == 0
    assert not {run["id"] for run in first["runs"]} & set(stamps())
    assert all(Path(run["scores"]).is_file() for run in first["runs"])
    assert [path.read_bytes() for path in Path("outputs/sweeps/s/earlier").glob("*/report/report.md")] == [report]


def test_seeds_are_pooled_and_any_run_can_be_the_baseline(data):
    assert command(*LOCAL, "name=s", "seed=0,1", "data.features=[a,b],[c]", "baseline=data.features=c") == 0
    runs, verdict = runs_of("s"), summary_of("s")["verdict"]
    good, bad = (
        [runs[f"data.features={f}/seed={seed}"]["metrics"]["ndcg@10"] for seed in (0, 1)] for f in ("a+b", "c")
    )
    assert verdict["difference"] == pytest.approx(np.mean(good) - np.mean(bad))
    assert runs[verdict["winner"]]["seed_spread"] == pytest.approx(np.std(good, ddof=1))


def test_a_leak_voids_the_verdict_and_can_fail_a_job(data):
    data.assign(boost=data["label"] * 2).to_csv("data.csv", index=False)
    assert command(*LOCAL, "name=s", "fail_on=[leakage]") == 3
    assert summary_of("s")["verdict"]["reason"] == "leakage"
    assert command(*LOCAL, "name=t", "fail_on=[leakage]", "data.features=[-boost]") == 0


def test_users_text_stays_text(data):
    nasty = "=1+1 | <b>[x](http://y) `$"
    frame = data.rename(columns={"a": nasty}).assign(
        query=nasty + data["query"], kind=np.where(data.index < 240, nasty, "*b*")
    )
    frame.assign(label=frame["label"].where(frame["c"] < 1)).to_csv("données (1).csv", index=False)
    assert command(*LOCAL, "data.path=données (1).csv", "name=2024_01", "data.columns.segment=kind") == 0
    report = Path("reports/2024_01/report.md").read_text(encoding="utf-8")
    assert "\\| &lt;b&gt;\\[x\\](http\\://y)" in report and "<b>" not in report
    for name in ("queries", "to_judge"):
        assert pd.read_csv(f"reports/2024_01/{name}.csv")["query"].str.startswith("'=").all()


def test_check_explains_and_trains_nothing(data, capsys):
    data.assign(notes="words").to_csv("data.csv", index=False)
    assert command("check", "data.path=data.csv", "objective=mse,builtin", "pairs=all,hard") == 0
    out = capsys.readouterr().out
    for words in (
        "480 rows, 40 queries, 3 features",
        "not used (text): notes",
        "24 queries train",
        "4 cells, 2 distinct",
        "Skipped",
    ):
        assert words in out
    assert not Path("reports").exists() and not Path("outputs/sweeps").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["objectve=mse"], "Did you mean objective?"),
        (["+objectve=mse"], "Did you mean objective?"),
        (["ranker.round=5"], "ranker.rounds"),
        (["+ranker.depth=5"], "Unknown key ranker.depth"),
        (["+objective.sigmaa=5"], "Did you mean sigma?"),
        (["objective=lambdrank"], "Did you mean lambdarank?"),
        (["ranker.rounds=0"], "ranker.rounds=0 is not valid"),
        (["data.path=nowhere.csv"], "No such file or folder: nowhere.csv"),
        (["objective=builtin", "pairs=hard"], "cannot honour pairs=hard"),
        (["-m", "eval.gain=linear,exponential"], "eval.gain cannot be swept"),
        (["eval.metric=ndgc@10"], "Did you mean ndcg?"),
        (["baseline=nobody"], "baseline=nobody"),
        (["fail_on=[pool_bais]"], "pool_bias"),
        (["name=../up"], "fit to name a folder"),
        (["data.pool.depth=3", "data.path=data.csv"], "data.incumbent"),
        (["seed=(("], "Cannot read"),
        (["evalute"], "neither a command nor KEY=VALUE"),
        (["report", "nothing"], "No sweep is named"),
        (["evaluate", "qrels", "run", "objective=mse"], "no use for the key objective"),
        (["hydra/launcher=dask"], "hydra.launcher.address"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(data, capsys, arguments, message):
    assert command(*arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("reports").exists()


def test_a_record_from_a_later_release_is_refused_plainly(data, capsys):
    assert command(*LOCAL, "name=s") == 0
    record = next(Path("outputs/sweeps/s/runs").glob("*/record.json"))
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 2}))
    assert command("report", "s") == 2
    assert "Upgrade" in capsys.readouterr().err


def test_the_best_feature_comes_from_all_that_was_tried(data):
    assert command(*LOCAL, "name=s") == command(*LOCAL, "name=s", "data.features=[c]") == 0
    assert set(runs_of("s")["best_feature"]["params"]["features"]) == {"a"}


def test_a_query_without_judgments_is_left_out_and_listed(data, capsys):
    data.assign(label=data["label"].mask(data["query"] == "q7")).to_csv("data.csv", index=False)
    assert command(*LOCAL, "name=s") == 0
    assert summary_of("s")["query_counts"]["without_judgments"] == ["q7"]
    data.assign(day=data.index // 12, label=data["label"].mask(data.index >= 12 * 32)).to_csv("data.csv", index=False)
    assert command(*LOCAL, "data.columns.time=day") == 2
    assert "The test part has no label" in capsys.readouterr().err


def test_a_backwards_baseline_is_called_out_beside_the_verdict(data, capsys):
    data.assign(incumbent=-data["a"]).to_csv("data.csv", index=False)
    assert command(*LOCAL, "name=s") == 0
    assert "upside down" in capsys.readouterr().out and summary_of("s")["verdict"]["outcome"] == "cannot_tell"
    assert command(*LOCAL, "name=s", "data.incumbent=+incumbent") == 0
    assert summary_of("s")["verdict"]["outcome"] == "better"
