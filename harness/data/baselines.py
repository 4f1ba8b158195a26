"""The rankers that a user already has as columns of scores, and which way up those are."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import DataConfig
from harness.data.dataset import INCUMBENT, Baseline
from harness.data.evidence import Evidence
from harness.data.sheets import Sheet
from harness.errors import ConfigError, DataError, count
from harness.io.column_names import find, require
from harness.io.paths import is_model_file
from harness.io.questions import Answer, ask, with_values
from harness.io.text import where

_RANK_NAME = re.compile(
    r"(^|[\W_]|(?<=[a-z])(?=[A-Z]))(?i:rank|ranking|position|pos|slot|place|order)([\W_](?!score)|$)"
)
_CLEAR = 3.0  # standard errors


def baseline_sources(config: DataConfig) -> dict[str, str]:
    """What `data.incumbent` and `data.baselines` give, by the name of each one's run."""
    names = [Path(each).name if is_model_file(each) else each.lstrip("+-") for each in config.baselines]
    if len(set(every := [INCUMBENT, "best_feature", *names])) < len(every):
        raise ConfigError(f"data.baselines would give two runs the name {max(every, key=every.count)}. Rename one.")
    return ({INCUMBENT: config.incumbent} if config.incumbent else {}) | dict(zip(names, config.baselines, strict=True))


def column_baselines(
    sheet: Sheet, sources: Array, rows: pd.DataFrame, evidence: Evidence, config: DataConfig, notes: list[str]
) -> dict[str, Baseline]:
    """For `rows`, which are the sheet's at `sources`. A blank or upside-down baseline makes any model look better."""
    baselines, features = {}, sheet.schema.features
    for name, given in ({INCUMBENT: sheet.incumbent} | baseline_sources(config)).items():
        if given is None or is_model_file(given) or (name == INCUMBENT and not sheet.incumbent):
            continue
        column = find(str(sheet.incumbent) if name == INCUMBENT else name, list(sheet.scores))
        if column:
            scores = pd.Series(sheet.scores[column].to_numpy()[sources])
        else:  # in LETOR files and the built-in collection, every column is a feature
            column = require(name, features, "data.baselines")
            scores = pd.Series(sheet.features[:, features.index(column)][sources], dtype=float)
        if name == INCUMBENT:
            _check_complete(scores, rows, column, notes)
        elif not scores.count():
            raise DataError(f"Column {name!r} of data.baselines has no score at all. Fill it in, or leave it out.")
        if given[0] not in "+-" and looks_like_ranks(scores, rows["query"], evidence.teaching.labels, column):
            lower, higher = (
                (sign + column)
                if name == INCUMBENT
                else [sign + each if each == given else each for each in config.baselines]
                for sign in "-+"
            )
            key = "data.incumbent" if name == INCUMBENT else "data.baselines"
            ask(
                f"Column {with_values(scores.rename(column))} looks like a rank.",
                Answer(key, lower, "lower is better"),
                Answer(key, higher, "higher is better"),
            )
        baselines[name] = Baseline(column, np.asarray(-scores if given[0] == "-" else scores))
    return baselines


def _check_complete(scores: pd.Series, rows: pd.DataFrame, column: str, notes: list[str]) -> None:
    if (blank := scores.groupby(rows["query"]).transform("count") == 0).any():
        raise DataError(
            f"{where(rows[blank].head(1))}: column {column!r} has no score for query {rows['query'][blank].iloc[0]!r} "
            f"({count(rows['query'][blank].nunique(), 'query')} in all). Fill it in, or drop those queries."
        )
    if missing := scores.isna().sum():
        notes.append(f"{count(missing, 'row')} without an incumbent's score put last in its ranking.")


def looks_like_ranks(column: pd.Series, queries: pd.Series, labels: Array, name: str) -> bool:
    """The more the name and the values suggest ranks, the less the labels need to."""
    is_named = bool(_RANK_NAME.search(name))
    values = column.dropna()
    if not is_named and not ((values % 1 == 0).all() and values.min() >= 0):
        return False
    scores = column.groupby(queries)
    height = scores.rank(pct=True) - scores.rank(pct=True, ascending=False)
    agreement = (height * np.nan_to_num(labels)).groupby(queries).sum()
    agreement = agreement.sum() / (np.sqrt((agreement**2).sum()) or 1)  # in standard errors
    starts_at_the_top = scores.min().isin((0, 1)).mean() > 0.5 and scores.nunique().sum() > 0.5 * len(values)
    return bool(agreement < (_CLEAR if is_named else 0 if starts_at_the_top else -_CLEAR))
