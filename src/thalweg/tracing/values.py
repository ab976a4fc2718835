"""Stand-ins that carry real values, and the four things that a trace can record of them:
element-wise operations, sums, calls of NumPy, and guards.

An array's value is a real NumPy view, so NumPy itself decides what is a view of what. Beside the
memory under it is a `Storage`, which knows each element's slot.
"""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.graph.interpreter import CODES, with_slopes
from thalweg.graph.operations import OPERATIONS
from thalweg.native.structs import data_of
from thalweg.tracing.trace import CURRENT, SUM, Access, Call, Loop, Rule, Trace, View, strided

NUMBERS = (float, int, np.float64, bool, np.int64, np.bool_, np.float32, np.int32)
_MOST_COPIED = 10_000  # numbers in a constant; larger ones are read where they lie
_WIDE, _MOST_TRANSPOSED = 16, 1 << 18  # a matrix's columns, and its numbers
_FLOAT = np.dtype(np.float64)

UFUNCS = {  # NumPy's and SciPy's names for the table's operations
    **{name: name for name in ("add", "sqrt", "exp", "expm1", "log", "log2", "log10", "log1p")},
    **{name: name for name in ("sign", "sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc")},
    **{name: name for name in ("logaddexp", "floor", "rint", "less", "less_equal", "equal")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{
        "subtract": "sub",
        "multiply": "mul",
        "divide": "div",
        "negative": "neg",
        "expit": "sigmoid",
    },
    **{"absolute": "abs", "maximum": "max", "minimum": "min", "float_power": "pow"},
}
IN_NUMPY: dict[str, Any] = {op: getattr(np, name, None) for name, op in UFUNCS.items()}
IN_NUMPY["chain"] = lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b)
IN_NUMPY["sigmoid"] = lambda a: 1 / (1 + np.exp(-a))
_TRUTHS = ("less", "less_equal", "equal")


class StandIn:
    """The two subclasses get their operators and methods in `protocol`."""

    __slots__ = ("boolean", "trace", "value")
    trace: Trace
    value: Any
    boolean: bool  # it is held as 0.0 or 1.0, but may serve as a mask

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> Any: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...
        def __array__(self) -> Any: ...


class Scalar(StandIn):
    __slots__ = ("slot", "stage")

    def __init__(self, trace: Trace, value: float, slot: int, stage: int, boolean: bool = False):
        self.trace, self.value, self.slot, self.stage = trace, value, slot, stage
        self.boolean = boolean


class Storage:
    """Slots run on from `first`, until an assignment mixes in others. Without either, all are 0."""

    __slots__ = ("first", "loop", "ready", "root", "slots", "step")

    def __init__(self, root: Any, first: int = 0, stage: int = 0, slots: Any = None) -> None:
        self.root, self.first, self.ready, self.slots = root, first, stage, slots
        self.loop: Loop | None = None  # that made it, and holds it in a step unless it is `kept`
        self.step = 0

    @property
    def stage(self) -> int:
        return self.loop.stage + 1 if self.loop else self.ready

    def keep(self) -> None:
        if self.loop:
            self.loop.steps[self.step][3], self.loop.needed = Access(None, self.first), True

    def mix(self) -> Any:
        if self.slots is None:
            self.keep()
            size, first = self.root.size, self.first
            self.slots = np.arange(first, first + size) if first else np.zeros(size, np.int64)
        return self.slots


class Array(StandIn):
    __slots__ = ("storage",)

    def __init__(self, trace: Trace, value: Any, storage: Storage, boolean: bool = False) -> None:
        self.trace, self.value, self.storage, self.boolean = trace, value, storage, boolean

    @property
    def offset(self) -> int:
        root = self.storage.root
        return 0 if self.value is root else (data_of(self.value) - data_of(root)) // 8

    def slots(self) -> Any:
        """The same view of its storage's slots."""
        value, slots = self.value, self.storage.mix()
        return np.ndarray(
            value.shape, np.int64, slots, 8 * self.offset * (value.size > 0), value.strides
        )


def constant(trace: Trace, value: Any) -> Array:
    """A plain array that stand-ins can be assigned into."""
    return Array(trace, value := np.array(value, _FLOAT, order="C"), Storage(value))


