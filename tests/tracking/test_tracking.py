"""MLflow shows the current review, from wherever the project is, and holds nothing else of the user's."""

import math
import os
import shutil
from pathlib import Path

import mlflow
import pytest
from support import QUICK, command, runs_of, summary_of, table

from harness.config import TrackingConfig
from harness.study.workspace import StudyFolder, Workspace
from harness.tracking.client import connect
from harness.tracking.entries import Period, sweep_period
from harness.tracking.location import ui_command

SWEEP = ("hydra/launcher=basic", "name=s", "data.path=data.csv", "split.folds=3", *QUICK, "objective=mse,ranknet")
NOTE = "mlflow.note.content"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A sweep in a uv project, whose report folder had a file of the user's."""
    folder = tmp_path_factory.mktemp("first") / "my 100% #1? %41 検索"
    (folder / "reports/s").mkdir(parents=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        table().to_csv("data.csv", index=False)
        for name in ("pyproject.toml", "uv.lock", "reports/s/mine.txt"):
            Path(name).write_text("# private\n")
        assert command(*SWEEP, f"tracking.uri={folder}/outputs/mlflow.db") == 0
    return folder


@pytest.fixture
def copy(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "a copy, 50%"))
    monkeypatch.setattr("harness.report.figures.names", lambda _: [])


@pytest.fixture
def tracker(copy):
    return connect(Workspace().tracking(TrackingConfig()))[0]


def shown(tracker, name=None):
    """What MLflow has on a run; by default on the parent."""
    return tracker.get_run((runs_of("s")[name] if name else summary_of("s"))["mlflow_run_id"]).data


def winners(tracker):
    experiments = [tracker.get_experiment_by_name("ltr-harness").experiment_id]
    models = [model for model in tracker.search_logged_models(experiments) if model.tags["role"] == "winner"]
    runs = tracker.search_runs(experiments, "tags.role = 'winner'")
    return [run.info.run_id for run in runs], [model.model_uri for model in models]


def assert_offers_the_winner(tracker):
    summary = summary_of("s")
    winner, model = runs_of("s")[summary["verdict"]["winner"]], summary["model"]
    assert winner["id"] in model["path"] and Path(model["path"]).is_dir()
    assert winners(tracker) == ([winner["mlflow_run_id"]], [model["mlflow_uri"]])
    assert shown(tracker).tags["model"] == model["mlflow_uri"]
    mlflow.set_tracking_uri(tracker.tracking_uri)
    try:
        assert len(mlflow.pyfunc.load_model(model["mlflow_uri"]).predict(table()[["a", "b", "c"]])) == 480
    finally:
        mlflow.set_tracking_uri(None)


def test_no_file_of_the_users_is_uploaded(original):
    uploaded = [path for path in (original / "outputs/mlflow-artifacts").rglob("*") if path.is_file()]
    assert {"MLmodel", "report.md"} <= {path.name for path in uploaded}
    assert [path for path in uploaded if b"# private" in path.read_bytes()] == []


def test_nothing_is_written_beside_a_project_with_an_awkward_path(original):
    assert list(original.parent.iterdir()) == [original] and summary_of("s", original)["mlflow_run_id"]
    assert {path.name for path in original.iterdir()} == {"data.csv", "outputs", "pyproject.toml", "reports", "uv.lock"}


def test_a_copy_leaves_the_original_alone(original, copy):
    before = {path: path.stat().st_mtime_ns for path in original.rglob("*")}
    assert command("report", "s", "eval.metric=map") == command(*SWEEP, "name=t", "objective=mse") == 0
    assert {path: path.stat().st_mtime_ns for path in original.rglob("*")} == before
    assert len(list(Path("outputs/mlflow-artifacts").rglob("MLmodel"))) >= 2
    assert not list(Path("outputs/mlflow-artifacts").rglob("curves.png"))  # the new review has none
    assert command("export", "s", "out=data.csv") == 2


def test_the_ui_finds_the_artifacts_after_a_move(copy):
    tracker = mlflow.MlflowClient(
        ui_command(Workspace().tracking(TrackingConfig()).uri, 5000)[1]["MLFLOW_BACKEND_STORE_URI"]
    )
    summary, artifacts = summary_of("s"), Path("outputs/mlflow-artifacts").resolve().as_uri()
    assert tracker.get_run(summary["mlflow_run_id"]).info.artifact_uri.startswith(artifacts)
    assert tracker.get_logged_model(summary["model"]["mlflow_uri"][8:]).artifact_location.startswith(artifacts)
    assert_offers_the_winner(tracker)


