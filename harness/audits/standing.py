"""Every configuration against the baseline, and the choice of the winner."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.arrays import Array
from harness.audits.contrasts import Contrasts, contrast
from harness.audits.evidence import Entry, Evidence

MIN_UNITS_FOR_EQUIVALENCE = 20  # fewer queries can all agree by luck


@dataclass(frozen=True, eq=False)
class Standing:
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
        contenders = [name for name in contenders if not evidence.leaky_features(name)]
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
            return evidence.baseline_chose_the_marks and outcome != "better"
        judged = contrast(evidence, [self.lead(name)], [evidence.table("condensed")])
        margin = evidence.config.eval.min_effect * (outcome == "equivalent")
        return bool(
            (judged.low[0] > margin and outcome != "better") or (judged.high[0] < -margin and outcome != "worse")
        )

    def peers(self) -> list[str]:
        """The configurations that cannot be told from the winner."""
        others = [name for name in self.evidence.candidates if name != self.winner]
        others = [name for name in others if not self.evidence.leaky_features(name) or name == self.evidence.baseline]
        gaps = contrast(self.evidence, [self.lead(name, self.winner) for name in others])
        return [name for name, low, high in zip(others, gaps.low, gaps.high, strict=True) if not (low > 0 or high < 0)]


def attention_gap(standing: Standing, name: str) -> Array:
    """How much more the configuration counts on each document than the baseline does."""
    evidence, lead = standing.evidence, standing.lead(name)
    gaps = sum(lead[place] * evidence.attention(evidence.entries[place].ranking) for place in np.flatnonzero(lead))
    return np.asarray(gaps * evidence.collection.spread(evidence.tested))
