"""A rule's arithmetic as one vectorised pass over arrays of any float format."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from thalweg.graph.emitter import Emitter, Lanes
from thalweg.graph.nodes import Node
from thalweg.native.machine import Library, assemble, processor
from thalweg.native.structs import Address
from thalweg.optimizers import halves
from thalweg.optimizers.tracing import Arithmetic


@dataclass(frozen=True)
class Format:
    """How numbers are stored, and the type in which they are computed and state is kept."""

    stored: str
    computed: str
    safe_gradient: float  # no rule's state overflows under a gradient of this norm,
    safe_step: float  # and no parameter under this much rate times norm
    near_limit: float  # half of the range: from here, steps that are not large may overflow

    def is_large(self, gradient: float, rate: float) -> bool:
        return not (gradient <= self.safe_gradient and gradient * rate <= self.safe_step)

    def starts_large(self, size: float, state: Iterable[float], decay: float, rate: float) -> bool:
        """Whether a parameter of this size, and state of those, call for a rehearsal.

        Weight decay and old state move it as a gradient does.
        """
        return size > self.near_limit or any(self.is_large(g, rate) for g in (decay * size, *state))

    def is_unsettled(self, size: float, move: float, growth: float) -> bool:
        """Whether the next step might overflow under any gradient, judged by what this one did.

        It left the parameter at `size`, moved it by `move`, and enlarged its state by `growth`.
        """
        return size > self.near_limit or move > self.safe_step or growth > self.safe_gradient**2


FORMATS = {
    "float64": Format("double", "double", 1e145, 1e285, 2.0**1023),
    "float32": Format("float", "float", 1e15, 1e28, 2.0**127),
    "float16": Format("half", "float", 1e15, 16.0, 2.0**15),
    "bfloat16": Format("i16", "float", 1e15, 1e28, 2.0**127),
}
_SMALLEST_NORMAL = {"double": 2.0**-1022, "float": 2.0**-126}
_SUMS = 4  # separate running sums, so that additions need not wait for each other


@functools.lru_cache(maxsize=256)
def step_kernel(arithmetic: Arithmetic, parameter: str, gradient: str) -> Address:
    """`double step(start, stop, arrays**, scalars*)`: x, g and then the state, in place."""
    real = FORMATS[parameter].computed
    stored = [FORMATS[parameter].stored, FORMATS[gradient].stored, *[real] * len(arithmetic.slots)]
    code = Emitter()
    with code.function("double @kernel(i64 %begin, i64 %stop, ptr %arrays, ptr %scalars)"):
        pointers = [code.load("ptr", code.element("%arrays", "ptr", i)) for i in range(len(stored))]
        uniform = coefficients(code, arithmetic, real)
        for lanes, start, stop in _stretches(code, Lanes(real, _width(real))):
            values = {node: code.broadcast(lanes, value) for node, value in uniform.items()}
            with code.loop(start, stop, lanes.count) as index:
                places = [code.element(*pair, index) for pair in zip(pointers, stored, strict=True)]
                for node, place, kind in zip(arithmetic.arrays, places, stored, strict=True):
                    values[node] = read(code, lanes, kind, place)
                code.compute(lanes, arithmetic.varying, values)
                write_outputs(code, lanes, arithmetic, values, stored[0], places)
        code.line("ret double 0.0")
    return load(code)


@functools.cache
def squares_kernel(gradient: str) -> Address:
    """`double squares(start, stop, arrays**)`: the gradient's sum of squares, in float64."""
    kind = FORMATS[gradient].stored
    code = Emitter()
    with code.function("double @kernel(i64 %begin, i64 %stop, ptr %arrays)"):
        pointer = code.load("ptr", code.element("%arrays", "ptr", 1))
        total = "0.0"
        for lanes, start, stop in _stretches(code, Lanes("double", _SUMS * _width("double"))):
            with code.loop(start, stop, lanes.count, summing=lanes) as index:
                g = read(code, lanes, kind, code.element(pointer, kind, index))
                square = code.let(f"fmul contract {lanes} {g}, {g}")
                code.line(f"{index}.more = fadd contract {lanes} {index}.sum, {square}")
            if lanes.count > 1:
                reduce = (
                    f"@llvm.vector.reduce.fadd.{lanes.suffix}(double 0.0, {lanes} {index}.total)"
                )
                total = code.let(f"call reassoc double {reduce}")
            else:
                total = code.let(f"fadd double {total}, {index}.total")
        code.line(f"ret double {total}")
    return load(code)


@functools.lru_cache(maxsize=256)
def tallies_kernel(arithmetic: Arithmetic) -> Address:
    """`double tallies(scalars*, following*)`: their values after the step with these scalars."""
    code = Emitter()
    with code.function("double @kernel(ptr %scalars, ptr %following)"):
        places = [code.element("%following", "double", i) for i in range(len(arithmetic.tallies))]
        write_tallies(code, arithmetic, places)
        code.line("ret double 0.0")
    return load(code)


