"""Runs Hydra's sweeper and launcher over the arguments."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from harness.cli.settings import CONF, as_typed, plain_errors, to_config
from harness.config import Config
from harness.errors import ConfigError
from harness.sweep.executors import DaskCluster, Executor, Inline, LocalProcesses
from harness.sweep.running import Invocation, Observer, run_grid

OnGrid = Callable[[list[Config], list[str], Executor], list[float]]


@dataclass
class Task:
    """Hydra's task. Our launcher calls `run_all`; any other launcher calls it with one cell at a time."""

    invocation: Invocation | None
    on_grid: OnGrid | None

    def __call__(self, composed: DictConfig) -> float:
        assert self.invocation is not None
        label = " ".join(override for override in HydraConfig.get().overrides.task if not override.startswith("name="))
        return run_grid(self.invocation, [to_config(composed)], [label], Inline(), Observer())[0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"on_grid": None}

    def run_all(
        self,
        composed: Sequence[DictConfig],
        overrides: Sequence[Sequence[str]],
        executor: str,
        settings: dict[str, Any],
    ) -> list[float]:
        assert self.on_grid is not None
        common = set.intersection(*map(set, overrides))
        labels = [" ".join(override for override in job if override not in common) for job in overrides]
        return self.on_grid([to_config(config) for config in composed], labels, _executor(executor, settings))


def run_hydra(task: Task, arguments: Sequence[str]) -> None:
    """A single run is a sweep of one cell, so `-m` is always on."""
    own_arguments, full_error = sys.argv, os.environ.get("HYDRA_FULL_ERROR", "0")
    mode = [] if {"-m", "--multirun", "--cfg", "-c", "--info", "-i"} & set(arguments) else ["-m"]
    flags, overrides = split_flags(arguments)
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = [sys.argv[0], *mode, *map(as_typed, overrides), *flags], "1"
    try:
        with plain_errors():
            hydra.main(CONF, "config", version_base="1.3")(task)()
    finally:
        sys.argv, os.environ["HYDRA_FULL_ERROR"] = own_arguments, full_error


def split_flags(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Hydra's own flags with their values, and the overrides; it wants the overrides in one run."""
    is_override = [
        ("=" in argument and not argument.startswith("-")) or argument.startswith("~") for argument in arguments
    ]
    flags = [argument for argument, override in zip(arguments, is_override, strict=True) if not override]
    for before, flag in zip(["", *flags], flags, strict=False):
        if not flag.startswith("-") and (not before.startswith("-") or before in ("-m", "--multirun")):
            raise ConfigError(f"{flag!r} is neither a command nor KEY=VALUE. See python -m harness --help.")
    return flags, [argument for argument, override in zip(arguments, is_override, strict=True) if override]


def _executor(kind: str, settings: dict[str, Any]) -> Executor:
    for key, value in settings.items():
        if key in ("cores", "threads") and value is not None and not (isinstance(value, int) and value > 0):
            raise ConfigError(f"hydra.launcher.{key}={value} must be a whole number above 0.")
    if kind == "local":
        return LocalProcesses(settings["cores"])
    if not settings["address"]:
        raise ConfigError("hydra/launcher=dask needs the scheduler: add hydra.launcher.address=tcp://HOST:8786")
    return DaskCluster(settings["address"], settings["threads"])
