"""Which way to search next: steepest descent, conjugate gradient, L-BFGS or BFGS."""

import math

from thalweg.native.kernels import compiled, vectorised
from thalweg.native.structs import Matrix, Vector, struct
from thalweg.native.vectors import add, add_then_dot, assign, dot, fill

STEEPEST, CG, LBFGS, BFGS = range(4)
FEW = 20  # variables, for which the most thorough way also costs little
MOST_DENSE = 500  # variables for which BFGS is worth its matrix when L-BFGS struggles


@struct
class Compass:
    """What has been learnt of the curvature from steps `s` and changes of gradient `y`."""

    diagonal: Vector  # the first guess at the inverse Hessian
    s: Matrix  # the latest pairs, in a ring
    y: Matrix
    sy: Vector
    weights: Vector
    inverse: Matrix  # BFGS's estimate of the inverse Hessian; empty if there are many variables
    scratch: Vector
    kind: int = 0
    pairs: int = 0
    settled: bool = False  # the diagonal keeps its shape, which random steps would only blur


@compiled
def reset(compass: Compass, g: Vector, unit: Vector, length: float) -> None:
    """Forget everything. The next step is steepest descent in these units, of this length."""
    steepest = 0.0
    for j in range(len(g)):
        steepest = max(steepest, abs(g[j] * unit[j]))
    for j in range(len(g)):
        compass.diagonal[j] = min(length * unit[j] / steepest * unit[j], 1e300)
    compass.pairs, compass.settled = 0, False


@compiled
def point_downhill(compass: Compass, g: Vector, way: Vector) -> None:
    if compass.pairs and compass.kind == BFGS:
        for i in range(len(g)):
            way[i] = -dot(compass.inverse[i], g)
        return
    assign(way, -1.0, g)
    s, y, α, ring = compass.s, compass.y, compass.weights, len(compass.sy)
    used = min(compass.pairs, ring) if compass.kind == LBFGS else 0
    # Nocedal's two loops (1980). Each pass over `way` also takes the product that the next needs.
    product = dot(s[(compass.pairs - 1) % ring], way) if used else 0.0
    for age in range(used):
        k = (compass.pairs - 1 - age) % ring
        α[k] = product / compass.sy[k]
        product = add_then_dot(way, -α[k], y[k], s[k - 1] if age + 1 < used else way)
    _multiply(way, compass.diagonal)
    product = dot(y[(compass.pairs - used) % ring], way) if used else 0.0
    for age in range(used - 1, -1, -1):
        k = (compass.pairs - 1 - age) % ring
        product = add_then_dot(
            way, α[k] - product / compass.sy[k], s[k], y[(k + 1) % ring] if age else way
        )
    if compass.pairs and compass.kind == CG:  # Hestenes and Stiefel's β, never negative
        k = (compass.pairs - 1) % ring
        add(way, max(0.0, -dot(compass.y[k], way) / compass.sy[k]), compass.s[k])


@compiled
def learn(compass: Compass, s: Vector, y: Vector) -> None:
    """Take in a step, unless it found no upward curvature."""
    sy, diagonal = dot(s, y), compass.diagonal
    ratio = sy / _weighted(y, diagonal)
    if not 0 < ratio < math.inf:
        return
    k = compass.pairs % len(compass.sy)
    assign(compass.s[k], 1.0, s)
    assign(compass.y[k], 1.0, y)
    compass.sy[k] = sy
    if compass.kind == LBFGS and not compass.settled:
        _learn_diagonal(diagonal, s, y, sy, ratio)
    else:
        assign(diagonal, ratio, diagonal)
    if compass.kind == BFGS:
        _learn_inverse(compass, s, y, sy)
    compass.pairs += 1


@vectorised
def _learn_diagonal(diagonal: Vector, s: Vector, y: Vector, sy: float, ratio: float) -> None:
    """The diagonal of a BFGS update (Gilbert and Lemaréchal, 1989), which finds the units."""
    sbs = 0.0
    for j in range(len(s)):
        sbs += s[j] / (ratio * diagonal[j]) * s[j]
    for j in range(len(s)):
        d = ratio * diagonal[j]
        kept = max(1 - s[j] / d * s[j] / sbs, 0.0) + y[j] * d * y[j] / sy
        diagonal[j] = d / max(kept, 0.1)


@compiled
def _learn_inverse(compass: Compass, s: Vector, y: Vector, sy: float) -> None:
    h, hy = compass.inverse, compass.scratch
    for i in range(len(s)):
        if not compass.pairs:
            fill(h[i], 0.0)
            h[i, i] = compass.diagonal[i]
        hy[i] = dot(h[i], y)
    yhy = dot(y, hy)
    growth = min(max(sy / yhy, 1.0), 100.0)  # BFGS is slow to mend too small an estimate
    for i in range(len(s)):
        row, along = h[i], ((1 + growth * yhy / sy) * s[i] - growth * hy[i]) / sy
        across = growth * s[i] / sy
        for j in range(len(s)):
            row[j] = growth * row[j] + along * s[j] - across * hy[j]


@vectorised
def _multiply(target: Vector, factors: Vector) -> None:
    for j in range(len(target)):
        target[j] *= factors[j]


@vectorised
def _weighted(y: Vector, weights: Vector) -> float:
    total = 0.0
    for j in range(len(y)):
        total += y[j] * weights[j] * y[j]
    return total
