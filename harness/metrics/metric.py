"""A metric by name, under the tie and empty-query rules."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import Conventions, Gain
from harness.errors import ConfigError, suggest
from harness.metrics.definitions import METRICS
from harness.metrics.grades import Grades
from harness.metrics.ranking import Ranking

_ALIASES = {"ap": "map", "rr": "mrr", "recip_rank": "mrr", "p": "precision", "r": "recall", "hit_rate": "success"}
# A name, parameters as ir_measures writes them, and a cutoff as that, trec_eval or PyTerrier does.
_SPELLING = re.compile(r"([a-z_][a-z_0-9]*?)(?:_cut)?(?:\((.*)\))?(?:[@_.]([1-9]\d{0,8}))?")
_GAINS: dict[str, Gain] = {"log2": "linear", "exp-log2": "exponential"}


class Metric(NamedTuple):
    name: str
    depth: int | None
    relevant: float | None = None  # these three overrule the conventions
    gain: Gain | None = None
    persistence: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Metric":
        if not (match := _SPELLING.fullmatch(re.sub(r"[\s'\"]", "", text).lower())):
            raise ConfigError(f"{text!r} is not a metric. Write it as in ndcg@10, AP or P(rel=2)@10.")
        if (name := _ALIASES.get(match[1], match[1])) not in METRICS:
            raise ConfigError(f"Unknown metric {text!r}. {suggest(name, METRICS)}")
        metric = cls(name, int(match[3]) if match[3] else None)
        for parameter in filter(None, (match[2] or "").split(",")):
            metric = metric._with(*parameter.partition("=")[::2])
        return metric

    def _with(self, key: str, value: str) -> "Metric":
        uses, number = METRICS[self.name].uses, float(value) if re.fullmatch(r"\d+\.?\d*|\.\d+", value) else 0.0
        if key == "rel" and uses == "relevance" and number:
            return self._replace(relevant=number)
        if key == "dcg" and self.name.endswith("dcg") and value in _GAINS:
            return self._replace(gain=_GAINS[value])
        if key == "p" and self.name.startswith("rbp") and 0 < number < 1:
            return self._replace(persistence=number)
        if key == "cutoff" and number and number.is_integer():
            return self._replace(depth=int(number))
        raise ConfigError(
            f"{self.name} takes no {key}={value}. A metric that counts relevant documents takes a rel above 0, NDCG "
            "takes dcg=log2 or dcg=exp-log2, and RBP takes a p between 0 and 1."
        )

    def __str__(self) -> str:
        given = [f"{key}={value:g}" for key, value in (("rel", self.relevant), ("p", self.persistence)) if value]
        given += [f"dcg={name}" for name, gain in _GAINS.items() if gain == self.gain]
        return self.name + f"({','.join(given)})" * bool(given) + f"@{self.depth}" * bool(self.depth)

    def under(self, conventions: Conventions) -> Conventions:
        own = {key: value for key in ("relevant", "gain", "persistence") if (value := getattr(self, key))}
        return replace(conventions, **own) if own else conventions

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
    grades = grades.under(metric.under(grades.conventions))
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
