"""Stored runs become the summary."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harness.arrays import totals
from harness.audits import breakdown
from harness.audits.collection import Collection
from harness.audits.evidence import Entry, Evidence, View
from harness.audits.flags.finding import AUDITS, Finding
from harness.audits.judging import choose_to_judge
from harness.audits.verdict import Standing, decide
from harness.config import Config, plain
from harness.data.describe import describe
from harness.data.ranking_data import RankingData
from harness.data.splits import split_queries
from harness.errors import ConfigError
from harness.metrics.definitions import calibration_error
from harness.metrics.paired import wins_ties_losses
from harness.metrics.ruler import Metric
from harness.objectives.pointwise import Logistic
from harness.records.run import StoredRun, library_versions
from harness.records.study import Study
from harness.records.summary import FORMAT, Review, as_json
from harness.sweep.judgments import hand_out
from harness.sweep.naming import choices_of, choose_baseline, name_runs, swept_axes

AXES = ("ranker", "objective", "ties", "unjudged", "pairs", "weighting", "gain", "seed")
_SEVERITIES = ("high", "medium", "low")


def gather(config: Config, data: RankingData, runs: Sequence[StoredRun], names: dict[str, tuple[str, str]]) -> Evidence:
    """The runs that have scores, on the queries that they can be judged on."""
    tested = validated = totals(~np.isnan(data.labels), data.offsets) > 0
    if data.feature_names:
        split = split_queries(data, config.split)
        tested, validated = tested & split.tested, validated & split.validated
    collection = Collection.of(data, tested | validated, config.eval.conventions)
    entries = [Entry.of(*names[run.record.id], run, collection) for run in runs]
    baseline = choose_baseline(config.baseline, [run.record for run in runs], names)
    return Evidence(config, collection, tested[collection.queries], validated[collection.queries], entries, baseline)


def judge(standing: Standing) -> tuple[dict[str, Any] | None, dict[str, Finding]]:
    findings = {code: audit(standing) for code, audit in AUDITS.items()}
    return decide(standing, leaked=findings["leakage"].evidence.get("voids_verdict", False)), findings


def review(study: Study, config: Config, data: RankingData) -> Review:
    stored, axes = study.runs(), swept_axes(study.requests)
    names = name_runs([run.record for run in stored], axes)
    scored = [run for run in stored if run.record.status == "ok"]
    runs = {run.record.id: _describe_run(run, names, axes) for run in stored}
    split = split_queries(data, config.split).description if data.feature_names else None
    summary: dict[str, Any] = {
        "format": FORMAT,
        "name": study.name,
        "metric": str(Metric.parse(config.eval.metric)),
        "queries": 0,
        "verdict": None,
        "flags": [],
        "runs": list(runs.values()),
        "baseline": None,
        "swept": axes,
        "not_applicable": _not_applicable(study, stored, axes),
        "conventions": plain(config.eval.conventions),
        "data": describe(data, config.data.path) | {"fingerprint": study.data, "split": split},
        "cells": {
            "asked": len(study.requests),
            "distinct": len({request.run for request in study.requests} - {None}),
            "skipped": [{"cell": r.label, "reason": r.skipped} for r in study.requests if r.skipped],
        },
        "commands": study.commands,
        "versions": next((run.record.versions for run in stored), library_versions()),
        "before_judgments": study.before_judgments,
        "audits": {}, "effects": [], "segments": [], "worst_queries": [], "query_counts": {}, "to_judge": None,
        "configurations": {}, "only_positives": False,
    }  # fmt: skip
    tables = {}
    if scored:
        lost = {name for run in stored if run.record.status != "ok" for name in names[run.record.id]}
        if config.baseline in lost - {name for run in scored for name in names[run.record.id]}:
            config = replace(config, baseline=None)
        standing = Standing(gather(config, data, scored, names))
        if not standing.evidence.table().queries:
            raise ConfigError(
                f"No held-out query has anything relevant, so {summary['metric']} is undefined. "
                "Check eval.relevant and eval.gain."
            )
        _measure_runs(standing, runs)
        tables = _audit(standing, study, summary)
    summary = as_json(summary)
    lists = {name: _with_bounds(summary[name]) for name in ("effects", "segments") if summary[name]}
    return Review(summary, tables | lists | {"runs": _run_table(summary)})


def _audit(standing: Standing, study: Study, summary: dict[str, Any]) -> dict[str, pd.DataFrame]:
    evidence, tables = standing.evidence, {}
    summary["verdict"], findings = judge(standing)
    raised = [(code, found) for code, found in findings.items() if found.status == "raised"]
    summary |= {
        "queries": evidence.table().queries,
        "depth": evidence.depth,
        "only_positives": evidence.has_gaps and evidence.relevance is None,
        "configurations": {
            name: pd.DataFrame([run["metrics"] for run in summary["runs"] if run["configuration"] == name])
            .mean()
            .to_dict()
            for name in evidence.candidates
        },
        "query_counts": _query_counts(evidence),
        "baseline": standing.representative(evidence.baseline).name,
        "flags": [
            {
                "code": code,
                **vars(found),
                "runs": [entry.name for name in found.runs for entry in evidence.seeds(name)],
            }
            for code, found in sorted(raised, key=lambda item: _SEVERITIES.index(item[1].severity))
        ],
        "audits": {
            code: {key: getattr(found, key) for key in ("status", "message", "evidence")}
            for code, found in findings.items()
        },
        "effects": breakdown.axis_effects(evidence, study.requests, summary["swept"]),
    }
    if standing.winner:
        _add_earlier_leads(standing, summary)
        tables["queries"] = queries = breakdown.by_query(standing)
        summary["segments"] = breakdown.segments(standing)
        summary["worst_queries"] = queries[queries["difference"] < 0].head(5).to_dict("records")
    if evidence.has_gaps:
        tables["to_judge"] = listed = hand_out(study, choose_to_judge(standing))
        summary["to_judge"] = {"documents": len(listed), "random": int((listed["probability"] < 1).sum())}
    if curves := [_mean_curve(entry) for entry in evidence.entries if entry.record.kind == "trained"]:
        tables["curves"] = pd.concat(curves)
    return tables


def _describe_run(run: StoredRun, names: dict[str, tuple[str, str]], swept: Sequence[str]) -> dict[str, Any]:
    record = run.record
    copied = ("kind", "status", "error", "id", "meaning", "seconds", "rounds", "settings", "params")
    return {
        "name": names[record.id][0],
        "configuration": names[record.id][1],
        **{key: getattr(record, key) for key in copied},
        "axes": {axis: record.settings.get(axis) for axis in (*AXES, *swept)},
        "metrics": {},
        "importance": dict(sorted(record.importance.items(), key=lambda item: -item[1])[:20]),
        "stopping_metric": record.config.get("eval", {}).get("metric"),
        "scores": run.scores_path.as_posix() if record.status == "ok" else None,
        "mlflow_run_id": None,
    }


def _measure_runs(standing: Standing, runs: dict[str, dict[str, Any]]) -> None:
    evidence, main = standing.evidence, standing.evidence.metric
    views: list[View] = (
        ["plain", "condensed", "true"] if evidence.collection.data.has("truth") else ["plain", "condensed"]
    )
    columns = {}
    for metric in dict.fromkeys(
        [main, Metric("judged", evidence.depth), *map(Metric.parse, evidence.config.eval.metrics)]
    ):
        for view in views[: 1 if metric.is_coverage else None]:
            columns[f"{metric}" + ("" if view == "plain" else f":{view}")] = evidence.table(view, metric).means
    columns[f"{main}:estimated"] = evidence.estimated().means
    returned = np.array([entry.ranking.sizes > 0 for entry in evidence.entries])
    for place, entry in enumerate(evidence.entries):
        run, seeds = (
            runs[entry.record.id],
            evidence.estimated().means[evidence.candidates[entry.candidate] > 0],
        )
        run["metrics"] = {name: values[place] for name, values in columns.items()}
        if entry.record.meaning == "probability":
            run["metrics"]["calibration_error"] = _calibration(evidence, entry)
        run["validation"] = standing.selection[place] if entry.valid is not None else None
        run["seed_spread"] = seeds.std(ddof=1) if len(seeds) > 1 else None
        run["missing_queries"] = evidence.collection.query_ids[evidence.tested & ~returned[place]].tolist()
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


def _query_counts(evidence: Evidence) -> dict[str, Any]:
    collection, tested = evidence.collection, evidence.tested
    left_out = tested & np.isnan(evidence.table().values).all(axis=1)
    has_blanks, sizes = collection.total(collection.unjudged) > 0, np.diff(collection.offsets)
    data = collection.data
    unjudged = data.query_ids[totals(~np.isnan(data.labels), data.offsets) == 0].tolist()
    flat = (
        np.ptp(
            [f.reduceat(collection.grades.values, collection.offsets[:-1]) for f in (np.minimum, np.maximum)],
            axis=0,
        )
        == 0
    )
    return {
        "plain": evidence.table().queries,
        "condensed": evidence.table("condensed").queries,
        "estimated": evidence.estimated().queries,
        "true": evidence.table("true").queries if collection.data.has("truth") else None,
        "left_out": int(left_out.sum()),
        "unresolved": int((tested & has_blanks & (collection.grades.relevant_count == 0)).sum()),
        "order_cannot_matter": int((tested & ~left_out & ((sizes == 1) | (flat & ~has_blanks))).sum()),
        "left_out_ids": collection.query_ids[left_out].tolist() if left_out.sum() <= 20 else None,
        "without_judgments": unjudged,
    }


def _mean_curve(entry: Entry) -> pd.DataFrame:
    """The mean over folds, for the rounds that all of them reached, thinned to about 40 points."""
    by_round = entry.stored.curves().groupby("round")
    curve = by_round[["metric", "loss"]].mean()[by_round.size() == len(entry.record.rounds)].reset_index()
    kept = np.unique(np.linspace(0, len(curve) - 1, 40).round().astype(int))
    return curve.iloc[kept].assign(run=entry.name)[["run", "round", "metric", "loss"]]


def _not_applicable(study: Study, runs: Sequence[StoredRun], axes: Sequence[str]) -> list[str]:
    """The settings that were swept or set, and that some run has no use for."""
    usual, settings = choices_of(Config()), {run.record.id: run.record.settings for run in runs}
    return list(
        dict.fromkeys(
            key
            for request in study.requests
            for key, value in request.choices.items()
            if request.run in settings and (key in axes or value != usual.get(key)) and key != "ranker.patience"
            if settings[request.run].get(key) is None and not (key == "ranker.leaves" and value == "auto")
        )
    )


def _add_earlier_leads(standing: Standing, summary: dict[str, Any]) -> None:
    """Beside the winner's lead under each view, the same lead before the latest judgments."""
    assert standing.winner is not None
    earlier, lead = (summary["before_judgments"] or {}).get("metrics", {}), standing.lead(standing.winner)
    for view, row in (summary["verdict"]["unjudged"] or {}).get("views", {}).items():
        key = summary["metric"] + ("" if view == "plain" else f":{view}")
        values = [earlier.get(entry.record.id, {}).get(key) for entry in standing.evidence.entries]
        row["before"] = np.array(values, dtype=float)[lead != 0] @ lead[lead != 0]


def _with_bounds(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    bounds = [dict(zip(("low", "high"), row.get("interval", ()), strict=False)) for row in rows]
    return pd.DataFrame([row | ends for row, ends in zip(rows, bounds, strict=True)]).drop(
        columns="interval", errors="ignore"
    )


def _run_table(summary: dict[str, Any]) -> pd.DataFrame:
    first, last = ("name", "kind", "status"), ("validation", "seed_spread", "meaning", "seconds", "error")
    return _with_bounds(
        [
            {key: run[key] for key in first}
            | run["axes"]
            | run["metrics"]
            | (run.get("against_baseline") or {})
            | {key: run.get(key) for key in last}
            for run in summary["runs"]
        ]
    )
