"""Numba compilation, cached between processes."""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from harness.files import PACKAGE, digest, file_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that loops vectorise; NaN and infinity keep their meaning.
VECTOR_OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
_file_digest = cache(file_digest)


def kernel(function: Function) -> Function:
    """Compile a function, with exact floating-point arithmetic."""
    return _compile(function, {"error_model": "numpy"})


def vector_kernel(function: Function) -> Function:
    """Compile a function whose loops should vectorise."""
    return _compile(function, VECTOR_OPTIONS)


def inline(function: Function) -> Function:
    """Let kernels call a small function at no cost. It stays an ordinary Python function."""
    register_jitable(forceinline=True, **VECTOR_OPTIONS)(function)
    return function


def _compile(function: Function, options: dict[str, Any]) -> Function:
    # Numba notices changes only in a function's own file, and gives all closures of one function one
    # name. A name that covers everything called keeps stale or foreign machine code from being loaded.
    sources = _sources(function, [])
    switches = [value for value in _enclosed(function) if isinstance(value, bool)]
    function.__qualname__ = f"{function.__name__}_{digest(sources, switches)}"
    # A user's function may read constants from anywhere, which numba freezes, so its code is never stored.
    stored = all(version for _, version in sources)
    try:
        return cast(Function, numba.njit(cache=stored, nogil=True, **options)(function))
    except RuntimeError:  # there is nowhere to store it, as in a read-only install without a home folder
        return cast(Function, numba.njit(nogil=True, **options)(function))


def _sources(function: Any, found: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """The name and file digest of a function and of each function that it calls. Only ours have a digest."""
    path = Path(function.__code__.co_filename)
    ours = path.is_relative_to(PACKAGE) and path.is_file()
    entry = (f"{function.__module__}.{function.__code__.co_qualname}", _file_digest(path) if ours else "")
    if entry not in found:
        found.append(entry)
        named = [function.__globals__.get(name) for name in function.__code__.co_names]
        for value in _enclosed(function) + named:
            if inspect.isfunction(called := getattr(value, "py_func", value)):
                _sources(called, found)
    return found


def _enclosed(function: Any) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]
