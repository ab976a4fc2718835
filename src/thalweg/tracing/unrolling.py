"""A function's trace as a flat graph, from which sparse derivatives can be had."""

from typing import Any, NamedTuple

import numpy as np

from thalweg.graph.flat import Builder, Flat
from thalweg.graph.interpreter import CODES
from thalweg.native.structs import Integers, Vector
from thalweg.tracing.recording import Caller, all_numbers, traced
from thalweg.tracing.trace import LOAD, SUM, Loop, Trace, Untraceable


class Unrolled(NamedTuple):
    """The graph holds while its last outputs have the `expected` values."""

    flat: Flat
    values: Vector
    expected: Vector
    largest: float


def unrolled(function: Any, caller: Caller, x: Vector, most: int) -> Unrolled:
    """Refused if it takes more than `most` numbers, or a call of NumPy that cannot be spelt out."""
    trace = Trace(copies=True, most_unrolled=most)
    values, slots = traced(trace, function, caller, x, all_numbers)
    if not trace.repeatable:
        raise Untraceable("an exception decides its course")
    builder, places = Builder(len(x)), np.empty(trace.size, np.int64)
    places[1 : 1 + len(x)] = np.arange(len(x))
    places[[0, *trace.constants.values()]] = builder.constants([0.0, *trace.constants])
    for first, block in trace.blocks:
        places[first : first + len(block)] = builder.constants(block)
    loops = trace.loops_by_stage()
    for stage in sorted({*trace.numbers, *loops}):
        if numbers := trace.numbers.get(stage):
            code, a, b, results = np.reshape(numbers, (-1, 4)).T
            places[results] = builder.size + np.arange(len(results))
            builder.apply(code, places[a], places[b])
        for loop in loops.get(stage, ()):
            _unroll(loop, builder, places)
    flat = builder.finish(places[[*slots, *trace.guards]])
    return Unrolled(flat, values, np.array(list(trace.guards.values())), trace.largest)


def _unroll(loop: Loop, builder: Builder, places: Integers) -> None:
    rows: list[Any] = []
    for code, a, b, access in loop.steps:
        if code == SUM:
            row = _sums(builder, rows[a], access.offsets(loop.size), b, places[0])
            places[access.origin : access.origin + b] = row
        elif code != LOAD:
            row = builder.apply(code, rows[a], rows[b])
            if access:
                places[access.origin : access.origin + loop.size] = row
        elif access.data is None:
            row = places[access.origin + access.offsets(loop.size)]
        elif access.data.size == 1:
            row = builder.constants(access.data.ravel()).repeat(loop.size)
        else:
            row = builder.constants(access.read(loop.size))
        rows.append(row)


def _sums(builder: Builder, terms: Integers, targets: Integers, count: int, zero: int) -> Integers:
    """Each term is added to the total of those before it that have the same target."""
    order = targets.argsort(kind="stable")
    targets, before = targets[order], np.arange(builder.size - 1, builder.size - 1 + len(order))
    before[0] = before[1:][targets[1:] != targets[:-1]] = zero
    sums = np.full(count, zero)
    np.maximum.at(sums, targets, builder.apply(CODES["add"], before, terms[order]))
    return sums
