"""The ending of a chosen method, whose point is compared with where a better one goes from it."""

import numpy as np

from thalweg.descent.directions import FEW, Direction
from thalweg.descent.linesearch import Search
from thalweg.descent.steps import has_slowed, restart, step
from thalweg.native.kernels import compiled
from thalweg.native.vectors import assign, length, subtract
from thalweg.problem.hessian import has_tape
from thalweg.problem.points import (
    Point,
    by_differences,
    copy,
    distance,
    evaluate_along,
    is_noisy,
    uncertainty,
)
from thalweg.solve.driver.state import Run
from thalweg.verdict.curvature import NEAR, RADIUS
from thalweg.verdict.endings import Ending
from thalweg.verdict.verify import verify

CLOSE = 1e-7  # of each variable's size: a chosen method that comes this near may stop early
ROUGH = 1e-3  # of the whole fall: jumps below this are noise, and not features
_MOST_LOOKS = 8
_MANY_STEPS = 10_000  # a run that ends after so many has earned a whole verdict
_BLOWN_UP = 1e4  # times f's first and best values: a last one so much higher has diverged
_AS_LOW = 1e-14  # of the whole fall: the rounding of the terms that may cancel in f
_AS_LOW_AT_KINKS = 1e3  # times the blur: there, a point that is near can still be far higher
_SLOWED = 1e-8  # of its fall: a look ahead ends at a step that gains less
_CONCAVE = 1e-3  # of a fall: the most that the slope here explains, at a saddle or on a plateau
_BESIDE = 1e-3  # of the way to the bottom: where the slope's change tells those two apart


@compiled
def assess(run: Run, met: bool, final: bool, last: bool) -> Ending:
    """Compare `here` with the bottom that a better method reaches from it."""
    problem, here, bottom, v = run.problem, run.here, run.bottom, run.verifier
    if last and here.f - run.best.f > _BLOWN_UP * (abs(run.first_value) + abs(run.best.f)):
        return Ending.OVERFLOWED
    patient = not final and (not run.circling or run.stepper.adaptive)
    tolerance = (CLOSE if patient else NEAR) * _coarseness(run)
    copy(bottom, here)
    finding, near = Ending.LOWER, False
    for _ in range(_MOST_LOOKS):
        finding = _look_ahead(run)
        near = distance(here, bottom, problem.size) <= tolerance
        if final and not (last or run.stepper.kernel):  # a line search fails only in the noise
            near |= _is_as_low(run)
        near &= not _jump_between(run)
        doubted = final and (not last or run.nit >= _MANY_STEPS)
        if finding == Ending.RAN_AWAY or not (near or doubted or (met and not _is_concave(run))):
            break
        finding = verify(problem, v, run.hessian, run.verifier.descent, bottom)
        copy(bottom, v.home)  # which Newton's steps may have taken far along a gentle slope
        near &= distance(here, bottom, problem.size) <= RADIUS * tolerance or _is_as_low(run)
        near &= not (v.among_kinks and here.f - bottom.f > _AS_LOW_AT_KINKS * v.blur)
        if finding != Ending.LOWER:
            break
    if finding != Ending.LOWER and finding != Ending.RAN_AWAY:
        misleading = finding == Ending.FLAT or finding == Ending.WRONG_SLOPE
        if met and not (misleading or _is_concave(run)):
            return Ending.GTOL_MET
        if near or finding == Ending.WRONG_SLOPE or finding == Ending.NOISIER:
            return finding
    running = last and finding == Ending.RAN_AWAY and here.norm > NEAR * run.descent.first_norm
    if (met or final or run.verifier.evidence.lower) and not running and _is_concave(run):
        return _saddle_or_plateau(run, finding == Ending.RAN_AWAY)
    if met or not final:
        return Ending.GTOL_MET if met else Ending.RUNNING
    endless = finding == Ending.RAN_AWAY or finding == Ending.LEVELS_OFF
    if not last:
        return Ending.LEVELS_OFF if endless else Ending.LOWER
    return Ending.ENDLESS if endless else Ending.CIRCLING if run.circling else Ending.TOO_SLOW


