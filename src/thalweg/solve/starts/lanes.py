"""Many starts of one problem: rules step through them side by side, in SIMD lanes.

A lane only marches. As soon as one needs a decision, it is handed to the driver with its state.
"""

import math

from thalweg.descent.rule_steps import Stepper, take_step
from thalweg.native.kernels import Halt, Kernel, compiled, vectorised
from thalweg.native.primitives import call, sqrt
from thalweg.native.structs import NOWHERE, Address, Integers, Matrix, Vector, struct
from thalweg.native.vectors import assign, fill
from thalweg.problem.points import Request, ask, clipped
from thalweg.solve.driver.loop import FIRST_LOOK
from thalweg.solve.driver.state import Goal, Run
from thalweg.verdict.endings import went_astray

_POLL_STEPS = 1024
_THINNED = 16  # once only one lane in so many marches, the driver is faster on each alone


@struct
class Ends:
    """A row for each start."""

    starts: Matrix
    x: Matrix
    bottom: Matrix  # the minimum that x stands for
    extent: Matrix  # how far from that a minimum is as good
    fun: Vector
    ending: Integers
    nit: Integers
    nfev: Integers


@struct
class Batch:
    """One thread's means. Lane arrays have a row for each variable and a column for each lane."""

    run: Run
    drive: Address
    ends: Ends
    stepper: Stepper
    x: Matrix
    g: Matrix
    f: Vector
    squares: Vector  # of each lane's gradient
    alarms: Vector  # the square at which a lane is handed over; negative once it has been
    inputs: Integers
    outputs: Integers
    work: Vector
    function: Address = NOWHERE  # a `BlockProgram`, or 0 to run one start at a time
    steps: int = 0  # that lanes may take
    first: int = 0
    stop: int = 0


@Kernel
def run_batch(batch: Batch) -> None:
    """Run the starts from `batch.first` to `batch.stop`."""
    width = len(batch.f) if batch.function else 1
    for first in range(batch.first, batch.stop, width):
        if batch.function:
            _march(batch, first, min(width, batch.stop - first))
        else:
            _finish(batch, first, -1, 0)


@compiled
def _march(batch: Batch, first: int, count: int) -> None:
    x, run, problem = batch.x, batch.run, batch.run.problem
    for lane in range(x.shape[1]):
        batch.alarms[lane] = 0.0 if lane < count else -1.0
        for j in range(len(x)):
            x[j, lane] = batch.ends.starts[first + min(lane, count - 1), j]
    fill(batch.stepper.state, 0.0)
    marching = count
    for done in range(batch.steps + 1):
        if (done + 1) % _POLL_STEPS == 0:
            ask(problem, Request.POLL.value)
        call(batch.function, 0, x.shape[1], batch.inputs, batch.outputs, batch.work)
        if problem.negated:
            for j in range(len(x)):
                assign(batch.g[j], -1.0, batch.g[j])
        crowded = marching * _THINNED > count and done < batch.steps
        if _any_alarm(batch, done == 0) or not crowded:
            for lane in range(count):
                square, alarm = batch.squares[lane], batch.alarms[lane]
                if alarm >= 0 and not (
                    crowded and (alarm < square or run.goal == Goal.STEPS) and square < math.inf
                ):
                    if not square < math.inf or _finish(batch, first + lane, lane, done):
                        _finish(batch, first + lane, -1, 0)  # again, to keep its best point
                    batch.alarms[lane] = -1.0
                    marching -= 1
        if not marching:
            return
        take_step(batch.stepper, done, x.size)
        if problem.bounded:
            for j in range(len(x)):
                _confine(x[j], problem.lower[j], problem.upper[j])


@vectorised
def _any_alarm(batch: Batch, at_start: bool) -> bool:
    """Fill in `squares`, with NaN where a value is not finite, and compare them with `alarms`."""
    squares, alarms, f, run = batch.squares, batch.alarms, batch.f, batch.run
    for lane in range(len(f)):
        squares[lane] = f[lane] - f[lane]
    for j in range(0 if run.goal == Goal.STEPS else len(batch.x)):
        x, g = batch.x[j], batch.g[j]
        low = run.problem.lower[j] if run.problem.bounded else -math.inf
        high = run.problem.upper[j] if run.problem.bounded else math.inf
        for lane in range(len(f)):
            held = ((x[lane] <= low) & (g[lane] > 0)) | ((x[lane] >= high) & (g[lane] < 0))
            squares[lane] += 0.0 if held else g[lane] * g[lane]
    if at_start:
        for lane in range(len(f)):
            if alarms[lane] == 0:
                alarm = FIRST_LOOK**2 * squares[lane] if run.goal == Goal.MINIMUM else run.gtol**2
                alarms[lane] = alarm if alarm < math.inf else 0.0
    calm = math.inf if run.goal == Goal.STEPS else 0.0
    count = 0
    for lane in range(len(f)):
        quiet = (squares[lane] + calm > alarms[lane]) & (squares[lane] < math.inf)
        count += (alarms[lane] >= 0) & (not quiet)
    return count > 0


@vectorised
def _confine(x: Vector, low: float, high: float) -> None:
    for lane in range(len(x)):
        x[lane] = clipped(x[lane], low, high)


@compiled
def _finish(batch: Batch, row: int, lane: int, done: int) -> bool:
    """Let the driver go on from a lane, or from the very start if `lane` is negative.

    Return whether it went astray.
    """
    run, ends, width = batch.run, batch.ends, len(batch.f)
    state = run.stepper.state
    assign(run.problem.origin, 1.0, ends.starts[row])
    for j in range(len(run.here.x)):
        run.here.x[j] = ends.starts[row, j] if lane < 0 else batch.x[j, lane]
    for k in range(len(state)):
        state[k] = 0.0 if lane < 0 else batch.stepper.state[k * width + lane]
    run.nit, run.alarm = (0, 0.0) if lane < 0 else (done, sqrt(batch.alarms[lane]))
    ends.nfev[row] = run.nit - run.problem.nfev
    if call(batch.drive, run, 0):
        raise Halt
    astray = went_astray(run.ending)
    point = run.best if astray else run.here
    assign(ends.x[row], 1.0, point.x)
    assign(ends.bottom[row], 1.0, run.bottom.x)
    assign(ends.extent[row], 1.0, run.verifier.extent)
    ends.fun[row], ends.ending[row], ends.nit[row] = point.f, run.ending, run.nit
    ends.nfev[row] += run.problem.nfev
    return astray
