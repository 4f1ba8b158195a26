"""What an audit returns, and the registry of audits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from harness.estimation.lineup import Lineup
from harness.records.summary import Severity, Status
from harness.review.contest import Contest

EVERY_ROW_JUDGED = "Every row has a label, so the data cannot show what was never judged."
NOTHING_TRAINED = "No run was trained here, so there are no losses or gradients to look at."


@dataclass(frozen=True)
class Finding:
    """`evidence` is a `@record` of the audit's own, or one for each configuration by name."""

    status: Status
    message: str
    evidence: Any = None
    configurations: Sequence[str] = ()  # those concerned
    severity: Severity = "medium"
    action: str = ""
    caution: str = ""  # for the first screen, if it bears on the decision: plain words that name the runs
    is_grave: bool = False  # the caution goes before all others
    voids_verdict: bool = False

    @classmethod
    def clear(cls, message: str, evidence: Any = None) -> Self:
        return cls("clear", message, evidence)

    @classmethod
    def not_assessable(cls, why: str, evidence: Any = None) -> Self:
        return cls("not_assessable", why, evidence)

    @classmethod
    def about(
        cls,
        contest: Contest,
        flagged: Sequence[str],
        message: str,
        evidence: Any,
        action: str,
        caution: Callable[[str], str] | None = None,
    ) -> Self:
        """Raised if any configuration is flagged. It matters more, and earns its caution, if one is in the verdict."""
        if not flagged:
            return cls.clear(message, evidence)
        concerned = [name for name in (contest.winner, contest.baseline) if name and name in flagged]
        words = caution(concerned[0]) if caution and concerned and contest.winner else ""
        return cls("raised", message, evidence, flagged, "medium" if concerned else "low", action, words)


def without_a_pool(lineup: Lineup) -> Finding | None:
    """The finding of an audit of what gets judged, where the evidence cannot show that."""
    why = lineup.data.evidence.kind.has_no_pool or EVERY_ROW_JUDGED * (not lineup.has_unjudged)
    return Finding.not_assessable(why) if why else None


Audit = Callable[[Contest], Finding]
AUDITS: dict[str, Audit] = {}


def audit(function: Audit) -> Audit:
    """Register an audit. Its name is its flag's code in the report, in MLflow and for `fail_on`."""
    AUDITS[function.__name__] = function
    return function
