"""The winner as an MLflow model. It is the native file and a signature: nothing is pickled."""

import json
import re
import tempfile
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, Run
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema

from harness.arrays import Array
from harness.rankers.scorer import Scorer
from harness.records.summary import RunSummary
from harness.tracking import switched
from harness.tracking.entries import run_params

_MODEL = "harness.model"


def offer_model(client: MlflowClient, run: Run, winner: RunSummary, folder: Path) -> LoggedModel:
    """Log the winner's model unless it is there."""
    logged = _model_of(client, run)
    if logged is None or not client.list_logged_model_artifacts(logged.model_id):
        withdraw_model(client, run)
        logged = _log_model(client, run, winner.name, folder)
        client.set_tag(run.info.run_id, _MODEL, logged.model_uri)
    if not logged.params:
        client.log_model_params(logged.model_id, run_params(winner))
    # A model cannot be renamed, though its run is when the sweep widens.
    client.set_logged_model_tags(logged.model_id, {"role": "winner", "run": winner.name})
    return logged


def withdraw_model(client: MlflowClient, run: Run) -> None:
    """A former winner's model is marked and not deleted, as someone may be serving it."""
    if logged := _model_of(client, run):
        client.set_logged_model_tags(logged.model_id, {"role": "superseded"})


def _model_of(client: MlflowClient, run: Run) -> LoggedModel | None:
    if _MODEL not in run.data.tags:
        return None
    try:
        return client.get_logged_model(run.data.tags[_MODEL].removeprefix("models:/"))
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _log_model(client: MlflowClient, run: Run, run_name: str, folder: Path) -> LoggedModel:
    described = json.loads((folder / "signature.json").read_text(encoding="utf-8"))
    inputs = [
        ColSpec("string" if name in described["categories"] else "double", name) for name in described["features"]
    ]
    allowed = re.sub(r"""[/:.%"']""", "_", run_name)[:250]  # MLflow refuses these in a model's name
    logged = client.create_logged_model(run.info.experiment_id, allowed, source_run_id=run.info.run_id)
    with (
        tempfile.TemporaryDirectory() as scratch,
        warnings.catch_warnings(),
        switched("MLFLOW_UV_AUTO_DETECT", "false"),  # it would copy the user's pyproject.toml and uv.lock
    ):
        warnings.filterwarnings("ignore", ".*input example")  # it would copy the user's rows into the store
        mlflow.pyfunc.save_model(
            f"{scratch}/model",
            loader_module=__name__,
            data_path=str(folder),
            mlflow_model=Model(run_id=run.info.run_id, model_id=logged.model_id),
            signature=ModelSignature(Schema(inputs), Schema([ColSpec("double", "score")])),
            pip_requirements=[f"ltr-harness=={metadata.version('ltr-harness')}"],
        )
        client.log_model_artifacts(logged.model_id, f"{scratch}/model")
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run.info.run_id, [LoggedModelOutput(logged.model_id, 0)])
    return logged


class _Loaded:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Array:
        return self._scorer.score_frame(model_input)


def _load_pyfunc(path: str) -> _Loaded:
    """MLflow calls this by name. Stored models name this module, so it must not move."""
    return _Loaded(Scorer.open(Path(path)))
