"""A model's residuals and Jacobian, boiled down to one small triangle as the rows go by.

The triangle is the R of the QR factorisation of [J r]. It holds all that a step or an error bar
needs, so the Jacobian is never kept, and triangles of blocks merge as rows do.
"""

import math
from collections.abc import Sequence

import numpy as np

from thalweg.graph.programs import BlockProgram
from thalweg.native.kernels import Kernel, compiled
from thalweg.native.primitives import address_in, call, sqrt
from thalweg.native.structs import Address, Integers, Matrix, Vector, addresses_of, struct
from thalweg.native.vectors import add, dot, fill

_STRETCH = 256


@struct
class Rows:
    """A range of rows, and one thread's means of running the model on them."""

    program: Address
    columns: Integers  # addresses
    table: Integers  # the program's inputs, then its outputs
    work: Vector
    scratch: Matrix  # a row for each output
    start: int = 0
    stop: int = 0


def rows_for(program: BlockProgram, columns: Sequence[Vector], parameters: int) -> Rows:
    count = len(columns[0])
    return Rows(
        program=program.ready(count),
        columns=addresses_of(columns, count),
        table=np.empty(len(columns) + 2 * parameters + 3, np.int64),
        work=program.workspace(),
        scratch=np.empty((parameters + 3, min(count + 1, _STRETCH))),
        stop=count,
    )


@compiled
def absorb(triangle: Matrix, block: Matrix, count: int) -> None:
    """Take in `count` more rows, which are `block`'s columns, by Householder reflections."""
    for j in range(len(triangle)):
        v, top = block[j][:count], triangle[j, j]
        square = dot(v, v)
        if square == 0:
            continue
        triangle[j, j] = -math.copysign(sqrt(top * top + square), top)
        head = top - triangle[j, j]
        for k in range(j + 1, len(triangle)):
            share = (head * triangle[j, k] + dot(v, block[k][:count])) / (head * triangle[j, j])
            triangle[j, k] += share * head
            add(block[k][:count], share, v)


@compiled
def linearise(rows: Rows, θ: Vector, triangle: Matrix, spread: Matrix) -> None:
    """Fill the triangle. If `spread` has rows, fill it with that of a constant model too."""
    table, data, outputs = rows.table, len(rows.columns), len(rows.columns) + len(θ)
    for j in range(len(triangle)):
        fill(triangle[j], 0.0)
    for j in range(len(spread)):
        fill(spread[j], 0.0)
    for j in range(len(θ)):
        table[data + j] = address_in(θ) + 8 * j
    for k in range(len(rows.scratch)):
        table[outputs + k] = address_in(rows.scratch[k])
    for start in range(rows.start, rows.stop, rows.scratch.shape[1]):
        count = min(rows.scratch.shape[1], rows.stop - start)
        for k in range(data):
            table[k] = rows.columns[k] + 8 * start
        call(rows.program, 0, count, table, table[outputs:], rows.work)
        absorb(triangle, rows.scratch, count)
        absorb(spread, rows.scratch[len(θ) + 1 :], count)


@struct
class Slab:
    rows: Rows
    θ: Vector
    triangle: Matrix
    spread: Matrix


@Kernel
def linearise_slab(slab: Slab) -> None:
    linearise(slab.rows, slab.θ, slab.triangle, slab.spread)
