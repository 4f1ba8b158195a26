"""The winner as an MLflow model. It is the native file, a signature and one file of code: nothing is pickled."""

import inspect
import json
import re
import tempfile
import warnings
from importlib import metadata
from pathlib import Path

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, Run
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from harness.files import digest, write_text
from harness.records.summary import RunSummary
from harness.tracking import ltr_harness_scorer, switched
from harness.tracking.entries import run_params

_MODEL = "harness.model"
_ENTRY = "def _load_pyfunc(path):\n    return Loaded(Path(path), load_alone)\n"  # MLflow calls it by name


def offer_model(client: MlflowClient, run: Run, winner: RunSummary, folder: Path, loader: str) -> LoggedModel | None:
    """Log the winner's model unless it is there. None if the server has no logged models, as before MLflow 3."""
    logged = _model_of(client, run)
    if logged is None or not client.list_logged_model_artifacts(logged.model_id):
        withdraw_model(client, run)
        try:
            logged = _log_model(client, run, winner.name, folder, loader)
        except MlflowException as error:
            if error.error_code != "ENDPOINT_NOT_FOUND":
                raise
            return None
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


def _log_model(client: MlflowClient, run: Run, run_name: str, folder: Path, loader: str) -> LoggedModel:
    described = json.loads((folder / "signature.json").read_text(encoding="utf-8"))
    inputs = [ColSpec(AnyType(), name) for name in described["features"]]  # any stricter type refuses some real table
    versions = json.loads((folder.parent.parent / "record.json").read_text(encoding="utf-8"))["versions"]
    versions |= {name: metadata.version(name) for name in ("mlflow", "pandas")}
    needed = [
        f"{name}=={versions[name]}" for name in ("mlflow", "numpy", "pandas", described["ranker"]) if name in versions
    ]
    allowed = re.sub(r"""[/:.%"']""", "_", run_name)[:250]  # MLflow refuses these in a model's name
    logged = client.create_logged_model(run.info.experiment_id, allowed, source_run_id=run.info.run_id)
    with (
        tempfile.TemporaryDirectory() as scratch,
        warnings.catch_warnings(),
        switched("MLFLOW_UV_AUTO_DETECT", "false"),  # it would copy the user's pyproject.toml and uv.lock
    ):
        warnings.filterwarnings("ignore", ".*input example")  # it would copy the user's rows into the store
        code = _write_code(Path(scratch), loader)
        mlflow.pyfunc.save_model(
            f"{scratch}/model",
            loader_module=code.stem,
            code_paths=[str(code)],
            data_path=str(folder),
            mlflow_model=Model(run_id=run.info.run_id, model_id=logged.model_id),
            signature=ModelSignature(Schema(inputs), Schema([ColSpec("double", "score")])),
            pip_requirements=needed,
        )
        client.log_model_artifacts(logged.model_id, f"{scratch}/model")
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run.info.run_id, [LoggedModelOutput(logged.model_id, 0)])
    return logged


def _write_code(folder: Path, loader: str) -> Path:
    """It is named by its content, as a program that loads several models imports each name only once."""
    source = "\n\n".join([inspect.getsource(ltr_harness_scorer), loader, _ENTRY])
    write_text(path := folder / f"ltr_harness_scorer_{digest(source)}.py", source)
    return path
