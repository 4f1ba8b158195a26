"""The grid is checked and merged here, before anything trains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.config import Config, flatten, plain
from harness.data.dataset import Dataset
from harness.data.features import select_features
from harness.errors import ConfigError, UnsupportedError
from harness.records.study import AskedCell, choices_of
from harness.training.cell import Cell, resolve
from harness.training.keys import check_size


@dataclass(frozen=True)
class SweepPlan:
    cells: list[Cell]
    requests: list[AskedCell]  # one for each configuration, and for each of its ablations
    asked: list[AskedCell]  # one for each configuration as it was given


def plan_grid(configs: Sequence[Config], labels: Sequence[str], data: Dataset) -> SweepPlan:
    """`labels` says how the user asked for each configuration."""
    cells: dict[str, Cell] = {}

    def request(config: Config, label: str) -> AskedCell:
        try:
            cell = resolve(config, data)
        except UnsupportedError as reason:
            return AskedCell(choices_of(config), None, label, skipped=str(reason))
        return AskedCell(choices_of(config), cells.setdefault(cell.id, cell).id, label)

    variants = [_ablations(config, data) for config in configs]
    check_size(sum(map(len, variants)))
    requests = [
        [
            request(each, f"{label} data.without={each.data.without}".strip() if at else label)
            for at, each in enumerate(own)
        ]
        for own, label in zip(variants, labels, strict=True)
    ]
    return SweepPlan(list(cells.values()), [each for own in requests for each in own], [own[0] for own in requests])


def _ablations(config: Config, data: Dataset) -> list[Config]:
    """`data.without=each` is the configuration with all its features, and then without each in turn."""
    if (kind := config.data.without) not in ("each", "each_set"):
        return [config]
    features = select_features(data.schema, config.data.feature_rules(ablated=False))
    if len(names := features if kind == "each" else tuple(config.data.feature_sets)) < (2 if kind == "each" else 1):
        cure = "two features or more" if kind == "each" else "sets, as in +data.feature_sets.text=[bm25,title*]"
        raise ConfigError(f"data.without={kind} needs {cure}.")
    return [replace(config, data=replace(config.data, without=name)) for name in (None, *names)]


def running_order(cell: Cell) -> tuple[Any, ...]:
    """Cells that share binned data go together, and the longest first, so that no core idles at the end."""
    rows = cell.config.data.candidates.depth or 0, cell.objective.unjudged.name == "exclude"
    return cell.config.ranker.name, cell.features, rows, -cell.plan.rounds * (cell.plan.leaves or 31)


def check_shared(first: Config, other: Config) -> None:
    ours, theirs = (flatten(plain(config.shared())) for config in (first, other))
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            raise ConfigError(
                f"{key} cannot be swept: runs are ranked together only if measured alike, on the same queries. "
                "Run a sweep for each value."
            )
