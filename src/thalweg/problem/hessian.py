"""Second derivatives in compiled code: exact from a tape, else by differences of the gradient."""

import math

from thalweg.graph.tape import WIDTH, linearise, sweep
from thalweg.native.kernels import compiled
from thalweg.native.primitives import address_in, sqrt, squared
from thalweg.native.structs import Integers, Matrix, Vector, struct
from thalweg.native.vectors import assign, dot, fill
from thalweg.problem.points import (
    Point,
    Problem,
    Request,
    ask,
    by_differences,
    evaluate,
    evaluate_along,
    is_held,
)

MOST_DENSE = 200  # variables, for which a matrix of second derivatives is kept
_LEAST_PIVOT = 1e-14  # of a unit diagonal: what is left below it is rounding
_SHIFT_GROWTH = 4.0


@struct
class Hessian:
    """The Hessian of the free variables, and Cholesky's factor of it after `factorise`.

    L·Lᵀ = (matrix + diag(damping)) / (scale·scaleᵀ) + shift·I, where `scale` makes the diagonal 1.
    """

    matrix: Matrix  # empty if there are many variables
    factor: Matrix
    free: Integers
    damping: Vector
    scale: Vector
    steps: Vector  # for differences of the gradient
    shift: float = 0.0


@compiled
def has_tape(problem: Problem) -> bool:
    return len(problem.tape.outputs) > 0


@compiled
def mark_free(problem: Problem, hessian: Hessian, point: Point) -> None:
    for j in range(len(point.x)):
        hessian.free[j] = not is_held(problem, point, j)


@compiled
def evaluate_hessian(problem: Problem, hessian: Hessian, point: Point, spare: Point) -> bool:
    """Fill in the matrix, and return whether it is finite."""
    matrix, free = hessian.matrix, hessian.free
    mark_free(problem, hessian, point)
    sign = -1.0 if problem.negated else 1.0
    if has_tape(problem):
        _from_tape(problem, matrix, point.x)
    elif by_differences(problem):
        ask(problem, address_in(point.x) + Request.HESSIAN.value)
    else:
        _from_gradients(problem, hessian, point, spare)
        sign = 1.0
    finite = True
    for i in range(len(matrix)):
        for j in range(i + 1):
            mean = sign * (matrix[i, j] + matrix[j, i]) / 2 if free[i] and free[j] else 0.0
            matrix[i, j] = matrix[j, i] = mean if math.isfinite(mean) else 0.0
            finite &= math.isfinite(mean)
    return finite


@compiled
def _from_tape(problem: Problem, matrix: Matrix, x: Vector) -> None:
    tape, count = problem.tape, len(x)
    linearise(tape, x)
    for first in range(0, count, WIDTH):
        for j in range(count):
            for lane in range(WIDTH):
                tape.tangents[j, lane] = j == first + lane
        sweep(tape)
        for lane in range(min(WIDTH, count - first)):
            for j in range(count):
                matrix[first + lane, j] = tape.tangents[tape.outputs[1 + j], lane]


@compiled
def _from_gradients(problem: Problem, hessian: Hessian, point: Point, spare: Point) -> None:
    x = point.x
    for i in range(len(x)):
        if hessian.free[i]:
            roomier_below = problem.bounded and x[i] - problem.lower[i] > problem.upper[i] - x[i]
            assign(spare.x, 1.0, x)
            spare.x[i] += -hessian.steps[i] if roomier_below else hessian.steps[i]
            evaluate(problem, spare)
            for j in range(len(x)):
                hessian.matrix[i, j] = (spare.g[j] - point.g[j]) / (spare.x[i] - x[i])


@compiled
def multiply(
    problem: Problem, hessian: Hessian, point: Point, spare: Point, v: Vector, product: Vector
) -> None:
    """H·v among the free variables, with no matrix. A tape must be linearised at the point."""
    tape, free = problem.tape, hessian.free
    if has_tape(problem):
        for j in range(len(v)):
            tape.tangents[j, 0] = -v[j] if problem.negated else v[j]
        sweep(tape)
        for j in range(len(v)):
            product[j] = tape.tangents[tape.outputs[1 + j], 0] if free[j] else 0.0
        return
    t = 1 / sqrt(dot(v, v) / dot(hessian.steps, hessian.steps))
    evaluate_along(problem, spare, point, t, v)
    for j in range(len(v)):
        product[j] = (spare.g[j] - point.g[j]) / t if free[j] else 0.0


@compiled
def factorise(hessian: Hessian, unit: Vector) -> None:
    """Shift until the matrix is positive definite (Nocedal and Wright, algorithm 3.3).

    A variable with no curvature of its own is scaled by the others' curvature over a `unit`.
    """
    matrix, scale, strongest = hessian.matrix, hessian.scale, 0.0
    for i in range(len(scale)):
        for j in range(i + 1):
            strongest = max(strongest, abs(matrix[i, j]) * unit[i] * unit[j])
    for i in range(len(scale)):
        square = abs(matrix[i, i]) + hessian.damping[i]
        if not square:
            square = (strongest if strongest else 1.0) / squared(unit[i])
        scale[i] = sqrt(square)
    hessian.shift = 0.0
    while not _cholesky(hessian) and hessian.shift < math.inf:
        growth = _SHIFT_GROWTH if 1e-5 < hessian.shift < 1e3 else _SHIFT_GROWTH**4
        hessian.shift = max(growth * hessian.shift, 10 * _LEAST_PIVOT)


@compiled
def _cholesky(hessian: Hessian) -> bool:
    matrix, factor, scale, free = hessian.matrix, hessian.factor, hessian.scale, hessian.free
    for i in range(len(scale)):
        row = factor[i]
        for j in range(i):
            entry = matrix[i, j] / scale[i] / scale[j] if free[i] and free[j] else 0.0
            row[j] = (entry - dot(row[:j], factor[j][:j])) / factor[j, j]
        entry = (matrix[i, i] + hessian.damping[i]) / scale[i] / scale[i] if free[i] else 1.0
        pivot = entry + hessian.shift - dot(row[:i], row[:i])
        if not pivot > _LEAST_PIVOT:
            return False
        row[i] = sqrt(pivot)
    return True


@compiled
def whiten(hessian: Hessian, g: Vector, z: Vector) -> None:
    """z = L⁻¹·g/scale: a gradient in the coordinates in which the Hessian is the identity."""
    factor = hessian.factor
    for i in range(len(g)):
        entry = g[i] / hessian.scale[i] if hessian.free[i] else 0.0
        z[i] = (entry - dot(factor[i][:i], z[:i])) / factor[i, i]


@compiled
def colour(hessian: Hessian, z: Vector) -> None:
    """In place, L⁻ᵀ·z/scale: a step in those coordinates, as a step of x."""
    factor = hessian.factor
    for i in range(len(z) - 1, -1, -1):
        z[i] = z[i] / factor[i, i] if hessian.free[i] else 0.0
        for j in range(i):
            z[j] -= factor[i, j] * z[i]
        z[i] /= hessian.scale[i]


@compiled
def newton_step(hessian: Hessian, g: Vector, step: Vector) -> float:
    """Put −H⁻¹·g in `step`, and return gᵀ·H⁻¹·g: twice the fall that it promises."""
    whiten(hessian, g, step)
    decrement = dot(step, step)
    assign(step, -1.0, step)
    colour(hessian, step)
    return decrement


@compiled
def invert(hessian: Hessian, inverse: Matrix) -> None:
    for i in range(len(inverse)):
        fill(inverse[i], 0.0)
        inverse[i, i] = -1.0
        newton_step(hessian, inverse[i], inverse[i])
