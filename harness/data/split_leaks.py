"""Ways in which the test part is not new to a model. A split that the harness makes avoids them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from harness.arrays import Array, owners, totals
from harness.data.dataset import Dataset
from harness.data.hashing import combine, hash_halves, hash_text
from harness.data.splits import Split
from harness.data.units import COPY, Links, same_name, same_text, shared_rows
from harness.errors import count

FATAL_SHARE = 0.05  # of the test part
_NOTABLE_SHARE = 0.01
_EXAMPLES = 2
_SPLIT_ANEW = "Let the harness split: set `split.folds` to a number other than that of the given parts."


@dataclass(frozen=True)
class SplitLeak:
    kind: str
    message: str
    cure: str
    share: float  # of the test part
    examples: tuple[tuple[str, str], ...]  # pairs of query ids
    fatal: bool  # enough to void a verdict


def find_split_leaks(data: Dataset, split: Split) -> list[SplitLeak]:
    if split.keeps_units:
        return []
    side = np.zeros(len(data.query_ids), int)  # 0 for queries that never test
    for number, fold in enumerate(split.folds, start=1):
        side[fold.test] = number
    queries = data.candidates.iloc[data.offsets[:-1]]
    related = {"text": list(same_text(queries))}
    if data.has("group"):
        related["group"] = [same_name(queries["group"])]
    leaks = [_crossing(data, side, f"shared_{what}", f"share their {what} with", related[what]) for what in related]
    return [leak for leak in (*leaks, *_shared_ids(data), *_copies(data, side)) if leak]


def _crossing(
    data: Dataset, side: Array, kind: str, relation: str, links: Sequence[Links], share: float | None = None
) -> SplitLeak | None:
    """`share` is that of the test queries which are linked to another part, unless it is given."""
    first, second, strength = map(np.concatenate, zip(*links, strict=True))
    crossing = np.flatnonzero(side[first] != side[second])
    crossing = crossing[np.argsort(-strength[crossing], kind="stable")]
    leaked = _reached(first, second, side)
    share = float(leaked[side > 0].mean()) if share is None else share
    if share < _NOTABLE_SHARE or not len(crossing):
        return None
    names = data.by_query("text") if data.has("text") else data.query_ids
    shown = crossing[:_EXAMPLES]
    examples = "; ".join(f"{names[a]!r} and {names[b]!r}" for a, b in zip(first[shown], second[shown], strict=True))
    message = f"{count(leaked[side > 0].sum(), 'test query')} {relation} a query in another part, such as {examples}."
    ids = tuple(zip(data.query_ids[first[shown]], data.query_ids[second[shown]], strict=True))
    return SplitLeak(kind, message, _SPLIT_ANEW, share, ids, fatal=share > FATAL_SHARE)


def _reached(first: Array, second: Array, side: Array) -> Array:
    """The queries from which links lead to another side."""
    graph = scipy.sparse.coo_array((np.ones(len(first)), (first, second)), shape=(len(side), len(side)))
    component = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return np.asarray(pd.Series(side).groupby(component).transform("nunique") > 1)


def _shared_ids(data: Dataset) -> Iterator[SplitLeak]:
    """Not fatal by itself, as the numbering may simply start again in each part."""
    if data.has("source_query"):
        first, second, _ = same_name(pd.Series(data.by_query("source_query")))
        examples = tuple(zip(data.query_ids[first[:_EXAMPLES]], data.query_ids[second[:_EXAMPLES]], strict=True))
        message = f"Query ids recur in another part {count(len(first), 'time')}, such as {examples[0][0]!r}."
        cure = "Give each query one part, or ids of its own."
        yield SplitLeak("shared_id", message, cure, len(first) / len(data.query_ids), examples, fatal=False)


def _copies(data: Dataset, side: Array) -> Iterator[SplitLeak | None]:
    """Rows that return in another part with their labels. Chance repeats features, but not labels with them."""
    query, labels = owners(data.offsets), np.nan_to_num(data.labels, nan=-1).view(np.uint64)
    halves = hash_halves(data.features)
    keys = combine(combine(*halves), labels)
    links = shared_rows(keys, data.offsets)
    linked = links.where(side[links.first] != side[links.second])
    rows = pd.DataFrame({"key": keys, "side": side[query]})[np.isin(query, np.append(linked.first, linked.second))]
    copied = rows.index[(rows.groupby("key")["side"].transform("nunique") > 1) & (rows["side"] > 0)]
    share = np.sum(data.labels[copied] > 0) / max(np.sum(data.labels[side[query] > 0] > 0), 1)
    if leak := _crossing(data, side, "repeated_rows", "repeat rows, label and all, of", [linked], float(share)):
        yield leak
        return
    # The same search at another time: its documents and their labels return, with some feature changed.
    has_relevant, searches = totals(data.labels > 0, data.offsets) > 0, []
    for partial in (hash_text(data.candidates["doc"]), *halves):
        alike = shared_rows(combine(partial, labels), data.offsets)
        alike = alike.where((alike.share >= COPY) & has_relevant[alike.first])
        relevant = np.add.reduceat(combine(partial, labels) * (data.labels > 0), data.offsets[:-1])
        agree = relevant[alike.first] == relevant[alike.second]
        # Searches among the same few documents agree now and then; copies mostly do.
        searches.append(alike.where(agree & (2 * agree.sum() > len(agree))))
    yield _crossing(data, side, "repeated_rows", "repeat the documents and labels of", searches)
