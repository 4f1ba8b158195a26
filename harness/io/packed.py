"""Many features in one cell: vectors, the engines' feature logs, and either of them as text."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Array
from harness.errors import DataError
from harness.io.cells import as_numbers, try_numbers
from harness.io.text import MAX_FEATURE_INDEX, MAX_FEATURE_VALUES, Names, where

_SAMPLED_CELLS = 20
_SPARK_FIELDS = ("type", "size", "indices", "values")
_ENGINES_OWN = re.compile(r"^\[(features|fv)\b|_ltrlog")
_SAYS_FEATURES = re.compile(r"(?i)feature|ltr_?log|^\[?fv\]?$")
_NUMBER = r"(?:[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|[-+]?inf(?:inity)?|nan|null|none)"
_LIST = re.compile(rf"[\[{{]\s*{_NUMBER}(?:[,\s]+{_NUMBER})*\s*[\]}}]", re.IGNORECASE)
_LAST_PAIR = re.compile(rf"([=:])\s*{_NUMBER}$", re.IGNORECASE)
_SQL_ENTRY = re.compile(r"\{name=(.*?)(?:, value=([^}]*))?\}")


def unpacked(frame: pd.DataFrame, origin: pd.DataFrame, is_text: Names) -> pd.DataFrame:
    """With a column for each feature. A row without its vector or its log has missing values."""
    for name in _candidates(frame, is_text):
        if name not in frame or name.endswith(".indices"):
            continue
        cells, parts = frame[name], [name]
        if not (sample := _sample(cells)):
            continue
        if _is_log(name, sample):
            spread = _from_log(cells, sample, origin)
            spread.columns = [f"{name}.{each}" if each in frame or each.isdecimal() else each for each in spread]
        elif _is_vector(sample[0]):
            spread, parts = _from_vectors(frame, name, origin)
        elif (spread := _from_lists(cells, sample, origin)) is None:
            continue
        frame = pd.concat([frame.drop(columns=parts, errors="ignore"), spread], axis=1)
    return frame


def has_logs(frame: pd.DataFrame, is_text: Names) -> bool:
    """Whether other rows may name features that these do not."""
    return any(_is_log(name, _sample(frame[name])) for name in _candidates(frame, is_text))


def _candidates(frame: pd.DataFrame, is_text: Names) -> list[str]:
    return [name for name, kind in frame.dtypes.items() if kind in (object, "str", "string") and not is_text(name)]


def _sample(cells: pd.Series) -> list[Any]:
    """Filled cells from all over the column."""
    if cells.dtype == object:
        filled = [cell for cell in cells.dropna() if not isinstance(cell, list | np.ndarray | str) or len(cell)]
        return filled[:: len(filled) // _SAMPLED_CELLS + 1]
    places = np.flatnonzero(cells.fillna("") != "")
    return list(cells.iloc[places[:: len(places) // _SAMPLED_CELLS + 1]])


def _is_log(name: str, sample: list[Any]) -> bool:
    """Under a name that does not say so, it takes several named numbers in a cell."""
    if not sample or _is_vector(sample[0]) or _LIST.fullmatch(str(sample[0]).strip()):
        return False
    if _ENGINES_OWN.search(name):
        return True
    is_named, sizes = _SAYS_FEATURES.search(name), []
    for cell in sample:
        if isinstance(cell, str) and not _is_structure(cell):
            pairs = _pairs_in(cell)
            sizes.append(len(pairs) * bool(is_named or all(pair[0].isalpha() for pair in pairs)))
        else:
            sizes.append(len(_entries_in(cell) or ()))
    return bool(np.count_nonzero(sizes) > len(sizes) / 2 and (is_named or max(sizes) > 1))


def _from_log(cells: pd.Series, sample: list[Any], origin: pd.DataFrame) -> pd.DataFrame:
    """To the engines, a feature that is left out or has no value is 0."""
    is_plain = all(isinstance(cell, str) and not _is_structure(cell) for cell in sample)
    rows, names, values = _split_pairs(cells, sample, origin) if is_plain else _walk_entries(cells, origin)
    codes, distinct = pd.factorize(names)
    matrix = _zeros(len(cells), len(distinct), cells)
    with np.errstate(over="ignore"):
        matrix[rows, codes] = values = values.astype(np.float32)
    if len(clash := np.flatnonzero((matrix[rows, codes] != values) & ~np.isnan(values))):
        raise DataError(
            f"{where(origin.iloc[rows[clash[:1]]])}: column {cells.name!r} has two values for the feature "
            f"{names.iloc[clash[0]]!r}. Log one feature set."
        )
    sizes = np.bincount(rows, minlength=len(cells))
    is_sparse = is_plain and (sizes[sizes > 0] < len(distinct)).any()  # then an empty cell is a row of zeros
    matrix[cells.isna() if is_sparse else sizes == 0] = np.nan
    return pd.DataFrame(matrix, cells.index, distinct, copy=False)


def _separator(text: str) -> str:
    """What follows the first value. Solr lets its users choose."""
    found = re.search(rf"(?i)[=:]\s*{_NUMBER}\\?([,;|\s])", text)
    return found[1] if found else ","


def _pairs_in(cell: str) -> list[str]:
    """None, unless it is all names with numbers."""
    text = cell.strip().strip("{}")
    if "/" in text or not _LAST_PAIR.search(text[-60:].rstrip(" ,;|\"'")):  # an address, or prose of any length
        return []
    pairs = [pair for part in re.split(_outside_brackets(_separator(text)), text) if (pair := part.strip(" \\\"'"))]
    return pairs if all(map(_LAST_PAIR.search, pairs)) else []


def _outside_brackets(separator: str) -> str:
    return rf"{re.escape(separator)}(?![^()]*\))"


def _split_pairs(cells: pd.Series, sample: list[str], origin: pd.DataFrame) -> tuple[Array, pd.Series, Array]:
    """`a=1,b=2` as Solr writes it, `a:1;b:2` as it may, or a map in braces."""
    text = cells.astype("str").str.strip().str.strip("{}")
    longest = text.iloc[text.str.len().argmax()]
    separator, mark = _separator(longest), "=" if "=" in longest else ":"
    if any("(" in cell for cell in sample):
        lists = pa.array(text.str.split(_outside_brackets(separator), regex=True), pa.list_(pa.string()))
    else:
        lists = pc.split_pattern(pa.array(text), separator)
    pairs = pc.utf8_trim(pc.list_flatten(lists), " \\")
    is_filled = pc.not_equal(pairs, "")
    rows = pc.list_parent_indices(lists).filter(is_filled).to_numpy()
    halves = pc.split_pattern(pairs.filter(is_filled), mark, max_splits=1, reverse=True)
    if len(bad := np.flatnonzero(pc.list_value_length(halves).to_numpy() != 2)):
        raise _unreadable(cells, origin, rows[bad[0]])
    names, written = (pc.utf8_trim(pc.list_element(halves, half), " \"'").to_pandas() for half in (0, 1))
    values, is_word = try_numbers(written)
    if is_word.any():
        raise _unreadable(cells, origin, rows[is_word.argmax()])
    return rows, names, values.to_numpy()


def _walk_entries(cells: pd.Series, origin: pd.DataFrame) -> tuple[Array, pd.Series, Array]:
    sizes, entries = np.zeros(len(cells), int), []
    for row, cell in zip(np.flatnonzero(cells.notna()), cells.dropna(), strict=True):
        if (found := _entries_in(cell)) is None:
            raise _unreadable(cells, origin, int(row))
        sizes[row] = len(found)
        entries += found
    table = pd.DataFrame(entries, columns=["name", "value"])
    return np.arange(len(cells)).repeat(sizes), table["name"], table["value"].to_numpy(float)


def _is_structure(text: str) -> bool:
    return bool(re.match(r"\s*(\[\s*[{\]]|\{.*\[\s*\{)", text))


def _entries_in(cell: Any) -> list[tuple[str, float]] | None:
    """None if it is no log. As text, it may be JSON, Python's or Athena's."""
    try:
        if isinstance(cell, str) and (found := _SQL_ENTRY.findall(cell)):
            return [(name, 0.0 if value in ("", "null") else float(value)) for name, value in found]
        if isinstance(cell, str):
            cell = (json.loads if '"name"' in cell else ast.literal_eval)(cell.strip() or "[]")
        return list(_entries(cell))
    except (ValueError, TypeError, SyntaxError, RecursionError, OverflowError):
        return None


def _entries(part: Any) -> Iterator[tuple[str, float]]:
    """`{name, value}` at any depth, as in `_ltrlog`, or the items of Parquet's map."""
    if isinstance(part, dict) and isinstance(part.get("name"), str):
        if part.keys() - {"name", "value"} or part["name"] == "":
            raise ValueError(part)
        if not isinstance(value := part.get("value"), dict):  # which the plugin's `extra_logging` is
            yield part["name"], float(value or 0)
    elif isinstance(part, tuple) and isinstance(part[0], str):
        yield part[0], float(np.nan if part[1] is None else part[1])
    elif isinstance(part, dict | list | np.ndarray):
        for each in part.values() if isinstance(part, dict) else part:
            yield from _entries(each)
    elif part is not None:
        raise TypeError(part)


