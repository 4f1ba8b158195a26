"""What was understood of the data, and which queries count."""

import numpy as np

from harness.arrays import totals
from harness.data.dataset import Dataset
from harness.data.evidence import CLICKS, MODEL_LABELS
from harness.records.summary import DataFacts, ListLength, QueryCounts
from harness.review.evaluator import Evaluator

_MAX_GRADES = 12
_MAX_LISTED = 20


def describe_data(data: Dataset, source: str | None, fingerprint: str, split: str | None) -> DataFacts:
    sizes, judged, evidence = np.diff(data.offsets), ~np.isnan(data.labels), data.evidence
    scale = evidence.deciding.scale
    grades, counts = np.unique(data.labels[judged] + scale.worst, return_counts=True)
    empty, complete = totals(data.labels > 0, data.offsets) == 0, totals(judged, data.offsets) == sizes
    return DataFacts(
        source=source,
        rows=len(data),
        queries=len(sizes),
        features=len(data.feature_names),
        incumbent=data.incumbent.source if data.incumbent else None,
        list_length=ListLength(min=sizes.min(), median=float(np.median(sizes)), max=sizes.max()),
        judged_share=float(judged.mean()),
        grades={f"{g:g}": n for g, n in zip(grades, counts, strict=True)}
        if len(grades) <= _MAX_GRADES and evidence.kind.has_grades
        else None,
        label_range=(grades[0], grades[-1]) if len(grades) else None,
        scale=(scale.worst, scale.best),
        left_out=data.schema.left_out,
        evidence=evidence.kind.name,
        evidence_in=data.schema.evidence_in.get(evidence.kind.noun, ()),
        labels_are_clicks=evidence.kind is CLICKS,
        labels_are_a_models=evidence.kind is MODEL_LABELS,
        model_judges=tuple(evidence.judges.names),
        empty_queries=int((empty & complete).sum()),
        unresolved_queries=int((empty & ~complete).sum()),
        notes=data.schema.notes,
        cautions=data.schema.cautions,
        fingerprint=fingerprint,
        split=split,
    )


def count_queries(evaluator: Evaluator) -> QueryCounts:
    lineup = evaluator.lineup
    collection, data, tested = lineup.collection, lineup.data, lineup.tested
    left_out = tested & np.isnan(evaluator.measured().values).all(axis=1)
    has_unjudged, grades, starts = collection.total(collection.unjudged) > 0, collection.grades, collection.offsets[:-1]
    one_grade = np.minimum.reduceat(grades.values, starts) == np.maximum.reduceat(grades.values, starts)
    one_order = (np.diff(collection.offsets) == 1) | (one_grade & ~has_unjudged)
    return QueryCounts(
        plain=evaluator.measured().queries,
        condensed=evaluator.measured("condensed").queries,
        estimated=evaluator.measured("estimated").queries,
        true=evaluator.measured("true").queries if data.truth else None,
        left_out=int(left_out.sum()),
        unresolved=int((tested & has_unjudged & (grades.relevant_count == 0)).sum()),
        order_cannot_matter=int((tested & ~left_out & one_order).sum()),
        left_out_ids=tuple(collection.query_ids[left_out]) if left_out.sum() <= _MAX_LISTED else None,
        without_judgments=tuple(data.query_ids[totals(~np.isnan(data.labels), data.offsets) == 0]),
    )