def load(code: Emitter) -> Address:
    return Library(assemble(code.text())).address("kernel")


def _width(real: str) -> int:
    return processor().vector_bytes // (8 if real == "double" else 4)


def _stretches(code: Emitter, wide: Lanes) -> Iterator[tuple[Lanes, str, str]]:
    """Whole vectors first, and then what is left, one number at a time."""
    whole = code.let(f"and i64 {code.let('sub i64 %stop, %begin')}, {-wide.count}")
    middle = code.let(f"add i64 %begin, {whole}")
    yield wide, "%begin", middle
    yield Lanes(wide.scalar), middle, "%stop"


def coefficients(code: Emitter, arithmetic: Arithmetic, real: str) -> dict[Node, str]:
    """Every scalar of the step, made in float64 and rounded once."""
    values = {
        node: code.load("double", code.element("%scalars", "double", position))
        for position, node in enumerate(arithmetic.scalars)
    }
    code.compute(Lanes(), arithmetic.uniform, values)
    return {node: convert(code, Lanes(), values[node], real) for node in arithmetic.uniform}


def convert(code: Emitter, lanes: Lanes, value: str, to: str) -> str:
    widths = ["half", "float", "double"]
    if lanes.scalar == to:
        return value
    change = "fpext" if widths.index(to) > widths.index(lanes.scalar) else "fptrunc"
    return code.let(f"{change} {lanes} {value} to {lanes.of(to)}")


def read(code: Emitter, lanes: Lanes, kind: str, place: str) -> str:
    if kind == "half" and not code.converts_halves:
        value, kind = halves.widened(code, lanes.count, code.load(lanes.of("i16"), place)), "float"
    else:
        value = code.load(lanes.of(kind), place)
    if kind == "i16":  # bfloat16 is the upper half of a float32
        words = lanes.of("i32")
        value = code.let(f"zext {lanes.of('i16')} {value} to {words}")
        value = code.let(f"shl {words} {value}, {lanes.repeat('i32', 16)}")
        value, kind = code.let(f"bitcast {words} {value} to {lanes.of('float')}"), "float"
    return convert(code, Lanes(kind, lanes.count), value, lanes.scalar)


def write_outputs(
    code: Emitter,
    lanes: Lanes,
    arithmetic: Arithmetic,
    values: dict[Node, str],
    kind: str,
    places: list[str],
) -> None:
    """`places` are those of the parameter, stored as `kind`, of its gradient, and of its state."""
    _write(code, lanes, kind, values[arithmetic.outputs[0]], places[0])
    for node, place in zip(arithmetic.outputs[1:], places[2:], strict=True):
        code.store(lanes, without_denormals(code, lanes, values[node]), place)


def write_tallies(code: Emitter, arithmetic: Arithmetic, places: list[str]) -> None:
    values = coefficients(code, arithmetic, "double")
    for node, place in zip(arithmetic.tallies.values(), places, strict=True):
        code.store("double", without_denormals(code, Lanes(), values[node]), place)


def _write(code: Emitter, lanes: Lanes, kind: str, value: str, place: str) -> None:
    if kind == "half" and not code.converts_halves:
        return code.store(lanes.of("i16"), halves.narrowed(code, lanes.count, value), place)
    if kind != "i16":
        return code.store(lanes.of(kind), convert(code, lanes, value, kind), place)
    words = lanes.of("i32")

    def apply(instruction: str, a: str, b: int) -> str:
        return code.let(f"{instruction} {words} {a}, {lanes.repeat('i32', b)}")

    bits = code.let(f"bitcast {lanes} {value} to {words}")
    odd = apply("and", apply("lshr", bits, 16), 1)
    rounded = code.let(f"add {words} {apply('add', bits, 0x7FFF)}, {odd}")  # ties go to even
    undefined = code.let(f"fcmp uno {lanes} {value}, {value}")
    kept = code.let(f"select {lanes.of('i1')} {undefined}, {words} {bits}, {words} {rounded}")
    upper = code.let(f"trunc {words} {apply('lshr', kept, 16)} to {lanes.of('i16')}")
    return code.store(lanes.of("i16"), upper, place)


def without_denormals(code: Emitter, lanes: Lanes, value: str) -> str:
    """Decaying state would stick at a denormal, which many processors multiply very slowly."""
    size = code.let(f"call {lanes} @llvm.fabs.{lanes.suffix}({lanes} {value})")
    tiny = code.let(f"fcmp olt {lanes} {size}, {lanes.literal(_SMALLEST_NORMAL[lanes.scalar])}")
    return code.let(f"select {lanes.of('i1')} {tiny}, {lanes} zeroinitializer, {lanes} {value}")
