"""What users install, and what they have stored.

Each folder of `stored/` is a project as a release left it, less its pictures and tables. Never regenerate one.
In `next/` are further judgments, the figures that the release gave with them, and its predictions.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, command, finish, runs_of, start, summary_of

STORED = ROOT / "tests/stored"
FORMAT_3 = sorted(folder.name for folder in STORED.glob("format-3-*"))


def test_the_wheel_works_in_any_folder(here, shared_store):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", here], cwd=ROOT, check=True)
    zipfile.ZipFile(next(here.glob("*.whl"))).extractall(here / "site")
    assert (here / "site/harness/conf/experiment/tour.yaml").is_file()
    installed = os.environ | {"PYTHONPATH": str(here / "site")}
    where = subprocess.check_output([sys.executable, "-c", "import harness; print(harness.__file__)"], env=installed)
    assert str(here) in where.decode()
    finish(start("objective=mse", "ranker.rounds=5", "data.simulator.queries=30", "name=s", env=installed))
    assert Path("reports/s/curves.png").is_file()


def test_what_the_first_release_stored_still_opens(here, shared_store):
    shutil.copytree(STORED / "format-1", here, dirs_exist_ok=True)
    before = runs_of("old")
    assert command("report", "old") == 0
    for name, run in runs_of("old").items():
        assert run["metrics"]["ndcg@10"] == pytest.approx(before[name]["metrics"]["ndcg@10"])
        if run["kind"] == "trained":
            assert command("predict", "old", "data.csv", f"run={name}", "out=now.parquet") == 0
            both = pd.read_parquet(run["scores"]).merge(pd.read_parquet("now.parquet"), on="doc")
            assert both["score_x"].to_numpy() == pytest.approx(both["score_y"].to_numpy())


def leaves(value, path=""):
    """Every plain value, by its path. Prose is left out, as it may be reworded."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {at: leaf for key, item in items for at, leaf in leaves(item, f"{path}/{key}").items()}
    return {} if isinstance(value, str) and " " in value else {path: value}


def assert_has_figures(wanted):
    """A later release may add fields."""
    wanted, found = leaves(wanted), leaves(summary_of("old"))
    assert {path: found.get(path, "absent") for path in wanted} == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("name", FORMAT_3)
def test_a_stored_study_gives_the_same_figures_predicts_and_takes_judgments(name, here, monkeypatch):
    monkeypatch.setattr("harness.tracking.runs.log_review", lambda summary, *_: (summary, []))
    monkeypatch.setattr("harness.report.figures.names", lambda _: [])
    shutil.copytree(STORED / name, here, dirs_exist_ok=True)
    before = summary_of("old")
    assert command("report", "old") == 0
    kept = ("verdict", "configurations", "segments", "worst_queries", "query_counts", "to_judge", "fidelity")
    assert_has_figures({key: before[key] for key in kept})
    assert summary_of("old")["decision"]["action"] == before["decision"]["action"]
    assert [flag["code"] for flag in summary_of("old")["flags"]] == [flag["code"] for flag in before["flags"]]

    if before["model"]:
        assert command("predict", "old", "data.csv", "out=now.csv") == 0
        pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv("next/predicted.csv"))

    assert command("report", "old", "judgments=next/judgments.csv") == 0
    assert summary_of("old")["before_judgments"] != before["before_judgments"]
    assert_has_figures(json.loads(Path("next/figures.json").read_bytes()))


def test_an_mlflow_model_that_a_release_logged_still_loads(here):
    shutil.copytree(STORED / "format-3-judged", here, dirs_exist_ok=True)
    script = """if True:
        import mlflow, pandas
        print(mlflow.pyfunc.load_model("mlflow-model").predict(pandas.read_csv("data.csv")).tolist())
    """  # in a process of its own, as the model's code would stand in for that of models loaded later
    scores = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert scores == pytest.approx(pd.read_csv("next/predicted.csv")["score"].tolist(), abs=1e-6)
