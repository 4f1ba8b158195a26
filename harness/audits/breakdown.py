"""Where the difference comes from: by axis, by segment and by query."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.audits.contrasts import contrast
from harness.audits.evidence import Evidence
from harness.audits.standing import Standing
from harness.records.study import Request

_MAX_SEGMENTS = 12


def axis_effects(evidence: Evidence, requests: Sequence[Request], axes: Sequence[str]) -> list[dict[str, Any]]:
    """Each value of an axis against its first, averaged over the cells that differ in nothing else."""
    weights = {entry.record.id: evidence.candidates[entry.candidate] for entry in evidence.entries}
    weights = {e.record.id: weights[e.record.id] for e in evidence.entries if not evidence.leaky_features(e.candidate)}
    rows: list[dict[str, Any]] = []
    columns: list[Array] = []
    for axis in (axis for axis in axes if axis != "seed"):
        cells: dict[str, dict[tuple[Any, ...], Array]] = defaultdict(dict)
        for request in (request for request in requests if request.run in weights):
            context = tuple(request.choices.get(other) for other in axes if other not in (axis, "seed"))
            cells[request.choices.get(axis, "default")][context] = weights[str(request.run)]
        reference, *values = cells or [""]
        for value in values:
            gaps = [
                cells[value][context] - base for context, base in cells[reference].items() if context in cells[value]
            ]
            distinct = list({gap.tobytes(): gap for gap in gaps if gap.any()}.values())
            rows.append(
                {"axis": axis, "value": value, "reference": reference, "pairs": len(distinct), "matched": len(gaps)}
            )
            columns += [np.mean(distinct, axis=0)] if distinct else []
    if columns:
        found = contrast(evidence, columns)
        for column, row in enumerate(row for row in rows if row["pairs"]):
            row |= found.describe(column)
    return rows


def segments(standing: Standing) -> list[dict[str, Any]]:
    """The winner's lead in each segment. These intervals are not corrected for being many."""
    evidence, collection = standing.evidence, standing.evidence.collection
    assert standing.winner is not None
    kinds = {"list length": _length_bands(standing.representative(standing.winner).tied.sizes, evidence.tested)}
    if collection.data.has("segment"):
        kinds["segment"] = pd.Series(collection.data.by_query("segment")[collection.queries]).fillna("(none)")
    if evidence.relevance:
        kinds["judgments"] = pd.Series(np.where(collection.grades.relevant_count > 0, "resolved", "unresolved"))
    rows = []
    for kind, names in kinds.items():
        common = names[evidence.tested].value_counts().head(_MAX_SEGMENTS).sort_index().index
        for name in common if len(common) > 1 else ():
            found = contrast(evidence, [standing.lead(standing.winner)], queries=(names == name).to_numpy())
            if queries := int((~np.isnan(found.differences)).sum()):
                rows.append({"by": kind, "segment": str(name), "queries": queries, **found.describe(0)})
    return rows


def by_query(standing: Standing) -> pd.DataFrame:
    """The winner and the baseline on each query, the greatest loss first."""
    evidence = standing.evidence
    assert standing.winner is not None
    values = evidence.estimated().values
    table = pd.DataFrame({"query": evidence.collection.query_ids})
    for column, name in (("winner", standing.winner), ("baseline", evidence.baseline)):
        table[column] = values[:, evidence.candidates[name] > 0].mean(axis=1)
    table["difference"] = table["winner"] - table["baseline"]
    return table.dropna().sort_values(["difference", "query"], ignore_index=True)


def _length_bands(sizes: Array, tested: Array) -> pd.Series:
    edges = np.unique(np.quantile(sizes[tested], [1 / 3, 2 / 3, 1], method="lower"))
    starts = [sizes[tested].min(), *(edges[:-1] + 1)]
    names = [f"{start}" if start == end else f"{start} to {end}" for start, end in zip(starts, edges, strict=True)]
    return pd.Series(
        pd.Categorical.from_codes(np.searchsorted(edges, sizes).clip(max=len(edges) - 1), names, ordered=True)
    )
