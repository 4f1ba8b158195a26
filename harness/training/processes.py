"""Processes of our own: how workers start, and a helper beside the command. It is light, so they can load early."""

import gc
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

# OpenMP does not survive a fork of this process. A fork server has loaded the libraries, and never run them.
# It needs a socket in the temporary folder, and a socket's whole path must fit in 107 bytes.
_CAN_SERVE = sys.platform == "linux" and len(os.fsencode(tempfile.gettempdir())) <= 70
CONTEXT: Any = multiprocessing.get_context("forkserver" if _CAN_SERVE else "spawn")
_starting = threading.Lock()


def load_ahead() -> None:
    if CONTEXT.get_start_method() == "forkserver":
        from multiprocessing import forkserver

        CONTEXT.set_forkserver_preload(
            ["harness.training.executors", "harness.rankers.lightgbm", "harness.rankers.xgboost"]
        )
        with starting_workers():
            forkserver.ensure_running()


@contextmanager
def starting_workers() -> Iterator[None]:
    """Processes started here ignore Ctrl-C, which only the sweep's owner answers.

    Nor do they import the user's script again, so it needs no `__main__` guard.
    """
    may_signal = threading.current_thread() is threading.main_thread()
    with _starting:
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if may_signal else None
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = script
            if may_signal:
                signal.signal(signal.SIGINT, handler)


def follow_parent() -> None:
    """This process ends when the one that started it does, even if that is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


class Helper:
    def __init__(self, module: str, first: str | None = None) -> None:
        """`first` names a function of the module to call at once."""
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, module, first), daemon=True)
        with starting_workers():
            self._process.start()
        theirs.close()

    def start(self, function: Callable[..., object], *arguments: object) -> None:
        """Without waiting for it, and without its result or its error."""
        with suppress(OSError):
            self._pipe.send((False, function, arguments))

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """An error comes back as its message alone, as its class may belong to the library."""
        try:
            self._pipe.send((True, function, arguments))
            error, result = self._pipe.recv()
        except (EOFError, OSError):
            error = "The process that loaded it has died."
        if error:
            raise RuntimeError(error)
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(pipe: Connection, module: str, first: str | None) -> None:
    follow_parent()
    gc.disable()  # it is short-lived
    with suppress(Exception):  # the call will meet the same error, and report it
        loaded = import_module(module)
        if first:
            getattr(loaded, first)()
    with suppress(EOFError):
        while True:
            wants_answer, function, arguments = pipe.recv()
            try:
                answer: tuple[str | None, object] = None, function(*arguments)
            except Exception as error:
                answer = str(error).strip() or repr(error), None
            if wants_answer:
                pipe.send(answer)
