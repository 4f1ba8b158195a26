"""Cells of a table as ids, numbers or times. A cell that could mean two things is an error."""

import math
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.errors import DataError
from harness.io.text import where, without_half_characters

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-"]
_YES_OR_NO = {"yes": "1", "y": "1", "t": "1", "no": "0", "n": "0", "f": "0"}
_DECORATED_NUMBER = "[-+($€£ ]*[0-9][0-9,.' \xa0\u202f]*[%€)-]?"
_TRUTH = {"true": "1", "false": "0"}
_SPACES = "[\xa0\u2000-\u200a\u202f\u205f]"  # not the ideographic one, which people type on purpose
_INVISIBLE = "[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"  # not the joiners, which change how a word looks
_IN_PIECES = "[\u0300-\u036f\u3099\u309a]|[\u1100-\u1112][\u1161-\u1175]"  # accents, kana and Hangul from a Mac
_ROUNDED = r"\s*-?\d([.,]\d+)?[eE]\+[1-9]\d\s*"
_SAMPLED_IDS = 20


def as_written(cells: pd.Series) -> pd.Series:
    """Text without the blanks around it. A whole number that a library stored as a float loses its `.0`."""
    if pd.api.types.is_float_dtype(cells) and ((cells % 1 == 0) & (cells.abs() < 2**63))[cells.notna()].all():
        cells = cells.astype("Int64")
    elif cells.dtype == object:
        cells = pd.Series([_plain(cell) for cell in cells], cells.index, object, cells.name)
    text = cells.astype("str").str.strip()
    return text.mask(text == "")


def _plain(cell: object) -> object:
    if isinstance(cell, str):
        return cell if cell.isascii() else without_half_characters(cell)
    return int(cell) if isinstance(cell, float | Decimal) and math.isfinite(cell) and cell == int(cell) else cell


def as_text(cells: pd.Series) -> pd.Series:
    """Ids are opaque text, but for differences that nobody can see."""
    return as_seen(as_written(cells))


def as_seen(text: pd.Series) -> pd.Series:
    """With plain spaces, no invisible marks, and accents joined to their letters, whatever program saved it."""
    if pc.all(pc.string_is_ascii(pa.array(text, pa.large_string())), min_count=0).as_py():
        return text
    codes, distinct = pd.factorize(text)
    seen = distinct.str.replace(_SPACES, " ", regex=True).str.replace(_INVISIBLE, "", regex=True).str.strip()
    seen = seen.where(seen != "", distinct)
    seen = seen.where(~seen.str.contains(_IN_PIECES), seen.str.normalize("NFC"))  # NFC alone also merges rare kanji
    return pd.Series(seen.array.take(codes, allow_fill=True), text.index, name=text.name)


