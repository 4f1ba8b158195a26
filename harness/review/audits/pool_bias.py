"""Whether being judged depends on a ranker, within a query. Across queries, list length alone would predict it."""

from dataclasses import field, replace
from typing import NamedTuple

import numpy as np

from harness.arrays import kept_offsets, owners, places
from harness.estimation.lineup import Lineup
from harness.metrics.definitions import separation
from harness.metrics.metric import Metric, measure
from harness.metrics.paired import interval, paired_test
from harness.metrics.ranking import Ranking, rank
from harness.records.comparisons import Interval, Number, record
from harness.review.audits.finding import Finding, audit, without_a_pool
from harness.review.contest import Contest
from harness.review.evaluator import Evaluator

FALSE_ALARMS = 0.01
MIN_SEPARATION = 0.05  # from an AUC of one half
MIN_COVERAGE_GAP = 0.15
_TYPICAL_GAP = 0.85  # the quantile of the runs' gaps that counts, so that one odd run is left to `low_coverage`
_PENALISED = 0.05  # less coverage than the best-covered run has
_MAX_ROWS, _MIN_QUERIES = 40_000, 50


@record
class Edge:
    """Relevance in the last third of each query's judged documents, in the pooling ranker's order."""

    relevant: float
    interval: Interval


@record
class UniqueLoss:
    """What a contributor would lose had it not helped to make the pool: the penalty on a newcomer (Zobel, 1998)."""

    loses: Number
    interval: Interval


@record
class PoolEvidence:
    predictor: str
    auc: Number = None  # with features
    coverage_gap: Number = None  # with imported runs
    interval: Interval
    p_value: Number
    edge: Edge | None = None
    leave_out_uniques: dict[str, UniqueLoss] = field(default_factory=dict)


class _Suspect(NamedTuple):
    """The ranker that best predicts what is judged."""

    made_the_pool: bool
    message: str
    evidence: PoolEvidence
    ranking: Ranking


@audit
def pool_bias(contest: Contest) -> Finding:
    evaluator, lineup = contest.evaluator, contest.lineup
    if finding := without_a_pool(lineup):
        return finding
    if not lineup.honest_features and len(lineup.distinct_runs) < 2:
        return Finding.not_assessable("One run alone cannot show whether the judgments favour it.")
    suspect = _among_features(lineup) if lineup.honest_features else _among_runs(evaluator)
    edge, message = _edge(lineup, suspect.ranking), suspect.message
    evidence = replace(suspect.evidence, edge=edge, leave_out_uniques=_leave_out_uniques(evaluator))
    if not suspect.made_the_pool:
        return Finding.clear(message, evidence)
    if edge:
        message += f" At the pool's edge, {edge.relevant:.0%} of documents are still relevant."
    coverage = np.nan_to_num(evaluator.measured("plain", Metric("judged", lineup.depth)).means)
    shares = {name: float(lineup.mean_of(name, coverage)) for name in lineup.configurations}
    penalised = [name for name, share in shares.items() if share < max(shares.values()) - _PENALISED]
    action = (
        "Go by the estimate and its interval."
        if evaluator.estimator.is_modelled
        else "A run gets no credit for good documents that nobody marked. Have `to_judge.csv` filled in."
    )
    return Finding("raised", message, evidence, penalised, "high", action)


def _among_features(lineup: Lineup) -> _Suspect:
    collection, data = lineup.collection, lineup.data
    partly_judged = (collection.total(collection.unjudged) > 0) & (collection.total(collection.grades.judged) > 0)
    rows_so_far = np.cumsum(np.diff(collection.offsets) * partly_judged)
    sample = partly_judged & ((rows_so_far <= _MAX_ROWS) | (np.cumsum(partly_judged) <= _MIN_QUERIES))
    kept = collection.spread(sample) & collection.is_candidate
    rows, offsets = collection.source[kept], kept_offsets(kept, collection.offsets)
    judged = collection.grades.judged[kept]

    features = np.nan_to_num(data.take(rows, lineup.honest_features), nan=-np.inf)
    scores = dict(zip(lineup.honest_features, features.T, strict=True))
    if data.incumbent:
        scores = {"the incumbent's score": data.incumbent.scores[rows]} | scores
    aucs = np.column_stack([separation(rank(values, offsets), judged, ~judged) for values in scores.values()])
    test = paired_test(aucs - 0.5, 1 - FALSE_ALARMS, collection.units)
    best = int(np.nan_to_num(np.abs(test.mean)).argmax())
    name, auc, ends = list(scores)[best], 0.5 + test.mean[best], (0.5 + test.low[best], 0.5 + test.high[best])

    is_clear = bool(test.p_value[best] <= FALSE_ALARMS and abs(auc - 0.5) >= MIN_SEPARATION)
    message = (
        f"Within a query, {name} tells judged from unjudged documents with an AUC of {auc:.2f} (chance: 0.50)."
        if is_clear
        else "Within a query, no feature tells judged from unjudged documents."
    )
    ranking = rank(scores[name] * (1 if auc >= 0.5 else -1), offsets)
    evidence = PoolEvidence(predictor=name, auc=auc, interval=ends, p_value=test.p_value[best])
    return _Suspect(is_clear, message, evidence, ranking._replace(rows=np.flatnonzero(kept)[ranking.rows]))


