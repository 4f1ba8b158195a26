"""What users install, and what they have stored."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, command, finish, runs_of, start


def test_the_wheel_works_in_any_folder(here, shared_store):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", here], cwd=ROOT, check=True)
    zipfile.ZipFile(next(here.glob("*.whl"))).extractall(here / "site")
    assert (here / "site/harness/conf/experiment/tour.yaml").is_file()
    installed = os.environ | {"PYTHONPATH": str(here / "site")}
    where = subprocess.check_output([sys.executable, "-c", "import harness; print(harness.__file__)"], env=installed)
    assert str(here) in where.decode()
    finish(start("objective=mse", "ranker.rounds=5", "data.simulator.queries=30", "name=s", env=installed))
    assert Path("reports/s/curves.png").is_file()


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/stored").iterdir()), ids=lambda folder: folder.name)
def test_what_a_release_stored_still_opens(stored, here, shared_store):
    """Each folder is a sweep as that format's first release left it. Never regenerate one."""
    shutil.copytree(stored, here, dirs_exist_ok=True)
    before = runs_of("old")
    assert command("report", "old") == 0
    for name, run in runs_of("old").items():
        assert run["metrics"]["ndcg@10"] == pytest.approx(before[name]["metrics"]["ndcg@10"])
        if run["kind"] == "trained":
            assert command("predict", "old", "data.csv", f"run={name}", "out=now.parquet") == 0
            both = pd.read_parquet(run["scores"]).merge(pd.read_parquet("now.parquet"), on="doc")
            assert both["score_x"].to_numpy() == pytest.approx(both["score_y"].to_numpy())
