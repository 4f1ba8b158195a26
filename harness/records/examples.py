"""One query, with the baseline's results beside the winner's."""

from harness.records.base import Number, record


@record
class Contribution:
    """What a feature adds to a score, beyond what it adds to the query's average candidate."""

    feature: str
    amount: float


@record
class Result:
    doc: str
    shown: tuple[str, ...]  # its title and the like
    grade: Number  # on the input's own scale; None if it is unjudged
    other_rank: int | None  # under the other run, if that returns it
    moved_by: tuple[Contribution, ...] = ()


@record
class Example:
    query: str
    text: str | None
    difference: Number  # in the deciding figure; None for a query that is not measured
    baseline: str
    winner: str
    baseline_results: tuple[Result, ...]
    winner_results: tuple[Result, ...]
    moved_by: tuple[Contribution, ...] = ()  # what the winner's top has, and the baseline's lacks
    was_trained_on: bool = False
