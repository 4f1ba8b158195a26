"""The tree settings and the stopping rule, chosen from the data's size and shape alone."""

from dataclasses import dataclass, field, replace
from typing import Any

from harness.config import RankerConfig
from harness.data.splits import LARGE_ROWS


@dataclass(frozen=True)
class Plan:
    rounds: int
    patience: int | None
    learning_rate: float | None = None  # None leaves a setting to the library
    leaves: int | None = None
    feature_share: float | None = None
    leaf_rows: int | None = None
    random_splits: bool = False
    quantise: bool = False
    refit: bool = False  # once the rounds are chosen, train again with the validation queries too
    earliest: int = 1  # the first round that may be chosen
    smoothing: int = 1  # rounds over which the validation curve is averaged before its peak is taken
    params: dict[str, Any] = field(default_factory=dict)


def overruled(plan: Plan, config: RankerConfig) -> Plan:
    """The plan with what the user has set."""
    given = {key: getattr(config, key) for key in ("rounds", "patience", "learning_rate", "leaves")}
    return replace(plan, params=config.params, **{key: value for key, value in given.items() if value != "auto"})


def plan_trees(config: RankerConfig, rows: int, features: int, from_clicks: bool) -> Plan:
    stock = Plan(rounds=500, patience=50, quantise=rows >= LARGE_ROWS)
    plan = overruled(stock if config.recipe == "stock" else _robust(rows, features, from_clicks), config)
    if config.recipe == "robust" and config.patience == "auto" and plan.learning_rate:
        # A small validation part peaks by luck. So train a fixed length first, and go on only while a
        # long average of its curve still rises. Lengths are rounds × learning rate.
        earliest, smoothing, patience = (
            max(round(length / plan.learning_rate), 1)
            for length in ((12, 2.4, 1.2) if rows < LARGE_ROWS else (4, 1, 3))
        )
        return replace(plan, earliest=earliest, smoothing=smoothing, patience=patience)
    return plan


def _robust(rows: int, features: int, from_clicks: bool) -> Plan:
    """Trees grow with the root of the rows. On small data their splits are randomised too."""
    small = rows < LARGE_ROWS
    return Plan(
        rounds=1000,
        patience=None,
        learning_rate=0.2 if from_clicks else 0.04 if small else 0.05,  # click labels come smoothed already
        leaves=min(max(round((rows / 500) ** 0.5), 6), 127),
        feature_share=min(max(4 / features, 0.4 if small else 0.6), 1.0),
        leaf_rows=min(max(rows // 100, 2), 30) if small else 100,
        random_splits=small,
        refit=True,
    )
