"""The distinct pairs of query and document in several tables, which may have many millions of rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.arrays import Array, offsets_of, run_offsets
from harness.data.hashing import hash_text, pair_keys
from harness.io.spool import blocks_of
from harness.jit import inline, kernel
from harness.machine import in_threads, release_memory


def distinct_pairs(tables: Iterable[pd.DataFrame]) -> tuple[pd.DataFrame, list[Array]]:
    """`query` and `doc`, by the query's hash and then the pair's; and the place among them of each table's rows.

    Only one table is held at a time.
    """
    queries, lengths, docs, keys = map(list, zip(*map(_compact, tables), strict=True))
    numbers, names = pd.factorize(pd.concat(queries))
    by_hash = np.argsort(hash_text(names))
    numbers, every_key = np.argsort(by_hash)[numbers], np.concatenate(keys)
    del keys
    stretches, by_query = offsets_of(np.concatenate(lengths)), np.argsort(numbers, kind="stable")
    places, is_first, sizes = _number(every_key, stretches, by_query, offsets_of(np.bincount(numbers)))
    del every_key
    cuts, order = offsets_of(list(map(len, docs)))[1:-1], np.empty(sizes.sum(), np.int32)
    order[places[is_first]] = np.arange(len(order), dtype=np.int32)
    doc = pa.chunked_array([chunk for new in np.split(is_first, cuts) for chunk in docs.pop(0).filter(new).chunks])
    release_memory()
    doc = doc.take(order)
    query = pa.array(names[by_hash]).take(np.arange(len(sizes), dtype=np.int32).repeat(sizes))
    release_memory()
    return pa.table({"query": query, "doc": doc}).to_pandas(), np.split(places, cuts)


def _compact(table: pd.DataFrame) -> tuple[pd.Series, Array, pa.ChunkedArray, Array]:
    """The query and the length of each stretch of rows that share one; each row's document, and its pair's hash."""
    stretches = run_offsets(table["query"].array)
    is_start = np.zeros(len(table), bool)
    is_start[stretches[:-1]] = True
    keys = np.concatenate(list(in_threads(pair_keys, (table.iloc[rows] for rows in blocks_of(len(table), 2)))))
    docs = pa.chunked_array(pa.array(table["doc"].astype("str"), pa.large_string()))
    return table["query"][is_start], np.diff(stretches), docs, keys


@kernel
def _number(keys: Array, stretches: Array, by_query: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """Each key's place among the distinct ones, whether it is the first in that place, and each query's count of them.

    A query's keys fit in the processor's cache, and are spread evenly. So dealing them into as many buckets, by their
    leading bits, all but sorts them, and insertion does the rest.
    """
    places, is_first = np.empty(len(keys), np.int32), np.zeros(len(keys), np.bool_)
    sizes, place = np.zeros(len(offsets) - 1, np.int64), -1
    for query in range(len(sizes)):
        own, count = by_query[offsets[query] : offsets[query + 1]], 0
        for stretch in own:
            count += stretches[stretch + 1] - stretches[stretch]
        starts, rows, sorted_keys = np.zeros(count + 1, np.int64), np.empty(count, np.int64), np.empty(count, np.uint64)
        for stretch in own:
            for row in range(stretches[stretch], stretches[stretch + 1]):
                starts[_bucket(keys[row], count) + 1] += 1
        for at in range(count):
            starts[at + 1] += starts[at]
        for stretch in own:
            for row in range(stretches[stretch], stretches[stretch + 1]):
                bucket = _bucket(keys[row], count)
                rows[starts[bucket]], sorted_keys[starts[bucket]] = row, keys[row]
                starts[bucket] += 1
        for at in range(1, count):
            row, key = rows[at], sorted_keys[at]
            while at and sorted_keys[at - 1] > key:
                rows[at], sorted_keys[at] = rows[at - 1], sorted_keys[at - 1]
                at -= 1
            rows[at], sorted_keys[at] = row, key
        for at in range(count):
            is_new = at == 0 or sorted_keys[at] != sorted_keys[at - 1]
            place += is_new
            sizes[query] += is_new
            places[rows[at]], is_first[rows[at]] = place, is_new
    return places, is_first, sizes


@inline
def _bucket(key: np.uint64, count: int) -> np.int64:
    return np.int64((key >> np.uint64(32)) * np.uint64(count) >> np.uint64(32))
