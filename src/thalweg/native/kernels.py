"""Python functions that run as machine code.

A `Kernel` is a way in: it takes one struct, and an index if threads share it. It may call any
function marked `@compiled`. None of them allocates: the struct brings every array.

With `THALWEG_PLAIN_PYTHON=1` the same functions run as they are written.
"""

import ctypes
import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thalweg.native import background, door, fingerprints, structs
from thalweg.native.cache import Entry
from thalweg.native.door import Outcome
from thalweg.native.machine import Library, define_symbol
from thalweg.native.structs import Address, Interpreted

PLAIN_PYTHON = os.environ.get("THALWEG_PLAIN_PYTHON", "0") not in ("", "0")
SHORT = 15  # elements
unregistered: list[Callable[..., Any]] = []  # marked, but not yet known to Numba
_WAIT = "Compiling for this machine; later runs start at once."
_RUN = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_Run = Callable[[int, int, int], int]
_building = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_building.acquire,
        after_in_parent=_building.release,
        after_in_child=_building.release,
    )


class Halt(Exception):
    """Raised in a kernel to leave it at once, from any depth."""


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that kernels call. Its arithmetic is done exactly as written."""
    vars(function)["reorders"] = False
    unregistered.append(function)
    return function


def vectorised[F: Callable[..., Any]](function: F) -> F:
    """Like `compiled`, but sums may be reordered to fill SIMD lanes. NaN is still honoured."""
    vars(compiled(function))["reorders"] = True
    return function


def reduction[F: Callable[..., Any]](function: F) -> F:
    """`vectorised`, except where its first argument, a vector, is `SHORT`.

    That fills no lanes, so it is summed as written, and gives the bits that Python gives.
    """
    vars(vectorised(function))["in_order_up_to"] = SHORT
    return function


class Loaded(NamedTuple):
    door: _Run
    run: _Run
    entry: Address
    doubt: Address


class Kernel:
    """A function compiled on first use, for each kind of struct, and run without the GIL.

    Whenever Python calls it or takes its address, the struct's arrays are checked.
    """

    waited = 0.0  # seconds, for all compiling so far

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        vars(function)["reorders"] = False
        self._entries: dict[type, Entry] = {}
        self._loaded: dict[type, Loaded] = {}

    def __call__(self, record: Any, start: int = 0, count: int = 1) -> bool:
        """Run it for `count` indices. Return whether it ended by returning, not by a `Halt`."""
        if PLAIN_PYTHON:
            structs.check(record)
            return all(self.interpret(record, start + index) for index in range(count))
        loaded = self._loaded.get(type(record)) or self._load(type(record))
        outcome = loaded.door(at := ctypes.addressof(record), start, start + count)
        if outcome and outcome == Outcome.DOUBTED:
            structs.check(record)
            outcome = loaded.run(at, start, start + count)
        return not outcome

    def address(self, record: Any) -> Address:
        """Where compiled code can `call` it with this struct and an index."""
        self(record, 0, 0)
        return Address(1, self) if PLAIN_PYTHON else self._loaded[type(record)].entry

    def interpret(self, record: Any, index: int) -> bool:
        try:
            with np.errstate(all="ignore"):
                indices = [index] * (self.function.__code__.co_argcount - 1)
                self.function(Interpreted(record), *indices)
        except Halt:
            return False
        return True

    def loaded(self, kind: type) -> Loaded:
        """The ways in. Whoever takes `entry` must first ask `doubt`, or `structs.check`."""
        return self._loaded.get(kind) or self._load(kind)

    def compile_aside(self, kind: type) -> bool:
        """Have another process fill the cache, if that is needed. Return whether one is at it."""
        if PLAIN_PYTHON or self._from_cache(kind):
            return False
        names = (f"{thing.__module__}:{thing.__qualname__}" for thing in (self.function, kind))
        return background.start(self._entry(kind).claim, *names)

    def is_compiling(self, kind: type) -> bool:
        return background.is_running(self._entry(kind).claim)

    def _entry(self, kind: type) -> Entry:
        if kind not in self._entries:
            name = f"{self.function.__name__}-{kind.__name__}"
            self._entries[kind] = Entry(name, fingerprints.of(self.function, kind))
        return self._entries[kind]

    def _from_cache(self, kind: type) -> Loaded | None:
        with _building:
            if kind not in self._loaded and (code := self._entry(kind).read()):
                self._loaded[kind] = linked(code)
            return self._loaded.get(kind)

    def _load(self, kind: type) -> Loaded:
        with _building:
            if not self._from_cache(kind):
                logging.getLogger("thalweg").info(_WAIT)
                began, entry = time.perf_counter(), self._entry(kind)
                background.is_running(entry.claim, wait=True)
                code = entry.read() or self.build(kind)
                Kernel.waited += time.perf_counter() - began
                self._loaded[kind] = linked(code)
            return self._loaded[kind]

    def build(self, kind: type) -> bytes:
        from thalweg.native.compiler import object_code

        return self._entry(kind).made(lambda: object_code(self.function, kind))


def clock() -> float:
    """Seconds, for limits on time. It does not count the wait for a kernel to compile."""
    return time.perf_counter() - Kernel.waited


def linked(code: bytes) -> Loaded:
    define_symbol(door.NDARRAY, id(np.ndarray))
    entry, run, doubt, checked = map(Library(code).address, door.WAYS_IN)
    return Loaded(_RUN(checked.value), _RUN(run.value), entry, doubt)
