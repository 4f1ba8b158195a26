"""What users did with each row: its impressions and clicks at each position."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.errors import count


@dataclass(frozen=True, eq=False)
class Clicks:
    """`table` has `row` (of the data), `position` (from 1), `randomised`, `impressions` and `clicks`.

    Where the log gives propensities it also has `propensity`, summed over the impressions.
    """

    table: pd.DataFrame
    rows: int  # in the data

    @classmethod
    def of(cls, counts: pd.DataFrame, pairs: Array, notes: list[str] | None = None) -> "Clicks":
        """A log's counts by `pair`, for the rows that have these pairs."""
        rows = pd.DataFrame({"pair": pairs, "row": np.arange(len(pairs))})
        table = rows.merge(counts, on="pair").drop(columns="pair")
        clicks = cls(table.sort_values(["row", "position", "randomised"], ignore_index=True), len(pairs))
        if notes is not None:
            shown, clicked = round(clicks.impressions.sum()), round(clicks.total.sum())
            notes.append(f"A click log: {count(shown, 'impression')} and {count(clicked, 'click')}.")
            if lost := round(counts["impressions"][~counts["pair"].isin(pairs)].sum()):
                notes.append(f"{count(lost, 'more impression')} left out, for matching no row of features.")
        return clicks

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
        return ratio(self.total, self.impressions)

    def logged_order(self) -> Array:
        """Scores that put the rows in their mean logged order; NaN for a row that only a shuffle showed, or nothing."""
        weights = self.column("impressions") * ~self.column("randomised")
        return -ratio(self.by_row(weights * self.column("position")), self.by_row(weights))


def ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0))


def shrunk_rates(clicks: Array, examinations: Array) -> Array:
    """Clicks an examination, as though each row had one more click at the average rate; NaN if it was never shown."""
    return np.where(examinations > 0, (clicks + 1) / (examinations + examinations.sum() / clicks.sum()), np.nan)


def as_labels(rates: Array) -> Array:
    """The label whose exponential gain is the rate, from 0 to 1."""
    return np.asarray(np.log2(1 + rates))
