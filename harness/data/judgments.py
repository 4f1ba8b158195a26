"""Judgments that were added after the data was read, each with its source."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.data.dataset import Dataset, no_judgments
from harness.data.hashing import pair_keys
from harness.data.model_labels import no_model_labels, with_model_labels
from harness.data.scale import Scale
from harness.errors import count

# With fewer judgments drawn at random, the range of assumptions says more about unjudged documents than they do.
MIN_RANDOM_JUDGMENTS = 30
_ENOUGH_TO_DECIDE = 100  # judgments of any kind, from which they take the place of clicks or model labels

CORRECTION = "correction"  # of a pair that the data had judged already
CHOSEN = "chosen"  # by the user, or by a list to judge for being worth the most
DRAWN = "drawn"  # at random, by a list to judge


def _empty() -> pd.DataFrame:
    return no_judgments().assign(source=pd.Series(dtype="str"), probability=pd.Series(dtype=float))


@dataclass(frozen=True, eq=False)
class Judgments:
    """A row a pair: `query`, `doc`, `label`, `source`, and the `probability` of being listed where that is known."""

    table: pd.DataFrame = field(default_factory=_empty)
    model_labels: pd.DataFrame = field(default_factory=no_model_labels)  # `query`, `doc`, `judge` and `label`

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def of(cls, labelled: pd.DataFrame, is_new: Array, probability: Array) -> Self:
        source = np.where(is_new, np.where(probability < 1, DRAWN, CHOSEN), CORRECTION)
        table = labelled[["query", "doc", "label"]].assign(source=source, probability=probability)
        return cls(table.reset_index(drop=True))

    @property
    def calibrate(self) -> bool:
        """Whether they measure what lies outside the pool, so that it need not be assumed."""
        return bool((self.table["source"] == DRAWN).sum() >= MIN_RANDOM_JUDGMENTS)

    def with_model_labels(self, table: pd.DataFrame) -> Self:
        """These stand before a judge's earlier labels of the same pairs."""
        keys = ["query", "doc", "judge"]
        merged = pd.concat([self.model_labels, table.groupby(keys, as_index=False)["label"].mean()])
        return replace(self, model_labels=merged.drop_duplicates(keys, keep="last", ignore_index=True))

    def new_rows(self, data: Dataset) -> Array:
        """A mask of the data's rows that were first judged here."""
        return np.isin(pair_keys(data.rows), pair_keys(self.table[self.table["source"] != CORRECTION]))

    def probabilities(self, data: Dataset) -> Array:
        """For each of the data's rows, the chance that it had if it was drawn at random, and else 1."""
        drawn = self.table[self.table["source"] == DRAWN]
        return np.asarray(
            np.append(drawn["probability"], 1)[pd.Index(pair_keys(drawn)).get_indexer(pair_keys(data.rows))]
        )

    def applied_to(self, data: Dataset) -> Dataset:
        """The data with these labels."""
        data = with_model_labels(data, self.model_labels)
        if not len(self):
            return data
        if data.schema.scale.is_unjudged and not (self.calibrate or len(self) >= _ENOUGH_TO_DECIDE):
            others = "clicks" if data.schema.scale.from_clicks else "model labels"
            note = (
                f"The {count(len(self), 'judgment')} added so far are too few to decide on, so the {others} still do."
            )
            return replace(data, schema=replace(data.schema, notes=(*data.schema.notes, note)))
        return self.as_labels_of(data)

    def as_labels_of(self, data: Dataset) -> Dataset:
        """Judgments cannot stand beside click rates or a model's opinion, so they take their place."""
        if data.schema.scale.is_unjudged:
            scale = Scale(0, max(self.table["label"].to_numpy().max(initial=0), 1))
            data = replace(data, rows=data.rows.assign(label=np.nan), schema=replace(data.schema, scale=scale))
        place = pd.Index(pair_keys(self.table)).get_indexer(pair_keys(data.rows))
        rows = data.rows.assign(label=np.where(place >= 0, np.append(self.table["label"], np.nan)[place], data.labels))
        unmatched = self.table.drop(index=place[place >= 0])[["query", "doc", "label"]]
        outside = unmatched.set_index(["query", "doc"]).combine_first(data.outside.set_index(["query", "doc"]))
        note = f"{count(len(self), 'judgment')} added after training; {len(unmatched):,} of them match no candidate."
        scale = data.schema.scale
        if scale.only_positives and self.calibrate:
            scale = replace(scale, only_positives=False)
            note += " Those drawn at random show what the unmarked rows are like, so these are now estimated."
        schema = replace(data.schema, scale=scale, notes=(*data.schema.notes, note))
        return replace(data, rows=rows, schema=schema, outside=outside.reset_index())
