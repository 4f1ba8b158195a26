"""The tree settings and the stopping rule, chosen from the data's size and shape alone."""

from dataclasses import dataclass, field, replace
from typing import Any

from harness.config import RankerConfig


@dataclass(frozen=True)
class Plan:
    rounds: int
    patience: int | None
    learning_rate: float | None = None  # None leaves a setting to the library
    leaves: int | None = None
    feature_share: float | None = None
    row_share: float | None = None
    random_splits: bool = False
    quantise: bool = False
    refit: bool = False  # once the rounds are chosen, train again with the validation queries too
    smoothing: int = 1  # rounds over which the validation curve is averaged before its peak is taken
    params: dict[str, Any] = field(default_factory=dict)


QUANTISE_FROM_ROWS = 100_000


def make_plan(config: RankerConfig, rows: int, features: int) -> Plan:
    if config.name == "linear":
        plan = Plan(rounds=300, patience=30, learning_rate=0.5, refit=config.recipe == "robust")
    elif config.recipe == "stock":
        plan = Plan(rounds=500, patience=50, quantise=rows >= QUANTISE_FROM_ROWS)
    else:
        plan = _robust(rows, features)
    given = {key: getattr(config, key) for key in ("rounds", "patience", "learning_rate", "leaves")}
    plan = replace(plan, params=config.params, **{key: value for key, value in given.items() if value != "auto"})
    return replace(plan, leaves=None) if config.name == "linear" else plan


def _robust(rows: int, features: int) -> Plan:
    return Plan(300, None, 0.03, 8, 0.3, 0.7, random_splits=True, refit=True)
