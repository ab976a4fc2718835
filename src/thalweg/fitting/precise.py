"""The least-squares gradient in twice the usual precision.

With it, refinement reaches the exact solution of ill-conditioned problems, of which plain
arithmetic may keep under six digits. Each number here is the unevaluated sum of two floats.
"""

import numpy as np

from thalweg.fitting.blocks import Block
from thalweg.native.kernels import Kernel, compiled
from thalweg.native.primitives import fused
from thalweg.native.structs import Matrix, Vector, struct


@struct
class Precise:
    x: Matrix
    y: Vector
    weights: Vector  # empty if there are none
    centre: Vector
    coefficients: Vector  # in the data's own units, the intercept last
    sums: Matrix  # high and low parts of the gradient by centred columns, and then of the loss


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
def _accumulate(job: Precise) -> None:
    high, low, β, width = job.sums[0], job.sums[1], job.coefficients, len(job.centre)
    for i in range(len(job.y)):
        row = job.x[i]
        r, r_low = _two_sum(β[width], -job.y[i])
        for j in range(width):
            r, r_low = _add_product(r, r_low, row[j], β[j])
        r, r_low = _two_sum(r, r_low)
        weight = job.weights[i] if len(job.weights) else 1.0
        high[width + 1] += weight * r * r / 2
        r, r_low = _add_product(0.0, weight * r_low, weight, r)
        for j in range(width):
            x, x_low = _two_sum(row[j], -job.centre[j])
            high[j], low[j] = _add_product(high[j], low[j] + x * r_low + x_low * r, x, r)
        high[width], low[width] = _add_product(high[width], low[width] + r_low, 1.0, r)


def precise_pass(block: Block, centre: Vector, coefficients: Vector) -> Matrix:
    sums = np.zeros((2, len(centre) + 2))
    for rows, x in block.dense_parts():
        weights = block.y[:0] if block.weights is None else block.weights[rows]
        x = np.ascontiguousarray(x)
        _accumulate(
            Precise(
                x=x,
                y=block.y[rows],
                weights=weights,
                centre=centre,
                coefficients=coefficients,
                sums=sums,
            )
        )
    return sums
