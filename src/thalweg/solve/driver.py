"""The loop that every method runs under."""

import math

from thalweg.native.kernels import Kernel, compiled
from thalweg.native.vectors import assign, fill, largest
from thalweg.solve import descent as descents
from thalweg.solve import endings as end
from thalweg.solve.directions import BFGS, LBFGS
from thalweg.solve.judge import judge
from thalweg.solve.linesearch import BOTTOMLESS, FAILED
from thalweg.solve.problem import (
    RESOLUTION,
    copy,
    evaluate,
    measure,
    ran_away,
)
from thalweg.solve.run import Run, count_step, record, resume
from thalweg.solve.stepping import AT_REST, CIRCLES, WINDOW, advance, coast, progress

FIRST_LOOK = 1e-6  # of the first slope: when a slow method is first examined


@Kernel
def drive(run: Run) -> None:
    """Go on from `run.here.x`, `run.nit` steps after `problem.origin`, and set `run.ending`."""
    problem, here, stepper = run.problem, run.here, run.stepper
    finite = evaluate(problem, here)
    copy(run.best, here)
    copy(run.bottom, here)
    run.first_value, run.escaped, run.crept, run.circling = here.f, 0, 0, 0
    record(run)
    if not finite:
        run.ending = end.BAD_START
        return
    fill(problem.reach, 0.0)
    measure(problem, here.x)
    if not run.nit:
        quick = not stepper.kernel and run.direction >= LBFGS
        run.alarm = 0.0 if quick else FIRST_LOOK * here.slope
    run.alarm, run.fine = (
        (run.alarm, RESOLUTION * min(len(here.x), 100)) if run.gtol < 0 else (run.gtol, 0.0)
    )
    stepper.shrunk, stepper.restarted, stepper.mark_slope = 1.0, 0, here.slope
    assign(stepper.mark, 1.0, here.x)
    fill(run.unit, 1.0)
    far = largest(here.x)
    resume(run, max(min(far / 10, 1.0), far / 1e10) if far else 0.1)
    if run.whitened:
        fill(run.descent.compass.diagonal, 1.0)
        run.descent.compass.settled = True
    run.ending = _loop(run)


@compiled
def _loop(run: Run) -> int:
    stuck = doubtful = False
    while True:
        last = run.nit >= run.maxiter
        ending, before = end.RUNNING, run.nit
        if run.gtol == 0:
            ending = end.STEPS_TAKEN if last else ending
        elif last or stuck or doubtful or run.here.slope <= run.alarm:
            ending = judge(run, stuck or last, last)
        if ending:
            return ending
        if run.nit > before:  # the verdict found lower ground
            stuck = doubtful = False
            continue
        ending, stuck, doubtful = _rule_step(run) if run.stepper.kernel else _search_step(run)
        if ending:
            return end.OVERFLOWED if run.gtol == 0 and ending == end.RAN_AWAY else ending


@compiled
def _rule_step(run: Run) -> tuple[int, bool, bool]:
    """Return an ending, whether the rule can go no farther, and whether to look closer."""
    problem, here, stepper = run.problem, run.here, run.stepper
    if stepper.coaster:
        stop = min(run.maxiter, run.next_report, run.nit + WINDOW - run.nit % WINDOW)
        taken = coast(
            stepper, run.best, run.nit, stop - run.nit - 1, run.alarm if run.gtol else -1.0
        )
        run.nit, problem.nfev = run.nit + taken, problem.nfev + taken
    advance(stepper, here, run.nit)
    finite = evaluate(problem, here)
    closes_window = (run.nit + 1) % WINDOW == 0
    if not finite or (closes_window and run.gtol != 0 and ran_away(problem, here)):
        if here.f <= run.best.f and ran_away(problem, here):
            return end.RAN_AWAY, False, False
        if not stepper.adaptive or run.gtol == 0 or stepper.shrunk < 1e-30:
            outside = math.isnan(here.f + here.slope) and largest(here.x) < 1e30
            return end.LEFT_DOMAIN if outside else end.OVERFLOWED, False, False
        copy(here, run.best)
        fill(stepper.state, 0.0)
        stepper.shrunk, stepper.restarted = stepper.shrunk / 2, run.nit + 1
    count_step(run)
    if not closes_window:
        return end.RUNNING, False, False
    measure(problem, here.x)
    pace = progress(stepper, here)
    run.circling = run.circling + 1 if pace == CIRCLES else 0
    if run.circling and stepper.adaptive and run.gtol != 0:
        stepper.shrunk /= 2
    due = run.circling & (run.circling - 1) == 0 or stepper.adaptive
    return end.RUNNING, pace == AT_REST, pace == CIRCLES and due and run.gtol < 0


@compiled
def _search_step(run: Run) -> tuple[int, bool, bool]:
    outcome = descents.step(run.problem, run.descent, run.here)
    if outcome != FAILED or run.gtol == 0:
        measure(run.problem, run.here.x)
        count_step(run)
    if run.escapes and run.direction != BFGS and run.nit == 200 + 2 * len(run.here.x):
        resume(run, run.descent.length)
    ending = end.RAN_AWAY if outcome == BOTTOMLESS else end.RUNNING
    return ending, outcome == FAILED, run.descent.stride <= run.fine
