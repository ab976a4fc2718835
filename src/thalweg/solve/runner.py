"""Sets the compiled driver going, and serves what it asks of Python on the way."""

import ctypes
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.native.structs import (
    NOWHERE,
    Vector,
    address_of,
    addresses_of,
    aligned,
    callback,
)
from thalweg.optimizers.kernels import step_kernel
from thalweg.solve import endings
from thalweg.solve.coasting import coaster
from thalweg.solve.descent import Descent
from thalweg.solve.directions import BFGS, MOST_DENSE, Compass
from thalweg.solve.driver import drive
from thalweg.solve.linesearch import Line
from thalweg.solve.methods import Method
from thalweg.solve.objective import Task
from thalweg.solve.problem import POLL, REFINE, REPORT, Point, Problem
from thalweg.solve.run import Run
from thalweg.solve.scouts import Scouting
from thalweg.solve.stepping import Stepper

NEVER = 2**62
_DEFAULT_STEPS = 100_000
_RATES_AHEAD = 256
_POLL_SECONDS = 0.05
_HOOK = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64)
_NOTHING, _NO_ROWS, _NO_ADDRESSES = np.empty(0), np.empty((0, 1)), np.empty(0, np.int64)


@dataclass(frozen=True)
class Limits:
    gtol: float | None
    maxiter: int

    @classmethod
    def read(cls, gtol: Any, maxiter: Any) -> Self:
        return cls(
            None if gtol is None else checks.number("gtol", gtol, at_least=0),
            _DEFAULT_STEPS if maxiter is None else checks.count("maxiter", maxiter),
        )


