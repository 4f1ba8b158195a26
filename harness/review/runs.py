"""Each run's entry in the summary, and whether a much smaller one would do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import AXES, parse
from harness.estimation.lineup import Lineup, RankedRun
from harness.metrics.definitions import calibration_error
from harness.metrics.metric import Metric
from harness.metrics.paired import wins_ties_losses
from harness.objectives.diagnostics import share_below
from harness.objectives.pointwise import Logistic
from harness.records.comparisons import Comparison, Number
from harness.records.run import RunName, RunRecord
from harness.records.summary import AgainstBaseline, Cost, RunSummary, View, view_key
from harness.review.contest import MIN_UNITS_FOR_EQUIVALENCE, Contest
from harness.review.evaluator import Evaluator

_MAX_FEATURES = 20
_CURVE_POINTS = 40

_MUCH_SMALLER = 0.5  # of the size of the winner's file


def describe_run(record: RunRecord, name: RunName, swept: Sequence[str]) -> RunSummary:
    """What is known of a run without measuring it."""
    axes = [*(axis for axis in AXES if "." not in axis), *swept]
    return RunSummary(
        name=name.run,
        configuration=name.configuration,
        kind=record.kind,
        status=record.status,
        error=record.error,
        id=record.id,
        meaning=record.meaning,
        seconds=record.seconds,
        rounds=tuple(record.rounds),
        settings=record.settings,
        params=record.params,
        axes={axis: record.settings.get(axis) for axis in axes},
        importance=dict(sorted(record.importance.items(), key=lambda item: -item[1])[:_MAX_FEATURES]),
        cost=parse(Cost, record.cost) if record.cost else None,
        stopping_metric=record.config.get("eval", {}).get("metric"),
    )


def measure_runs(contest: Contest, described: Sequence[RunSummary]) -> tuple[RunSummary, ...]:
    """With their figures, for those that have scores."""
    lineup = contest.lineup
    evaluator, by_id = contest.evaluator, {run.id: run for run in described}
    means, estimated = _means(evaluator), evaluator.measured("estimated").means
    for place, run in enumerate(lineup.runs):
        name = run.configuration
        metrics: dict[str, Number] = {key: values[place] for key, values in means.items()}
        if run.record.meaning == "probability":
            metrics["calibration_error"] = _calibration(lineup, run)
        seeds = estimated[[other.configuration == name for other in lineup.runs]]
        by_id[run.record.id] = replace(
            by_id[run.record.id],
            metrics=metrics,
            leaks=tuple(lineup.leaky_features(name)),
            validation=contest.selection_scores[place] if run.valid is not None else None,
            gradient_below_cutoff=share_below(run.trace.gradient_by_rank, lineup.metric.depth) if run.trace else None,
            seed_spread=seeds.std(ddof=1) if len(seeds) > 1 else None,
            missing_queries=tuple(lineup.collection.query_ids[lineup.tested & (run.ranking.sizes == 0)]),
            against_baseline=against_baseline(contest, name) if name != contest.baseline else None,
            against_winner=Comparison(**lag.as_comparison()) if (lag := contest.against_winner.get(name)) else None,
        )
    return tuple(by_id.values())


def average_seeds(runs: Sequence[RunSummary]) -> dict[str, dict[str, Number]]:
    """Each configuration's metrics."""
    seeds: dict[str, list[dict[str, Number]]] = {}
    for run in (run for run in runs if run.status == "ok"):
        seeds.setdefault(run.configuration, []).append(run.metrics)
    return {name: pd.DataFrame(metrics, dtype=float).mean().to_dict() for name, metrics in seeds.items()}


def against_baseline(contest: Contest, name: str) -> AgainstBaseline:
    difference = contest.against_baseline[name]
    wins, ties, losses = (None, None, None) if contest.estimator.is_modelled else wins_ties_losses(difference.by_query)
    return AgainstBaseline(**difference.as_comparison(), wins=wins, ties=ties, losses=losses)


def mean_curves(runs: Sequence[RankedRun]) -> pd.DataFrame | None:
    """Each trained run's validation curves, thinned."""
    curves = []
    for run in runs:
        if run.trace:
            curve = run.mean_curve
            kept = np.unique(np.linspace(0, len(curve) - 1, _CURVE_POINTS).round().astype(int))
            curves.append(curve.iloc[kept].assign(run=run.name)[["run", "round", "metric", "loss"]])
    return pd.concat(curves) if curves else None


def _means(evaluator: Evaluator) -> dict[str, Array]:
    """Every figure that is reported, for each run."""
    lineup = evaluator.lineup
    views: list[View] = ["plain", "condensed", "true"] if lineup.data.truth else ["plain", "condensed"]
    metrics = [lineup.metric, Metric("judged", lineup.depth), *map(Metric.parse, lineup.config.eval.metrics)]
    means = {
        view_key(metric, view): evaluator.measured(view, metric).means
        for metric in metrics
        for view in (views[:1] if metric.is_coverage else views)
    }
    return means | {view_key(lineup.metric, "estimated"): evaluator.measured("estimated").means}


def _calibration(lineup: Lineup, run: RankedRun) -> float:
    grades, settings = lineup.collection.grades, run.record.settings
    judged = run.tied.keep(grades.judged[run.tied.rows])
    loss = Logistic(settings.get("objective.threshold"), settings.get("objective.mapping")).fitted(grades.values)
    return calibration_error(judged.scores, loss.targets(grades.labels[judged.rows], np.zeros(len(judged.rows), bool)))


def smaller_run(contest: Contest, runs: Sequence[RunSummary]) -> str | None:
    """The smallest of those that are clearly not behind the winner by an amount that matters."""
    if contest.winner is None or contest.lineup.data.evidence.kind.is_opinion:
        return None
    costs, floor = (
        {run.name: run.cost for run in runs if run.kind == "trained"},
        -contest.lineup.config.eval.min_effect,
    )
    sizes = {name: cost.bytes for name in contest.challengers if (cost := costs.get(contest.representative(name).name))}
    small = [name for name, size in sizes.items() if size <= _MUCH_SMALLER * sizes.get(contest.winner, 0)]
    as_good = [
        name
        for name in small
        if (lag := contest.against_winner.get(name)) and lag.low > floor and lag.units >= MIN_UNITS_FOR_EQUIVALENCE
    ]
    return contest.representative(min(as_good, key=sizes.__getitem__)).name if as_good else None
