"""A process that loads a slow library on another core, and then makes the calls that need it."""

import gc
import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from harness.grid.processes import follow_parent, starting_workers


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
