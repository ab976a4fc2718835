"""Takes "auto" on in better coordinates, where it ended among curvatures that it could not make
out. A success stands unless that finds lower ground; a failure, unless it finds a strict minimum.
"""

import numpy as np

from thalweg.problem.dilation import Dilated
from thalweg.problem.evaluator import Budget, Evaluator
from thalweg.problem.points import CLEARLY, by_differences, is_single, ran_away, uncertainty
from thalweg.problem.principal_axes import Rotated
from thalweg.problem.sizes import scattered
from thalweg.problem.transformed import RESOLVED, Transformed, resolution
from thalweg.solve.driver.runner import STOPS, Runner
from thalweg.solve.driver.state import Goal, Run
from thalweg.solve.methods import Limits
from thalweg.verdict.endings import Ending, is_minimum, went_astray

_MOST_DESCENTS = 4
_SLOW = 80  # steps for each variable: more show ill conditioning, whatever the verdict saw
_QUICK = 100  # steps: a descent that reaches a regular minimum in so few is well conditioned
_DIGITS_LOST = 3 / 8  # of f's: where as many cancel, the next gentler curvature is out of reach
_DOUBTFUL = (
    Ending.MINIMUM,
    Ending.VALLEY,
    Ending.LEVELS_OFF,
    Ending.UNSURE,
    Ending.CREEPING,
    Ending.RAN_AWAY,
)


def is_unresolved(runner: Runner, limits: Limits) -> bool:
    """Whether `refine` has anything to look into. This takes no calls."""
    run = runner.run
    if not (run.automatic and run.goal == Goal.MINIMUM and len(run.here.x) > 1):
        return False
    if run.ending == Ending.OUT_OF_CALLS:
        return limits.by_default and not run.verifier.evidence.kinked
    if run.ending not in _DOUBTFUL:
        return False
    if run.verifier.evidence.regular and not run.verifier.dense:
        return run.nit > _QUICK
    if run.verifier.evidence.regular:
        return _shows_doubt(runner)
    return not ran_away(run.problem, run.here)


def _shows_doubt(runner: Runner) -> bool:
    """Whether a verdict's own matrix does. A formula's is exact. A level floor or a kink is
    believed, unless f is noisy, as it is where large terms cancel.
    """
    run, e, problem = runner.run, runner.run.verifier.evidence, runner.run.problem
    if run.ending == Ending.OUT_OF_CALLS:
        return len(run.hessian.matrix) > 0
    if runner.task.objective.formula or not run.verifier.dense:
        return False
    if e.regular:
        if not (by_differences(problem) or is_single(problem)):
            return _was_slow(run)
        least = min(run.hessian.factor.diagonal()) ** 2
        return least < resolution(problem.rounding) or _was_slow(run)
    rounding = problem.rounding * (CLEARLY * abs(run.here.f) + run.descent.whole_fall)
    return e.noise > rounding or is_single(problem) or not (e.kinked or run.ending == Ending.VALLEY)


def _was_slow(run: Run) -> bool:
    return run.nit > _SLOW * len(run.here.x)


def _terms_cancel(runner: Runner, budget: Budget) -> bool:
    """Whether the variables, each by itself, would move f far more than they have done together.

    A second difference with random signs estimates the sum of Hⱼⱼ·xⱼ² (Hutchinson's method).
    """
    run, task, value = runner.run, runner.task, Evaluator(runner.task, budget).value
    x, f, share = run.here.x, run.here.f, resolution(run.problem.rounding)
    way = share * x * scattered(len(x))
    if box := task.start.box:
        way *= np.minimum(x - box[0], box[1] - x) > np.abs(way)
    terms = (task.sign * (value(x + way) + value(x - way)) - 2 * f) / share**2
    return bool(terms * run.problem.rounding**_DIGITS_LOST > abs(f) + run.descent.whole_fall)


def refine(runner: Runner, limits: Limits, budget: Budget) -> None:
    """The runner's own run takes the steps and gets the ending. A default budget is renewed."""
    run = runner.run
    if went_astray(run.ending):
        runner.move_to(run.best.x, run.best.f, run.best.g)
    if limits.by_default:
        budget.most += budget.calls
    try:
        with np.errstate(all="ignore"):
            if _shows_doubt(runner) or _terms_cancel(runner, budget):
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
        if settled or (other.ending == Ending.MINIMUM and _around(runner, budget).is_strict()):
            return Ending.MINIMUM
        if not fell:
            return ending
        if is_minimum(ending) and not is_minimum(other.ending):
            ending = Ending.CREEPING
    return Ending.CREEPING if is_minimum(ending) else ending


def _around(runner: Runner, budget: Budget) -> Transformed:
    x = runner.run.here.x.copy()
    noise = Evaluator(runner.task, budget).noise_at(x)
    kind = Rotated if len(runner.run.hessian.matrix) else Dilated
    return kind(runner.task, x, np.maximum(np.abs(x), runner.run.problem.size), noise, budget)


def _descend(runner: Runner, budget: Budget) -> Run | None:
    """The run along the axes, or None if they resolve no more than the variables do."""
    run, better = runner.run, _around(runner, budget)
    height = max(abs(run.here.f), RESOLVED * (run.first_value - run.here.f)) or 1.0
    if not (better.align(height) or _was_slow(run)):
        return None

    def follow(other: Run) -> bool:
        runner.move_to(better.point(other.here.x), other.here.f, better.slopes(other.here.g))
        return runner.count_step()

    with Runner(better.task, runner.method, Limits(None, run.maxiter - run.nit), budget) as second:
        second.on_step = follow
        second.run.problem.origin[:] = 0.0  # so that each axis's length is its size
        other = second.go()
    if second.error:
        raise second.error
    return other
