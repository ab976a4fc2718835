"""Pauses Python's cycle collector, whose passes slow the building of a large graph or program."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_paused = threading.Lock()  # held by the one call that turned it off, and will turn it on


@contextmanager
def in_bulk() -> Iterator[None]:
    if not gc.isenabled() or not _paused.acquire(blocking=False):
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        _resume()


def _resume() -> None:
    if _paused.locked():
        gc.enable()
        _paused.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume)  # the thread that paused it is not in the child
