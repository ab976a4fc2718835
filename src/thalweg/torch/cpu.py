"""CPU tensors by the array kernels, on PyTorch's own threads."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import torch

from thalweg.native.kernels import Kernel
from thalweg.native.pool import run_alone, run_together, run_with_openmp
from thalweg.native.structs import IntegerTable, Matrix
from thalweg.optimizers.sweep import GRADIENT, Sweep
from thalweg.optimizers.tracing import Arithmetic

Kind = tuple[Arithmetic, str, str, int]


class OnCpu:
    def __init__(self, kinds: Sequence[Kind]) -> None:
        self._sweep = Sweep(kinds, _on_torch_threads)
        self.rows: IntegerTable = self._sweep.rows
        self._gradients = self.rows[:, GRADIENT]
        self.step = self._sweep.step

    def aim(self, gradients: Sequence[int], scalars: Matrix) -> None:
        self._gradients[:] = gradients  # the kernels read the scalars where they lie

    def surely_safe(self, rate: float) -> bool:
        return self._sweep.surely_safe(self._sweep.norm(), rate)


def _on_torch_threads(task: Kernel, record: Any, count: int) -> None:
    """PyTorch's threads are still spinning from the backward pass; ours would only fight them."""
    if (threads := torch.get_num_threads()) == 1:
        run_alone(task, record, count)
    elif parallel := _openmp():
        run_with_openmp(parallel, threads, task, record, count)
    else:
        run_together(task, record, count)


@functools.cache
def _openmp() -> Any:
    parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if parallel is not None:
        parallel.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint
    return parallel
