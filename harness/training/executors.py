"""Where cells run. Every executor calls `run_cell`, and turns a lost worker into a failed run."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from harness.config import Config
from harness.credentials import public
from harness.data.dataset import Dataset
from harness.data.snapshots import open_snapshot
from harness.errors import ConfigError, suggest
from harness.machine import available_cores, available_memory, release_memory
from harness.rankers import ranker_named
from harness.records.run import Run, RunRecord
from harness.training.processes import CONTEXT, follow_parent, starting_workers
from harness.training.runner import failure, run_cell

_WORKER_BYTES, _BYTES_A_ROW = 300 << 20, 150


class Job(NamedTuple):
    config: Config
    record: RunRecord


class Executor(Protocol):
    def running(self, jobs: Sequence[Job], data: Dataset, snapshot: Path) -> AbstractContextManager[Iterator[Run]]:
        """Start the jobs on the data, which is stored at `snapshot`. The iterator gives each run as it finishes."""


def choose_executor(launcher: str, settings: Mapping[str, Any]) -> Executor:
    """From `hydra/launcher` and the keys under `hydra.launcher`."""
    keys = {"local": ("cores",), "dask": ("address", "threads", "wait"), "basic": ()}
    if launcher not in keys:
        raise ConfigError(f"Unknown hydra/launcher {launcher!r}. {suggest(launcher, keys)}")
    for key, value in settings.items():
        if key not in keys[launcher]:
            raise ConfigError(f"Unknown key hydra.launcher.{key}. {suggest(key, keys[launcher])}")
        if key != "address" and value is not None and not (isinstance(value, int) and value > 0):
            raise ConfigError(f"hydra.launcher.{key}={value} must be a whole number above 0.")
    if launcher != "dask":
        return LocalProcesses(**settings) if launcher == "local" else Inline()
    if not settings.get("address"):
        raise ConfigError("hydra/launcher=dask needs the scheduler: add hydra.launcher.address=tcp://HOST:8786")
    return DaskCluster(**settings)


class Inline:
    """In this process, for a launcher that has already decided where a cell runs."""

    def running(self, jobs: Sequence[Job], data: Dataset, snapshot: Path) -> AbstractContextManager[Iterator[Run]]:
        threads = int(os.environ.get("OMP_NUM_THREADS", 0)) or available_cores()
        return nullcontext(run_cell(*job, data, threads) for job in jobs)


@dataclass(frozen=True)
class LocalProcesses:
    """Cells side by side on the memory-mapped snapshot, which is faster than threads within a cell."""

    cores: int | None = None

    @contextmanager
    def running(self, jobs: Sequence[Job], data: Dataset, snapshot: Path) -> Iterator[Iterator[Run]]:
        release_memory()
        cores = self.cores or available_cores()
        a_value = max((ranker_named(job.config.ranker.name).BYTES_A_VALUE for job in jobs), default=0)
        fits = available_memory() // (a_value * data.features.size + _BYTES_A_ROW * len(data) + _WORKER_BYTES)
        count = min(cores, len(jobs), max(fits, 1))
        waiting, workers = deque(jobs), dict[Any, _Worker]()

        def hire() -> None:
            worker = _Worker(snapshot.absolute(), cores // count)
            workers[worker.pipe] = worker
            worker.assign(waiting.popleft())

        def outputs() -> Iterator[Run]:
            while workers:
                for worker in [workers[pipe] for pipe in wait(list(workers))]:
                    output = worker.collect()
                    if waiting and worker.process.is_alive():
                        worker.assign(waiting.popleft())
                    else:
                        workers.pop(worker.pipe).stop()
                        if waiting:
                            hire()
                    yield output

        try:
            for _ in range(count):
                hire()
            yield outputs()
        finally:
            for worker in workers.values():
                worker.stop()


class _Worker:
    """One process with one job at a time, so that a death is pinned on the right cell."""

    def __init__(self, snapshot: Path, threads: int) -> None:
        self.pipe, theirs = CONTEXT.Pipe()
        self.process = CONTEXT.Process(target=_serve, args=(theirs, snapshot, threads), daemon=True)
        with starting_workers():
            self.process.start()
        theirs.close()

    def assign(self, job: Job) -> None:
        self.job = job
        try:
            self.pipe.send(job)
        except ConnectionError:  # it died while idle; `collect` reports that
            self.process.kill()

    def collect(self) -> Run:
        try:
            output: Run = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            return failure(self.job.record, f"The worker died (exit code {self.process.exitcode}); was memory short?")
        return output

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _serve(pipe: Connection, snapshot: Path, threads: int) -> None:
    follow_parent()
    data = open_snapshot(snapshot)
    while True:
        job: Job = pipe.recv()
        pipe.send(run_cell(job.config, job.record, data, threads))


@dataclass(frozen=True)
class DaskCluster:
    """An existing cluster. Its workers need the same packages, and no shared disk."""

    address: str
    threads: int = 1
    wait: int = 600  # seconds, for a first worker

    @contextmanager
    def running(self, jobs: Sequence[Job], data: Dataset, snapshot: Path) -> Iterator[Iterator[Run]]:
        try:
            import distributed
        except ImportError:
            raise ConfigError("hydra/launcher=dask needs Dask. Install this package's `dask` extra.") from None
        # Only a WebSocket takes a login. Over TCP it would be looked up as part of the host's name.
        address = self.address if self.address.startswith(("ws://", "wss://")) else public(self.address)
        try:
            client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"No Dask scheduler answers at {public(address)} ({error}). Check hydra.launcher.address."
            ) from None
        with client:
            try:
                futures = self._submit(client, jobs, data) if jobs else {}
            except TimeoutError:
                raise ConfigError(
                    f"The Dask cluster at {public(address)} had no worker within {self.wait} s. "
                    "Start one, or raise hydra.launcher.wait."
                ) from None
            yield _gather(client, futures, partial(self._submit, client, data=data))

    def _submit(self, client: Any, jobs: Sequence[Job], data: Dataset) -> dict[Any, Job]:
        # Data can be sent only to a worker, and a cluster that scales starts one only for a task.
        demand = client.submit(int, pure=False)
        (shared,) = client.scatter([data], broadcast=True, hash=False, direct=False, timeout=self.wait)
        futures = {client.submit(run_cell, *job, shared, self.threads, pure=False): job for job in jobs}
        demand.release()
        return futures


def _gather(client: Any, futures: dict[Any, Job], submit: Callable[[list[Job]], dict[Any, Job]]) -> Iterator[Run]:
    """Dask retries a cell whose worker died. But if the last copy of the data died too, we must send it again."""
    from distributed import as_completed

    for attempts_left in (2, 1, 0):
        lost = []
        for future in as_completed(list(futures), loop=client.loop):
            job = futures.pop(future)
            if future.status == "finished":
                yield future.result()
            elif future.status == "error":
                yield failure(job.record, f"The cluster lost this cell: {future.exception()!r}")
            else:
                lost.append(job)
        with suppress(OSError):  # no worker is left
            futures = submit(lost) if lost and attempts_left else {}
        if not futures:
            yield from (failure(job.record, "The cluster lost its workers.") for job in lost)
            return
