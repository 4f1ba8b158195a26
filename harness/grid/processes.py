"""How worker processes start. This module is light, so that they can load while the command still does."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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
            ["harness.grid.executors", "harness.rankers.lightgbm", "harness.rankers.xgboost"]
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
