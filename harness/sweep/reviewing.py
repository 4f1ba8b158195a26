"""Stored runs become the summary."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harness.arrays import totals
from harness.audits import breakdown
from harness.audits.collection import Collection
from harness.audits.evidence import Entry, Evidence
from harness.audits.flags.finding import AUDITS, Finding
from harness.audits.judging import choose_to_judge
from harness.audits.standing import Standing
from harness.audits.verdict import decide
from harness.config import Config, plain
from harness.data.describe import describe
from harness.data.ranking_data import RankingData
from harness.data.splits import split_queries
from harness.errors import ConfigError
from harness.metrics.extremes import best_and_worst, blind_metric
from harness.metrics.ruler import Metric, measure
from harness.records.run import StoredRun, library_versions
from harness.records.study import Study
from harness.records.summary import FORMAT, Review, as_json, view_key
from harness.sweep.judgments import hand_out
from harness.sweep.naming import choices_of, choose_baseline, name_runs, swept_axes
from harness.sweep.run_entries import describe_run, measure_runs
from harness.sweep.tables import mean_curve, run_table, with_bounds

_SEVERITIES = ("high", "medium", "low")


def gather(config: Config, data: RankingData, runs: Sequence[StoredRun], names: dict[str, tuple[str, str]]) -> Evidence:
    """The runs that have scores, on the queries that they can be judged on."""
    tested = validated = totals(~np.isnan(data.labels), data.offsets) > 0
    if data.has_features:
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
    runs = {run.record.id: describe_run(run, names, axes) for run in stored}
    split = split_queries(data, config.split).description if data.has_features else None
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
        _check_orders_matter(standing.evidence)
        measure_runs(standing, runs)
        tables = _audit(standing, study, summary)
    summary = as_json(summary)
    lists = {name: with_bounds(summary[name]) for name in ("effects", "segments") if summary[name]}
    return Review(summary, tables | lists | {"runs": run_table(summary)})


def _check_orders_matter(evidence: Evidence) -> None:
    """Runs that return the same documents differ only in their order."""
    grades = evidence.collection.grades
    values = [
        measure(evidence.metric, ranking, grades)[evidence.tested]
        for entry in evidence.entries
        for ranking in best_and_worst(entry.tied, grades)
    ]
    if len(evidence.entries) > 1 and all(np.allclose(values[0], other, equal_nan=True) for other in values):
        raise blind_metric(evidence.metric)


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
            {"code": code, **vars(found), "runs": [entry.name for name in found.runs for entry in evidence.seeds(name)]}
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
    if curves := [mean_curve(entry) for entry in evidence.entries if entry.record.kind == "trained"]:
        tables["curves"] = pd.concat(curves)
    return tables


def _query_counts(evidence: Evidence) -> dict[str, Any]:
    collection, tested = evidence.collection, evidence.tested
    left_out = tested & np.isnan(evidence.table().values).all(axis=1)
    has_blanks, sizes = collection.total(collection.unjudged) > 0, np.diff(collection.offsets)
    data = collection.data
    unjudged = data.query_ids[totals(~np.isnan(data.labels), data.offsets) == 0].tolist()
    values, starts = collection.grades.values, collection.offsets[:-1]
    flat = np.minimum.reduceat(values, starts) == np.maximum.reduceat(values, starts)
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
        key = view_key(summary["metric"], view)
        values = [earlier.get(entry.record.id, {}).get(key) for entry in standing.evidence.entries]
        row["before"] = np.array(values, dtype=float)[lead != 0] @ lead[lead != 0]