@compiled
def _jump_between(run: Run) -> bool:
    """Whether a piecewise formula falls to `run.bottom` by far more than its slope explains."""
    here, bottom, explained = run.here, run.bottom, uncertainty(run.problem, run.here.f)
    if run.problem.smooth or not has_tape(run.problem):
        return False
    for j in range(len(here.x)):
        explained += 10 * abs(here.g[j] * (here.x[j] - bottom.x[j]))
    return here.f - bottom.f > explained + ROUGH * (run.first_value - bottom.f)


@compiled
def _is_as_low(run: Run) -> bool:
    allowed = 10 * uncertainty(run.problem, run.here.f) + _AS_LOW * run.descent.whole_fall
    return run.here.f - run.bottom.f <= allowed


@compiled
def _coarseness(run: Run) -> float:
    """How much less finely than usual a method can place a minimum."""
    return 1e4 if is_noisy(run.problem) else 100.0 if by_differences(run.problem) else 1.0


@compiled
def _look_ahead(run: Run) -> Ending:
    """Take `run.bottom` down by quasi-Newton steps, until they pause."""
    problem, bottom, descent = run.problem, run.bottom, run.verifier.descent
    run.verifier.evidence.lower = False
    descent.curvature.direction = Direction.BFGS if len(bottom.x) <= FEW else Direction.LBFGS
    assign(descent.unit, 1.0, problem.size)
    restart(descent, bottom, NEAR)
    descent.whole_fall = max(run.first_value - bottom.f, 0.0)
    subtract(descent.approach, bottom.x, run.here.x)
    for _ in range(run.verifier.steps):
        outcome = step(problem, descent, run.hessian, bottom)
        if outcome == Search.BOTTOMLESS:
            return Ending.RAN_AWAY
        if outcome == Search.FAILED or has_slowed(descent, _SLOWED):
            break
    return Ending.LOWER


@compiled
def _is_concave(run: Run) -> bool:
    """Whether the bottom is far lower than the slope here would allow, were the ground convex."""
    here, bottom, allowed = run.here, run.bottom, 0.0
    for j in range(len(here.x)):
        allowed += abs(here.projected[j] * (bottom.x[j] - here.x[j]))
    fall = here.f - bottom.f
    return (
        allowed < _CONCAVE * fall
        and fall > uncertainty(run.problem, here.f)
        and distance(here, bottom, run.problem.size) > NEAR
    )


@compiled
def _saddle_or_plateau(run: Run, bottomless: bool) -> Ending:
    """Beside a saddle the slope soon doubles; on a plateau it hardly changes. At a jump or a kink
    of a piecewise formula there is neither.
    """
    here, way, beside = run.here, run.verifier.way, run.verifier.probe
    subtract(way, run.bottom.x, here.x)
    share = _BESIDE * min(1.0, (1 + length(here.x)) / length(way))
    evaluate_along(run.problem, beside, here, share, way)
    fall, turn = here.f - beside.f, _change_of_slope(here, beside)
    if not (turn > here.norm or bottomless):
        return Ending.PLATEAU
    if has_tape(run.problem) and not run.problem.smooth:  # what stays on the way in is not a bend
        evaluate_along(run.problem, beside, here, share / 16, way)
        if here.f - beside.f > fall / 2 > uncertainty(run.problem, here.f):
            return Ending.JUMP
        if _change_of_slope(here, beside) > turn / 2:
            return Ending.LOWER
    return Ending.SADDLE


@compiled
def _change_of_slope(a: Point, b: Point) -> float:
    total = 0.0
    for j in range(len(a.g)):
        total = np.hypot(total, a.g[j] - b.g[j])
    return total