def _unreadable(cells: pd.Series, origin: pd.DataFrame, row: int) -> DataError:
    return DataError(
        f"{where(origin.iloc[[row]])}: column {cells.name!r} holds features, and {str(cells.iloc[row])[:60]!r} is "
        "not a list of names with numbers, such as a=1.5,b=0. Export that row again, or remove it."
    )


def _from_lists(cells: pd.Series, sample: list[Any], origin: pd.DataFrame) -> pd.DataFrame | None:
    """`[1.5, 0]` as text. Lists of many lengths, such as a product's tags, are no vectors."""
    if np.mean([isinstance(cell, str) and bool(_LIST.fullmatch(cell.strip())) for cell in sample]) <= 0.5:
        return None
    text = cells.astype("str").str.strip("[]{} \t\r\n").str.replace(r"\s*,\s*|\s+", ",", regex=True)
    text = text[text.notna() & ~text.str.lower().isin(["", "null", "\\n"])]
    widths = text.str.count(",") + 1
    if len(odd := widths.index[widths != widths.mode()[0]]):
        if not _SAYS_FEATURES.search(str(cells.name)):
            return None
        raise DataError(f"{where(origin.loc[odd[:1]])}: the vectors in column {cells.name!r} must be of one length.")
    lists = pc.split_pattern(pa.array(text), ",")
    spread = {}
    for place in range(widths.iloc[0]):
        written = pc.list_element(lists, place).to_pandas().set_axis(text.index).reindex(cells.index)
        spread[f"{cells.name}.{place}"] = as_numbers(written, origin, f"a value in column {cells.name!r}")
    return pd.DataFrame(spread)


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | np.ndarray) and all(isinstance(x, float | int | np.number | None) for x in cell)


