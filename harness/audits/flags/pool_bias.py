"""Whether being judged depends on a ranker, within a query. Across queries, list length alone would predict it."""

from typing import Any

import numpy as np

from harness.arrays import Array, kept_offsets, places
from harness.audits.evidence import Evidence
from harness.audits.flags.finding import EVERY_ROW_JUDGED, Finding, audit, not_assessable
from harness.audits.standing import Standing
from harness.data.incumbent import incumbent_scores
from harness.errors import ConfigError, suggest
from harness.metrics.definitions import separation
from harness.metrics.paired import compare, interval
from harness.metrics.ranking import Ranking, rank
from harness.metrics.ruler import Metric, measure

FALSE_ALARMS = 0.01
MIN_SEPARATION = 0.05  # from an AUC of one half
MIN_COVERAGE_GAP = 0.15
_MAX_ROWS = 40_000


@audit
def pool_bias(standing: Standing) -> Finding:
    evidence = standing.evidence
    if not evidence.has_gaps:
        return not_assessable(EVERY_ROW_JUDGED)
    has_features = bool(evidence.honest_features)
    if not has_features and len(evidence.distinct) < 2:
        return not_assessable("One run alone cannot show whether the judgments favour it.")
    raised, message, details, pooler = _by_features(evidence) if has_features else _by_runs(evidence)
    details |= {"edge": _edge(evidence, pooler), "leave_out_uniques": _leave_out_uniques(evidence)}
    if not raised:
        return Finding("clear", message, details)
    if edge := details["edge"]:
        message += f" At the pool's edge, {edge['relevant']:.0%} of documents are still relevant."
    coverage = np.nan_to_num(evidence.table("plain", Metric("judged", evidence.depth)).means)
    shares = {name: coverage @ weights for name, weights in evidence.candidates.items()}
    penalised = [name for name, share in shares.items() if share < max(shares.values()) - 0.05]
    action = (
        "Go by the estimate and its interval."
        if evidence.relevance
        else "A run gets no credit for good documents that nobody marked. Have `to_judge.csv` filled in."
    )
    return Finding("raised", message, details, penalised, "high", action)


def _by_features(evidence: Evidence) -> tuple[bool, str, dict[str, Any], Ranking]:
    collection, data = evidence.collection, evidence.collection.data
    mixed = (collection.total(collection.unjudged) > 0) & (collection.total(collection.grades.judged) > 0)
    sizes = np.diff(collection.offsets) * mixed
    mixed &= (np.cumsum(sizes) <= _MAX_ROWS) | (np.cumsum(mixed) <= 50)
    kept = collection.spread(mixed) & collection.is_candidate
    rows, offsets, judged = (
        collection.source[kept],
        kept_offsets(kept, collection.offsets),
        collection.grades.judged[kept],
    )
    features = np.nan_to_num(data.take(rows, evidence.honest_features), nan=-np.inf)
    signals = dict(zip(evidence.honest_features, features.T, strict=True))
    if data.has("incumbent"):
        signals = {"the incumbent's score": incumbent_scores(data)[rows]} | signals
    aucs = np.column_stack([separation(rank(values, offsets), judged, ~judged) for values in signals.values()])
    found = compare(aucs - 0.5, 1 - FALSE_ALARMS, collection.groups)
    best = int(np.nan_to_num(np.abs(found.mean)).argmax())
    name, auc = list(signals)[best], 0.5 + found.mean[best]
    raised = found.p_value[best] <= FALSE_ALARMS and abs(auc - 0.5) >= MIN_SEPARATION
    message = f"Within a query, {name} tells judged from unjudged documents with an AUC of {auc:.2f} (chance: 0.50)."
    details = {
        "predictor": name,
        "auc": auc,
        "interval": [0.5 + found.low[best], 0.5 + found.high[best]],
        "p_value": found.p_value[best],
    }
    pooler = rank(signals[name] * (1 if auc >= 0.5 else -1), offsets)
    message = message if raised else "Within a query, no feature tells judged from unjudged documents."
    return bool(raised), message, details, pooler._replace(rows=np.flatnonzero(kept)[pooler.rows])


