"""Turns the driver's last state into a `Result`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.display import figure, point_text
from thalweg.native.structs import Vector
from thalweg.optimizers.tracing import RATE
from thalweg.problem.evaluator import Budget
from thalweg.problem.points import DOUBLE, ROUNDINGS, Derivatives, Point
from thalweg.problem.task import Task
from thalweg.solve.driver.state import Run
from thalweg.solve.messages import message_for, status_of
from thalweg.solve.methods import Method
from thalweg.solve.result import Result
from thalweg.status import Status
from thalweg.verdict.endings import Ending, went_astray

WORTH_NAMING = 1e-11  # of f's size or fall: noise below this is ordinary rounding
_ELSEWHERE = 1e-2  # of a variable's size: a point that is farther off is worth a remark


def conclude(task: Task, method: Method, run: Run, budget: Budget) -> Result:
    sign, point, noise = task.sign, answer(run), _noise(run)
    table = run.path[: run.nit + 1] if len(run.path) else None
    return result_of(
        task,
        method,
        _ending(run),
        (point.x.copy(), sign * point.f + 0.0, sign * point.g),
        (run.nit, budget.calls),
        variable=_variable(run),
        remarks=_remarks(task, run, point, noise),
        path=None if table is None else table[:, :-1].copy(),
        values=None if table is None else sign * table[:, -1],
        noise=noise,
        final_lr=last_rate(method, run),
    )


def result_of(
    task: Task,
    method: Method,
    ending: Ending,
    point: tuple[Vector, float, Vector],
    work: tuple[int, int],
    *,
    variable: int = 0,
    remarks: Sequence[str] = (),
    **rest: Any,
) -> Result:
    """`point` is x, the objective's own value and its gradient; `work` is steps and calls."""
    (x, fun, g), status = point, status_of(ending)
    verdict = message_for(ending, task, method, variable)
    return Result(
        x=task.start.layout.build(x),
        fun=fun,
        jac=task.start.layout.build(g),
        success=status is Status.CONVERGED,
        status=status,
        message=" ".join([verdict, *remarks]),
        nit=work[0],
        nfev=work[1],
        method=method.name,
        derivatives=task.objective.derivatives.name.lower(),
        lr=method.rate,
        flat=x,
        task=task,
        verdict=verdict,
        ending=ending,
        **rest,
    )


def answer(run: Run) -> Point:
    return run.best if went_astray(run.ending) else run.here


def last_rate(method: Method, run: Run) -> float | None:
    stepped = method.rate is not None and run.nit > 0
    return float(run.stepper.scalars[RATE]) if stepped else method.rate


def _ending(run: Run) -> Ending:
    unfinished = run.ending in (Ending.TOO_SLOW, Ending.CIRCLING) and run.stepper.kernel
    return Ending.CLIMBED if unfinished and run.here.f > run.first_value else Ending(run.ending)


def _variable(run: Run) -> int:
    """The one that the message names, counted from 1."""
    if run.ending in (Ending.RAN_AWAY, Ending.ENDLESS):
        return 1 + int(np.argmax(np.abs(run.here.x - run.problem.origin)))
    return run.verifier.evidence.variable


def _noise(run: Run) -> float:
    """What was measured, if it is more than rounding would explain."""
    e, problem = run.verifier.evidence, run.problem
    noise = max(problem.noise, e.noise, e.roughness * e.regular)
    if not noise or problem.derivatives == Derivatives.EXACT or problem.rounding > DOUBLE:
        return 0.0
    scale = max(abs(run.here.f), min(run.first_value - run.best.f, 1e6 * abs(run.here.f) + 1))
    return noise if noise > WORTH_NAMING * scale else 0.0


def _passed_lower_ground(run: Run, point: Point, noise: float) -> bool:
    """Elsewhere, and by more than the rounding of f and of the terms that may cancel in it."""
    best = run.best
    rounding = 1e-13 * abs(best.f) + 1e-12 * min(run.first_value - best.f, 1e6 * abs(best.f))
    if not point.f - best.f > rounding + ROUNDINGS * noise:
        return False
    return bool((np.abs(point.x - best.x) > _ELSEWHERE * run.problem.size).any())


def _remarks(task: Task, run: Run, point: Point, noise: float) -> list[str]:
    remarks, best, name = [], run.best, task.start.layout.name
    if _passed_lower_ground(run, point, noise):
        word, value = ("higher", -best.f) if task.maximize else ("lower", best.f)
        remarks.append(
            f"The run passed {word} ground on the way: f = {figure(value, 6)} at"
            f" {point_text(best.x, name, 6)}."
        )
    if task.start.box:
        remarks += held_at_bounds(task, point.x, (point.projected == 0) & (point.g != 0))
    if why := task.objective.untraced:
        remarks.append(f"Slopes are differences, as the function could not be traced: {why}.")
    if noise:
        remarks.append(
            f"The objective is noisy: its values carry a noise of about {noise:.1g}, and x is only"
            " as accurate as that noise floor allows."
        )
    if run.problem.rounding > DOUBLE:
        remarks.append(
            "The objective's values have only float32 precision or less, which limits the accuracy"
            " of x; compute them in float64."
        )
    return remarks


def held_at_bounds(task: Task, x: Vector, mask: Any) -> list[str]:
    """The remark on the masked variables, if there are any."""
    if not len(held := np.flatnonzero(mask)):
        return []
    return [f"Held at a bound: {point_text(x[held], lambda j: task.start.layout.name(held[j]))}."]