def _from_vectors(frame: pd.DataFrame, name: str, origin: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The values, and the columns that held them."""
    stem = name.removesuffix(".values")
    is_sparks = stem != name and any(f"{stem}.{field}" in frame for field in ("type", "indices"))
    parts = [f"{stem}.{field}" for field in _SPARK_FIELDS] if is_sparks else [name]
    try:
        values = _from_spark(frame.reindex(columns=parts)) if is_sparks else _dense(frame[name])
    except DataError:
        raise
    except (ValueError, TypeError, IndexError, OverflowError):
        raise DataError(
            f"{origin['file'].iloc[0]}: the vectors in column {stem!r} must be numbers, of one length"
            f"{', with indices below their size' * is_sparks}."
        ) from None
    return pd.DataFrame(values, index=frame.index).add_prefix(f"{stem if is_sparks else name}."), parts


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
    (width,) = {*map(int, sizes[is_sparse].unique()), *([] if dense is None else [dense.shape[1]])}
    values = _zeros(len(cells), width, cells) + np.nan if dense is None else dense
    if is_sparse.any():
        rows, values[is_sparse] = np.flatnonzero(is_sparse).repeat(indices[is_sparse].map(len)), 0
        places = np.concatenate(indices[is_sparse].tolist()).astype(int)
        if (places < 0).any():
            raise IndexError(places.min())
        values[rows, places] = np.concatenate(cells[is_sparse].tolist())
    return values


def _zeros(rows: int, width: int, cells: pd.Series) -> Array:
    if width > MAX_FEATURE_INDEX or rows * width > MAX_FEATURE_VALUES:
        raise DataError(
            f"Column {cells.name!r} has {rows:,} rows of {width:,} features, past the limit of {MAX_FEATURE_INDEX:,} "
            f"features or {MAX_FEATURE_VALUES:,} values. Use fewer features."
        )
    return np.zeros((rows, width), np.float32)
