"""A click log as it comes: a row an impression, or counts by position. It is reduced batch by batch as it is read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import DataConfig
from harness.data.columns import assign_roles, could_be
from harness.data.hashing import combine, hash_text
from harness.errors import ConfigError, DataError, some
from harness.io.cells import as_numbers, as_text
from harness.io.column_names import find, require, simplify
from harness.io.text import where

Batch = tuple[pd.DataFrame, pd.DataFrame]  # some rows, and the file and line of each

# Usual names for each role. An earlier group wins; two names from one group are ambiguous.
LOG_SPELLINGS = {
    "click": ["click clicked isclick isclicked wasclicked clickbool clickflag", "clicks numclicks nclicks clickcount"],
    "position": ["position pos displayposition shownposition serpposition resultposition", "rank displayrank slot"],
    "impressions": ["impressions numimpressions nimpressions impressioncount imps shows"],
    "session": ["session sessionid", "searchid srchid requestid serpid"],
    "randomised": ["randomised randomized israndomised israndomized israndom randombool random shuffled isshuffled"],
    "propensity": ["propensity propensityscore examinationprobability"],
}
MAX_POSITION = 10_000
_YES_OR_NO = {"yes": "1", "y": "1", "t": "1", "no": "0", "n": "0", "f": "0"}
_CELL = ["pair", "position", "randomised"]


@dataclass(frozen=True, eq=False)
class ClickLog:
    """`frame` has the first row of each query and document, and `counts` what happened to each such `pair`."""

    frame: pd.DataFrame
    origin: pd.DataFrame  # also has each row's `pair`
    counts: pd.DataFrame  # `pair`, `position`, `randomised`, `impressions`, `clicks` and perhaps `propensity`
    columns: dict[str, str]  # by role
    config: DataConfig  # for reading the frame's other columns

    def other_columns(self) -> pd.DataFrame:
        """The frame without the log's own: ids, features and perhaps judgments."""
        return self.frame.drop(columns=list(self.columns.values()))


def log_columns(names: Sequence[str], config: DataConfig) -> dict[str, str]:
    """The columns of a log by role; none if the table has no clicks, or no positions to go with them."""
    given = {role: name for role in LOG_SPELLINGS if (name := getattr(config.columns, role))}
    label = config.columns.label or ()
    if len(label) == 1 and is_click_name(label[0]):
        given.setdefault("click", label[0])  # clicks are not judgments, whatever key they come under
    columns = {role: column for role, name in given.items() if (column := find(name, names))}
    alike = {role: _spelled(role, names, config) for role in LOG_SPELLINGS if role not in given and role not in columns}
    if not {"click", "position"} <= {*columns, *(role for role in alike if alike[role])}:
        if "click" in columns and config.columns.click:
            raise DataError("Clicks need the position that each result was shown at. Set data.columns.position.")
        return {}
    for role, name in given.items():
        require(name, names, f"data.columns.{role}")
    return columns | {role: found[0] for role, found in alike.items() if found}


def read_log(
    batches: Iterator[Batch], names: Sequence[str], config: DataConfig, has_judgments: bool
) -> ClickLog | None:
    """None if the table is no log. Judged rows that merely note a position and a click are none."""
    if not (columns := log_columns(names, config)) or not (first := next(batches, None)):
        return None
    frame, source = first[0], first[1]["file"].iloc[0]
    if config.columns.label and find(config.columns.label[0], [columns["click"]]):
        config = replace(config, columns=replace(config.columns, label=None))
    if "session" in columns and not any(
        could_be(name, ["query"], config) for name in frame if name != columns["session"]
    ):
        del columns["session"]  # each search is a query of its own
    reading = replace(config, incumbent=None if config.incumbent_column == columns["position"] else config.incumbent)
    roles = assign_roles(frame.drop(columns=list(columns.values())), reading, source)
    ids = [roles[role][0] for role in ("query", "doc", "fold") if role in roles]
    is_named = config.columns.click or config.columns.position or "impressions" in columns
    if ("label" in roles or has_judgments) and not (is_named or ("doc" in roles and frame.duplicated(ids).any())):
        return None
    for role in ("click", "position"):
        if not getattr(config.columns, role) and len(rivals := _spelled(role, names, config)) > 1:
            raise DataError(f"{source}: {some(rivals)} could each be the {role}. Set data.columns.{role}.")
    log = ClickLog(*_reduce(chain([first], batches), columns, roles), columns, reading)
    if (
        "doc" not in roles
        and log.frame[roles["query"][0]]
        .to_frame()
        .assign(at=log.frame[columns["position"]])
        .dropna()
        .duplicated()
        .any()
    ):
        raise DataError(f"{source} shows a query more than once, and has no document ids. Set data.columns.doc.")
    return log


