"""What an audit returns, and the registry of audits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.audits.standing import Standing

EVERY_ROW_JUDGED = "Every row has a label, so the data cannot show what was never judged."
NOTHING_TRAINED = "No run was trained here, so there are no losses or gradients to look at."


@dataclass(frozen=True)
class Finding:
    status: Literal["raised", "clear", "not_assessable"]
    message: str
    evidence: dict[str, Any] = field(default_factory=dict)
    runs: list[str] = field(default_factory=list)  # configurations
    severity: Literal["high", "medium", "low"] = "medium"
    action: str = ""


Audit = Callable[[Standing], Finding]
AUDITS: dict[str, Audit] = {}


def audit(function: Audit) -> Audit:
    """Register an audit; its name is its flag's code."""
    AUDITS[function.__name__] = function
    return function


def not_assessable(why: str) -> Finding:
    return Finding("not_assessable", why)


def severity_for(standing: Standing, runs: list[str]) -> Literal["medium", "low"]:
    """A flag matters more when it touches the two runs that the verdict is about."""
    return "medium" if {standing.winner, standing.evidence.baseline} & set(runs) else "low"
