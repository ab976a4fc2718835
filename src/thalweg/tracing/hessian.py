"""Second derivatives: a trace's backward sweep is itself traced, and then swept backward."""

from typing import Any

import numpy as np

from thalweg.graph.interpreter import with_slopes
from thalweg.native.structs import Matrix, Vector
from thalweg.tracing.elementwise import replayed
from thalweg.tracing.operations import apply, call
from thalweg.tracing.recording import variables
from thalweg.tracing.reductions import summed_at
from thalweg.tracing.running.machine import NAMES
from thalweg.tracing.running.program import Program
from thalweg.tracing.trace import LOAD, SUM, Access, Call, Loop, Trace, View
from thalweg.tracing.values import constant, parts, plain, varies

_LONGER = 20  # operations that a replay may take for each one of the trace
_SCALE_FREE = ("log", "log2", "log10", "div")  # their slopes vary as 1/size of the last argument
_EXTREME = 64  # binary orders of magnitude


class _Replay:
    """A trace's operations on stand-ins, with each one's backward step noted for later."""

    def __init__(self, first: Trace, second: Trace) -> None:
        self.values: Any = constant(second, np.zeros(first.size))
        self.adjoints: Any = constant(second, np.zeros(first.size))
        self.undo: list[Any] = []
        self.values[list(first.constants.values())] = list(first.constants)
        for start, block in first.blocks:
            self.values[start : start + len(block)] = block

    def add(self, slots: Any, shares: Any) -> None:
        places, among = np.unique(slots, return_inverse=True)
        self.adjoints[places] += summed_at(among.ravel(), np.ravel(shares))

    def number(self, code: int, a: int, b: int, slot: int) -> None:
        args = [self.values[a], self.values[b]]
        self.values[slot] = _applied(code, args)

        def undo() -> None:
            for at, share in zip((a, b), _shares(code, args, self.adjoints[slot]), strict=False):
                self.adjoints[at] += share

        self.undo.append(undo)

    def call(self, given: Call) -> None:
        slots = [_slots_of(arg) if type(arg) is View else None for arg in given.args]
        args = [
            arg if at is None else self.values[at]
            for arg, at in zip(given.args, slots, strict=True)
        ]
        self.values[own := _slots_of(given.result)] = result = call(given.primitive, *args)

        def undo() -> None:
            for share, at in zip(given.primitive.shares, slots, strict=False):
                if at is not None:
                    self.add(at, share(self.adjoints[own], result, *args))

        self.undo.append(undo)

    def loop(self, loop: Loop) -> None:
        rows: list[Any] = []
        for code, a, b, access in loop.steps:
            at = access and access.offsets(loop.size)
            if code == LOAD and access.matrix is not None:
                rows.append(access.matrix @ self.values[_vector_of(access)])
            elif code == LOAD and access.data is None:
                rows.append(self.values[access.origin + at])
            elif code == LOAD:
                rows.append(access.read(loop.size))
            elif code == SUM:
                rows.append(None)
                self.values[access.origin : access.origin + b] = summed_at(at, rows[a], b)
            else:
                rows.append(_applied(code, [rows[a], rows[b]]))
                if access:
                    self.values[access.origin + at] = rows[-1]
        self.undo.append(lambda: self._undo_loop(loop, rows))

    def _undo_loop(self, loop: Loop, rows: list[Any]) -> None:
        seeds: list[Any] = [np.zeros(loop.size)] * len(rows)
        for k, (code, a, b, access) in reversed(list(enumerate(loop.steps))):
            slots = access and access.origin + access.offsets(loop.size)
            if code == LOAD and access.matrix is not None:
                self.add(_vector_of(access), seeds[k] @ access.matrix)
            elif code == LOAD and access.data is None:
                self.add(slots, seeds[k])
            elif code == SUM:
                seeds[a] = seeds[a] + self.adjoints[slots]
            elif code != LOAD:
                seed = seeds[k] + self.adjoints[slots] if access else seeds[k]
                for at, share in zip((a, b), _shares(code, [rows[a], rows[b]], seed), strict=False):
                    seeds[at] = seeds[at] + share


def _applied(code: int, args: list[Any]) -> Any:
    return apply(NAMES[code], *args[: len(with_slopes(NAMES[code])[0])])


def _shares(code: int, args: list[Any], seed: Any) -> list[Any]:
    inputs, _, slopes = with_slopes(NAMES[code])
    seed, args = _rescaled(NAMES[code], seed, args[: len(inputs)])
    given = dict(zip(inputs, args, strict=False))
    return [
        apply("chain", seed, replayed(s, given)) if varies(a) else 0.0
        for s, a in zip(slopes, args, strict=False)
    ]


def _rescaled(name: str, seed: Any, args: list[Any]) -> tuple[Any, list[Any]]:
    """The same shares from arguments near 1, since 1/a² leaves the floats for a long product."""
    if name in _SCALE_FREE and varies(args[-1]) and (unit := _unit(args[-1])) is not None:
        return seed / unit, [arg / unit for arg in args]
    if name == "pow" and not varies(args[1]) and (unit := _unit(args[0])) is not None:
        return apply("chain", seed, unit ** (plain(args[1]) - 1)), [args[0] / unit, args[1]]
    return seed, args


def _unit(thing: Any) -> Any:
    """A power of two near each number that is extreme, and 1 for the rest; or None, if none is."""
    order = np.frexp(plain(thing))[1]
    extreme = np.abs(order) > _EXTREME
    return np.ldexp(0.5, np.where(extreme, order, 1)) if extreme.any() else None


def _vector_of(access: Access) -> Any:
    return access.origin + np.arange(access.matrix.shape[1])


def _slots_of(view: View) -> Any:
    strides = np.empty(view.shape).strides if view.strides is None else view.strides
    axes = (stride // 8 * np.arange(n) for n, stride in zip(view.shape, strides, strict=True))
    return view.origin + sum(np.ix_(*axes))


def hessian_of(first: Trace, result: int, x: Vector) -> Matrix:
    given = variables(second := Trace(), x)
    replay, count = _Replay(first, second), len(x)
    replay.values[1 : 1 + count] = given
    second.budget *= _LONGER
    loops = first.loops_by_stage()
    for stage in sorted({*first.numbers, *first.calls, *loops}):
        for row in np.reshape(first.numbers.get(stage, ()), (-1, 4)).tolist():
            replay.number(*row)
        for made in first.calls.get(stage, ()):
            replay.call(made)
        for loop in loops.get(stage, ()):
            replay.loop(loop)
    replay.adjoints[result] = 1.0
    for undo in reversed(replay.undo):
        undo()
    slots, matrix = parts(replay.adjoints[1 : 1 + count])[1].tolist(), np.zeros((count, count))
    program = Program(second, count, 0)
    program.x[:] = x
    program.forward()
    for slot, row in zip(slots, matrix, strict=True):
        if slot:
            program.backward(slot, row)
    # An entry that left the floats in one order of differentiation may have stayed in the other.
    lost, kept = np.isinf(matrix) | (matrix == 0), np.isfinite(matrix) & (matrix != 0)
    matrix = np.where(lost & kept.T, matrix.T, matrix)
    return (matrix + matrix.T) / 2
