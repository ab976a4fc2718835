"""Teaches Numba about structs and primitives, and has it turn a kernel into LLVM text.

Numba is imported only when the disk cache does not hold the kernel.
"""

import re
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, imputils
from numba.core.registry import CPUDispatcher
from numba.core.typing import templates
from numba.np.arrayobj import populate_array

from thalweg.native import door, primitives
from thalweg.native.machine import processor, whole_program
from thalweg.native.objects import DATA, SHAPE
from thalweg.native.structs import Address, is_enum, is_struct

# Without Numba's runtime a kernel cannot allocate, so its code stands alone and can be cached.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "boundscheck": False, "nopython": True}
_OPTIONS |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_WORD, _REAL = ir.IntType(64), ir.DoubleType()
_VECTOR = types.Array(types.float64, 1, "C")
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


_calls: dict[Any, set[Any]] = {}  # for each compiled function, those that it calls
_open: list[set[Any]] = []  # the same for the functions being compiled now


def register(function: Callable[..., Any]) -> None:
    """Let kernels call this function.

    Each function is compiled once and called by name. Numba's own way, linking and optimising
    every callee again in every caller, takes three times as long on the solver.
    """
    dispatcher = _dispatcher(function)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = dispatcher.overloads[signature.args]
        _open[-1].add(callee.library)
        return context.call_internal(builder, callee.fndesc, signature, values)

    _declare(function, lambda *kinds: _compile(dispatcher, kinds).signature, lower)


def _dispatcher(function: Any) -> Any:
    freedom = {"reassoc", "contract", "nsz"} if getattr(function, "reorders", False) else False
    return CPUDispatcher(function, locals={}, targetoptions=_OPTIONS | {"fastmath": freedom})


def _compile(dispatcher: Any, kinds: tuple[Any, ...]) -> Any:
    if kinds not in dispatcher.overloads:
        callees: set[Any] = set()
        _open.append(callees)
        try:
            dispatcher.compile(kinds)
        finally:
            _open.pop()
        _calls[dispatcher.overloads[kinds].library] = callees.union(*[_calls[c] for c in callees])
    return dispatcher.overloads[kinds]


def _declare(function: Any, typer: Callable[..., Any], lower: Callable[..., Any]) -> None:
    body = {"key": function, "generic": lambda _, kinds, __: typer(*map(types.unliteral, kinds))}
    templates.infer_global(function)(type(function.__name__, (templates.AbstractTemplate,), body))
    extending.lower_builtin(function, types.VarArg(types.Any))(lower)


def translate(function: Callable[..., None], record: type) -> str:
    """LLVM text for a kernel and its `door`."""
    indexed = function.__code__.co_argcount == 2
    kernel = _compile(_dispatcher(function), (StructType(record), *[types.int64] * indexed))
    ways_in = door.text(kernel.fndesc.mangled_name, record, indexed=indexed)
    callees = sorted(library.get_llvm_str() for library in _calls[kernel.library])
    text = whole_program([kernel.library.get_llvm_str() + ways_in, *callees], door.WAYS_IN)
    if needed := re.findall(r"^declare .*@((?:numba_|NRT_|_?Py)\w+)", text, re.MULTILINE):
        raise TypeError(f"{function.__name__} needs Numba's runtime for {needed}")
    return text


class StructType(types.Type):  # type: ignore[misc]
    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(name=f"{record.__module__}.{record.__name__}")

    def field_type(self, name: str) -> Any:
        kind = self.record.kinds[name]
        if is_struct(kind):
            return StructType(kind)
        if kind is Address:
            return types.int64
        if is_enum(kind):
            return types.IntEnumMember(kind, types.int64)
        if kind in _SCALARS:
            return _SCALARS[kind]
        (holds,) = kind.__metadata__
        return types.Array(getattr(types, holds.dtype), holds.ndim, "C")

    def field_address(self, builder: Any, record: Any, name: str) -> Any:
        return builder.gep(record, [_WORD(getattr(self.record, name).offset)])


extending.register_model(StructType)(extending.models.OpaqueModel)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> Any:
        return owner.field_type(name) if name in owner.record.kinds else None


def _load(builder: Any, address: Any, kind: Any, offset: int = 0) -> Any:
    return builder.load(builder.bitcast(builder.gep(address, [_WORD(offset)]), kind.as_pointer()))


