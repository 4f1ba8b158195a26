"""Places in MLflow's UI. They are fragments, so they hold under any host, port or proxy."""

from typing import NamedTuple

from harness.report.writing import HTML

_MODE = "workflowType=machine_learning"  # without it, a link opens in the UI's mode for language models


class Links(NamedTuple):
    experiment: str
    parent: str  # the sweep's run, whose id also names its saved view

    def run(self, run_id: str, page: str = "") -> str:
        return f"#/experiments/{self.experiment}/runs/{run_id}{page}?{_MODE}"

    @property
    def review(self) -> str:
        return self.run(self.parent, f"/artifacts/{HTML}")

    @property
    def table(self) -> str:
        return run_table(self.experiment, self.parent)


def run_table(experiment: str, view: str | None) -> str:
    return f"#/experiments/{experiment}/runs?{_MODE}" + (f"&viewStateShareKey={view}" if view else "")
