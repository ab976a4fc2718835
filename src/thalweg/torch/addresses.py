"""Where tensors become pointers, on every step, once their layout and bounds have been checked.

To ask a tensor for its storage's size from Python costs more than to step a small one. So one
compiled loop asks PyTorch's stable C interface instead.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from thalweg.graph.emitter import Emitter
from thalweg.optimizers import kernels
from thalweg.torch import internals
from thalweg.torch.layout import describe, is_backed, is_plain

_GETTERS = ("data_ptr", "storage_size", "storage_offset")
_ADDRESS, _ITEMSIZE, _NBYTES = range(3)  # rows of the table, which has a column for each tensor


class Addresses:
    """Finds the addresses of tensors that are laid out like some plain, dense examples."""

    def __init__(self, examples: Sequence[torch.Tensor]) -> None:
        self._table = _table_for(examples)
        self.found = self._table[_ADDRESS]
        self._place, self._count = self._table.ctypes.data, len(examples)
        # In a fake mode there are no examples, and the self-tests must wait for real tensors.
        self._read = reader() if examples else None
        if examples and (guards := internals.tensor_guards()):
            self._alike = guards(examples)
        else:
            layouts = list(map(describe, examples))
            self._alike = lambda *given: (
                list(map(describe, given)) == layouts and all(map(is_plain, given))
            )

    def locate(self, tensors: list[Any]) -> bool:
        """Fill `found`. Return False if a tensor is unlike its example, or outruns its storage."""
        if len(tensors) != self._count or not self._alike(*tensors):
            return False
        if self._read:
            return self._read(tensors, self._count, self._place)
        if not all(map(is_backed, tensors)):
            return False
        self.found[:] = [t.data_ptr() for t in tensors]
        return True


def _table_for(tensors: Sequence[torch.Tensor]) -> Any:
    rows = [0] * len(tensors), [t.element_size() for t in tensors], [t.nbytes for t in tensors]
    return np.array(rows, np.int64)


@internals.self_tested
def reader() -> Callable[[list[Any], int, int], bool]:
    """`read(tensors, count, table)`, which writes their addresses and says if all are in bounds."""
    compiled = kernels.load(_source(_handle_offset()))
    # It reads Python's objects, so it is called with the GIL held.
    signature = ctypes.PYFUNCTYPE(ctypes.c_bool, ctypes.py_object, ctypes.c_int64, ctypes.c_void_p)
    read: Any = signature(compiled.value)
    read.code = compiled

    whole = torch.zeros(6, dtype=torch.float32, device="cpu")
    probes = [torch.nn.Parameter(whole[:2]), whole[3:]]
    table = _table_for(probes)
    internals.expect(read(probes, 2, table.ctypes.data), "whole tensors to pass")
    internals.expect(table[_ADDRESS].tolist() == [t.data_ptr() for t in probes], "their addresses")
    whole.untyped_storage().resize_(whole.nbytes - 1)
    internals.expect(not read(probes, 2, table.ctypes.data), "a shrunk storage to fail")
    return read  # type: ignore[no-any-return]


def _handle_offset() -> int:
    """Where a tensor's Python object keeps its C++ handle. This alone is not a stable interface."""
    probe = torch.zeros(1, device="cpu")
    words = (ctypes.c_uint64 * (torch._C.TensorBase.__basicsize__ // 8)).from_address(id(probe))
    return 8 * list(words).index(probe._cdata)


def _source(handle_offset: int) -> Emitter:
    code, library = Emitter(), internals.library()

    def pointer_to(function: Any) -> str:
        return code.let(f"inttoptr i64 {ctypes.cast(function, ctypes.c_void_p).value} to ptr")

    def cell(row: int, index: str) -> str:
        start = code.element("%table", "i64", code.let(f"mul i64 %count, {row}"))
        return code.element(start, "i64", index)

    def fail_if(condition: str) -> None:
        with code.only_if(condition):
            code.store("i8", "0", "%sound")

    with code.function("i8 @kernel(ptr %list, i64 %count, ptr %table)"):
        code.line("%answer = alloca i64\n%sound = alloca i8")
        code.store("i8", "1", "%sound")
        get_item = pointer_to(ctypes.pythonapi.PyList_GetItem)
        getters = [pointer_to(library[f"aoti_torch_get_{name}"]) for name in _GETTERS]
        with code.loop("0", "%count", 1) as index:
            tensor = code.let(f"call ptr {get_item}(ptr %list, i64 {index})")
            handle, answers = code.element(tensor, "i8", handle_offset), []
            for getter in getters:
                status = code.let(f"call i32 {getter}(ptr {handle}, ptr %answer)")
                fail_if(code.let(f"icmp ne i32 {status}, 0"))
                answers.append(code.load("i64", "%answer"))
            address, size, offset = answers
            code.store("i64", address, cell(_ADDRESS, index))
            itemsize, nbytes = (code.load("i64", cell(row, index)) for row in (_ITEMSIZE, _NBYTES))
            end = code.let(f"add i64 {code.let(f'mul i64 {offset}, {itemsize}')}, {nbytes}")
            with code.only_if(code.let(f"icmp ne i64 {nbytes}, 0")):
                fail_if(code.let(f"icmp sgt i64 {end}, {size}"))
                fail_if(code.let(f"icmp eq i64 {address}, 0"))
        code.line(f"ret i8 {code.load('i8', '%sound')}")
    return code
