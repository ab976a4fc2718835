"""What any success must satisfy, measured in f's own units.

The methods' tolerances are shares of f's steepest slope over the variables' sizes. In a narrow
valley, as collinear variables make, that scale can be 1e20 times f, and then they say nothing.
"""

import numpy as np

from thalweg.descent.interior.iterate import ROUNDING
from thalweg.descent.interior.tolerances import ACCEPTABLE
from thalweg.native.structs import Vector
from thalweg.problem.constrained.model import Model
from thalweg.problem.points import CLEARLY
from thalweg.solve.constrained.course import End
from thalweg.solve.result import FEASIBLE

NEARLY = 1e-3  # feasible


def has_gap(model: Model, end: End) -> bool:
    """Whether the complementarity gap, the sum of multiplier times slack, is large beside f."""
    forces, rows, limits = _weights(end)[1:], end.values[1:], end.constraints
    slacks = np.where(forces > 0, limits.upper - rows, rows - limits.lower)
    loose = (forces != 0) & (slacks > 0) & (limits.lower < limits.upper)
    return _matters(model, end, float(np.abs(forces[loose]) @ slacks[loose]))


def is_above(model: Model, end: End, other: End, violation: float = FEASIBLE) -> bool:
    """Whether the other is so nearly feasible, and better by more than its violations bought."""
    if not other.violation <= violation:
        return False
    weights = _weights(end)
    bought = np.abs(weights[1:]) @ end.constraints.excess(other.values[1:])
    return _matters(model, end, float(weights[0] * (end.values[0] - other.values[0]) - 2 * bought))


def _weights(end: End) -> Vector:
    """In f's units. They are NaN, and nothing matters, if f had no part in the end."""
    return np.asarray(end.weights / abs(end.weights[0]))


def _matters(model: Model, end: End, fall: float) -> bool:
    """Beside f, and beside the noise and the rounding of the Lagrangian."""
    slight = ACCEPTABLE * (abs(end.values[0]) + 1)
    if not slight < fall < np.inf:
        return False
    (rows, columns, slopes), weights = end.jacobian, np.abs(_weights(end))
    terms = np.abs(weights[rows] * slopes) @ np.abs(end.x[columns]) + weights @ np.abs(end.values)
    return bool(fall > slight + CLEARLY * (ROUNDING * terms + weights @ model.noise()[0]))
