"""Machine code for a trace's loops, once interpreting them has cost as much as compiling would.

The code depends on a loop's steps alone, so later traces of the function find it ready, whatever
their data. It does the interpreter's arithmetic in the same order: no result depends on which ran.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from thalweg.graph.interpreter import with_slopes
from thalweg.graph.nodes import Graph, Node, copied, ordered, substituted
from thalweg.graph.programs import BlockProgram
from thalweg.tracing.running.machine import NAMES, Machine, Mode
from thalweg.tracing.running.places import ADJOINTS, VALUES
from thalweg.tracing.trace import LOAD, SUM, Access, Loop

_SHORTEST = 100  # elements; a shorter loop is all overhead
_FIXED_COST, _COST_OF_A_STEP = 25, 1_000_000  # of compiling: in steps, and in elements interpreted


class Step(NamedTuple):
    code: int
    a: int
    b: int
    active: int  # 1 if it has a slope by a, plus 2 if by b
    mode: Mode | None  # of its place, if it has one


class Port(NamedTuple):
    step: int
    field: int
    mode: Mode | None


class Pass(NamedTuple):
    program: BlockProgram
    inputs: list[Port]
    outputs: list[Port]


class Code:
    """Of all loops with these steps."""

    def __init__(self, steps: Sequence[Step], eager: bool) -> None:
        self.steps, self.eager = steps, eager
        self.owed = (_FIXED_COST + len(steps)) * _COST_OF_A_STEP * (2 - eager)

    @functools.cached_property
    def passes(self) -> list[Pass]:
        """Forward and backward. An eager loop goes both ways in the first."""
        loop = _Graph(self.steps, self.eager)
        ahead, back = loop.forward(), loop.backward()
        if self.eager:
            return [loop.program(ahead | back, clears=True)]
        kept = {node: loop.input(port) for port, node in ahead.items() if port.mode is Mode.DIRECT}
        back = dict(zip(back, substituted(list(back.values()), kept), strict=True))
        return [loop.program(ahead, clears=False), loop.program(back, clears=True)]


_code_of = functools.lru_cache(maxsize=128)(Code)


class _Graph:
    """One element's way through the steps, as `machine` takes it."""

    def __init__(self, steps: Sequence[Step], eager: bool) -> None:
        self.steps, self.eager, self.graph = steps, eager, Graph()
        self.ports, self.rows = dict[Node, Port](), list[Node]()

    def input(self, port: Port) -> Node:
        node = self.graph.input(f"{port.step} {port.field}")
        self.ports[node], node.tame = port, False  # so that no `chain` becomes a plain product
        return node

    def forward(self) -> dict[Port, Node]:
        rows, outputs = self.rows, {}
        for k, (code, a, b, _, mode) in enumerate(self.steps):
            if code == LOAD:
                rows.append(self.input(Port(k, VALUES, mode)))
            elif code == SUM:
                rows.append(rows[a])
                outputs[Port(k, VALUES, Mode.ROW)] = rows[a]
            else:
                arity = len(with_slopes(NAMES[code])[0])
                rows.append(self.graph.apply(NAMES[code], *(rows[a], rows[b])[:arity]))
                outputs |= {} if mode is None else {Port(k, VALUES, mode): rows[k]}
        return outputs

    def backward(self) -> dict[Port, Node]:
        rows, seeds, outputs = self.rows, [self.graph.number(0)] * len(self.steps), {}
        for k in reversed([k for k, step in enumerate(self.steps) if step.active]):
            code, a, b, active, mode = self.steps[k]
            if code == LOAD:
                outputs[Port(k, ADJOINTS, Mode.ROW)] = seeds[k]
            elif code == SUM:
                seeds[a] += self.input(Port(k, ADJOINTS, Mode.SEED if self.eager else mode))
            else:
                seeds[k] += 0 if mode is None else self.input(Port(k, ADJOINTS, Mode.CLEARED))
                for which, arg, slope in zip(
                    (1, 2), (a, b), with_slopes(NAMES[code])[2], strict=False
                ):
                    if active & which:
                        factor = copied(slope, self.graph, {"a": rows[a], "b": rows[b]})
                        times = "chain" if slope.value is None else "mul"
                        seeds[arg] += self.graph.apply(times, seeds[k], factor)
        return outputs

    def program(self, outputs: dict[Port, Node], *, clears: bool) -> Pass:
        used = {*ordered(outputs.values())}
        inputs = {
            node: port
            for node, port in self.ports.items()
            if node in used or (clears and port.mode is Mode.CLEARED)
        }
        shared = [
            k for k, port in enumerate(inputs.values()) if port.mode in (Mode.SHARED, Mode.SEED)
        ]
        program = BlockProgram(list(inputs), list(outputs.values()), shared)
        return Pass(program, list(inputs.values()), list(outputs))


def _mode(access: Access | None, size: int) -> Mode | None:
    if access is None:
        return None
    if access.index is not None or access.matrix is not None:
        return Mode.ROW
    if not any(access.strides):
        return Mode.SHARED
    return Mode.DIRECT if access.inner >= size and access.strides[2] == 1 else Mode.ROW


class Fuser:
    """A program's loops that are still interpreted."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Code, int, int, list[int], int]] = []
        self._held: list[Any] = []

    def add(self, part: int, loop: Loop, table: Sequence[int], first: int, eager: bool) -> None:
        """`table` has the machine's rows for its steps, which are there from `first` on."""
        if loop.size >= _SHORTEST:
            steps = tuple(
                Step(code, a, b * (code != SUM), active, _mode(access, loop.size))
                for (code, a, b, access), active in zip(loop.steps, table[4::5], strict=True)
            )
            work = loop.size * len(steps)
            self._waiting.append((_code_of(steps, eager), work, part, list(table[3::5]), first))

    def count(self, evaluations: int, m: Machine, slabs: int) -> None:
        for entry in self._waiting[:]:
            code, work, part, places, first = entry
            code.owed -= evaluations * work
            if code.owed <= 0:
                self._waiting.remove(entry)
                self._install(m, slabs, code, part, places, first)

    def _install(
        self, m: Machine, slabs: int, code: Code, part: int, places: list[int], first: int
    ) -> None:
        for way, (program, inputs, outputs) in enumerate(code.passes):
            if not outputs:
                continue
            rows = [
                (first + step if mode is Mode.SEED else places[step], field, mode)
                for step, field, mode in inputs + outputs
            ]
            start, m.ports = len(m.ports), np.concatenate([m.ports, rows])
            m.pointers = np.empty((slabs, len(m.ports) + 8), np.int64)
            m.work = np.empty((slabs, max(m.work.shape[1], program.work_size)))
            self._held.append(address := program.optimised())
            m.fused[2 * part + way] = address.value, start, start + len(inputs), len(m.ports)
