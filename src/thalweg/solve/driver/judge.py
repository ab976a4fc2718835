"""What a run does with the verdict: "auto" acts on it, and a chosen method is only compared."""

import math

from thalweg.descent.directions import Direction
from thalweg.descent.linesearch import Search
from thalweg.descent.steps import Descent, begin, has_slowed, note_move, restart, step
from thalweg.native.kernels import compiled
from thalweg.native.vectors import assign, fill, in_units, length, subtract
from thalweg.problem.hessian import has_tape
from thalweg.problem.points import (
    Point,
    by_differences,
    copy,
    distance,
    evaluate,
    evaluate_along,
    measure,
    rise,
    uncertainty,
)
from thalweg.solve.driver.state import Goal, Run, count_step
from thalweg.verdict.curvature import MARGIN, NEAR
from thalweg.verdict.endings import Ending, is_minimum
from thalweg.verdict.evidence import Continuity
from thalweg.verdict.verify import is_dense, verify

# A descent pauses when a step gains this share of its fall. Newton's steps take it from there, if
# the verdict has a matrix.
_PAUSE, _PAUSE_DENSE, _PAUSE_DIFFERENCES = 1e-18, 1e-14, 1e-10
_CLOSE = 1e-7  # of each variable's size: a chosen method that comes this near may stop early
_MOST_ROUNDS, _MOST_OBSTRUCTED = 60, 4
_ROUGH = 1e-3  # of the whole fall: jumps below this are noise, and not features
_MOST_LOOKS = 8


@compiled
def has_paused(run: Run, descent: Descent) -> bool:
    problem = run.problem
    if by_differences(problem):
        return has_slowed(descent, _PAUSE_DIFFERENCES) or descent.gain < problem.noise / 10
    return has_slowed(descent, _PAUSE_DENSE if is_dense(problem, run.hessian) else _PAUSE)


@compiled
def sharpen(run: Run) -> None:
    """Take a slow descent to Newton's steps, or else from L-BFGS to a full matrix."""
    descent = run.descent
    if has_tape(run.problem) and run.problem.smooth and len(run.hessian.matrix):
        descent.exact_hessian = True
    elif descent.curvature.direction == Direction.LBFGS and len(descent.curvature.inverse):
        descent.curvature.direction, descent.curvature.pairs = Direction.BFGS, 0


@compiled
def judge(run: Run, final: bool, last: bool) -> Ending:
    """An ending, or RUNNING. `final` says that the method itself can do no more."""
    problem, here, v = run.problem, run.here, run.verifier
    if by_differences(problem) and not problem.central:
        problem.central = True
        evaluate(problem, here)
    measure(problem, here.x)
    v.steps = 100 + 2 * min(run.nit, 10_000) + 20 * min(len(here.x), 100)
    if last:  # do not spend much more than the caller allowed
        v.steps = min(v.steps, 20 + run.nit)
    met = run.goal == Goal.GTOL and here.norm <= run.gtol
    if run.automatic and not (met or last):
        ending = verify(problem, v, run.hessian, run.descent, here)
        copy(run.bottom, v.home)
    else:
        ending = _assess(run, met, final, last)
    if _adopts_noise(run, ending) and not last:
        return Ending.RUNNING
    if run.automatic and not (last or (met and ending == Ending.GTOL_MET)):
        return _act(run, ending)
    if ending == Ending.RUNNING:  # look again when the gap should have closed
        factor = min(max(_CLOSE / distance(here, run.bottom, problem.size), 0.01), 0.9)
        run.alarm = min(run.alarm, factor * here.norm) if here.norm else -1.0
        begin(run.descent, here, run.descent.length)
    return _unless_gtol(run, ending)


@compiled
def _adopts_noise(run: Run, ending: Ending) -> bool:
    """Go on with the noise that the verdict measured, if the steps so far were misled by it."""
    problem, e = run.problem, run.verifier.evidence
    small_jump = (ending == Ending.JUMP or ending == Ending.FLAT) and (
        problem.noise < e.roughness / 4 < _ROUGH * run.descent.whole_fall
    )
    if not (ending == Ending.NOISIER or small_jump) or run.rounds >= _MOST_ROUNDS:
        return False
    problem.noise = e.roughness / 2 if small_jump else e.noise
    run.rounds += 1
    for _ in range(2):  # the first finds the steps for differences
        evaluate(problem, run.here)
    fill(run.descent.unit, 1.0)
    restart(run.descent, run.here, max(run.descent.longest, run.descent.length))
    return True


