"""Tables whose cells have types of their own: Parquet and JSON, and the vectors that they may hold."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from harness.arrays import Array
from harness.errors import DataError
from harness.io.paths import partition_of
from harness.io.text import MAX_FEATURE_INDEX, opened, plain_name

_PIECE_VALUES = 4_000_000
_SPARK_FIELDS = ("type", "size", "indices", "values")


def parquet_names(path: Path) -> list[str]:
    return list(_completed(pyarrow.parquet.read_schema(path).empty_table(), partition_of(path)).column_names)


def parquet_pieces(path: Path) -> Iterator[pd.DataFrame]:
    """Indexed by row, from 1."""
    file, partition = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 18, pre_buffer=False), partition_of(path)
    row = 1
    for batch in file.iter_batches(_PIECE_VALUES // max(file.metadata.num_columns, 1) + 1):
        table = _completed(pa.Table.from_batches([batch]), partition).flatten()
        frame = table.to_pandas(split_blocks=True, ignore_metadata=True, date_as_object=False)
        yield frame.set_axis(pd.RangeIndex(row, row := row + len(frame)))


def _completed(table: pa.Table, partition: dict[str, str | None]) -> pa.Table:
    for name in (name for name in partition if name not in table.column_names):
        table = table.append_column(name, pa.repeat(pa.scalar(partition[name], pa.string()), len(table)))
    return table.flatten()


def read_json(path: Path, limit: int | None = None) -> pd.DataFrame:
    """A list of rows, a score for each document of each query as ranx and BEIR write it, or a row a line."""
    if plain_name(path).lower().endswith(".json"):
        with opened(path) as file, suppress(json.JSONDecodeError):
            return _from_document(json.load(file), path)
    records = {}
    with opened(path) as file:
        for number, line in enumerate(islice(file, limit), start=1):
            if text := line.decode("utf-8-sig").strip():
                try:
                    records[number] = {**json.loads(text)}
                except (ValueError, TypeError, RecursionError):
                    raise DataError(f"{path}, line {number}: each line must be one JSON object.") from None
    return pd.json_normalize(list(records.values())).set_axis(list(records))


def is_nested(document: Any) -> bool:
    """Whether it is `{query: {doc: number}}`."""
    return isinstance(document, Mapping) and all(
        isinstance(scores, Mapping) and all(isinstance(score, Real) for score in scores.values())
        for scores in document.values()
    )


def from_nested(document: Mapping[Any, Mapping[Any, float]]) -> pd.DataFrame:
    rows = [(query, doc, score) for query, scores in document.items() for doc, score in scores.items()]
    return pd.DataFrame(rows, range(1, len(rows) + 1), ["query", "doc", "score"])


def _from_document(document: Any, path: Path) -> pd.DataFrame:
    if is_nested(document):
        return from_nested(document)
    if not (isinstance(document, list) and all(isinstance(row, dict) for row in document)):
        raise DataError(f"{path} must be a list of rows (orient=records), a row a line, or {{query: {{doc: score}}}}.")
    return pd.json_normalize(document).set_axis(range(1, len(document) + 1))


def spread_vectors(frame: pd.DataFrame, source: object) -> pd.DataFrame:
    """A row without its vector has missing values."""
    for name in [name for name in frame if _holds_vectors(frame[name]) and not name.endswith(".indices")]:
        stem = name.removesuffix(".values")
        is_sparks = stem != name and any(f"{stem}.{field}" in frame for field in ("type", "indices"))
        parts = [f"{stem}.{field}" for field in _SPARK_FIELDS] if is_sparks else [name]
        try:
            values = _from_spark(frame.reindex(columns=parts)) if is_sparks else _dense(frame[name])
        except (ValueError, TypeError, IndexError):
            raise DataError(f"{source}: the vectors in column {stem!r} must be numbers, of one length.") from None
        spread = pd.DataFrame(values, index=frame.index).add_prefix(f"{stem if is_sparks else name}.")
        frame = pd.concat([frame.drop(columns=parts, errors="ignore"), spread], axis=1)
    return frame


def _holds_vectors(cells: pd.Series) -> bool:
    if cells.dtype != object:
        return False
    filled = (cell for cell in cells.dropna() if not isinstance(cell, list | np.ndarray) or len(cell))
    first = next(filled, None)
    return isinstance(first, list | np.ndarray) and all(isinstance(x, float | int | np.number | None) for x in first)


def _dense(cells: pd.Series) -> Array:
    known = np.array(cells.dropna().tolist(), np.float32)
    values = np.full((len(cells), known.shape[1]), np.nan, np.float32)
    values[cells.notna()] = known
    return values


def _from_spark(parts: pd.DataFrame) -> Array:
    """Each row is dense, or has a size and the indices of its values. The rest of those are 0."""
    _, sizes, indices, cells = (column for _, column in parts.items())
    is_sparse = indices.notna().to_numpy()
    dense = _dense(cells.mask(is_sparse)) if cells[~is_sparse].count() else None
    (width,) = {*sizes[is_sparse].astype(int), *([] if dense is None else [dense.shape[1]])}
    if width > MAX_FEATURE_INDEX:
        raise DataError(f"Vectors of {width:,} values pass the limit of {MAX_FEATURE_INDEX:,}. Use fewer features.")
    values = np.full((len(cells), width), np.nan, np.float32) if dense is None else dense
    if is_sparse.any():
        rows, values[is_sparse] = np.flatnonzero(is_sparse).repeat(indices[is_sparse].map(len)), 0
        values[rows, np.concatenate(indices[is_sparse].tolist()).astype(int)] = np.concatenate(
            cells[is_sparse].tolist()
        )
    return values
