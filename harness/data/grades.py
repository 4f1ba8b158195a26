"""What people's labels mean: cells become grades, a pair's several grades become one, and their scale is decided."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import DataConfig
from harness.data.dataset import Form
from harness.data.evidence import HumanGrades, Scale
from harness.data.hashing import pair_keys
from harness.errors import DataError, count, some
from harness.io.cells import as_name, as_numbers
from harness.io.questions import Answer, ask, is_open
from harness.io.text import where

_MIN_LABELS = 20  # fewer labels can lack a grade by chance, so they are taken as they are
_RARE_ZEROS = 0.05  # a smaller share of zeros may be strays. Asking in this band keeps one cell from changing the mode
_LONGEST_RATING_SCALE = 10  # labels with more values are counts or scores
_CODES = (9, 99, 999)  # which surveys use for "no answer"
_EXPECTED_ABOVE = 30  # so many high grades do not all go missing by chance, even if new documents are far worse


def as_labels(cells: pd.Series, rows: pd.DataFrame, form: Form, config: DataConfig, notes: list[str]) -> pd.Series:
    """Grades on the input's own scale, with NaN for unjudged."""
    labels = label_numbers(cells, rows, config.grades)
    if form == "table":
        _check_minus_one(labels, rows, config)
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


def label_numbers(cells: pd.Series, rows: pd.DataFrame, grades: Mapping[str, float | None] | None) -> pd.Series:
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
        rules = {"mean": "their mean", "majority": "the commonest", "latest": "the last one"}
        if not is_open("data.columns.label"):
            ask(
                f"{where(clash)}: query {clash['query'].iloc[0]!r}{doc} has the grades "
                f"{', '.join(f'{grade:g}' for grade in clash['label'][:4])}. The median, max or min may count too.",
                *(Answer("data.duplicates", name, f"{which} is to count") for name, which in rules.items()),
            )
        rule = "mean"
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


def decide_scale(
    labels: Array, has_unjudged: bool, form: Form, config: DataConfig, source: object, notes: list[str]
) -> tuple[Scale, bool]:
    """And whether only positives are marked. `labels` are those of the judged pairs, as written."""
    worst, best = config.scale or (_worst_grade(labels, has_unjudged, form, config, source), labels.max())
    if worst:
        notes.append(f"Grades run from {worst:g} to {best:g}, so {worst:g} is read as irrelevant (see data.scale).")
    only_positives = has_unjudged and _only_positives(labels - worst, config, source)
    if only_positives:
        notes.append("Only positives are marked, so all other rows count as irrelevant (see data.only_positives).")
    return Scale(float(worst), float(best)), bool(only_positives)


def _worst_grade(labels: Array, has_unjudged: bool, form: Form, config: DataConfig, source: object) -> float:
    levels = np.unique(labels).tolist()
    low, top = levels[0], levels[-1]
    is_rating = len(levels) <= _LONGEST_RATING_SCALE or 1 <= low <= top <= _LONGEST_RATING_SCALE
    if len(labels) >= _MIN_LABELS and len(levels) > 2 and top in _CODES and levels[-2] <= 5 and is_rating:
        _ask(
            f"{source} has grades up to {levels[-2]:g}, and then {top:g}.",
            Answer("data.grades", {f"{top:g}": None}, "that means unjudged"),
            Answer("data.scale", [low, top], "it is a grade"),
        )
    if len(labels) < _MIN_LABELS or config.only_positives or not is_rating or len(levels) == 1:
        return 0.0
    if low == 0:
        if not has_unjudged and len(levels) > 2 and levels[1] == 1 and np.mean(labels == 0) < _RARE_ZEROS / 5:
            _ask(
                f"{source} has grades from 1 to {top:g}, and {count(np.sum(labels == 0), 'label')} of 0.",
                Answer("data.scale", [0, top], "0 is the worst grade; if 1 is, mend the zeros"),
            )
        return 0.0
    if form == "qrels" and len(levels) <= 3 and has_unjudged:  # many collections publish only their relevant grades
        return 0.0
    if low != 1 or has_unjudged:  # else it is a scale from 1, as no list of candidates is relevant throughout
        key, value = ("data.only_positives", True) if has_unjudged else ("data.scale", [0, top])
        _ask(
            f"{source} has labels from {low:g} to {top:g} and no 0.",
            Answer("data.scale", [low, top], f"{low:g} means irrelevant"),
            Answer(key, value, "every one of them means relevant"),
        )
    return float(low)


def _only_positives(grades: Array, config: DataConfig, source: object) -> bool:
    if config.only_positives is not None:
        return config.only_positives
    zeros = int(np.sum(grades == 0))
    in_doubt = zeros < _RARE_ZEROS * len(grades) and (zeros or len(np.unique(grades)) > _LONGEST_RATING_SCALE)
    if in_doubt and len(grades) >= _MIN_LABELS:
        _ask(
            f"In {source}, {zeros:,} of {count(len(grades), 'label')} say irrelevant, and other rows have no label.",
            Answer("data.only_positives", True, "only relevant documents were marked"),
            Answer("data.only_positives", False, "the labelled rows were judged, and the others never looked at"),
        )
    return zeros == 0


def _check_minus_one(labels: pd.Series, rows: pd.DataFrame, config: DataConfig) -> None:
    """In a table, -1 is taken as unjudged only beside grades that no one would extend down to -1."""
    if config.negative != "auto" or config.scale or labels.count() < _MIN_LABELS or not (labels == -1).any():
        return
    if labels.max() <= 2 or labels.min() < -1 or labels.isna().any():
        _ask(
            f"{where(rows[labels == -1].head(1))}: the label -1 could be a grade or could mean unjudged.",
            Answer("data.scale", [float(labels.min()), float(labels.max())], "it is a grade"),
            Answer("data.negative", "unjudged", "it means unjudged"),
        )


def _ask(text: str, *answers: Answer) -> None:
    """About the scale, which is idle while the label's column is open, or another question about its scale."""
    if not (is_open("data.columns.label") or is_open("data.scale")):
        ask(text, *answers)


def onto_scale(votes: pd.DataFrame, grades: HumanGrades, config: DataConfig) -> pd.Series:
    """Later judgments as stored labels, if they are on the scale of the earlier grades."""
    labels, scale, earlier = votes["label"], grades.scale, grades.labels
    if config.scale and config.scale[1] - config.scale[0] == scale.best - scale.worst:
        return labels - config.scale[0]
    if (
        config.scale and config.scale[0] == scale.worst and config.scale[1] > scale.best
    ):  # the earlier judgments did not reach the top grade
        return labels - scale.worst
    many = len(labels) >= _MIN_LABELS
    too_high = labels.max() > scale.best + 1 or (many and np.mean(labels > scale.best) > _RARE_ZEROS)
    starts_higher = many and labels.min() >= scale.worst + 1 and labels.nunique() > 1 and not grades.only_positives
    top = labels.max() - scale.worst
    above_for_each = np.sum(earlier > top) / max(np.sum((earlier > 0) & (earlier <= top)), 1)
    stops_lower = (
        top <= (scale.best - scale.worst) / 2 and above_for_each * np.sum(labels > scale.worst) >= _EXPECTED_ABOVE
    )
    if config.scale or labels.min() < scale.worst or too_high or starts_higher or stops_lower:
        raise DataError(
            f"The labels in {votes['file'].iloc[0]} run from {labels.min():g} to {labels.max():g}, but the earlier "
            f"judgments are on a scale from {scale}. State the new file's scale with data.scale=[WORST,BEST] if it "
            "has as many steps, or only adds higher grades. Otherwise map its labels with data.grades."
        )
    return labels - scale.worst