def assembled(trace: Trace, value: Any, slots: Any, stage: int, boolean: bool = False) -> Any:
    """From elements that already have slots."""
    if not np.ndim(value):
        return (
            Scalar(trace, float(value), int(slots), stage, boolean) if slots else np.float64(value)
        )
    value = np.array(value, _FLOAT, order="C")
    return Array(trace, value, Storage(value, 0, stage, np.array(slots, np.int64).ravel()), boolean)


def parts(thing: Any) -> tuple[Any, Any, int]:
    """The values of an operand, their slots, and the stage by which those are ready."""
    if type(thing) is Scalar:
        return np.float64(thing.value), np.int64(thing.slot), thing.stage
    if type(thing) is Array:
        return thing.value, thing.slots(), thing.storage.stage
    return thing, np.zeros(np.shape(thing), np.int64), 0


def operand(thing: Any) -> Any:
    """A stand-in, or a plain number or array; from lists and arrays of any mixture of those."""
    if type(thing) is Array:
        return thing[()] if not thing.value.ndim else thing
    if type(thing) is Scalar or type(thing) in NUMBERS:
        return thing
    if not isinstance(thing, list | tuple):
        if np.ma.isMaskedArray(thing) if hasattr(thing, "mask") else isinstance(thing, np.matrix):
            raise TypeError(f"a {type(thing).__name__} has arithmetic of its own")
        if hasattr(thing, "iloc") and (trace := CURRENT.get()):
            trace.doubtful = True  # pandas aligns by label, skips NaN, and has its own `var`
        if (thing := np.asarray(thing)).dtype.kind in "biuf":
            return thing
        if thing.dtype != object:
            raise TypeError(f"its arithmetic is on {thing.dtype} values")
        thing = thing.tolist()
        if not isinstance(thing, list):
            return thing if isinstance(thing, StandIn) else float(thing)
    if not (trace := trace_of(items := [operand(item) for item in thing])):
        return np.array(items)
    values, slots, stages = zip(*map(parts, items), strict=True)
    boolean = all(getattr(item, "boolean", False) for item in items)
    return assembled(trace, values, slots, max(stages), boolean)


def trace_of(things: Any) -> Trace | None:
    for thing in things:
        if isinstance(thing, StandIn):
            return thing.trace
        if isinstance(thing, list | tuple) and (trace := trace_of(thing)):
            return trace
        if type(thing) is np.ndarray and thing.dtype == object and (trace := trace_of(thing.flat)):
            return trace
    return None


def varies(thing: Any) -> bool:
    if type(thing) is not Array:
        return type(thing) is Scalar
    slots = thing.storage.slots
    return bool(
        thing.value.size and (thing.storage.first if slots is None else thing.slots().any())
    )


def plain(thing: Any) -> Any:
    if not isinstance(thing, StandIn):
        return thing
    value = np.float64(thing.value) if type(thing) is Scalar else thing.value
    return value.astype(bool) if thing.boolean else value


def apply(op: str, a: Any, b: Any = None) -> Any:
    """One of the table's operations, element by element."""
    if b is None and type(a) is not Scalar:
        return _on_arrays(op, [operand(a)])
    return operator_for(op)(a, a if b is None else b)


@functools.cache
def operator_for(op: str) -> Callable[[Any, Any], Any]:
    """It takes two operands, even if they are one. Loops in Python spend their time here."""
    code, compute, boolean = CODES[op], OPERATIONS[op].value, op in _TRUTHS
    arity = len(with_slopes(op)[0])

    def operate(a: Any, b: Any) -> Any:
        if type(a) is Scalar and type(b) is Scalar:
            trace, x, y, stage = (
                a.trace,
                a.value,
                b.value,
                a.stage if a.stage > b.stage else b.stage,
            )
            first, second = a.slot, b.slot
        elif type(a) is Scalar and type(b) in NUMBERS:
            trace, x, y, stage = a.trace, a.value, float(b), a.stage
            first, second = a.slot, trace.constant(y)
        elif type(b) is Scalar and type(a) in NUMBERS:
            trace, x, y, stage = b.trace, float(a), b.value, b.stage
            first, second = trace.constant(x), b.slot
        else:
            return _on_arrays(op, [operand(a), operand(b)])
        try:
            value = compute(x, y) if arity == 2 else compute(x)
        except (ValueError, ArithmeticError):
            value = float(IN_NUMPY[op](*(x, y)[:arity]))
        slot = trace.size
        trace.size, trace.budget = slot + 1, trace.budget - 1
        if trace.budget < 0:
            raise trace.too_long()
        trace.numbers[stage] += code, first, second, slot
        if trace.largest < abs(value) < math.inf:
            trace.largest = abs(value)
        return Scalar(trace, value, slot, stage, boolean)

    return operate


