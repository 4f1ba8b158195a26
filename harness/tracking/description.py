"""The parent run's description: our headline, among whatever the user has written there."""

import json
import tempfile
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

_NOTE, _HEADLINE = "mlflow.note.content", "harness.headline"
_LONGEST = 8000  # MLflow cuts a tag there


def describe(client: MlflowClient, run: Run, headline: str) -> None:
    """Only the headline that was last written is replaced. Call this before the new summary is uploaded."""
    note = run.data.tags.get(_NOTE, "")
    old = run.data.tags.get(_HEADLINE) or (note and _uploaded_headline(client, run))
    if old and old in note:
        text = note.replace(old, headline, 1)
    else:
        text = note if headline in note else f"{headline}\n\n{note}".strip()
    if len(text) <= _LONGEST:
        for key, value in ((_NOTE, text), (_HEADLINE, headline)):
            if run.data.tags.get(key) != value:
                client.set_tag(run.info.run_id, key, value)


def _uploaded_headline(client: MlflowClient, run: Run) -> str | None:
    """Release 0.1.0 did not tag the run with its headline."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            summary = Path(client.download_artifacts(run.info.run_id, "summary.json", scratch))
        except (MlflowException, OSError):
            return None
        return str(json.loads(summary.read_bytes())["headline"])
