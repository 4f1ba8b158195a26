"""Queries that are not independent: the same words however they were typed, or the same rare rows.

They form a unit, which stays on one side of a split and counts once in an interval. No label is looked at.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.arrays import Array, owners, scramble, totals
from harness.data.hashing import combine, hash_halves, hash_text
from harness.jit import inline, kernel

COPY = 0.8  # two queries that share this much of the shorter list are the same search
_LIKENESS = 0.5  # the least share at which documents, or half of their features, relate two queries
# A row is commonplace, as one of all zeros is, if it is in more than five queries and in more than this share of all.
_COMMON_ROW, _COMMON_DOCUMENT = 0.1, 0.02
_FEW_QUERIES = 5
_MIN_TELLING_ROWS = 5
_MAX_CHANCE_LINKS = 0.05
_NEARLY = 0.1  # of a feature's standard deviation
_SAMPLE_ROWS = 10_000
# Weaker links can chain until one unit holds everything. They stop when a unit has this share of the queries.
_MAX_UNIT = 0.02
_NUMBERED_ID = r"(?i)[a-z]*[-_]?\d+"


class Links(NamedTuple):
    """Pairs of query numbers, and the share of the shorter list that each pair has in common."""

    first: Array
    second: Array
    share: Array

    def where(self, mask: Array) -> "Links":
        return Links(*(column[mask] for column in self))


def find_units(rows: pd.DataFrame, features: Array, offsets: Array, has_doc_ids: bool) -> Array:
    """For each query, the number of the first query in its unit."""
    queries = rows.iloc[offsets[:-1]]
    links = [*same_text(queries), *([same_name(queries["group"])] if "group" in rows else [])]
    partial = [hash_text(rows["doc"])] if has_doc_ids else []
    if features.shape[1] and has_doc_ids:
        links.append(_logged_again(partial[0], features, offsets))
    if features.shape[1]:
        halves = hash_halves(features)
        whole = combine(*halves)
        links += [shared_rows(whole, offsets), _same_list(whole, offsets)]
        partial += halves  # a search that is repeated later has changed in a feature or two
    for keys in partial:
        found = shared_rows(keys, offsets, _COMMON_DOCUMENT)
        links.append(found.where(found.share >= _LIKENESS))
    every = Links(*map(np.concatenate, zip(*links, strict=True)))
    strongest_first = every.where(np.argsort(-every.share, kind="stable"))
    return _merge(*strongest_first, len(queries), max(_FEW_QUERIES, int(_MAX_UNIT * len(queries))))


def same_name(names: pd.Series) -> Links:
    """Each query with the one before it that has the same name."""
    numbers = pd.Series(np.arange(len(names)))
    earlier = numbers.groupby(pd.factorize(names)[0]).shift().where(names.notna().to_numpy()).dropna()
    return Links(earlier.to_numpy(np.int64), earlier.index.to_numpy(np.int64), np.ones(len(earlier)))


def same_text(queries: pd.DataFrame) -> Iterator[Links]:
    """Letter case, accents, punctuation, spacing and the order of words do not make another query."""
    ids = queries["query"]
    if "source_query" in queries and queries["source_query"].str.fullmatch(_NUMBERED_ID).mean() < 0.5:
        ids = queries["source_query"]  # words, not numbers that start again in each part
    texts = [ids.where(~ids.str.fullmatch(r"[\d.:_@-]+")), *([queries["text"]] if "text" in queries else [])]
    for text in texts:
        plain = text.map(_without_case_and_accents, na_action="ignore")
        for spelling in (_run_together, _words_sorted):
            names = plain.map(spelling, na_action="ignore")
            yield same_name(names.mask(names == ""))


def shared_rows(keys: Array, offsets: Array, common: float = _COMMON_ROW) -> Links:
    """The pairs of queries that share more rare keys than they would if the rows were dealt out at random."""
    query, sizes = owners(offsets), np.diff(offsets)
    repeated = pd.Series(keys).duplicated(keep=False).to_numpy()
    limit = max(_FEW_QUERIES, common * len(sizes))
    pairs, shared = _count_pairs(keys[repeated], query[repeated], len(sizes), limit)
    dealt = np.random.default_rng(0).choice(query, repeated.sum())
    by_chance = _count_pairs(keys[repeated], dealt, len(sizes), limit)[1]
    needed = 1
    while np.sum(by_chance >= needed) > _MAX_CHANCE_LINKS * np.sum(shared >= needed):
        needed += 1
    first, second = np.divmod(pairs, len(sizes))
    return Links(first, second, shared / np.minimum(sizes[first], sizes[second])).where(shared >= needed)


def _count_pairs(keys: Array, query: Array, queries: int, limit: float) -> tuple[Array, Array]:
    """Each query is paired only with the next few that have the key, which keeps the work linear."""
    holders = pd.DataFrame({"key": keys, "query": query}).drop_duplicates()
    holders = holders[holders.groupby("key", sort=False)["key"].transform("size") <= limit]
    keys, query = holders["key"].to_numpy(), holders["query"].to_numpy()
    order = np.lexsort((query, keys))
    keys, query = keys[order], query[order]
    pairs = [(query[:-gap] * queries + query[gap:])[keys[:-gap] == keys[gap:]] for gap in range(1, _FEW_QUERIES)]
    distinct, counts = np.unique(np.concatenate(pairs), return_counts=True)
    return distinct, counts


def _same_set(keys: Array, offsets: Array, sizes: Array) -> Links:
    """Queries with the same keys. A set that most queries have, such as the ranks from 1 to 10, marks no search."""
    signatures = pd.Series(np.add.reduceat(scramble(keys), offsets[:-1]), dtype="UInt64")
    is_telling = (sizes >= _MIN_TELLING_ROWS) & (2 * signatures.map(signatures.value_counts()) <= len(signatures))
    return same_name(signatures.where(is_telling))


def _same_list(keys: Array, offsets: Array) -> Links:
    """A search that is repeated row for row, however often."""
    distinct = totals(~pd.Series(combine(keys, owners(offsets).astype(np.uint64))).duplicated().to_numpy(), offsets)
    return _same_set(keys, offsets, distinct)


def _logged_again(docs: Array, features: Array, offsets: Array) -> Links:
    """A search that returns with the same documents and every feature nearly as it was, however often."""
    links = _same_set(docs, offsets, np.diff(offsets))
    if not len(links.first):
        return links
    sample = pd.DataFrame(features[:: len(features) // _SAMPLE_ROWS + 1], dtype=float)
    tolerance, order = _NEARLY * sample.std().fillna(0).to_numpy(), np.lexsort((docs, owners(offsets)))
    return links.where(_are_close(features, order, offsets, links.first, links.second, tolerance))


@kernel
def _are_close(features: Array, order: Array, offsets: Array, first: Array, second: Array, tolerance: Array) -> Array:
    """For pairs of equally long lists, whether each feature's mean change is within its tolerance."""
    close = np.ones(len(first), np.bool_)
    for link in range(len(first)):
        ours, theirs = order[offsets[first[link]] : offsets[first[link] + 1]], order[offsets[second[link]] :]
        for column in range(len(tolerance)):
            change = 0.0
            for place in range(len(ours)):
                gap = abs(features[ours[place], column] - features[theirs[place], column])
                change += 0 if np.isnan(gap) else gap
            if change > tolerance[column] * len(ours):
                close[link] = False
                break
    return close


