"""A model's residuals and Jacobian, boiled down to one small triangle as the rows go by.

The triangle is the R of the QR factorisation of [J r]. It holds all that a step or an error bar
needs, so the Jacobian is never kept, and triangles of blocks merge as rows do.
"""

import math
from collections.abc import Sequence

import numpy as np

from thalweg.fit.convergence import TINY
from thalweg.fit.curves.models.model import CurveModel
from thalweg.native.kernels import Halt, compiled
from thalweg.native.primitives import address_in, call, sqrt
from thalweg.native.structs import Address, Integers, Matrix, Vector, addresses_of, struct
from thalweg.native.vectors import add, assign, dot, fill, largest, total

HALT = -math.inf  # from a hook that has failed
_STRETCH = 256
_UNUSED = np.ones(1)
_TAME = 1e-40, 1e40  # squares of columns that can be multiplied by any other


@struct
class Evaluation:
    """A range of rows, and one thread's means of running the model on them."""

    program: Address
    columns: Integers  # addresses
    table: Integers  # the program's inputs, then its outputs
    work: Vector
    scratch: Matrix  # a row for each output
    scale: Vector  # one number, for a family that has a scale
    start: int = 0
    stop: int = 0


@struct
class Elsewhere:
    """Rows that Python goes through, in threads, from disk or on a cluster."""

    hook: Address  # `double hook(θ*, triangle*, spread*)`, which returns as `linearise` does
    rows: int = 0  # none, if those at hand are all


def evaluation(model: CurveModel, columns: Sequence[Vector]) -> Evaluation:
    count = len(columns[0])
    stretch = min(count + 1, _STRETCH) if model.rowwise else count + 1
    return Evaluation(
        program=model.program.ready(count),
        columns=addresses_of(columns, count),
        table=np.empty(len(columns) + len(model.parameters) + 1 + model.outputs, np.int64),
        work=model.program.workspace(),
        scratch=np.empty((model.outputs, stretch)),
        scale=_UNUSED if model.family.quadratic else np.ones(1),
        stop=count,
    )


@compiled
def absorb(triangle: Matrix, block: Matrix, count: int, skipped: Integers) -> None:
    """Take in `count` more rows, which are `block`'s columns, by Householder reflections."""
    for j in range(len(triangle)):
        if j < len(skipped) and skipped[j]:
            continue
        v, unit = block[j][:count], 1.0
        square, top = dot(v, v), triangle[j, j]
        if not _TAME[0] < square + top * top < _TAME[1]:
            unit = max(largest(v), abs(top), TINY)
            assign(v, 1 / unit, v)
            square, top = dot(v, v), top / unit
        if square == 0:
            continue
        norm = -math.copysign(sqrt(top * top + square), top)
        triangle[j, j], head = norm * unit, top - norm
        for k in range(j + 1, len(triangle)):
            if not (k < len(skipped) and skipped[k]):
                share = (head * triangle[j, k] + dot(v, block[k][:count])) / (head * norm)
                triangle[j, k] += share * head
                add(block[k][:count], share, v)


@compiled
def _run(rows: Evaluation, θ: Vector, start: int) -> int:
    """Fill the scratch from this row on, and return how many rows it holds."""
    table, data, outputs = rows.table, len(rows.columns), len(rows.columns) + len(θ) + 1
    for k in range(data):
        table[k] = rows.columns[k] + 8 * start
    for j in range(len(θ)):
        table[data + j] = address_in(θ) + 8 * j
    table[outputs - 1] = address_in(rows.scale)
    for k in range(len(rows.scratch)):
        table[outputs + k] = address_in(rows.scratch[k])
    count = min(rows.scratch.shape[1], rows.stop - start)
    if call(rows.program, 0, count, table, table[outputs:], rows.work):
        raise Halt
    return int(count)


@compiled
def is_least_squares(rows: Evaluation, θ: Vector) -> bool:
    return len(rows.scratch) == len(θ) + 3


@compiled
def linearise(
    rows: Evaluation, θ: Vector, triangle: Matrix, spread: Matrix, skipped: Integers
) -> float:
    """Fill the triangle. If `spread` has rows, fill it with that of a constant model too.

    Return the deviance, except for least squares, whose triangle has it.
    """
    deviance = 0.0
    for j in range(len(triangle)):
        fill(triangle[j], 0.0)
    for j in range(len(spread)):
        fill(spread[j], 0.0)
    for start in range(rows.start, rows.stop, rows.scratch.shape[1]):
        count = _run(rows, θ, start)
        absorb(triangle, rows.scratch, count, skipped)
        absorb(spread, rows.scratch[len(θ) + 1 :], count, skipped[:0])
        if not is_least_squares(rows, θ):
            deviance += 2 * total(rows.scratch[-1][:count])
    return deviance


@compiled
def linearise_elsewhere(rows: Elsewhere, θ: Vector, triangle: Matrix, spread: Matrix) -> float:
    wanted = address_in(spread) if len(spread) else 0
    deviance = call(rows.hook, address_in(θ), address_in(triangle), wanted)
    if deviance == HALT:
        raise Halt
    return deviance


@compiled
def residuals(rows: Evaluation, θ: Vector, level: float, out: Vector) -> None:
    """Weighted: the model's, or those of a constant `level` unless that is NaN."""
    own, weight, measured = rows.scratch[len(θ)], rows.scratch[len(θ) + 1], rows.scratch[len(θ) + 2]
    for start in range(rows.start, rows.stop, len(own)):
        for i in range(_run(rows, θ, start)):
            constant = measured[i] - level * weight[i]
            out[start - rows.start + i] = own[i] if math.isnan(level) else constant


@compiled
def slope_moments(rows: Evaluation, θ: Vector, which: Integers, out: Matrix) -> None:
    """For these parameters, the sums of their squared slopes times 1, the row and its square."""
    for k in range(len(which)):
        fill(out[k], 0.0)
    for start in range(rows.start, rows.stop, rows.scratch.shape[1]):
        count = _run(rows, θ, start)
        for k, j in enumerate(which):
            for i in range(count):
                square, row = rows.scratch[j, i] ** 2, start - rows.start + i
                out[k, 0] += square
                out[k, 1] += square * row
                out[k, 2] += square * row * row