def _on_arrays(op: str, args: list[Any]) -> Any:
    compute = IN_NUMPY[op] or getattr(__import__("scipy.special").special, op)
    args = [arg if isinstance(arg, StandIn) else np.asarray(arg, _FLOAT) for arg in args]
    values = [getattr(arg, "value", arg) for arg in args]
    value, trace = np.asarray(compute(*values), _FLOAT, "C"), trace_of(args)
    if not value.ndim:
        numbers = [arg if type(arg) is Scalar else float(arg) for arg in args]
        return operator_for(op)(numbers[0], numbers[-1]) if trace else value[()]
    if trace is None:
        return value
    if not (value.size and (varies(args[0]) or varies(args[-1]))):
        return Array(trace, value, Storage(value), op in _TRUTHS)
    trace.note_size(value.item(value.size // 2))
    loop, steps = _load(trace, args, value.shape)
    return _made_by(trace, loop, loop.add(CODES[op], steps[0], steps[-1]), value, op in _TRUTHS)


def _made_by(trace: Trace, loop: Loop, step: int, value: Any, boolean: bool = False) -> Array:
    storage = Storage(value, trace.reserve(value.size))
    storage.loop, storage.step = loop, step
    return Array(trace, value, storage, boolean)


def times_vector(matrix: Any, vector: Array) -> Array:
    """A constant matrix times a vector, inside a loop, which then reads the matrix only once."""
    trace, value = vector.trace, matrix @ vector.value
    if not (vector.storage.first and vector.value.flags.c_contiguous):
        vector = apply("mul", vector, 1.0)
    vector.storage.keep()
    matrix = np.asarray(matrix, _FLOAT)
    small = matrix.size <= _MOST_TRANSPOSED and matrix.shape[1] < _WIDE
    if small or not matrix.flags.forc or _is_copied(trace, matrix):
        matrix = matrix.copy("F" if matrix.shape[1] < _WIDE else "C")  # lanes need a long axis
    strides = matrix.strides[0] // 8, matrix.strides[1] // 8, 0
    loop = trace.loop(vector.storage.stage, len(value))
    origin = vector.storage.first + vector.offset
    step = loop.load(Access(None, origin, strides=strides, matrix=matrix))
    trace.note_size(value.item(len(value) // 2))
    one = loop.load(_access(trace, 1.0, value.shape))  # since only an operation's step can be kept
    return _made_by(trace, loop, loop.add(CODES["mul"], step, one), value)


def _is_copied(trace: Trace, data: Any) -> bool:
    return bool(data.size <= _MOST_COPIED or trace.copies or not data.flags.aligned)


def _load(trace: Trace, args: list[Any], shape: tuple[int, ...]) -> tuple[Loop, list[int]]:
    """The earliest loop that can have these operands, and the steps of it that hold them."""
    size, stage = math.prod(shape), 0
    for arg in args:
        if type(arg) is Array:
            stage = max(stage, arg.storage.stage - _is_in_step(arg, size))
        elif type(arg) is Scalar:
            stage = max(stage, arg.stage)
    arrays = [arg for arg in args if type(arg) is Array and arg.storage.loop]
    for arg in sorted(arrays, key=lambda arg: _is_in_step(arg, size)):
        if _is_in_step(arg, size):
            trace.put_off(arg.storage.loop, stage)  # type: ignore[arg-type]
        else:  # first, since a loop that this one reads must stay before it
            arg.storage.keep()
    loop = trace.loop(stage, size)
    return loop, [
        arg.storage.step
        if type(arg) is Array and arg.storage.loop is loop and _is_in_step(arg, size)
        else loop.load(_access(trace, arg, shape))
        for arg in args
    ]


def _is_in_step(array: Array, size: int) -> bool:
    """Whether it is all that a loop made, in the order in which it was made."""
    storage, value = array.storage, array.value
    whole = value.size == size == storage.root.size and value.flags.c_contiguous
    return bool(whole and storage.loop and storage.slots is None)


def _access(trace: Trace, arg: Any, shape: tuple[int, ...]) -> Access:
    if type(arg) is Scalar:
        return Access(None, arg.slot, strides=(0, 0, 0))
    if not varies(arg):
        data = np.asarray(arg.value if type(arg) is Array else arg, _FLOAT)
        if data.size == 1:
            return Access(np.array([data.item()]), 0, strides=(0, 0, 0))
        if type(arg) is Array or _is_copied(trace, data):
            data = data.copy()
        return strided(data, 0, data, shape)
    storage = arg.storage
    if storage.first:
        storage.keep()
        return strided(None, storage.first + arg.offset, arg.value, shape)
    slots = arg.slots().copy()
    if len(fixed := arg.value[missing := slots == 0]):
        trace.blocks.append((first := trace.reserve(len(fixed)), fixed))
        slots[missing] = np.arange(first, first + len(fixed))
    return Access(None, 0, np.broadcast_to(slots, shape).ravel())


def summed(array: Array, value: Any, places: Any = None) -> Any:
    """`value` holds sums of the array's elements: along its axes of length 1, or by `places`."""
    trace, shape, value = array.trace, array.value.shape, np.array(value, _FLOAT, order="C")
    if not varies(array):
        return Array(trace, value, Storage(value))
    loop, (step,) = _load(trace, [array], shape)
    first = trace.reserve(value.size)
    target = strided(None, first, value, shape) if places is None else Access(None, first, places)
    loop.add(SUM, step, value.size, target)
    loop.needed = True
    trace.note_size(value.item(0))
    return Array(trace, value, Storage(value, first, loop.stage + 1))


def call(rule: Rule, *given: Any) -> Any:
    """Have NumPy run a function whenever the trace runs. Its result must be one real array."""
    args = [arg if hasattr(arg, "tocsr") else operand(arg) for arg in given]
    if not (trace := trace_of(args)):
        return rule.function(*args)
    if trace.most_unrolled and any(map(varies, args)):
        if not rule.spelt:
            raise trace.refuse("it cannot be unrolled")
        return rule.spelt(*args)
    try:
        value = np.array(rule.function(*[getattr(a, "value", a) for a in args]), _FLOAT, order="C")
    except Exception:
        trace.repeatable = False
        raise
    if not any(map(varies, args)):
        return operand(constant(trace, value))
    trace.note_size(value.item(value.size // 2) if value.size else 0.0)
    views, stages = zip(*(_view(trace, arg) for arg in args), strict=True)
    result = View(trace.reserve(value.size), value.shape)
    trace.calls[stage := max(stages)].append(Call(rule, list(views), result))
    return operand(Array(trace, value, Storage(value, result.origin, stage + 1)))


def _view(trace: Trace, arg: Any) -> tuple[Any, int]:
    if type(arg) is Scalar:
        return View(arg.slot, ()), arg.stage
    if not varies(arg):
        large = np.size(data := getattr(arg, "value", arg)) > _MOST_COPIED and data is arg
        return data if (large and not trace.copies) or type(data) in NUMBERS else data.copy(), 0
    value = arg.value
    repeats = any(
        n > 1 and not stride for n, stride in zip(value.shape, value.strides, strict=True)
    )
    arg = apply("mul", arg, 1.0) if repeats or not arg.storage.first else arg
    arg.storage.keep()
    return View(arg.storage.first + arg.offset, value.shape, arg.value.strides), arg.storage.stage


def settled(thing: Any) -> Any:
    """The plain value. The trace then holds only for as long as that stays the same."""
    if type(thing) is Scalar:
        thing.trace.guards[thing.slot] = thing.value
    elif varies(thing):
        agrees = apply("equal", thing, thing.value.copy())
        settled(operand(summed(agrees, agrees.value.sum())))
    return plain(thing).copy() if type(thing) is Array else plain(thing)
