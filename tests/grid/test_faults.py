"""Real processes that fail, die, are killed, or run at once. Every server here binds to 127.0.0.1."""

import base64
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import distributed
import pandas as pd
import psutil
import pytest
from mlflow import MlflowClient
from support import QUICK, command, finish, runs_of, start, summary_of, table

from harness.tracking.location import ui_command

BASE = ("-m", "name=s", "data.path=data.csv", *QUICK)
MOODY = """
import os, signal, time
from dataclasses import dataclass
from pathlib import Path

from harness.objectives.pointwise import SquaredError

def is_first():
    try:
        Path("died").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True

@dataclass(frozen=True)
class Moody(SquaredError):
    mood: str = "fine"

    def start(self, lists):
        if self.mood.startswith("raise"):
            raise RuntimeError(f"told to {self.mood}")
        if self.mood == "die" or (self.mood == "die_once" and is_first()):
            os.kill(os.getpid(), signal.SIGKILL)
        while self.mood == "wait" and not Path("go").exists():
            time.sleep(0.05)
        return 0.0
"""
OWN = ("--config-dir", "mine", "objective=moody")


@pytest.fixture(autouse=True)
def project(here):
    """A user's folder: their data, and a loss of their own that misbehaves on request."""
    table().to_csv("data.csv", index=False)
    Path("moody.py").write_text(MOODY)
    Path("mine/objective").mkdir(parents=True)
    Path("mine/objective/moody.yaml").write_text("_target_: moody.Moody\nmood: fine\n")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def records():
    return {path: path.stat().st_mtime_ns for path in Path("outputs/sweeps/s/runs").glob("[!.]*/record.json")}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(words, **options):
    process = subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True, **options
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def behind_a_login(port, login):
    """A proxy for the server at that port. Yields its own port."""

    class Gate(BaseHTTPRequestHandler):
        def relay(self):
            body, status, answer = self.rfile.read(int(self.headers.get("Content-Length", 0))), 401, b"Who?"
            if self.headers["Authorization"] == f"Basic {base64.b64encode(login.encode()).decode()}":
                with closing(HTTPConnection("127.0.0.1", port)) as server:
                    server.request(self.command, self.path, body, dict(self.headers))
                    response = server.getresponse()
                    status, answer = response.status, response.read()
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Gate) as gate:
        threading.Thread(target=gate.serve_forever, daemon=True).start()
        try:
            yield gate.server_port
        finally:
            gate.shutdown()


def test_failed_jobs_are_all_recorded_and_the_rest_reported(shared_store):
    finish(start(*BASE, *OWN, "objective.mood=raise1,die,fine,raise2"), status=1)
    runs = runs_of("s")
    assert [runs[f"mood={mood}"]["error"][:26] for mood in ("raise1", "raise2", "die")] == [
        "RuntimeError: told to rais", "RuntimeError: told to rais", "The worker died (exit code",
    ]  # fmt: skip
    assert runs["mood=die"]["metrics"] == {} and summary_of("s")["verdict"]["winner"] == "mood=fine"
    assert MlflowClient(shared_store).get_run(runs["mood=die"]["mlflow_run_id"]).info.status == "FAILED"
    assert "told to raise2" in Path("reports/s/report.md").read_text(encoding="utf-8")


def test_a_report_is_written_when_every_job_fails_and_a_failure_is_retried(shared_store):
    finish(start(*BASE, *OWN, "objective.mood=die_once"), status=1)
    assert summary_of("s")["verdict"] is None
    finish(start(*BASE, *OWN, "objective.mood=die_once"))
    assert MlflowClient(shared_store).get_run(summary_of("s")["runs"][1]["mlflow_run_id"]).info.status == "FINISHED"


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_sweep_loses_no_finished_run_and_leaves_no_worker(stop, status):
    arguments = (*BASE, *OWN, "objective.mood=fine,wait")
    process = start(*arguments, start_new_session=True)
    wait_for(lambda: len(records()) == 2)
    finished, workers = records(), psutil.Process(process.pid).children()
    wait_for(lambda: list(Path("outputs").glob("*mlflow.db")))  # the store is being created just now
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    finish(process, status)
    wait_for(lambda: all(not worker.is_running() or worker.status() == "zombie" for worker in workers))
    Path("go").touch()
    assert "MLflow was not updated" not in finish(start(*arguments))[1]
    assert finished.items() < records().items() and all(run["mlflow_run_id"] for run in runs_of("s").values())


