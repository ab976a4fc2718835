"""Graphs as machine code, for one point or for a block of points in SIMD lanes."""

import ctypes
import functools
import struct
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from thalweg.collector import in_bulk
from thalweg.graph.emitter import Emitter, Lanes
from thalweg.graph.interpreter import on_graphs
from thalweg.graph.nodes import Node, expanded, ordered
from thalweg.graph.tape import Recording
from thalweg.native.machine import Library, assemble, processor
from thalweg.native.structs import NOWHERE, Address, Vector, addresses_of, data_of

_PART = 600  # LLVM's time grows faster than a function's length, and so does its use of the stack
_WORTH_OPTIMISING = 30_000  # evaluations that cost as much in quick code as optimising it does

_ADDRESS, _COUNT = ctypes.c_void_p, ctypes.c_int64
_POINT = ctypes.CFUNCTYPE(ctypes.c_double, _ADDRESS, _ADDRESS, _ADDRESS)
_BLOCK = ctypes.CFUNCTYPE(ctypes.c_double, _COUNT, _COUNT, _ADDRESS, _ADDRESS, _ADDRESS)


class Program:
    """What both kinds share: long graphs cut into parts, and code that improves with use.

    Values that cross from one part to another pass through a `workspace` that the caller brings.
    """

    lanes: Lanes
    _parameters: str

    @in_bulk()
    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self._inputs = {node: position for position, node in enumerate(inputs)}
        self._outputs = expanded(outputs)
        self._steps = [n for n in ordered(self._outputs) if n.args and n.value is None]
        self.size = len(self._steps)
        self._evaluations = 0
        self._quick = True
        self._address = NOWHERE

    @functools.cached_property
    def _parts(self) -> list[list[Node]]:
        return [self._steps[at : at + _PART] for at in range(0, self.size, _PART)] or [[]]

    @functools.cached_property
    def _home(self) -> dict[Node, int]:
        return {node: index for index, part in enumerate(self._parts) for node in part}

    @functools.cached_property
    def _slots(self) -> dict[Node, int]:
        home = self._home
        crossing = (a for n in self._steps for a in n.args if home.get(a, home[n]) != home[n])
        return {node: slot for slot, node in enumerate(dict.fromkeys(crossing))}

    @functools.cached_property
    def _text(self) -> str:
        with in_bulk():
            return self._write()

    def ready(self, evaluations: int = 0) -> Address:
        """The code's address, after counting these evaluations towards optimising it."""
        self._evaluations += evaluations
        quick = self._evaluations < _WORTH_OPTIMISING
        if self._address is NOWHERE or (self._quick and not quick):
            code = self._at_once() if quick else Library(assemble(self._text)).address("program")
            # What it replaces may still be running.
            self._address, self._quick = (
                Address(code.value, (code, self._address, self._kept())),
                quick,
            )
        return self._address

    def optimised(self) -> Address:
        return self.ready(_WORTH_OPTIMISING)

    def _at_once(self) -> Address:
        """Code that is slower, and sooner had."""
        raise NotImplementedError

    def _kept(self) -> object:
        """What that code reads."""
        return None

    def _write(self) -> str:
        raise NotImplementedError

    def _read(self, code: Emitter, position: int) -> str:
        raise NotImplementedError

    def _deliver(self, code: Emitter, results: dict[int, str]) -> None:
        raise NotImplementedError

    def _body(self, code: Emitter) -> Callable[[], None]:
        """Define the parts, and return what writes one whole evaluation."""
        results: list[list[tuple[int, Node]]] = [[] for _ in self._parts]
        for position, node in enumerate(self._outputs):
            results[self._home.get(node, position % len(results))].append((position, node))
        if len(self._parts) == 1:
            return lambda: self._part(code, self._parts[0], results[0])
        for index, part in enumerate(self._parts):
            with code.function(f"internal void @local.{index}({self._parameters})"):
                self._part(code, part, results[index])
                code.line("ret void")
        calls = [f"call void @local.{i}({self._parameters})" for i in range(len(self._parts))]
        return lambda: code.line("\n".join(calls))

    def _part(self, code: Emitter, part: list[Node], results: list[tuple[int, Node]]) -> None:
        def slot(node: Node) -> str:
            return code.element("%work", "double", self._slots[node] * self.lanes.count)

        values: dict[Node, str] = {}
        own = set(part)
        for node in [arg for step in part for arg in step.args] + [node for _, node in results]:
            if node in values or node in own:
                continue
            if node.value is not None:
                values[node] = self.lanes.literal(node.value)
            elif node.args:
                values[node] = code.load(self.lanes, slot(node))
            else:
                values[node] = self._read(code, self._inputs[node])
        code.compute(self.lanes, part, values)
        for node in part:
            if node in self._slots:
                code.store(self.lanes, values[node], slot(node))
        self._deliver(code, {position: values[node] for position, node in results})


