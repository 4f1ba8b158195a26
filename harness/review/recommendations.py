"""What to use on each swept axis: the winner's value, against the runs that differ from the winner in that alone."""

from collections import defaultdict
from collections.abc import Sequence

from harness.comparison.contest import Contest
from harness.records.study import AskedCell
from harness.records.summary import Outcome, Recommendation
from harness.review.effects import cells_by_value
from harness.review.naming import spell


def recommend(
    contest: Contest, winner: str, requests: Sequence[AskedCell], axes: Sequence[str]
) -> tuple[Recommendation, ...]:
    recommendations = []
    for axis in (axis for axis in axes if axis != "seed"):
        cells = cells_by_value(contest.evaluator, requests, axis, axes)
        own = {value: [context for context in cells[value] if cells[value][context] == winner] for value in cells}
        contexts = [context for each in own.values() for context in each]
        others: dict[Outcome, list[str]] = defaultdict(list)
        for value in (value for value in cells if not own[value]):
            if neighbours := [cells[value][context] for context in contexts if context in cells[value]]:
                others[contest.outcome_against_winner(neighbours[0])].append(value)
        values = [value for value in cells if own[value]]
        used = contest.evaluator.seeds[winner][0].record.settings.get(axis)
        if values:
            recommendations.append(
                Recommendation(
                    axis=axis,
                    value=None if len(values) == len(cells) > 1 and used is None else _explicit(values, used),
                    **{outcome: tuple(names) for outcome, names in others.items()},
                )
            )
    return tuple(recommendations)


def _explicit(values: Sequence[str], used: object) -> str:
    """`auto` and the value that it stands for name one run."""
    return spell(used) if spell(used) in values else values[0]