def check_no_log_keys(config: DataConfig) -> None:
    for role in (role for role in LOG_SPELLINGS if getattr(config.columns, role)):
        raise ConfigError(
            f"data.columns.{role} describes a click log, and no table here has both a click and a position column. "
            "Check data.columns.click and data.columns.position."
        )


def is_click_name(name: str) -> bool:
    return _is("click", name)


def _is(role: str, name: str) -> bool:
    return simplify(name) in " ".join(LOG_SPELLINGS[role]).split()


def _spelled(role: str, names: Sequence[str], config: DataConfig) -> list[str]:
    taken = {
        find(name, names) for name in (config.columns.query, config.columns.group, *(config.features or ())) if name
    }
    groups = ([name for name in names if simplify(name) in group.split()] for group in LOG_SPELLINGS[role])
    return next(filter(None, ([name for name in group if name not in taken] for group in groups)), [])


def _reduce(
    batches: Iterable[Batch], columns: dict[str, str], roles: dict[str, list[str]]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Memory follows the number of pairs and positions, and not of impressions."""
    frames, origins, counts, seen, rows_read = [], [], [], pd.Index([], dtype=np.uint64), 0
    for frame, origin in batches:
        pairs = _keys(frame, [roles[role][0] for role in ("query", "doc", "fold") if role in roles])
        places, rows_read = np.arange(rows_read, rows_read + len(frame)), rows_read + len(frame)
        pairs = pairs if "doc" in roles else combine(pairs, places.astype(np.uint64))
        kept = combine(pairs, _keys(frame, roles["label"])) if "label" in roles else pairs  # a judgment may come later
        is_new = ~pd.Series(kept).duplicated().to_numpy() & (seen.get_indexer(kept) < 0)
        seen = seen.append(pd.Index(kept[is_new]))
        frames.append(frame[is_new])
        origins.append(origin.assign(pair=pairs, log_row=places)[is_new])
        counts.append(_summed(_impressions(frame, origin, columns).assign(pair=pairs).dropna(subset="position")))
    total = _summed(pd.concat(counts))
    if not total["clicks"].any():
        raise DataError(f"{origins[0]['file'].iloc[0]} has no click in column {columns['click']!r} on a shown result.")
    total["position"] = total["position"].astype(np.int32) + int(total["position"].min() == 0)
    return pd.concat(frames, ignore_index=True), pd.concat(origins, ignore_index=True), total


def _keys(frame: pd.DataFrame, names: Sequence[str]) -> Array:
    keys = hash_text(as_text(frame[names[0]]).fillna(""))
    for name in names[1:]:
        keys = combine(keys, hash_text(as_text(frame[name]).fillna("")))
    return keys


def _summed(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.groupby(_CELL, sort=False, as_index=False).sum()


def _impressions(frame: pd.DataFrame, origin: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """The position is NaN for a row that was never shown. `propensity` is summed over a row's impressions."""

    def numbers(role: str, usual: float) -> pd.Series:
        if role not in columns:
            return pd.Series(usual, frame.index)
        cells = frame[columns[role]]
        if cells.dtype == "str" and cells.head(100).str.contains("[A-Za-z]").any():
            cells = cells.str.strip().str.lower().replace(_YES_OR_NO)
        return as_numbers(cells, origin, f"column {columns[role]!r}")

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
        f"column {columns['click']!r} must be from 0 to the row's number of impressions. "
        "If rows are counts, name the column of impressions in data.columns.impressions.",
    )
    counts = {
        "position": position,
        "randomised": numbers("randomised", 0) > 0,
        "impressions": impressions,
        "clicks": clicks,
    }
    if "propensity" in columns:
        propensity = numbers("propensity", np.nan)
        refuse(
            shown & ~propensity.between(0, 1, "right"), "a propensity must be above 0 and at most 1. Is it inverted?"
        )
        counts["propensity"] = propensity * impressions
    return pd.DataFrame(counts)
