"""What is known of relevance: people's grades, clicks and model judges, which of them decides, and the words for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.records.summary import View

_MAX_GRADES = 11  # a judge's labels with more values are scores
_TOP_GRADE = 3  # that a judge's highest score stands for


@dataclass(frozen=True)
class Kind:
    """A kind of evidence, as the rest of the harness needs to know it. `estimation/` has a module of the same name."""

    name: str
    noun: str
    basis: str  # what a verdict rests on
    known: str = "judged"  # of a result that has a label
    covered: str = "judged"  # of that share of a run's top
    unknown: str = "Unjudged documents"  # a heading for the others
    gap: str = "Nobody judged {share}, so those grades are estimated{how}. The interval allows for that."
    why_open: str = "whether {winner} beats {baseline} depends on results that nobody has judged"
    views: Mapping[View, str] = field(
        default_factory=lambda: {"estimated": "estimated", "plain": "unjudged as 0", "condensed": "judged only"}
    )
    has_no_pool: str = ""  # if the audits of a pool of judgments do not apply, the reason
    has_grades: bool = True
    is_opinion: bool = False  # it settles nothing until people have checked a sample of it


JUDGMENTS = Kind("judgments", "judgments", "people's grades{columns}, from {scale}")
MARKS = Kind("marks", "judgments", "people's marks{columns}, up to {scale.best:g}, with all else as irrelevant")
CLICKS = Kind(
    "clicks",
    "clicks",
    "users' clicks{columns}, corrected for position",
    known="shown",
    covered="in the log",
    unknown="Results that were never shown",
    gap="Users never saw {share}, so those clicks are estimated. The interval allows for that.",
    why_open="these clicks cannot show whether {winner} beats {baseline}",
    views={"estimated": "debiased", "plain": "raw clicks", "condensed": "shown only"},
    has_no_pool="They are about judgments, and there are only clicks.",
    has_grades=False,
)
MODEL_LABELS = Kind(
    "model_labels",
    "model labels",
    "the labels of the model judge {judges}, as grades from {scale}",
    known="model-labelled",
    covered="labelled",
    gap="The judge has not labelled {share}, so those labels are estimated.",
    is_opinion=True,
)
KINDS = {kind.name: kind for kind in (JUDGMENTS, MARKS, CLICKS, MODEL_LABELS)}


class Scale(NamedTuple):
    """The worst and the best grade, as the input writes them. A stored label is its distance from the worst."""

    worst: float = 0.0
    best: float = 1.0

    def __str__(self) -> str:
        return f"{self.worst:g} to {self.best:g}"


class Citation(NamedTuple):
    """What a report shows of one row's evidence."""

    grade: float = np.nan
    clicks: tuple[int, int] | None = None  # and impressions


class Basis:
    """One body of evidence, as a review could rest on it. Arrays have a place for each of the data's rows."""

    @property
    def kind(self) -> Kind:
        raise NotImplementedError

    @property
    def labels(self) -> Array:
        """From 0, with NaN for a row that has none."""
        raise NotImplementedError

    @property
    def scale(self) -> Scale:
        return Scale()

    @property
    def known(self) -> Array:
        """A mask of the rows whose relevance counts as known."""
        return np.asarray(~np.isnan(self.labels))

    @property
    def measurable(self) -> Array:
        """A mask of the rows that make their query fit to test."""
        return np.asarray(~np.isnan(self.labels))

    def cite(self, row: int) -> Citation:
        return Citation(self.labels[row] + self.scale.worst)


def no_judgments() -> pd.DataFrame:
    text = pd.Series(dtype="str")
    return pd.DataFrame({"query": text, "doc": text, "label": pd.Series(dtype=float)})


class LaterRounds(NamedTuple):
    """How the grades that were added after the data was read came to be asked for."""

    is_new: Array  # a mask of the rows that were first judged in them
    chances: Array  # the one that each row had if it was drawn at random, and else 1
    calibrate: bool  # enough were drawn at random to measure what lies outside the pool
    sampled_from: Array  # a mask of the rows of a model judge's that the draw stands for


