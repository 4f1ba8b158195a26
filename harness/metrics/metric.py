"""A metric by name, under the tie and empty-query rules."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import Conventions
from harness.errors import ConfigError, suggest
from harness.metrics.definitions import METRICS
from harness.metrics.grades import Grades
from harness.metrics.ranking import Ranking

_ALIASES = {"ap": "map", "rr": "mrr", "p": "precision", "r": "recall"}


class Metric(NamedTuple):
    name: str
    depth: int | None

    @classmethod
    def parse(cls, text: str) -> "Metric":
        match = re.fullmatch(r"([a-z_][a-z_0-9]*)(?:@([1-9]\d{0,8}))?", text.strip().lower())
        if not match:
            raise ConfigError(f"{text!r} is not a metric. Write a name and perhaps a cutoff, as in ndcg@10.")
        name = _ALIASES.get(match[1], match[1])
        if name not in METRICS:
            raise ConfigError(f"Unknown metric {text!r}. {suggest(name, METRICS)}")
        return cls(name, int(match[2]) if match[2] else None)

    def __str__(self) -> str:
        return f"{self.name}@{self.depth}" if self.depth else self.name

    @property
    def is_graded(self) -> bool:
        """Whether it tells degrees of relevance apart."""
        return METRICS[self.name].uses in ("gains", "pairs")

    @property
    def looks_at_top_only(self) -> bool:
        return METRICS[self.name].uses != "pairs"

    @property
    def is_coverage(self) -> bool:
        return METRICS[self.name].uses == "coverage"


def tie_priority(conventions: Conventions, input_order: Array, docs: Callable[[], Any]) -> Array | None:
    """Each row's claim to go first under the tie rules that do not look at grades."""
    if conventions.ties == "input":
        return -input_order
    if conventions.ties == "docid":  # the greater id goes first, as in trec_eval
        return np.asarray(pd.factorize(pd.Series(docs()).astype("str"), sort=True)[0])
    return None


def measure(metric: Metric, ranking: Ranking, grades: Grades, priority: Array | None = None) -> Array:
    """The metric for each query; NaN where the query is left out."""
    rule, definition = grades.conventions.ties, METRICS[metric.name]
    if rule in ("best", "worst"):
        priority = np.nan_to_num(grades.labels, nan=-1) * (1 if rule == "best" else -1)
    if priority is not None:
        ranking = ranking.untie(priority)
    values = definition.formula(ranking, grades, metric.depth)
    if metric.is_coverage:
        return values
    if grades.conventions.empty != "skip":
        return np.asarray(np.nan_to_num(values, nan=float(grades.conventions.empty == "one")))
    worth = grades.ideal(metric.depth) if definition.uses == "gains" else grades.relevant_count
    return np.where(worth > 0, values, np.nan)


def condense(ranking: Ranking, grades: Grades) -> Ranking:
    """The ranking without its unjudged documents."""
    return ranking.keep(grades.judged[ranking.rows])


def average(values: Array) -> float | None:
    """The mean over the queries that count, if any do."""
    counted = values[~np.isnan(values)]
    return float(counted.mean()) if len(counted) else None
