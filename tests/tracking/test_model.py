"""The logged model, away from this package."""

import json
import os
import socket
import subprocess
import sys
import time
import venv
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
import pytest
from support import ROOT, finish, start, table

import harness

pytestmark = pytest.mark.usefixtures("here", "shared_store")
ROWS = table(60).assign(
    views=lambda rows: (rows["a"] * 10).round().astype(int),
    fresh=lambda rows: rows["b"] > 0,
    shop=lambda rows: (rows["b"] > 1) * 7 + (rows["a"] > 0),
    brand=lambda rows: pd.Categorical(np.where(rows["a"] + rows["c"] > 0, "x", "y")),
    c=lambda rows: rows["c"].where(rows["c"] < 1),
)
HOST = """
import json, os, sys, mlflow, pandas
if sys.argv[3] == "alone":
    sys.modules["harness"] = None
mlflow.set_tracking_uri(sys.argv[2])
before = dict(os.environ)
scores = mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.read_parquet("rows.parquet"))
print(json.dumps({"scores": scores.tolist(), "changed": sorted(set(os.environ.items()) ^ set(before.items()))}))
"""


def swept(ranker, objective="logistic"):
    keys = {"ranker": ranker, "objective": objective, "ranker.rounds": 15, "data.categorical": ["shop", "brand"]}
    review = harness.sweep(ROWS.drop(columns=["a", "b"]), settings=keys, name=ranker)
    return review.summary.model.mlflow_uri, review.predict(ROWS)["score"]


def in_a_host(uri, store, company):
    own = {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW")}
    words = [sys.executable, "-c", HOST, uri, store, company]
    found = subprocess.run(words, env=own | {"MLFLOW_DISABLE_TELEMETRY": "true"}, capture_output=True, text=True)
    assert found.returncode == 0, found.stderr
    return json.loads(found.stdout)


@pytest.mark.parametrize("ranker", ["lightgbm", "xgboost", "linear"])
def test_it_takes_the_training_table_without_this_package_and_changes_no_setting(ranker, shared_store):
    uri, wanted = swept(ranker)
    ROWS.to_parquet("rows.parquet")
    found = in_a_host(uri, shared_store, "alone")
    np.testing.assert_allclose(found["scores"], wanted, atol=1e-6)
    assert found["changed"] == []


def test_one_program_loads_the_models_of_several_rankers():
    import mlflow

    for uri, wanted in [swept(ranker) for ranker in ("linear", "lightgbm")]:
        np.testing.assert_allclose(mlflow.pyfunc.load_model(uri).predict(ROWS), wanted, atol=1e-6)


def test_a_model_as_the_first_release_logged_it_still_loads(shared_store):
    import mlflow

    from harness.rankers.scorer import Scorer

    stored = ROOT / "tests/stored/format-1"
    folder, rows = next(stored.rglob("signature.json")).parent, pd.read_csv(stored / "data.csv")
    mlflow.pyfunc.save_model("old", loader_module="harness.tracking.model", data_path=str(folder), pip_requirements=[])
    rows.to_parquet("rows.parquet")
    found = in_a_host("old", shared_store, "with the package")
    np.testing.assert_allclose(found["scores"], Scorer.open(folder).score_frame(rows), atol=1e-6)
    assert found["changed"] == []


def test_predict_works_where_no_compiled_code_can_be_stored():
    _, wanted = swept("linear")
    ROWS.to_parquet("rows.parquet")
    nowhere = os.environ | {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "",
        "HOME": "/nonexistent",
    }
    finish(start("predict", "linear", "rows.parquet", "out=scores.csv", env=nowhere))
    np.testing.assert_allclose(pd.read_csv("scores.csv")["score"], wanted)


@pytest.mark.skipif("HARNESS_TEST_INSTALL" not in os.environ, reason="It installs packages; set HARNESS_TEST_INSTALL")
def test_it_is_served_from_a_fresh_environment():
    import mlflow

    uri, wanted = swept("lightgbm")
    folder = mlflow.artifacts.download_artifacts(uri, dst_path="model")
    assert "harness" not in Path(folder, "requirements.txt").read_text()
    venv.create("fresh", with_pip=True)
    tools = Path("fresh/bin").absolute()
    subprocess.run([tools / "pip", "install", "-q", "--no-compile", "-r", f"{folder}/requirements.txt"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = ["models", "serve", "-m", folder, "--env-manager", "local", "--host", "127.0.0.1", "--port", str(port)]
    os.symlink("/bin/bash", tools / "bash")  # noqa: PTH211
    alone = {"PATH": str(tools), "MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    body = json.dumps({"dataframe_split": json.loads(ROWS.to_json(orient="split"))}).encode()
    request = Request(f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"})
    with subprocess.Popen([tools / "mlflow", *words], env=alone, start_new_session=True) as server:
        try:
            for _ in range(180):
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.5)
            found = json.load(build_opener(ProxyHandler({})).open(request, timeout=60))["predictions"]
        finally:
            os.killpg(server.pid, 9)
    np.testing.assert_allclose(found, wanted, atol=1e-6)
