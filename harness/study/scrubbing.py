"""Release 0.1.0 stored the tracking address as it was typed. This takes the credentials out of what it left."""

import json
import re
from pathlib import Path
from typing import Any

from harness.credentials import hide, public, public_command
from harness.files import write_json, write_text
from harness.study.study import Study

_CLEANERS = {"uri": public, "commands": public_command, "label": hide, "cell": hide}
_COMMAND = re.compile(r"(?m)(?<=^    )python -m harness .*")


def scrub(study: Study) -> None:
    """A file without credentials is left untouched."""
    for pattern in ("runs/*/record.json", "earlier/*/study.json", "earlier/*/report/summary.json"):
        for path in study.folder.glob(pattern):
            _scrub_document(path)
    for path in study.folder.glob("earlier/*/report/report.md"):
        text = path.read_bytes().decode(errors="surrogateescape")  # an editor may have saved it in any encoding
        if (cleaned := _COMMAND.sub(lambda command: public_command(command[0]), text)) != text:
            path.write_bytes(cleaned.encode(errors="surrogateescape"))
    for path in study.workspace.outputs.glob("hydra/multirun.yaml"):
        if (cleaned := hide(text := path.read_text(encoding="utf-8"))) != text:
            write_text(path, cleaned)


def _scrub_document(path: Path) -> None:
    try:
        stored = json.loads(path.read_bytes())
    except ValueError:  # a kept summary may hold a merge conflict
        return
    if (cleaned := _cleaned(stored)) != stored:
        write_json(path, cleaned)


def _cleaned(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _cleaned(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, key) for item in value]
    return _CLEANERS[key](value) if key in _CLEANERS and isinstance(value, str) else value
