"""The production ranker's scores: which way up they are, and the ranks that they give."""

import re

import numpy as np
import pandas as pd

from harness.arrays import Array, descending, places
from harness.config import DataConfig
from harness.data.dataset import BASELINE, Dataset
from harness.errors import ConfigError, DataError, count
from harness.io.text import where

_RANK_NAME = re.compile(
    r"(^|[\W_]|(?<=[a-z])(?=[A-Z]))(?i:rank|ranking|position|pos|slot|place|order)([\W_](?!score)|$)"
)
_CLEAR = 3.0  # standard errors


def orient_incumbent(rows: pd.DataFrame, name: str, config: DataConfig, notes: list[str]) -> pd.DataFrame:
    """A baseline that is blank or upside down would make any model look better."""
    if (blank := rows["incumbent"].groupby(rows["query"]).transform("count") == 0).any():
        raise DataError(
            f"{where(rows[blank].head(1))}: column {name!r} has no score for query {rows['query'][blank].iloc[0]!r} "
            f"({count(rows['query'][blank].nunique(), 'query')} in all). Fill it in, or drop those queries."
        )
    if missing := rows["incumbent"].isna().sum():
        notes.append(f"{count(missing, 'row')} without an incumbent's score put last in its ranking.")
    if config.incumbent == config.incumbent_column and looks_like_ranks(rows["incumbent"], rows, name):
        raise DataError(
            f"Column {name!r} looks like a rank, where lower is better. Set data.incumbent=-{name}, "
            f"or data.incumbent=+{name} if higher is better."
        )
    return rows.assign(incumbent=-rows["incumbent"]) if str(config.incumbent).startswith("-") else rows


def looks_like_ranks(column: pd.Series, rows: pd.DataFrame, name: str) -> bool:
    """The more the name and the values suggest ranks, the less the labels need to."""
    is_named = bool(_RANK_NAME.search(name))
    values = column.dropna()
    if not is_named and not ((values % 1 == 0).all() and values.min() >= 0):
        return False
    scores = column.groupby(rows["query"])
    height = scores.rank(pct=True) - scores.rank(pct=True, ascending=False)
    agreement = (height * rows["label"].fillna(0)).groupby(rows["query"]).sum()
    agreement = agreement.sum() / (np.sqrt((agreement**2).sum()) or 1)  # in standard errors
    starts_at_the_top = scores.min().isin((0, 1)).mean() > 0.5 and scores.nunique().sum() > 0.5 * len(values)
    return bool(agreement < (_CLEAR if is_named else 0 if starts_at_the_top else -_CLEAR))


def incumbent_scores(data: Dataset, name: str = "incumbent") -> Array:
    """Or those of a further baseline, by its name. A row that it did not score goes last."""
    return np.nan_to_num(
        data.column(name if name == "incumbent" else BASELINE + name), nan=-np.inf, posinf=np.inf, neginf=-np.inf
    )


def incumbent_ranks(data: Dataset, needed_by: str) -> Array:
    """Each row's rank under the incumbent, from 0."""
    if not data.has("incumbent"):
        raise ConfigError(f"{needed_by} needs the production score. Set data.incumbent to its column.")
    ranks = np.empty(len(data), np.int64)
    ranks[descending(incumbent_scores(data), data.offsets)] = places(data.offsets)
    return ranks
