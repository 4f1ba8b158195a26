"""The Python API of ltr-harness.

Imports wait until a function is called, so that `python -m harness --help` starts at once.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from harness.errors import ConfigError, DataError, HarnessError

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from os import PathLike

    import pandas as pd
    from numpy.typing import ArrayLike

    from harness.data.dataset import Dataset
    from harness.objectives.loss import Loss
    from harness.objectives.objective import Objective
    from harness.study.api import Review

__all__ = [
    "ConfigError", "DataError", "HarnessError", "Review",
    "compare", "evaluate", "load", "objective", "open_review", "sweep",
]  # fmt: skip


def sweep(
    data: str | PathLike[str] | pd.DataFrame | Dataset | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    name: str | None = None,
    root: str | PathLike[str] | None = None,
) -> Review:
    """Train every cell of a grid and review them, as `python -m harness -m` does.

    `grid` and `settings` take the command line's keys. Without `data`, it runs on the built-in collection. The report,
    the runs and MLflow's store go under `root`, by default the current folder. The same `name` widens a sweep.

        review = harness.sweep(frame, {"objective": ["blend", "ranknet"]}, {"data.incumbent": "bm25"}, name="q3")
        review.verdict.outcome, review.leaderboard, review.predict(new_rows)
    """
    from harness.study import api

    return api.sweep(data, grid or {}, settings or {}, name, root)


def compare(
    data: str | PathLike[str] | pd.DataFrame | Dataset,
    runs: Sequence[str | PathLike[str]] | Mapping[str, Any],
    settings: Mapping[str, Any] | None = None,
    name: str | None = None,
    root: str | PathLike[str] | None = None,
) -> Review:
    """Review runs that exist already, as `python -m harness evaluate` does. The first is the baseline.

    `data` has the labels. `runs` lists its score columns, or maps a name to a column, a score for each row, a frame
    of `query`, `doc` and `score`, or a TREC file. Nothing is written unless there is a `name`.

        harness.compare(frame, ["prod_score", "new_score"], {"eval.metric": "ndcg@5"}).verdict
    """
    from harness.study import api

    return api.compare(data, runs, settings or {}, name, root)


def open_review(name: str, root: str | PathLike[str] | None = None) -> Review:
    """The review of a stored sweep or evaluation. Nothing is trained, and its report is left as it is."""
    from harness.study import api

    return api.open_review(name, root)


def __getattr__(name: str) -> Any:
    if name != "Review":
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    from harness.study.api import Review

    return Review


def load(path: str | PathLike[str] | pd.DataFrame | None = None, **keys: Any) -> Dataset:
    """Read a file, glob, folder or DataFrame; with none, the built-in collection.

    `keys` are the `data.*` keys: `load("searches.csv", columns={"label": "stars"}, incumbent="bm25")`.
    """
    import os

    import pandas as pd

    from harness.study import loader
    from harness.training.keys import configure, with_layout

    frame = path if isinstance(path, pd.DataFrame) else None
    keys |= {} if path is None else {"path": None if frame is not None else path}
    named = {
        f"data.{key}": os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in keys.items()
    }
    return loader.load(configure(with_layout(named)).data, frame)


def objective(name: str | type[Loss], *, seed: int = 0, **keys: Any) -> Objective:
    """An objective to `bind` to rows: `objective("ranknet", ties="soft", pairs="per_doc", sigma=2)`.

    `keys` are `ties`, `unjudged`, `pairs`, `weighting`, `gain` and the loss's own settings. Give a policy's
    settings as a mapping: `pairs={"name": "top_k", "k": 10}`. `name` may be a subclass of `Loss`.
    """
    from harness.config import AXES, Config, parse
    from harness.objectives.objective import Objective

    if name == "builtin":
        raise ConfigError("builtin is the booster's own loss: name it in the booster's parameters instead.")
    axes = {axis: keys.pop(axis) for axis in AXES if axis in keys and axis not in ("ranker", "objective", "debias")}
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