@compiled
def _act(run: Run, ending: Ending) -> Ending:
    """Move "auto" to the point that the verdict left, and go on if that is only lower ground."""
    problem, here, descent, e = run.problem, run.here, run.descent, run.verifier.evidence
    lower = ending == Ending.LOWER or ending == Ending.SADDLE or ending == Ending.PLATEAU
    gain = -rise(problem, here, run.bottom)
    moves = lower or is_minimum(ending) or ending == Ending.RAN_AWAY or gain > 0
    if moves and distance(here, run.bottom, problem.size) > 0:
        subtract(descent.s, run.bottom.x, here.x)
        note_move(descent, descent.s, max(gain, 0.0))
        copy(here, run.bottom)
        measure(problem, here.x)
        count_step(run)
    if not lower:
        return _unless_gtol(run, ending)
    run.rounds += 1
    run.obstructed += e.continuity != Continuity.CONTINUOUS
    run.leaps += e.keeps_falling
    run.fades += e.bottoms_out or (run.fades > 0 and gain < problem.rounding * descent.whole_fall)
    if run.leaps > 1:
        return Ending.RAN_AWAY
    if run.fades > 1:
        return Ending.LEVELS_OFF
    if run.obstructed > _MOST_OBSTRUCTED:
        return Ending.EDGE if e.continuity == Continuity.EDGE else Ending.JUMP
    if run.rounds > _MOST_ROUNDS:
        return Ending.RAN_AWAY if run.leaps else Ending.CREEPING
    if not by_differences(problem):
        problem.noise = e.noise
    if descent.curvature.pairs and not e.keeps_falling:
        begin(descent, here, max(descent.length, in_units(descent.s, descent.unit)))
    else:
        if run.nit > 1:  # one move off a saddle at the start says nothing of the units
            assign(descent.unit, 1.0, problem.size)
        restart(descent, here, min(in_units(descent.s, descent.unit), 1.0))
    if run.rounds > 1:
        sharpen(run)
    return Ending.RUNNING


@compiled
def _unless_gtol(run: Run, ending: Ending) -> Ending:
    if run.goal != Goal.GTOL or not is_minimum(ending):
        return ending
    if run.here.norm <= run.gtol:
        return Ending.GTOL_MET
    return Ending.TOO_SLOW if run.nit >= run.maxiter else Ending.GTOL_TOO_FINE


@compiled
def _assess(run: Run, met: bool, final: bool, last: bool) -> Ending:
    """Compare `here` with the bottom that a better method reaches from it."""
    problem, here, bottom, v = run.problem, run.here, run.bottom, run.verifier
    if last and here.f - run.best.f > 1e4 * (abs(run.first_value) + abs(run.best.f)):
        return Ending.OVERFLOWED
    patient = not final and (not run.circling or run.stepper.adaptive)
    tolerance = (_CLOSE if patient else NEAR) * _coarseness(run)
    copy(bottom, here)
    finding, near = Ending.LOWER, False
    for _ in range(_MOST_LOOKS):
        finding = _look_ahead(run)
        near = distance(here, bottom, problem.size) <= tolerance
        if final and not (last or run.stepper.kernel):  # a line search fails only in the noise
            near |= _is_as_low(run)
        near &= not _jump_between(run)
        doubted = final and (not last or run.nit >= 10_000)
        if finding == Ending.RAN_AWAY or not (near or doubted or (met and not _is_concave(run))):
            break
        finding = verify(problem, v, run.hessian, run.verifier.descent, bottom)
        copy(bottom, v.home)  # which Newton's steps may have taken far along a gentle slope
        near &= distance(here, bottom, problem.size) <= MARGIN * tolerance or _is_as_low(run)
        if finding != Ending.LOWER:
            break
    if finding != Ending.LOWER and finding != Ending.RAN_AWAY:
        if (
            met
            and finding != Ending.FLAT
            and finding != Ending.WRONG_SLOPE
            and not _is_concave(run)
        ):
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
    return here.f - bottom.f > explained + _ROUGH * (run.first_value - bottom.f)


@compiled
def _is_as_low(run: Run) -> bool:
    allowed = 10 * uncertainty(run.problem, run.here.f) + 1e-14 * run.descent.whole_fall
    return run.here.f - run.bottom.f <= allowed


@compiled
def _coarseness(run: Run) -> float:
    """How much less finely than usual a method can place a minimum."""
    rough = by_differences(run.problem)
    return 1e4 if run.problem.rounding > 1e-10 or run.problem.noise else 100.0 if rough else 1.0


@compiled
def _look_ahead(run: Run) -> Ending:
    """Take `run.bottom` down by quasi-Newton steps, until they pause."""
    problem, bottom, descent = run.problem, run.bottom, run.verifier.descent
    run.verifier.evidence.lower = False
    descent.curvature.direction = (
        Direction.BFGS
        if len(descent.curvature.inverse) and len(bottom.x) <= 20
        else Direction.LBFGS
    )
    assign(descent.unit, 1.0, problem.size)
    restart(descent, bottom, NEAR)
    descent.whole_fall = max(run.first_value - bottom.f, 0.0)
    subtract(descent.approach, bottom.x, run.here.x)
    for _ in range(run.verifier.steps):
        outcome = step(problem, descent, run.hessian, bottom)
        if outcome == Search.BOTTOMLESS:
            return Ending.RAN_AWAY
        if outcome == Search.FAILED or has_slowed(descent, 1e-8):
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
        allowed < 1e-3 * fall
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
    share = 1e-3 * min(1.0, (1 + length(here.x)) / length(way))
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
        total = math.hypot(total, a.g[j] - b.g[j])
    return total
