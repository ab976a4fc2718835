"""The Lagrangian's Hessian along the constraints that are active at a point."""

import numpy as np

from thalweg.errors import InputError
from thalweg.native.structs import Matrix, Vector
from thalweg.problem.constrained.model import Model
from thalweg.problem.constrained.parts import MOST_SECOND_ORDER, Parts, Rerouted, Routes
from thalweg.problem.evaluator import Budget
from thalweg.problem.task import Task

_DEPENDENT = 1e-9  # of the largest singular value: active rows with less add no restraint


def reduced_hessian(task: Task, x: Vector, multipliers: Vector) -> tuple[Matrix, Matrix]:
    """Zᵀ·H·Z, and Z, whose columns span the moves that keep to those constraints and bounds."""
    from scipy.linalg import null_space

    routes: Routes = {}
    task = task.starting_at(x)
    while True:
        try:
            model = Model(task, Parts.of(task, Budget(), routes))
            size, scale, _ = model.measure(x)
            break
        except Rerouted:
            continue
    if not model.second_order:
        raise InputError(f"here hess_inv is for at most {MOST_SECOND_ORDER:,} variables")
    model.weights[:] = np.append(1.0, -multipliers)
    model.curve(size, afresh=True)
    lower, jacobian = np.zeros((len(x), len(x))), np.zeros((len(model.values), len(x)))
    np.add.at(lower, (model.firsts, model.seconds), model.curvatures)
    np.add.at(jacobian, (model.rows, model.columns), model.slopes * scale[model.rows])
    active = (multipliers != 0) | (model.constraints.lower == model.constraints.upper)
    free = (model.box[0] < x) & (x < model.box[1])
    within = null_space((jacobian[1:] * size)[active][:, free], rcond=_DEPENDENT)
    tangents = np.zeros((len(x), within.shape[1]))
    tangents[free] = within * size[free, None]
    return tangents.T @ (lower + np.tril(lower, -1).T) @ tangents, tangents
