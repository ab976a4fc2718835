"""A second opinion on an end at which the interior-point method found f level.

A floor may seem level only because the variables' sizes are wrong or they are nearly collinear, or
it may be a tail. The verdict on bounded descent needs no sizes, so it is asked about the augmented
Lagrangian there.
"""

import dataclasses
import math

import numpy as np

from thalweg.native.structs import Vector
from thalweg.problem.constrained.model import Model, sums_by
from thalweg.problem.evaluator import OutOfCalls
from thalweg.problem.points import CLEARLY, uncertainty
from thalweg.problem.sizes import sizes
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
from thalweg.solve.constrained.soundness import NEARLY, is_above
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
    fine = _ROOMY * height * abs(end.weights[0]) >= 1
    if end.succeeded and fine and not (model.parts.called or end.striding):
        return end  # its derivatives were exact, its scale of f was fine, and it came to rest
    found, run = _look(_resumed(model, end, height), end, method, model.task.start.x)
    blur = uncertainty(run.problem, run.first_value) + run.verifier.evidence.noise
    fell = run.first_value - run.best.f > CLEARLY * blur + _NEGLIGIBLE * height
    on_tail = run.verifier.evidence.floor == Floor.TAIL
    if found.ending is Ending.RAN_AWAY and (on_tail or not fell):
        found.ending = Ending.LEVELS_OFF  # as it had no fall of its own
        # Far from the start, mere rounding then looks endless. Exact slopes tell it from a tail.
        if end.succeeded and not (on_tail or model.parts.called):
            again, _ = _look(_resumed(model, end, height), end, method, end.x)
            found = again if again.succeeded else found
    if found.ending in _NO_MINIMUM and found.violation <= FEASIBLE:
        return found
    if not (fell or is_above(model, end, found, NEARLY)):
        return _as_strict_as(found, end)
    units = of_curvatures(model, run.verifier.curvatures, height)
    other = Attempts(model, course, attempts.gtol, units=units).make(found.x, mu=NEARBY_MU)
    if other.ending is Ending.MINIMUM and other.succeeded and not is_lower(end, other):
        return other
    other = dataclasses.replace(other, ending=Ending.JAMMED)
    with model.parts.budget.limited(MOST_CALLS):
        try:
            other = descend_on(_resumed(model, found, height, units), found.x, method, None, course)
        except OutOfCalls:
            assert course.last
            if end.succeeded and is_above(model, end, course.last, NEARLY):
                return dataclasses.replace(course.last, ending=Ending.JAMMED, weights=end.weights)
    weights = other.weights / abs(other.weights[0] * (height or 1.0))
    if is_lower(other, dataclasses.replace(end, weights=weights)):
        return other if end.succeeded or other.ending is Ending.MINIMUM else end
    return _as_strict_as(other, end)


def _resumed(model: Model, end: End, height: float, units: Vector | None = None) -> Augmented:
    """In a narrow valley the scale of f's values is far below that of its slopes.

    The rows hardly change along it, so their slopes over the sizes would give too weak a penalty.
    """
    objective = Augmented(model, end.x, units)
    objective.derivatives = model.parts.derivatives  # so differences find their steps afresh
    objective.multipliers[:] = end.weights[1:] / abs(end.weights[0])
    forces = np.abs(objective.multipliers / objective.scale).sum()
    unit = min(objective.unit, _ROOMY * height + forces or math.inf)
    stiffness = np.maximum(unit * objective.scale**2, _stiffness(model, end))
    energy = float(np.sum(objective.multipliers**2 / stiffness))
    objective.unit = min(unit, _ROOMY * height + energy or math.inf)
    objective.scale = np.sqrt(stiffness / objective.unit)
    return objective


def _stiffness(model: Model, end: End) -> Vector:
    """For each row, f's curvature per unit of it, along the variable that moves it most cheaply.

    With the Hessian H and the row's slopes a, this is at least 1/(a·H⁻¹a), however collinear the
    variables are. So a penalty of k times this cuts the multiplier's error to 1/(1 + k) in a round,
    and adds at most k times H's own diagonal. The model must be at the end.
    """
    model.weights[:] = end.weights / abs(end.weights[0])
    model.curve(sizes(end.x, model.box, model.task.start.x), afresh=True)
    own = model.curvatures * (model.firsts == model.seconds)
    diagonal = sums_by(model.firsts, own, len(end.x))
    least = np.full(len(end.values), np.inf)
    np.fmin.at(least, model.rows, np.abs(diagonal[model.columns]) / model.slopes**2)
    return np.where(np.isfinite(least), least, 0.0)[1:]


def _look(objective: Augmented, end: End, method: Method, origin: Vector) -> tuple[End, Run]:
    start = objective.model.task.start
    with Runner(Task(objective, Start(start.layout, end.x, start.box)), method, _LOOK) as runner:
        runner.run.problem.origin[:] = origin
        runner.run.verifier.curvatures.fill(0)  # in case the look ends before any verdict
        run = finished(runner, _LOOK)
    found = objective.end_at(answer(run).x.copy(), Ending(run.ending))
    found.variable = run.verifier.evidence.variable
    return found, run


def _as_strict_as(other: End, end: End) -> End:
    strict = other.ending is Ending.MINIMUM and end.succeeded
    return dataclasses.replace(end, ending=other.ending) if strict else end
