"""Decides whether a run that has paused is over, and how it ended."""

from thalweg.native.kernels import compiled
from thalweg.native.vectors import assign, length, subtract
from thalweg.solve import endings as end
from thalweg.solve.problem import (
    REFINE,
    RESOLUTION,
    ask,
    copy,
    distance,
    evaluate,
    evaluate_along,
    measure,
)
from thalweg.solve.run import Run, count_step, resume
from thalweg.solve.scouts import LOWER, span
from thalweg.solve.verdict import examine, settle

_CLOSE, _CLOSE_ENOUGH = 1e3 * RESOLUTION, 1e5 * RESOLUTION  # to stop early; when it must stop
_FAR = 1e-3  # of the landscape's scale
_CREEPS = 5  # a true floor is not found to be a little lower so many times
_MOST_ESCAPES = 100  # fewer where the gradient is only approximate


@compiled
def judge(run: Run, final: bool, last: bool) -> int:
    """An ending, or RUNNING. `final` says that the method itself can do no more."""
    problem, here, scouting = run.problem, run.here, run.scouting
    if problem.refinable:
        problem.refinable = False
        ask(problem, REFINE)
        evaluate(problem, here)
    measure(problem, here.x)
    scouting.budget = 100 + 2 * min(run.nit, 10_000) + 20 * min(len(here.x), 100)
    if last:  # do not spend much more than the caller allowed
        scouting.budget = min(scouting.budget, 20 + run.nit)
    met = run.gtol > 0 and here.slope <= run.gtol
    stride, first_step = run.descent.stride, run.descent.length
    if run.escapes and not met and not last:
        copy(run.bottom, here)
        finding = examine(problem, run.descent, scouting, here)
        if finding == end.VALLEY and run.crept >= _CREEPS:
            finding = end.LEVELS_OFF
        ending = end.STUCK if finding == LOWER else _unless_gtol(run, finding)
    else:
        ending = _assess(run, met, final, last)
    lower = ending == end.STUCK or ending == end.SADDLE or ending == end.PLATEAU
    lower &= scouting.scout.f <= here.f
    if run.escapes and lower and run.escaped * problem.coarseness**0.25 >= _MOST_ESCAPES:
        ending = end.CREEPING
    elif run.escapes and lower and not last:
        run.escaped += 1
        run.crept += scouting.fall < scouting.noise
        assign(run.unit, 1.0, scouting.unit)
        first_step = distance(here, scouting.scout, run.unit)
        copy(here, scouting.scout)
        count_step(run)
        ending = end.RAN_AWAY if scouting.bottomless else end.RUNNING
    elif not ending and run.gtol < 0:  # look again when the gap should have closed
        factor = min(max(_CLOSE / distance(here, run.bottom, problem.size), 0.01), 0.9)
        run.alarm = min(run.alarm, factor * here.slope) if here.slope else -1.0
        run.fine = min(run.fine, factor * stride)
    resume(run, first_step)
    return ending


@compiled
def _assess(run: Run, met: bool, final: bool, last: bool) -> int:
    """Compare `here` with the bottom that a scout reaches from it."""
    problem, here, scouting = run.problem, run.here, run.scouting
    if last and here.f - run.best.f > 1e4 * (abs(run.first_value) + abs(run.best.f)):
        return end.OVERFLOWED
    hair = settle(problem, run.descent, scouting, here)
    fall = scouting.fall
    copy(run.bottom, scouting.scout)
    patient = not final and (not run.circling or run.stepper.adaptive)
    near = distance(here, run.bottom, problem.size) <= (_CLOSE if patient else _CLOSE_ENOUGH)
    if final and not last and not run.stepper.kernel:  # a line search fails only in the noise
        near |= fall <= hair + 8 * problem.rounding * abs(here.f)
    bend = 0.25 if met else 1e-3
    if (near or (met and not _is_concave(run, fall, bend))) and not scouting.bottomless:
        finding = examine(problem, run.descent, scouting, run.bottom)
        negligible = min(hair, scouting.noise, 1e6 * scouting.excess, 1e-9 * abs(run.bottom.f))
        drop = max(scouting.fall, run.bottom.f - scouting.scout.f)  # by slopes, and by values
        if finding == LOWER and drop <= negligible and not _went_far(run):
            finding = end.MINIMUM
        if finding != LOWER:
            return end.GTOL_MET if met and finding != end.FLAT else _unless_gtol(run, finding)
        fall += scouting.fall
        if _is_concave(run, fall, 0.25):
            return _saddle_or_plateau(run)
    if (met or final) and _is_concave(run, fall, bend) and (met or not scouting.bottomless):
        return _saddle_or_plateau(run)
    if met or not final:
        return end.GTOL_MET if met else end.RUNNING
    endless = scouting.bottomless
    if not endless and not near and (not last or run.nit >= 10_000):
        endless = examine(problem, run.descent, scouting, run.bottom) == end.LEVELS_OFF
    if not last:
        return end.LEVELS_OFF if endless else end.STUCK
    return end.ENDLESS if endless else end.CIRCLING if run.circling else end.TOO_SLOW


@compiled
def _went_far(run: Run) -> bool:
    """Ground that is barely lower is the same minimum if close by, and a tail if far away."""
    scout, bottom, far = run.scouting.scout.x, run.bottom.x, False
    for j in range(len(bottom)):
        far |= abs(scout[j] - bottom[j]) > _FAR * span(run.problem, bottom, j)
    return far


@compiled
def _unless_gtol(run: Run, finding: int) -> int:
    if run.gtol < 0 or (finding != end.MINIMUM and finding != end.VALLEY):
        return finding
    return end.TOO_SLOW if run.nit >= run.maxiter else end.GTOL_TOO_FINE


@compiled
def _is_concave(run: Run, fall: float, margin: float) -> bool:
    """Whether the scout fell farther than the slope here allows, were the ground convex."""
    g, allowed = run.here.pull, 0.0
    for j in range(len(g)):
        allowed += abs(g[j] * (run.scouting.scout.x[j] - run.here.x[j]))
    return allowed < margin * fall or (run.scouting.bottomless and allowed == 0)


@compiled
def _saddle_or_plateau(run: Run) -> int:
    """Beside a saddle the slope soon doubles; on a plateau it hardly changes."""
    here, way, beside = run.here, run.scouting.way, run.descent.line.trial
    subtract(way, run.scouting.scout.x, here.x)
    share = 1e-3 * min(1.0, (1 + length(here.x)) / length(way)) if length(way) else 0.0
    evaluate_along(run.problem, beside, here, share, way)
    subtract(way, beside.g, here.g)
    return end.SADDLE if length(way) > here.slope or run.scouting.bottomless else end.PLATEAU
