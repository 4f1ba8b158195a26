"""How the summary's types are declared."""

import math
from dataclasses import field
from typing import Annotated, Any, TypeVar, dataclass_transform

from pydantic import BeforeValidator, ConfigDict
from pydantic.dataclasses import dataclass

Kind = TypeVar("Kind")
Number = Annotated[float | None, BeforeValidator(lambda x: x if x is not None and math.isfinite(x) else None)]
Interval = tuple[Number, Number]


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def record(kind: type[Kind]) -> type[Kind]:
    """A frozen dataclass that holds plain values: NumPy's are converted, and a `Number` that is not finite is None."""
    config = ConfigDict(defer_build=True, arbitrary_types_allowed=True)
    made: Any = dataclass(kind, frozen=True, kw_only=True, config=config)
    return made  # type: ignore[no-any-return]
