"""The command line's keys, given as Python values: a grid of them becomes the settings of each cell."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from harness.config import Config, ObjectiveConfig, amended, parse
from harness.errors import ConfigError, suggest
from harness.io.questions import read_layout
from harness.training.executors import Executor, choose_executor

MAX_CELLS = 10_000
READING = (
    "data.columns",
    "data.duplicates",
    "data.negative",
    "data.grades",
    "data.scale",
    "data.only_positives",
    "data.encoding",
    "data.labels_by",
    "data.model_authors",
    "data.layout",
)
MODEL_LABELS, SELF_MATCHES = "data.model_labels", "data.self_matches"
REVIEWING = ("baseline", "eval", "judge", "fail_on", "tracking")
_GROUPS = ("ranker", "objective", "unjudged", "pairs")  # a member's name stands for the group
_LAUNCHER = ("hydra/launcher", "hydra.launcher.")
MAPPINGS = ("ranker.params.", "ranker.monotone.", "data.grades.", "data.feature_sets.")  # the user names their keys
_OPEN_ENDED = (*MAPPINGS, "objective._target_")  # Hydra wants a + in front of these


def allow_only(keys: Sequence[str], prefixes: Sequence[str], command: str) -> None:
    """`keys` may be whole overrides."""
    for key in (override.partition("=")[0].lstrip("+") for override in keys):
        if not any(key == prefix or key.startswith(f"{prefix}.") for prefix in prefixes):
            raise ConfigError(f"`{command}` has no use for the key {key}. {suggest(key.partition('.')[0], prefixes)}")


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise ConfigError(f"The sweep has {cells:,} cells, past the limit of {MAX_CELLS:,}. Sweep fewer values.")


def objective_config(keys: Mapping[str, Any]) -> dict[str, Any]:
    """What is written under `objective`, with the loss's own settings apart."""
    settings = dict(keys)
    target, name = settings.pop("_target_", None), settings.pop("name", None)
    if name is None and target is None:
        raise ConfigError("An objective's YAML file needs a `name` or a `_target_`.")
    return {"name": name or str(target).rpartition(".")[2], "target": target, "settings": settings}


def with_layout(keys: Mapping[str, Any], kept: Sequence[str] = ("data",)) -> dict[str, Any]:
    """The keys, on top of those in the file that `data.layout` names. Of these, only the `kept` bear on a command."""
    keys = dict(keys)
    if not (file := keys.pop("data.layout", None)):
        return keys
    layout = read_layout(Path(file).expanduser())
    parse(Config, amended({}, layout), f"{file}: ")
    columns = {f"data.columns.{role}": name for role, name in (keys.pop("data.columns", None) or {}).items()}
    return {key: value for key, value in layout.items() if key.startswith(tuple(kept))} | columns | keys


def configure(keys: Mapping[str, Any]) -> Config:
    """One cell's settings."""
    own = {key: _plain(value) for key, value in keys.items() if not key.startswith(_LAUNCHER)}
    if isinstance(loss := own.get("objective"), type):
        own["objective"] = {"_target_": f"{loss.__module__}.{loss.__qualname__}"}
    members = {key: {"name": own[key]} for key in _GROUPS if isinstance(own.get(key), str)}
    values = amended({}, dict(sorted((own | members).items())))  # a group comes before the keys within it
    if isinstance(objective := values.get("objective"), Mapping):
        usual = {} if "_target_" in objective else {"name": ObjectiveConfig().name}
        values["objective"] = objective_config(usual | dict(objective))
    return parse(Config, values)


def expand(grid: Mapping[str, Iterable[Any]], settings: Mapping[str, Any]) -> tuple[list[Config], list[str]]:
    """Each cell's settings, and how it was asked for. The last axis varies fastest, as on the command line."""
    axes = _axes(grid)
    if twice := [key for key in axes if key in settings]:
        raise ConfigError(f"{twice[0]} is in both grid and settings. Give it once.")
    if launcher := [key for key in axes if key.startswith(_LAUNCHER)]:
        raise ConfigError(f"{launcher[0]} cannot be swept. Put it in settings.")
    check_size(prod(map(len, axes.values())))
    cells = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    labels = [" ".join(f"{key}={_typed(value)}" for key, value in cell.items() if len(axes[key]) > 1) for cell in cells]
    return [configure({**settings, **cell}) for cell in cells], labels


def executor_of(settings: Mapping[str, Any]) -> Executor:
    given = {key.removeprefix("hydra.launcher."): value for key, value in settings.items() if key.startswith(_LAUNCHER)}
    return choose_executor(given.pop("hydra/launcher", "local"), given)


def as_command(words: Sequence[str], settings: Mapping[str, Any], grid: Mapping[str, Iterable[Any]]) -> str:
    """The command line that does the same."""
    values = {key: [value] for key, value in settings.items()} | _axes(grid)
    overrides = [
        f"{'+' * key.startswith(_OPEN_ENDED)}{key}={','.join(map(_typed, each))}" for key, each in values.items()
    ]
    return shlex.join(["python", "-m", "harness", *words, *overrides])


def _axes(grid: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    axes = {}
    for key, values in grid.items():
        if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            raise ConfigError(f"grid[{key!r}] must be a list of the values to try. Put a single value in settings.")
        axes[key.lstrip("+")] = list(values)
    return axes


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _typed(value: Any) -> str:
    """A value in Hydra's grammar."""
    value = _plain(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_typed, value))}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_typed(item)}" for key, item in value.items()) + "}"
    return value if isinstance(value, str) else value.__name__ if isinstance(value, type) else json.dumps(value)
