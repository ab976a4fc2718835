"""The inverse Hessian at a point, as accurately as the objective allows."""

import dataclasses

import numpy as np

from thalweg.errors import InputError
from thalweg.native.structs import Matrix, Vector
from thalweg.problem.evaluator import Evaluator
from thalweg.problem.principal_axes import Rotated
from thalweg.problem.sizes import units_of
from thalweg.problem.task import Task
from thalweg.problem.traced import with_trace
from thalweg.problem.transformed import RESOLVED

MOST_VARIABLES = 5_000
_SINGULAR = 1e-13  # the least eigenvalue that a unit diagonal can vouch for
_MOVED = 1e-8  # of a variable's variance: a smaller part along level directions is rounding


def inverse_hessian(
    task: Task, x: Vector, noise: float, multipliers: Vector, *, unique: bool
) -> Matrix:
    """NaN for the variables that some level direction moves, since nothing bounds their error.

    Unless the minimum is known not to be `unique`, a direction that seems level may only be gentle.
    """
    if len(x) > MOST_VARIABLES:
        raise InputError(f"hess_inv is a dense matrix, for at most {MOST_VARIABLES:,} variables")
    exact = bool(task.objective.formula)
    with np.errstate(all="ignore"):
        noise = noise if exact else max(noise, Evaluator(task).noise_at(x))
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
    least = _SINGULAR if exact else _SINGULAR**0.5 if unique else RESOLVED
    gentle = np.abs(values).min(initial=1.0) < RESOLVED and matrix.diagonal().all()
    if unique and gentle and not (exact or task.constraints):
        rotated = Rotated(task, x, units_of(x), noise)
        with np.errstate(all="ignore"):
            if (found := rotated.inverse_hessian()) is not None:
                return found
        least = least if rotated.met_a_bound else RESOLVED
    level = np.abs(values) < least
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
        return Evaluator(task).hessian(x, noise)
    alone = dataclasses.replace(task.starting_at(x), constraints=None)
    return with_trace(alone, lambda task: Evaluator(task).hessian(x, noise), lambda _, found: found)