def test_a_new_baseline_and_winner_replace_the_old(tracker):
    old = summary_of("s")["verdict"]["winner"]
    assert command("report", "s", f"baseline={old}", "eval.metrics=[mrr]") == 0
    assert summary_of("s")["verdict"]["winner"] != old
    assert_offers_the_winner(tracker)
    assert all(math.isnan(shown(tracker, old).metrics[key]) for key in ("difference", "difference_low", "map"))
    assert shown(tracker).metrics["difference"] == summary_of("s")["verdict"]["difference"]


def test_a_deleted_parent_and_model_are_logged_again(tracker):
    tracker.delete_run(summary_of("s")["mlflow_run_id"])
    tracker.delete_logged_model(summary_of("s")["model"]["mlflow_uri"].removeprefix("models:/"))
    assert command("report", "s") == 0
    parents = {shown(tracker, name).tags["mlflow.parentRunId"] for name in runs_of("s")}
    assert parents == {summary_of("s")["mlflow_run_id"]}
    assert_offers_the_winner(tracker)


def test_a_run_that_left_the_study_is_no_winner(tracker):
    study, old = StudyFolder.open(Workspace(), "s"), runs_of("s")[summary_of("s")["verdict"]["winner"]]
    study.record.requests = [request for request in study.record.requests if request.run != old["id"]]
    study.save()
    assert command("report", "s") == 0
    assert_offers_the_winner(tracker)
    assert math.isnan(tracker.get_run(old["mlflow_run_id"]).data.metrics["difference"])
    left = tracker.get_run(old["mlflow_run_id"]).data
    assert math.isnan(left.metrics["0_deciding_metric"]) and "verdict" not in left.tags and "left" in left.tags[NOTE]
    for seed in (1, 0):  # another study takes the name, and then the first is back
        assert command(*SWEEP, f"split.seed={seed}") == 0
        assert_offers_the_winner(tracker)


def test_notes_in_a_description_outlive_a_review(tracker):
    old = summary_of("s")["verdict"]["winner"]
    for name, run in ((None, summary_of("s")), (old, runs_of("s")[old])):
        first, _, rest = shown(tracker, name).tags[NOTE].partition("\n")
        tracker.set_tag(run["mlflow_run_id"], NOTE, f"Before.\n{first}\nAmid.\n{rest}\nAfter.")
    stale = summary_of("s")["decision"]["text"]
    assert stale in shown(tracker).tags[NOTE] and stale in shown(tracker, old).tags[NOTE]
    assert command("report", "s", f"baseline={old}") == 0
    for note in (shown(tracker).tags[NOTE], shown(tracker, old).tags[NOTE]):
        assert note.startswith("Before.\n") and note.endswith("\nAfter.") and "\nAmid.\n" in note and stale not in note
    assert summary_of("s")["decision"]["text"] in shown(tracker).tags[NOTE]


@pytest.mark.parametrize("tagged", [False, True])
def test_a_review_mends_what_a_release_logged(tracker, tagged):
    parent, child = summary_of("s")["mlflow_run_id"], runs_of("s")["mse"]["mlflow_run_id"]
    headline, description = summary_of("s")["headline"], shown(tracker).tags[NOTE]
    tracker.delete_tag(parent, "harness.lines")
    tracker.set_tag(parent, NOTE, f"Before.\n{headline}\nAfter.")
    if tagged:
        tracker.set_tag(parent, "harness.headline", headline)
    for key, value in {"error": "", "my label": "", "harness.logged": "0:released"}.items():
        tracker.set_tag(child, key, value)
    assert command("report", "s") == 0
    assert shown(tracker).tags[NOTE] == f"Before.\n{description}\nAfter."
    tags = [tag for name in (None, *runs_of("s")) for tag in shown(tracker, name).tags.items()]
    assert [key for key, value in tags if not value] == ["my label"]


def test_durations_are_the_trainings_and_a_review_keeps_them(tracker):
    def times():
        infos = [tracker.get_run(run["mlflow_run_id"]).info for run in (summary_of("s"), *runs_of("s").values())]
        return [(info.start_time, info.end_time) for info in infos]

    (start, end), *children = before = times()
    seconds = [run["seconds"] for run in runs_of("s").values()]
    assert [last - first for first, last in children] == [round(each * 1000) for each in seconds]
    assert start == min(children)[0] and end - start == pytest.approx(1000 * sum(seconds), abs=20)
    for run in runs_of("s").values():
        os.utime(run["scores"])  # as a plain copy does
    assert command("report", "s", "eval.metric=map") == 0 and times() == before


def test_a_sweep_lasts_while_any_run_trains():
    assert sweep_period([Period(100, 5), Period(10, 4), Period(11, 1), Period(12, 4)]) == Period(10, 11)
