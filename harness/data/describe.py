"""What was understood of the data, for `check` and for the summary."""

from typing import Any

import numpy as np

from harness.arrays import totals
from harness.data.ranking_data import RankingData

_MAX_GRADES = 12


def describe(data: RankingData, source: str | None) -> dict[str, Any]:
    sizes, judged = np.diff(data.offsets), ~np.isnan(data.labels)
    scale = data.schema.scale
    grades, counts = np.unique(data.labels[judged] + scale.worst, return_counts=True)
    empty, complete = totals(data.labels > 0, data.offsets) == 0, totals(judged, data.offsets) == sizes
    return {
        "source": source,
        "rows": len(data),
        "queries": len(sizes),
        "features": len(data.feature_names),
        "incumbent": data.schema.incumbent,
        "list_length": {"min": int(sizes.min()), "median": float(np.median(sizes)), "max": int(sizes.max())},
        "judged_share": float(judged.mean()),
        "grades": {f"{grade:g}": int(n) for grade, n in zip(grades, counts, strict=True)}
        if len(grades) <= _MAX_GRADES
        else None,
        "label_range": [float(grades[0]), float(grades[-1])] if len(grades) else None,
        "scale": [scale.worst, scale.best],
        "left_out": data.schema.left_out,
        "empty_queries": int((empty & complete).sum()),
        "unresolved_queries": int((empty & ~complete).sum()),
        "notes": list(data.schema.notes),
    }
