"""Which columns are features. Only plain numbers, under a harmless name, become features unasked."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import DataConfig
from harness.data.dataset import Schema
from harness.errors import ConfigError, suggest
from harness.io.cells import as_name, as_numbers, kind_of, try_numbers
from harness.io.column_names import LOG_SPELLINGS, find, other_kind, require
from harness.io.layout import Layout
from harness.io.reader import Batch
from harness.io.spool import blocks_of, spooled


def read_features(batch: Batch, layout: Layout, config: DataConfig) -> tuple[Array, Schema]:
    """The feature matrix, and what each column was taken for."""
    log = {name: role for name, role in layout.by_column.items() if role in LOG_SPELLINGS}
    frame, origin, described = batch.frame.drop(columns=list(log)), batch.origin, layout.by_column
    categorical = {require(name, list(frame), "data.categorical") for name in config.categorical}
    patterns = config.features or ()
    asked = categorical | {find(name, list(frame)) for name in patterns if not name.startswith("-")}
    dropped = {name for name in frame for rule in patterns if rule[:1] == "-" and _matches(rule[1:], name)}
    columns, categories, on_request, left_out = {}, {}, [], {}
    for name in frame:
        if described.get(name) == "label":
            if name in asked:
                raise ConfigError(f"Column {name!r} is the label, so it cannot be a feature.")
            continue
        kind = described.get(name) or kind_of(frame[name])
        if name not in described and kind in ("feature", "text", "empty") and (by_name := other_kind(name)):
            if kind == "feature" and name not in asked:
                left_out[name] = by_name
            kind = by_name.partition(" ")[2]
        if (
            kind == "feature"
            and name in dropped
            and frame[name].dtype.kind != "f"
            and try_numbers(frame[name])[1].any()
        ):
            kind = "text"
        if kind != "feature" and name not in asked:
            described.setdefault(name, f"not used ({kind})")
            continue
        if name in categorical or (kind != "feature" and try_numbers(frame[name])[1].any()):
            codes, levels = pd.factorize(as_name(frame[name]), sort=True)
            columns[name], categories[name] = np.where(codes < 0, np.nan, codes), list(levels)
        elif frame[name].dtype in (np.float32, np.float64, np.int64):
            columns[name] = frame[name].to_numpy()
        else:
            cure = f"Write it without units or thousands separators, or drop the column: data.features=[-{name}]."
            columns[name] = as_numbers(frame[name], origin, f"column {name!r}", cure).to_numpy()
        if kind != "feature" and name not in categorical:
            on_request.append(name)
        use = "categorical feature" if name in categories else "feature"
        described[name] = f"{described[name]} and {use}" if name in described else use
    in_order = {name: described[name] for name in frame} | log
    schema = Schema(tuple(columns), categories, tuple(on_request), in_order, left_out=left_out)
    if batch.spooled and list(batch.spooled) == list(columns):
        return batch.matrix, schema
    return spooled(_stack(list(columns.values()), rows) for rows in blocks_of(len(frame), len(columns))), schema


def select_features(schema: Schema, patterns: Sequence[str] | None, key: str = "data.features") -> tuple[str, ...]:
    """The features that `data.features` chooses: names or globs to keep, and with `-` in front to drop."""
    usual = [name for name in schema.features if name not in schema.on_request]
    chosen = set() if any(not rule.startswith("-") for rule in patterns or ()) else set(usual)
    for rule in sorted(patterns or (), key=lambda rule: rule.startswith("-")):
        pattern = rule.removeprefix("-")
        exact = find(pattern, [*schema.features, *(schema.roles if rule.startswith("-") else ())])
        among = [*usual, *(schema.roles if rule.startswith("-") else ())]
        matched = {exact} if exact and "*" not in pattern else {n for n in among if _matches(pattern, n)}
        if not matched:
            raise ConfigError(f"{key}: no column matches {pattern!r}. {suggest(pattern, usual)}")
        chosen = chosen - matched if rule.startswith("-") else chosen | matched
    return tuple(name for name in schema.features if name in chosen)


def _matches(pattern: str, name: str) -> bool:
    return fnmatchcase(name.casefold(), pattern.casefold()) or ("*" not in pattern and bool(find(pattern, [name])))


def _stack(columns: list[Array], rows: slice) -> Array:
    block = np.empty((rows.stop - rows.start, len(columns)), np.float32)
    with np.errstate(over="ignore"):
        for place, column in enumerate(columns):
            block[:, place] = column[rows]
    return block