class PointProgram(Program):
    """`double f(inputs*, outputs*, workspace*)`: returns the first output and stores the rest.

    It runs on an interpreter until it has been used enough to compile.
    """

    lanes = Lanes()
    _parameters = "ptr %in, ptr %out, ptr %work, ptr %first"

    def __call__(self, point: Sequence[float]) -> tuple[float, Vector]:
        pack, rest_type, work_type = self._buffers
        work, code = work_type.from_buffer_copy(self.recording.work), _POINT(self.ready(1).value)
        return code(pack(*point), rest := rest_type(), work), np.frombuffer(memoryview(rest))

    def workspace(self) -> Vector:
        return self.recording.work.copy()

    @functools.cached_property
    def recording(self) -> Recording:
        return Recording(list(self._inputs), self._steps, self._outputs)

    def _at_once(self) -> Address:
        return on_graphs()

    def _kept(self) -> object:
        return self.recording

    @functools.cached_property
    def _buffers(self) -> tuple[Any, ...]:
        rest, work = (
            ctypes.c_double * n for n in (len(self._outputs) - 1, len(self.recording.work))
        )
        return struct.Struct(f"{len(self._inputs)}d").pack, rest, work

    def _write(self) -> str:
        code = Emitter()
        evaluate = self._body(code)
        with code.function("double @program(ptr noalias %in, ptr noalias %out, ptr %work)"):
            code.line("%first = alloca double")
            evaluate()
            code.line(f"ret double {code.load('double', '%first')}")
        return code.text()

    def _read(self, code: Emitter, position: int) -> str:
        return code.load("double", code.element("%in", "double", position))

    def _deliver(self, code: Emitter, results: dict[int, str]) -> None:
        for position, value in results.items():
            place = code.element("%out", "double", position - 1) if position else "%first"
            code.store("double", value, place)


class BlockProgram(Program):
    """`double f(start, stop, inputs**, outputs**, workspace*)`, on rows `start` to `stop`.

    Each input and output is a column of its own, but a `shared` input is one number for all rows.
    """

    _parameters = "ptr %in, ptr %out, ptr %work, i64 %row, i64 %stop"

    def __init__(
        self, inputs: Sequence[Node], outputs: Sequence[Node], shared: Collection[int] = ()
    ) -> None:
        self.lanes = Lanes(count=processor().vector_bytes // 8)
        self._shared = shared
        super().__init__(inputs, outputs)
        self.work_size = len(self._slots) * self.lanes.count

    def workspace(self) -> Vector:
        return np.empty(self.work_size)

    def _at_once(self) -> Address:
        return Library(assemble(self._text, quick=True)).address("program")

    def __call__(
        self, start: int, stop: int, inputs: Sequence[Vector], outputs: Sequence[Vector]
    ) -> None:
        if (len(inputs), len(outputs)) != (len(self._inputs), len(self._outputs)):
            raise TypeError("a program needs one column for each input and each output")
        rows = [1 if j in self._shared else stop for j in range(len(inputs))]
        arrays = addresses_of(inputs, rows), addresses_of(outputs, stop), self.workspace()
        _BLOCK(self.ready((stop - start) // 2).value)(start, stop, *map(data_of, arrays))

    def _write(self) -> str:
        code = Emitter()
        evaluate = self._body(code)
        header = (
            "double @program(i64 %begin, i64 %stop, ptr noalias %in, ptr noalias %out, ptr %work)"
        )
        with code.function(header):
            with code.loop("%begin", "%stop", self.lanes.count) as row:
                code.line(f"%row = add i64 {row}, 0")
                evaluate()
            code.line("ret double 0.0")
        return code.text()

    def _part(self, code: Emitter, part: list[Node], results: list[tuple[int, Node]]) -> None:
        words = Lanes("i64", self.lanes.count)
        left = code.broadcast(words, code.let("sub i64 %stop, %row"))
        offsets = ", ".join(f"i64 {lane}" for lane in range(words.count))
        self._mask = f"{words.of('i1')} " + code.let(f"icmp sgt {words} {left}, <{offsets}>")
        super()._part(code, part, results)

    def _column(self, code: Emitter, table: str, position: int) -> str:
        return code.load("ptr", code.element(table, "ptr", position))

    def _read(self, code: Emitter, position: int) -> str:
        lanes, column = self.lanes, self._column(code, "%in", position)
        if position in self._shared:
            return code.broadcast(lanes, code.load("double", column))
        place = code.element(column, "double", "%row")
        spare = f"{lanes} {lanes.literal(1)}"  # keeps idle lanes off the C library's slow paths
        load = f"@llvm.masked.load.{lanes.suffix}.p0"
        return code.let(f"call {lanes} {load}(ptr {place}, i32 8, {self._mask}, {spare})")

    def _deliver(self, code: Emitter, results: dict[int, str]) -> None:
        """Only the last rows are masked, since some processors take ten times as long over that."""
        lanes, left = self.lanes, code.let("sub i64 %stop, %row")
        places = [code.element(self._column(code, "%out", k), "double", "%row") for k in results]
        stores = list(zip(results.values(), places, strict=True))
        with code.only_if(code.let(f"icmp sge i64 {left}, {lanes.count}")):
            for value, place in stores:
                code.store(lanes, value, place)
        with code.only_if(code.let(f"icmp slt i64 {left}, {lanes.count}")):
            masked = f"@llvm.masked.store.{lanes.suffix}.p0"
            for value, place in stores:
                code.line(f"call void {masked}({lanes} {value}, ptr {place}, i32 8, {self._mask})")