@dataclass(frozen=True, eq=False)
class HumanGrades(Basis):
    table: pd.DataFrame  # `label`, and `junk` if qrels have grades below 0
    on_scale: Scale
    only_positives: bool = False  # a row without a label counts as irrelevant, and nothing is estimated
    outside: pd.DataFrame = field(default_factory=no_judgments)  # judged, and no candidates; they count in ideal lists
    later: LaterRounds | None = None

    @property
    def kind(self) -> Kind:
        return MARKS if self.only_positives else JUDGMENTS

    @property
    def labels(self) -> Array:
        return np.asarray(self.table["label"].to_numpy())

    @property
    def scale(self) -> Scale:
        return self.on_scale

    @property
    def known(self) -> Array:
        return np.asarray(super().known | self.only_positives)

    @property
    def measurable(self) -> Array:
        return np.asarray(super().measurable | (self.later.sampled_from if self.later else False))

    def with_labels(self, labels: Array) -> Self:
        return replace(self, table=self.table.assign(label=labels))


@dataclass(frozen=True, eq=False)
class Clicks(Basis):
    """`table` has `row` (of the data), `position` (from 1), `randomised`, `impressions` and `clicks`.

    Where the log gives propensities it also has `propensity`, summed over the impressions.
    """

    table: pd.DataFrame
    rows: int  # in the data

    @property
    def kind(self) -> Kind:
        return CLICKS

    @cached_property
    def labels(self) -> Array:
        return label_of_gain(self.rates)

    def cite(self, row: int) -> Citation:
        return Citation(clicks=(round(self.total[row]), round(self.impressions[row])))

    def take(self, rows: Array) -> Self:
        """For new rows, each of which is one of these or, with -1, none."""
        moved = pd.DataFrame({"old": rows, "row": np.arange(len(rows))})
        table = moved.merge(self.table.rename(columns={"row": "old"}), on="old").drop(columns="old")
        return type(self)(table.sort_values(["row", "position", "randomised"], ignore_index=True), len(rows))

    def column(self, name: str) -> Array:
        return np.asarray(self.table[name].to_numpy())

    def by_row(self, values: Array) -> Array:
        """The sum, for each of the data's rows, of a value for each row of the table."""
        return np.bincount(self.column("row"), values, self.rows)

    @cached_property
    def impressions(self) -> Array:
        return self.by_row(self.column("impressions"))

    @cached_property
    def total(self) -> Array:
        return self.by_row(self.column("clicks"))

    @cached_property
    def rates(self) -> Array:
        """Clicks an impression; NaN for a row that was never shown."""
        return _ratio(self.total, self.impressions)

    def logged_order(self) -> Array:
        """Scores that put the rows in their mean logged order; NaN for a row that only a shuffle showed, or nothing."""
        weights = self.column("impressions") * ~self.column("randomised")
        return -_ratio(self.by_row(weights * self.column("position")), self.by_row(weights))


@dataclass(frozen=True, eq=False)
class Judges(Basis):
    """Labels from LLMs or other models: a column for each, on its own scale."""

    table: pd.DataFrame

    @property
    def kind(self) -> Kind:
        return MODEL_LABELS

    @property
    def names(self) -> list[str]:
        return list(self.table)

    def of(self, name: str) -> Array:
        return np.asarray(self.table[name].to_numpy())

    @cached_property
    def labels(self) -> Array:
        """Their mean, once each is stretched to run from 0 to the same top grade."""
        given = self.table
        spans = given.max() - given.min()
        are_grades = (given.nunique() <= _MAX_GRADES) & (given.fillna(0) % 1 == 0).all() & (spans < _MAX_GRADES)
        shares = ((given - given.min()) / spans.where(spans > 0, 1)).mean(axis=1)
        return np.asarray(shares * spans.where(are_grades, _TOP_GRADE).max(), float)

    @property
    def scale(self) -> Scale:
        return Scale(0.0, float(np.nanmax(self.labels)))


@dataclass(frozen=True, eq=False)
class Evidence:
    grades: HumanGrades | None
    clicks: Clicks | None
    judges: Judges  # perhaps none

    @property
    def deciding(self) -> Basis:
        """The others stand in until people have judged, and are then inputs of the estimate."""
        return self.grades or self.clicks or self.judges

    @property
    def teaching(self) -> Basis:
        """Where there is a log, models learn from it, whatever was judged."""
        return self.clicks or self.deciding

    @property
    def kind(self) -> Kind:
        return self.deciding.kind

    @property
    def outside(self) -> pd.DataFrame:
        return self.grades.outside if self.grades else no_judgments()

    def take(self, rows: Array) -> "Evidence":
        grades = self.grades and replace(self.grades, table=self.grades.table.iloc[rows].reset_index(drop=True))
        judges = Judges(self.judges.table.iloc[rows].reset_index(drop=True))
        return Evidence(grades, self.clicks and self.clicks.take(rows), judges)


def label_of_gain(gains: Array) -> Array:
    """The label whose exponential gain is this."""
    return np.asarray(np.log2(1 + gains))


def _ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0))
