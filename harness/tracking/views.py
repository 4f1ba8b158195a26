"""A sweep's saved view of MLflow's run table: its runs, the best first, with the columns that matter."""

import json

from mlflow import MlflowClient
from mlflow.entities import Run

from harness.config import TrackingConfig
from harness.records.summary import Summary
from harness.report.wording import figure_name
from harness.tracking.entries import DECIDING, LEAD, key_for, run_table
from harness.tracking.location import for_mlflow

_VIEW, _LATEST = "mlflow.sharedViewState.", "harness.view"
_NAME = "attributes.`Run Name`"


def save_view(client: MlflowClient, parent: Run, summary: Summary, search: str) -> None:
    """`search` finds the sweep's runs."""
    columns = [
        f"metrics.`{DECIDING}`",
        "tags.`role`",  # the winner is chosen on validation, and need not be the top row
        *(f"metrics.`{key}`" for key in LEAD),
        "tags.`flags`",
        *(f"params.`{key_for(axis)}`" for axis in summary.swept),
    ]
    state = {
        "searchFilter": search,
        "orderByKey": f"metrics.`{DECIDING}`",
        "orderByAsc": False,
        "selectedColumns": columns,
        "columnOrder": [_NAME, *columns],
        "columnWidths": {_NAME: min(100 + 7 * max(len(run.name) for run in summary.runs), 500), columns[0]: 150},
        # Left to itself, MLflow draws a line over the reviews once there have been two.
        "compareRunSections": [{"uuid": "deciding", "name": figure_name(summary), "display": True, "columns": 1}],
        "compareRunCharts": [{"uuid": "bars", "type": "BAR", "metricKey": DECIDING, "metricSectionId": "deciding"}],
        "isAccordionReordered": True,
    }
    view = {"name": summary.name, "createdAt": parent.info.start_time, "state": json.dumps(state)}
    experiment, key = parent.info.experiment_id, parent.info.run_id
    client.set_experiment_tag(experiment, _VIEW + key, json.dumps(view))
    client.set_experiment_tag(experiment, _LATEST, key)


def landing_page(config: TrackingConfig) -> str:
    """What follows the server's address to open the runs of the sweep that was reviewed last."""
    try:
        experiment = MlflowClient(for_mlflow(str(config.uri))).get_experiment_by_name(config.experiment)
    except Exception:  # any driver's error: the server is about to report it
        return ""
    if experiment is None or experiment.lifecycle_stage == "deleted":
        return ""
    view = experiment.tags.get(_LATEST, "")  # the user may have deleted it
    return run_table(experiment.experiment_id, view if _VIEW + view in experiment.tags else None)
