"""`minimize` and `maximize`."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.display import figure, point_text
from thalweg.errors import ConvergenceWarning, InputError
from thalweg.native.kernels import clock
from thalweg.native.structs import Vector
from thalweg.problem.evaluator import OutOfCalls, OutOfTime
from thalweg.problem.task import Task, read_task
from thalweg.problem.traced import CALLS_TO_TRACE, TracedObjective, with_trace
from thalweg.progress import progress_bar
from thalweg.solve.conclusion import conclude
from thalweg.solve.driver.memory import release
from thalweg.solve.driver.refinement import refine
from thalweg.solve.driver.runner import Runner
from thalweg.solve.driver.state import Goal, Run
from thalweg.solve.methods import Limits, Method, read_method
from thalweg.solve.rate_trial import with_rate
from thalweg.solve.result import Result
from thalweg.verdict.endings import Ending

# From x, f, its gradient and the count of steps, to whether the run is to stop.
Hook = Callable[[Vector, float, Vector, int], bool]


@dataclass(frozen=True)
class IntermediateResult:
    """What a callback gets if its parameter is named `intermediate_result`."""

    x: Any
    fun: float
    jac: Any
    nit: int

    def __getitem__(self, name: str) -> Any:  # as SciPy's is a dict too
        return vars(self)[name]


def minimize(
    objective: Any,
    x0: Any,
    method: Any = "auto",
    *,
    jac: Any = None,
    args: Any = (),
    bounds: Any = None,
    constraints: Any = None,
    gtol: float | None = None,
    maxiter: int | None = None,
    maxfev: int | None = None,
    maxtime: float | None = None,
    record: bool = False,
    callback: Callable[..., Any] | None = None,
    progress: bool = False,
    **unknown: Any,
) -> Result:
    """Go downhill from `x0`, and say truthfully where that led.

    objective: text, a `Formula`, a SymPy expression, or a function of an array or a dict of arrays.
    method: "auto", "lbfgs", "bfgs", "cg", "steepest", a `LineSearch`, a rule's name (its rate is
        then found by trial), or a rule such as `Adam(lr=0.01)`, which runs exactly as given.
    jac: a function's gradient, or True if it returns `(value, gradient)`. None traces the function
        for an exact one, where it can; "2-point" and "3-point" always take differences.
    bounds: `{"x": (0, None)}`, or a `(low, high)` pair for each variable.
    constraints: a list of texts such as "x + y <= 1", or of SciPy's dicts and constraint objects.
    gtol: None needs no scale; a number stops at `norm(gradient) <= gtol`; 0 takes `maxiter` steps.
    maxfev, maxtime: the most calls of the objective, and seconds, with the verdict's included.
    record: keep `path` and `values`.
    callback: called with x after each step; it ends the run by returning True or by raising
        `StopIteration`.

    >>> result = minimize("(1 - x)^2 + 100(y - x^2)^2", {"x": -1.2, "y": 1})
    >>> result.status, round(result.x["x"], 8)
    ('converged', 1.0)
    """
    checks.no_others(unknown, minimize)
    task = read_task(objective, x0, jac=jac, args=args, bounds=bounds, constraints=constraints)
    return _solve_and_warn(
        task, method, Limits.read(gtol, maxiter, maxfev, maxtime), record, callback, progress
    )


def maximize(
    objective: Any,
    x0: Any,
    method: Any = "auto",
    *,
    jac: Any = None,
    args: Any = (),
    bounds: Any = None,
    constraints: Any = None,
    gtol: float | None = None,
    maxiter: int | None = None,
    maxfev: int | None = None,
    maxtime: float | None = None,
    record: bool = False,
    callback: Callable[..., Any] | None = None,
    progress: bool = False,
    **unknown: Any,
) -> Result:
    """Like `minimize`, but uphill. `fun` is the maximum.

    >>> round(maximize("x*exp(-x)", [3]).fun, 6)
    0.367879
    """
    checks.no_others(unknown, maximize)
    task = read_task(
        objective, x0, jac=jac, args=args, bounds=bounds, constraints=constraints, maximize=True
    )
    return _solve_and_warn(
        task, method, Limits.read(gtol, maxiter, maxfev, maxtime), record, callback, progress
    )


def _solve_and_warn(
    task: Task, method: Any, limits: Limits, record: Any, callback: Any, progress: Any
) -> Result:
    chosen, began = read_method(method, len(task.start.x)), clock()
    record, progress = checks.flag("record", record), checks.flag("progress", progress)
    on_step = None if callback is None else _step_hook(task, callback)

    def work(task: Task) -> Result:
        watched = on_step and _watching(task, on_step)
        return solve(
            task, chosen, limits.since(began), record=record, on_step=watched, progress=progress
        )

    affordable = limits.maxfev is None or limits.maxfev > CALLS_TO_TRACE
    result = with_trace(task, work, confirmed) if affordable else work(task)
    if not result.success and limits.gtol != 0:
        warnings.warn(result.message, ConvergenceWarning, stacklevel=3)
    return result


def confirmed(objective: TracedObjective, result: Result) -> Result:
    """With the function's own value, which must be that of its trace."""
    return dataclasses.replace(result, fun=objective.confirm(result.flat, result.fun))


