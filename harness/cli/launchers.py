"""Hydra plugins. Every Hydra program in the environment imports this module, so it stays light."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher


class WholeGridLauncher(Launcher):
    """Hands the task every cell at once, so that one owner can check, merge and run them."""

    def __init__(self, executor: str, **settings: Any) -> None:
        self.executor, self.settings = executor, settings

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.loader, self.task, self.config = hydra_context.config_loader, task_function, config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        Path(self.config.hydra.sweep.dir).mkdir(parents=True, exist_ok=True)  # a tuner leaves its result there
        configs = [self.loader.load_sweep_config(self.config, list(overrides)) for overrides in job_overrides]
        values = self.task.run_all(configs, job_overrides, self.executor, self.settings, self.config.hydra.sweeper)
        return [
            JobReturn(overrides=overrides, cfg=config, status=JobStatus.COMPLETED, _return_value=value)
            for overrides, config, value in zip(job_overrides, configs, values, strict=True)
        ]


class ComposeOnceSweeper(BasicSweeper):
    """Hydra's grid sweeper, less its trial composition of every job: the launcher composes them anyway."""

    def validate_batch_is_legal(self, batch: Sequence[Sequence[str]]) -> None:
        from harness.training.keys import check_size

        check_size(len(batch))
