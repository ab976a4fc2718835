"""Finds a learning rate for a rule that was given by name. Every rule gets the same trial."""

import dataclasses
import math

import numpy as np

from thalweg.graph.nodes import Graph
from thalweg.native.structs import Vector
from thalweg.optimizers.rule import Rule
from thalweg.optimizers.tracing import State
from thalweg.problem.evaluator import Budget, Evaluator
from thalweg.problem.task import Task
from thalweg.solve.driver.memory import release
from thalweg.solve.driver.runner import Runner
from thalweg.solve.driver.state import Run
from thalweg.solve.methods import Limits, Method, read_method
from thalweg.verdict.endings import Ending

_FACTORS = 10 ** (np.arange(-12, 7) / 3)  # on the rate whose first step is a line search's
_LONG, _SHORT = 1_000, 100  # steps in a trial
_COMPILED_WORK = 5_000_000  # operations: a formula whose long trial takes more gets the short one


def with_rate(task: Task, method: Method, maxiter: int, budget: Budget) -> Method:
    """The method with its rate chosen.

    The winner is the rate that spends the trial's steps closest in value to the nearest minimum.
    One that first climbs far above the start wins by luck, so it counts only if all others crawl.
    """
    if not method.finds_rate or method.rule is None:
        return method
    rule, x0, program = method.rule, task.start.x, task.objective.program
    cheap = program and (program.size + 10 * len(x0)) * _LONG <= _COMPILED_WORK
    steps = max(min(maxiter, _LONG if cheap else _SHORT), 1)

    def at(rate: float) -> Method:
        return dataclasses.replace(method, rule=dataclasses.replace(rule, lr=rate))

    def trial(candidate: Method, limits: Limits) -> tuple[Run, Vector]:
        values: list[float] = []
        with Runner(task, candidate, limits, budget, record=bool(cheap)) as runner:
            if not cheap:
                runner.on_step = lambda run: bool(values.append(run.here.f))  # type: ignore[func-returns-value]
            run = runner.go()
            if runner.error:
                raise runner.error
        return run, run.path[1 : run.nit + 1, -1] if cheap else np.array(values)

    line, _ = trial(read_method("steepest", len(x0)), Limits(0.0, 1))
    if line.ending == Ending.BAD_START:
        return method
    reach = float(np.abs(line.best.x - x0).max()) * (line.ending == Ending.STEPS_TAKEN)
    reach = reach or 0.1 * (float(np.abs(x0).max()) or 1.0)
    slope = np.empty_like(x0)
    Evaluator(task, budget).evaluate(x0, slope)
    moved = _first_step(rule, float(np.abs(slope[np.isfinite(slope)]).max(initial=0)))
    if not 0 < moved < math.inf:
        return method  # no slope here: any rate will do
    ahead = trial(read_method("lbfgs", len(x0)), Limits(0.0, steps))[0]
    if ahead.ending != Ending.STEPS_TAKEN:  # no bottom to race to: go gently
        return at(float(f"{reach / moved / 20:.2g}"))
    bottom, height = ahead.best.f, line.first_value - ahead.best.f
    floor = 1e-20 * height + 1e-15 * abs(bottom) + 1e-300

    def score(rate: float) -> tuple[bool, float]:
        run, values = trial(at(rate), Limits(0.0, steps))
        ending = run.ending
        release(run)
        if ending != Ending.STEPS_TAKEN:
            return True, math.inf
        gaps = np.abs(values - bottom) + floor
        sound = values.max() <= line.first_value + height and gaps[-1] < height / 10
        return not sound, float(np.log(gaps) @ np.arange(1, steps + 1))

    candidates = [float(f"{reach / moved * factor:.2g}") for factor in _FACTORS]
    return at(min(candidates, key=score))


def _first_step(rule: Rule, slope: float) -> float:
    """How far a rule moves on its first step, at a rate of 1."""
    graph = Graph()
    one = graph.number(1)
    state = State(graph)
    vars(state).update(dict.fromkeys(rule.traced.arithmetic.slots, graph.number(0)))
    return abs(rule.step(graph.number(slope), state, one, one).value or 0.0)
