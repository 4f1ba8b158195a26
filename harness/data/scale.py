"""What the labels mean: the scale that they are on, and whether only positives are marked. Decided here, once."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import DataConfig
from harness.errors import DataError, count
from harness.io.text import where

# Qrels and LETOR files have conventions: 0 is irrelevant and -1 is unjudged. A table has none.
Form = Literal["qrels", "letor", "table"]

MIN_LABELS = 20  # fewer labels can lack a grade by chance, so they are taken as they are
_RARE_ZEROS = 0.05  # a smaller share of zeros may be strays. Asking in this band keeps one cell from changing the mode
_LONGEST_RATING_SCALE = 10  # labels with more values are counts or scores
_CODES = (9, 99, 999)  # which surveys use for "no answer"
_EXPECTED_ABOVE = 30  # so many high grades do not all go missing by chance, even if new documents are far worse


@dataclass(frozen=True)
class Scale:
    """The worst and the best grade, as the input writes them. A stored label is its distance from the worst."""

    worst: float = 0.0
    best: float = 1.0
    only_positives: bool = False  # a row without a label counts as irrelevant, and nothing is estimated
    from_clicks: bool = False  # nobody judged anything, and the labels are raw click rates
    from_model: bool = False  # nobody judged anything, and the labels are a model judge's

    @property
    def is_unjudged(self) -> bool:
        """The labels stand in until people's judgments take their place."""
        return self.from_clicks or self.from_model

    def __str__(self) -> str:
        return f"{self.worst:g} to {self.best:g}"


def decide_scale(
    labels: Array, has_unjudged: bool, form: Form, config: DataConfig, source: object, notes: list[str]
) -> Scale:
    """`labels` are those of the judged pairs, as written."""
    worst, best = config.scale or (_worst_grade(labels, has_unjudged, form, config, source), labels.max())
    if worst:
        notes.append(f"Grades run from {worst:g} to {best:g}, so {worst:g} is read as irrelevant (see data.scale).")
    only_positives = has_unjudged and _only_positives(labels - worst, config, source)
    if only_positives:
        notes.append("Only positives are marked, so all other rows count as irrelevant (see data.only_positives).")
    return Scale(float(worst), float(best), only_positives)


def _worst_grade(labels: Array, has_unjudged: bool, form: Form, config: DataConfig, source: object) -> float:
    levels = np.unique(labels)
    is_rating = len(levels) <= _LONGEST_RATING_SCALE or 1 <= levels[0] <= levels[-1] <= _LONGEST_RATING_SCALE
    if len(labels) >= MIN_LABELS and len(levels) > 2 and levels[-1] in _CODES and levels[-2] <= 5 and is_rating:
        raise DataError(
            f"{source} has grades up to {levels[-2]:g}, and then {levels[-1]:g}. If that means unjudged, set "
            f"data.grades='{{{levels[-1]:g}:null}}'. If it is a grade, set data.scale=[{levels[0]:g},{levels[-1]:g}]."
        )
    if len(labels) < MIN_LABELS or config.only_positives or not is_rating:
        return 0.0
    if levels[0] == 0:
        if not has_unjudged and len(levels) > 2 and levels[1] == 1 and np.mean(labels == 0) < _RARE_ZEROS / 5:
            raise DataError(
                f"{source} has grades from 1 to {levels[-1]:g}, and {count(np.sum(labels == 0), 'label')} of 0. "
                f"If 1 is the worst grade, mend the zeros. If 0 is, set data.scale=[0,{levels[-1]:g}]."
            )
        return 0.0
    if len(levels) == 1:  # a plain mark
        return 0.0
    if form == "qrels" and len(levels) <= 3 and has_unjudged:  # many collections publish only their relevant grades
        return 0.0
    if levels[0] == 1 and not has_unjudged:  # no list of candidates is relevant throughout
        return 1.0
    otherwise = "data.only_positives=true" if has_unjudged else f"data.scale=[0,{levels[-1]:g}]"
    raise DataError(
        f"{source} has labels from {levels[0]:g} to {levels[-1]:g} and no 0. If {levels[0]:g} means irrelevant, set "
        f"data.scale=[{levels[0]:g},{levels[-1]:g}]. If every one of them means relevant, set {otherwise}."
    )


def _only_positives(grades: Array, config: DataConfig, source: object) -> bool:
    if config.only_positives is not None:
        return config.only_positives
    zeros = int(np.sum(grades == 0))
    in_doubt = zeros < _RARE_ZEROS * len(grades) and (zeros or len(np.unique(grades)) > _LONGEST_RATING_SCALE)
    if in_doubt and len(grades) >= MIN_LABELS:
        raise DataError(
            f"In {source}, {zeros:,} of {count(len(grades), 'label')} say irrelevant, and other rows have no label. "
            "If only relevant documents were marked, set data.only_positives=true. If the labelled rows were "
            "judged and the others never looked at, set data.only_positives=false."
        )
    return zeros == 0


def check_minus_one(labels: pd.Series, rows: pd.DataFrame, config: DataConfig) -> None:
    """In a table, -1 is taken as unjudged only beside grades that no one would extend down to -1."""
    if config.negative != "auto" or config.scale or labels.count() < MIN_LABELS or not (labels == -1).any():
        return
    if labels.max() <= 2 or labels.min() < -1 or labels.isna().any():
        raise DataError(
            f"{where(rows[labels == -1].head(1))}: the label -1 could be a grade or could mean unjudged. If it is a "
            f"grade, set data.scale=[{labels.min():g},{labels.max():g}]. If not, set data.negative=unjudged."
        )


def onto_scale(votes: pd.DataFrame, scale: Scale, earlier: Array, config: DataConfig) -> pd.Series:
    """Later judgments as stored labels, if they are on the scale of the `earlier` stored ones."""
    labels = votes["label"]
    if config.scale and config.scale[1] - config.scale[0] == scale.best - scale.worst:
        return labels - config.scale[0]
    if (
        config.scale and config.scale[0] == scale.worst and config.scale[1] > scale.best
    ):  # the earlier judgments did not reach the top grade
        return labels - scale.worst
    many = len(labels) >= MIN_LABELS
    too_high = labels.max() > scale.best + 1 or (many and np.mean(labels > scale.best) > _RARE_ZEROS)
    starts_higher = many and labels.min() >= scale.worst + 1 and labels.nunique() > 1 and not scale.only_positives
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
