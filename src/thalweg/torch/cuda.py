"""CUDA tensors in one launch. The rule's graph becomes PTX, which the driver compiles."""

import ctypes
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from thalweg.graph.emitter import Emitter, Lanes
from thalweg.native.machine import assemble_ptx
from thalweg.native.structs import IntegerTable, Matrix, data_of
from thalweg.optimizers import kernels
from thalweg.optimizers.kernels import FORMATS
from thalweg.optimizers.sweep import GRADIENT, PARAMETER, STATE, pieces_of
from thalweg.optimizers.tracing import Arithmetic
from thalweg.torch.cpu import Kind

_THREADS, _AT_ONCE = 256, 8  # in a block; and numbers that each thread has in flight
_PIECE = 4 * _THREADS * _AT_ONCE
_POINTER, _WORD = ctypes.c_void_p, ctypes.c_uint64


def source(arithmetic: Arithmetic, form: str) -> str:
    """LLVM text of `step` and `check`. Each block of threads takes one piece of one tensor."""
    real, lanes = FORMATS[form].computed, Lanes(FORMATS[form].computed)
    stored = [FORMATS[form].stored] * 2 + [real] * len(arithmetic.slots)
    code = Emitter(for_gpu=True)
    with _kernel(code, "step") as (row, start, stop):
        pointers = [_word(code, row, PARAMETER + i, "ptr") for i in range(len(stored))]
        code.line(f"%scalars = getelementptr double, ptr {row}, i64 %scalars_at")
        uniform = kernels.coefficients(code, arithmetic, real)
        with code.loop(start, stop, _THREADS * _AT_ONCE) as first:
            pending = []
            for index, inside in _indices(code, first, stop):
                places = [code.element(*pair, index) for pair in zip(pointers, stored, strict=True)]
                read = [
                    kernels.read(code, lanes, *pair) for pair in zip(stored, places, strict=True)
                ]
                pending.append(
                    (inside, places, uniform | dict(zip(arithmetic.arrays, read, strict=True)))
                )
            for inside, places, values in pending:
                code.compute(lanes, arithmetic.varying, values)
                with code.only_if(inside):
                    kernels.write_outputs(code, lanes, arithmetic, values, stored[0], places)
    with _kernel(code, "check") as (row, start, stop):
        pointer = _word(code, row, GRADIENT, "ptr")
        limit = kernels.convert(code, Lanes(), "%limit", real)
        with code.loop(start, stop, _THREADS * _AT_ONCE) as first:
            wild = "false"
            for index, _ in _indices(code, first, stop):
                g = kernels.read(code, lanes, stored[1], code.element(pointer, stored[1], index))
                size = code.let(f"call {real} @llvm.fabs.{lanes.suffix}({real} {g})")
                wild = code.let(f"or i1 {wild}, {code.let(f'fcmp ugt {real} {size}, {limit}')}")
            with code.only_if(wild):
                code.store("i32", "1", "%flag")
    return code.text()


@contextmanager
def _kernel(code: Emitter, name: str) -> Iterator[tuple[str, str, str]]:
    """Yield this block's row of the table, this thread's first index, and the end of the piece."""
    parameters = "ptr %table, i64 %width, i64 %scalars_at, ptr %pieces, ptr %flag, double %limit"
    with code.function(f"ptx_kernel void @{name}({parameters})"):
        block, thread = (
            code.let(f"zext i32 {code.let(f'call i32 @llvm.nvvm.read.ptx.sreg.{r}.x()')} to i64")
            for r in ("ctaid", "tid")
        )
        piece = code.element("%pieces", "[3 x i64]", block)
        row, start, stop = (_word(code, piece, i) for i in range(3))
        row = code.element("%table", "i64", code.let(f"mul i64 {row}, %width"))
        with code.only_if(code.let(f"icmp ne i64 {_word(code, row, GRADIENT)}, 0")):
            yield row, code.let(f"add i64 {start}, {thread}"), stop
        code.line("ret void")


def _word(code: Emitter, pointer: str, index: int, kind: str = "i64") -> str:
    return code.load(kind, code.element(pointer, "i64", index))


