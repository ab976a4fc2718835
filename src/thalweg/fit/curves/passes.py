"""A model's pass over many rows, wherever they are."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thalweg.fit.blocks import Source, stacked
from thalweg.fit.curves.data import Readings
from thalweg.fit.curves.linearise import HALT, Elsewhere, Evaluation, evaluation, linearise
from thalweg.fit.curves.models.model import CurveModel
from thalweg.native.kernels import Kernel
from thalweg.native.pool import run_each
from thalweg.native.primitives import vector_at
from thalweg.native.structs import Matrix, Vector, callback, struct

_SLAB, _AT_ONCE = 1 << 17, 64  # rows; and slabs, between which Ctrl-C is heard
_HOOK = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_int64] * 3)


class Sums(NamedTuple):
    """As `linearise` gives them."""

    triangle: Matrix
    spread: Matrix
    deviance: float


class Hook:
    """Answers a kernel with `sums(θ, whether the spread is wanted)`."""

    def __init__(self, sums: Callable[[Vector, bool], Sums], count: int, rows: int) -> None:
        def answer(θ: int, *targets: int) -> float:
            try:
                *triangles, deviance = sums(vector_at(θ, count).copy(), targets[1] > 0)
                for target, triangle in zip(filter(None, targets), triangles, strict=False):
                    vector_at(target, np.size(triangle))[:] = np.ravel(triangle)
            except BaseException as error:
                errors.append(error)
                return HALT
            return deviance if deviance != HALT else np.nan

        self._errors = errors = list[BaseException]()
        self.elsewhere = Elsewhere(hook=callback(_HOOK(answer)), rows=rows)

    def reraise(self) -> None:
        if self._errors:
            raise self._errors.pop()


@dataclass
class Loss:
    """Half a model's deviance: for least squares, half the sum of its squared residuals."""

    source: Source
    model: CurveModel
    scale: float = 0.0

    @property
    def averaging(self) -> float:
        return self.model.family.averaging / self.source.rows

    def sums(self, θ: Vector, constant: bool = False) -> Sums:
        blocks = self.source.map(_of_block, self.model, θ, self.scale, constant)
        triangles, spreads, deviances = zip(*(p for block in blocks for p in block), strict=True)
        return Sums(merged(triangles), merged(spreads), sum(deviances))

    def at(self, θ: Vector) -> tuple[float, Vector]:
        triangle, _, deviance = self.sums(θ)
        with np.errstate(all="ignore"):
            left = triangle[:, -1]
            deviance = float(left @ left) if self.model.family.quadratic else deviance
            return deviance / 2, -left @ triangle[:, :-1]


def merged(parts: Sequence[Matrix]) -> Matrix:
    """Columns are scaled first, so that one which is huge or not finite spoils no other."""
    if len(parts) == 1 or not parts[0].size:
        return parts[0]
    rows = np.reshape(parts, (-1, parts[0].shape[1]))
    finite = np.isfinite(peak := np.abs(rows.T.copy()).max(axis=1))
    unit = np.where(finite & (peak > 0), peak, 1.0)
    return stacked(rows[:0], np.where(finite, rows, 0) / unit) * np.where(finite, unit, np.nan)


@struct
class Slab:
    rows: Evaluation
    θ: Vector
    triangle: Matrix
    spread: Matrix
    deviance: float = 0.0


@Kernel
def _linearise(slab: Slab) -> None:
    slab.deviance = linearise(slab.rows, slab.θ, slab.triangle, slab.spread, slab.rows.table[:0])


def _of_block(
    block: Readings, model: CurveModel, θ: Vector, scale: float, constant: bool
) -> list[Sums]:
    slabs, size = [], _SLAB if model.rowwise else len(block)
    for start in range(0, len(block), size):
        rows = evaluation(model, block.columns)
        rows.start, rows.stop, rows.scale[0] = start, min(start + size, len(block)), scale
        triangle, level = np.empty((len(θ) + 1,) * 2), np.empty((2 * constant, 2))
        slabs.append(Slab(rows=rows, θ=θ, triangle=triangle, spread=level))
    for first in range(0, len(slabs), _AT_ONCE):
        run_each(_linearise, slabs[first : first + _AT_ONCE])
    model.reraise()
    return [Sums(slab.triangle, slab.spread, slab.deviance) for slab in slabs]
