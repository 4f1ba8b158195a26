"""Data, scored runs and settings become the summary. Nothing here touches a disk."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd

from harness.config import Config
from harness.data.dataset import Dataset
from harness.data.rounds import Rounds
from harness.data.splits import split_queries
from harness.estimation.estimator import estimator_for
from harness.estimation.lineup import Lineup
from harness.estimation.to_judge import choose_to_judge
from harness.metrics.metric import Metric
from harness.objectives.loss import Loss
from harness.records.run import Run, library_versions
from harness.records.study import History
from harness.records.summary import (
    AuditResult,
    Cells,
    Flag,
    QueryDifference,
    Severity,
    SkippedCell,
    Summary,
    Tables,
    ToJudge,
)  # fmt: skip
from harness.review.advice import axis_effects, choose_values, recommend, values_of_the_winner
from harness.review.audits.finding import AUDITS, Finding
from harness.review.checks import check_measurable, check_settings
from harness.review.contest import Contest
from harness.review.decision import cautions, decide, headline
from harness.review.evaluator import Evaluator
from harness.review.facts import count_queries, describe_data
from harness.review.fidelity import loss_fidelity
from harness.review.grid import Grid, find_interactions, two_axes
from harness.review.names import check_contributors, choose_baseline, name_runs, not_applicable, swept_axes
from harness.review.queries import by_query, examples, segments
from harness.review.runs import average_seeds, describe_run, mean_curves, measure_runs, smaller_run
from harness.review.verdict import reach_verdict

_WORST_QUERIES = 5
_RUNNERS_UP, _CONTENDERS = 5, 20


def review(
    data: Dataset,
    runs: Sequence[Run],
    config: Config,
    rounds: Rounds | None = None,
    history: History | None = None,
    own_losses: Mapping[str, type[Loss]] | None = None,
) -> Summary:
    """`rounds` has the judgments added since the data was read. Failed runs are listed, and the rest compared.

    `own_losses` are the user's that the runs name as their target, already imported.
    """
    check_settings(config)
    history, fingerprint, data = (
        history or History(),
        data.fingerprint,
        rounds.applied_to(data) if rounds is not None else data,
    )
    data = replace(data, schema=replace(data.schema, cautions=(*history.cautions, *data.schema.cautions)))
    records, axes = [run.record for run in runs], swept_axes(history.requests)
    names, contest = name_runs(records, axes), hold_contest(data, runs, config, axes)
    del runs  # their rankings have taken their place, and deep runs are large
    split = contest.lineup.split if contest else split_queries(data, config.split) if data.has_features else None
    summary = Summary(
        name=history.name,
        headline="",
        metric=str(Metric.parse(config.eval.metric)),
        runs=tuple(describe_run(record, names[record.id], axes) for record in records),
        swept=tuple(axes),
        not_applicable=not_applicable(history.requests, records, axes),
        conventions=config.eval.conventions,
        data=describe_data(
            data,
            "a DataFrame" if history.from_frame else config.data.path,
            fingerprint,
            split.description if split else None,
        ),
        cells=Cells(
            asked=len(history.requests),
            distinct=len({request.run for request in history.requests} - {None}),
            skipped=tuple(SkippedCell(cell=r.label, reason=r.skipped) for r in history.requests if r.skipped),
        ),
        commands=tuple(history.commands),
        versions=records[0].versions if records else library_versions(),
        before_judgments=history.before_judgments,
    )
    findings = {code: audit(contest) for code, audit in AUDITS.items()} if contest else {}
    if contest:
        summary = _with_settings(_with_findings(summary, contest, findings, history), contest, history)
        summary = replace(summary, fidelity=loss_fidelity(contest, own_losses or {}))
    return replace(summary, decision=decide(summary), cautions=cautions(summary, findings), headline=headline(summary))


def hold_contest(data: Dataset, runs: Sequence[Run], config: Config, axes: Sequence[str] = ()) -> Contest | None:
    """Among the runs that have scores, if any has. A baseline whose training failed gives way to the usual one."""
    names = name_runs([run.record for run in runs], axes)
    check_contributors(config.judge.contributors, names)
    if not (scored := {names[run.record.id]: run for run in runs if run.record.status == "ok"}):
        return None
    failed = {label for name in names.values() for label in name} - {label for name in scored for label in name}
    baseline = choose_baseline(None if config.baseline in failed else config.baseline, list(scored))
    evaluator = Evaluator(estimator_for(Lineup.of(data, scored, config)))
    check_measurable(evaluator)
    return Contest(evaluator, baseline)


def _with_findings(summary: Summary, contest: Contest, findings: Mapping[str, Finding], history: History) -> Summary:
    lineup = contest.lineup
    evaluator, winner = contest.evaluator, contest.winner
    voided = any(finding.voids_verdict for finding in findings.values())
    verdict = reach_verdict(contest, voided, history.before_judgments)
    runs = measure_runs(contest, summary.runs)
    each_query = by_query(contest, winner) if winner else None
    worst = (
        [] if each_query is None else each_query[each_query["difference"] < 0].head(_WORST_QUERIES).to_dict("records")
    )
    is_open = evaluator.estimator.is_modelled or lineup.has_unjudged or lineup.data.evidence.kind.is_opinion
    listed = list_to_judge(contest) if is_open else None
    return replace(
        summary,
        depth=lineup.depth,
        queries=evaluator.measured().queries,
        verdict=verdict,
        flags=_flags(lineup, findings),
        runs=runs,
        baseline=contest.representative(contest.baseline).name,
        audits={
            code: AuditResult(status=found.status, message=found.message, evidence=found.evidence or {})
            for code, found in findings.items()
        },
        segments=segments(contest, winner) if winner else (),
        worst_queries=tuple(QueryDifference(**row) for row in worst),
        query_counts=count_queries(evaluator),
        to_judge=None if listed is None else ToJudge(documents=len(listed), random=(listed["probability"] < 1).sum()),
        smaller_run=smaller_run(contest, runs) if verdict and not verdict.is_withheld else None,
        configurations=average_seeds(runs),
        only_positives=lineup.has_unjudged and not contest.estimator.is_modelled,
        tables=Tables(
            by_query=each_query,
            curves=mean_curves(lineup.runs),
            to_judge=listed,
            examples=examples(contest, winner, each_query) if winner else (),
        ),
    )


def _with_settings(summary: Summary, contest: Contest, history: History) -> Summary:
    evaluator, grid = contest.evaluator, Grid(contest.lineup, history.requests, summary.swept)
    if not (grid.axes and grid.cells):
        return summary
    start = values_of_the_winner(contest, grid)
    interactions = find_interactions(evaluator, grid, start)
    choices = choose_values(contest, grid, start, interactions)
    effects, stands = axis_effects(contest, grid, choices), summary.verdict and not summary.verdict.is_withheld
    return replace(
        summary,
        effects=effects,
        interactions=interactions,
        recommendations=recommend(contest.lineup, grid, choices, effects) if stands else (),
        tables=replace(summary.tables, grid=two_axes(evaluator, grid, interactions, effects)),
    )


def _flags(lineup: Lineup, findings: Mapping[str, Finding]) -> tuple[Flag, ...]:
    """The raised findings, the most severe first."""
    flags = [
        Flag(
            code=code,
            status=found.status,
            message=found.message,
            evidence=found.evidence or {},
            runs=tuple(run.name for name in found.configurations for run in lineup.seeds[name]),
            severity=found.severity,
            action=found.action,
        )
        for code, found in findings.items()
        if found.status == "raised"
    ]
    return tuple(sorted(flags, key=lambda flag: get_args(Severity).index(flag.severity)))


def list_to_judge(contest: Contest) -> pd.DataFrame:
    """What is at stake in a document is how differently the winner, and less so the runners-up, rank it.

    While the choice of the winner is open, so is how the contenders differ on the queries that choose it.
    """
    lineup = contest.lineup
    queries = lineup.tested
    if contest.winner:
        leaders = contest.ranked_challengers[: _RUNNERS_UP + 1]
        others = np.mean([contest.discount_gap(name) ** 2 for name in leaders], axis=0)
        stake = np.sqrt(contest.discount_gap(contest.winner) ** 2 + others)
        if contest.contenders:
            gaps = [contest.choice_gap(name) ** 2 for name in contest.contenders[:_CONTENDERS]]
            stake = np.hypot(stake, np.sqrt(np.mean(gaps, axis=0)))
            queries = queries | (lineup.collection.total(np.sum(gaps, axis=0)) > 0)
    else:
        stake = lineup.discounts(lineup.runs[0].ranking)
    return choose_to_judge(contest.estimator, stake, queries)
