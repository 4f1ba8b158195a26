"""Model judges: what their labels add to the other signals, going by the human labels, and whom their errors favour."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logit

from harness.arrays import Array
from harness.estimation.assumptions import Assumption, odds_range
from harness.estimation.lineup import Lineup, RankedRun
from harness.estimation.relevance import RelevanceModel
from harness.estimation.signals import Signals
from harness.metrics.paired import standard_errors

CLEAR = 3.0  # standard errors, beyond which a finding about a judge is not taken for chance
MIN_CORRELATION = 0.3  # a weaker judge explains under a tenth of what is unknown: less than checking it would cost
MIN_FAVOUR = 1 / 6  # of the judge's scale, which is half a grade from 0 to 3
MIN_CHECKED = 20  # labels that people have judged too; fewer say nothing about a judge
_MAX_WEIGHT = 20  # of a randomly drawn judgment in a fit, so that one lucky draw cannot decide it
_MAX_STEPS = 4  # a finer scale, or a score, is followed in as many straight pieces

_SCALE_PRIOR = 5.0  # in log-odds, from a judge's lowest label to its highest
_STEP_PRIOR = 1.0  # of one step, beyond its share of that
_RIDGE = 1.0


@dataclass(frozen=True, eq=False)
class Judge:
    """Each array has a row a document. NaN is a missing label."""

    name: str
    labels: Array
    human: Array
    query: Array
    known: Array  # columns that predict relevance without the judge
    weights: Array | None = None  # how many documents each judged one stands for, if its label bore on its being judged

    @cached_property
    def steps(self) -> Array:
        return steps(self.labels)

    @cached_property
    def checked(self) -> Array:
        """The documents that people have judged too."""
        return np.flatnonzero(~np.isnan(self.labels + self.human))

    @cached_property
    def correlation(self) -> float:
        """With the human labels, within queries, and beyond what was known without it."""
        theirs, ours = self._beyond(self.known[self.checked], self._heights, self.human[self.checked])
        return float(theirs @ ours / (np.linalg.norm(theirs) * np.linalg.norm(ours) + 1e-9))

    @property
    def is_useful(self) -> bool:
        """Any other judge is left out altogether, and so costs nothing."""
        freedom = len(self.checked) - len(np.unique(self.query[self.checked])) - self.known.shape[1]
        return freedom >= MIN_CHECKED and abs(self.correlation) >= max(MIN_CORRELATION, CLEAR / freedom**0.5)

    @property
    def doubt(self) -> float:
        """The share of the unexplained variance that it leaves."""
        return 1 - self.correlation**2

    def favour(self, in_top: Array) -> tuple[float, float]:
        """How much higher it labels a run's top results than others of the same human grade, and the standard error.

        Both are shares of its scale. They are NaN if the run's top holds all or none of each query's judged results.
        """
        errors, chosen = self._beyond(steps(self.human[self.checked]), self._heights, in_top[self.checked] * 1.0)
        if len(self.checked) < MIN_CHECKED or chosen @ chosen < 1:
            return np.nan, np.nan
        query = self.query[self.checked]
        weights = np.bincount(query, chosen**2)
        slopes = np.bincount(query, errors * chosen) / np.where(weights > 0, weights, np.nan)
        (slope,), (error,) = standard_errors(slopes[:, None], weights=weights)
        return float(np.copysign(1, self.correlation) * slope), float(error)

    def favours(self, in_top: Array) -> bool:
        """Whether it is clearly for the run, or clearly against it."""
        slope, error = self.favour(in_top)
        return abs(slope) >= max(MIN_FAVOUR, CLEAR * error)

    def without_echo(self, belief: Array) -> Array:
        """Its steps, less the part that follows `belief` even among documents of one human grade.

        A judge is often taken in by the same results as the rankers are, and that must not count twice.
        """
        own, *climbed = self._beyond(steps(self.human[self.checked]), belief[self.checked], *self.steps[self.checked].T)
        return np.asarray(self.steps - np.outer(belief, climbed @ own / (own @ own + 1e-9)))

    @property
    def _heights(self) -> Array:
        return np.asarray(self.steps[self.checked].sum(axis=1) / max(self.steps.shape[1], 1))

    def _beyond(self, columns: Array, *targets: Array) -> Array:
        """What is left of each target after the query and these columns have explained what they can."""
        query = self.query[self.checked]
        weights = np.ones(len(query)) if self.weights is None else self.weights[self.checked]
        values = np.array([*targets, *columns.T])
        means = (
            np.array([np.bincount(query, each * weights)[query] for each in values])
            / np.bincount(query, weights)[query]
        )
        centred = (values - means) * np.sqrt(weights)
        wanted, basis = centred[: len(targets)], centred[len(targets) :]
        return np.asarray(wanted - np.linalg.lstsq(basis.T, wanted.T, rcond=None)[0].T @ basis)


def steps(labels: Array) -> Array:
    """How far each label has climbed each step of its scale, from 0 to 1. Nothing depends on the scale's units."""
    knots, shares = np.unique(labels[~np.isnan(labels)]), np.linspace(0, 1, _MAX_STEPS + 1)
    if len(knots) > len(shares):
        edges = np.unique(np.nanquantile(labels, shares))
        knots = edges if len(edges) > 2 else np.quantile(knots, shares)
    return np.asarray(((labels[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1))


def doubt_left(judges: Sequence[Judge], documents: Array) -> Array:
    """For each document, that of the best judge that labelled it; 1 if none did."""
    doubts = [np.where(np.isnan(judge.labels[documents]), 1, judge.doubt) for judge in judges]
    return np.asarray(np.min([np.ones(len(documents)), *doubts], axis=0))


@dataclass(frozen=True, eq=False)
class AssistedModel(RelevanceModel):
    """The relevance model with model labels among its inputs. The inherited fields are those of the one without.

    A document that no useful judge has labelled keeps the estimate that it would have had without any. So whether a
    document has a label, which may give away who pooled it, is never an input.
    """

    labelled: RelevanceModel  # of the documents that have one
    doubt: float  # the share of the range of assumptions that still applies to them
    plausible: tuple[float, float]  # factors on their odds, by that range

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

    def is_shifted(self, discounts: Array) -> bool:
        """Whether model labels move a run's unjudged results further than the range of assumptions would."""
        return not min(self.plausible) <= self.shift(discounts) <= max(self.plausible)


def checked_judges(lineup: Lineup, signals: Signals | None) -> list[Judge]:
    """The model judges, if there are people's labels to hold them against."""
    collection, evidence = lineup.collection, lineup.data.evidence
    if not (evidence.grades and evidence.judges.names):
        return []
    weights = (1 / lineup.chances).clip(max=_MAX_WEIGHT)
    known, human = np.zeros((len(collection), 0)), collection.grades.labels
    if signals:
        known, human = np.zeros((len(collection), len(signals.prior))), np.full(len(collection), np.nan)
        known[signals.rows], human[signals.rows] = signals.columns, collection.grades.labels[signals.rows]
    return [
        Judge(name, collection.of_rows(evidence.judges.of(name)), human, collection.owner, known, weights)
        for name in evidence.judges.names
    ]


def is_favoured(lineup: Lineup, run: RankedRun, judge: Judge) -> bool:
    return judge.name in run.record.features or judge.favours(lineup.discounts(run.ranking) > 0)


def assist(
    lineup: Lineup, signals: Signals, judges: Sequence[Judge], fit: Callable[..., RelevanceModel], judged_later: Array
) -> AssistedModel | None:
    """None if the judges have labelled nothing that is unjudged. `fit` makes a model from signals."""
    if not judges:
        return None
    doubts = doubt_left(judges, signals.rows)
    rows, columns = signals.rows[doubts < 1], signals.columns[doubts < 1]
    if not lineup.collection.unjudged[rows].any():
        return None
    doubt = float(doubts[doubts < 1].mean())
    known = np.column_stack((columns / (columns.std(axis=0) + 1e-9), np.ones(len(rows))))
    theirs = [_filled(judge.without_echo(judge.known @ signals.expected)[rows], known) for judge in judges]
    theirs = [np.column_stack((climbed.mean(axis=1), climbed)) for climbed in theirs]
    prior = np.concatenate([[_SCALE_PRIOR, *[_STEP_PRIOR] * (climbed.shape[1] - 1)] for climbed in theirs])
    own = signals._replace(rows=rows, columns=columns)
    model = fit(signals, weights=_undoing_selection(judges[0].weights, judged_later))
    labelled, plausible = fit(own.joined(np.hstack(theirs), prior, prior)), odds_range(lineup.judged_share)
    assisted = AssistedModel(**vars(model), labelled=labelled, doubt=doubt, plausible=plausible)
    is_disputed = any(
        assisted.is_shifted(lineup.discounts(run.ranking)) or any(is_favoured(lineup, run, judge) for judge in judges)
        for run in lineup.distinct_runs
    )
    return replace(assisted, doubt=1.0) if is_disputed else assisted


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
