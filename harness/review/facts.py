"""What was understood of the data, and which queries count."""

import numpy as np

from harness.arrays import totals
from harness.data.dataset import Dataset
from harness.records.summary import DataFacts, ListLength, QueryCounts
from harness.review.evaluator import Evaluator

_MAX_GRADES = 12
_MAX_LISTED = 20


def describe_data(data: Dataset, source: str | None, fingerprint: str, split: str | None) -> DataFacts:
    sizes, judged, scale = np.diff(data.offsets), ~np.isnan(data.labels), data.schema.scale
    grades, counts = np.unique(data.labels[judged] + scale.worst, return_counts=True)
    empty, complete = totals(data.labels > 0, data.offsets) == 0, totals(judged, data.offsets) == sizes
    return DataFacts(
        source=source,
        rows=len(data),
        queries=len(sizes),
        features=len(data.feature_names),
        incumbent=data.schema.incumbent,
        list_length=ListLength(min=sizes.min(), median=float(np.median(sizes)), max=sizes.max()),
        judged_share=float(judged.mean()),
        grades={f"{g:g}": n for g, n in zip(grades, counts, strict=True)}
        if len(grades) <= _MAX_GRADES and not scale.from_clicks
        else None,
        label_range=(grades[0], grades[-1]) if len(grades) else None,
        scale=(scale.worst, scale.best),
        left_out=data.schema.left_out,
        labels_are_clicks=scale.from_clicks,
        labels_are_a_models=scale.from_model,
        model_judges=tuple(data.judges),
        empty_queries=int((empty & complete).sum()),
        unresolved_queries=int((empty & ~complete).sum()),
        notes=data.schema.notes,
        cautions=data.schema.cautions,
        fingerprint=fingerprint,
        split=split,
    )


def count_queries(evaluator: Evaluator) -> QueryCounts:
    collection, data, tested = evaluator.collection, evaluator.data, evaluator.tested
    left_out = tested & np.isnan(evaluator.measured().values).all(axis=1)
    has_unjudged, grades, starts = collection.total(collection.unjudged) > 0, collection.grades, collection.offsets[:-1]
    one_grade = np.minimum.reduceat(grades.values, starts) == np.maximum.reduceat(grades.values, starts)
    one_order = (np.diff(collection.offsets) == 1) | (one_grade & ~has_unjudged)
    return QueryCounts(
        plain=evaluator.measured().queries,
        condensed=evaluator.measured("condensed").queries,
        estimated=evaluator.measured("estimated").queries,
        true=evaluator.measured("true").queries if data.has("truth") else None,
        left_out=int(left_out.sum()),
        unresolved=int((tested & has_unjudged & (grades.relevant_count == 0)).sum()),
        order_cannot_matter=int((tested & ~left_out & one_order).sum()),
        left_out_ids=tuple(collection.query_ids[left_out]) if left_out.sum() <= _MAX_LISTED else None,
        without_judgments=tuple(data.query_ids[totals(~np.isnan(data.labels), data.offsets) == 0]),
    )
