"""The tree settings and the stopping rule, chosen from the data's size and shape alone."""

from dataclasses import dataclass, field, replace
from typing import Any

from harness.config import RankerConfig
from harness.data.splits import LARGE_ROWS

_HUGE = 200_000_000  # values, from which the second copy of the bins that row-wise histograms need is too dear
_WIDE = 50  # features, from which fewer bins save much time and cost nothing that we could measure


@dataclass(frozen=True)
class Plan:
    rounds: int
    patience: int | None
    learning_rate: float | None = None  # None leaves a setting to the library
    leaves: int | None = None
    feature_share: float | None = None
    leaf_rows: int | None = None
    bins: int | None = None
    random_splits: bool = False
    by_column: bool = False  # histograms are built a feature at a time, which skips those that a tree leaves out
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
    stock = Plan(rounds=500, patience=50, quantise=rows >= LARGE_ROWS, by_column=rows * features > _HUGE)
    plan = overruled(stock if config.recipe == "stock" else _robust(rows, features, from_clicks), config)
    if config.recipe == "robust" and config.patience == "auto" and plan.learning_rate:
        # A small validation part peaks by luck. So train a fixed length first, and go on only while a
        # long average of its curve still rises. Lengths are rounds × learning rate.
        earliest, smoothing, patience = (
            max(round(length / plan.learning_rate), 1)
            for length in ((12, 2.4, 1.2) if rows < LARGE_ROWS else (8, 1.5, 2.5))
        )
        return replace(plan, earliest=earliest, smoothing=smoothing, patience=patience)
    return plan


def _robust(rows: int, features: int, from_clicks: bool) -> Plan:
    """Trees grow with the root of the rows.

    Small data is cheap to train on and easy to overfit, so it gets slow steps, random splits and a refit.
    """
    if rows >= LARGE_ROWS:
        return Plan(
            rounds=1000,
            patience=None,
            learning_rate=0.2 if from_clicks else 0.05 if features > _WIDE else 0.1,  # wide data has time to spare
            leaves=min(round((rows / 200) ** 0.5), 127),
            feature_share=min(max(4 / features, min(3.5 / features**0.5, 0.8), 0.25), 1.0),
            leaf_rows=50,
            bins=127 if features > _WIDE else None,
            by_column=True,
        )
    return Plan(
        rounds=1000,
        patience=None,
        learning_rate=0.2 if from_clicks else 0.04,  # click labels come smoothed already
        leaves=max(round((rows / 500) ** 0.5), 6),
        feature_share=min(max(4 / features, 0.4), 1.0),
        leaf_rows=min(max(rows // 100, 2), 30),
        random_splits=True,
        refit=True,
    )
