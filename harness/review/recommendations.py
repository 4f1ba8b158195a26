"""What to use on each swept axis: its best value, or a cheaper one that is as good."""

from collections.abc import Mapping, Sequence
from typing import get_args

from harness.comparison.evaluator import Evaluator
from harness.records.base import Outcome
from harness.records.settings import Effect, Recommendation
from harness.review.effects import Choice
from harness.review.grid import WITHOUT, Grid


def recommend(
    evaluator: Evaluator, grid: Grid, choices: Mapping[str, Choice], effects: Sequence[Effect]
) -> tuple[Recommendation, ...]:
    recommendations = []
    for axis, (best, within, applies) in choices.items():
        own = [effect for effect in effects if effect.axis == axis]
        by_outcome = {outcome: [each for each in own if each.outcome == outcome] for outcome in get_args(Outcome)}
        used = [evaluator.seeds[name][0].record.settings.get(axis) for name in grid.having({axis: best, **within})]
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
