"""The inverse Hessian at a point, as accurately as the objective allows."""

import dataclasses

import numpy as np

from thalweg.errors import InputError
from thalweg.native.structs import Matrix, Vector
from thalweg.problem.differences import Differences
from thalweg.problem.evaluator import Evaluator
from thalweg.problem.sizes import whole_box
from thalweg.problem.task import Task
from thalweg.problem.traced import with_trace

MOST_VARIABLES = 5_000
_WIDER = 10.0  # a second derivative is best taken over longer steps than a first
_SINGULAR = 1e-13  # the least eigenvalue that a unit diagonal can vouch for
_MOVED = 1e-8  # of a variable's variance: a smaller part along level directions is rounding


def inverse_hessian(task: Task, x: Vector, noise: float, multipliers: Vector) -> Matrix:
    """NaN for the variables that some level direction moves, since nothing bounds their error."""
    if len(x) > MOST_VARIABLES:
        raise InputError(f"hess_inv is a dense matrix, for at most {MOST_VARIABLES:,} variables")
    exact = bool(task.objective.formula)
    with np.errstate(all="ignore"):
        if task.constraints:
            from thalweg.problem.constrained.tangents import lagrangian, tangents

            own, bends, active = lagrangian(task, x, multipliers, lambda: _hessian(task, x, noise))
            matrix, exact = own + bends, exact and not bends.any()  # multipliers are not exact
        else:
            matrix = _hessian(task, x, noise)
    if not np.isfinite(matrix).all():
        return np.full((len(x), len(x)), np.nan)
    if task.constraints:
        units, basis = tangents(np.abs(own) + np.abs(bends), *active)
        values, vectors = np.linalg.eigh(basis.T @ (matrix * units * units[:, None]) @ basis)
        vectors = basis @ vectors
    else:
        units = np.where(diagonal := np.abs(matrix.diagonal()), diagonal, 1.0) ** -0.5
        values, vectors = np.linalg.eigh(matrix * units * units[:, None])
    level = np.abs(values) < (_SINGULAR if exact else _SINGULAR**0.5)
    moves = vectors[:, ~level] * units[:, None]
    inverse: Matrix = (moves / values[~level]) @ moves.T
    free = (vectors[:, level] ** 2).sum(axis=1) > _MOVED
    inverse[free] = inverse[:, free] = np.nan
    return inverse


def _hessian(task: Task, x: Vector, noise: float) -> Matrix:
    """Of the objective alone."""
    if formula := task.objective.formula:
        return formula.hessian(*x.tolist())
    if not task.constraints:
        return _by_differences(task, x, noise)
    alone = dataclasses.replace(task.starting_at(x), constraints=None)
    return with_trace(alone, lambda task: _by_differences(task, x, noise), lambda _, found: found)


def _by_differences(task: Task, x: Vector, noise: float) -> Matrix:
    """Central differences of the gradient, at steps found from the values around x."""
    evaluator = Evaluator(task)
    evaluator.notice_float32(x, f := evaluator.value(x))
    differences = Differences(evaluator.value, task.start.x, task.start.box)
    differences.rounding, differences.noise = evaluator.rounding, noise
    for _ in range(2):  # the first finds the steps
        differences.gradient(x, f, np.empty_like(x))
    lower, upper = whole_box(task.start.box, len(x))
    steps = np.minimum(_WIDER * differences.steps, (upper - lower) / 4)
    if evaluator.by_differences:  # a second difference needs room on both sides
        x = np.clip(x, lower + 2 * steps, upper - 2 * steps)

    def across(point: Vector, j: int) -> tuple[Vector, Vector, float]:
        ahead, behind = point.copy(), point.copy()
        ahead[j], behind[j] = min(point[j] + steps[j], upper[j]), max(point[j] - steps[j], lower[j])
        return ahead, behind, ahead[j] - behind[j]

    def gradient(point: Vector, count: int) -> Vector:
        g = np.empty_like(x)
        if not evaluator.by_differences:
            evaluator.evaluate(point, g)
            return g[:count]
        for j in range(count):
            ahead, behind, width = across(point, j)
            g[j] = (evaluator.value(ahead) - evaluator.value(behind)) / width
        return g[:count]

    matrix = np.empty((len(x), len(x)))
    for i in range(len(x)):
        ahead, behind, width = across(x, i)
        row = (gradient(ahead, i + 1) - gradient(behind, i + 1)) / width
        matrix[i, : i + 1] = matrix[: i + 1, i] = row
    fixed = lower == upper  # which leaves no room to measure them, so they count as level
    matrix[fixed] = matrix[:, fixed] = 0.0
    return matrix
