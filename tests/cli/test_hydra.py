"""Hydra's own features: tuners, `--cfg`, completion and a job's folder."""

import subprocess
import sys
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from support import command, finish, runs_of, start, summary_of, table

pytestmark = pytest.mark.usefixtures("here", "shared_store")
SMALL = ("data.path=data.csv", "ranker.rounds=5", "name=s")
OPTUNA = (
    "-m",
    "hydra/sweeper=optuna",
    "hydra.sweeper.n_trials=6",
    "hydra.sweeper.n_jobs=1",
    "hydra.sweeper.sampler.seed=1",
)


@pytest.fixture(autouse=True)
def data(here):
    table().to_csv("data.csv", index=False)


def test_optuna_tunes_past_a_skipped_trial_and_gets_one_report():
    space = "ranker.learning_rate=interval(0.05,0.5)", "objective=choice(builtin,mse)", "ranker=linear"
    finish(start(*OPTUNA, "hydra.sweeper.direction=maximize", *space, *SMALL))
    summary, best = summary_of("s"), OmegaConf.load("outputs/hydra/optimization_results.yaml")
    trained = [run for run in summary["runs"] if run["kind"] == "trained"]
    assert summary["cells"]["skipped"] and len(trained) + len(summary["cells"]["skipped"]) == 6
    assert best.best_value == pytest.approx(max(run["validation"] for run in trained))


def test_a_tuner_that_would_minimise_is_refused_before_it_trains():
    assert "direction=maximize" in finish(start(*OPTUNA, *SMALL), 2)[1]
    assert not list(Path("outputs").rglob("record.json"))


@pytest.mark.parametrize("flag", [["--cfg=job"], ["--cfg", "job"], ["--cfg=job", "--resolve"]])
def test_cfg_prints_the_first_cell_of_a_sweep(flag, capsys):
    assert command("-m", "objective=mse,ranknet", *flag) == 0
    assert OmegaConf.create(capsys.readouterr().out).objective.name == "mse"


@pytest.mark.parametrize("launcher", ["basic", "local"])
def test_a_jobs_own_folder_moves_neither_the_data_nor_the_study(launcher):
    assert command(*SMALL, "ranker=linear", "hydra.job.chdir=true", f"hydra/launcher={launcher}") == 0
    assert runs_of("s")["linear/blend"]["status"] == "ok" and not Path("outputs/hydra/outputs").exists()


def test_bash_completes_a_value():
    script = (
        'eval "$("$0" -m harness -sc install=bash)"; COMP_LINE="python -m harness -m seed=1,2 objective=lambda"; '
        'COMP_POINT=${#COMP_LINE}; COMP_WORDBREAKS=" ="; _ltr_harness "$0"; echo "${COMPREPLY[@]}"'
    )
    found = subprocess.run(["bash", "-c", script, sys.executable], capture_output=True, text=True)
    assert found.stdout.split() == ["lambdaloss", "lambdarank"]
