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
    clicks: tuple[int, int] | None = None  # and impressions, where they stand in for a grade
    other_rank: int | None  # under the other run, if that returns it
    moved_by: tuple[Contribution, ...] = ()

    @property
    def is_known(self) -> bool:
        return bool(self.clicks[1]) if self.clicks else self.grade is not None

    @property
    def evidence(self) -> str:
        if self.clicks:
            return f"{self.clicks[0]:,} of {self.clicks[1]:,}" if self.is_known else "not shown"
        return f"{self.grade:g}" if self.is_known else "unjudged"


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

    @property
    def evidence_heading(self) -> str:
        return "Clicks" if any(result.clicks for result in (*self.baseline_results, *self.winner_results)) else "Grade"
