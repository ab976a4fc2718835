"""The least-squares gradient in twice the usual precision.

With it, refinement reaches the exact solution of ill-conditioned problems, of which plain
arithmetic may keep under six digits. Each number here is the unevaluated sum of two floats.
"""

import numpy as np

from thalweg.fit.linear.passes import Terms, slabs_for
from thalweg.fit.linear.products import Operand, gather, requests_for
from thalweg.fit.linear.rows import Block
from thalweg.native.kernels import Kernel, compiled
from thalweg.native.pool import run_together
from thalweg.native.primitives import fused
from thalweg.native.structs import IntegerTable, Matrix, Vector, struct
from thalweg.native.vectors import fill

_LANES = 64  # rows at a time, each with sums of its own so that they can share SIMD instructions


@struct
class Precise:
    x: Operand  # as it is, and without the absorbed levels
    levels: Vector
    y: Vector
    weights: Vector  # empty if there are none
    centre: Vector  # with a zero for the column of ones
    coefficients: Vector  # in the data's own units
    absorbed: Vector  # theirs
    requests: IntegerTable
    scratch: Matrix  # for each slab: its columns, then high and low for their sums and the residual
    sums: Matrix  # high and low for each slab: the gradient, the absorbed levels', and the loss


@compiled
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """a + b, and exactly what its rounding lost (Knuth)."""
    rounded = a + b
    from_b = rounded - a
    return rounded, (a - (rounded - from_b)) + (b - from_b)


@compiled
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    product = a * b
    high, lost = _two_sum(high, product)
    return high, low + lost + fused(a, b, -product)


@Kernel
def _accumulate(job: Precise, slab: int) -> None:
    width, slabs, levels = len(job.centre), len(job.requests), len(job.absorbed)
    scratch = job.scratch[(3 * width + 2) * slab :]
    high, low = job.sums[2 * slab], job.sums[2 * slab + 1]
    r, r_low, stop = scratch[3 * width], scratch[3 * width + 1], len(job.y) * (slab + 1) // slabs
    fill(scratch[width - 1], 1.0)
    for start in range(len(job.y) * slab // slabs, stop, len(r)):
        count, loss = min(len(r), stop - start), 0.0
        gather(job.x, job.requests[slab], start, count, scratch)
        y, weights, level = job.y[start:], job.weights[start:], job.levels[start:]
        for i in range(count):
            own = job.absorbed[int(level[i])] if levels and level[i] >= 0 else 0.0
            r[i], r_low[i] = _two_sum(own, -y[i])
        for j in range(width):
            column, β = scratch[j], job.coefficients[j]
            for i in range(count):
                r[i], r_low[i] = _add_product(r[i], r_low[i], column[i], β)
        for i in range(count):
            whole, lost = _two_sum(r[i], r_low[i])
            weight = weights[i] if len(weights) else 1.0
            loss += weight * whole * whole / 2
            r[i], r_low[i] = _add_product(0.0, weight * lost, weight, whole)
        high[width + levels] += loss
        if levels:
            for i in range(count):
                if level[i] >= 0:
                    at = width + int(level[i])
                    high[at], low[at] = _add_product(high[at], low[at] + r_low[i], 1.0, r[i])
        for j in range(width):
            column, m = scratch[j], job.centre[j]
            big, small = scratch[width + j], scratch[2 * width + j]
            for i in range(count):
                x, x_low = _two_sum(column[i], -m)
                lesser = small[i] + x * r_low[i] + x_low * r[i]
                big[i], small[i] = _add_product(big[i], lesser, x, r[i])
    for j in range(width):
        for i in range(len(r)):
            lesser = low[j] + scratch[2 * width + j, i]
            high[j], low[j] = _add_product(high[j], lesser, 1.0, scratch[width + j, i])


def precise_pass(block: Block, terms: Terms, raw: Vector) -> Matrix:
    """Rows that add up to the gradient by the centred columns and by a constant, and the loss."""
    (rest, levels), slopes = terms.apart(block), terms.rest(raw[: len(terms.centre)])
    width, absorbed = len(slopes) + 1, raw[terms.absorbed]
    centre, coefficients = np.zeros((2, width))
    centre[:-1], coefficients[:-1] = terms.rest(terms.centre), slopes
    coefficients[-1] = raw[-1] * terms.intercept
    slabs = slabs_for(block, 4 * width + len(absorbed))
    job = Precise(
        x=rest.operand(np.zeros(width - 1)),
        levels=levels,
        y=block.y if block.offset is None else block.y - block.offset,
        weights=block.y[:0] if block.weights is None else block.weights,
        centre=centre,
        coefficients=coefficients,
        absorbed=absorbed,
        requests=requests_for(slabs),
        scratch=np.zeros(((3 * width + 2) * slabs, min(_LANES, len(block)))),
        sums=np.zeros((2 * slabs, width + len(absorbed) + 1)),
    )
    run_together(_accumulate, job, slabs)
    if not len(absorbed):
        return job.sums
    before, after, own, loss = np.split(job.sums, [terms.first, width, -1], axis=1)
    return np.hstack([before, own, after, loss])
