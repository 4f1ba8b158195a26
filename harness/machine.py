"""The processors and the memory that this process may use, which in a container are fewer than the machine has."""

import ctypes
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psutil
import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MAX_THREADS = 8


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _groups("cpu"):
        quota = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(quota) == 2 and quota[0].isdecimal():
            cores = min(cores, max(math.floor(int(quota[0]) / int(quota[1])), 1))
    return cores


def available_memory() -> int:
    """In bytes. Files in the page cache do not count as used, as they can be dropped."""
    free = int(psutil.virtual_memory().available)
    for group in _groups("memory"):
        limit, words = (
            _words(group / "memory.max") or _words(group / "memory.limit_in_bytes"),
            _words(group / "memory.stat"),
        )
        if limit and limit[0].isdecimal():
            used = dict(zip(words[::2], map(int, words[1::2]), strict=True))
            free = min(free, int(limit[0]) - sum(used.get(kind, 0) for kind in ("anon", "shmem", "total_rss")))
    return free


def release_memory() -> None:
    """Hand back what reading or binning left with the allocators, as other processes need it."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The results in order. Only a few items are taken ahead, so memory stays flat."""
    threads, pending = min(available_cores(), _MAX_THREADS), deque[Future[Result]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, under either version of Linux's interface."""
    for line in _words(MEMBERSHIP):
        _, _, rest = line.partition(":")
        controllers, _, name = rest.partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (CGROUPS / (controller if controllers else "") / folder for folder in (own, *own.parents))


def _words(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text().split()
    return []
