"""The Python API of ltr-harness.

Imports wait until a function is called, so that `python -m harness --help` starts at once.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from harness.errors import ConfigError, DataError, HarnessError

if TYPE_CHECKING:
    from collections.abc import Sequence
    from os import PathLike

    import pandas as pd
    from numpy.typing import ArrayLike

    from harness.data.ranking_data import RankingData
    from harness.objectives.loss import Loss
    from harness.objectives.objective import Objective

__all__ = ["ConfigError", "DataError", "HarnessError", "evaluate", "load", "objective"]


def load(path: str | PathLike[str] | pd.DataFrame | None = None, **keys: Any) -> RankingData:
    """Read a file, glob, folder or DataFrame; with none, the built-in collection.

    `keys` are the `data.*` keys: `load("clicks.csv", columns={"label": "clicks"}, incumbent="bm25")`.
    """
    import os

    import pandas as pd

    from harness.config import DataConfig, parse
    from harness.data import loading

    frame = path if isinstance(path, pd.DataFrame) else None
    keys["path"] = None if frame is not None else path
    named = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in keys.items()}
    return loading.load_chosen(parse(DataConfig, named, "data."), frame)


def objective(name: str | type[Loss], *, seed: int = 0, **keys: Any) -> Objective:
    """An objective to `bind` to rows: `objective("ranknet", ties="soft", pairs="per_doc", sigma=2)`.

    `keys` are `ties`, `unjudged`, `pairs`, `weighting`, `gain` and the loss's own settings. Give a policy's
    settings as a mapping: `pairs={"name": "top_k", "k": 10}`. `name` may be a subclass of `Loss`.
    """
    from harness.config import Config, parse
    from harness.objectives.objective import Objective

    if name == "builtin":
        raise ConfigError("builtin is the booster's own loss: name it in the booster's parameters instead.")
    axes = {axis: keys.pop(axis) for axis in ("ties", "unjudged", "pairs", "weighting", "gain") if axis in keys}
    groups = {axis: {"name": axes[axis]} for axis in ("unjudged", "pairs") if isinstance(axes.get(axis), str)}
    loss = {"name": name if isinstance(name, str) else name.__name__, "settings": keys}
    config = parse(Config, axes | groups | {"objective": loss, "seed": seed})
    return Objective.of(config, None if isinstance(name, str) else name)


def evaluate(
    scores: ArrayLike,
    labels: ArrayLike,
    queries: ArrayLike,
    metrics: str | Sequence[str] = ("ndcg@10",),
    *,
    docs: ArrayLike | None = None,
    **keys: Any,
) -> pd.DataFrame:
    """A row a query and a column a metric. A query that is left out has NaN, which `.mean()` skips.

    `keys` are the `eval.*` conventions, such as `gain="linear"` or `preset="trec"`.
    """
    from harness.config import EvalConfig, parse
    from harness.metrics.frames import evaluate_arrays

    if unused := {"metric", "min_effect", "confidence"} & set(keys):
        raise ConfigError(f"evaluate has no use for {unused.pop()}=. Name the metrics with metrics=.")
    settings = parse(EvalConfig, {"metrics": metrics, **keys}, "eval.")
    return evaluate_arrays(scores, labels, queries, settings.metrics, settings.conventions, docs)