def test_a_full_disk_costs_no_finished_run(shared_store):
    finish(start(*BASE, "objective=mse"))
    finished = records()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    finish(
        start(
            *BASE,
            "objective=mse",
            "seed=0,1",
            preexec_fn=limit_file_size,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        ),
        status=2,
    )
    assert records() == finished and not list(Path("outputs/sweeps/s/runs").glob(".*"))
    finish(start(*BASE, "objective=mse", "seed=0,1"))
    assert len(runs_of("s")) == 3


def test_two_sweeps_start_at_once_in_an_empty_folder():
    for process in [start("data.path=data.csv", *QUICK) for _ in range(2)]:
        assert "MLflow was not updated" not in finish(process)[1]
    first, second = (summary_of(folder.name) for folder in Path("reports").iterdir())
    assert first["runs"][1]["metrics"] == second["runs"][1]["metrics"]
    tracker = MlflowClient(f"sqlite:///{Path('outputs/mlflow.db').resolve()}")
    assert len(tracker.search_runs([experiment.experiment_id for experiment in tracker.search_experiments()])) == 6


def test_a_dead_mlflow_server_costs_nothing_and_report_catches_up(here, monkeypatch, capsys):
    port = free_port()
    _, err = finish(start(*BASE, f"tracking.uri=http://127.0.0.1:{port}"))
    assert "python -m harness report s" in err and summary_of("s")["verdict"]
    Path("server.db").touch()
    words, environment = ui_command(f"sqlite:///{here}/server.db", port)
    with serving([word for word in words if word != "--no-serve-artifacts"], env=environment):
        wait_for(lambda: listening(port))
        tracker = MlflowClient(f"http://127.0.0.1:{port}")
        tracker.search_experiments()
        assert command("report", "s") == command("report", "s") == 0
        assert len(tracker.search_runs([tracker.get_experiment_by_name("ltr-harness").experiment_id])) == 3
        assert "report.md" in [artifact.path for artifact in tracker.list_artifacts(summary_of("s")["mlflow_run_id"])]
        winner = summary_of("s")["runs"][1]
        model = tracker.get_logged_model(summary_of("s")["model"]["mlflow_uri"].removeprefix("models:/"))
        assert (model.name, model.params["ranker"]) == (winner["name"].replace("/", "_"), "lightgbm")
        assert {each.key: each.value for each in model.metrics}["0_deciding_metric"] == winner["metrics"]["ndcg@10"]

        with behind_a_login(port, "me:a/hunter2@#?") as gate:
            uri = f"http://me:a/hunter2@#?@127.0.0.1:{gate}"
            assert command(*BASE, "name=t", "hydra/launcher=basic", f"tracking.uri={uri}") == 0
            assert "MLflow was not" not in capsys.readouterr().err and summary_of("t")["model"]["mlflow_uri"]
            assert command("report", "t") == 0 and "Credentials are never stored" in capsys.readouterr().err
            monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "me")
            monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "a/hunter2@#?")
            assert command("report", "t") == 0 and "MLflow was not" not in capsys.readouterr().err
    assert [path for path in here.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_dask_and_joblib_give_the_local_results_though_a_worker_dies(shared_store):
    port, grid = free_port(), (*OWN, "objective.mood=die_once,fine", "ranker=lightgbm,xgboost")
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--protocol", "tcp", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [*dask, "worker", address, *local, "--nthreads", "1", "--no-nanny"]
    Path("died").touch()  # so that only a Dask worker, in its own folder, dies
    Path("remote").mkdir()  # the workers share no folder with the sweep
    remote = {"cwd": "remote", "env": os.environ | {"PYTHONPATH": str(Path.cwd())}}
    with (
        serving([*dask, "scheduler", "--port", str(port), *local]),
        serving(worker, **remote) as first,
        serving(worker, **remote) as second,
    ):
        wait_for(lambda: listening(port))
        with distributed.Client(address) as cluster:
            cluster.wait_for_workers(2, timeout=60)
        finish(start(*BASE, *grid, "hydra/launcher=dask", f"hydra.launcher.address={address}", "name=dask"))
        assert {first.poll(), second.poll()} == {None, -9}
    finish(start(*BASE, *grid, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "name=joblib"))
    finish(start(*BASE, *grid))
    for name, run in runs_of("s").items():
        for launcher in ("dask", "joblib"):
            assert pd.read_parquet(runs_of(launcher)[name]["scores"]).equals(pd.read_parquet(run["scores"]))
