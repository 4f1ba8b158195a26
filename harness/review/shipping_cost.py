"""Whether a much smaller model would do."""

from collections.abc import Sequence

from harness.comparison.contest import MIN_UNITS_FOR_EQUIVALENCE, Contest
from harness.records.summary import RunSummary

_MUCH_SMALLER = 0.5  # of the size of the winner's file


def smaller_run(contest: Contest, runs: Sequence[RunSummary]) -> str | None:
    """The smallest of those that are clearly not behind the winner by an amount that matters."""
    if contest.winner is None or contest.evaluator.data.schema.scale.from_model:
        return None
    costs, floor = (
        {run.name: run.cost for run in runs if run.kind == "trained"},
        -contest.evaluator.config.eval.min_effect,
    )
    sizes = {name: cost.bytes for name in contest.challengers if (cost := costs.get(contest.representative(name).name))}
    small = [name for name, size in sizes.items() if size <= _MUCH_SMALLER * sizes.get(contest.winner, 0)]
    as_good = [
        name
        for name in small
        if (lag := contest.against_winner.get(name)) and lag.low > floor and lag.units >= MIN_UNITS_FOR_EQUIVALENCE
    ]
    return contest.representative(min(as_good, key=sizes.__getitem__)).name if as_good else None
