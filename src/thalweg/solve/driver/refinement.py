"""Takes "auto" on along the principal axes, where it ended among curvatures that it could not
make out. A success stands unless that finds lower ground; a failure, unless it finds a regular
minimum.
"""

import numpy as np

from thalweg.problem.evaluator import Budget, Evaluator
from thalweg.problem.points import CLEARLY, DOUBLE, by_differences, ran_away, uncertainty
from thalweg.problem.principal_axes import RESOLVED, Rotated
from thalweg.solve.driver.runner import STOPS, Runner
from thalweg.solve.driver.state import Goal, Run
from thalweg.solve.methods import Limits
from thalweg.verdict.endings import Ending, is_minimum, went_astray

_MOST_DESCENTS = 4
_SLOW = 80  # steps for each variable: more show ill conditioning, whatever the verdict saw
_DOUBTFUL = (
    Ending.MINIMUM,
    Ending.VALLEY,
    Ending.LEVELS_OFF,
    Ending.UNSURE,
    Ending.CREEPING,
    Ending.RAN_AWAY,
)


def is_unresolved(runner: Runner, limits: Limits) -> bool:
    """A formula's curvatures are exact. A level floor or a kink is believed, unless f is noisy,
    as it is where large terms cancel.
    """
    run, e = runner.run, runner.run.verifier.evidence
    if runner.task.objective.formula or not (run.automatic and run.goal == Goal.MINIMUM):
        return False
    if run.ending == Ending.OUT_OF_CALLS:
        return limits.by_default and len(run.hessian.matrix) > 1 and not e.kinked
    if not (run.ending in _DOUBTFUL and run.verifier.dense and len(run.here.x) > 1):
        return False
    if ran_away(run.problem, run.here):
        return False
    if e.regular:
        doubted = by_differences(run.problem) and min(run.hessian.factor.diagonal()) ** 2 < RESOLVED
        return doubted or _was_slow(run)
    rounding = run.problem.rounding * (CLEARLY * abs(run.here.f) + run.descent.whole_fall)
    noisy = e.noise > rounding or run.problem.rounding > DOUBLE
    return noisy or not (e.kinked or run.ending == Ending.VALLEY)


def _was_slow(run: Run) -> bool:
    return run.nit > _SLOW * len(run.here.x)


def refine(runner: Runner, limits: Limits, budget: Budget) -> None:
    """The runner's own run takes the steps and gets the ending. A default budget is renewed."""
    run = runner.run
    if went_astray(run.ending):
        runner.move_to(run.best.x, run.best.f, run.best.g)
    if limits.by_default:
        budget.most += budget.calls
    try:
        with np.errstate(all="ignore"):
            run.ending = _ending(runner, budget)
    except tuple(STOPS) as stop:
        runner.error, run.ending = stop, STOPS[type(stop)]


def _ending(runner: Runner, budget: Budget) -> Ending:
    run, ending = runner.run, Ending(runner.run.ending)
    for _ in range(_MOST_DESCENTS):
        before = run.here.f
        if (other := _descend(runner, budget)) is None:
            return ending
        if other.ending in (Ending.CALLED_OFF, Ending.TOO_SLOW):
            return Ending(other.ending)
        found = other.verifier.evidence
        fell = before - run.here.f > CLEARLY * (uncertainty(run.problem, before) + found.noise)
        settled = ending is Ending.MINIMUM and not fell
        if found.regular and (settled or _around(runner, budget).inverse_hessian() is not None):
            return Ending.MINIMUM
        if not fell:
            return ending
        if is_minimum(ending) and not is_minimum(other.ending):
            ending = Ending.CREEPING
    return Ending.CREEPING if is_minimum(ending) else ending


def _around(runner: Runner, budget: Budget) -> Rotated:
    x = runner.run.here.x.copy()
    noise = Evaluator(runner.task, budget).noise_at(x)
    return Rotated(runner.task, x, np.maximum(np.abs(x), runner.run.problem.size), noise, budget)


def _descend(runner: Runner, budget: Budget) -> Run | None:
    """The run along the axes, or None if they resolve no more than the variables do."""
    run, rotated = runner.run, _around(runner, budget)
    height = max(abs(run.here.f), RESOLVED * (run.first_value - run.here.f)) or 1.0
    if not (rotated.align(height) or _was_slow(run)):
        return None

    def follow(other: Run) -> bool:
        runner.move_to(rotated.point(other.here.x), other.here.f, rotated.slopes(other.here.g))
        return runner.count_step()

    with Runner(rotated.task, runner.method, Limits(None, run.maxiter - run.nit), budget) as second:
        second.on_step = follow
        second.run.problem.origin[:] = 0.0  # so that each axis's length is its size
        other = second.go()
    if second.error:
        raise second.error
    return other
