"""Writing that a crash cannot leave half done, and the digests that name stored things."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from harness.errors import DataError

PACKAGE = Path(__file__).parent
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"  # in a wheel, or in a clone


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path at which to build a file or a folder; it becomes `target` only once it is whole.

    A file replaces an older one. Folders are named by their content, so one that exists is kept.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex[:12]}.{target.name}")
    try:
        yield draft
        try:
            draft.replace(target)
        except OSError:
            if not (draft.is_dir() and target.is_dir()):
                raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with staged(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json_bytes(value))


def portable(path: Path, project: Path) -> str:
    """Relative if it is within the project, so that it moves with it."""
    path, project = path.expanduser().absolute(), project.resolve()
    inside = next((place for place in (path, path.resolve()) if place.is_relative_to(project)), None)
    return (inside.relative_to(project) if inside else path).as_posix()


def read_versioned(path: Path, newest: int) -> tuple[int, dict[str, Any]]:
    """A stored JSON document's format and the rest of it, if this release knows that format."""
    try:
        stored: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise DataError(f"{path} is damaged ({error}). Delete its folder and run again.") from None
    if (version := stored.pop("format", None)) not in range(1, newest + 1):
        raise DataError(f"{path} has format {version}, and this release reads up to {newest}. Upgrade ltr-harness.")
    return version, stored


def digest(*values: object) -> str:
    """A short, stable name for JSON-like values."""
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True, default=str).encode())


def bytes_digest(content: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def file_digest(path: Path) -> str:
    state = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()


@cache
def source_digest(*patterns: str) -> str:
    """A digest of the package's own source files, so that what other code has read is not served from the cache."""
    return digest(*(file_digest(path) for pattern in patterns for path in sorted(PACKAGE.glob(pattern))))