def _among_runs(evaluator: Evaluator) -> _Suspect:
    """Judgments that owe nothing to the runs cover every run's top alike."""
    lineup = evaluator.lineup
    collection, runs = lineup.collection, lineup.distinct_runs
    judged_a_query = np.median(collection.total(collection.grades.judged))
    depth = int(np.clip(judged_a_query, 1, lineup.depth))  # a pool may be shallower than the cutoff
    coverage = evaluator.measure([run.ranking for run in runs], "plain", Metric("judged", depth)).values
    coverage = np.where(np.column_stack([run.ranking.sizes > 0 for run in runs]), coverage, np.nan)
    favoured = int(np.ma.masked_invalid(coverage).mean(axis=0).filled(0).argmax())
    test = paired_test(coverage[:, [favoured]] - coverage, 1 - FALSE_ALARMS, collection.units)
    gaps = np.nan_to_num(test.mean)
    typical = int(np.argsort(gaps)[int(np.ceil(_TYPICAL_GAP * (len(gaps) - 1)))])

    is_clear = bool(test.p_value[typical] <= FALSE_ALARMS and gaps[typical] >= MIN_COVERAGE_GAP)
    message = (
        f"The top {depth} of {runs[favoured].name} is judged {100 * gaps[typical]:.0f} points more "
        f"often than that of {runs[typical].name}."
        if is_clear
        else "The runs' tops are judged about equally often."
    )
    evidence = PoolEvidence(
        predictor=runs[favoured].name,
        coverage_gap=gaps[typical],
        interval=(test.low[typical], test.high[typical]),
        p_value=test.p_value[typical],
    )
    return _Suspect(is_clear, message, evidence, runs[favoured].ranking)


def _edge(lineup: Lineup, ranking: Ranking) -> Edge | None:
    grades = lineup.collection.grades
    judged = ranking.keep(grades.judged[ranking.rows])
    last = judged.keep(places(judged.offsets) >= np.repeat(2 * judged.sizes // 3, judged.sizes))
    relevant = np.bincount(owners(last.offsets), grades.relevant[last.rows], len(last.sizes))
    shares = np.where(last.sizes > 0, relevant / np.maximum(last.sizes, 1), np.nan)
    mean, low, high = interval(shares, lineup.config.eval.confidence, lineup.collection.units)
    return None if np.isnan(mean) else Edge(relevant=mean, interval=(low, high))


def _leave_out_uniques(evaluator: Evaluator) -> dict[str, UniqueLoss]:
    lineup = evaluator.lineup
    collection, settings = lineup.collection, lineup.config.judge
    rankings = {name: lineup.seeds[name][0].ranking for name in settings.contributors if name in lineup.seeds}
    tops = {name: ranking.top(settings.depth or lineup.depth).rows for name, ranking in rankings.items()}
    votes = np.bincount(np.concatenate([np.empty(0, int), *tops.values()]), minlength=len(collection))
    losses = {}
    for name, top in tops.items():
        labels = collection.grades.labels.copy()
        labels[top[votes[top] == 1]] = np.nan
        with_them = evaluator.measure([rankings[name]], "plain", lineup.metric).values[:, 0]
        without = measure(lineup.metric, rankings[name], collection.graded(labels))
        mean, low, high = interval(with_them - np.nan_to_num(without), lineup.config.eval.confidence, collection.units)
        losses[name] = UniqueLoss(loses=mean, interval=(low, high))
    return losses
