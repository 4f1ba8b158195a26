"""Each run's entry in the summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.audits.evidence import Entry, Evidence, View
from harness.audits.standing import Standing
from harness.metrics.definitions import calibration_error
from harness.metrics.paired import wins_ties_losses
from harness.metrics.ruler import Metric
from harness.objectives.pointwise import Logistic
from harness.records.run import StoredRun
from harness.records.summary import view_key

AXES = ("ranker", "objective", "ties", "unjudged", "pairs", "weighting", "gain", "seed")


def describe_run(run: StoredRun, names: dict[str, tuple[str, str]], swept: Sequence[str]) -> dict[str, Any]:
    record = run.record
    copied = ("kind", "status", "error", "id", "meaning", "seconds", "rounds", "settings", "params")
    return {
        "name": names[record.id][0],
        "configuration": names[record.id][1],
        **{key: getattr(record, key) for key in copied},
        "axes": {axis: record.settings.get(axis) for axis in (*AXES, *swept)},
        "metrics": {},
        "leaks": [],
        "importance": dict(sorted(record.importance.items(), key=lambda item: -item[1])[:20]),
        "stopping_metric": record.config.get("eval", {}).get("metric"),
        "scores": run.scores_path.as_posix() if record.status == "ok" else None,
        "mlflow_run_id": None,
    }


def measure_runs(standing: Standing, runs: dict[str, dict[str, Any]]) -> None:
    evidence, main = standing.evidence, standing.evidence.metric
    views: list[View] = (
        ["plain", "condensed", "true"] if evidence.collection.data.has("truth") else ["plain", "condensed"]
    )
    columns = {}
    for metric in dict.fromkeys(
        [main, Metric("judged", evidence.depth), *map(Metric.parse, evidence.config.eval.metrics)]
    ):
        for view in views[: 1 if metric.is_coverage else None]:
            columns[view_key(metric, view)] = evidence.table(view, metric).means
    columns[f"{main}:estimated"] = evidence.estimated().means
    returned = np.array([entry.ranking.sizes > 0 for entry in evidence.entries])
    for place, entry in enumerate(evidence.entries):
        run, seeds = runs[entry.record.id], evidence.estimated().means[evidence.candidates[entry.candidate] > 0]
        run["metrics"] = {name: values[place] for name, values in columns.items()}
        if entry.record.meaning == "probability":
            run["metrics"]["calibration_error"] = _calibration(evidence, entry)
        run["validation"] = standing.selection[place] if entry.valid is not None else None
        run["seed_spread"] = seeds.std(ddof=1) if len(seeds) > 1 else None
        run["missing_queries"] = evidence.collection.query_ids[evidence.tested & ~returned[place]].tolist()
        run["leaks"] = evidence.leaky_features(entry.candidate)
        run["against_baseline"] = None
        if entry.candidate in standing.rivals:
            found, column = standing.against_baseline, standing.rivals.index(entry.candidate)
            record = dict(zip(("wins", "ties", "losses"), wins_ties_losses(found.differences[:, column]), strict=True))
            run["against_baseline"] = found.describe(column) | record


def _calibration(evidence: Evidence, entry: Entry) -> float:
    grades, settings = evidence.collection.grades, entry.record.settings
    judged = entry.tied.keep(grades.judged[entry.tied.rows])
    loss = Logistic(settings.get("objective.threshold"), settings.get("objective.mapping")).fitted(grades.values)
    return calibration_error(judged.scores, loss.targets(grades.labels[judged.rows], np.zeros(len(judged.rows), bool)))