def _indices(code: Emitter, first: str, stop: str) -> Iterator[tuple[str, str]]:
    """Indices that are all safe to read, each with whether it is this thread's to write."""
    for k in range(_AT_ONCE):
        index = code.let(f"add i64 {first}, {k * _THREADS}")
        inside = code.let(f"icmp slt i64 {index}, {stop}")
        yield code.let(f"select i1 {inside}, i64 {index}, i64 {first}"), inside


@functools.cache
def _driver() -> Any:
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuLaunchKernel.argtypes = _POINTER, *[ctypes.c_uint] * 7, _POINTER, _POINTER, _POINTER
    driver.cuMemcpyHtoDAsync_v2.argtypes = _WORD, _POINTER, ctypes.c_size_t, _POINTER
    driver.cuStreamSynchronize.argtypes = driver.cuCtxPushCurrent_v2.argtypes = (_POINTER,)
    return driver


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"the CUDA driver failed with error {status}")


@functools.cache
def _context(device: int) -> ctypes.c_void_p:
    """The one that PyTorch uses."""
    _check(_driver().cuDevicePrimaryCtxRetain(ctypes.byref(context := _POINTER()), device))
    return context


@functools.cache
def _functions(arithmetic: Arithmetic, form: str, device: int) -> dict[str, ctypes.c_void_p]:
    driver, module, found = _driver(), _POINTER(), {"step": _POINTER(), "check": _POINTER()}
    _check(
        driver.cuModuleLoadData(
            ctypes.byref(module), assemble_ptx(source(arithmetic, form)).encode()
        )
    )
    for name, function in found.items():
        _check(driver.cuModuleGetFunction(ctypes.byref(function), module, name.encode()))
    return found


def is_supported(device: torch.device) -> bool:
    try:
        _driver()
    except OSError:
        return False
    return torch.version.hip is None and torch.cuda.get_device_capability(device) >= (7, 0)


class OnCuda:
    """Tensors of one device, format and arithmetic. Their table is sent up before each launch."""

    def __init__(self, kinds: Sequence[Kind], device: torch.device, scalars: int) -> None:
        self._kind, self._device, at = kinds[0][:2], device.index, STATE + len(kinds[0][0].slots)
        self._table = np.zeros((len(kinds), at + scalars), np.int64)
        self.rows: IntegerTable = self._table[:, :at]
        self._scalars = self._table[:, at:].view(np.float64)
        self._pieces = torch.from_numpy(pieces_of([kind[3] for kind in kinds], _PIECE)).to(device)
        self._there = torch.empty(self._table.shape, dtype=torch.int64, device=device)
        self._flag = torch.zeros(1, dtype=torch.int32, device="cpu", pin_memory=True).numpy()
        self._limit, self._sent = ctypes.c_double(), False
        words = (
            self._there.data_ptr(),
            at + scalars,
            at,
            self._pieces.data_ptr(),
            data_of(self._flag),
        )
        self._values: list[Any] = [*map(_WORD, words), self._limit]
        self._arguments = (_POINTER * 6)(*map(ctypes.addressof, self._values))

    def aim(self, gradients: Sequence[int], scalars: Matrix) -> None:
        self.rows[:, GRADIENT], self._scalars[:], self._sent = gradients, scalars, False

    def surely_safe(self, rate: float) -> bool:
        """This waits for the device, as raising an error in time must."""
        form = FORMATS[self._kind[1]]
        self._flag[0], self._limit.value = 0, min(form.safe_gradient, form.safe_step / (rate or 1))
        self._launch("check")
        return not self._flag[0]

    def step(self) -> None:
        self._launch("step")

    def _launch(self, name: str) -> None:
        driver, stream = _driver(), torch._C._cuda_getCurrentRawStream(self._device)
        _check(driver.cuCtxPushCurrent_v2(_context(self._device)))
        try:
            if (
                not self._sent
            ):  # from pageable memory, so the driver has taken its copy when this returns
                _check(
                    driver.cuMemcpyHtoDAsync_v2(
                        self._values[0], data_of(self._table), self._table.nbytes, stream
                    )
                )
            self._sent, blocks = True, self._pieces.shape[0]
            function = _functions(*self._kind, self._device)[name]
            _check(
                driver.cuLaunchKernel(
                    function, blocks, 1, 1, _THREADS, 1, 1, 0, stream, self._arguments, None
                )
            )
            if name == "check":
                _check(driver.cuStreamSynchronize(stream))
        finally:
            driver.cuCtxPopCurrent_v2(ctypes.byref(_POINTER()))
