"""How worker processes start. This module is light, so that they can load while the command still does."""

import multiprocessing
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# OpenMP does not survive a fork of this process. A fork server has loaded the libraries, and never run them.
CONTEXT: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")


def load_ahead() -> None:
    if CONTEXT.get_start_method() == "forkserver":
        from multiprocessing import forkserver

        CONTEXT.set_forkserver_preload(
            ["harness.sweep.executors", "harness.rankers.lightgbm", "harness.rankers.xgboost"]
        )
        with deaf_children():
            forkserver.ensure_running()


@contextmanager
def deaf_children() -> Iterator[None]:
    """Processes started here ignore Ctrl-C: only the sweep's owner answers it."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
