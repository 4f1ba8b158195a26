"""Whether a run has learned who gets judged rather than what is relevant."""

from typing import Any

import numpy as np

from harness.arrays import Array
from harness.audits.contrasts import pooled
from harness.audits.flags.finding import EVERY_ROW_JUDGED, Finding, audit, not_assessable, severity_for
from harness.audits.standing import Standing
from harness.errors import count
from harness.metrics.definitions import separation
from harness.metrics.paired import standard_errors
from harness.metrics.ranking import Ranking, rank

MIN_ODDS_RATIO = 2.0


@audit
def imitation(standing: Standing) -> Finding:
    """Judged-irrelevant documents came from the pool's top, so any good ranker likes them somewhat.

    The yardstick is therefore the relevance model, which learns from judged documents alone.
    """
    evidence, collection = standing.evidence, standing.evidence.collection
    if not evidence.has_gaps:
        return not_assessable(EVERY_ROW_JUDGED)
    names = [name for name in evidence.candidates if evidence.seeds(name)[0].record.kind != "baseline"]
    names = [name for name in names if name not in evidence.config.judge.contributors]
    if evidence.relevance is None or not names:
        return not_assessable("It needs a candidate, and documents that were judged irrelevant.")
    rejected, opinion = collection.grades.labels == 0, evidence.relevance.opinion

    def preference(ranking: Ranking) -> tuple[Array, Array]:
        neutral = rank(opinion[ranking.rows], ranking.offsets)
        neutral = neutral._replace(rows=ranking.rows[neutral.rows])
        return separation(ranking, rejected, collection.unjudged), separation(neutral, rejected, collection.unjudged)

    own, neutral = np.stack([preference(entry.tied) for entry in evidence.entries], axis=2)
    excess, aucs = pooled(evidence, own - neutral, names), np.nan_to_num(standard_errors(own)[0])
    production = "incumbent" if collection.data.has("incumbent") else evidence.baseline
    base = evidence.attention(evidence.seeds(production)[0].tied) > 0
    details = {
        name: {
            "auc": aucs @ evidence.candidates[name],
            "excess": excess.paired.mean[column],
            "interval": [excess.low[column], excess.high[column]],
            "top_shared_with_incumbent": base[evidence.seeds(name)[0].tied.top(evidence.depth).rows].mean(),
        }
        for column, name in enumerate(names)
    }
    flagged = [name for name, found in details.items() if found["interval"][0] > 0 and _is_undue(found)]
    if not flagged:
        return Finding("clear", "No run favours judged-irrelevant over unjudged documents unduly.", details)
    worst = details[max(flagged, key=lambda name: details[name]["excess"])]
    message = (
        f"In {count(len(flagged), 'run')}, a document judged irrelevant outranks an unjudged one up to "
        f"{worst['auc']:.0%} of the time; by relevance alone it would {worst['auc'] - worst['excess']:.0%} of the time."
    )
    action = "Do not train on unjudged rows as plain negatives; compare with the other values of `unjudged`."
    return Finding("raised", message, details, flagged, severity_for(standing, flagged), action)


def _is_undue(found: dict[str, Any]) -> bool:
    own, neutral = found["auc"], found["auc"] - found["excess"]
    return bool(own > 0.6 and found["excess"] > 0.03 and own * (1 - neutral) >= MIN_ODDS_RATIO * neutral * (1 - own))
