"""Credentials in an address serve to connect, and are stored and shown nowhere. Servers here bind to 127.0.0.1."""

import json
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from support import QUICK, ROOT, command, table

from harness.config import Config, TrackingConfig, parse, plain
from harness.credentials import escaped, hide, public, public_command
from harness.study.workspace import Workspace
from harness.tracking.location import ui_command


def tracking_uri(config):
    return Workspace().tracking(config).uri


PASSWORDS = ["hunter2", "hunter2@x", "a/hunter2#b?c", "a:b hunter2'\"\\", "${hunter2},é%", "a?b=hunter2", "1/hunter2"]


def leaks():
    return [path for path in Path().rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize("password", PASSWORDS)
def test_any_password_is_hidden_and_still_reaches_the_server(password):
    uri = f"https://me:{password}@127.0.0.1:5000/mlflow"
    config = parse(Config, {"tracking": {"uri": uri}})
    assert plain(config)["tracking"]["uri"] == "https://127.0.0.1:5000/mlflow"
    assert hide(f"No {uri} for ndcg@10") == "No https://127.0.0.1:5000/mlflow for ndcg@10"
    assert "hunter2" not in repr(config) + public_command(shlex.join(["x", f"tracking.uri={uri}"]))
    used = urlsplit(tracking_uri(config.tracking))
    assert (used.hostname, unquote(used.password)) == ("127.0.0.1", password)
    assert escaped(escaped(uri)) == escaped(uri)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("postgresql+psycopg://u:hunter2@db/runs?sslmode=require", "postgresql+psycopg://u@db/runs?sslmode=require"),
        ("postgresql://db:5432/runs?user=me@corp&password=a&hunter2", "postgresql://db:5432/runs?user=me@corp"),
        ("https://hunter2@[::1]:5000?Access_Token=hunter2", "https://[::1]:5000"),
        ("me:hunter2@host:5000", "host:5000"),
        *(
            (same, same)
            for same in ("sqlite:////a@b/c.db", "runs@2.db", "https://hub/user/me@corp/", "databricks://a:b")
        ),
    ],
)
def test_only_the_credentials_leave_an_address(given, stored):
    assert public(given) == stored


def test_a_stored_address_gets_its_credentials_from_the_environment(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := "postgresql://u:hunter2@127.0.0.1/runs")
    assert tracking_uri(TrackingConfig(public(uri))) == uri
    assert "hunter2" not in tracking_uri(TrackingConfig("postgresql://u@127.0.0.1/other"))
    words, environment = ui_command(tracking_uri(TrackingConfig()), 5000)
    assert "hunter2" not in str(words) and environment["MLFLOW_BACKEND_STORE_URI"] == uri


@pytest.mark.filterwarnings("error:Callback")
@pytest.mark.parametrize(
    "arguments",
    [
        "ui tracking.uri={}",
        "tracking.uri={} --cfg job",
        "check tracking.uri={} --cfg=all",
        "tracking.url={}",
        "--tracking-uri={}",
        "check tracking.uri={} data.path=${{nowhere",
        "hydra/launcher=dask hydra.launcher.address={} data.path=nowhere.csv",
        "hydra/sweeper=basic tracking.uri={} data.path=nowhere.csv",
        "--config-dir ../conf +experiment=mine hydra/launcher=basic hydra.output_subdir=job data.path=nowhere.csv",
    ],
)
def test_no_command_shows_or_leaves_a_password(here, monkeypatch, capsys, arguments):
    uri = "http://me:a b/hunter2@127.0.0.1:1"
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text(f"# @package _global_\ntracking:\n  uri: {uri}\n")
    Path("project").mkdir()
    monkeypatch.chdir("project")
    command(*(word.format(uri) for word in arguments.split()))
    assert "hunter2" not in (shown := "".join(capsys.readouterr())) and shown and leaks() == []


def test_a_database_that_cannot_be_reached_is_reported_without_its_password(here, capsys):
    table().to_csv("data.csv", index=False)
    uri = "unheard-of://u:hunter2@127.0.0.1/runs?token=hunter2"
    assert command("hydra/launcher=basic", "data.path=data.csv", "split.folds=1", *QUICK, f"tracking.uri={uri}") == 0
    shown = "".join(capsys.readouterr())
    assert "MLflow was not updated" in shown and "hunter2" not in shown and leaks() == []


def test_a_review_takes_the_password_out_of_what_a_release_stored(here):
    shutil.copytree(ROOT / "tests/stored/format-1", here, dirs_exist_ok=True)
    uri = "unheard-of://u:hunter2@127.0.0.1"
    for path in here.rglob("*.json"):
        text = path.read_text().replace('"uri": null', f'"uri": {json.dumps(uri)}')
        path.write_text(text.replace("harness name=old", f"harness name=old tracking.uri={uri}"))
    Path("reports/old/report.md").write_text(f"My note\n\n    python -m harness tracking.uri={uri}\n")
    Path("outputs/hydra").mkdir()
    Path("outputs/hydra/multirun.yaml").write_text(f"tracking:\n  uri: {uri}\n")
    assert len(leaks()) > 5 and command("report", "old") == 0 and leaks() == []