def _without_case_and_accents(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()


def _run_together(text: str) -> str:
    """`wi-fi` is `wi fi` is `wifi`, but `1-23` is not `12-3`."""
    return re.sub(r"[^\w.]|_|(?<!\d)\.|\.(?!\d)", "", re.sub(r"(?<=\d)[\W_]+(?=\d)", ".", text))


def _words_sorted(text: str) -> str:
    return " ".join(sorted(map(_run_together, text.split())))


@inline
def _root(parent: Array, query: int) -> int:
    while parent[query] != query:
        parent[query] = parent[parent[query]]
        query = parent[query]
    return query


@kernel
def _merge(first: Array, second: Array, share: Array, queries: int, largest: int) -> Array:
    """Union-find over the links, in their order."""
    parent, size = np.empty(queries, np.int64), np.empty(queries, np.int64)
    for query in range(queries):
        parent[query], size[query] = query, 1
    for link in range(len(first)):
        one, other = _root(parent, first[link]), _root(parent, second[link])
        if one != other and (share[link] >= COPY or size[one] + size[other] <= largest):
            parent[max(one, other)] = min(one, other)
            size[min(one, other)] = size[one] + size[other]
    for query in range(queries):  # a parent always has the lower number, so it is settled first
        parent[query] = parent[parent[query]]
    return parent
