"""Writes nodes as LLVM text. No name that a user chose ever appears in it."""

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from thalweg.graph.nodes import Node
from thalweg.graph.operations import OPERATIONS
from thalweg.native import special
from thalweg.native.machine import function_attributes, processor, vector_routine

_CALL = re.compile(r"call (?:reassoc )?([^@\n]+) (@[\w.]+)\((.*)\)")
_ARGUMENT_TYPE = re.compile(r"(?:^|, )(<\d+ x \w+>|\w+) ")


@dataclass(frozen=True)
class Lanes:
    """A scalar type, or `count` of it in one register."""

    scalar: str = "double"
    count: int = 1

    def of(self, scalar: str) -> str:
        return scalar if self.count == 1 else f"<{self.count} x {scalar}>"

    def __str__(self) -> str:
        return self.of(self.scalar)

    @property
    def suffix(self) -> str:
        code = {"double": "f64", "float": "f32"}[self.scalar]
        return code if self.count == 1 else f"v{self.count}{code}"

    def literal(self, value: float) -> str:
        return self.repeat(self.scalar, "0x" + struct.pack(">d", value).hex())

    def repeat(self, scalar: str, text: object) -> str:
        return str(text) if self.count == 1 else f"splat ({scalar} {text})"


@dataclass(frozen=True)
class _Constants:
    spell: Callable[[str], str]

    def __getitem__(self, text: str) -> str:
        return self.spell(text)


