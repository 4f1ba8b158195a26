"""Our description of a run, among whatever the user has written there."""

import tempfile
from contextlib import suppress
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from harness.files import digest
from harness.records import migrations
from harness.records.summary import SUMMARY

# Our lines are known by their digests, as the UI would show a second copy of the text among the tags.
_NOTE, _OUR_LINES = "mlflow.note.content", "harness.lines"
_LONGEST = 8000  # MLflow cuts a tag there


def note_tags(client: MlflowClient, run: Run, description: str) -> dict[str, str]:
    """The tags that must change. Only the lines that we last wrote are replaced."""
    tags = run.data.tags
    note = tags.get(_NOTE, "")
    if note and _OUR_LINES not in tags:
        ours = migrations.unmarked_description(tags, lambda: _uploaded_summary(client, run))
        note = note.replace(ours, description, 1) if ours else note
    marks = [_mark(line) for line in description.splitlines() if line]
    text = _merged(note, description, {*marks, *tags.get(_OUR_LINES, "").split()})
    wanted = {_NOTE: text, _OUR_LINES: " ".join(marks)} if len(text) <= _LONGEST else {}
    return {key: value for key, value in wanted.items() if tags.get(key) != value}


def _merged(note: str, description: str, marks: set[str]) -> str:
    lines = note.splitlines()
    ours = [place for place, line in enumerate(lines) if _mark(line) in marks]
    if not ours:
        return f"{description}\n\n{note}" if note else description
    between = "\n".join(lines[place] for place in range(ours[0], ours[-1]) if place not in ours).strip("\n")
    return "\n".join([*lines[: ours[0]], description, *(["", between] if between else []), *lines[ours[-1] + 1 :]])


def _mark(line: str) -> str:
    return digest(line.strip())[:8]


def _uploaded_summary(client: MlflowClient, run: Run) -> bytes | None:
    with tempfile.TemporaryDirectory() as scratch, suppress(MlflowException, OSError):
        return Path(client.download_artifacts(run.info.run_id, SUMMARY, scratch)).read_bytes()
    return None
