"""Judgments and TREC runs become `RankingData` without features: a row for each document that any of them names."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import DataConfig
from harness.data.formats.text import where
from harness.data.formats.trec import read_run
from harness.data.hashing import hash_text, pair_keys
from harness.data.labels import no_match
from harness.data.ranking_data import RankingData, Schema
from harness.data.reading import read_judgments
from harness.data.scale import decide_scale
from harness.errors import DataError

_BATCH = 16  # files held in memory at once


def read_runs(
    judgments: str, files: Sequence[Path], config: DataConfig
) -> tuple[RankingData, list[tuple[Array, Array]]]:
    """The data, and each run's rows in it with their scores, in the order of the run's file."""
    notes: list[str] = []
    judged, form = read_judgments(judgments, config, notes)
    if not (judged["label"] > (config.scale or (0,))[0]).any():
        raise DataError(f"{judgments} has no label above the worst grade, so no run can be told from another.")
    known, runs = judged.assign(key=pair_keys(judged)), []
    judged_keys = pd.Index(known["key"])
    with ThreadPoolExecutor(2) as pool:
        for start in range(0, len(files), _BATCH):
            batch = list(pool.map(_read, files[start : start + _BATCH]))
            for run in batch:
                if (judged_keys.get_indexer(run["key"]) < 0).all():
                    raise no_match(str(run["file"].iloc[0]), run, "the judgments", judged)
                runs.append((run["key"].to_numpy(), run["score"].to_numpy()))
            known = pd.concat([known, *(run[["query", "doc", "key"]] for run in batch)]).drop_duplicates("key")
    known = known.iloc[np.lexsort((known["key"], hash_text(known["query"])))].reset_index(drop=True)
    index = pd.Index(known.pop("key"))
    found = [(index.get_indexer(keys), scores) for keys, scores in runs]
    returned = np.zeros(len(known), bool)
    for rows, _ in found:
        returned[rows] = True
    matched = returned[known["label"].notna()]
    notes.append(f"{matched.mean():.1%} of {len(matched):,} judgments are of a document that some run returns.")
    has_unjudged = known["label"][known["query"].isin(judged["query"].unique())].hasnans
    scale = decide_scale(judged["label"].to_numpy(), has_unjudged, form, config, judgments, notes)
    rows = known.assign(label=known["label"] - scale.worst, position=np.arange(len(known)))
    if "junk" in rows:
        rows["junk"] = rows["junk"].eq(True)
    return RankingData(np.empty((len(rows), 0), np.float32), rows, Schema(notes=tuple(notes), scale=scale)), found


def _read(path: Path) -> pd.DataFrame:
    run = read_run(path)
    run["key"] = pair_keys(run)
    if (again := run["key"].duplicated()).any():
        twice = run[run["key"] == run["key"][again].iloc[0]]
        raise DataError(
            f"{where(twice)}: document {twice['doc'].iloc[0]!r} is returned twice for query "
            f"{twice['query'].iloc[0]!r}. Keep one line."
        )
    return run
