"""When the runs trained. They are logged afterwards, so MLflow's own clock would time the logging."""

import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from harness.records.summary import Summary


class Span(NamedTuple):
    start: float  # seconds since the epoch
    seconds: float


def run_spans(summary: Summary, root: Path) -> dict[str, Span]:
    """By run id. A run ended when its scores were stored; a failed one has none, and counts as the last."""
    ends = {run.id: (root / run.scores).stat().st_mtime for run in summary.runs if run.scores}
    last = max(ends.values(), default=time.time())
    return {run.id: Span(ends.get(run.id, last) - run.seconds, run.seconds) for run in summary.runs}


def sweep_span(spans: Iterable[Span]) -> Span:
    """Runs side by side count once, and the pause before a sweep was resumed does not count."""
    ordered, seconds, reached = sorted(spans), 0.0, -math.inf
    for span in ordered:
        end = max(span.start + span.seconds, reached)
        seconds, reached = seconds + end - max(span.start, reached), end
    return Span(ordered[0].start, seconds)
