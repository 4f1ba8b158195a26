"""Feature matrices that need not fit in memory. A large one lies in a nameless file, and is mapped from there."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from harness.arrays import Array

IN_MEMORY_BYTES = 64 << 20
BLOCK_VALUES = 500_000  # handled at a time, which stays in the processor's cache
_folder: ContextVar[str | None] = ContextVar("folder", default=None)


@contextmanager
def spooling_in(folder: Path) -> Iterator[None]:
    """The system's temporary folder, which is used otherwise, may itself be in memory."""
    folder.mkdir(parents=True, exist_ok=True)
    token = _folder.set(str(folder))
    try:
        yield
    finally:
        _folder.reset(token)


def blocks_of(rows: int, width: int) -> Iterator[slice]:
    step = max(BLOCK_VALUES // max(width, 1), 1)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def spooled(blocks: Iterable[Array]) -> Array:
    """The blocks' rows as one float32 matrix. A narrower block is filled up with zeros."""
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES, dir=_folder.get()) as file:
        shapes = []
        for block in blocks:
            file.write(np.ascontiguousarray(block, np.float32).reshape(-1).data)
            shapes.append(block.shape)
        if file.tell() > IN_MEMORY_BYTES:
            file.flush()
            values: Array = np.asarray(np.memmap(file, np.float32, "r+"))
        else:
            file.seek(0)
            values = np.frombuffer(bytearray(file.read()), np.float32)
    rows, width = sum(shape[0] for shape in shapes), max((shape[1] for shape in shapes), default=0)
    if len(values) == rows * width:
        return values.reshape(rows, width)
    parts = zip(np.split(values, np.cumsum(np.prod(shapes, axis=1))[:-1]), shapes, strict=True)
    return spooled(np.pad(part.reshape(shape), ((0, 0), (0, width - shape[1]))) for part, shape in parts)