class Runner:
    """The memory and the hook of a run. Use it in a `with` block.

    `on_step` is called after every step and ends the run by returning True. `on_poll` is called
    some twenty times a second.
    """

    def __init__(self, task: Task, method: Method, limits: Limits, *, record: bool = False) -> None:
        self.task, self.method = task, method
        self.on_step: Callable[[Run], bool] | None = None
        self.on_poll: Callable[[Run], None] | None = None
        self.error: BaseException | None = None
        self._server = self._serve()
        next(self._server)
        self._hook = _HOOK(self._server.send)
        self.run = self._allocate(limits, record)
        self._polled = time.perf_counter(), 0
        self._offer_coaster(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.close()
        del self._server, self._hook  # they refer back to us, and the arrays may be large

    def go(self) -> Run:
        """Run from the task's start. An exception on the way is raised again here."""
        run = self.run
        run.here.x[:] = self.task.start.x
        scheduled = self.method.rule and callable(self.method.rule.lr)
        run.next_report = 0 if self.on_step or scheduled or len(run.path) else NEVER
        try:
            drive(run)
        except KeyboardInterrupt as late:  # it came during the last stretch of compiled code
            self.error = late
        self._count_work()
        if isinstance(self.error, KeyboardInterrupt):
            run.ending = endings.INTERRUPTED
        elif self.error:
            raise self.error
        return run

    def _allocate(self, limits: Limits, record: bool) -> Run:
        method, start, objective = self.method, self.task.start, self.task.objective
        n, program = len(start.x), objective.program
        vector = iter(np.empty((29, n))).__next__
        bounded = start.box is not None
        here, best, bottom, trial, scout = (
            Point(x=vector(), g=g, pull=vector() if bounded else g, bounded=bounded)
            for g in [vector() for _ in range(5)]
        )
        lower, upper = start.box or (_NOTHING, _NOTHING)
        problem = Problem(
            function=program.ready() if program else NOWHERE,
            work=program.workspace() if program else _NOTHING,
            hook=callback(self._hook),
            negated=self.task.maximize,
            bounded=bounded,
            lower=lower,
            upper=upper,
            rounding=objective.rounding,
            coarseness=objective.coarseness,
            refinable=not objective.refined,
            origin=start.x.copy(),
            reach=vector(),
            size=vector(),
            next_poll=min(2_000, 1 + 2_000_000 // (n + program.size))
            if program
            else 1,  # by then it knows its rounding
        )
        dense = n if n <= MOST_DENSE or method.direction == BFGS else 0
        s, y = np.empty((2, method.memory, n))
        sy, weights = np.empty((2, method.memory))
        compass = Compass(
            diagonal=vector(),
            s=s,
            y=y,
            sy=sy,
            weights=weights,
            inverse=np.empty((dense, dense)),
            scratch=vector(),
        )
        line = Line(way=vector(), trial=trial)
        formula = objective.formula
        return Run(
            problem=problem,
            stepper=make_stepper(method, here.x, here.g),
            descent=Descent(compass=compass, line=line, unit=vector(), s=vector(), y=vector()),
            scouting=Scouting(
                scout=scout,
                kick=vector(),
                unit=vector(),
                way=vector(),
                floor=vector(),
                idle_is_flat=formula is not None and formula.uses_every_variable,
            ),
            here=here,
            best=best,
            bottom=bottom,
            direction=method.direction,
            steep=method.steep,
            overshot=method.overshot,
            escapes=method.escapes,
            whitened=method.whitened,
            gtol=-1.0 if limits.gtol is None else limits.gtol,
            maxiter=limits.maxiter,
            path=np.empty((min(limits.maxiter, 1 + 100_000 // n) + 2, n + 1))
            if record
            else _NO_ROWS,
            unit=vector(),
        )

    def _serve(self) -> Generator[float, int, None]:
        """The hook. As a generator it resumes inside `try`, so not even Ctrl-C can get past it."""
        try:
            request = yield 0.0
            run, objective = self.run, self.task.objective
            evaluate = objective.evaluate
            points = run.here, run.descent.line.trial, run.scouting.scout
            arrays = {address_of(point).value: (point.x, point.g) for point in points}
            while True:
                if request == POLL:
                    self._poll()
                elif request == REPORT:
                    self._report()
                elif request == REFINE:
                    objective.refined = True
                request = yield evaluate(*arrays[request]) if request > REFINE else 0.0
        except GeneratorExit:
            return
        except BaseException as error:
            self.error, self.run.problem.halted = error, True
        while True:
            yield 0.0

    def _poll(self) -> None:
        problem, objective = self.run.problem, self.task.objective
        then, now = self._polled[0], time.perf_counter()
        done = self._count_work()
        problem.rounding, problem.coarseness = objective.rounding, objective.coarseness
        if self.on_poll:
            self.on_poll(self.run)
        problem.next_poll = (
            problem.nfev + 1 + int(done * min(_POLL_SECONDS / (now - then + 1e-9), 8))
        )
        self._polled = time.perf_counter(), problem.nfev

    def _count_work(self) -> int:
        """Return the evaluations since the last poll, and move to faster code if they earn it."""
        problem, program = self.run.problem, self.task.objective.program
        done = problem.nfev - self._polled[1]
        if program:
            problem.function = program.ready(done)
            self._offer_coaster(done)
        return done

    def _offer_coaster(self, steps: int) -> None:
        run, rule, formula = self.run, self.method.rule, self.task.objective.formula
        if not (rule and formula) or callable(rule.lr) or run.stepper.rescaled:
            return
        if not (run.problem.bounded or len(run.path)):
            run.stepper.coaster = coaster(
                formula, rule.traced.arithmetic, self.task.maximize, steps
            )

    def _report(self) -> None:
        run, rule = self.run, self.method.rule
        due = [run.nit + 1 if self.on_step else NEVER]
        if len(run.path):
            if run.nit + 1 >= len(run.path):
                run.path = np.concatenate([run.path, np.empty_like(run.path)])
            due.append(len(run.path) - 1)
        if self.on_step and run.nit and self.on_step(run):
            run.ending, run.problem.halted = endings.CALLED_OFF, True
        elif rule and callable(rule.lr) and run.nit < run.maxiter:
            stepper = run.stepper
            if run.nit >= stepper.first_rate + len(stepper.rates):
                ahead = 1 if self.on_step else _RATES_AHEAD  # a callback may steer the schedule
                stepper.rates = rates(rule.rate, run.nit, min(run.nit + ahead, run.maxiter))
                stepper.first_rate = run.nit
            due.append(stepper.first_rate + len(stepper.rates))
        run.next_report = min(due)


def rates(rate: Callable[[int], float], first: int, stop: int) -> Vector:
    """A schedule's rates from step `first`, cut short before a bad one that may never be needed."""
    found = [rate(first)]
    try:
        for step in range(first + 1, stop):
            found.append(rate(step))
    except (InputError, LookupError):
        pass
    return np.array(found, np.float64)


def make_stepper(method: Method, x: Vector, g: Vector) -> Stepper:
    """A rule's fresh state, for updating the flat array `x` from `g`."""
    rule = method.rule
    mark, before = np.empty((2, len(x)))
    if rule is None:
        none = _NOTHING
        return Stepper(
            mark=mark, before=before, rates=none, state=none, scalars=none, arrays=_NO_ADDRESSES
        )
    arithmetic, scalars = rule.traced
    state = aligned((len(arithmetic.slots), len(x)))
    limits = rule.norm_limits()
    return Stepper(
        kernel=step_kernel(arithmetic, "float64", "float64"),
        arrays=addresses_of([x, g, *state], len(x)),
        scalars=np.array(scalars),
        state=state.reshape(-1),
        rates=_NOTHING,
        rate=0.0 if callable(rule.lr) else rule.lr,
        rescaled=limits is not None,
        low=limits[0] if limits else 0.0,
        high=limits[1] if limits else 0.0,
        adaptive=method.finds_rate,
        mark=mark,
        before=before,
        shrunk=1.0,
    )
