"""People's grades, completed by the relevance model where some documents have none."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.estimation.assumptions import AS_MODELLED, Assumption, Range, Span, corners, odds_range
from harness.estimation.differences import Measurement
from harness.estimation.estimator import Estimator, Modelled, Score
from harness.estimation.judges import AssistedModel, assist, checked_judges
from harness.estimation.lineup import Lineup
from harness.estimation.marks import Marks
from harness.estimation.relevance import RelevanceModel, fit_relevance
from harness.estimation.signals import Signals, signals_of, with_clicks

_MAX_TURNS = 6  # a query with more sampled documents has them tried in groups of like weight


@dataclass(frozen=True, eq=False, kw_only=True)
class Completed(Modelled):
    model: RelevanceModel
    assisted: AssistedModel | None = None

    @property
    def relevance(self) -> RelevanceModel:
        return self.model

    @property
    def assistance(self) -> AssistedModel | None:
        return self.assisted

    @property
    def is_calibrated(self) -> bool:
        return self.model.calibrated

    @property
    def is_prediction_powered(self) -> bool:
        collection = self.lineup.collection
        return self.is_calibrated and bool(self.assisted or not collection.total(collection.grades.judged).all())

    @cached_property
    def range(self) -> Range:
        """Random judgments replace it with a measurement. Model labels in dispute must also be done without."""
        if self.is_calibrated:
            return Range()
        cautious, every = corners(self.lineup.judged_share)
        if self.lineup.trusted_features:
            spans = list(map(Span, [AS_MODELLED, *every]))
        else:
            spans = [Span(AS_MODELLED, list(map(Assumption, odds_range(self.lineup.judged_share))))]
        if self.assisted and self.assisted.doubt == 1:
            spans += [Span(_unassisted(centre), list(map(_unassisted, ends))) for centre, ends in spans]
        return Range(spans, cautious)

    @cached_property
    def measurements(self) -> list[Measurement]:
        found, lineup = super().measurements, self.lineup
        if not self.is_prediction_powered:
            return found
        score = self.score(lineup.rankings, None)
        return [*found, prediction_powered(found[0], self.model, lineup.chances, lineup.stake, score, self.draw_count)]


def estimator(lineup: Lineup, kind: type[Completed] = Completed) -> Estimator:
    collection, signals = lineup.collection, _signals(lineup)
    judges = checked_judges(lineup, signals)
    if signals is None:
        return (Marks if lineup.has_unjudged else Estimator)(lineup, judges)
    later = lineup.later
    is_later = collection.of_rows(later.is_new, False) if later else np.zeros(len(collection), bool)
    fit = partial(fit_relevance, collection, discounts=[], judged_later=None)
    if later and later.calibrate:
        discounts = [lineup.discounts(run.ranking) for run in lineup.leading_runs(collection.grades.labels)]
        fit = partial(fit, discounts=discounts, judged_later=is_later)
    assisted = assist(lineup, signals, [judge for judge in judges if judge.is_useful], fit, is_later)
    return kind(lineup, judges, model=assisted or fit(signals), assisted=assisted)


def _signals(lineup: Lineup) -> Signals | None:
    """None if there is nothing to estimate, or nothing to learn from."""
    collection = lineup.collection
    if not (lineup.has_unjudged and (collection.grades.labels[collection.is_candidate] > 0).any()):
        return None
    signals = signals_of(lineup, collection.grades.labels)
    if not collection.grades.judged[signals.rows].any():
        return None
    return signals if lineup.debiased_rates is None else with_clicks(signals, lineup.debiased_rates)


def _unassisted(assumption: Assumption) -> Assumption:
    return assumption._replace(model_labels=False)


def prediction_powered(
    estimate: Measurement, model: RelevanceModel, probability: Array, stake: Array, score: Score, count: int
) -> Measurement:
    """The estimate, corrected by its own errors on a random sample (Angelopoulos et al., 2023).

    A document that was judged with `probability` p stands for 1/p - 1 others that were not. Its error is what the
    metric would lose if the model's draw took the place of its grade. The corrections are part of each query's
    value, so the interval over queries covers their noise, and rests on neither the model nor the judges.
    """
    collection = model.collection
    sampled = np.flatnonzero((probability < 1) & (stake > 0))
    if not len(sampled):
        return estimate
    weights = 1 / probability[sampled] - 1
    weights *= stake[collection.unjudged].sum() / (weights @ stake[sampled])  # several rounds stand for the same ones
    query = collection.owner[sampled]
    by_query = pd.Series(weights).groupby(query)
    turn = ((by_query.rank(method="first") - 1) * _MAX_TURNS // by_query.transform("size").clip(_MAX_TURNS)).to_numpy()
    turns = [
        (sampled[turn == number], _mean_by_query(weights[turn == number], query[turn == number], len(estimate.values)))
        for number in np.unique(turn)
    ]
    correction = np.zeros(estimate.values.shape)
    for (guessed,) in model.about(np.union1d(model.unjudged, sampled)).draws([AS_MODELLED], count):
        labels = np.where(collection.grades.judged, collection.grades.labels, guessed)
        values = score(labels)
        for documents, weight in turns:
            blind = labels.copy()
            blind[documents] = np.nan_to_num(guessed[documents])
            correction += weight[:, None] * np.nan_to_num(values - score(blind)) / count
    return Measurement(estimate.values + correction, estimate.weights, np.zeros_like(correction[:1]))


def _mean_by_query(values: Array, query: Array, queries: int) -> Array:
    return np.asarray(np.bincount(query, values, queries) / np.maximum(np.bincount(query, minlength=queries), 1))
