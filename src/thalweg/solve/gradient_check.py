"""Compares a gradient that the caller wrote with the function's own values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.native.structs import Vector
from thalweg.solve.differences import central_differences, contradicts
from thalweg.solve.objective import Task, read_task


@dataclass(frozen=True)
class GradientCheck:
    """True if the gradient is right. `error` is the largest relative difference."""

    ok: bool
    error: float
    given: Any
    estimated: Any
    message: str

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.message


def check_gradient(objective: Any, x0: Any, jac: Any = None, *, args: Any = ()) -> GradientCheck:
    """Test `jac` at `x0` against finite differences, entry by entry.

    >>> check = check_gradient(lambda x: x @ x, [1.0, 2.0], jac=lambda x: [2 * x[0], x[1]])
    >>> bool(check), check.message
    (False, 'The gradient is wrong at x[1]: it gives 2 where the values show 4.')
    """
    task = read_task(objective, x0, jac=jac, args=args)
    if jac is None and task.objective.formula is None:
        raise InputError("pass the gradient to check as jac=")
    function, layout, x = task.objective, task.start.layout, task.start.x
    given, estimated = np.empty_like(x), np.empty_like(x)
    here = function.evaluate(x, given)
    if not np.isfinite(here):
        raise InputError(f"the objective is {here} at x0; check it at a point where it is finite")
    central_differences(function.value, x, here, estimated, x, None, function.rounding)
    scale = np.maximum(np.abs(given), np.abs(estimated))
    errors = np.nan_to_num(np.abs(given - estimated) / np.where(scale, scale, 1), nan=np.inf)
    for j in np.argsort(-errors)[: np.count_nonzero(errors > 1e-3)].tolist():
        way = np.zeros_like(x)
        way[j] = function.rounding ** (1 / 3) * (abs(x[j]) or 1)
        noise = function.rounding * abs(here)
        if errors[j] == np.inf or contradicts(
            function.value, x, here, np.nan_to_num(given), way, noise
        ):
            message = (
                f"The gradient is wrong at {layout.name(j)}: it gives {given[j]:.6g} where the"
                f" values show {estimated[j]:.6g}."
            )
            return GradientCheck(
                False, errors[j], layout.build(given), layout.build(estimated), message
            )
        errors[j] = 0  # the estimate was at fault
    message = "The gradient agrees with the function's values."
    return GradientCheck(True, errors.max(), layout.build(given), layout.build(estimated), message)


def slope_is_wrong(task: Task, x: Vector, here: float, g: Vector, size: Vector) -> bool:
    """A quick test of the gradient at `x`, in a direction of no special meaning."""
    objective, way = task.objective, _way(task, x, 1e-6 * size)
    slopes = np.where(way, g, 0)
    return contradicts(objective.value, x, here, slopes, way, objective.rounding * abs(here))


def is_blurred(task: Task, x: Vector, here: float, span: Vector) -> bool:
    """Whether the values a good way off on both sides are the same but for rounding."""
    objective, way = task.objective, _way(task, x, 0.03 * span)
    noise = 10 * objective.rounding * abs(here)
    return bool(way.any()) and all(
        abs(objective.value(x + side) - here) < noise for side in (way, -way)
    )


def _way(task: Task, x: Vector, size: Vector) -> Vector:
    """A step that can be taken both ways inside the bounds."""
    share = np.arange(1, len(x) + 1) ** 2 * 0.618034
    share -= np.rint(share)
    way: Vector = size * (share + np.copysign(0.5, share))
    if box := task.start.box:
        way[(x - np.abs(way) < box[0]) | (x + np.abs(way) > box[1])] = 0
    return way
