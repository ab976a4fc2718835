"""Any method under constraints, as the inner method of an augmented Lagrangian.

This is the method of Powell, Hestenes and Rockafellar, with the schedule of Birgin and Martínez
(2014). A feasible point that minimises it, with multipliers that have settled, is a constrained
minimum, so the verdict on bounded descent carries over.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from thalweg.native.structs import Vector
from thalweg.problem.constrained.model import Model
from thalweg.problem.evaluator import Budget
from thalweg.problem.objective import Objective
from thalweg.problem.points import Derivatives
from thalweg.problem.task import Start, Task
from thalweg.solve.conclusion import answer, last_rate
from thalweg.solve.constrained.course import Course, End
from thalweg.solve.constrained.soundness import has_gap
from thalweg.solve.driver.refinement import refine
from thalweg.solve.driver.runner import Runner
from thalweg.solve.driver.state import Run
from thalweg.solve.methods import Limits, Method
from thalweg.solve.rate_trial import with_rate
from thalweg.solve.result import FEASIBLE
from thalweg.verdict.endings import Ending, went_astray

MOST_VARIABLES, MOST_CALLS = 200, 20_000  # where it follows an interior point that is in doubt
_FIRST_PENALTY, _MOST_PENALTY = 10.0, 1e12  # on scaled rows, beside an objective of slope 1
_SETTLED = 1e-8  # the scaled violation, and the scaled gradient, at which the rounds end
_FIRST_TOLERANCE = 1e-2
_STEPS = 50  # in the first round of a rule


class Augmented(Objective):
    """f + Σ (penalty/2)·(how far each row, shifted by its multiplier, lies beyond its limits)².

    It is in f's own units, so that a rule's rate means what it does without constraints.
    """

    def __init__(self, model: Model, x: Vector) -> None:
        self.model, (self.size, scale, _) = model, model.measure(x)
        self.scale, self.unit = scale[1:], 1 / abs(scale[0])
        self.penalty, self.multipliers = _FIRST_PENALTY, np.zeros(len(self.scale))
        self.weights = np.concatenate([np.sign(scale[:1]), self.multipliers])
        self.derivatives = min(model.parts.derivatives, Derivatives.GIVEN)

    def value(self, x: Vector) -> float:
        model, stiffness = self.model, self.penalty * self.unit * self.scale**2
        model.x[:] = x
        model.evaluate()
        shifted = model.values[1:] + self.multipliers / stiffness
        beyond = shifted - shifted.clip(model.constraints.lower, model.constraints.upper)
        self.weights[1:] = stiffness * beyond
        return float(self.weights[0] * model.values[0] + self.weights[1:] @ beyond / 2)

    def end_at(self, x: Vector, ending: Ending) -> End:
        self.evaluate(x, np.empty_like(x))
        return End.at(self.model, ending, self.weights.copy())

    def evaluate(self, x: Vector, g: Vector) -> float:
        if math.isfinite(value := self.value(x)):
            self.model.differentiate()
        g[:] = self.model.gradient(self.weights) if math.isfinite(value) else math.nan
        return value

    def update_multipliers(self) -> float:
        """Return how far they moved, as a scaled violation."""
        moved = np.abs(self.weights[1:] - self.multipliers) / self.scale
        self.multipliers[:] = self.weights[1:]
        return float(moved.max() / (self.penalty * self.unit))


def descend(model: Model, x: Vector, method: Method, gtol: float | None, course: Course) -> End:
    """For a chosen method, GTOL_MET says only that the point is feasible and stationary."""
    objective = Augmented(model, x)
    before, tolerance = math.inf, _FIRST_TOLERANCE
    slope = objective.unit / objective.size.max()
    last, rounds = _SETTLED * slope if gtol is None else gtol, _Rounds(objective, method, course)
    while course.left > 0:
        aim = None if method.automatic else max(tolerance * slope, last) * (gtol != 0)
        run = rounds.run(x, aim)
        end = objective.end_at(answer(run).x.copy(), ending := Ending(run.ending))
        if went_astray(ending) or ending is Ending.BAD_START:
            too_weak = ending is Ending.RAN_AWAY and end.violation > FEASIBLE
            if not too_weak or objective.penalty >= _MOST_PENALTY:
                return dataclasses.replace(end, ending=Ending.JAMMED) if too_weak else end
            objective.penalty *= 100
            continue
        x, moved = end.x, objective.update_multipliers()
        if ending in (Ending.TOO_SLOW, Ending.CIRCLING, Ending.ENDLESS, Ending.STEPS_TAKEN):
            continue
        steady = ending is not Ending.GTOL_MET or run.here.norm <= last
        feasible, visible = end.violation <= FEASIBLE / 10, moved > _SETTLED / 10
        settled = steady and moved <= _SETTLED and feasible
        if settled and not has_gap(objective.model, end):
            return end
        if moved >= before / 2 and (settled or visible or not feasible):
            if objective.penalty >= _MOST_PENALTY:
                stuck = Ending.INFEASIBLE if visible and end.violation > FEASIBLE else Ending.JAMMED
                return dataclasses.replace(end, ending=stuck)
            objective.penalty *= 10
        before, tolerance = moved, min(tolerance, moved) / 10
    return objective.end_at(x, Ending.TOO_SLOW if gtol != 0 else Ending.STEPS_TAKEN)


class _Rounds:
    """A rule that was given with its rate keeps its state and its schedule from round to round.

    One that was given by name starts afresh, at a rate found for that round.
    """

    def __init__(self, objective: Augmented, method: Method, course: Course) -> None:
        self._objective, self._method, self._course = objective, method, course
        self._state: Any = None

    def run(self, x: Vector, gtol: float | None) -> Run:
        course, start = self._course, self._objective.model.task.start
        task = Task(self._objective, Start(start.layout, x, start.box))
        steps = (
            course.left if self._method.rule is None else min(_STEPS + course.nit // 4, course.left)
        )
        method = with_rate(task, self._method, steps, Budget())
        course.rate = course.rate or method.rate
        self._done = first = course.nit * (self._state is not None)
        with Runner(task, method, limits := Limits(gtol, first + steps)) as runner:
            runner.on_step, runner.run.nit = self._on_step, first
            if self._state is not None:
                runner.run.stepper.state[:] = self._state
            run = runner.go()
            if not runner.error:
                refine(runner, limits, Budget())
        if runner.error:
            raise runner.error
        course.last_rate = last_rate(method, run)
        if method.rule and not method.finds_rate:
            self._state = run.stepper.state.copy()
        return run

    def _on_step(self, run: Run) -> bool:
        model = self._objective.model
        if run.nit > self._done:
            if (model.x != run.here.x).any():
                model.move_to(run.here.x)
            self._course.step(model)
        return False
