"""Turns the driver's last state into a `Result`."""

import numpy as np

from thalweg.display import figure, point_text
from thalweg.solve import endings as end
from thalweg.solve.gradient_check import is_blurred, slope_is_wrong
from thalweg.solve.messages import message_for, status_of
from thalweg.solve.methods import Method
from thalweg.solve.objective import DOUBLE, FunctionObjective, Task
from thalweg.solve.problem import Point
from thalweg.solve.result import Result
from thalweg.solve.run import Run
from thalweg.status import Status

_NO_VERDICT = (end.STEPS_TAKEN, end.BAD_START, end.CALLED_OFF, end.INTERRUPTED)


def conclude(task: Task, method: Method, run: Run, spent: int = 0) -> Result:
    """`spent` is the number of evaluations made before the run."""
    objective, layout = task.objective, task.start.layout
    sign = -1.0 if task.maximize else 1.0
    point = answer(run)
    ending = audited(task, run)
    status, message = status_of(ending), message_for(ending, task, method)
    x = point.x.copy()
    table = run.path[: run.nit + 1] if len(run.path) else None
    return Result(
        x=layout.build(x),
        fun=sign * point.f + 0.0,
        jac=layout.build(sign * point.g),
        success=status is Status.CONVERGED,
        status=status,
        message=message + _remarks(task, run, point),
        nit=run.nit,
        nfev=getattr(objective, "calls", run.problem.nfev + spent),
        method=method.name,
        lr=method.rate,
        path=None if table is None else table[:, :-1].copy(),
        values=None if table is None else sign * table[:, -1],
        flat=x,
        task=task,
    )


def answer(run: Run) -> Point:
    return run.best if end.went_astray(run.ending) else run.here


def audited(task: Task, run: Run) -> int:
    """The run's ending. It rests on the gradient, so one that we did not derive is tested first."""
    if (
        not isinstance(task.objective, FunctionObjective)
        or run.ending in _NO_VERDICT
        or not run.gtol
    ):
        return run.ending
    point, sign = answer(run), -1.0 if task.maximize else 1.0
    size = run.problem.coarseness**0.5 * np.maximum(
        np.abs(point.x), np.minimum(run.problem.reach, 1)
    )
    size[size == 0] = 1
    if task.objective.jac is None and run.ending in (end.MINIMUM, end.VALLEY, end.GTOL_MET):
        span = np.maximum(np.maximum(np.abs(point.x), run.problem.reach), 1)
        if is_blurred(task, point.x, sign * point.f, span):
            return end.BLURRED
    wrong = slope_is_wrong(task, point.x, sign * point.f, sign * point.g, size)
    return end.WRONG_SLOPE if wrong else run.ending


def _remarks(task: Task, run: Run, point: Point) -> str:
    remarks = ""
    best, name = run.best, task.start.layout.name
    clearly = 1e-13 * abs(best.f) + 1e-12 * min(run.first_value - best.f, 1e6 * abs(best.f))
    if point.f - best.f > clearly and (np.abs(point.x - best.x) > 1e-2 * run.problem.size).any():
        word, value = ("higher", -best.f) if task.maximize else ("lower", best.f)
        remarks += (
            f" The run passed {word} ground on the way: f = {figure(value, 6)} at"
            f" {point_text(best.x, name, 6)}."
        )
    if task.start.box and len(held := np.flatnonzero((point.pull == 0) & (point.g != 0))):
        remarks += f" Held at a bound: {point_text(point.x[held], lambda j: name(held[j]))}."
    if task.objective.rounding > DOUBLE:
        remarks += (
            " The objective's values have only float32 precision or less, which limits the accuracy"
            " of x; compute them in float64."
        )
    return remarks
