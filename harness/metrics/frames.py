"""Metrics for a caller's own arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from harness.arrays import Array, as_grades, offsets_of, run_offsets
from harness.config import Conventions
from harness.errors import ConfigError, DataError
from harness.metrics.grades import Grades
from harness.metrics.metric import Metric, measure, tie_priority
from harness.metrics.ranking import rank


def group_queries(queries: Any, size: int) -> tuple[pd.Index, Array, Array | None]:
    """The distinct ids, their offsets and, if a query's rows are scattered, the order that gathers them."""
    ids = queries.array if isinstance(queries, pd.Series | pd.Index) else queries
    if not isinstance(ids, pd.arrays.ArrowExtensionArray):
        ids = np.asarray(ids, dtype=object if isinstance(ids, list) else None)
    if ids.shape != (size,):
        raise DataError(f"queries must hold one id for each of the {size:,} rows, not {ids.shape}.")
    offsets = run_offsets(ids)
    distinct = pd.Index(ids[offsets[:-1]], name="query")
    if distinct.hasnans:
        raise DataError("A query id is missing.")
    if distinct.is_unique:
        return distinct, offsets, None
    codes, distinct = distinct.factorize()
    codes = np.repeat(codes, np.diff(offsets))
    return distinct.rename("query"), offsets_of(np.bincount(codes)), np.argsort(codes, kind="stable")


def evaluate_arrays(
    scores: ArrayLike,
    labels: ArrayLike,
    queries: ArrayLike,
    metrics: Sequence[str],
    conventions: Conventions,
    docs: ArrayLike | None,
) -> pd.DataFrame:
    values, known = np.asarray(scores, dtype=np.float64), as_grades(labels)
    if values.shape != known.shape or (docs is not None and np.shape(docs) != known.shape):
        raise DataError(f"scores, labels and docs must have one value a row; there are {len(known):,} labels.")
    if np.isnan(values).any():
        raise DataError(f"The score of row {np.isnan(values).argmax()} is NaN. Give every row a score.")
    if conventions.ties == "docid" and docs is None:
        raise ConfigError("Ties are to be broken by document id, so pass docs=, or choose another rule with ties=.")
    ids, offsets, order = group_queries(queries, len(known))
    priority = tie_priority(conventions, np.arange(len(known)), lambda: np.asarray(docs))
    if order is not None:
        values, known = values[order], known[order]
        priority = None if priority is None else priority[order]
    ranking, grades = rank(values, offsets), Grades(known, offsets, conventions)
    columns = {name: measure(Metric.parse(name), ranking, grades, priority) for name in metrics}
    return pd.DataFrame(columns, index=ids)
