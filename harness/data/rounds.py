"""Rounds of judging after the data was read: what comes back is checked, matched with its list, and applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import DataConfig
from harness.data.dataset import Dataset, Given
from harness.data.evidence import HumanGrades, LaterRounds, Scale, no_judgments
from harness.data.grades import collapse, no_match, onto_scale
from harness.data.hashing import pair_keys
from harness.data.judges import (
    join_model_labels,
    judge_files,
    long_form,
    mean_labels,
    no_model_labels,
    read_model_labels,
)
from harness.data.sheets import Sheet, name_of, read_judgments, table_of
from harness.errors import DataError, count
from harness.io.cells import as_text
from harness.io.column_names import find
from harness.io.paths import is_found
from harness.io.purposes import Purpose
from harness.io.questions import inquiring
from harness.io.text import located

_UNNAMED = "model"
_FEW_NEWCOMERS = 0.02  # of the unjudged candidates
MIN_RETURNED = 0.8  # of a list's random share; with less, who skipped what may not be random
_FEW_STRANGERS = 10  # a few documents that no run returned are fair; a whole file of them is a mismatch of ids
# With fewer judgments drawn at random, the range of assumptions says more about unjudged documents than they do.
MIN_RANDOM_JUDGMENTS = 30
_ENOUGH_TO_DECIDE = 100  # judgments of any kind, from which they take the place of clicks or model labels

CORRECTION = "correction"  # of a pair that the data had judged already
CHOSEN = "chosen"  # by the user, or by a list to judge for being worth the most
DRAWN = "drawn"  # at random, by a list to judge


def _empty() -> pd.DataFrame:
    return no_judgments().assign(source=pd.Series(dtype="str"), probability=pd.Series(dtype=float))


@dataclass(frozen=True, eq=False)
class Rounds:
    """Those added since the data was read: `query`, `doc`, `label`, `source`, and any `probability` of being listed."""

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
        merged = pd.concat([self.model_labels, mean_labels(table["label"], [table[key] for key in keys]).reset_index()])
        return replace(self, model_labels=merged.drop_duplicates(keys, keep="last", ignore_index=True))

    def carried(self, old: Dataset, new: Dataset) -> Self:
        """For a refresh of the data. A grade that the refresh itself brings stands before an added one.

        A draw says nothing of candidates that were not there to be drawn, so with many of those it is no longer one.
        """
        keys, table = pd.Index(pair_keys(new.ids)), self.table
        before = pd.Series(_grades_of(old), pair_keys(old.ids))
        now = pd.Series(_grades_of(new), keys)
        brought = now[now.notna() & (now != before.reindex(keys))].reindex(pair_keys(table)).to_numpy()
        table = table[np.isnan(brought) | (brought == table["label"])].reset_index(drop=True)
        if (~keys[now.isna()].isin(before.index)).sum() > _FEW_NEWCOMERS * now.isna().sum():
            table = table.assign(source=table["source"].replace(DRAWN, CHOSEN), probability=np.nan)
        return replace(self, table=table)

    def applied_to(self, data: Dataset) -> Dataset:
        """The data with these in its evidence."""
        notes: list[str] = []
        judges = join_model_labels(data.candidates, data.evidence.judges.table, self.model_labels, notes)
        evidence = replace(data.evidence, judges=judges) if len(self.model_labels) else data.evidence
        if len(self) and not (evidence.grades or self.calibrate or len(self) >= _ENOUGH_TO_DECIDE):
            added = count(len(self), "judgment")
            notes.append(f"The {added} added so far are too few to decide on, so the {evidence.kind.noun} still do.")
        elif len(self):
            evidence = replace(evidence, grades=self.on_top_of(data, notes))
        return replace(data, evidence=evidence).noting(*notes) if notes else data

    def on_top_of(self, data: Dataset, notes: list[str]) -> HumanGrades:
        """The data's own grades, if it has any, with these in the place of those for the same pairs."""
        grades = data.evidence.grades or HumanGrades(
            pd.DataFrame({"label": np.full(len(data), np.nan)}),
            Scale(0, max(self.table["label"].to_numpy().max(initial=0), 1)),
        )
        place = pd.Index(pair_keys(self.table)).get_indexer(pair_keys(data.candidates))
        own = self.table.reindex(place)
        unmatched = self.table.drop(index=place[place >= 0])[["query", "doc", "label"]]
        outside = unmatched.set_index(["query", "doc"]).combine_first(grades.outside.set_index(["query", "doc"]))
        later = LaterRounds(
            is_new=own["source"].isin([CHOSEN, DRAWN]).to_numpy(),
            chances=own["probability"].where(own["source"] == DRAWN, 1.0).to_numpy(float),
            calibrate=self.calibrate,
            sampled_from=data.evidence.deciding.known & (data.evidence.kind.is_opinion and self.calibrate),
        )
        note = f"{count(len(self), 'judgment')} added after training; {len(unmatched):,} of them match no candidate."
        if grades.only_positives and self.calibrate:
            note += " Those drawn at random show what the unmarked rows are like, so these are now estimated."
        notes.append(note)
        return replace(
            grades.with_labels(np.where(place >= 0, own["label"], grades.labels)),
            only_positives=grades.only_positives and not self.calibrate,
            outside=outside.reset_index(),
            later=later,
        )


