"""One pass over a block: loss, gradient and curvature together, each row read once from memory."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from thalweg.fit.families import Family, row_losses
from thalweg.fit.linear.products import (
    SLABS,
    SQUARED,
    TIMES,
    TRANSPOSED,
    Operand,
    gather,
    multiply,
    requests_for,
)
from thalweg.fit.linear.rows import WORTH_THREADS, Block
from thalweg.graph.programs import BlockProgram
from thalweg.native.kernels import Kernel, compiled, vectorised
from thalweg.native.pool import run_together
from thalweg.native.primitives import address_in, call, sqrt
from thalweg.native.structs import Address, Integers, IntegerTable, Matrix, Vector, aligned, struct
from thalweg.native.vectors import fill, total

Z, LOSS, SLOPE, CURVATURE = range(4)  # a slab's scratch rows
MOST_FUSED = 600  # columns, beyond which BLAS forms their products sooner
_ROW_CELLS, _COLUMN_CELLS = 2048, 65_536  # in a stretch: for the first-level cache, or the second
_NOTHING = np.empty((0, 1))


class Order(IntEnum):
    """How much of the Hessian a pass gives."""

    GRADIENT = 0
    DIAGONAL = 1
    MATRIX = 2


@dataclass(frozen=True)
class Terms:
    """All that a worker needs to know. Coefficients end with any constant term, at the centre.

    The indicators of one column of levels may be `absorbed`: their products with each other are
    zero, so the Hessian is kept for the rest, with one row for each of them.
    """

    family: Family
    centre: Vector
    intercept: bool
    column: int = -1  # of x, whose levels are absorbed
    first: int = 0  # their place among the coefficients,
    levels: int = 0  # and their number
    scale: float = 1.0  # of the residuals, for a family that has one
    guiding: bool = False  # curvatures are to be kept positive

    @property
    def absorbed(self) -> slice:
        return slice(self.first, self.first + self.levels)

    def rest(self, values: Any) -> Any:
        return values if self.column < 0 else np.delete(values, self.absorbed, axis=0)

    def apart(self, block: Block) -> tuple[Block, Vector]:
        """The block without the absorbed column, and that column."""
        if self.column < 0:
            return block, block.y[:0]
        return block.without(self.column), np.ascontiguousarray(block.x[:, self.column])

    def predictors(self, block: Block, β: Vector) -> Vector:
        z = block.times(self.centre, β[: len(self.centre)])
        return np.add(z, β[-1], out=z) if self.intercept else z

    def losses(self, block: Block, *, curved: bool) -> BlockProgram:
        weighted, offset = block.weights is not None, block.offset is not None
        return row_losses(self.family, weighted, offset, curved, self.guiding)

    def expansion(self, block: Block, z: Vector) -> Matrix:
        """Each row's weighted loss, slope and curvature. The offset is added to z here."""
        columns = (z if column is None else column for column in (block.weights, block.offset))
        inputs, results = [z, block.y, *columns, np.array([self.scale])], np.empty((3, len(z)))
        self.losses(block, curved=True)(0, len(z), inputs, list(results))
        return results

    def expansion_at(self, block: Block, β: Vector) -> Matrix:
        return self.expansion(block, self.predictors(block, β))


class Sums(NamedTuple):
    """Over rows, for the centred columns and then a column of ones."""

    value: float
    gradient: Vector
    totals: Any = 0.0  # DIAGONAL: each column's sum and its sum of squares, weighted by curvature
    squares: Any = 0.0
    gram: Any = 0.0  # MATRIX: the upper triangle for the rest, and the absorbed ones' rows
    cross: Any = 0.0


@struct
class Rows:
    """A block as kernels see it."""

    x: Operand
    losses: Address
    y: Vector
    weights: Vector  # these two are empty if there are none
    offset: Vector
    scale: Vector
    work: Matrix  # the losses' workspace, a row for each slab


@struct
class Pass:
    rows: Rows
    coefficients: Vector
    constant: float
    stretch: int
    order: Order
    scratch: Matrix  # four rows for each slab
    tables: IntegerTable  # for each slab: a product's request, and the addresses of its columns
    sums: Matrix  # three rows for each slab, each ending with its plain sum and then the loss
    rest: Operand  # these are for the whole Hessian, with as many rows for each slab
    levels: Vector
    columns: Matrix
    gram: Matrix
    cross: Matrix