def _by_runs(evidence: Evidence) -> tuple[bool, str, dict[str, Any], Ranking]:
    """Judgments that owe nothing to the runs cover every run's top alike."""
    entries = [evidence.entries[place] for place in evidence.distinct]
    collection = evidence.collection
    depth = int(
        np.clip(np.median(collection.total(collection.grades.judged)), 1, evidence.depth)
    )  # a pool may be shallower
    coverage = evidence.table("plain", Metric("judged", depth)).values[:, evidence.distinct]
    coverage = np.where(np.column_stack([entry.ranking.sizes > 0 for entry in entries]), coverage, np.nan)
    favoured = int(np.nan_to_num(np.ma.masked_invalid(coverage).mean(axis=0).filled(0)).argmax())
    found = compare(coverage[:, [favoured]] - coverage, 1 - FALSE_ALARMS, evidence.collection.groups)
    gaps = np.nan_to_num(found.mean)
    # Most runs' gaps, so that one odd run among many is left to `low_coverage`.
    typical = int(np.argsort(gaps)[int(np.ceil(0.85 * (len(gaps) - 1)))])
    raised = found.p_value[typical] <= FALSE_ALARMS and gaps[typical] >= MIN_COVERAGE_GAP
    message = (
        f"The top {depth} of {entries[favoured].name} is judged {100 * gaps[typical]:.0f} points more "
        f"often than that of {entries[typical].name}."
    )
    details = {
        "predictor": entries[favoured].name, "coverage_gap": gaps[typical],
        "interval": [found.low[typical], found.high[typical]], "p_value": found.p_value[typical],
    }  # fmt: skip
    return (
        bool(raised),
        message if raised else "The runs' tops are judged about equally often.",
        details,
        entries[favoured].ranking,
    )


def _edge(evidence: Evidence, pooler: Ranking) -> dict[str, Any] | None:
    """Relevance in the last third of each query's judged documents, in the pooling ranker's order."""
    grades = evidence.collection.grades
    judged = pooler.keep(grades.judged[pooler.rows])
    last = judged.keep(places(judged.offsets) >= np.repeat(2 * judged.sizes // 3, judged.sizes))
    found = np.bincount(np.repeat(np.arange(len(last.sizes)), last.sizes), grades.relevant[last.rows], len(last.sizes))
    shares = np.where(last.sizes > 0, found / np.maximum(last.sizes, 1), np.nan)
    mean, low, high = interval(shares, evidence.config.eval.confidence, evidence.collection.groups)
    return None if np.isnan(mean) else {"relevant": mean, "interval": [low, high]}


def _leave_out_uniques(evidence: Evidence) -> dict[str, Any]:
    """What each contributor would lose had it not helped to make the pool: the penalty on a newcomer."""
    collection, named = evidence.collection, evidence.config.judge.contributors
    if not named:
        return {"not_assessable": "The pool's contributors are not known. Name them in judge.contributors."}
    tops: dict[str, Array] = {}
    for name in named:
        if name not in evidence.candidates:
            raise ConfigError(f"judge.contributors: no run is named {name!r}. {suggest(name, evidence.candidates)}")
        tops[name] = evidence.seeds(name)[0].ranking.top(evidence.config.judge.depth or evidence.depth).rows
    votes, losses = np.bincount(np.concatenate(list(tops.values())), minlength=len(collection)), {}
    for name, rows in tops.items():
        labels = collection.grades.labels.copy()
        labels[rows[votes[rows] == 1]] = np.nan
        without = measure(evidence.metric, evidence.seeds(name)[0].ranking, collection.graded(labels))
        drop = evidence.table().values[:, evidence.candidates[name].argmax()] - np.nan_to_num(without)
        mean, low, high = interval(drop, evidence.config.eval.confidence, collection.groups)
        losses[name] = {"loses": mean, "interval": [low, high]}
    return losses
