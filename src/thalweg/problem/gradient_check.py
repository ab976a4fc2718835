"""Compares a gradient that the caller wrote with the function's own values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.native.structs import Vector
from thalweg.problem.differences import Differences
from thalweg.problem.evaluator import Evaluator
from thalweg.problem.points import CLEARLY, Derivatives, rules_out
from thalweg.problem.task import read_task

_SUSPECT = 1e-3  # a relative difference at which an entry is put to the values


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
    if task.objective.derivatives is Derivatives.DIFFERENCES:
        raise InputError("pass the gradient to check as jac=")
    function, layout, x = Evaluator(task), task.start.layout, task.start.x
    given, estimated = np.empty_like(x), np.empty_like(x)
    here = function.evaluate(x, given)
    if not np.isfinite(here):
        raise InputError(f"the objective is {here} at x0; check it at a point where it is finite")
    function.notice_float32(x, here)
    differences = Differences(function.value, x, None)
    differences.rounding = function.rounding
    differences.gradient(x, here, estimated)
    scale = np.maximum(np.abs(given), np.abs(estimated))
    errors = np.nan_to_num(np.abs(given - estimated) / np.where(scale, scale, 1), nan=np.inf)
    for j in np.argsort(-errors)[: np.count_nonzero(errors > _SUSPECT)].tolist():
        way = np.zeros_like(x)
        way[j] = function.rounding ** (1 / 3) * (abs(x[j]) or 1)
        noise = function.rounding * abs(here)
        if errors[j] == np.inf or _contradicts(
            function.value, x, here, given[j] * way[j], way, CLEARLY * noise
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


def _contradicts(
    value: Callable[[Vector], float],
    x: Vector,
    here: float,
    claimed: float,
    way: Vector,
    noise: float,
) -> bool:
    """Whether values on both sides of x rule out the slope that is claimed along `way`."""
    slopes = [(value(x + t * way) - here) / t for t in (1.0, -1.0, 0.25, -0.25)]
    return bool(np.isfinite(slopes).all()) and rules_out(min(slopes), max(slopes), claimed, noise)
