"""A click log as it comes: a row an impression, or counts by position. It is reduced batch by batch as it is read."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import DataConfig
from harness.data.evidence import Clicks
from harness.data.hashing import combine, hash_text
from harness.errors import ConfigError, DataError
from harness.io.cells import as_numbers, as_text, without_yes_and_no
from harness.io.column_names import LOG_SPELLINGS
from harness.io.layout import Layout
from harness.io.reader import Batch
from harness.io.text import where

MAX_POSITION = 10_000
_CELL = ["pair", "position", "randomised"]


def count_clicks(batches: Iterable[Batch], layout: Layout) -> tuple[Batch, Clicks]:
    """The first row of each candidate, and what happened to it. Memory does not grow with the impressions."""
    frames, origins, counts, seen, rows_read = [], [], [], pd.Index([], dtype=np.uint64), 0
    labels, has_ids = layout.many("label"), bool(layout.one("doc"))
    for batch in batches:
        frame, pairs = batch.frame, _keys(batch.frame, layout.keys)
        places, rows_read = np.arange(rows_read, rows_read + len(frame)), rows_read + len(frame)
        pairs = pairs if has_ids else combine(pairs, places.astype(np.uint64))
        kept = combine(pairs, _keys(frame, labels)) if labels else pairs  # a judgment may come later
        is_new = ~pd.Series(kept).duplicated().to_numpy() & (seen.get_indexer(kept) < 0)
        seen = seen.append(pd.Index(kept[is_new]))
        frames.append(frame[is_new])
        origins.append(batch.origin.assign(pair=pairs, place=places)[is_new])
        counts.append(_summed(_impressions(batch, layout).assign(pair=pairs).dropna(subset="position")))
    frame, origin = (pd.concat(parts, ignore_index=True) for parts in (frames, origins))
    total, source = _summed(pd.concat(counts)), origin["file"].iloc[0]
    if not total["clicks"].any():
        raise DataError(f"{source} has no click in column {layout.one('click')!r} on a shown result.")
    if not has_ids and frame[[layout.one("query"), layout.one("position")]].dropna().duplicated().any():
        raise DataError(f"{source} shows a query more than once, and has no document ids. Set data.columns.doc.")
    total["position"] = total["position"].astype(np.int32) + int(total["position"].min() == 0)
    firsts = origin.pop("pair").drop_duplicates()
    total["row"] = firsts.index[pd.Index(firsts).get_indexer(total.pop("pair"))]
    return Batch(frame, origin), Clicks(total, len(frame))


def check_no_log_keys(config: DataConfig) -> None:
    for role in (role for role in LOG_SPELLINGS if config.columns.stated.get(role)):
        raise ConfigError(
            f"data.columns.{role} describes a click log, and no table here has both a click and a position column. "
            "Check data.columns.click and data.columns.position."
        )


def _keys(frame: pd.DataFrame, names: Sequence[str]) -> Array:
    keys = hash_text(as_text(frame[names[0]]).fillna(""))
    for name in names[1:]:
        keys = combine(keys, hash_text(as_text(frame[name]).fillna("")))
    return keys


def _summed(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.groupby(_CELL, sort=False, as_index=False).sum()


def _impressions(batch: Batch, layout: Layout) -> pd.DataFrame:
    """The position is NaN for a row that was never shown. `propensity` is summed over a row's impressions."""
    frame, origin = batch.frame, batch.origin

    def numbers(role: str, usual: float) -> pd.Series:
        if not (name := layout.one(role)):
            return pd.Series(usual, frame.index)
        return as_numbers(without_yes_and_no(frame[name]), origin, f"column {name!r}")

    def refuse(bad: pd.Series, problem: str) -> None:
        if bad.any():
            raise DataError(f"{where(origin[bad].head(1))}: {problem}")

    position, clicks, impressions = (
        numbers("position", np.nan).round(),
        numbers("click", 0).fillna(0),
        numbers("impressions", 1),
    )
    position = position.where((position >= 0) & (impressions != 0))
    shown = position.notna()
    refuse(position > MAX_POSITION, f"the position is past the limit of {MAX_POSITION:,}. Check data.columns.position.")
    refuse(
        ~shown & (clicks > 0),
        "a result was clicked, but has no position or no impression. Fill it in, or drop the row.",
    )
    refuse(
        shown & ~impressions.between(0, np.inf, "neither"), "the number of impressions must be 0 or more. Fill it in."
    )
    refuse(
        shown & ((clicks < 0) | (clicks > impressions)),
        f"column {layout.one('click')!r} must be from 0 to the row's number of impressions. "
        "If rows are counts, name the column of impressions in data.columns.impressions.",
    )
    counts = {
        "position": position,
        "randomised": numbers("randomised", 0) > 0,
        "impressions": impressions,
        "clicks": clicks,
    }
    if layout.one("propensity"):
        propensity = numbers("propensity", np.nan)
        refuse(
            shown & ~propensity.between(0, 1, "right"), "a propensity must be above 0 and at most 1. Is it inverted?"
        )
        counts["propensity"] = propensity * impressions
    return pd.DataFrame(counts)
