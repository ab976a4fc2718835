"""Python functions that run as machine code.

A `Kernel` is a way in: it takes one struct, and an index if threads share it. It may call any
function marked `@compiled`. None of them allocates: the struct brings every array.
"""

import ctypes
import logging
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from thalweg.native.cache import cached
from thalweg.native.machine import Library, assemble
from thalweg.native.structs import address_of

F = TypeVar("F", bound=Callable[..., Any])

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64)
_unregistered: list[tuple[Callable[..., Any], bool]] = []
_building = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_building.acquire,
        after_in_parent=_building.release,
        after_in_child=_building.release,
    )


def compiled(function: F) -> F:
    """Mark a function that kernels call. Its arithmetic is done exactly as written."""
    _unregistered.append((function, False))
    return function


def vectorised(function: F) -> F:
    """Like `compiled`, but sums may be reordered to fill SIMD lanes. NaN is still honoured."""
    _unregistered.append((function, True))
    return function


class Kernel:
    """A function compiled on first use, for each kind of struct, and run without the GIL."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._loaded: dict[type, tuple[Callable[[int, int], float], int, Library]] = {}

    def __call__(self, record: Any, index: int = 0) -> bool:
        """Run it. Return whether it ended by returning, and not by raising."""
        entry = self._loaded.get(type(record)) or self._load(type(record))
        return not entry[0](address_of(record), index)

    def address(self, record: Any) -> int:
        """Where compiled code can `call` it with such a struct and an index."""
        return (self._loaded.get(type(record)) or self._load(type(record)))[1]

    def _load(self, kind: type) -> tuple[Callable[[int, int], float], int, Library]:
        with _building:
            if kind not in self._loaded:
                name = f"{self._function.__name__}-{kind.__name__}"
                library = Library(
                    cached(name, self._function.__module__, lambda: self._build(kind))
                )
                address = library.address("entry")
                self._loaded[kind] = _ENTRY(address), address, library
            return self._loaded[kind]

    def _build(self, kind: type) -> bytes:
        logging.getLogger("thalweg").info("Compiling for this machine; later runs start at once.")
        from thalweg.native import lowering

        while _unregistered:
            lowering.register(*_unregistered.pop())
        return assemble(lowering.translate(self._function, kind))
