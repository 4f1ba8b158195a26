"""Keeps credentials out of the files that Hydra writes, under any sweeper and launcher."""

from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf, read_write

from harness.credentials import hide, public, public_argument
from harness.files import write_text


class HideCredentials(Callback):
    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        """The sweeper saves this configuration unresolved, so a reference to memory stands in for each secret."""
        kept: list[str] = []
        OmegaConf.register_new_resolver("hidden", kept.__getitem__, replace=True)
        with read_write(config.hydra):
            for overrides in config.hydra.overrides.values():  # cells are composed from these, and log nothing
                for place, override in enumerate(_unresolved(overrides)):
                    if (cleaned := public_argument(override)) != override:
                        overrides[place] = cleaned
                        config.hydra.job.override_dirname = ""  # it repeats the overrides; each job makes its own
            _set_aside(config, kept)

    def on_job_start(self, config: DictConfig, **kwargs: Any) -> None:
        """With `hydra.output_subdir`, Hydra's own launchers save a job's configuration before any callback runs."""
        if config.hydra.output_subdir is not None:
            for path in Path(config.hydra.runtime.output_dir, config.hydra.output_subdir).glob("*.yaml"):
                write_text(path, hide(path.read_text(encoding="utf-8")))


def _set_aside(node: DictConfig, kept: list[str]) -> None:
    for key, value in _unresolved(node).items():
        if isinstance(value, dict):
            _set_aside(node[key], kept)
        elif isinstance(value, str) and value != (public if key in ("uri", "address") else hide)(value):
            kept.append(node[key])
            node[key] = f"${{hidden:{len(kept) - 1}}}"


def _unresolved(node: Any) -> Any:
    return OmegaConf.to_container(node)
