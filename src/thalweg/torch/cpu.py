"""CPU tensors by the array kernels, on PyTorch's own threads."""

import os
from collections.abc import Sequence
from typing import Any

import torch

from thalweg.native.kernels import Kernel
from thalweg.native.pool import run_alone, run_together, run_with_openmp
from thalweg.native.structs import Integers, IntegerTable, Matrix
from thalweg.optimizers.sweep import GRADIENT, SCALARS, Kind, Sweep
from thalweg.torch import internals

_IMPORTED_BY = os.getpid()


class OnCpu:
    def __init__(self, kinds: Sequence[Kind], scalars: Matrix) -> None:
        self._sweep = Sweep(kinds, _on_torch_threads)
        self._scalars = scalars  # the kernels read them where they lie
        self.rows: IntegerTable = self._sweep.rows
        self.rows[:, SCALARS] = [row.ctypes.data for row in scalars]
        self._gradients = self.rows[:, GRADIENT]
        self.step = self._sweep.step

    def aim(self, gradients: Integers) -> None:
        self._gradients[...] = gradients

    def surely_safe(self, rate: float) -> bool:
        return self._sweep.surely_safe(self._sweep.norm(), rate)


def _on_torch_threads(task: Kernel, record: Any, count: int) -> None:
    """PyTorch's threads are still spinning from the backward pass; ours would only fight them."""
    # After a fork, GNU's OpenMP waits for ever for the parent's threads.
    if (threads := torch.get_num_threads()) == 1 or os.getpid() != _IMPORTED_BY:
        run_alone(task, record, count)
    elif parallel := internals.openmp():
        run_with_openmp(parallel, threads, task, record, count)
    else:
        run_together(task, record, count)
