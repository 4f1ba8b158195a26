"""A cell is one resolved configuration. The grid is checked and merged here, before anything trains."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harness.config import Config, UnjudgedConfig, flatten, parse, plain
from harness.data.incumbent import incumbent_ranks
from harness.data.ranking_data import RankingData
from harness.errors import ConfigError, DataError, UnsupportedError
from harness.files import digest, source_digest
from harness.metrics.grades import gains
from harness.metrics.ruler import Metric
from harness.objectives.builtin import Builtin
from harness.objectives.loss import Loss
from harness.objectives.objective import Objective
from harness.objectives.unjudged import resolve_unjudged
from harness.rankers import ranker_named
from harness.rankers.features import Features
from harness.rankers.recipes import Plan, make_plan
from harness.records.run import library_versions
from harness.records.study import Request
from harness.sweep.naming import choices_of
from harness.sweep.own_code import import_own

_TRAINING_CODE = (
    "arrays.py",
    "data/splits.py",
    "metrics/*.py",
    "objectives/*.py",
    "rankers/*.py",
    "sweep/training/*.py",
)
_LIGHTGBM_QUERY_ROWS = 10_000


@dataclass(frozen=True)
class Cell:
    id: str  # equal for cells that would train the same model
    config: Config
    objective: Objective
    plan: Plan
    params: dict[str, Any]
    features: tuple[str, ...]
    settings: dict[str, Any]


@dataclass(frozen=True)
class Grid:
    cells: list[Cell]
    requests: list[Request]  # one for each configuration that was asked for


def plan_grid(configs: Sequence[Config], labels: Sequence[str], data: RankingData) -> Grid:
    """`labels` says how the user asked for each configuration."""
    cells: dict[str, Cell] = {}
    requests = []
    for config, label in zip(configs, labels, strict=True):
        try:
            cell = resolve(config, data)
        except UnsupportedError as reason:
            requests.append(Request(choices_of(config), None, label, skipped=str(reason)))
        else:
            requests.append(Request(choices_of(config), cells.setdefault(cell.id, cell).id, label))
    return Grid(list(cells.values()), requests)


def running_order(cell: Cell) -> tuple[Any, ...]:
    """Cells that share binned data go together, and the longest first, so that no core idles at the end."""
    rows = cell.config.data.candidates.depth or 0, cell.objective.unjudged.name == "exclude"
    return cell.config.ranker.name, cell.features, rows, -cell.plan.rounds * (cell.plan.leaves or 31)


def check_shared(first: Config, other: Config) -> None:
    ours, theirs = (flatten(plain(config.shared())) for config in (first, other))
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            raise ConfigError(
                f"{key} cannot be swept: runs are ranked together only under one ruler, on one set of queries. "
                "Run a sweep for each value."
            )


def study_key(config: Config, data: RankingData) -> str:
    """Runs may be ranked together if they share this: the data, the split, the stopping rule and the code."""
    ruler = (str(Metric.parse(config.eval.metric)), plain(config.eval.conventions))
    return digest(data.fingerprint, plain(config.split), ruler, source_digest(*_TRAINING_CODE), library_versions())


def resolve(config: Config, data: RankingData) -> Cell:
    kind, own_code = _own_loss(config.objective.target) if config.objective.target else (None, None)
    objective = _with_usual_policy(Objective.of(config, kind), config, data)
    features = Features.choose(data, config.data.features)
    if not features.names:
        raise DataError("There are no features to train on. `python -m harness check` shows each column's role.")
    if config.data.candidates.depth:
        incumbent_ranks(data, "data.candidates.depth")
    plan = make_plan(config.ranker, len(data), len(features.names))
    params = ranker_named(config.ranker.name).parameters(plan, objective, features)
    _check_labels(objective, config, data)
    settings = {
        "ranker": config.ranker.name,
        **objective.describe(),
        "ranker.recipe": config.ranker.recipe,
        **{f"ranker.{key}": getattr(plan, key) for key in ("rounds", "learning_rate", "leaves", "patience")},
        **flatten(config.ranker.params, "ranker.params."),
        "data.features": config.data.features or "all",
        "data.candidates.depth": config.data.candidates.depth or "all",
        "seed": config.seed,
    }
    if not np.isnan(data.labels).any():  # with every row judged, the policy has nothing to act on
        settings |= {"unjudged": None, "unjudged.weight": None}
    settings = {key: list(value) if isinstance(value, tuple) else value for key, value in settings.items()}
    # The same list in ranker.params means another model when data.features has another order.
    model = settings | {"data.features": features.names}, params
    identity = digest(study_key(config, data), model, config.objective.target, own_code)
    return Cell(identity, config, objective, plan, params, features.names, settings)


def _with_usual_policy(objective: Objective, config: Config, data: RankingData) -> Objective:
    """What `unjudged=auto` stands for; with every row judged, all policies are one."""
    if not np.isnan(data.labels).any():
        name = "exclude"
    elif config.unjudged.name != "auto":
        return objective
    elif data.schema.scale.only_positives:
        name = "negative"
    elif isinstance(objective.loss, Builtin) and objective.loss.loss != "regression":  # it takes no expected grades
        name = "exclude"
    else:
        name = "cautious"
    return replace(objective, unjudged=resolve_unjudged(parse(UnjudgedConfig, vars(config.unjudged) | {"name": name})))


def _own_loss(target: str) -> tuple[type[Loss], dict[str, str]]:
    try:
        kind, code = import_own(target)
    except Exception as error:  # the user's module may fail in any way
        raise ConfigError(f"objective._target_={target} cannot be imported: {error!r}") from None
    if not (isinstance(kind, type) and issubclass(kind, Loss)) or inspect.isabstract(kind):
        raise ConfigError(f"objective._target_={target} must be a subclass of PairLoss with a `term`, or of Loss.")
    return kind, code


def _check_labels(objective: Objective, config: Config, data: RankingData) -> None:
    """Refuse now what would fail, or be truncated, in training."""
    labels = data.labels[~np.isnan(data.labels)]
    objective.fitted(labels)
    if objective.policies.gain is not None:
        gains(labels.max(keepdims=True), objective.policies.gain, "gain")
    if labels.min() == labels.max() and (
        objective.unjudged.name not in ("negative", "downweight") or labels.max() == 0
    ):
        cure = "Only positives are marked: set unjudged=negative, or unjudged=downweight." if labels.max() else ""
        raise UnsupportedError(f"Every judged row has the grade {labels[0]:g}, so there is no order to learn. {cure}")
    if not isinstance(objective.loss, Builtin) or objective.loss.loss == "regression":
        return
    if (labels % 1).any() or labels.max() > 30:
        raise UnsupportedError(
            "Built-in ranking losses take whole grades from 0 to 30. Set objective=lambdarank or "
            "objective.loss=regression, or map the labels with data.grades."
        )
    if data.has("weight") and data.rows.groupby("query")["weight"].nunique().max() > 1:
        raise UnsupportedError("Built-in ranking losses take one weight a query; our losses take one a row.")
    counted = ~np.isnan(data.labels) | (objective.unjudged.name != "exclude")
    longest = min(np.add.reduceat(counted, data.offsets[:-1], dtype=int).max(), config.data.candidates.depth or np.inf)
    if config.ranker.name == "lightgbm" and longest > _LIGHTGBM_QUERY_ROWS:
        raise UnsupportedError("LightGBM's own loss takes at most 10,000 rows a query. Set objective=lambdarank.")
