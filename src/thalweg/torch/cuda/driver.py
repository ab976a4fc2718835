"""NVIDIA's driver, called directly, in PyTorch's context and on PyTorch's streams."""

import ctypes
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from thalweg.graph.operations import OPERATIONS
from thalweg.native.machine import assemble_ptx
from thalweg.optimizers.tracing import Arithmetic
from thalweg.torch.cuda import kernels

_POINTER, _UNSIGNED = ctypes.c_void_p, ctypes.c_uint
_SIGNATURES: dict[str, list[Any]] = {
    "cuCtxPopCurrent_v2": [_POINTER],
    "cuCtxPushCurrent_v2": [_POINTER],
    "cuDevicePrimaryCtxRetain": [_POINTER, ctypes.c_int],
    "cuLaunchKernel": [_POINTER, *[_UNSIGNED] * 7, _POINTER, _POINTER, _POINTER],
    "cuMemcpyHtoDAsync_v2": [ctypes.c_uint64, _POINTER, ctypes.c_size_t, _POINTER],
    "cuModuleGetFunction": [_POINTER, _POINTER, ctypes.c_char_p],
    "cuModuleLoadData": [_POINTER, ctypes.c_char_p],
    "cuStreamSynchronize": [_POINTER],
    "cuThreadExchangeStreamCaptureMode": [_POINTER],
}
_RELAXED = 2  # the capture mode in which a thread may allocate, load code and wait


@functools.cache
def library() -> Any:
    """The driver, or None if there is none that serves."""
    try:
        found = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        for name, arguments in _SIGNATURES.items():
            getattr(found, name).argtypes = arguments
    except OSError, AttributeError:
        return None
    return found


def check(status: int) -> None:
    if status:
        raise RuntimeError(f"the CUDA driver failed with error {status}")


@functools.lru_cache(maxsize=256)
def can_run(arithmetic: Arithmetic, device: torch.device) -> bool:
    nodes = (node for node in arithmetic.uniform + arithmetic.varying if node.args)
    return (
        all(OPERATIONS[node.op].llvm for node in nodes)  # a GPU has no C library to call
        and torch.version.hip is None
        and library() is not None
        and torch.cuda.get_device_capability(device) >= (7, 0)
    )


@functools.cache
def context(device: int) -> ctypes.c_void_p:
    """The one that PyTorch uses."""
    check(library().cuDevicePrimaryCtxRetain(ctypes.byref(found := _POINTER()), device))
    return found


@functools.cache
def functions(arithmetic: Arithmetic, parameter: str, gradient: str, device: int) -> dict[str, Any]:
    """The kernels by name. They are never unloaded, since a graph may hold them."""
    driver, module = library(), _POINTER()
    found = {name: _POINTER() for name in kernels.BY_PIECE + kernels.BY_ROW}
    text = assemble_ptx(kernels.source(arithmetic, parameter, gradient)).encode()
    check(driver.cuCtxPushCurrent_v2(context(device)))
    try:
        check(driver.cuModuleLoadData(ctypes.byref(module), text))
        for name, function in found.items():
            check(driver.cuModuleGetFunction(ctypes.byref(function), module, name.encode()))
    finally:
        driver.cuCtxPopCurrent_v2(ctypes.byref(_POINTER()))
    return found


def is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


@contextmanager
def outside_capture() -> Iterator[None]:
    """If a graph is being captured, do this work once and now, with memory not of its pool."""
    if not is_capturing() or library() is None:
        yield
        return
    mode = ctypes.c_int(_RELAXED)
    check(library().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode)))
    try:
        with torch.cuda.stream(stream := _free_stream()):
            yield
        stream.synchronize()
    finally:
        library().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


def _free_stream() -> Any:
    """PyTorch hands out a few streams in turn, and the graph's own may be the next."""
    while True:
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            if not is_capturing():
                return stream
