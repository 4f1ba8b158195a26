"""What `fail_on` can name: a flag, or a condition on the verdict."""

from collections.abc import Callable, Iterable

from harness.records.summary import Summary, Verdict


def _may_be_worse(verdict: Verdict | None) -> bool:
    if verdict is None or verdict.is_withheld or (low := verdict.interval[0]) is None:
        return True
    is_vetoed = verdict.outcome == "cannot_tell" and low > 0  # the judged documents contradict the interval
    return low < -verdict.min_effect or is_vetoed or verdict.opinion is not None


GATES: dict[str, Callable[[Verdict | None], bool]] = {
    "worse": lambda verdict: verdict is not None and "worse" in (verdict.outcome, verdict.opinion),
    "may_be_worse": _may_be_worse,
    "not_better": lambda verdict: verdict is None or verdict.outcome != "better",
}


def failing(summary: Summary, fail_on: Iterable[str]) -> list[str]:
    raised = {flag.code for flag in summary.flags}
    return [name for name in fail_on if (GATES[name](summary.verdict) if name in GATES else name in raised)]
