"""Functions that only move elements. NumPy runs them on the values, and again on the slots."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.tracing.values import Array, assembled, constant, operand, parts, plain, trace_of


def rearranged(move: Callable[..., Any], *given: Any) -> Any:
    """`move` may also fill gaps with zeros."""
    things = [operand(thing) for thing in given]
    if not (trace := trace_of(things)):
        return move(*things)
    first: Any = things[0]
    value = move(
        *(
            thing.value if type(thing) is Array else np.asarray(plain(thing), float)
            for thing in things
        )
    )
    if isinstance(value, list | tuple):
        return [rearranged(lambda *all_, k=k: move(*all_)[k], *things) for k in range(len(value))]
    if type(first) is Array and first.shares(value):
        first.storage.reshaped = True
        return Array(trace, value, first.storage, first.boolean)
    _, slots, stages = zip(*map(parts, things), strict=True)
    boolean = all(getattr(thing, "boolean", False) for thing in things)
    return assembled(trace, value, move(*map(np.asarray, slots)), max(stages), boolean)


def overwrite(write: Callable[[Any, Any], None], target: Any, values: Any) -> None:
    """`write` moves some of the values into the target, in place."""

    def written(old: Any, new: Any) -> Any:
        write(copy := old.copy(), new)
        return copy

    if type(target) is Array:
        target[...] = rearranged(written, target, values)
    else:
        write(target, np.asarray(operand(values), float))


def in_any_order(thing: Any, /, *options: Any, order: str = "C", **_: Any) -> Any:
    """Every stand-in lies in C's order, so a move that follows NumPy's own memory may differ."""
    if {order, *(option for option in options if type(option) is str)} & set("KAka"):
        trace: Any = trace_of([thing])
        trace.doubtful = True
    return thing


def writable(trace: Any, array: Any) -> Any:
    real = issubclass(type(array), np.ndarray) and array.dtype == np.float64 and array.ndim
    return constant(trace, array) if trace and real else array