@inquiring()
def add_round(
    data: Dataset, earlier: Rounds, returned: Given, lists: Sequence[pd.DataFrame], config: DataConfig
) -> Rounds:
    """The earlier judgments with the returned ones on top. `lists` are those handed out, the oldest first."""
    sheet, grades = _read(returned, config, lists), earlier.on_top_of(data, [])
    _check_ids(name_of(returned), pd.concat([sheet.rows.dropna(subset="label"), sheet.model_labels]), data)
    earlier = earlier.with_model_labels(sheet.model_labels)
    if not len(votes := sheet.rows.dropna(subset="label")):
        return earlier
    if not (data.evidence.grades or len(earlier)):  # the first judgments set the scale
        grades = replace(grades, on_scale=Scale(*(config.scale or (0, votes["label"].max()))))
    votes = votes.assign(label=onto_scale(votes, grades, config))
    old = pd.concat([data.ids.assign(label=grades.labels), grades.outside])[["query", "doc", "label"]].dropna()
    old = located(old[np.isin(pair_keys(old), pair_keys(votes))], "the earlier judgments", 0)
    merged = collapse(pd.concat([old, votes], ignore_index=True), config, [])[["query", "doc", "label"]]

    before = earlier.table.set_axis(pair_keys(earlier.table))
    table = pd.concat([earlier.table[~before.index.isin(pair_keys(merged))], merged], ignore_index=True)
    keys = pd.Series(pair_keys(table))
    is_new = ~keys.isin(pair_keys(old)) & ~keys.isin(before.index) | keys.isin(
        before.index[before["source"] != CORRECTION]
    )
    probability = keys.map(before["probability"])
    for listed in reversed(lists):
        chances = pd.Series(listed["probability"].to_numpy(), pair_keys(listed))
        at_random = chances.index[chances < 1]
        if len(at_random) and at_random.isin(keys).mean() >= MIN_RETURNED:
            probability = probability.fillna(keys.map(chances))
    return replace(earlier, table=Rounds.of(table, is_new.to_numpy(), probability.to_numpy(float)).table)


@inquiring()
def add_model_labels(data: Dataset, earlier: Rounds, given: Sequence[Given], config: DataConfig) -> Rounds:
    """The earlier judgments with these model labels: files, frames, or columns of the data's own files."""
    own = config.judgments or config.path
    names = [source for source in given if isinstance(source, str)]
    table = table_of(own, config) if own and not all(map(is_found, names)) else pd.DataFrame()
    files = judge_files(DataConfig(model_labels=tuple(names)), list(table))
    frames = [source for source in given if isinstance(source, pd.DataFrame)]
    found = [read_model_labels(files, data.candidates, config)]
    for frame in frames:
        labels = read_model_labels([frame], data.candidates, config, _UNNAMED)
        known = pd.concat([long_form(data.candidates, data.evidence.judges.table), earlier.model_labels, *found])
        found.append(labels.replace({"judge": {_UNNAMED: _name_for(labels[labels["judge"] == _UNNAMED], known)}}))
    if own and (columns := tuple(name for name in names if find(name, list(table)))):
        purpose = Purpose.judgments(replace(config, model_labels=columns)).lacking("label")
        found.append(read_judgments(own, purpose, [], needs_doc=False).numbered().model_labels)
    return earlier.with_model_labels(pd.concat(found))


def _grades_of(data: Dataset) -> Array:
    return data.evidence.grades.labels if data.evidence.grades else np.full(len(data), np.nan)


def _name_for(labels: pd.DataFrame, known: pd.DataFrame) -> str:
    """A DataFrame has no name for its judge. It is a new one, unless it repeats an earlier one's labels."""
    name, both = _UNNAMED, known.merge(labels, on=["query", "doc"], suffixes=("", "_now"))
    for number in range(2, known["judge"].nunique() + 3):
        theirs = both[both["judge"] == name]
        if not (known["judge"] == name).any() or (len(theirs) and theirs["label"].equals(theirs["label_now"])):
            break
        name = f"{_UNNAMED} {number}"
    return name


def _check_ids(source: str, votes: pd.DataFrame, data: Dataset) -> None:
    if not len(votes):
        raise DataError(f"{source} has no label filled in.")
    matches = np.isin(pair_keys(votes), pair_keys(data.candidates)).any()
    if not matches and (len(votes) >= _FEW_STRANGERS or not votes["query"].isin(data.query_ids).any()):
        raise no_match(source, votes, "the sweep", data.candidates)


def _read(returned: Given, config: DataConfig, lists: Sequence[pd.DataFrame]) -> Sheet:
    """Rows of a list that we handed out are known by their `item`, and others by their ids."""
    frame, purpose = table_of(returned, config), Purpose.judgments(replace(config, model_labels=()))
    if not all(find(name, list(frame)) for name in purpose.stated.get("label", ())):  # the sweep's own, if it is there
        purpose = purpose.without("label")
    item = find("item", list(frame))
    if not (item and lists and as_text(frame[item]).str.fullmatch(r"j[0-9a-f]{6}-\d+").any()):
        return read_judgments(returned, purpose, [])
    items = pd.concat(lists).drop_duplicates("item").set_index("item")
    stated = {role: names for role, names in purpose.stated.items() if role in ("label", "author")} | {"doc": (item,)}
    stated |= {"label": ("label",)} if "label" in frame and frame["label"].notna().any() else {}
    ours = [name for name in items if name != "label"]  # which say nothing of who filled the list in
    sheet = read_judgments(returned, replace(purpose, stated=stated, features=ours), [])
    given = sheet.rows["doc"]
    if len(strange := given[~given.isin(items.index)]):
        raise DataError(
            f"{name_of(returned)}: the item {strange.iloc[0]} is in no list of this sweep. "
            "Remove that column to join by ids."
        )
    return replace(sheet, rows=sheet.rows.assign(**items.loc[given, ["query", "doc"]].set_axis(given.index)))
