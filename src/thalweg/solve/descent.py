"""One step of a line-search method: a direction, a search along it, and the lesson learnt."""

import math

from thalweg.native.kernels import compiled
from thalweg.native.primitives import sqrt
from thalweg.native.structs import Vector, struct
from thalweg.native.vectors import assign, in_units, subtract
from thalweg.solve.directions import BFGS, FEW, LBFGS, Compass, learn, point_downhill, reset
from thalweg.solve.linesearch import BOTTOMLESS, FAILED, FOUND, Line, search, slope_along
from thalweg.solve.problem import Point, Problem, blocked, copy

_IDLE_STEPS = 300


@struct
class Descent:
    compass: Compass
    line: Line
    unit: Vector  # of each variable, when the compass is reset
    s: Vector
    y: Vector
    length: float = 0.0  # of the last step, in those units
    longest: float = 0.0
    stride: float = 0.0  # of the last step, as a fraction of the variables' sizes
    first_slope: float = 0.0
    last_fall: float = 0.0
    climbed: float = 0.0  # the sum of all rises since `begin`
    lowest: float = 0.0
    flattest: float = 0.0
    idle: int = 0  # steps in a row that set neither record; small ones count as ten


@compiled
def begin(descent: Descent, here: Point, unit: Vector, length: float) -> None:
    assign(descent.unit, 1.0, unit)
    descent.length, descent.stride, descent.climbed = length, math.inf, 0.0
    descent.lowest, descent.flattest, descent.idle = here.f, here.slope, 0
    descent.first_slope, descent.longest = here.slope, length


@compiled
def step(problem: Problem, descent: Descent, here: Point) -> int:
    """Move `here` downhill, and return the line search's outcome."""
    compass, line = descent.compass, descent.line
    if here.slope == 0 or descent.idle >= _IDLE_STEPS:
        return FAILED
    probes, afresh = 0, not compass.pairs
    while True:
        point_downhill(compass, here.pull, line.way)
        for j in range(len(here.x) if problem.bounded else 0):
            if blocked(problem, here.x, j, line.way[j]) or blocked(problem, here.x, j, -here.g[j]):
                line.way[j] = 0.0
        guess = 1.0
        if compass.pairs and compass.kind < LBFGS:  # expect to fall as far as last time
            longest = 2 * descent.length / in_units(line.way, descent.unit)
            guess = min(2 * descent.last_fall / slope_along(problem, here, line.way), longest)
        elif compass.kind == BFGS:  # on level ground, rounding alone can aim it anywhere
            guess = min(1.0, 30 * descent.longest / in_units(line.way, descent.unit))
        outcome = search(problem, line, here, guess)
        if outcome != FAILED:
            break
        kinked = line.kinked and line.trial.slope > 1e-3 * descent.first_slope  # not mere noise
        if kinked and compass.kind >= LBFGS and probes < min(len(here.x), FEW):
            probes += 1  # no step, but the far side of the kink shows the way along it
            _learn(problem, descent, here)
        elif compass.pairs and not afresh:
            probes, afresh = 0, True
            reset(compass, here.pull, descent.unit, descent.length)
        else:
            break
    if outcome == FOUND:
        _accept(problem, descent, here)
    elif outcome == BOTTOMLESS and math.isfinite(line.trial.f):
        copy(here, line.trial)
    return outcome


@compiled
def _learn(problem: Problem, descent: Descent, here: Point) -> None:
    there, s, y = descent.line.trial, descent.s, descent.y
    subtract(s, there.x, here.x)
    subtract(y, there.g, here.g)
    for j in range(len(s) if problem.bounded else 0):
        if blocked(problem, there.x, j, -there.g[j]):  # learn only among the free variables
            y[j] = 0.0
    learn(descent.compass, s, y)


@compiled
def _accept(problem: Problem, descent: Descent, here: Point) -> None:
    _learn(problem, descent, here)
    copy(here, descent.line.trial)
    s = descent.s
    descent.length, descent.stride = in_units(s, descent.unit), in_units(s, problem.size)
    if not descent.compass.pairs:
        reset(descent.compass, here.pull, descent.unit, descent.length)
    descent.longest = max(descent.longest, descent.length)
    descent.last_fall = descent.line.rise
    descent.climbed += descent.line.rise
    share = descent.line.rise / descent.climbed
    # A variable at rest near zero has no size to compare with, but its steps gain nothing.
    descent.stride = min(descent.stride, 10 * sqrt(share))
    record = here.f < descent.lowest or here.slope < descent.flattest
    small = descent.stride <= 1e-4 or share <= 1e-12
    descent.idle = 0 if record else descent.idle + (10 if small else 1)
    descent.lowest = min(descent.lowest, here.f)
    descent.flattest = min(descent.flattest, here.slope)
