"""Differences between runs, with intervals that cover the sample of queries and the unjudged documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.arrays import Array
from harness.audits.evidence import Evidence, Table
from harness.metrics.paired import Paired, compare, standard_errors


@dataclass(frozen=True)
class Contrasts:
    differences: Array  # a row a query, under the first table
    paired: Paired  # under the first table; its error includes the uncertainty of the unjudged grades
    low: Array  # over all the tables
    high: Array
    sampling_error: Array

    def describe(self, column: int) -> dict[str, Any]:
        return {
            "difference": self.paired.mean[column],
            "interval": [self.low[column], self.high[column]],
            "p_value": self.paired.p_value[column],
        }


def contrast(
    evidence: Evidence, weights: Sequence[Array], tables: Sequence[Table] | None = None, queries: Array | None = None
) -> Contrasts:
    """Each of `weights` combines runs into one difference. By default, under every assumption in the range."""
    tables = tables or [evidence.estimated(assumption) for assumption in evidence.assumptions]
    matrix, groups = np.column_stack(weights), evidence.collection.groups

    def differences(table: Table) -> Array:
        missing = np.isnan(table.values) @ (matrix != 0)
        chosen = True if queries is None else queries[:, None]
        return np.where(~missing & chosen, np.nan_to_num(table.values) @ matrix, np.nan)

    first = differences(tables[0])
    paired = compare(first, evidence.config.eval.confidence, groups, tables[0].weights)
    means, errors = np.stack([standard_errors(differences(table), groups, table.weights) for table in tables], axis=1)
    errors = np.hypot(errors, [(table.draws @ matrix).std(axis=0) for table in tables])
    low, high = (means - paired.critical * errors).min(axis=0), (means + paired.critical * errors).max(axis=0)
    return Contrasts(first, paired._replace(error=errors[0]), low, high, paired.error)


def pooled(evidence: Evidence, values: Array, names: Sequence[str]) -> Contrasts:
    """The mean over queries of a statistic with a column an entry, for each named configuration."""
    return contrast(evidence, [evidence.candidates[name] for name in names], [Table.known(values)])
