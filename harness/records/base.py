"""How the summary's types are declared, and what they have in common."""

import math
from dataclasses import field
from typing import Annotated, Any, Literal, TypeVar, dataclass_transform

from pydantic import BeforeValidator, ConfigDict
from pydantic.dataclasses import dataclass

Kind = TypeVar("Kind")
Number = Annotated[float | None, BeforeValidator(lambda x: x if x is not None and math.isfinite(x) else None)]
Interval = tuple[Number, Number]
Outcome = Literal["better", "worse", "equivalent", "cannot_tell"]


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def record(kind: type[Kind]) -> type[Kind]:
    """A frozen dataclass that holds plain values: NumPy's are converted, and a `Number` that is not finite is None."""
    config = ConfigDict(defer_build=True, arbitrary_types_allowed=True)
    made: Any = dataclass(kind, frozen=True, kw_only=True, config=config)
    return made  # type: ignore[no-any-return]


@record
class Comparison:
    """A mean difference between two configurations. The interval and the p-value allow for all that were compared."""

    difference: Number = None
    interval: Interval = (None, None)
    p_value: Number = None
