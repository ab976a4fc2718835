"""The state of one run, and its bookkeeping."""

from thalweg.native.kernels import compiled
from thalweg.native.structs import Matrix, Vector, struct
from thalweg.solve import descent as descents
from thalweg.solve.descent import Descent
from thalweg.solve.directions import BFGS, reset
from thalweg.solve.problem import (
    REPORT,
    Point,
    Problem,
    ask,
    copy,
)
from thalweg.solve.scouts import Scouting
from thalweg.solve.stepping import Stepper


@struct
class Run:
    problem: Problem
    stepper: Stepper
    descent: Descent
    scouting: Scouting
    here: Point
    best: Point
    bottom: Point  # where a better method would end from `here`
    direction: int
    steep: float  # the line search's limits
    overshot: float
    escapes: bool  # may jump to lower ground that the verdict finds
    whitened: bool
    gtol: float  # negative for the test that needs no scale
    maxiter: int
    path: Matrix  # a row for each point, its value last; empty if not recorded
    unit: Vector
    next_report: int = 0
    nit: int = 0
    ending: int = 0
    first_value: float = 0.0
    alarm: float = 0.0  # a slope at which to look closer,
    fine: float = 0.0  # and a stride
    escaped: int = 0
    crept: int = 0  # escapes that gained next to nothing
    circling: int = 0  # windows in a row


@compiled
def count_step(run: Run) -> None:
    run.nit += 1
    if run.here.f <= run.best.f:
        copy(run.best, run.here)
    record(run)


@compiled
def record(run: Run) -> None:
    if len(run.path):
        row, x = run.path[run.nit], run.here.x
        for j in range(len(x)):
            row[j] = x[j]
        row[len(x)] = run.here.f
    if run.nit >= run.next_report:
        ask(run.problem, REPORT)


@compiled
def resume(run: Run, first_step: float) -> None:
    """Start the method afresh. "auto" takes this as the sign that it needs a full matrix."""
    descent = run.descent
    struggling = run.escapes and run.nit > 0 and len(descent.compass.inverse) > 0
    descent.compass.kind = BFGS if struggling else run.direction
    descent.line.steep, descent.line.overshot = run.steep, run.overshot
    reset(descent.compass, run.here.pull, run.unit, first_step)
    descents.begin(descent, run.here, run.unit, first_step)
