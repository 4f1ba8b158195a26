"""The winner as an MLflow model. It is the native file and a signature: nothing is pickled."""

import json
import tempfile
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Run
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema

from harness.arrays import Array
from harness.rankers.scorer import Scorer


def log_model(client: MlflowClient, run: Run, folder: Path) -> str:
    """Returns the address for `mlflow.pyfunc.load_model`."""
    described = json.loads((folder / "signature.json").read_text(encoding="utf-8"))
    inputs = [
        ColSpec("string" if name in described["categories"] else "double", name) for name in described["features"]
    ]
    logged = client.create_logged_model(run.info.experiment_id, "model", source_run_id=run.info.run_id)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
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
    return str(logged.model_uri)


class _Loaded:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Array:
        return self._scorer.score_frame(model_input)


def _load_pyfunc(path: str) -> _Loaded:
    """MLflow calls this by name. Stored models name this module, so it must not move."""
    return _Loaded(Scorer.open(Path(path)))
