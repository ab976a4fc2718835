"""The parts of PyTorch that it does not promise to keep, each used only if it passes a test.

They are here for speed alone. A test runs at first use, and any failure chooses a public route.
"""

import ctypes
import functools
import importlib
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.optim import optimizer as base

from thalweg.torch.layout import has_values


def self_tested[T](find: Callable[[], T]) -> functools._lru_cache_wrapper[T | None]:
    """`find` returns what it has tested, or raises. The result of this returns that, or None."""

    @functools.cache
    def found() -> T | None:
        try:
            with torch.inference_mode(False):
                return find()
        except Exception as error:  # there is no telling how a changed interface will fail
            logging.getLogger("thalweg").info(
                "%s failed its test (%r); a slower route is used.", find.__name__, error
            )
            return None

    return found


def expect(condition: object, what: str) -> None:
    if not condition:
        raise RuntimeError(f"expected {what}")


@self_tested
def tensor_guards() -> Callable[[Sequence[Any]], Callable[..., bool]]:
    """Makes one call in C++ that compares tensors' classes, types, devices, shapes and strides."""
    kind = importlib.import_module("torch._C._dynamo.guards").TensorGuards

    def guard(examples: Sequence[Any]) -> Any:
        return kind(*examples, dynamic_dims_sizes=None, dynamic_dims_strides=None).check

    t = torch.zeros(2, 2, dtype=torch.complex64, device="cpu")
    first = t.clone()
    check = guard([first, t])
    expect(check(first, t.clone()), "a like tensor to pass")
    subclass = t.as_subclass(type("Subclass", (torch.Tensor,), {}))
    for unlike in (None, subclass, t.to(torch.complex128), t.to("meta"), t[:1], t.T, t.conj()):
        expect(not check(first, unlike), "an unlike tensor to fail")
    return guard


def _hook_tables(optimizer: Any) -> tuple[Any, ...]:
    return (
        optimizer._optimizer_step_pre_hooks,
        optimizer._optimizer_step_post_hooks,
        base._global_optimizer_pre_hooks,
        base._global_optimizer_post_hooks,
    )


@self_tested
def hook_tables() -> Callable[[Any], tuple[Any, ...]]:
    def hook(*_: Any) -> None:
        pass

    probe = torch.optim.Optimizer([torch.zeros(1, device="cpu")], {})
    for register in (
        probe.register_step_pre_hook,
        probe.register_step_post_hook,
        base.register_optimizer_step_pre_hook,
        base.register_optimizer_step_post_hook,
    ):
        with register(hook):
            expect(any(hook in table.values() for table in _hook_tables(probe)), "to find a hook")
    return _hook_tables


@self_tested
def profiler_flag() -> Any:
    """The module that has the flag. To start a real profiler would disturb the caller's own."""
    profiler = torch.autograd.profiler
    before = profiler._is_profiler_enabled
    try:
        profiler._run_on_profiler_start()
        expect(profiler._is_profiler_enabled is True, "the flag to be set")
    finally:
        profiler._is_profiler_enabled = before
    return profiler


def may_be_observed(optimizer: Any) -> bool:
    """False only if no hook and no profiler wants to hear of a step."""
    tables, profiler = hook_tables(), profiler_flag()
    return not (tables and profiler) or profiler._is_profiler_enabled or any(tables(optimizer))


@self_tested
def dispatch_depth() -> Callable[[], int]:
    mode = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode
    depth: Callable[[], int] = torch._C._len_torch_dispatch_stack
    before = depth()
    with mode():
        expect(depth() == before + 1, "a mode to be counted")
    return depth


def is_intercepted() -> bool:
    """Whether a dispatch mode expects to see each operation. In public, only a fake one shows."""
    depth = dispatch_depth()
    return depth() > 0 if depth else is_faking()


def is_faking() -> bool:
    return not has_values(torch.empty(0, device="cpu"))


def library() -> ctypes.CDLL:
    """PyTorch's C symbols. Only Windows does not look for them in a library's dependencies."""
    windows = Path(torch.__file__).parent / "lib" / "torch_cpu.dll"
    return ctypes.CDLL(str(windows) if sys.platform == "win32" else torch._C.__file__)


@self_tested
def openmp() -> Any:
    """`GOMP_parallel`, which GNU's runtime has, and LLVM's and Intel's except on Windows."""
    parallel = library().GOMP_parallel
    parallel.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint
    parallel.restype = None
    heard: list[int] = []
    task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(heard.append)
    parallel(task, id(heard), threads := torch.get_num_threads(), 0)
    expect(set(heard) == {id(heard)} and len(heard) <= threads, "one call on each thread")
    return parallel


@self_tested
def raw_stream() -> Callable[[int], int]:
    current: Callable[[int], int] = torch._C._cuda_getCurrentRawStream
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        expect(current(stream.device.index) == stream.cuda_stream, "the current stream")
    return current


def current_stream(device: int) -> int:
    quick = raw_stream()
    return quick(device) if quick else int(torch.cuda.current_stream(device).cuda_stream)
