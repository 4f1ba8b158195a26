"""A cell is one resolved configuration. Whatever would fail in training is refused here."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harness.arrays import Array
from harness.config import Config, RankerConfig, UnjudgedConfig, flatten, parse
from harness.data.dataset import Dataset
from harness.data.features import select_features
from harness.errors import ConfigError, DataError, UnsupportedError
from harness.files import digest
from harness.io.column_names import require
from harness.metrics.grades import gains
from harness.objectives.builtin import Builtin
from harness.objectives.lists import resolve_unjudged
from harness.objectives.loss import Loss
from harness.objectives.objective import Objective
from harness.rankers import ranker_named
from harness.rankers.parameters import Features
from harness.rankers.recipes import Plan
from harness.training.identity import study_key
from harness.training.own_code import import_own

TOP_CLICK_GRADE = 4  # click rates become grades up to this


@dataclass(frozen=True)
class Cell:
    id: str  # equal for cells that would train the same model
    config: Config
    objective: Objective
    plan: Plan
    params: dict[str, Any]
    features: tuple[str, ...]
    settings: dict[str, Any]
    debias: str | None  # None without a click log


def resolve(config: Config, data: Dataset) -> Cell:
    kind, own_code = own_loss(config.objective.target) if config.objective.target else (None, None)
    objective = _with_usual_policy(Objective.of(config, kind), config, data)
    if config.data.without:
        select_features(data.schema, replace(config.data, features=None).feature_rules(), "data.without")
    features = Features.choose(data, config.data.feature_rules())
    if not features.names and config.data.without:
        raise UnsupportedError(f"Without {config.data.without}, no feature is left.")
    if not features.names:
        raise DataError("There are no features to train on. `python -m harness check` shows each column's role.")
    if config.data.candidates.depth:
        data.incumbent_ranks("data.candidates.depth")
    ranker = ranker_named(config.ranker.name)
    has_log = data.evidence.clicks is not None
    plan = ranker.plan(_with_constraints(config.ranker, data, features), len(data), len(features.names), has_log)
    params = ranker.parameters(plan, objective, features)
    _check_labels(objective, config, data)
    debias = None if not has_log else "ips" if config.debias == "auto" else config.debias
    settings = {
        "ranker": config.ranker.name,
        **objective.describe(),
        "debias": debias,
        "ranker.recipe": config.ranker.recipe,
        **{f"ranker.{key}": getattr(plan, key) for key in ("rounds", "learning_rate", "leaves", "patience")},
        **flatten(config.ranker.params, "ranker.params."),
        **flatten(config.ranker.monotone, "ranker.monotone."),
        "data.features": config.data.features or "all",
        "data.candidates.depth": config.data.candidates.depth or "all",
        "seed": config.seed,
    }
    if not _unlabelled(data).any():  # with every row judged, the policy has nothing to act on
        settings |= {"unjudged": None, "unjudged.weight": None}
    settings = {key: list(value) if isinstance(value, tuple) else value for key, value in settings.items()}
    # The same list in ranker.params means another model when data.features has another order.
    model = settings | {"data.features": features.names}, params
    settings |= {"data.without": config.data.without} if config.data.without else {}
    identity = digest(study_key(config, data), model, config.objective.target, own_code)
    return Cell(identity, config, objective, plan, params, features.names, settings, debias)


def _with_constraints(config: RankerConfig, data: Dataset, features: Features) -> RankerConfig:
    """`ranker.monotone` as the boosters' own parameter, for the features that this cell has."""
    named = {require(name, data.feature_names, "ranker.monotone"): way for name, way in config.monotone.items()}
    signs = {name: 1 if way == "up" else -1 for name, way in named.items() if way != "none" and name in features.names}
    if signs and "monotone_constraints" in config.params:
        raise ConfigError("ranker.monotone and ranker.params.monotone_constraints say the same thing. Keep one.")
    return replace(config, params=config.params | {"monotone_constraints": signs}) if signs else config


def _unlabelled(data: Dataset) -> Array:
    return np.asarray(np.isnan(data.evidence.teaching.labels))


def _with_usual_policy(objective: Objective, config: Config, data: Dataset) -> Objective:
    """What `unjudged=auto` stands for; with every row judged, all policies are one."""
    if not _unlabelled(data).any():
        name = "exclude"
    elif config.unjudged.name != "auto":
        return objective
    elif data.evidence.teaching.known.all():  # the rows without a label are known to be irrelevant
        name = "negative"
    elif isinstance(objective.loss, Builtin) and objective.loss.loss != "regression":  # it takes no expected grades
        name = "exclude"
    else:
        name = "cautious"
    return replace(objective, unjudged=resolve_unjudged(parse(UnjudgedConfig, vars(config.unjudged) | {"name": name})))


def own_loss(target: str) -> tuple[type[Loss], dict[str, str]]:
    if target.startswith("__main__"):
        raise ConfigError(f"Workers cannot import {target} from a script or a notebook. Put the loss in a module.")
    try:
        kind, code = import_own(target)
    except Exception as error:  # the user's module may fail in any way
        raise ConfigError(f"objective._target_={target} cannot be imported: {error!r}") from None
    if not (isinstance(kind, type) and issubclass(kind, Loss)) or inspect.isabstract(kind):
        raise ConfigError(f"objective._target_={target} must be a subclass of PairLoss with a `term`, or of Loss.")
    return kind, code


def _check_labels(objective: Objective, config: Config, data: Dataset) -> None:
    """Refuse now what would fail, or be truncated, in training."""
    labels = np.array([0.0, TOP_CLICK_GRADE]) if data.evidence.clicks else data.labels[~np.isnan(data.labels)]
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
    if data.has("weight") and data.candidates.groupby("query")["weight"].nunique().max() > 1:
        raise UnsupportedError("Built-in ranking losses take one weight a query; our losses take one a row.")
    counted = ~_unlabelled(data) | (objective.unjudged.name != "exclude")
    longest = min(np.add.reduceat(counted, data.offsets[:-1], dtype=int).max(), config.data.candidates.depth or np.inf)
    if longest > (limit := ranker_named(config.ranker.name).MAX_BUILTIN_QUERY_ROWS):
        raise UnsupportedError(
            f"The booster's own loss takes at most {limit:,} rows a query. Set objective=lambdarank."
        )
