"""Shares many starts among threads."""

import contextlib
import dataclasses
import queue

import numpy as np

from thalweg.descent.rule_steps import make_stepper
from thalweg.native.structs import NOWHERE, Matrix, Vector, addresses_of, aligned
from thalweg.native.threads import spread, thread_count
from thalweg.problem.evaluator import UNLIMITED
from thalweg.problem.task import Task
from thalweg.problem.traced import TracedObjective
from thalweg.solve.conclusion import answer
from thalweg.solve.driver.loop import drive
from thalweg.solve.driver.runner import Runner, rates
from thalweg.solve.driver.state import Goal, Run
from thalweg.solve.methods import Limits, Method
from thalweg.solve.starts.lanes import Batch, Ends, run_batch
from thalweg.verdict.endings import Ending

_LANE_NUMBERS = 512  # variables times lanes, so that a block and its state stay in the L1 cache
_FEWEST_LANES = 16
_ADAPTIVE_STEPS = 1_000  # after these, a lane whose rate may shrink goes to the driver
_JOB_BLOCKS = 4


def run_starts(task: Task, method: Method, limits: Limits, starts: Matrix) -> Ends:
    count = len(starts)
    ending, nit, nfev = np.zeros((3, count), np.int64)
    x, bottom, extent = np.empty((3, *starts.shape))
    ends = Ends(
        starts=starts,
        x=x,
        bottom=bottom,
        extent=extent,
        fun=np.empty(count),
        ending=ending,
        nit=nit,
        nfev=nfev,
    )
    unlimited = limits.maxfev is None and limits.maxtime is None  # threads keep no budget
    objective = task.objective
    whole = objective.program or (
        isinstance(objective, TracedObjective) and objective.needs_no_python()
    )
    threaded, schedule = bool(whole) and unlimited, None
    if threaded and method.rule and callable(method.rule.lr) and limits.maxiter:
        schedule = rates(method.rule.rate, 0, limits.maxiter)
        threaded = len(schedule) == limits.maxiter  # a bad rate matters only to a run that needs it
    if threaded:
        _in_threads(task, method, limits, ends, schedule)
    else:
        _in_turn(task, method, limits, ends)
    return ends


def _in_turn(task: Task, method: Method, limits: Limits, ends: Ends) -> None:
    for row, start in enumerate(ends.starts):
        budget = limits.budget(task, method)
        with Runner(task.starting_at(start), method, limits, budget) as runner:
            run = runner.go()
        if run.ending == Ending.INTERRUPTED and runner.error:
            raise runner.error
        ends.x[row], ends.fun[row], ends.ending[row] = answer(run).x, answer(run).f, run.ending
        ends.bottom[row], ends.extent[row] = run.bottom.x, run.verifier.extent
        ends.nit[row], ends.nfev[row] = run.nit, budget.calls


def _in_threads(
    task: Task, method: Method, limits: Limits, ends: Ends, schedule: Vector | None
) -> None:
    count, rule = len(ends.starts), method.rule
    side_by_side = rule is not None and rule.norm_limits() is None and count >= _FEWEST_LANES
    side_by_side &= task.objective.formula is not None
    width = max(_FEWEST_LANES, min(_LANE_NUMBERS // ends.starts.shape[1], count) // 16 * 16)
    job = width * _JOB_BLOCKS if side_by_side else max(1, min(count // 16, 256))
    abandoned: list[BaseException] = []
    idle: queue.SimpleQueue[tuple[Runner, Batch]] = queue.SimpleQueue()

    def poll(_: Run) -> None:
        if abandoned:
            raise abandoned[0]

    def work(first: int) -> None:
        runner, batch = idle.get()
        batch.first, batch.stop = first, min(first + job, count)
        run_batch(batch)
        idle.put((runner, batch))
        if runner.error and not abandoned:
            raise runner.error

    firsts = range(0, count, job)
    with contextlib.ExitStack() as stack:
        for thread in range(min(thread_count(), len(firsts))):
            if thread and isinstance(task.objective, TracedObjective):
                task = dataclasses.replace(task, objective=task.objective.twin(task.start.x))
            runner = stack.enter_context(Runner(task, method, limits))
            batch = _batch(runner, ends, width if side_by_side else 0)
            runner.run, runner.on_poll = batch.run, poll
            batch.run.next_report = UNLIMITED
            if schedule is not None:
                batch.run.stepper.rates = batch.stepper.rates = schedule
            run_batch.address(batch)
            idle.put((runner, batch))
        spread(work, firsts, lambda: abandoned.append(InterruptedError()))


def _batch(runner: Runner, ends: Ends, width: int) -> Batch:
    run, method, formula = runner.run, runner.method, runner.task.objective.formula
    variables = ends.starts.shape[1]
    x, g = aligned((2, variables, width))
    f, squares, alarms = aligned((3, width))
    block = formula.with_gradient.block() if formula and width else None
    adaptive = method.finds_rate and run.goal != Goal.STEPS
    return Batch(
        run=run,
        drive=drive.address(run),
        ends=ends,
        stepper=make_stepper(method.rule, x.reshape(-1), g.reshape(-1), adaptive=False),
        x=x,
        g=g,
        f=f,
        squares=squares,
        alarms=alarms,
        inputs=addresses_of(list(x), width),
        outputs=addresses_of([f, *g], width),
        work=block.workspace() if block else f,
        function=block.ready(len(ends.starts) * min(run.maxiter, 1000) // 4) if block else NOWHERE,
        steps=min(run.maxiter, _ADAPTIVE_STEPS) if adaptive else run.maxiter,
    )
