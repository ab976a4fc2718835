"""Teaches Numba about structs and primitives, and has it turn a kernel into LLVM text.

Numba is imported only when the disk cache does not hold the kernel.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, imputils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import templates

from thalweg.native import door, pipeline, primitives
from thalweg.native.machine import processor, whole_program
from thalweg.native.objects import DATA, SHAPE
from thalweg.native.structs import Address, is_enum, is_struct

_translated = functools.cache(pipeline.translated)
_WORD, _REAL = ir.IntType(64), ir.DoubleType()
_VECTOR = types.Array(types.float64, 1, "C")
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def register(function: Callable[..., Any]) -> None:
    """Let kernels call this function, which is translated once for each set of types."""
    reorders, short = vars(function)["reorders"], vars(function).get("in_order_up_to")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def call(reorders: bool) -> Any:
            callee = _translated(function, signature.args, reorders)
            context.add_linking_libs([callee.library])
            return context.call_internal(builder, callee.fndesc, signature, values)

        if not short:
            return call(reorders)
        size = context.make_array(signature.args[0])(context, builder, values[0]).nitems
        result = cgutils.alloca_once(builder, context.get_value_type(signature.return_type))
        with builder.if_else(builder.icmp_signed(">", size, _WORD(short))) as branches:
            for branch, is_long in zip(branches, (True, False), strict=True):
                with branch:
                    builder.store(call(is_long), result)
        return builder.load(result)

    _declare(function, lambda *kinds: _translated(function, kinds, reorders).signature, lower)


def _declare(function: Any, typer: Callable[..., Any], lower: Callable[..., Any]) -> None:
    body = {"key": function, "generic": lambda _, kinds, __: typer(*map(types.unliteral, kinds))}
    templates.infer_global(function)(type(function.__name__, (templates.AbstractTemplate,), body))
    extending.lower_builtin(function, types.VarArg(types.Any))(lower)


def translate(function: Callable[..., None], record: type) -> str:
    """LLVM text for a kernel and its `door`."""
    indexed = function.__code__.co_argcount == 2
    with global_compiler_lock:
        kernel = _translated(function, (StructType(record), *[types.int64] * indexed), False)
    ways_in = door.text(kernel.fndesc.mangled_name, record, indexed=indexed)
    callees = [library.get_llvm_str() for library in kernel.library.callees]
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
    data = _load(builder, source, context.get_data_type(kind.dtype).as_pointer(), DATA)
    return _array(context, builder, kind, data, shape)


def _array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A vector or matrix in C order that owns nothing."""
    model, itemsize = context.data_model_manager[kind], _WORD(kind.dtype.bitwidth // 8)
    strides = [builder.mul(length, itemsize) for length in shape[1:]] + [itemsize]
    array = model.get_value_type()(None)
    for name, value in [
        ("data", data),
        ("itemsize", itemsize),
        ("nitems", functools.reduce(builder.mul, shape)),
        ("shape", cgutils.pack_array(builder, shape)),
        ("strides", cgutils.pack_array(builder, strides)),
    ]:
        array = model.set(builder, array, value, name)
    return array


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
    data = builder.inttoptr(values[0], _REAL.as_pointer())
    return _array(context, builder, _VECTOR, data, [values[1]])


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
_primitive(primitives.squared, types.float64, lambda builder, a: builder.fmul(a, a))
_primitive(primitives.fused, types.float64, lambda builder, a, b, c: builder.fma(a, b, c))
_declare(primitives.sqrt, lambda kind: templates.signature(types.float64, types.float64), _sqrt)
_primitive(primitives.rank, types.int64, lambda builder, size: builder.bitcast(size, _WORD))
_primitive(primitives.unrank, types.float64, lambda builder, bits: builder.bitcast(bits, _REAL))
_primitive(primitives.address_in, types.int64, lambda builder, data: builder.ptrtoint(data, _WORD))
_primitive(primitives.offset, types.float64, _offset)
_declare(primitives.vector_at, lambda *kinds: templates.signature(_VECTOR, *kinds), _vector_at)
