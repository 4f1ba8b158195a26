"""What each swept axis is worth."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from harness.comparison.evaluator import Evaluator, Pair
from harness.records.study import AskedCell
from harness.records.summary import Effect

Context = tuple[str | None, ...]  # a cell's values on the other axes


def axis_effects(evaluator: Evaluator, requests: Sequence[AskedCell], axes: Sequence[str]) -> tuple[Effect, ...]:
    """Each value of an axis against its first, averaged over the cells that differ in nothing else."""
    effects: list[tuple[Effect, list[Pair]]] = []
    for axis in (axis for axis in axes if axis != "seed"):
        cells = cells_by_value(evaluator, requests, axis, axes)
        reference, *values = cells or [""]
        for value in values:
            matched = [
                (cells[value][context], base) for context, base in cells[reference].items() if context in cells[value]
            ]
            pairs = [(a, b) for a, b in dict.fromkeys(matched) if a != b]
            effects.append(
                (Effect(axis=axis, value=value, reference=reference, pairs=len(pairs), matched=len(matched)), pairs)
            )
    found = iter(evaluator.compare_together([pairs for _, pairs in effects if pairs]))
    return tuple(replace(effect, **next(found).as_comparison()) if pairs else effect for effect, pairs in effects)


def cells_by_value(
    evaluator: Evaluator, requests: Sequence[AskedCell], axis: str, axes: Sequence[str]
) -> dict[str, dict[Context, str]]:
    """For each value of the axis, the configuration that has it in each context."""
    honest = {
        run.record.id: run.configuration for run in evaluator.runs if not evaluator.leaky_features(run.configuration)
    }
    cells: dict[str, dict[Context, str]] = defaultdict(dict)
    for request in requests:
        if request.run in honest:
            context = tuple(request.choices.get(other) for other in axes if other not in (axis, "seed"))
            cells[request.choices.get(axis, "default")][context] = honest[request.run]
    return cells
