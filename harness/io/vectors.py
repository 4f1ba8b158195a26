"""A column of vectors becomes one column a value."""

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.errors import DataError
from harness.io.text import MAX_FEATURE_INDEX

_SPARK_FIELDS = ("type", "size", "indices", "values")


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
