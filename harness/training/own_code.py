"""Imports a user's loss, and tells which of the user's code it depends on."""

import ast
import importlib
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from pkgutil import resolve_name as import_object
from typing import Any

import xxhash

from harness.files import PACKAGE

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_imported: dict[str, str] = {}  # each module's digest at the time that this process imported it
_lock = threading.Lock()


def import_own(target: str) -> tuple[Any, dict[str, str]]:
    """What `target` names, and a digest of each module behind it. Paths play no part, as workers have others."""
    with _lock:
        importlib.invalidate_caches()
        before = _digests(target)
        if any(_imported.get(name, version) != version for name, version in before.items()):
            for name in _imported:  # a Dask worker outlives an edit, and must not train with the old code
                sys.modules.pop(name, None)
            _imported.clear()
        _imported.update(before)
        found = import_object(target)
        digests = _digests(target)  # again, as importing may have extended the search path
        _imported.update(digests)
        return found, digests


def _digests(target: str) -> dict[str, str]:
    """Follows the imports in the source, so that those inside functions count before they have run."""
    waiting, seen, digests = [target.replace(":", ".")], set[str](), {}
    home = waiting[0].partition(".")[0]
    while waiting:
        for name, spec in _modules_along(waiting.pop(), home):
            if name in seen or not (spec.origin and spec.has_location):
                continue
            seen.add(name)
            loader: Any = spec.loader
            content = loader.get_data(spec.origin)
            digests[name] = xxhash.xxh3_128_hexdigest(content)
            if spec.origin.endswith(".py"):
                waiting += _imports(content, name if spec.submodule_search_locations else name.rpartition(".")[0])
    return digests


def _modules_along(dotted: str, home: str) -> Iterator[tuple[str, ModuleSpec]]:
    """The user's modules among `a`, `a.b` and `a.b.c`, without running any. `home` counts even if installed."""
    name, *rest = dotted.split(".")
    if name in (PACKAGE.name, "__main__"):
        return
    at_home = name == home
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return
    while spec and (at_home or not _is_library(spec)):
        yield name, spec
        if not (rest and spec.submodule_search_locations):
            return
        part = rest.pop(0)
        name, spec = f"{name}.{part}", PathFinder.find_spec(part, list(spec.submodule_search_locations))


def _is_library(spec: ModuleSpec) -> bool:
    path = Path(spec.origin or "").resolve()
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return spec.has_location and bool(installed or path.is_relative_to(_STANDARD_LIBRARY))


def _imports(source: bytes, package: str) -> list[str]:
    """Every dotted name that a module may import."""
    names: list[str] = []
    with suppress(SyntaxError):  # importing it will say so
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import(aliases):
                    names += [alias.name for alias in aliases]
                case ast.ImportFrom(module, aliases, level):
                    names += ["." * level + ".".join(filter(None, (module, alias.name))) for alias in aliases]
                case ast.Call(function, [ast.Constant(str(name)), *_]):
                    if ast.unparse(function).endswith(("import_module", "__import__")):
                        names.append(name)
                case ast.Assign([ast.Name("__all__")], ast.List(items) | ast.Tuple(items)):  # what `import *` loads
                    names += [f".{item.value!s}" for item in items if isinstance(item, ast.Constant)]
    absolute = []
    for name in names:
        with suppress(ImportError):  # a relative import with no package above it
            absolute.append(resolve_name(name, package))
    return absolute