class Emitter:
    """The text of one module, built up line by line."""

    def __init__(self, *, for_gpu: bool = False) -> None:
        self._attributes = "nounwind" if for_gpu else function_attributes()
        self._alignment = "" if for_gpu else ", align 1"
        self.converts_halves = for_gpu or processor().converts_halves
        self._lines: list[str] = []
        self._count = 0
        self._block = "start"

    def line(self, text: str) -> None:
        self._lines.append(text)

    def label(self, name: str) -> None:
        self._lines.append(f"{name}:")
        self._block = name

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def let(self, instruction: str) -> str:
        self._lines.append(f"{(name := self.name())} = {instruction}")
        return name

    def element(self, pointer: str, scalar: str, index: object) -> str:
        return self.let(f"getelementptr {scalar}, ptr {pointer}, i64 {index}")

    def load(self, kind: object, pointer: str) -> str:
        return self.let(f"load {kind}, ptr {pointer}{self._alignment}")

    def store(self, kind: object, value: str, pointer: str) -> None:
        self._lines.append(f"store {kind} {value}, ptr {pointer}{self._alignment}")

    def broadcast(self, lanes: Lanes, value: str) -> str:
        if lanes.count == 1:
            return value
        first = self.let(f"insertelement {lanes} poison, {lanes.scalar} {value}, i32 0")
        zeros = f"{lanes.of('i32')} zeroinitializer"
        return self.let(f"shufflevector {lanes} {first}, {lanes} poison, {zeros}")

    @contextmanager
    def function(self, header: str) -> Iterator[None]:
        self._lines.append(f"define {header} {self._attributes} {{\nstart:")
        self._block = "start"
        yield
        self._lines.append("}")

    @contextmanager
    def loop(self, start: str, stop: str, step: int, summing: Lanes | None = None) -> Iterator[str]:
        """Yield the index i of `for i in range(start, stop, step)`.

        With `summing`, the body makes `i.more` from `i.sum`, and the end result is `i.total`.
        """
        index, before = self.name(), self._block
        body, latch, end = (f"{index[1:]}.{part}" for part in ("body", "latch", "end"))
        enter = self.let(f"icmp slt i64 {start}, {stop}")
        self.line(f"br i1 {enter}, label %{body}, label %{end}\n{body}:")
        self.line(f"{index} = phi i64 [{start}, %{before}], [{index}.next, %{latch}]")
        running = f"phi {summing} [zeroinitializer, %{before}], [{index}.more, %{latch}]"
        self.line(f"{index}.sum = {running}" if summing else "")
        self._block = body
        yield index
        self.line(f"br label %{latch}\n{latch}:\n{index}.next = add i64 {index}, {step}")
        again = self.let(f"icmp slt i64 {index}.next, {stop}")
        self.line(f"br i1 {again}, label %{body}, label %{end}\n{end}:")
        self.line(f"{index}.total = {running}" if summing else "")
        self._block = end

    @contextmanager
    def only_if(self, condition: str) -> Iterator[None]:
        label = self.name()[1:]
        self.line(f"br i1 {condition}, label %{label}.then, label %{label}.end\n{label}.then:")
        self._block = f"{label}.then"
        yield
        self.line(f"br label %{label}.end\n{label}.end:")
        self._block = f"{label}.end"

    def compute(self, lanes: Lanes, nodes: Sequence[Node], values: dict[Node, str]) -> None:
        """Add `nodes` to `values`, which already holds whatever else they need."""
        words = {"t": str(lanes), "b": lanes.of("i1"), "i": lanes.of("i64"), "s": lanes.suffix}
        reals = _Constants(lambda text: lanes.literal(float(text)))
        integers = _Constants(lambda text: lanes.repeat("i64", text))
        cosines = {n.args: n for n in nodes if n.op == "cos"} if lanes.count == 1 else {}
        pairs = {n.args: (n, cosines[n.args]) for n in nodes if n.op == "sin" and n.args in cosines}
        for node in nodes:
            if node in values:
                continue
            if node.value is not None:
                values[node] = lanes.literal(node.value)
            elif node.op in ("sin", "cos") and node.args in pairs:  # one call gives both
                kind, angle = f"{{{lanes}, {lanes}}}", values[node.args[0]]
                both = self.let(f"call {kind} @llvm.sincos.{lanes.suffix}({lanes} {angle})")
                for index, part in enumerate(pairs[node.args]):
                    values[part] = self.let(f"extractvalue {kind} {both}, {index}")
            elif template := OPERATIONS[node.op].llvm:
                values[node] = result = self.name()
                self.line(
                    template.format(
                        *[values[a] for a in node.args], r=result, c=reals, n=integers, **words
                    )
                )
            else:
                values[node] = self._routine(lanes, node.op, [values[a] for a in node.args])

    def _routine(self, lanes: Lanes, name: str, arguments: list[str]) -> str:
        """Call a library: once if it has the function for these lanes, else lane by lane."""
        if lanes.count == 1 and name.startswith("scipy_"):
            return self._scipy(*name.split("_")[1:], arguments=arguments)
        if lanes.count == 1:
            symbol: str | None = name + "f" * (lanes.scalar == "float")
        else:
            symbol = vector_routine(name, len(arguments)) if lanes.scalar == "double" else None
        if symbol:
            listed = ", ".join(f"{lanes} {argument}" for argument in arguments)
            return self.let(f"call {lanes} @{symbol}({listed})")
        result = "poison"
        for lane in range(lanes.count):
            parts = [self.let(f"extractelement {lanes} {a}, i32 {lane}") for a in arguments]
            part = self._routine(Lanes(lanes.scalar), name, parts)
            result = self.let(f"insertelement {lanes} {result}, {lanes.scalar} {part}, i32 {lane}")
        return result

    def _scipy(self, name: str, part: str = "", *, arguments: list[str]) -> str:
        """A complex number goes in and comes back as its two parts, of which `part` is kept."""
        slot = self.element(f"@{special.SYMBOL}", "ptr", list(special.ROUTINES).index(name))
        kind = "{double, double}" if part else "double"
        listed = "".join(f"double {argument}, " for argument in arguments)
        result = self.let(f"call {kind} {self.load('ptr', slot)}({listed}i32 0)")
        return self.let(f"extractvalue {kind} {result}, {int(part == 'imag')}") if part else result

    def text(self) -> str:
        """The module, with a declaration of every outside function that it calls."""
        text = "\n".join(self._lines)
        text += f"\n@{special.SYMBOL} = external global ptr" * (special.SYMBOL in text)
        called = {name: (result, given) for result, name, given in _CALL.findall(text)}
        return text + "".join(
            f"\ndeclare {result} {name}({', '.join(_ARGUMENT_TYPE.findall(given))}) nounwind"
            for name, (result, given) in called.items()
            if not name.startswith("@local.")
        )
