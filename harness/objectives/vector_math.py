"""Functions for use inside kernels: as precise as their type, and fit to vectorise.

Numba widens float32 to float64 beside a plain literal, so kernels use these constants instead.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import overload

from harness.jit import VECTOR_OPTIONS, Function, inline

_f = np.float32
ZERO: Any = _f(0)
HALF: Any = _f(0.5)
ONE: Any = _f(1)
TWO: Any = _f(2)
LN2: Any = _f(math.log(2))
_LOG2_E, _LIMIT = _f(1 / math.log(2)), _f(80)
_EXP = tuple(_f(1 / math.factorial(power)) for power in range(7))
_EXP_HEAD, _EXP_TAIL = (tuple(1 / math.factorial(power) for power in range(first, first + 7)) for first in (0, 7))
_ATANH = tuple(_f(2 / power) for power in range(1, 14, 2))


def _overload(function: Any) -> Callable[[Function], Function]:
    return cast(Any, overload(function, jit_options={"forceinline": True, **VECTOR_OPTIONS}, strict=False))  # type: ignore[no-any-return]


def exp(x: Any) -> Any:
    return math.exp(x)


def log(x: Any) -> Any:
    return math.log(x)


def log1p(x: Any) -> Any:
    """log(1 + x), for x from 0 to 1."""
    return math.log1p(x)


@inline
def _series(x: Any, c: tuple[Any, ...]) -> Any:
    """Estrin's scheme: a shorter chain of dependent steps than Horner's."""
    square = x * x
    return (c[0] + x * c[1]) + square * (c[2] + x * c[3]) + square * square * (c[4] + x * c[5] + square * c[6])


@_overload(exp)
def _compile_exp(x: Any) -> Any:
    def by_series(x: Any) -> Any:
        x = min(max(x, -_LIMIT), _LIMIT)
        twos = np.rint(x * _LOG2_E)
        power = np.int32((np.int32(twos) + 127) << 23).view(np.float32)
        return power * _series(x - twos * LN2, _EXP)

    def by_long_series(x: Any) -> Any:
        x = min(max(x, -700.0), 700.0)
        twos = np.rint(x * (1 / math.log(2)))
        power, rest = np.int64((np.int64(np.int32(twos)) + 1023) << 52).view(np.float64), x - twos * math.log(2)
        cube = rest * rest * rest
        return power * (_series(rest, _EXP_HEAD) + cube * cube * rest * _series(rest, _EXP_TAIL))

    return by_series if x == types.float32 else by_long_series


@_overload(log1p)
def _compile_log1p(x: Any) -> Any:
    def by_series(x: Any) -> Any:
        ratio = x / (TWO + x)
        return ratio * _series(ratio * ratio, _ATANH)

    return by_series if x == types.float32 else lambda x: math.log1p(x)


@_overload(log)
def _compile_log(x: Any) -> Any:
    def by_bits(x: Any) -> Any:
        bits = np.float32(x).view(np.int32)
        fraction = np.int32(bits & 0x007FFFFF | 0x3F800000).view(np.float32) - ONE
        return np.float32(np.int32((bits >> 23) - 127)) * LN2 + log1p(fraction)

    return by_bits if x == types.float32 else lambda x: math.log(x)


@inline
def sigmoid(x: Any) -> Any:
    return ONE / (ONE + exp(-x))


@inline
def softplus(x: Any) -> Any:
    """log(1 + e^x), without overflow."""
    return (x if x > ZERO else ZERO) + log1p(exp(-abs(x)))
