"""What each value of an axis is worth against the axis's best, and which to use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple, get_args

import numpy as np

from harness.estimation.differences import Difference
from harness.estimation.lineup import Lineup
from harness.records.comparisons import Effect, Interaction, Need, Outcome, Recommendation
from harness.records.study import spell
from harness.review.contest import Contest
from harness.review.evaluator import Evaluator, Pair
from harness.review.grid import UNSET, WITHOUT, Grid, Values, distinct
from harness.review.training_noise import draws_at_random, luck_by_run, seed_variance
from harness.review.verdict import more_units

_PASSES = 3  # over the axes, as the best value of one can move with that of another
_LEAST_MORE_SEEDS, _MAX_SEEDS = 2, 20
_MOSTLY = 2 / 3
_UNSEEN_LUCK = 0.5  # of the variance, taken to be due to the draws until there are seeds to show it


class Choice(NamedTuple):
    best: str
    within: Values  # the best values of the axes that this one depends on
    applies: bool  # to a run with the best values of all the others


def values_of_the_winner(contest: Contest, grid: Grid) -> Values:
    """Where it has no use for an axis, the value is that of the best run that has."""

    def explicit(name: str) -> Values:
        """`auto` and the value that it stands for name one run, and the latter says more."""
        used = contest.lineup.seeds[name][0].record.settings
        return min(grid.values_of(name), key=lambda cell: [(v != spell(used.get(axis)), v) for axis, v in cell.items()])

    names = [name for name in (*contest.ranked_challengers, contest.baseline) if name in grid.cells.values()]
    cells = list(map(explicit, names))
    values = dict(cells[0])
    for axis in (axis for axis in grid.axes if not grid.applies(axis, values)):
        value = next((cell for cell in cells if grid.applies(axis, cell)), values)[axis]
        values[axis] = value if grid.at(values | {axis: value}) else values[axis]
    return values


def choose_values(
    contest: Contest, grid: Grid, start: Values, interactions: Sequence[Interaction]
) -> dict[str, Choice]:
    """The best value of each axis, by what the winner is chosen by.

    The winner's own value gives way only to a lead of some size. An ablation is always held against all features.
    """
    by_run = np.nan_to_num(contest.selection_scores)
    scores = {name: float(contest.lineup.mean_of(name, by_run)) for name in grid.cells.values()}
    best = dict(start) | ({WITHOUT: UNSET[WITHOUT]} if UNSET[WITHOUT] in grid.values(WITHOUT) else {})

    def depends(axis: str) -> Values:
        return {
            other: best[other] for each in interactions if axis in each.axes for other in each.axes if other != axis
        }

    def within(axis: str) -> Values:
        """Without the axes that make no difference, given the rest."""
        found = dict(depends(axis))
        for other in list(found):
            rest = {key: value for key, value in found.items() if key != other}
            found = rest if set(grid.having(rest)) == set(grid.having(found)) else found
        return found

    def lead(axis: str, value: str) -> float:
        pairs = distinct(grid.matches(axis, value, best[axis], within(axis)))
        return float(np.mean([scores[a] - scores[b] for a, b in pairs])) if pairs else 0.0

    for axis in [axis for axis in grid.axes if axis != WITHOUT] * _PASSES:
        leads = {value: lead(axis, value) for value in sorted(grid.values(axis), key=lambda v: (v == "auto", v))}
        if max(leads.values()) > contest.lineup.config.eval.min_effect / 2:
            best[axis] = max(leads, key=leads.__getitem__)
    return {axis: Choice(best[axis], within(axis), grid.applies(axis, best)) for axis in grid.axes}


def axis_effects(contest: Contest, grid: Grid, choices: Mapping[str, Choice]) -> tuple[Effect, ...]:
    """Each is averaged over the cells that differ in nothing else. The intervals hold for all of them at once."""
    evaluator, effects = contest.evaluator, list[tuple[Effect, list[Pair]]]()
    for axis, (best, within, _) in choices.items():
        for value in (value for value in grid.values(axis) if value != best):
            pairs = distinct(matches := grid.matches(axis, value, best, within))
            effect = Effect(
                axis=axis, value=value, reference=best, pairs=len(pairs), matched=len(matches), at=dict(within)
            )
            effects.append((effect, pairs))
    found = iter(evaluator.compare_settings([pairs for _, pairs in effects if pairs]))
    return tuple(_measured(contest, effect, pairs, next(found)) if pairs else effect for effect, pairs in effects)


def _measured(contest: Contest, effect: Effect, pairs: Sequence[Pair], difference: Difference) -> Effect:
    outcome = contest.read(difference)
    seconds, reference_seconds = (
        np.median([run.record.own_seconds or run.record.seconds for name in side for run in contest.lineup.seeds[name]])
        for side in zip(*pairs, strict=True)
    )
    if contest.lineup.data.evidence.kind.is_opinion:
        outcome = None
    need, more = (None, None) if outcome else _what_it_would_take(contest, pairs, difference)
    return replace(
        effect,
        **difference.as_comparison(),
        outcome=outcome or "cannot_tell",
        seconds=seconds,
        reference_seconds=reference_seconds,
        needs=need,
        more=more,
    )


def _what_it_would_take(contest: Contest, pairs: Sequence[Pair], difference: Difference) -> tuple[Need, int | None]:
    """Whichever addresses the largest source of doubt."""
    evaluator, noise = contest.evaluator, 2 * difference.critical * difference.sampling_error
    if contest.lineup.data.evidence.kind.is_opinion or (
        evaluator.estimator.is_modelled and difference.high - difference.low > 1.5 * noise
    ):
        return "judgments", None
    if (seeds := _more_seeds(evaluator, pairs, difference)) is not None:
        return "seeds", seeds
    return "queries", more_units(difference, contest.lineup.config.eval.min_effect)


def _more_seeds(evaluator: Evaluator, pairs: Sequence[Pair], difference: Difference) -> int | None:
    """How many would settle it or, if the doubt is mostly the luck of the draws, would be a start."""
    lineup = evaluator.lineup
    seeds, measurement = (
        min(len(lineup.seeds[name]) for pair in pairs for name in pair),
        evaluator.measured("estimated"),
    )
    squares, seen = evaluator.contrast(pairs) ** 2, seed_variance(lineup, measurement)
    luck = squares @ (luck_by_run(lineup, measurement) + seen.on_these_queries - seen.on_any_queries)
    if seeds == 1 and any(draws_at_random(lineup.seeds[name][0].record) for pair in pairs for name in pair):
        luck = max(luck, _UNSEEN_LUCK * difference.error**2)
    size = max(abs(difference.mean), lineup.config.eval.min_effect)
    room = (difference.error * size / (difference.detectable or np.inf)) ** 2 - (difference.error**2 - luck)
    if luck > 0 and seeds * luck < _MAX_SEEDS * room:
        return max(ceil(seeds * luck / room) - seeds, _LEAST_MORE_SEEDS)
    return max(seeds, _LEAST_MORE_SEEDS) if luck > _MOSTLY * difference.error**2 else None


def recommend(
    lineup: Lineup, grid: Grid, choices: Mapping[str, Choice], effects: Sequence[Effect]
) -> tuple[Recommendation, ...]:
    recommendations = []
    for axis, (best, within, applies) in choices.items():
        own = [effect for effect in effects if effect.axis == axis]
        by_outcome = {outcome: [each for each in own if each.outcome == outcome] for outcome in get_args(Outcome)}
        used = [lineup.seeds[name][0].record.settings.get(axis) for name in grid.having({axis: best, **within})]
        is_moot = any(each.matched for each in own) and not any(each.pairs for each in own) and not any(used)
        recommendations.append(
            Recommendation(
                axis=axis,
                value=None if is_moot else _to_use(axis, by_outcome) or best,
                best=best,
                at=dict(within),
                applies=applies or is_moot or not any(each.pairs for each in own),
                **{outcome: tuple(each.value for each in found) for outcome, found in by_outcome.items()},
            )
        )
    return tuple(recommendations)


def _to_use(axis: str, by_outcome: Mapping[Outcome, list[Effect]]) -> str | None:
    if by_outcome["better"]:
        return max(by_outcome["better"], key=lambda each: each.difference or 0).value
    cheaper = [each for each in by_outcome["equivalent"] if (each.time_ratio or 1) < 1 and axis != WITHOUT]
    return min(cheaper, key=lambda each: each.time_ratio or 1).value if cheaper else None
