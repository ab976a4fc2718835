"""A second opinion on an end at which the interior-point method found f level.

A floor may seem level only because the variables' sizes are wrong or they are nearly collinear, or
it may be a tail. The verdict on bounded descent needs no sizes, so it is asked about the augmented
Lagrangian there.
"""

import contextlib
import dataclasses
import math

import numpy as np

from thalweg.native.structs import Vector
from thalweg.problem.constrained.model import Model
from thalweg.problem.evaluator import OutOfCalls
from thalweg.problem.points import CLEARLY, uncertainty
from thalweg.problem.task import Start, Task
from thalweg.solve.conclusion import answer
from thalweg.solve.constrained.attempt import NEARBY_MU, Attempts, is_lower
from thalweg.solve.constrained.augmented import (
    MOST_CALLS,
    MOST_VARIABLES,
    Augmented,
    descend_on,
    finished,
)
from thalweg.solve.constrained.course import End
from thalweg.solve.constrained.units import of_curvatures
from thalweg.solve.driver.runner import Runner
from thalweg.solve.driver.state import Run
from thalweg.solve.methods import Limits, Method
from thalweg.solve.result import FEASIBLE
from thalweg.verdict.endings import Ending
from thalweg.verdict.evidence import Floor

_NO_MINIMUM = (Ending.LEVELS_OFF, Ending.FLAT)
_LOOK = Limits(None, 200)
_NEGLIGIBLE = 1e-9  # of f's height: about what an interior point leaves of a flat minimum
_ROOMY = 1e3  # times that height: a unit for f that leaves the multipliers their digits


def checked(attempts: Attempts, start: End, end: End, method: Method) -> End:
    """The end itself, a truer ending for it, or a lower end."""
    model, course = attempts.given, attempts.course
    level = end.ending in (Ending.VALLEY, *_NO_MINIMUM) and end.violation <= FEASIBLE
    if not level or model.is_linear or len(end.x) > MOST_VARIABLES or course.left <= 0:
        return end
    height = abs(end.values[0]) + min(1.0, abs(start.values[0]))  # the start may be at a pole
    if end.succeeded and not model.parts.called and _ROOMY * height * abs(end.weights[0]) >= 1:
        return end  # its derivatives were exact, and its scale of f was fine enough
    found, run = _look(_resumed(model, end, height), end, method)
    blur = uncertainty(run.problem, run.first_value) + run.verifier.evidence.noise
    fell = run.first_value - run.best.f > CLEARLY * blur + _NEGLIGIBLE * height
    if found.ending is Ending.RAN_AWAY and (run.verifier.evidence.floor == Floor.TAIL or not fell):
        found.ending = Ending.LEVELS_OFF  # as it had no fall of its own
    if found.ending in _NO_MINIMUM and found.violation <= FEASIBLE:
        return found
    if not fell:
        return _as_strict_as(found, end)
    units = of_curvatures(model, run.verifier.curvatures, height)
    other = Attempts(model, course, attempts.gtol, units=units).make(found.x, mu=NEARBY_MU)
    if other.ending is Ending.MINIMUM and other.succeeded and not is_lower(end, other):
        return other
    other = dataclasses.replace(other, ending=Ending.JAMMED)
    with model.parts.budget.limited(MOST_CALLS), contextlib.suppress(OutOfCalls):
        other = descend_on(_resumed(model, found, height, units), found.x, method, None, course)
    weights = other.weights / abs(other.weights[0] * (height or 1.0))
    if is_lower(other, dataclasses.replace(end, weights=weights)):
        return other if end.succeeded or other.ending is Ending.MINIMUM else end
    return _as_strict_as(other, end)


def _resumed(model: Model, end: End, height: float, units: Vector | None = None) -> Augmented:
    """In a narrow valley the scale of f's values is far below that of its slopes."""
    objective = Augmented(model, end.x, units)
    objective.derivatives = model.parts.derivatives  # so differences find their steps afresh
    objective.multipliers[:] = end.weights[1:] / abs(end.weights[0])
    forces = np.abs(objective.multipliers / objective.scale).sum()
    objective.unit = min(objective.unit, _ROOMY * height + forces or math.inf)
    return objective


def _look(objective: Augmented, end: End, method: Method) -> tuple[End, Run]:
    start = objective.model.task.start
    with Runner(Task(objective, Start(start.layout, end.x, start.box)), method, _LOOK) as runner:
        runner.run.problem.origin[:] = start.x
        runner.run.verifier.curvatures.fill(0)  # in case the look ends before any verdict
        run = finished(runner, _LOOK)
    found = objective.end_at(answer(run).x.copy(), Ending(run.ending))
    found.variable = run.verifier.evidence.variable
    return found, run


def _as_strict_as(other: End, end: End) -> End:
    strict = other.ending is Ending.MINIMUM and end.succeeded
    return dataclasses.replace(end, ending=other.ending) if strict else end
