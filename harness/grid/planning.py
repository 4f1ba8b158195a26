"""The grid is checked and merged here, before anything trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.config import Config, flatten, plain
from harness.data.ranking_data import RankingData
from harness.errors import ConfigError, UnsupportedError
from harness.records.study import AskedCell
from harness.review.naming import choices_of
from harness.training.cell import Cell, resolve


@dataclass(frozen=True)
class Grid:
    cells: list[Cell]
    requests: list[AskedCell]  # one for each configuration that was asked for


def plan_grid(configs: Sequence[Config], labels: Sequence[str], data: RankingData) -> Grid:
    """`labels` says how the user asked for each configuration."""
    cells: dict[str, Cell] = {}
    requests = []
    for config, label in zip(configs, labels, strict=True):
        try:
            cell = resolve(config, data)
        except UnsupportedError as reason:
            requests.append(AskedCell(choices_of(config), None, label, skipped=str(reason)))
        else:
            requests.append(AskedCell(choices_of(config), cells.setdefault(cell.id, cell).id, label))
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
                f"{key} cannot be swept: runs are ranked together only if measured alike, on the same queries. "
                "Run a sweep for each value."
            )
