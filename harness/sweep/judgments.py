"""Rounds of judging: the lists that were handed out, and the judgments that came back."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.audits.relevance import MIN_RANDOM_JUDGMENTS
from harness.config import Columns, DataConfig
from harness.data.columns import find
from harness.data.formats.text import format_of, located
from harness.data.formats.values import as_text
from harness.data.hashing import pair_keys
from harness.data.labels import collapse, no_match
from harness.data.loading import SNAPSHOTS
from harness.data.ranking_data import RankingData
from harness.data.reading import read_frames, read_votes
from harness.data.scale import onto_scale
from harness.data.sources import locate
from harness.errors import DataError, count
from harness.files import digest, staged
from harness.records.study import Study
from harness.records.summary import read_summary

MIN_RETURNED = 0.8  # of a list's random share; with less, who skipped what may not be random


def hand_out(study: Study, chosen: pd.DataFrame) -> pd.DataFrame:
    """Record a list to judge, and lay it out for an assessor. `item` survives a spreadsheet that mangles ids."""
    name = digest(study.data, pair_keys(chosen).tolist(), chosen["probability"].tolist())[:6]
    listed = chosen.assign(item=[f"j{name}-{number + 1}" for number in range(len(chosen))], list=name)
    _write(listed, study.folder / "lists" / f"{name}.parquet")
    return listed[["item", *chosen.columns[:-1]]].assign(label=np.nan, probability=chosen["probability"])


def add_judgments(study: Study, path: str, config: DataConfig) -> None:
    """Keep the judgments in a file, on top of all earlier ones."""
    stored = sorted(study.folder.glob("lists/[!.]*.parquet"), key=lambda file: file.stat().st_mtime)
    lists = [pd.read_parquet(file) for file in stored]
    votes, data = _read(path, config, lists), current_data(study)
    _check(path, votes, data)
    votes = votes.assign(label=onto_scale(votes, data.schema.scale, config))
    old = pd.concat([data.rows, data.outside])[["query", "doc", "label"]].dropna()
    old = located(old[np.isin(pair_keys(old), pair_keys(votes))], "the earlier judgments", 0)
    merged = collapse(pd.concat([old, votes], ignore_index=True), config, [])[["query", "doc", "label"]]
    is_new = ~np.isin(pair_keys(merged), pair_keys(old))
    added = pd.concat([_added(study), merged.assign(added=is_new, probability=np.nan)], ignore_index=True)
    keys = pd.Series(pair_keys(added))
    added = added.assign(
        added=added["added"].groupby(keys).transform("max"),
        probability=added["probability"].groupby(keys).transform("first"),
    )
    added = added[~keys.duplicated(keep="last")].reset_index(drop=True)
    for listed in reversed(lists):
        place = pd.Index(pair_keys(listed)).get_indexer(pair_keys(added))
        random = listed["probability"].to_numpy() < 1
        if random.any() and random[place[place >= 0]].sum() >= MIN_RETURNED * random.sum():
            drawn = pd.Series(listed["probability"].to_numpy()[place]).where(place >= 0)
            added["probability"] = added["probability"].fillna(drawn)
    content = zip(pair_keys(added).tolist(), added["label"], added["probability"].fillna(0), strict=True)
    name = f"judgments/{digest(sorted(content))}.parquet"
    if name != study.judgments:
        _write(added, study.folder / name)
        before = read_summary(study.report_folder) or {"verdict": None, "runs": []}
        study.before_judgments = {
            "verdict": before["verdict"],
            "metrics": {run["id"]: run["metrics"] for run in before["runs"]},
        }
        study.judgments = name


def current_data(study: Study) -> RankingData:
    """The snapshot with every judgment added since."""
    data, added = RankingData.open(SNAPSHOTS / study.data), _added(study)
    if not len(added):
        return data
    place = pd.Index(pair_keys(added)).get_indexer(pair_keys(data.rows))
    news = added.iloc[place].reset_index(drop=True).where(pd.Series(place >= 0), axis=0)
    rows = data.rows.assign(
        label=news["label"].fillna(data.rows["label"]),
        added=news["added"].astype(float),
        probability=news["probability"],
    )
    beyond = added.drop(index=place[place >= 0])[["query", "doc", "label"]]
    outside = beyond.set_index(["query", "doc"]).combine_first(data.outside.set_index(["query", "doc"])).reset_index()
    note = f"{count(len(added), 'judgment')} added after training; {len(beyond):,} of them match no candidate."
    scale = data.schema.scale
    if scale.only_positives and (added["probability"] < 1).sum() >= MIN_RANDOM_JUDGMENTS:
        scale = replace(scale, only_positives=False)
        note += " Those drawn at random show what the unmarked rows are like, so these are now estimated."
    schema = replace(data.schema, scale=scale, notes=(*data.schema.notes, note))
    return RankingData(data.features, rows, schema, outside)


def _check(path: str, votes: pd.DataFrame, data: RankingData) -> None:
    """A few documents that no run returned are fair; a whole file of them is a mismatch of ids."""
    if not len(votes):
        raise DataError(f"{path} has no label filled in.")
    matches = np.isin(pair_keys(votes), pair_keys(data.rows)).any()
    if not matches and (len(votes) >= 10 or not votes["query"].isin(data.query_ids).any()):
        raise no_match(path, votes, "the sweep", data.rows)


def _added(study: Study) -> pd.DataFrame:
    return pd.read_parquet(study.folder / study.judgments) if study.judgments else pd.DataFrame()


def _read(path: str, config: DataConfig, lists: list[pd.DataFrame]) -> pd.DataFrame:
    files = list(locate(path))
    frame = read_frames(files, config)[0] if format_of(files[0]) not in ("trec", "letor") else pd.DataFrame()
    if not all(find(name, list(frame)) for name in config.columns.label or ()):  # the sweep's own, if it is there
        config = replace(config, columns=replace(config.columns, label=None))
    item = find("item", list(frame))
    if not (item and lists and as_text(frame[item]).str.fullmatch(r"j[0-9a-f]{6}-\d+").any()):
        return read_votes(path, config, []).rows.dropna(subset="label")
    votes = read_votes(path, replace(config, columns=Columns(doc=item, label=config.columns.label)), []).rows
    items = pd.concat(lists).set_index("item")
    if len(strange := votes["doc"][~votes["doc"].isin(items.index)]):
        raise DataError(
            f"{path}: the item {strange.iloc[0]} is in no list of this sweep. Remove that column to join by ids."
        )
    ids = {column: items[column].loc[votes["doc"]].to_numpy() for column in ("query", "doc")}
    return votes.assign(**ids).dropna(subset="label")


def _write(table: pd.DataFrame, path: Path) -> None:
    with staged(path) as draft:
        table.to_parquet(draft, index=False)