def rows_of(block: Block, terms: Terms, *, curved: bool) -> Rows:
    losses = terms.losses(block, curved=curved)
    return Rows(
        x=block.operand(terms.centre),
        losses=losses.ready(len(block)),
        y=block.y,
        weights=block.y[:0] if block.weights is None else block.weights,
        offset=block.y[:0] if block.offset is None else block.offset,
        scale=np.array([terms.scale]),
        work=np.empty((SLABS, losses.work_size)),
    )


@compiled
def apply_losses(
    rows: Rows, slab: int, table: Integers, scratch: Matrix, given: tuple[int, int, int], count: int
) -> None:
    """Fill in the scratch rows from the first, which holds z. `given` has the other columns."""
    inputs, outputs = table[:5], table[5:]
    inputs[0], inputs[4] = address_in(scratch[Z]), address_in(rows.scale)
    inputs[1], inputs[2], inputs[3] = given
    for k in range(3):
        outputs[k] = address_in(scratch[LOSS + k])
    call(rows.losses, 0, count, inputs, outputs, rows.work[slab])


@Kernel
def _slab(job: Pass, slab: int) -> None:
    rows, table, slabs = job.rows, job.tables[slab], len(job.tables)
    scratch, sums, width = job.scratch[4 * slab :], job.sums[3 * slab :], len(job.coefficients)
    stop = len(rows.y) * (slab + 1) // slabs
    for start in range(len(rows.y) * slab // slabs, stop, job.stretch):
        count = min(job.stretch, stop - start)
        z, slope, curvature = scratch[Z][:count], scratch[SLOPE][:count], scratch[CURVATURE][:count]
        multiply(rows.x, table, TIMES, start, z, job.coefficients)
        for i in range(count):
            z[i] += job.constant
        y, weights, offset = rows.y[start:], rows.weights[start:], rows.offset[start:]
        given = address_in(y), address_in(weights), address_in(offset)
        apply_losses(rows, slab, table, scratch, given, count)
        multiply(rows.x, table, TRANSPOSED, start, slope, sums[0])
        sums[0, width] += total(slope)
        sums[0, width + 1] += total(scratch[LOSS][:count])
        if job.order == Order.DIAGONAL:
            multiply(rows.x, table, TRANSPOSED, start, curvature, sums[1])
            multiply(rows.x, table, TRANSPOSED + SQUARED, start, curvature, sums[2])
            sums[1, width] = sums[2, width] = sums[1, width] + total(curvature)
        elif job.order == Order.MATRIX:
            _add_curvature(job, slab, start, curvature)


@compiled
def _add_curvature(job: Pass, slab: int, start: int, curvature: Vector) -> None:
    slabs, count, used = len(job.tables), len(curvature), job.cross.shape[1]
    size, levels = len(job.columns) // slabs, len(job.cross) // slabs
    columns, cross = job.columns[slab * size :][:size], job.cross[slab * levels :]
    gather(job.rest, job.tables[slab], start, count, columns)
    fill(columns[used - 1], 1.0)
    if levels:
        for i in range(count):
            if 0 <= job.levels[start + i] < levels:
                row = cross[int(job.levels[start + i])]
                for j in range(used):
                    row[j] += curvature[i] * columns[j, i]
    if len(job.gram):
        _weigh(columns[:used], curvature)
        _add_products(job.gram[slab * size :], columns, count)


@vectorised
def _weigh(columns: Matrix, curvature: Vector) -> None:
    uneven = 0
    for i in range(len(curvature)):
        uneven += curvature[i] != 1
    if uneven:
        for i in range(len(curvature)):
            curvature[i] = sqrt(curvature[i])
        for column in columns:
            for i in range(len(curvature)):
                column[i] *= curvature[i]


@vectorised
def _add_products(gram: Matrix, columns: Matrix, count: int) -> None:
    """Twelve sums at a time, which with their factors fill AVX2's sixteen registers.

    The columns come in fours. Only the upper triangle is complete.
    """
    last = len(columns) - 1
    for j in range(0, len(columns), 3):
        a, b, c = columns[j], columns[min(j + 1, last)], columns[min(j + 2, last)]
        for k in range(j - j % 4, len(columns), 4):
            p, q, r, s = columns[k], columns[k + 1], columns[k + 2], columns[k + 3]
            ap = aq = ar = as_ = bp = bq = br = bs = cp = cq = cr = cs = 0.0
            for i in range(count):
                ap, bp, cp = _three(ap, bp, cp, p[i], a[i], b[i], c[i])
                aq, bq, cq = _three(aq, bq, cq, q[i], a[i], b[i], c[i])
                ar, br, cr = _three(ar, br, cr, r[i], a[i], b[i], c[i])
                as_, bs, cs = _three(as_, bs, cs, s[i], a[i], b[i], c[i])
            tile = (ap, aq, ar, as_, bp, bq, br, bs, cp, cq, cr, cs)
            for at in range(12):
                if j + at // 4 <= last:
                    gram[j + at // 4, k + at % 4] += tile[at]


@vectorised
def _three(
    a: float, b: float, c: float, x: float, p: float, q: float, r: float
) -> tuple[float, float, float]:
    return a + x * p, b + x * q, c + x * r


def slabs_for(block: Block, outputs: int) -> int:
    """As many as have far more to read than to write."""
    cells = block.cells
    return 1 if cells < WORTH_THREADS else max(2, min(SLABS, cells // (50 * outputs)))


def one_pass(block: Block, terms: Terms, β: Vector, order: Order) -> Sums:
    centre, width, sparse = terms.centre, len(terms.centre), block.sparse
    rows, slopes = rows_of(block, terms, curved=order > Order.GRADIENT), β[:width].copy()
    levels, used = terms.levels, width - terms.levels + 1
    slabs = slabs_for(block, width + 1 if order < Order.MATRIX else used * (used + levels))
    by_rows = not sparse and rows.x.matrix.owner.by_rows
    stretch = (_ROW_CELLS if by_rows else _COLUMN_CELLS) // max(block.x.shape[1], 1) // 8 * 8
    stretch = 256 if sparse or order == Order.MATRIX else max(stretch, 8 if by_rows else 256)
    stretch = min(stretch, 2048, len(block))
    job = Pass(
        rows=rows,
        coefficients=slopes,
        constant=float(β[-1] * terms.intercept - (centre @ slopes if sparse else 0)),
        stretch=stretch,
        order=order,
        scratch=np.empty((4 * slabs, stretch + 16)),
        tables=requests_for(slabs),
        sums=np.zeros((3 * slabs, width + 18)),  # the margins keep threads off each other's lines
        rest=rows.x,
        levels=rows.weights,
        columns=_NOTHING,
        gram=_NOTHING,
        cross=_NOTHING,
    )
    size = -(-used // 4) * 4
    if order == Order.MATRIX:
        if levels:
            rest, job.levels = terms.apart(block)
            job.rest = rest.operand(terms.rest(centre))
        job.columns = aligned((slabs * size, stretch // 8 * 8 + 8))
        job.cross = np.zeros((slabs * levels, used))
        job.gram = np.zeros((slabs * size * (used <= MOST_FUSED), size))
    run_together(_slab, job, slabs)
    sums = _added(job.sums, slabs)
    gradient, totals, squares = sums[:, : width + 1]
    if sparse:  # whose products are not centred
        squares[:width] += centre * (centre * totals[width] - 2 * totals[:width])
        sums[:2, :width] -= sums[:2, width, None] * centre
    if order < Order.MATRIX:
        return Sums(sums[0, width + 1], gradient, totals, squares)
    gram = _added(job.gram, slabs)[:used, :used] if used <= MOST_FUSED else 0.0
    return Sums(sums[0, width + 1], gradient, gram=gram, cross=_added(job.cross, slabs))


def _added(parts: Matrix, slabs: int) -> Matrix:
    shape = slabs, len(parts) // slabs, parts.shape[1]
    return parts if slabs == 1 else parts.reshape(shape).sum(axis=0)