def _read_field(context: Any, builder: Any, owner: StructType, record: Any, name: str) -> Any:
    kind, address = owner.field_type(name), owner.field_address(builder, record, name)
    if isinstance(kind, StructType):
        return address
    if not isinstance(kind, types.Array):
        pointer = builder.bitcast(address, context.get_data_type(kind).as_pointer())
        return context.unpack_value(builder, kind, pointer)
    source = _load(builder, address, cgutils.voidptr_t)
    lengths = _load(builder, source, cgutils.voidptr_t, SHAPE)
    shape = [_load(builder, lengths, _WORD, 8 * axis) for axis in range(kind.ndim)]
    itemsize = _WORD(kind.dtype.bitwidth // 8)
    strides = [itemsize] if kind.ndim == 1 else [builder.mul(shape[1], itemsize), itemsize]
    array = context.make_array(kind)(context, builder)
    data = _load(builder, source, array.data.type, DATA)
    populate_array(array, data, shape, strides, itemsize, meminfo=None)
    return array._getvalue()


def _write_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    owner, given = signature.args
    kind = owner.field_type(name)
    if not (owner.record.kinds[name] in _SCALARS or is_enum(owner.record.kinds[name])):
        raise TypeError(f"compiled code can assign only numbers, and {name} is not one")
    address = owner.field_address(builder, values[0], name)
    pointer = builder.bitcast(address, context.get_data_type(kind).as_pointer())
    context.pack_value(builder, kind, context.cast(builder, values[1], given, kind), pointer)


imputils.lower_getattr_generic(StructType)(_read_field)
imputils.lower_setattr_generic(StructType)(_write_field)


def _primitive(stub: Callable[..., Any], result: Any, emit: Callable[..., Any]) -> None:
    """Compile calls of `stub` by `emit(builder, *arguments)`, with arrays as their pointers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *arguments)

    _declare(stub, lambda *kinds: templates.signature(result, *kinds), lower)


def _call(builder: Any, address: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(_REAL, [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


def _peek(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _WORD.as_pointer()))


def _atomic_add(builder: Any, counters: Any, index: Any, amount: Any) -> Any:
    return builder.atomic_rmw("add", builder.gep(counters, [index]), amount, "seq_cst")


def _atomic_read(builder: Any, counters: Any, index: Any) -> Any:
    return builder.load_atomic(builder.gep(counters, [index]), "seq_cst", align=8)


def _relax(builder: Any) -> None:
    if processor().is_x86:
        name, hint = "llvm.x86.sse2.pause", []
    elif processor().is_arm:
        name, hint = "llvm.aarch64.isb", [ir.IntType(32)(15)]  # `yield` does nothing on most
    else:
        return
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in hint])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), hint)


def _offset(builder: Any, a: Any, b: Any) -> Any:
    wide = a if a.type == _REAL else builder.fpext(a, _REAL)
    return builder.fsub(wide, b, flags=["contract"])  # any flag keeps Numba from adding its own


def _vector_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(_VECTOR)(context, builder)
    data = builder.inttoptr(values[0], array.data.type)
    populate_array(array, data, [values[1]], [_WORD(8)], _WORD(8), meminfo=None)
    return array._getvalue()


def _sqrt(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.call(builder.module.declare_intrinsic("llvm.sqrt", [_REAL]), values)


def _prefetch(builder: Any, address: Any) -> None:
    flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to read, soon, as data
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[flag.type for flag in flags]])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(address, cgutils.voidptr_t), *flags])


_primitive(primitives.prefetch, types.none, _prefetch)
_primitive(primitives.call, types.float64, _call)
_primitive(primitives.peek, types.int64, _peek)
_primitive(primitives.atomic_add, types.int64, _atomic_add)
_primitive(primitives.atomic_read, types.int64, _atomic_read)
_primitive(primitives.relax, types.none, _relax)
_primitive(primitives.fused, types.float64, lambda builder, a, b, c: builder.fma(a, b, c))
_declare(primitives.sqrt, lambda kind: templates.signature(types.float64, types.float64), _sqrt)
_primitive(primitives.rank, types.int64, lambda builder, size: builder.bitcast(size, _WORD))
_primitive(primitives.unrank, types.float64, lambda builder, bits: builder.bitcast(bits, _REAL))
_primitive(primitives.address_in, types.int64, lambda builder, data: builder.ptrtoint(data, _WORD))
_primitive(primitives.offset, types.float64, _offset)
_declare(primitives.vector_at, lambda *kinds: templates.signature(_VECTOR, *kinds), _vector_at)
