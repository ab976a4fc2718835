"""One pass over a block: loss and gradient together, each stretch of rows read once from memory."""

from dataclasses import dataclass

import numpy as np

from thalweg.fitting.blocks import Block
from thalweg.fitting.families import row_losses
from thalweg.fitting.products import (
    SQUARED,
    TIMES,
    TRANSPOSED,
    dense_product,
    multiply,
    sparse_product,
)
from thalweg.native.kernels import Kernel, compiled, vectorised
from thalweg.native.pool import run_alone, run_together
from thalweg.native.primitives import address_in, call
from thalweg.native.structs import (
    Address,
    Integers,
    IntegerTable,
    Matrix,
    Vector,
    address_of,
    addresses_of,
    data_of,
    struct,
)

Z, LOSS, SLOPE, CURVATURE = range(4)  # a slab's scratch rows
_SLABS = 16  # fixed, so that sums are the same on any number of threads
_ROW_CELLS, _COLUMN_CELLS = 2048, 65_536  # in a stretch: for the first-level cache, or the second
_WORTH_THREADS = 100_000  # cells


@dataclass(frozen=True)
class Model:
    """All that a worker needs to know. Coefficients end with the constant term, at the centre."""

    family: str
    centre: Vector


@struct
class Rows:
    """A block as kernels see it."""

    product: Address
    matrix: Address
    losses: Address
    y: Vector
    weights: Vector  # empty if there are none
    work: Matrix  # the losses' workspace, a row for each thread's slab


@struct
class Pass:
    rows: Rows
    coefficients: Vector
    constant: float
    stretch: int
    curved: bool
    uncentred: bool
    scratch: Matrix  # four rows for each slab
    tables: IntegerTable  # for each slab: a product's request, and the addresses of its columns
    sums: Matrix  # three rows for each slab, each ending with its plain sum and then the loss


def rows_of(block: Block, model: Model, *, curved: bool) -> Rows:
    product, matrix = block.native(model.centre)
    losses = row_losses(model.family, weighted=block.weights is not None, curved=curved)
    return Rows(
        product=product,
        matrix=address_of(matrix),
        losses=losses.ready(len(block.y)),
        y=block.y,
        weights=block.y[:0] if block.weights is None else block.weights,
        work=np.empty((_SLABS, losses.work_size)),
    )


@compiled
def apply_losses(
    rows: Rows, slab: int, table: Integers, scratch: Matrix, y: Vector, weights: Vector, count: int
) -> None:
    """Fill in the scratch rows from the first, which holds z."""
    table[5], table[6], table[7] = address_in(scratch[Z]), address_in(y), address_in(weights)
    for k in range(3):
        table[8 + k] = address_in(scratch[LOSS + k])
    call(rows.losses, 0, count, table[5:], table[8:], rows.work[slab])


@Kernel
def _slab(job: Pass, slab: int) -> None:
    rows, table, slabs = job.rows, job.tables[slab], len(job.tables)
    scratch, sums, width = job.scratch[4 * slab :], job.sums[3 * slab :], len(job.coefficients)
    stop = len(rows.y) * (slab + 1) // slabs
    for start in range(len(rows.y) * slab // slabs, stop, job.stretch):
        count = min(job.stretch, stop - start)
        z, slope, curvature = scratch[Z][:count], scratch[SLOPE][:count], scratch[CURVATURE][:count]
        multiply(rows.product, rows.matrix, table, TIMES, start, z, job.coefficients)
        shift(z, job.constant)
        apply_losses(rows, slab, table, scratch, rows.y[start:], rows.weights[start:], count)
        multiply(rows.product, rows.matrix, table, TRANSPOSED, start, slope, sums[0])
        sums[0, width] += total(slope)
        sums[0, width + 1] += total(scratch[LOSS][:count])
        if job.curved and job.uncentred:
            multiply(rows.product, rows.matrix, table, TRANSPOSED, start, curvature, sums[1])
        if job.curved:
            multiply(rows.product, rows.matrix, table, SQUARED, start, curvature, sums[2])
            sums[1, width] += total(curvature)


@vectorised
def shift(values: Vector, amount: float) -> None:
    for i in range(len(values)):
        values[i] += amount


@vectorised
def total(values: Vector) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


def one_pass(block: Block, model: Model, coefficients: Vector, curved: bool = False) -> Matrix:
    """The gradient and then the loss; if `curved`, the third row is the Hessian's diagonal.

    Columns are centred, and followed by one of ones.
    """
    rows = rows_of(block, model, curved=curved)
    centre, width = model.centre, len(model.centre)
    cells = block.x.nnz if block.sparse else block.x.size
    slabs = 1 if cells < _WORTH_THREADS else max(2, min(_SLABS, cells // (50 * width)))
    by_columns = not block.sparse and not rows.matrix.owner.by_rows
    stretch = (
        256 if block.sparse else (_COLUMN_CELLS if by_columns else _ROW_CELLS) // max(width, 1)
    )
    stretch = min(max(stretch // 8 * 8, 256 if by_columns else 8), 2048, len(block.y) + 1)
    job = Pass(
        rows=rows,
        coefficients=(slopes := coefficients[:-1].copy()),
        constant=coefficients[-1] - (centre @ slopes if block.sparse else 0),
        stretch=stretch,
        curved=curved,
        uncentred=block.sparse,
        scratch=np.empty((4 * slabs, stretch + 16)),
        tables=np.empty((slabs, 32), np.int64),
        sums=np.zeros((3 * slabs, width + 18)),  # the margins keep threads off each other's lines
    )
    (run_together if slabs > 1 else run_alone)(_slab, job, slabs)
    sums: Matrix = job.sums.reshape(slabs, 3, -1)[:, : 3 if curved else 1, : width + 2].sum(axis=0)
    if curved:
        sums[2, width] = sums[1, width]
    if block.sparse:
        if curved:
            sums[2, :width] += centre * (centre * sums[1, width] - 2 * sums[1, :width])
        sums[:2, :width] -= sums[:2, width, None] * centre
    return sums


def curvatures(block: Block, model: Model, coefficients: Vector) -> Vector | None:
    """The second derivative of each row's loss, or None if all are 1."""
    if model.family == "linear":
        return block.weights
    z, results = predictors(block, model.centre, coefficients), np.empty((3, len(block.y)))
    program = row_losses(model.family, weighted=block.weights is not None, curved=True)
    program(0, len(z), [z, block.y, z if block.weights is None else block.weights], list(results))
    return np.asarray(results[2])


def predictors(block: Block, centre: Vector, coefficients: Vector) -> Vector:
    """Each row's z."""
    z, slopes = np.empty(len(block.y)), coefficients[:-1].copy()
    _product(block, centre, TIMES, z, slopes)
    z += coefficients[-1] - (centre @ slopes if block.sparse else 0)
    return z


def column_sums(block: Block) -> Vector:
    """The weighted sum of each column, and then of the weights."""
    weights = np.ones(len(block.y)) if block.weights is None else block.weights
    sums = np.zeros(block.x.shape[1] + 1)
    _product(block, sums[:-1].copy(), TRANSPOSED, weights, sums)
    sums[-1] = weights.sum()
    return sums


def _product(block: Block, centre: Vector, kind: int, rows: Vector, columns: Vector) -> None:
    request = np.array([kind, 0, len(rows), *addresses_of([rows, columns], 0).tolist()])
    (sparse_product if block.sparse else dense_product)(block.native(centre)[1], data_of(request))
