"""Has Numba compile a kernel, once it has shown that it works as `lowering` expects."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from thalweg.collector import in_bulk
from thalweg.native import kernels, primitives
from thalweg.native.door import Outcome
from thalweg.native.kernels import Halt, compiled
from thalweg.native.machine import assemble
from thalweg.native.structs import Matrix, address_of, struct


@in_bulk()
def object_code(function: Callable[..., None], kind: type) -> bytes:
    with _jit_enabled():
        _self_test()
        return _translated(function, kind)


def _translated(function: Callable[..., None], kind: type) -> bytes:
    from thalweg.native import lowering

    while kernels.unregistered:
        lowering.register(kernels.unregistered.pop())
    return assemble(lowering.translate(function, kind))


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """`NUMBA_DISABLE_JIT` is for the user's own functions."""
    from numba import config

    disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
    try:
        yield
    finally:
        config.DISABLE_JIT = disabled


@struct
class _Sample:
    flag: bool
    table: Matrix
    total: float


@compiled
def _accumulate(sample: _Sample, index: int) -> None:
    sample.total = primitives.fused(sample.table[index, 2], 10.0, sample.total)
    if sample.flag and index:
        raise Halt


def _exercise(sample: _Sample, index: int) -> None:
    _accumulate(sample, index)
    sample.table[index, 0] = sample.total


@functools.cache
def _self_test() -> None:
    """Fields, arrays, a primitive, a call and an exception, by the parts of Numba that we use."""
    import numba

    sample = _Sample(flag=True, table=np.arange(9.0).reshape(3, 3), total=0.5)
    problem: Any = None
    try:
        loaded = kernels.linked(_translated(_exercise, _Sample))
        outcome = loaded.door(address_of(sample).value, 0, 3)
        if (outcome, sample.total, *sample.table[:, 0]) == (Outcome.RAISED, 70.5, 20.5, 3, 6):
            return
    except Exception as error:
        problem = error
    raise RuntimeError(
        f"thalweg cannot compile with Numba {numba.__version__}. Install thalweg again, so that pip"
        " chooses a version that it knows; THALWEG_PLAIN_PYTHON=1 runs without Numba, slowly"
    ) from problem
