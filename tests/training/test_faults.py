"""Real processes that fail, die, are killed, or run at once. Every server here binds to 127.0.0.1."""

import base64
import json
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
def mlflow_server(folder, port):
    (folder / "server.db").touch()
    words, environment = ui_command(f"sqlite:///{folder}/server.db", port)
    with serving([word for word in words if word != "--no-serve-artifacts"], env=environment, cwd=folder):
        wait_for(lambda: listening(port))
        tracker = MlflowClient(f"http://127.0.0.1:{port}")
        tracker.search_experiments()
        yield tracker


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A running MLflow server's port, and a client."""
    with mlflow_server(tmp_path_factory.mktemp("server"), port := free_port()) as tracker:
        yield port, tracker


def behind_a_login(port, login):
    header = f"Basic {base64.b64encode(login.encode()).decode()}"
    return behind(port, lambda request: None if request.headers["Authorization"] == header else (401, b"Who?"))


@contextmanager
def behind(port, intercept):
    """A proxy for the server at that port, which relays what `intercept` does not answer. Yields its own port."""

    class Gate(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, answer = intercept(self) or (None, b"")
            if status is None:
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
    with mlflow_server(here, port) as tracker:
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


def test_an_mlflow_2_server_gets_all_but_the_model(server, capsys):
    def as_version_2(request):
        if "/logged-models" in request.path or request.path.endswith("/outputs"):
            return 404, b"<title>404 Not Found</title>"
        return (200, b"2.22.5") if request.path == "/version" else None

    port, tracker = server
    with behind(port, as_version_2) as gate:
        assert command(*BASE, "hydra/launcher=basic", f"tracking.uri=http://127.0.0.1:{gate}") == 0
    summary, err = summary_of("s"), capsys.readouterr().err
    assert "2.22.5" in err and summary["model"]["path"] in err and "harness report" not in err
    assert {tracker.get_run(run["mlflow_run_id"]).info.status for run in (summary, *summary["runs"])} == {"FINISHED"}
    assert "report.html" in [artifact.path for artifact in tracker.list_artifacts(summary["mlflow_run_id"])]


@pytest.mark.parametrize("refusal", ["Permission denied", json.dumps({"error_code": "PERMISSION_DENIED"})])
def test_an_account_that_may_only_read_is_told_so(server, capsys, refusal):
    def read_only(request):
        return None if request.command == "GET" or request.path.endswith("/search") else (403, refusal.encode())

    port, _ = server
    assert command(*BASE, "hydra/launcher=basic", f"tracking.uri=http://127.0.0.1:{port}") == 0
    with behind(port, read_only) as gate:
        for experiment in ("ltr-harness", "new"):
            tracking = f"tracking.uri=http://127.0.0.1:{gate}", f"tracking.experiment={experiment}"
            assert command("report", "s", *tracking) == 0
            err = capsys.readouterr().err
            assert f"not write to the experiment {experiment}" in err and "Credentials" not in err


def test_a_diverging_run_fails_and_the_rest_is_reviewed(shared_store):
    grid = "ranker=lightgbm,xgboost,linear", "objective=blend,ranknet", "ranker.learning_rate=0.1,1e30"
    finish(start("-m", "name=s", "data.path=data.csv", "split.folds=1", "ranker.rounds=20", *grid), status=1)
    runs = [run for run in summary_of("s")["runs"] if run["kind"] == "trained"]
    assert len(runs) == 12 and summary_of("s")["verdict"]["winner"]
    for run in runs:
        assert ("diverged" in (run["error"] or "")) == ("1e+30" in run["name"]), run["name"]


def test_ids_that_standard_output_cannot_encode(shared_store):
    frame = table().assign(query=lambda frame: "検索" + frame["query"], doc=lambda frame: "文書" + frame["doc"])
    frame.loc[::3, "label"] = None
    frame.rename(columns={"a": "価格"}).to_csv("data.csv", index=False)

    def printed(*arguments):
        return finish(start(*arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, errors="replace"))[0]

    assert "Report:" in printed(*BASE, "split.folds=3")
    assert r"\u691c\u7d22q1" in printed("explain", "s", "検索q1")
    for arguments, ending in [
        (("predict", "s", "data.csv"), "csv"),
        (("export", "s", "format=solr"), "json"),
        (("to_label", "s"), "jsonl"),
    ]:
        assert command(*arguments, f"out=file.{ending}") == 0
        assert printed(*arguments) == Path(f"file.{ending}").read_text(encoding="utf-8")


def test_a_dask_cluster_scales_from_no_workers(shared_store, capsys):
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    unseen = {"dashboard_address": "127.0.0.1:0", "dashboard": False}  # its plain HTTP routes cannot be turned off
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, scheduler_kwargs=unseen, **local) as cluster:
        sweep = *BASE, "hydra/launcher=dask", f"hydra.launcher.address={cluster.scheduler_address}"
        assert command(*sweep, "hydra.launcher.wait=1") == 2 and "no worker within 1 s" in capsys.readouterr().err
        cluster.adapt(minimum=0, maximum=1)
        assert command(*sweep, "hydra.launcher.wait=60", "objective=mse,ranknet") == 0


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
