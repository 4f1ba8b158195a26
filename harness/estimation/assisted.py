"""The relevance model with model labels among its inputs.

A document that no useful judge has labelled keeps the estimate that it would have had without any. So whether a
document has a label, which may give away who pooled it, is never an input.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logit

from harness.arrays import Array
from harness.estimation.judges import CLEAR, Judge, doubt_left
from harness.estimation.relevance import Assumption, RelevanceModel
from harness.estimation.signals import Signals
from harness.metrics.paired import standard_errors

_SCALE_PRIOR = 5.0  # in log-odds, from a judge's lowest label to its highest
_STEP_PRIOR = 1.0  # of one step, beyond its share of that
_RIDGE = 1.0


@dataclass(frozen=True, eq=False)
class AssistedModel(RelevanceModel):
    """The inherited fields are those of the model without model labels."""

    labelled: RelevanceModel  # of the documents that have one
    doubt: float  # the share of the range of assumptions that still applies to them

    def about(self, documents: Array) -> Self:
        return replace(super().about(documents), labelled=self.labelled.about(documents))

    @property
    def unassisted(self) -> RelevanceModel:
        return RelevanceModel(**{name: getattr(self, name) for name in RelevanceModel.__dataclass_fields__})

    def chances(self) -> Array:
        chances = super().chances()
        chances[np.searchsorted(self.unjudged, self.labelled.unjudged)] = self.labelled.chances()
        return chances

    def draws(self, assumptions: Sequence[Assumption], count: int) -> Iterator[list[Array]]:
        narrowed = [Assumption(each.odds**self.doubt, 1 - (1 - each.trust) * self.doubt) for each in assumptions]
        own = self.labelled.unjudged
        for label_sets, better in zip(
            super().draws(assumptions, count), self.labelled.draws(narrowed, count), strict=True
        ):
            for assumption, labels, theirs in zip(assumptions, label_sets, better, strict=True):
                if assumption.model_labels:
                    labels[own] = theirs[own]
            yield label_sets

    def shift(self, discounts: Array) -> float:
        """The factor by which model labels change the odds of a run's unjudged results; 1 if it could be chance."""
        weights, query = discounts[self.unjudged], self.collection.owner[self.unjudged]
        heights = np.linspace(0, 1, len(self.grades))
        without, with_labels = super().chances() @ heights, self.chances() @ heights
        mean, error = standard_errors(np.bincount(query, weights * (with_labels - without))[:, None])
        if not abs(mean[0]) > CLEAR * error[0]:
            return 1.0
        return float(np.exp(np.diff(logit(np.average([without, with_labels], axis=1, weights=weights)))[0]))


def assist(
    signals: Signals, judges: Sequence[Judge], fit: Callable[..., RelevanceModel], unjudged: Array, judged_later: Array
) -> AssistedModel | None:
    """None if the judges have labelled nothing that is unjudged. `fit` makes a model from signals."""
    if not judges:
        return None
    doubts = doubt_left(judges, signals.rows)
    rows, columns = signals.rows[doubts < 1], signals.columns[doubts < 1]
    if not unjudged[rows].any():
        return None
    doubt = float(doubts[doubts < 1].mean())
    known = np.column_stack((columns / (columns.std(axis=0) + 1e-9), np.ones(len(rows))))
    theirs = [_filled(judge.without_echo(judge.known @ signals.expected)[rows], known) for judge in judges]
    theirs = [np.column_stack((climbed.mean(axis=1), climbed)) for climbed in theirs]
    prior = np.concatenate([[_SCALE_PRIOR, *[_STEP_PRIOR] * (climbed.shape[1] - 1)] for climbed in theirs])
    own = signals._replace(rows=rows, columns=columns)
    model = fit(signals, weights=_undoing_selection(judges[0].weights, judged_later))
    return AssistedModel(**vars(model), labelled=fit(own.joined(np.hstack(theirs), prior, prior)), doubt=doubt)


def _undoing_selection(weights: Array | None, judged_later: Array) -> Array | None:
    """Model labels steer the list to judge, which would mislead a model that does not see them.

    The later judgments together count as many as they are worth (Kish's effective size).
    """
    if weights is None or not judged_later.any():
        return None
    later = weights[judged_later]
    return np.where(judged_later, weights * later.sum() / (later @ later), 1)


def _filled(climbed: Array, known: Array) -> Array:
    """Where only other judges gave a label, this one's is what the signals lead one to expect."""
    given = ~np.isnan(climbed[:, 0])
    ridge = _RIDGE * np.eye(known.shape[1])
    weights = np.linalg.solve(known[given].T @ known[given] + ridge, known[given].T @ climbed[given])
    return np.where(given[:, None], climbed, known @ weights)
