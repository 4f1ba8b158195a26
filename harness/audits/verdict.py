"""Who wins, and how the winner stands against the baseline."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from harness.arrays import Array
from harness.audits.contrasts import Contrasts, contrast
from harness.audits.evidence import Entry, Evidence
from harness.audits.relevance import MIN_RANDOM_JUDGMENTS, Assumption
from harness.errors import count
from harness.metrics.paired import interval, wins_ties_losses
from harness.metrics.ruler import Metric

MIN_UNITS_FOR_EQUIVALENCE = 20  # fewer queries can all agree by luck
_LOG_ODDS_GRID = np.log(2) * np.array([-4, -2, -1, 0, 1, 2, 4])


@dataclass(frozen=True, eq=False)
class Standing:
    """Every configuration against the baseline, and the winner among them."""

    evidence: Evidence

    @cached_property
    def rivals(self) -> list[str]:
        return [name for name in self.evidence.candidates if name != self.evidence.baseline]

    @cached_property
    def against_baseline(self) -> Contrasts:
        return contrast(self.evidence, [self.lead(name) for name in self.rivals])

    def lead(self, name: str, over: str | None = None) -> Array:
        return np.asarray(self.evidence.candidates[name] - self.evidence.candidates[over or self.evidence.baseline])

    @cached_property
    def selection(self) -> Array:
        """What the winner is chosen by, for each entry. A trained run is never chosen on its test scores.

        With gaps in the judgments it is the mean over the range of assumptions, since the model alone
        favours runs that share its errors, and condensed lists cannot see what a run finds outside the pool.
        """
        evidence = self.evidence
        trained = [place for place, entry in enumerate(evidence.entries) if entry.valid is not None]
        if not trained:
            return evidence.estimated().means
        rankings = [entry.valid for entry in evidence.entries if entry.valid is not None]
        cautious = evidence.assumptions[:2]
        scores = np.full(len(evidence.entries), np.nan)
        scores[trained] = np.mean([evidence.estimate(rankings, a, evidence.validated).means for a in cautious], axis=0)
        return scores

    @cached_property
    def winner(self) -> str | None:
        evidence, scores = self.evidence, np.nan_to_num(self.selection, nan=-1e9)
        contenders = [name for name in self.rivals if evidence.seeds(name)[0].record.kind != "baseline"]
        return max(contenders, key=lambda name: scores @ evidence.candidates[name], default=None)

    def representative(self, candidate: str) -> Entry:
        """Of a configuration's seeds, the one that validated best."""
        places = np.flatnonzero(self.evidence.candidates[candidate])
        return self.evidence.entries[int(places[np.nan_to_num(self.selection[places]).argmax()])]

    @property
    def column(self) -> int:
        assert self.winner is not None
        return self.rivals.index(self.winner)

    def outcome(self, name: str) -> tuple[str, str | None]:
        """How a configuration stands against the baseline and, for `cannot_tell`, why."""
        found, column, settings = self.against_baseline, self.rivals.index(name), self.evidence.config.eval
        paired = found.paired

        def read(low: float, high: float) -> str | None:
            if paired.p_value[column] <= 1 - settings.confidence and (low > 0 or high < 0):
                return "better" if low > 0 else "worse"
            within = -settings.min_effect < low and high < settings.min_effect
            return "equivalent" if within and paired.units >= MIN_UNITS_FOR_EQUIVALENCE else None

        outcome = read(found.low[column], found.high[column])
        if outcome and not self._contradicted(name, outcome):
            return outcome, None
        if read(paired.low[column], paired.high[column]):
            return "cannot_tell", "unjudged"
        return "cannot_tell", "few_queries" if paired.units < MIN_UNITS_FOR_EQUIVALENCE else "noise"

    def _contradicted(self, name: str, outcome: str) -> bool:
        """Whether the judged documents alone clearly say otherwise."""
        evidence = self.evidence
        if not evidence.has_gaps or (evidence.relevance and evidence.relevance.calibrated):
            return False
        if evidence.relevance is None:  # only positives are marked, and the incumbent chose what could be marked
            return evidence.baseline == "incumbent" and outcome != "better"
        judged = contrast(evidence, [self.lead(name)], [evidence.table("condensed")])
        margin = evidence.config.eval.min_effect * (outcome == "equivalent")
        return bool(
            (judged.low[0] > margin and outcome != "better") or (judged.high[0] < -margin and outcome != "worse")
        )

    def peers(self) -> list[str]:
        """The configurations that cannot be told from the winner."""
        others = [name for name in self.evidence.candidates if name != self.winner]
        gaps = contrast(self.evidence, [self.lead(name, self.winner) for name in others])
        return [name for name, low, high in zip(others, gaps.low, gaps.high, strict=True) if not (low > 0 or high < 0)]


def decide(standing: Standing, leaked: bool) -> dict[str, Any] | None:
    """`leaked` withholds the verdict: held-out scores then say nothing about new queries."""
    evidence, found = standing.evidence, standing.against_baseline if standing.winner else None
    if found is None or standing.winner is None:
        return None
    column, settings = standing.column, evidence.config.eval
    paired = found.paired
    outcome, reason = standing.outcome(standing.winner)
    if leaked:
        outcome, reason = "cannot_tell", "leakage"
    queries = int((~np.isnan(found.differences[:, column])).sum())
    needed = queries * (paired.detectable[column] / settings.min_effect) ** 2
    wins, ties, losses = wins_ties_losses(found.differences[:, column])
    return {
        "outcome": outcome,
        "reason": reason,
        "winner": standing.representative(standing.winner).name,
        "baseline": standing.representative(evidence.baseline).name,
        **found.describe(column),
        "view": "estimated" if evidence.relevance else "plain",
        "confidence": settings.confidence,
        "comparisons": len(standing.rivals),
        "queries": queries,
        "wins": wins,
        "ties": ties,
        "losses": losses,
        "min_effect": settings.min_effect,
        "detectable": paired.detectable[column],
        "queries_needed": max(ceil(needed), MIN_UNITS_FOR_EQUIVALENCE) if np.isfinite(needed) else None,
        "caveats": _caveats(standing),
        "indistinguishable": standing.peers(),
        "unjudged": _sensitivity(standing) if evidence.has_gaps else None,
    }


