"""Which way to search next: steepest descent, conjugate gradient, L-BFGS or BFGS."""

import math
from enum import IntEnum

from thalweg.native.kernels import compiled, reduction
from thalweg.native.primitives import sqrt
from thalweg.native.structs import Matrix, Vector, struct
from thalweg.native.vectors import add, add_then_dot, assign, dot, fill

FEW = 20  # variables, for which the most thorough way also costs little
_DEPENDENT = 1e-6  # of a step: a smaller part outside the others' span is rounding
_LEAST_KEPT = 0.1  # of a variable's curvature, so that one step cannot wipe it out
_MOST_GROWTH = 100.0  # of the whole inverse in one step: BFGS is slow to mend too small an estimate


class Direction(IntEnum):
    STEEPEST = 0
    CG = 1
    LBFGS = 2
    BFGS = 3
    SHOR = 4  # which needs no line search, and learns in its own way


@struct
class Curvature:
    """What has been learnt of the curvature from steps `s` and changes of gradient `y`."""

    diagonal: Vector  # the first guess at the inverse Hessian
    s: Matrix  # the latest pairs, in a ring
    y: Matrix
    sy: Vector
    weights: Vector
    gram: Matrix  # scratch, with a row for each pair
    inverse: Matrix  # BFGS's estimate of the inverse Hessian; empty if there are many variables
    scratch: Vector
    direction: Direction = Direction.STEEPEST
    pairs: int = 0
    settled: bool = False  # the diagonal keeps its shape, which random steps would only blur


@compiled
def reset(curvature: Curvature, g: Vector, unit: Vector, length: float) -> None:
    """Forget everything. The next step is steepest descent in these units, of this length."""
    steepest = 0.0
    for j in range(len(g)):
        steepest = max(steepest, abs(g[j] * unit[j]))
    for j in range(len(g)):
        curvature.diagonal[j] = min(length * unit[j] / steepest * unit[j], 1e300)
    curvature.pairs, curvature.settled = 0, False


@compiled
def inverse_diagonal(curvature: Curvature, j: int) -> float:
    """An entry of the inverse Hessian, as far as that has been learnt; or zero."""
    if not curvature.pairs:
        return 0.0
    entry = (
        curvature.inverse[j, j] if curvature.direction == Direction.BFGS else curvature.diagonal[j]
    )
    return entry if 0 < entry < math.inf else 0.0


@compiled
def point_downhill(curvature: Curvature, g: Vector, way: Vector) -> None:
    if curvature.pairs and curvature.direction == Direction.BFGS:
        for i in range(len(g)):
            way[i] = -dot(curvature.inverse[i], g)
        return
    assign(way, -1.0, g)
    s, y, α, ring = curvature.s, curvature.y, curvature.weights, len(curvature.sy)
    used = min(curvature.pairs, ring) if curvature.direction == Direction.LBFGS else 0
    # Nocedal's two loops (1980). Each pass over `way` also takes the product that the next needs.
    product = dot(s[(curvature.pairs - 1) % ring], way) if used else 0.0
    for age in range(used):
        k = (curvature.pairs - 1 - age) % ring
        α[k] = product / curvature.sy[k]
        product = add_then_dot(way, -α[k], y[k], s[k - 1] if age + 1 < used else way)
    _multiply(way, curvature.diagonal)
    product = dot(y[(curvature.pairs - used) % ring], way) if used else 0.0
    for age in range(used - 1, -1, -1):
        k = (curvature.pairs - 1 - age) % ring
        product = add_then_dot(
            way, α[k] - product / curvature.sy[k], s[k], y[(k + 1) % ring] if age else way
        )
    if curvature.pairs and curvature.direction == Direction.CG:
        # Hestenes and Stiefel's β, never negative.
        k = (curvature.pairs - 1) % ring
        add(way, max(0.0, -dot(curvature.y[k], way) / curvature.sy[k]), curvature.s[k])


@compiled
def is_confined(curvature: Curvature) -> bool:
    """Whether the latest steps depend on each other, by Cholesky's factor of their products."""
    s, factor, ring = curvature.s, curvature.gram, len(curvature.sy)
    for i in range(min(curvature.pairs, ring)):
        step, row = s[(curvature.pairs - 1 - i) % ring], factor[i]
        for j in range(i):
            product = dot(step, s[(curvature.pairs - 1 - j) % ring])
            row[j] = (product - dot(row[:j], factor[j][:j])) / factor[j, j]
        square = dot(step, step)
        row[i] = sqrt(square - dot(row[:i], row[:i]))
        if not row[i] > _DEPENDENT * sqrt(square):
            return True
    return False


@compiled
def learn(curvature: Curvature, s: Vector, y: Vector) -> None:
    """Take in a step, unless it found no upward curvature."""
    sy, diagonal = dot(s, y), curvature.diagonal
    ratio = sy / _weighted(y, diagonal)
    if not 0 < ratio < math.inf:
        return
    k = curvature.pairs % len(curvature.sy)
    assign(curvature.s[k], 1.0, s)
    assign(curvature.y[k], 1.0, y)
    curvature.sy[k] = sy
    if curvature.direction == Direction.LBFGS and not curvature.settled:
        _learn_diagonal(diagonal, s, y, sy, ratio)
    else:
        assign(diagonal, ratio, diagonal)
    if curvature.direction == Direction.BFGS:
        _learn_inverse(curvature, s, y, sy)
    curvature.pairs += 1


@reduction
def _learn_diagonal(diagonal: Vector, s: Vector, y: Vector, sy: float, ratio: float) -> None:
    """The diagonal of a BFGS update (Gilbert and Lemaréchal, 1989), which finds the units."""
    sbs = 0.0
    for j in range(len(s)):
        sbs += s[j] / (ratio * diagonal[j]) * s[j]
    for j in range(len(s)):
        d = ratio * diagonal[j]
        kept = max(1 - s[j] / d * s[j] / sbs, 0.0) + y[j] * d * y[j] / sy
        diagonal[j] = d / max(kept, _LEAST_KEPT)


@compiled
def _learn_inverse(curvature: Curvature, s: Vector, y: Vector, sy: float) -> None:
    h, hy = curvature.inverse, curvature.scratch
    for i in range(len(s)):
        if not curvature.pairs:
            fill(h[i], 0.0)
            h[i, i] = curvature.diagonal[i]
        hy[i] = dot(h[i], y)
    yhy = dot(y, hy)
    growth = min(max(sy / yhy, 1.0), _MOST_GROWTH)
    for i in range(len(s)):
        row, along = h[i], ((1 + growth * yhy / sy) * s[i] - growth * hy[i]) / sy
        across = growth * s[i] / sy
        for j in range(len(s)):
            row[j] = growth * row[j] + along * s[j] - across * hy[j]


@compiled
def _multiply(target: Vector, factors: Vector) -> None:
    for j in range(len(target)):
        target[j] *= factors[j]


@reduction
def _weighted(y: Vector, weights: Vector) -> float:
    total = 0.0
    for j in range(len(y)):
        total += y[j] * weights[j] * y[j]
    return total
