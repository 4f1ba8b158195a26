"""Every migration: what earlier releases stored, brought to the shape that this one reads.

They work on plain values, and spell out the names of their time, so that later changes to the types leave them true.
"""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.credentials import hide, public, public_command
from harness.files import write_json, write_text

HEADLINE_TAG = "harness.headline"  # it once held our part of a description in MLflow
_ONCE_EMPTY_TAGS = ("verdict", "flags", "winner", "model", "baseline", "error", "harness.metrics")
_CLEANERS = {"uri": public, "commands": public_command, "label": hide, "cell": hide}
_COMMAND = re.compile(r"(?m)(?<=^    )python -m harness .*")


def study(stored: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0 stored its commands as typed, credentials and all."""
    return stored | {"commands": list(map(public_command, stored.get("commands", ())))}


def summary(stored: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0 had a headline, and advised no change by itself. Before 0.3.0, flags told the kind of evidence."""
    data = stored.get("data", {})
    flags = {"clicks": data.get("labels_are_clicks"), "model_labels": data.get("labels_are_a_models")}
    kind = next(filter(flags.get, flags), "marks" if stored.get("only_positives") else "judgments")
    return (
        {"decision": {"action": "keep", "text": stored.get("headline", "")}}
        | stored
        | {"data": {"evidence": kind} | data}
    )


def snapshot(folder: Path, version: int, schema: dict[str, Any]) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Formats 1 to 3 kept all but the clicks in one table of rows, under prefixed names."""
    rows = pd.read_feather(folder / "rows.arrow") if version == 3 else pd.read_parquet(folder / "rows.parquet")
    outside, scale, incumbent = (
        pd.read_parquet(folder / "outside.parquet"),
        schema.pop("scale", {}),
        schema.pop("incumbent"),
    )
    if version == 1:  # it took the labels as they were, and kept no leaks or units
        rows, labels = rows.rename(columns={"position": "input_order"}), rows["label"]
        scale = {"worst": 0.0, "best": labels.max(), "only_positives": bool(labels.hasnans and labels.min() > 0)}

    def taken(prefix: str, *names: str) -> pd.DataFrame:
        found = [name for name in rows if name in names or (prefix and name.startswith(prefix))]
        return pd.DataFrame({name.removeprefix(prefix): rows.pop(name) for name in found})

    tables = {
        "shown": taken("show:"),
        "judges": taken("model:"),
        "baselines": taken("", "incumbent").join(taken("baseline:"), how="outer"),
        "nudged": taken("smoothed:"),
        "grades": taken("", "label", "junk"),
        "outside": outside.drop(columns="truth", errors="ignore"),
        "truth": taken("", "truth").rename(columns={"truth": "label"}),
        "truth_outside": outside.filter(["query", "doc"]).assign(label=outside.get("truth")).dropna(),
        "clicks": pd.read_parquet(log) if (log := folder / "clicks.parquet").exists() else pd.DataFrame(),
        "candidates": rows,
    }
    sources = {name: incumbent if name == "incumbent" else name for name in tables["baselines"]}
    is_numbered = "doc" not in schema["roles"].values() and (rows["doc"] == "1").groupby(rows["query"]).any().all()
    schema["has_doc_ids"] = not is_numbered
    facts: dict[str, Any] = {"schema": schema, "baselines": sources, "costs": {}}
    if scale.get("from_clicks") or scale.get("from_model"):  # the labels only stood in for people's
        del tables["grades"]
    else:
        facts |= {"scale": [scale["worst"], scale["best"]], "only_positives": scale["only_positives"]}
    return facts, {name: table for name, table in tables.items() if table.size}


def trace(arrays: dict[str, Any]) -> dict[str, Any]:
    """Early runs did not note on which ranks their gradient fell."""
    return {"gradient_by_rank": np.empty(0)} | arrays


def judgments(table: pd.DataFrame) -> pd.DataFrame:
    """Release 0.1.0 stored whether each was `added`, in place of its source."""
    if "added" not in table:
        return table
    probability = table["probability"].to_numpy(float)
    source = np.where(table["added"].to_numpy(bool), np.where(probability < 1, "drawn", "chosen"), "correction")
    return table[["query", "doc", "label"]].assign(source=source, probability=probability).reset_index(drop=True)


def inputs_in(commands: Iterable[str]) -> Iterator[str]:
    """Release 0.1.0 noted run files and returned judgments only in its commands."""
    for words in map(shlex.split, commands):
        if words[3:4] == ["evaluate"]:
            yield from words[4:]
        yield from (word.partition("=")[2] for word in words if word.lstrip("+").startswith("judgments="))


def empty_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """Release 0.1.0 left an MLflow tag empty where it did not apply. Other empty tags are the user's labels."""
    return {key: "" for key in _ONCE_EMPTY_TAGS if tags.get(key) == ""}


def unmarked_description(tags: Mapping[str, str], uploaded_summary: Callable[[], bytes | None]) -> str | None:
    """Our part of an MLflow run's note, from before its lines were marked. In 0.1.0, it was a sweep's headline."""
    if headline := tags.get(HEADLINE_TAG):
        return headline
    uploaded = None if "mlflow.parentRunId" in tags else uploaded_summary()
    return None if uploaded is None else str(json.loads(uploaded)["headline"])


def scrub_credentials(folder: Path, outputs: Path) -> None:
    """Release 0.1.0 stored the tracking address as typed, all over a study's folder. Clean files are left untouched."""
    for pattern in ("runs/*/record.json", "earlier/*/study.json", "earlier/*/report/summary.json"):
        for path in folder.glob(pattern):
            _scrub_document(path)
    for path in folder.glob("earlier/*/report/report.md"):
        text = path.read_bytes().decode(errors="surrogateescape")  # an editor may have saved it in any encoding
        if (cleaned := _COMMAND.sub(lambda command: public_command(command[0]), text)) != text:
            path.write_bytes(cleaned.encode(errors="surrogateescape"))
    for path in outputs.glob("hydra/multirun.yaml"):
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
