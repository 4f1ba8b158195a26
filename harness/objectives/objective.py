"""An objective is a loss with all its policies decided. Bound to rows, it scales and floors every gradient."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from harness.arrays import Array, as_grades, reseed
from harness.config import Config, PairsConfig, UnjudgedConfig
from harness.data.hashing import hash_text
from harness.errors import ConfigError, DataError, suggest
from harness.jit import vector_kernel
from harness.metrics.frames import group_queries
from harness.objectives.lists import Lists, TrainingRows, resolve_unjudged, training_rows
from harness.objectives.loss import LOSSES, Loss, Policies, Prepared, Request, breaks_ties
from harness.objectives.samplers import SAMPLERS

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


@dataclass(frozen=True)
class Objective:
    name: str
    loss: Loss
    policies: Policies
    unjudged: UnjudgedConfig
    seed: int = 0

    @classmethod
    def of(cls, config: Config, kind: type[Loss] | None = None) -> "Objective":
        """Resolve every `auto`, and drop each setting that cannot matter."""
        name = config.objective.name
        if kind is None and name not in LOSSES:
            raise ConfigError(f"Unknown objective {name!r}. {suggest(name, LOSSES)}")
        loss = _configure(kind or LOSSES[name], config.objective.settings)
        usual = loss.axes()

        def choose(axis: str, given: Any) -> Any:
            return None if axis not in usual else usual[axis] if given == "auto" else given

        policies = Policies(
            ties=choose("ties", config.ties),
            pairs=_resolve_pairs(choose("pairs", config.pairs.name), config.pairs),
            weighting=choose("weighting", config.weighting),
            gain=choose("gain", config.gain),
        )
        return cls(name, loss, policies, resolve_unjudged(config.unjudged), config.seed)

    def describe(self) -> dict[str, Any]:
        """The resolved choices, under their configuration keys. None is "not applicable"."""
        pairs = dict(vars(self.policies.pairs or PairsConfig()))
        return {
            "objective": self.name,
            **{f"objective.{key}": getattr(self.loss, key) for key in setting_names(type(self.loss))},
            "ties": self.policies.ties,
            "unjudged": self.unjudged.name,
            "unjudged.weight": self.unjudged.weight,
            "pairs": pairs.pop("name") if self.policies.pairs else None,
            **{f"pairs.{key}": value for key, value in pairs.items() if key != "name"},
            "weighting": self.policies.weighting,
            "gain": self.policies.gain,
        }

    def bind(
        self, labels: ArrayLike, queries: ArrayLike, weights: ArrayLike | None = None, imputed: ArrayLike | None = None
    ) -> Bound:
        """Tie the objective to rows: a grade (NaN for unjudged), a query id and perhaps a weight for each.

        Under `unjudged="impute"`, `imputed` holds the expected grade of each row.
        """
        grades = as_grades(labels)
        ids, offsets, order = group_queries(queries, len(grades))
        if order is not None:
            raise DataError("Each query's rows must be adjacent. Sort the rows by query.")
        weights, imputed = (_per_row(values, len(grades)) for values in (weights, imputed))
        return self.fitted(grades).bind_groups(grades, offsets, hash_text(ids), weights, imputed)

    def fitted(self, labels: Array) -> "Objective":
        judged = labels[~np.isnan(labels)]
        return replace(self, loss=self.loss.fitted(judged if len(judged) else np.zeros(1)))

    def bind_groups(
        self, labels: Array, offsets: Array, keys: Array, weights: Array | None, imputed: Array | None = None
    ) -> Bound:
        rows = training_rows(labels, offsets, reseed(keys, self.seed), weights, imputed, self.unjudged)
        return Bound(self.loss, self.policies, rows)


def is_random(choices: Mapping[str, Any]) -> bool:
    """Whether an objective draws from the seed, by the choices that it once described."""
    loss, sampler = LOSSES.get(choices.get("objective", "")), SAMPLERS.get(choices.get("pairs", ""))
    return breaks_ties(choices.get("ties")) or any(part.is_random for part in (loss, sampler) if part)


def setting_names(kind: type[Loss]) -> list[str]:
    return [field.name for field in fields(kind) if not field.name.startswith("_")]


@cache
def _checker(kind: type[Loss], key: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(kind, include_extras=True)[key])


def _configure(kind: type[Loss], settings: dict[str, Any]) -> Loss:
    """A setting that only other losses have is checked too, but not passed on."""
    owners = {key: owner for owner in (*LOSSES.values(), kind) for key in setting_names(owner)}
    checked = {}
    for key, value in settings.items():
        if key not in owners:
            raise ConfigError(f"Unknown key objective.{key}. {suggest(key, owners)}")
        try:
            checked[key] = None if value is None else _checker(owners[key], key).validate_python(value)
        except ValidationError as error:
            raise ConfigError(f"objective.{key}={value} is not valid. {error.errors()[0]['msg']}.") from None
    return kind(**{key: checked[key] for key in setting_names(kind) if checked.get(key) is not None})


def _resolve_pairs(name: str | None, given: PairsConfig) -> PairsConfig | None:
    if given.name not in ("auto", *SAMPLERS):
        raise ConfigError(f"Unknown pair sampler {given.name!r}. {suggest(given.name, SAMPLERS)}")
    if name is None:
        return None
    values = {key: getattr(given, key) for key in SAMPLERS[name].defaults}
    return PairsConfig(name, **SAMPLERS[name].defaults | {k: v for k, v in values.items() if v is not None})


def _per_row(values: ArrayLike | None, size: int) -> Array | None:
    if values is None:
        return None
    numbers = np.asarray(values, dtype=np.float64)
    if numbers.shape != (size,) or not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise DataError(f"weights and imputed need a finite number of at least 0 for each of the {size:,} rows.")
    return numbers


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