def _watching(task: Task, on_step: Hook) -> Hook:
    """A callback may change the function's data, so the trace is tried again after each step."""
    if not isinstance(objective := task.objective, TracedObjective):
        return on_step

    def watched(x: Vector, f: float, g: Vector, nit: int) -> bool:
        answer = on_step(x, f, g, nit)
        objective.follow(x)
        return answer

    return watched


def solve(
    task: Task,
    method: Method,
    limits: Limits,
    *,
    record: bool = False,
    on_step: Hook | None = None,
    progress: bool = False,
    trial: Task | None = None,
) -> Result:
    """One run on checked input. Ctrl-C is raised with the run so far as its `result`.

    `trial` is a cheaper likeness of the task, on which to find a rule's rate.
    """
    if task.constraints:
        return _solve_constrained(task, method, limits, record, on_step, progress)
    budget, stop = limits.budget(task, method), None
    budget.calls, task.objective.calls_spent = min(task.objective.calls_spent, budget.most - 1), 0
    try:
        if method.finds_rate:
            with budget.halved():
                method = with_rate(trial or task, method, limits.maxiter, budget)
    except KeyboardInterrupt as during_trial:
        stop, limits = during_trial, Limits(0.0, 0)
    except OutOfCalls, OutOfTime:
        pass  # the rule keeps its usual rate, for what is left
    with Runner(task, method, limits, budget, record=record) as runner:
        if on_step:
            sign = task.sign
            runner.on_step = lambda r: on_step(r.here.x, sign * r.here.f, sign * r.here.g, r.nit)
        run = _go_with_bar(runner) if progress else runner.go()
        refine(runner, limits, budget)
    if run.ending == Ending.BAD_START and task.objective.formula:
        what = "slope" if np.isfinite(run.here.f) else "value"
        raise InputError(_undefined_start(task, f"the formula has no finite {what}"))
    if isinstance(stop := stop or runner.error, KeyboardInterrupt):  # type: ignore[assignment]
        run.ending = Ending.INTERRUPTED
        stop.result = conclude(task, method, run, budget)  # type: ignore[attr-defined]
        raise stop
    result = conclude(task, method, run, budget)
    release(run)
    return result


def _solve_constrained(
    task: Task, method: Method, limits: Limits, record: bool, on_step: Hook | None, progress: bool
) -> Result:
    from thalweg.solve.constrained.solver import Solver

    with progress_bar(None) if progress else contextlib.nullcontext() as advance:

        def watch(end: Any, nit: int) -> bool:
            if advance:
                advance(nit, f"step {nit:,}, f = {figure(end.values[0])}")
            return bool(on_step and on_step(end.x, end.values[0], end.gradient(), nit))

        hook = watch if on_step or progress else None
        result = Solver(task).solve(task.start.x, method, limits, record=record, on_step=hook)
    if result.ending is Ending.BAD_START and task.objective.formula:
        what = "the formula or a constraint has no finite value or slope"
        raise InputError(_undefined_start(task, what))
    return result


def _go_with_bar(runner: Runner) -> Run:
    sign = runner.task.sign
    with progress_bar(runner.run.maxiter if runner.run.goal == Goal.STEPS else None) as advance:

        def show(run: Run) -> None:
            advance(run.nit, f"step {run.nit:,}, f = {figure(sign * run.here.f)}")

        runner.on_poll = show
        show(run := runner.go())
    return run


def _undefined_start(task: Task, what: str) -> str:
    at = point_text(task.start.x, task.start.layout.name)
    return f"{what} at the start ({at}); start inside its domain"


def _step_hook(task: Task, callback: Any) -> Hook:
    if not callable(callback):
        raise InputError(f"callback must be a function, not {type(callback).__name__}")
    try:
        wants_all = list(checks.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:  # some built-in functions have no signature
        wants_all = False
    build = task.start.layout.build

    def on_step(x: Vector, f: float, g: Vector, nit: int) -> bool:
        try:
            if wants_all:
                state = IntermediateResult(build(x.copy()), f, build(g), nit)
                answer = callback(intermediate_result=state)
            else:
                answer = callback(build(x.copy()))
        except StopIteration:
            return True
        return answer is True or answer is np.True_

    return on_step
