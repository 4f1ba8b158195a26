"""A round of judging: what comes back is read, checked, and matched with the lists that were handed out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.config import Columns, DataConfig
from harness.data.assemble import number_docs
from harness.data.dataset import Dataset
from harness.data.hashing import pair_keys
from harness.data.judge_files import judge_files, read_model_labels
from harness.data.judgments import CORRECTION, Judgments
from harness.data.labels import collapse, no_match
from harness.data.model_labels import judge_columns, model_labels_in
from harness.data.reading import Given, name_of, read_votes, table_of
from harness.data.scale import Scale, onto_scale
from harness.errors import DataError
from harness.io.cells import as_text
from harness.io.column_names import find
from harness.io.paths import is_found
from harness.io.text import located

MIN_RETURNED = 0.8  # of a list's random share; with less, who skipped what may not be random
_FEW_STRANGERS = 10  # a few documents that no run returned are fair; a whole file of them is a mismatch of ids


def add_round(
    data: Dataset, earlier: Judgments, returned: Given, lists: Sequence[pd.DataFrame], config: DataConfig
) -> Judgments:
    """The earlier judgments with the returned ones on top. `lists` are those handed out, the oldest first."""
    votes, is_first = _read(returned, config, lists), data.schema.scale.is_unjudged and not len(earlier)
    data = earlier.as_labels_of(data)
    _check_ids(name_of(returned), votes, data)
    earlier = earlier.with_model_labels(model_labels_in(votes))
    if not len(votes := votes.dropna(subset="label")):
        return earlier
    scale = data.schema.scale
    if is_first:  # the first judgments set the scale
        scale = Scale(config.scale[0], config.scale[1]) if config.scale else Scale(0, votes["label"].max())
    votes = votes.assign(label=onto_scale(votes, scale, data.labels, config))
    old = pd.concat([data.rows, data.outside])[["query", "doc", "label"]].dropna()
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
    return replace(earlier, table=Judgments.of(table, is_new.to_numpy(), probability.to_numpy(float)).table)


def add_model_labels(data: Dataset, earlier: Judgments, given: Sequence[Given], config: DataConfig) -> Judgments:
    """The earlier judgments with these model labels: files, frames, or columns of the data's own files."""
    own = config.judgments or config.path
    names = [source for source in given if isinstance(source, str)]
    table = table_of(own, config) if own and not all(map(is_found, names)) else pd.DataFrame()
    files = judge_files(DataConfig(model_labels=tuple(names)), list(table))
    frames = [source for source in given if isinstance(source, pd.DataFrame)]
    found = [read_model_labels([*files, *frames], data.rows, config)]
    if own and (columns := tuple(name for name in names if find(name, list(table)))):
        rows = read_votes(own, replace(config, model_labels=columns), [], needs_doc=False).rows
        found.append(model_labels_in(rows if "doc" in rows else rows.assign(doc=number_docs(rows))))
    return earlier.with_model_labels(pd.concat(found))


def _check_ids(source: str, votes: pd.DataFrame, data: Dataset) -> None:
    if not len(votes):
        raise DataError(f"{source} has no label filled in.")
    matches = np.isin(pair_keys(votes), pair_keys(data.rows)).any()
    if not matches and (len(votes) >= _FEW_STRANGERS or not votes["query"].isin(data.query_ids).any()):
        raise no_match(source, votes, "the sweep", data.rows)


def _read(returned: Given, config: DataConfig, lists: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Rows of a list that we handed out are known by their `item`, and others by their ids."""
    frame, config = table_of(returned, config), replace(config, model_labels=())
    if not all(find(name, list(frame)) for name in config.columns.label or ()):  # the sweep's own, if it is there
        config = replace(config, columns=replace(config.columns, label=None))
    item = find("item", list(frame))
    if not (item and lists and as_text(frame[item]).str.fullmatch(r"j[0-9a-f]{6}-\d+").any()):
        return _filled(read_votes(returned, config, []).rows)
    label = ("label",) if "label" in frame and frame["label"].notna().any() else config.columns.label
    votes = read_votes(returned, replace(config, columns=Columns(doc=item, label=label)), []).rows
    items = pd.concat(lists).drop_duplicates("item").set_index("item")
    if len(strange := votes["doc"][~votes["doc"].isin(items.index)]):
        raise DataError(
            f"{name_of(returned)}: the item {strange.iloc[0]} is in no list of this sweep. "
            "Remove that column to join by ids."
        )
    ids = {column: items[column].loc[votes["doc"]].to_numpy() for column in ("query", "doc")}
    return _filled(votes.assign(**ids))


def _filled(votes: pd.DataFrame) -> pd.DataFrame:
    return votes.dropna(subset=["label", *judge_columns(votes)], how="all")
