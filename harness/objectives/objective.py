"""An objective is a loss with all its policies decided."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, get_type_hints

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from harness.arrays import Array, as_grades, reseed
from harness.config import Config, PairsConfig, UnjudgedConfig
from harness.data.hashing import hash_text
from harness.errors import ConfigError, DataError, suggest
from harness.metrics.frames import group_queries
from harness.objectives.bound import Bound
from harness.objectives.loss import LOSSES, Loss, Policies, breaks_ties
from harness.objectives.samplers import SAMPLERS
from harness.objectives.unjudged import resolve_unjudged, training_rows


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
