"""An objective tied to rows. Gradients are scaled and floored here and nowhere else."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from harness.arrays import Array
from harness.errors import DataError
from harness.jit import vector_kernel
from harness.objectives.lists import Lists
from harness.objectives.loss import Loss, Policies, Prepared, Request
from harness.objectives.unjudged import TrainingRows

BLOCK_ROWS = 32_768  # small enough to stay in the processor's cache
MAX_STEP = 10.0  # in score units: the floor on a Hessian keeps every leaf within this
_MIN_HESSIAN = np.float32(1e-6)
_pool = cache(ThreadPoolExecutor)


class Block(NamedTuple):
    rows: slice
    lists: Lists
    prepared: Prepared
    query_scale: Array
    row_scale: Array | None  # None where it would be all ones


class Bound:
    """Give it to `lightgbm.train` as the objective or to `xgboost.train` as `obj`, or call its methods."""

    def __init__(self, loss: Loss, policies: Policies, rows: TrainingRows) -> None:
        self.definition, self.policies, self.rows = loss, policies, rows
        self.round = 0  # of the next call by a booster
        self.threads = 1
        self._everything_kept = bool(rows.kept.all())
        self._blocks: dict[Any, list[Block]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_blocks": {}}

    def loss(self, scores: ArrayLike, round: int = 0) -> float:
        return float(self.query_losses(scores, round).sum())

    def query_losses(self, scores: ArrayLike, round: int = 0) -> Array:
        values, request = self.take(scores), Request(round, loss=True)
        losses = np.zeros(len(self.rows.kept_queries))
        parts = self._each(values, lambda block, own: block.prepared.evaluate(own, request).losses * block.query_scale)
        losses[self.rows.kept_queries] = np.concatenate([np.empty(0), *parts])
        return losses

    def gradients(self, scores: ArrayLike, round: int = 0, damped: bool = False) -> tuple[Array, Array]:
        """The loss's gradient, and its Hessian's diagonal or a positive stand-in, as precise as the scores.

        `round` seeds sampled pairs and noise. `damped` adds LightGBM's damping to the metric-weighted losses.
        """
        values, request = self.take(scores), Request(round, damped=damped)
        gradient, hessian = np.empty_like(values), np.empty_like(values)

        def fill(block: Block, own: Array) -> None:
            terms = block.prepared.evaluate(own, request)
            for whole, part in ((gradient, terms.gradient), (hessian, terms.hessian)):
                whole[block.rows] = part if block.row_scale is None else part * block.row_scale

        self._each(values, fill)
        return self._put(gradient), self._put(hessian)

    def __call__(self, scores: Array, data: Any) -> tuple[Array, Array]:
        """One boosting round's gradient and Hessian, scaled so that the mean Hessian is 1."""
        if isinstance(data, np.ndarray):  # the scikit-learn wrappers pass (labels, scores)
            scores = data
        gradient, hessian = self.gradients(np.asarray(scores, np.float32).ravel(), self.round, damped=True)
        self.round += 1
        per_step = np.float32(1 / (MAX_STEP * self.definition.score_unit))
        if not np.isfinite(_condition(gradient, hessian, per_step, len(self.rows.lists.labels))):
            raise FloatingPointError(f"The loss gave a gradient that is not finite in round {self.round}.")
        return gradient, hessian

    def take(self, scores: ArrayLike) -> Array:
        """The scores of the rows that take part."""
        values = np.asarray(scores)
        if values.shape != self.rows.kept.shape:
            raise DataError(
                f"The objective is bound to {len(self.rows.kept):,} rows, but the scores are {values.shape}."
            )
        values = np.require(values, np.float32 if values.dtype == np.float32 else np.float64, ["C", "W"])
        return values if self._everything_kept else values[self.rows.kept]

    def blocks(self, dtype: Any) -> list[Block]:
        if dtype not in self._blocks:
            self._blocks[dtype] = list(self._prepare(np.dtype(dtype).type))
        return self._blocks[dtype]

    def _put(self, values: Array) -> Array:
        if self._everything_kept:
            return values
        every = np.zeros(len(self.rows.kept), values.dtype)
        every[self.rows.kept] = values
        return every

    def _each(self, scores: Array, work: Callable[[Block, Array], Any]) -> list[Any]:
        blocks = self.blocks(scores.dtype)
        apply: Any = _pool(self.threads).map if min(self.threads, len(blocks)) > 1 else map
        return list(apply(work, blocks, [scores[block.rows] for block in blocks]))

    def _prepare(self, dtype: Any) -> Iterator[Block]:
        every = self.rows.lists
        firsts = np.unique(every.offsets[:-1] // BLOCK_ROWS, return_index=True)[1]
        for first, stop in zip(firsts, [*firsts[1:], len(every.sizes)], strict=False):
            offsets = every.offsets[first : stop + 1]
            rows = slice(offsets[0], offsets[-1])
            by_row = (every.labels[rows], every.unjudged[rows], every.weights[rows])
            lists = Lists(*by_row, offsets - offsets[0], every.query_keys[first:stop])
            prepared = self.definition.prepare(lists, self.policies, dtype)
            scale = self.rows.query_weights[first:stop]
            if self.policies.weighting == "query" and prepared.sizes is not None:
                scale = scale / np.where(prepared.sizes > 1e-12, prepared.sizes, np.inf)
            yield Block(rows, lists, prepared, scale, None if (scale == 1).all() else lists.spread(scale).astype(dtype))


@vector_kernel
def _condition(gradient: Array, hessian: Array, per_step: Any, rows: int) -> float:
    """Floor and scale in place. Returns a sum that is finite only if every input was."""
    total = np.float32(0)
    for row in range(len(hessian)):
        floor = abs(gradient[row]) * per_step
        hessian[row] = hessian[row] if hessian[row] > floor else floor
        total += hessian[row]
    scale = np.float32(rows / total if total > 1e-30 else 0)
    for row in range(len(hessian)):
        gradient[row] *= scale
        hessian[row] = hessian[row] * scale + _MIN_HESSIAN
    return float(total)
