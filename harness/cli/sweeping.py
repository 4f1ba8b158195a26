"""Runs Hydra's sweeper and launcher over the arguments."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ValueType
from omegaconf import DictConfig, OmegaConf

from harness.cli.settings import as_typed, plain_errors, to_config
from harness.config import Config, parse
from harness.credentials import hide
from harness.errors import ConfigError
from harness.files import CONF
from harness.study.runs import Batch, Invocation, Observer, run_batch
from harness.training.executors import Inline, choose_executor

OnBatch = Callable[[Batch], list[float]]


@dataclass
class HydraTask:
    """Hydra's task. Our launcher calls `run_all`; any other launcher calls it with one cell at a time."""

    invocation: Invocation | None
    on_batch: OnBatch | None

    def __call__(self, composed: DictConfig) -> float:
        assert self.invocation is not None
        label = " ".join(override for override in HydraConfig.get().overrides.task if not override.startswith("name="))
        _check_direction(HydraConfig.get().sweeper)
        with chdir(HydraConfig.get().runtime.cwd):  # `hydra.job.chdir` must move neither the data nor the study
            batch = Batch([to_config(composed)], [label], Inline(), is_whole=False)
            return run_batch(self.invocation, batch, Observer())[0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"on_batch": None}

    def run_all(
        self,
        composed: Sequence[DictConfig],
        overrides: Sequence[Sequence[str]],
        executor: str,
        settings: dict[str, Any],
        sweeper: DictConfig,
    ) -> list[float]:
        assert self.on_batch is not None
        common = set.intersection(*map(set, overrides))
        labels = [" ".join(override for override in job if override not in common) for job in overrides]
        _check_direction(sweeper)
        configs, is_whole = list(map(to_config, composed)), sweeper.get("max_batch_size", 0) is None
        return self.on_batch(Batch(configs, labels, choose_executor(executor, settings), is_whole=is_whole))


def _check_direction(sweeper: DictConfig) -> None:
    """Optuna minimises by default, and would then search for the worst ranker."""
    if "minimize" in str(sweeper.get("direction")):
        raise ConfigError("A tuner must maximise the validation metric. Add hydra.sweeper.direction=maximize.")


def run_hydra(task: HydraTask, arguments: Sequence[str]) -> None:
    """A single run is a sweep of one cell, so `-m` is always on."""
    own_arguments, full_error = sys.argv, os.environ.get("HYDRA_FULL_ERROR", "0")
    mode = [] if asks_hydra(arguments) or {"-m", "--multirun"} & set(arguments) else ["-m"]
    flags, overrides = split_flags(arguments)
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = [sys.argv[0], *mode, *map(as_typed, overrides), *flags], "1"
    try:
        with plain_errors():
            hydra.main(str(CONF), "config", version_base="1.3")(task)()
    finally:
        sys.argv, os.environ["HYDRA_FULL_ERROR"] = own_arguments, full_error


def asks_hydra(arguments: Sequence[str]) -> bool:
    """Whether Hydra is to print something, and run nothing."""
    return any(argument.partition("=")[0] in ("--cfg", "-c", "--info", "-i", "-sc") for argument in arguments)


def printed_by_hydra(arguments: Sequence[str]) -> str:
    """What `--cfg` or `--info` prints for the first cell, credentials and all."""
    flags, overrides = split_flags(arguments)
    with redirect_stdout(StringIO()) as text, plain_errors():
        flags = [flag for flag in flags if flag not in ("-m", "--multirun")]
        run_hydra(HydraTask(None, None), [*_first_cell(overrides), *flags])
    return text.getvalue()


def preview(arguments: Sequence[str]) -> Config:
    """A sweep's `name` and `tracking`, wherever they are set. They are needed before Hydra hands out any cell."""
    flags, overrides = split_flags(arguments)
    search = ArgumentParser(add_help=False)
    for flag in ("dir", "name", "path"):
        search.add_argument(f"--config-{flag}", f"-c{flag[0]}", dest=flag)
    places = [f"--config-{flag}={value}" for flag, value in vars(search.parse_known_args(flags)[0]).items() if value]
    with plain_errors():
        composed = OmegaConf.create(printed_by_hydra([*overrides, *places, "--cfg", "job"]))
        tracking = OmegaConf.to_container(composed.tracking, resolve=True)
        return parse(Config, {"name": composed.name, "tracking": tracking})


def _first_cell(overrides: Sequence[str]) -> Iterator[str]:
    parser = OverridesParser.create()
    for typed in overrides:
        (override,) = parser.parse_overrides([as_typed(typed)])
        if not override.is_sweep_override():
            yield typed
        elif override.is_discrete_sweep() and override.value_type != ValueType.GLOB_CHOICE_SWEEP:
            yield from (
                f"{override.get_key_element()}={value}" for value in islice(override.sweep_string_iterator(), 1)
            )


def split_flags(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Hydra's own flags with their values, and the overrides; it wants the overrides in one run."""
    is_override = [
        ("=" in argument and not argument.startswith("-")) or argument.startswith("~") for argument in arguments
    ]
    flags = [argument for argument, override in zip(arguments, is_override, strict=True) if not override]
    for before, flag in zip(["", *flags], flags, strict=False):
        is_stray = not flag.startswith("-") and (not before.startswith("-") or before in ("-m", "--multirun"))
        if is_stray or hide(flag) != flag:  # Hydra would echo the credentials
            raise ConfigError(f"{flag!r} is neither a command nor KEY=VALUE. See python -m harness --help.")
    return flags, [argument for argument, override in zip(arguments, is_override, strict=True) if override]