def _caveats(standing: Standing) -> list[str]:
    """Signs that one of the two runs is broken, and that the verdict is about the breakage."""
    evidence, caveats = standing.evidence, []
    assert standing.winner is not None
    pair = [standing.representative(name) for name in (standing.winner, evidence.baseline)]
    answered = evidence.tested & (pair[0].tied.sizes > 0) & (pair[1].tied.sizes > 0)
    for entry in pair:
        if missing := int((evidence.tested & (entry.tied.sizes == 0)).sum()):
            shared = contrast(evidence, [standing.lead(standing.winner)], queries=answered).paired.mean[0]
            rest = f" On the queries that both answer, the difference is {shared:+.3f}." if np.isfinite(shared) else ""
            caveats.append(f"{entry.name} returns nothing for {count(missing, 'query')}, and scores 0 there.{rest}")
        accuracy = evidence.measure([entry.tied], "condensed", Metric("pair_accuracy", None)).values[:, 0]
        mean, _, high = interval(accuracy, evidence.config.eval.confidence)
        if high < 0.45:
            caveats.append(f"{entry.name} puts only {mean:.0%} of judged pairs in order. Are its scores upside down?")
        elif len(entry.tied.ties()) - 1 == np.count_nonzero(entry.tied.sizes) < len(entry.tied.rows):
            caveats.append(f"{entry.name} gives all of a query's documents one score, so it ranks nothing.")
    return caveats


def attention_gap(standing: Standing, name: str) -> Array:
    """How much more the configuration counts on each document than the baseline does."""
    evidence, lead = standing.evidence, standing.lead(name)
    gaps = sum(lead[place] * evidence.attention(evidence.entries[place].ranking) for place in np.flatnonzero(lead))
    return np.asarray(gaps * evidence.collection.spread(evidence.tested))


def _sensitivity(standing: Standing) -> dict[str, Any]:
    """The comparison under each view, its hard bounds, and what it would take to settle it."""
    evidence, collection = standing.evidence, standing.evidence.collection
    assert standing.winner is not None
    lead, gap = standing.lead(standing.winner), attention_gap(standing, standing.winner)
    tables = {
        "plain": evidence.table(),
        "condensed": evidence.table("condensed"),
        "estimated": evidence.estimated(),
    }
    if collection.data.has("truth"):
        tables["true"] = evidence.table("true")
    views = {
        view: contrast(evidence, [lead], [table]).describe(0) | {"queries": table.queries}
        for view, table in tables.items()
    }
    open_gaps, gains = gap[collection.unjudged], collection.grades.gains
    bounds = [gap @ gains + gains.max() * open_gaps[side].sum() for side in (open_gaps < 0, open_gaps > 0)]
    result: dict[str, Any] = {
        "views": views,
        "dcg_bounds": [bound / evidence.tested.sum() for bound in bounds],
        "open_documents": int(np.count_nonzero(open_gaps)),
        "assumptions": [assumption._asdict() for assumption in evidence.assumptions],
        "calibrated": bool(evidence.relevance and evidence.relevance.calibrated),
        "only_positives": evidence.relevance is None,
    }
    return result | (_tipping(standing, lead, gap[evidence.relevance.blank]) if evidence.relevance else {})


def _tipping(standing: Standing, lead: Array, open_gaps: Array) -> dict[str, Any]:
    evidence, found, column = standing.evidence, standing.against_baseline, standing.column
    assert evidence.relevance is not None
    involved = np.flatnonzero(lead)
    rankings = [evidence.entries[place].ranking for place in involved]
    curve = np.array(
        [evidence.estimate(rankings, Assumption(np.exp(x))).means @ lead[involved] for x in _LOG_ODDS_GRID]
    )
    crossings = [
        x0 - y0 * (x1 - x0) / (y1 - y0)
        for x0, x1, y0, y1 in zip(_LOG_ODDS_GRID, _LOG_ODDS_GRID[1:], curve, curve[1:], strict=False)
        if y0 * y1 < 0
    ]
    # n random judgments measure the log-odds to within 1/√(n·p·(1 - p)); the rest is the sample of queries.
    relevant = np.average(1 - evidence.relevance.chances()[:, 0], weights=np.abs(open_gaps) + 1e-12)
    slope = (curve[4] - curve[2]) / np.log(4)
    room = (found.paired.mean[column] / (found.paired.critical + 0.84)) ** 2 - found.sampling_error[column] ** 2
    fewest = MIN_RANDOM_JUDGMENTS / evidence.config.judge.random_share
    enough = max(2 * slope**2 / (relevant * (1 - relevant) * room), 1.2 * fewest) if room > 0 else np.inf
    return {
        "tipping_odds": float(np.exp(min(crossings, key=abs))) if crossings else None,
        "judgments_needed": ceil(min(enough, np.count_nonzero(open_gaps))),
    }