def with_ids_as_seen(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(**{name: as_seen(rows[name]) for name in ("query", "doc") if name in rows})


def as_name(cells: pd.Series) -> pd.Series:
    """The name of a grade or a category: unlike in an id, `1.0` is `1`."""
    return as_written(cells).str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def check_digits(ids: pd.Series, rows: pd.DataFrame) -> None:
    """A long id that has been a float has lost its last digits, and would match the wrong row or none."""
    if pd.api.types.is_float_dtype(ids):
        rounded = ids.abs() >= 2.0 ** (24 if ids.dtype.itemsize == 4 else 53)
    elif ids.dtype == object:
        rounded = ids.map(lambda cell: isinstance(cell, float) and abs(cell) >= 2**53)
    elif ids.dtype == "str" and try_numbers(ids.head(_SAMPLED_IDS))[1].mean() < 0.5:  # words may hold anything
        rounded = ids.str.contains("+", regex=False)
        rounded = rounded & ids.str.fullmatch(_ROUNDED) if rounded.any() else rounded
    else:
        return
    if rounded.any():
        raise DataError(
            f"{where(rows[rounded].head(1))}: {ids[rounded].iloc[0]} in column {ids.name!r} is a long id that was "
            "stored as a decimal number, and has lost its last digits. Export the column again, as text."
        )


def try_numbers(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The cells as floats, and which of them are neither a number nor missing."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float), pd.Series(False, index=cells.index)
    text = cells.astype("str").str.strip()
    try:
        return try_numbers(pd.Series(pa.array(text).cast(pa.float64()).to_pandas().array, index=cells.index))
    except pa.ArrowInvalid:
        text = text.str.lower().replace(_TRUTH).str.replace("\N{MINUS SIGN}", "-")
    text = text.mask(text.isin(MISSING))
    with_comma = text[text.str.fullmatch(r"[-+]?\d*,\d+(e[-+]?\d+)?")]
    could_be_thousands = with_comma.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all()
    if not could_be_thousands and not text.str.contains(".", regex=False).any():
        text = text.str.replace(",", ".")
    valid = text.str.fullmatch(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)")
    return text.where(valid).astype(float), text.notna() & ~valid


def as_numbers(cells: pd.Series, rows: pd.DataFrame, what: str, cure: str = "") -> pd.Series:
    numbers, bad = try_numbers(cells)
    if bad.any():
        value = str(cells[bad].iloc[0])[:40]
        cure = cure or "Write it plainly, with no units or thousands separators, or leave it empty."
        raise DataError(f"{where(rows[bad].head(1))}: {what} is {value!r}, which is not a number. {cure}")
    return numbers


def as_times(cells: pd.Series, rows: pd.DataFrame, name: str) -> pd.Series:
    """Numbers that order the rows in time."""
    if not pd.api.types.is_datetime64_any_dtype(cells):
        numbers, bad = try_numbers(cells)
        if not bad.any():
            return numbers
        cells = _dates(as_text(cells), rows, name)
    return (pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def _dates(text: pd.Series, rows: pd.DataFrame, name: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        iso = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        if iso.notna().sum() == text.notna().sum():
            return iso
        readings = [pd.to_datetime(text, dayfirst=first, utc=True, errors="coerce") for first in (False, True)]
    failures = [reading.isna() & text.notna() for reading in readings]
    whole = [reading for reading, failed in zip(readings, failures, strict=True) if not failed.any()]
    if whole and whole[0].equals(whole[-1]):
        return whole[0]
    doubtful = whole[0] != whole[1] if whole else min(failures, key=np.sum)
    problem = "could have the day or the month first" if whole else "is not a date like the others"
    raise DataError(
        f"{where(rows[doubtful].head(1))}: {text[doubtful].iloc[0]!r} in column {name!r} {problem}. "
        "Write dates as 2024-12-31."
    )


def kind_of(cells: pd.Series) -> str:
    """`feature`, `text`, `date` or `empty`, going by the values."""
    if cells.dtype.kind in "mM":
        return "date"
    if pd.api.types.is_numeric_dtype(cells):
        return "feature" if cells.iloc[:1000].notna().any() or cells.notna().any() else "empty"
    # Mostly numbers: a feature with a damaged cell, which must not be dropped in silence.
    filled = as_text(cells).dropna()
    sample = filled.iloc[:: len(filled) // 2000 + 1]
    numbers, bad = try_numbers(sample)
    is_date = sample.str.match(r"\d{1,4}[./-]\d{1,2}[./-]\d{2,4}\b")
    decorated = sample.str.fullmatch(_DECORATED_NUMBER)
    if len(sample) and is_date.mean() > 0.5:
        return "date"
    numeric = numbers.notna() | decorated
    return "feature" if numeric.sum() > (bad & ~decorated).sum() else "text" if len(sample) else "empty"


def as_flags(cells: pd.Series) -> pd.Series:
    """Numbers, with yes as 1 and no as 0. Anything else is missing."""
    return try_numbers(without_yes_and_no(cells))[0]


def without_yes_and_no(cells: pd.Series) -> pd.Series:
    if cells.dtype == "str" and cells.head(100).str.contains("[A-Za-z]").any():
        return cells.str.strip().str.lower().replace(_YES_OR_NO)
    return cells
