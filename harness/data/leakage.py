"""Ways in which the test part is not new to a model."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harness.arrays import Array, owners
from harness.data.hashing import hash_rows
from harness.data.ranking_data import RankingData
from harness.data.splits import Split
from harness.errors import count, some

MIN_CORRELATION = 0.99
FATAL_SHARE = 0.05
_SAMPLE_ROWS = 10_000
_RARE = 5  # a feature row in more queries than this is a commonplace, such as all zeros


class Leak(NamedTuple):
    kind: str
    message: str
    cure: str
    evidence: dict[str, Any]
    fatal: bool  # enough to void a verdict


def find_leaks(data: RankingData, split: Split, features: Collection[str]) -> list[Leak]:
    side = np.zeros(len(data.query_ids), int)  # 0 for queries that never test
    for number, fold in enumerate(split.folds, start=1):
        side[fold.test] = number
    return [*_label_copies(data, features), *_related_queries(data, side), *_repeated_rows(data, side)]


def _label_copies(data: RankingData, features: Collection[str]) -> Iterator[Leak]:
    rows = np.flatnonzero(~np.isnan(data.labels))
    rows = rows[:: len(rows) // _SAMPLE_ROWS + 1]
    table = pd.DataFrame(data.features[rows].astype(float), columns=data.feature_names)
    table, labels = table[[name for name in table if name in features]], pd.Series(data.labels[rows])
    if len(rows) < 20 or labels.nunique() < 2:
        return
    with np.errstate(all="ignore"):
        strength = np.fmax(table.corrwith(labels).abs(), table.rank().corrwith(labels.rank()).abs())
    if len(copies := strength[(strength >= MIN_CORRELATION) & (table.count() >= 20)]):
        message = f"The label is copied by {some(copies.index)} (correlation {copies.max():.3f})."
        cure = "Drop such a feature with `data.features=[-NAME]`."
        yield Leak("label_copies", message, cure, copies.to_dict(), fatal=True)


def _related_queries(data: RankingData, side: Array) -> Iterator[Leak]:
    kinds = {
        "source_query": ("id", "Give each query one part, or ids of its own."),
        "group": ("group", "Let the harness split, with a `split.folds` other than the given one."),
        "text": ("text", "Set `data.columns.group` to the column of query text."),
    }
    for column, (shared, cure) in kinds.items():
        if data.has(column):
            names = pd.Series(data.by_query(column))
            names = names.str.casefold().str.split().str.join(" ") if column == "text" else names
            # An id in two given parts is at fault even if neither of them tests.
            apart = pd.Series(data.by_query("fold") if column == "source_query" else side)
            leaked = (apart.groupby(names).transform("nunique") > 1).to_numpy()
            if leaked.any():
                message = f"{count(leaked.sum(), 'query')} share their {shared} with one in another part."
                evidence = {"queries": int(leaked.sum()), "examples": data.query_ids[leaked][:5].tolist()}
                fatal = column != "source_query" and leaked[side > 0].mean() > FATAL_SHARE
                yield Leak(f"shared_{shared}", message, cure, evidence, bool(fatal))


def _repeated_rows(data: RankingData, side: Array) -> Iterator[Leak]:
    """Coarse features repeat by chance, but then the labels do not repeat with them."""
    keys, query = pd.Series(hash_rows(data.features)), owners(data.offsets)
    again = keys.duplicated(keep=False).to_numpy()
    rows = pd.DataFrame({"key": keys[again], "query": query[again], "label": np.nan_to_num(data.labels[again], nan=-1)})
    rows["side"] = side[rows["query"]]
    alike = rows.groupby("key")
    crossing = (alike["side"].transform("nunique") > 1) & (alike["query"].transform("nunique") <= _RARE)
    same_label = alike["label"].transform("nunique") == 1
    copied = rows[crossing & same_label & (rows["side"] > 0)]
    sizes = np.diff(data.offsets)
    per_query = np.bincount(copied["query"], minlength=len(sizes))
    twins = (per_query >= np.maximum(0.8 * sizes, 3)) & (
        np.bincount(copied["query"], copied["label"] > 0, len(sizes)) > 0
    )
    share, graded = len(copied) / sizes[side > 0].sum(), crossing & (alike["label"].transform("max") > 0)
    widespread = share >= 0.01 and graded.sum() >= 10 and same_label[graded].mean() > 0.9
    if twins.any() or widespread:
        message = f"{count(len(copied), 'test row')} ({share:.1%}) repeat a row of another part, label and all."
        evidence = {"rows": len(copied), "share": share, "copied_queries": data.query_ids[twins][:5].tolist()}
        cure = "Remove the copies, or keep them on one side with `data.columns.group`."
        yield Leak("repeated_rows", message, cure, evidence, fatal=bool(share > FATAL_SHARE))
