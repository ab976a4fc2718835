"""The state of one run, and its bookkeeping."""

from enum import IntEnum

from thalweg.descent.directions import Direction
from thalweg.descent.rule_steps import Stepper
from thalweg.descent.steps import Descent
from thalweg.native.kernels import compiled
from thalweg.native.structs import NOWHERE, Address, Matrix, struct
from thalweg.problem.hessian import Hessian
from thalweg.problem.points import Point, Problem, Request, ask, copy
from thalweg.verdict.endings import Ending
from thalweg.verdict.verifier import Verifier


class Goal(IntEnum):
    MINIMUM = 0
    GTOL = 1
    STEPS = 2  # take them all, and give no verdict


@struct
class Run:
    problem: Problem
    hessian: Hessian
    stepper: Stepper
    descent: Descent
    verifier: Verifier
    here: Point
    best: Point
    bottom: Point  # where a better method would end from `here`
    direction: Direction
    automatic: bool  # "auto", which goes on from any lower ground that the verdict finds
    whitened: bool
    goal: Goal
    gtol: float
    maxiter: int
    path: Matrix  # a row for each point, its value last; empty if not recorded
    original: Address = NOWHERE  # the blank run whose arrays this one borrows
    next_report: int = 0
    nit: int = 0
    ending: Ending = Ending.RUNNING
    first_value: float = 0.0
    alarm: float = 0.0  # a norm of the gradient at which to look closer
    rounds: int = 0  # of the verdict, after which the run went on
    obstructed: int = 0  # of those, the ones at a jump or an edge
    leaps: int = 0  # and the ones at which f fell as far as was looked
    fades: int = 0  # and the ones at which it fell a little more, to another level floor
    circling: int = 0  # windows in a row
    stuck: bool = False  # the last step could go no farther,
    paused: bool = False  # or it calls for a closer look
    stepwise: bool = False
    midway: bool = False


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
        ask(run.problem, Request.REPORT.value)
