"""Whether the latest queries contradict the verdict, where the data has dates and is not split by them."""

from datetime import UTC, datetime

from harness.errors import count, quoted
from harness.records.comparisons import Number, record
from harness.review.audits.finding import Finding, audit
from harness.review.contest import Contest

_SECONDS = (1e8, 1e10)  # since 1970; other numbers only put the queries in order


@record
class Drift:
    column: str
    since: Number
    queries: int
    difference: Number
    earlier: Number


@audit
def drift(contest: Contest) -> Finding:
    data, role, winner = contest.lineup.data, contest.date_role, contest.winner
    if role is None:
        return Finding.not_assessable("The queries have no dates, or the latest ones are the test already.")
    if winner is None or not contest.periods:
        return Finding.not_assessable("Too few queries of different dates were compared.")
    column = next((name for name, its_role in data.schema.roles.items() if its_role == role), role)
    if (period := contest.drift) is None:
        return Finding.clear(f"The latest queries by {quoted(column)} do not contradict the verdict.")
    is_date = _SECONDS[0] < period.since < _SECONDS[1]
    since = f", from {datetime.fromtimestamp(period.since, UTC):%Y-%m-%d} on" if is_date else ""
    message = (
        f"On the latest {count(period.queries, 'query')} by {quoted(column)}{since}, {quoted(winner)} differs from "
        f"{quoted(contest.baseline)} by {period.difference:+.3f}, against {period.earlier:+.3f} before."
    )
    keys = f"`data.columns.time={column}`" + " and `split.folds=1`" * data.has("fold")
    action = f"Set {keys} to test on the latest queries."
    evidence = Drift(
        column=column, since=period.since, queries=period.queries, difference=period.difference, earlier=period.earlier
    )
    return Finding("raised", message, evidence, [winner], "high", action, f"{message} {action}", is_grave=True)
