"""Every configuration against the baseline, and the choice of the winner."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from harness.arrays import Array
from harness.estimation.assumptions import AS_MODELLED
from harness.estimation.differences import Difference
from harness.estimation.estimator import Estimator
from harness.estimation.lineup import Lineup, RankedRun
from harness.records.comparisons import Outcome
from harness.records.summary import Reason
from harness.review.evaluator import Evaluator
from harness.review.trend import Period, contradicting, latest_periods

MIN_UNITS_FOR_EQUIVALENCE = 20  # fewer queries can all agree by chance


@dataclass(frozen=True, eq=False)
class Contest:
    evaluator: Evaluator
    baseline: str  # a configuration

    @property
    def estimator(self) -> Estimator:
        return self.evaluator.estimator

    @property
    def lineup(self) -> Lineup:
        return self.evaluator.lineup

    @cached_property
    def challengers(self) -> list[str]:
        return [name for name in self.lineup.configurations if name != self.baseline]

    @cached_property
    def against_baseline(self) -> dict[str, Difference]:
        """The intervals hold for all challengers at once, and so for whichever is chosen."""
        found = self.evaluator.compare_together([[(name, self.baseline)] for name in self.challengers])
        return dict(zip(self.challengers, found, strict=True))

    @cached_property
    def selection_scores(self) -> Array:
        """What the winner is chosen by, for each run. A trained run is never chosen on its test scores.

        With unjudged documents it is the mean of the estimate and of its most cautious form, since the model alone
        favours runs that share its errors, and condensed lists cannot see what a run finds outside the pool.
        """
        evaluator, lineup = self.evaluator, self.lineup
        rankings = [run.valid for run in lineup.runs if run.valid is not None]
        if not rankings:
            return evaluator.measured("estimated").means
        assumptions = list(dict.fromkeys([AS_MODELLED, self.estimator.range.cautious]))
        estimates = self.estimator.estimate(rankings, assumptions, lineup.validated)
        scores = np.full(len(lineup.runs), np.nan)
        scores[[run.valid is not None for run in lineup.runs]] = np.mean([each.means for each in estimates], axis=0)
        return scores

    @cached_property
    def ranked_challengers(self) -> list[str]:
        """The best first, by what the winner is chosen by."""
        scores = np.nan_to_num(self.selection_scores, nan=-1e9)
        return sorted(self.challengers, key=lambda name: -self.lineup.mean_of(name, scores))

    @cached_property
    def winner(self) -> str | None:
        eligible = (name for name in self.ranked_challengers if self.lineup.seeds[name][0].record.kind != "baseline")
        return next((name for name in eligible if not self.lineup.leaky_features(name)), None)

    def representative(self, name: str) -> RankedRun:
        """Of a configuration's seeds, the one that validated best."""
        scores = dict(zip(self.lineup.runs, np.nan_to_num(self.selection_scores), strict=True))
        return max(self.lineup.seeds[name], key=scores.__getitem__)

    def outcome(self, name: str) -> tuple[Outcome, Reason | None]:
        """How a configuration stands against the baseline and, for `cannot_tell`, why."""
        difference = self.against_baseline[name]
        outcome = self.read(difference)
        condensed = partial(self.evaluator.compare, name, self.baseline, "condensed")
        if outcome and not self.estimator.contradicts(outcome, self.lineup.seeds[self.baseline][0], condensed):
            return outcome, None
        if self.read(difference, difference.modelled_interval):
            return "cannot_tell", self.estimator.doubt
        return "cannot_tell", "few_queries" if difference.units < MIN_UNITS_FOR_EQUIVALENCE else "noise"

    @property
    def date_role(self) -> str | None:
        """The column of the candidates that dates the queries, unless only the latest are tested anyway."""
        data, split = self.lineup.data, self.lineup.split
        if data.has("time"):
            return "time" if split and not split.by_time else None
        return "date" if data.has("date") else None

    @cached_property
    def periods(self) -> list[Period]:
        """The winner against the baseline, on ever later queries."""
        if self.date_role is None or self.winner is None:
            return []
        lineup, differences = self.lineup, self.against_baseline[self.winner].by_query
        data, collection, weights = lineup.data, lineup.collection, self.estimator.measurements[0].weights
        dates = np.fmax.reduceat(data.column(self.date_role), data.offsets[:-1])[collection.queries]
        units = np.arange(len(dates)) if collection.units is None else collection.units
        return list(latest_periods(differences, dates, units, weights, lineup.config.eval.confidence))

    @cached_property
    def drift(self) -> Period | None:
        """The latest queries, if they contradict the winner's outcome."""
        if not self.periods:
            return None
        return contradicting(self.periods, self.outcome(str(self.winner))[0], self.lineup.config.eval.min_effect)

    @cached_property
    def against_winner(self) -> dict[str, Difference]:
        """The other honest challengers. How the baseline stands is the verdict, and is not asked twice."""
        if (winner := self.winner) is None:
            return {}
        others = [name for name in self.challengers if name != winner and not self.lineup.leaky_features(name)]
        return dict(zip(others, self.evaluator.compare_together([[(name, winner)] for name in others]), strict=True))

    def outcome_against_winner(self, name: str) -> Outcome:
        if name != self.baseline:
            return self.read(self.against_winner[name]) or "cannot_tell"
        outcome = self.outcome(str(self.winner))[0]
        return "worse" if outcome == "better" else "better" if outcome == "worse" else outcome

    @cached_property
    def contenders(self) -> list[str]:
        """Challengers that may lead the winner by an amount that matters, partly for want of judgments."""
        min_effect = self.lineup.config.eval.min_effect
        if not self.estimator.is_modelled:
            return []
        return [
            name
            for name in self.ranked_challengers
            if (lag := self.against_winner.get(name))
            and self.lineup.seeds[name][0].record.kind != "baseline"
            and lag.high > min_effect
            and lag.high - lag.mean - lag.critical * lag.sampling_error > min_effect / 2
        ]

    def discount_gap(self, name: str) -> Array:
        """How much more a configuration counts on each test document than the baseline does."""
        lineup = self.lineup
        ours, theirs = (
            np.mean([lineup.discounts(run.ranking) for run in lineup.seeds[side]], axis=0)
            for side in (name, self.baseline)
        )
        return np.asarray((ours - theirs) * lineup.collection.spread(lineup.tested))

    def choice_gap(self, name: str) -> Array:
        """The same against the winner, in the rankings that it is chosen by."""
        ours, theirs = (
            np.mean([self.lineup.discounts(run.valid or run.ranking) for run in self.lineup.seeds[side]], axis=0)
            for side in (name, str(self.winner))
        )
        return np.asarray(ours - theirs)

    def read(self, difference: Difference, interval: tuple[float, float] | None = None) -> Outcome | None:
        settings, (low, high) = self.lineup.config.eval, interval or difference.interval
        if difference.p_value <= 1 - settings.confidence and (low > 0 or high < 0):
            return "better" if low > 0 else "worse"
        within = -settings.min_effect < low and high < settings.min_effect
        return "equivalent" if within and difference.units >= MIN_UNITS_FOR_EQUIVALENCE else None
