"""Cells become grades, and several judgments of one pair become one."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from harness.config import DataConfig
from harness.data.hashing import pair_keys
from harness.data.scale import Form, check_minus_one
from harness.errors import DataError, count, some
from harness.io.cells import as_name, as_numbers, try_numbers
from harness.io.text import where


def as_labels(cells: pd.Series, rows: pd.DataFrame, form: Form, config: DataConfig, notes: list[str]) -> pd.Series:
    """Grades on the input's own scale, with NaN for unjudged."""
    labels = _as_numbers(cells, rows, config.grades)
    if form == "table":
        check_minus_one(labels, rows, config)
    worst, best = config.scale or (0, np.inf)
    negative = labels < min(worst, 0)
    if (off_scale := ~negative & ((labels < worst) | (labels > best))).any():
        raise DataError(
            f"{where(rows[off_scale].head(1))}: the label {labels[off_scale].iloc[0]:g} is not on the scale from "
            f"{worst:g} to {best:g} that data.scale states. Mend the label, or the key."
        )
    if config.negative == "auto" and (odd := negative & (labels % 1 != 0)).any():
        raise DataError(
            f"{where(rows[odd].head(1))}: the label {labels[odd].iloc[0]:g} is below 0. State the scale with "
            "data.scale=[WORST,BEST], or set data.negative=junk or data.negative=unjudged."
        )
    unjudged = negative & (labels == -1 if config.negative == "auto" else config.negative == "unjudged")
    for chosen, reading in ((unjudged, "unjudged"), (negative & ~unjudged, f"junk, at grade {worst:g}")):
        if chosen.any():
            values = ", ".join(f"{value:g}" for value in sorted(labels[chosen].unique())[-3:])
            notes.append(f"{count(chosen.sum(), 'label')} of {values} read as {reading} (see data.negative).")
    return labels.clip(lower=worst).mask(unjudged) + 0.0


def as_model_labels(cells: pd.Series, rows: pd.DataFrame, config: DataConfig) -> pd.Series:
    """A model judge's labels or scores. Their scale is its own, so only grades that are words are mapped."""
    return _as_numbers(
        cells, rows, {"no": 0, "yes": 1} | (config.grades or {}) if try_numbers(cells)[1].any() else None
    )


def _as_numbers(cells: pd.Series, rows: pd.DataFrame, grades: Mapping[str, float | None] | None) -> pd.Series:
    if grades:
        mapping = dict(zip(as_name(pd.Series(list(grades))).str.casefold(), map(str, grades.values()), strict=True))
        cells = as_name(cells).str.casefold().replace(mapping)
    labels = as_numbers(cells, rows, "the label", "Map named grades to numbers, as in data.grades='{bad:0,good:1}'.")
    if (endless := np.isinf(labels)).any():
        raise DataError(f"{where(rows[endless].head(1))}: the label is infinite. Give it a grade.")
    return labels


def merge_judgments(votes: pd.DataFrame, keys: pd.Series, config: DataConfig, notes: list[str]) -> pd.Series:
    """One grade for each key, from all its votes. Unequal votes need the rule in `data.duplicates`."""
    votes = votes.assign(key=keys)[votes["label"].notna()]
    repeated = votes["key"].duplicated(keep=False)
    single, votes = votes[~repeated].set_index("key")["label"], votes[repeated]
    if not len(votes):
        return single
    grouped = votes.groupby("key", sort=False)["label"]
    disputed = grouped.transform("min") != grouped.transform("max")
    rule = config.duplicates
    if not disputed.any():
        notes.append(f"{count(grouped.ngroups, 'pair')} judged more than once with equal grades: collapsed.")
        return pd.concat([single, grouped.first()])
    if rule is None:
        clash = votes[votes["key"] == votes["key"][disputed].iloc[0]]
        doc = f", document {clash['doc'].iloc[0]!r}" if "doc" in clash else ""
        raise DataError(
            f"{where(clash)}: query {clash['query'].iloc[0]!r}{doc} has the grades "
            f"{', '.join(f'{grade:g}' for grade in clash['label'][:4])}. "
            "Set data.duplicates to mean, median, max, min, majority or latest."
        )
    tally = votes.groupby(["key", "label"]).size()
    notes.append(f"{count(grouped.ngroups, 'pair')} judged more than once, merged by {rule}. {_agreement(tally)}")
    if rule == "majority":  # a draw goes to the lowest of the leading grades
        merged = tally.sort_values(ascending=False, kind="stable").reset_index().groupby("key")["label"].first()
    elif rule == "latest":
        in_order = votes.sort_values("time", kind="stable") if "time" in votes else votes
        merged = in_order.groupby("key")["label"].last()
    else:
        merged = grouped.agg(rule)
    return pd.concat([single, merged])


def collapse(votes: pd.DataFrame, config: DataConfig, notes: list[str]) -> pd.DataFrame:
    """The first row of each query and document, with the merged grade."""
    keys = pd.Series(pair_keys(votes), index=votes.index)
    first = ~keys.duplicated()
    if first.all():
        return votes
    return votes[first].assign(label=keys[first].map(merge_judgments(votes, keys, config, notes)))


def no_match(first_name: str, first: pd.DataFrame, second_name: str, second: pd.DataFrame) -> DataError:
    ours, theirs = (some(map(repr, zip(t["query"][:3], t["doc"][:3], strict=True))) for t in (first, second))
    return DataError(
        f"No (query, doc) pair is in both {first_name}, with {ours or 'none'}, and {second_name}, with {theirs}. "
        "Make the ids alike: they are compared as text."
    )


def _agreement(tally: pd.Series) -> str:
    """Exact agreement between two raters of a pair, and Krippendorff's interval α."""
    grades = tally.index.get_level_values("label").to_numpy()
    sums = pd.DataFrame({"n": tally, "x": tally * grades, "xx": tally * grades**2, "same": tally * (tally - 1)})
    pair, total = sums.groupby("key").sum(), sums.sum()
    within = ((pair["n"] * pair["xx"] - pair["x"] ** 2) / (pair["n"] - 1)).sum()
    overall = (total["n"] * total["xx"] - total["x"] ** 2) / (total["n"] - 1)
    exact = total["same"] / (pair["n"] * (pair["n"] - 1)).sum()
    return f"Raters agree exactly {exact:.0%} of the time; Krippendorff's α is {1 - within / overall:.3f}."
