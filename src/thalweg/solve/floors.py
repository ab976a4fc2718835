"""Tells a valley's floor, where every point is a minimum, from a plateau or an endless tail."""

import math

from thalweg.native.kernels import compiled
from thalweg.native.vectors import assign, dot, in_units, length, subtract
from thalweg.solve.descent import Descent
from thalweg.solve.endings import FLAT, LEVELS_OFF, MINIMUM, UNSURE, VALLEY
from thalweg.solve.problem import (
    Point,
    Problem,
    evaluate_along,
    ran_away,
)
from thalweg.solve.scouts import (
    BACK,
    HIGHER,
    LEVEL,
    LOWER,
    Scouting,
    roll,
    span,
)

FIRM, IDLE, FAINT = range(3)  # how much the weakest variable matters


@compiled
def explore_floor(
    problem: Problem, descent: Descent, scouting: Scouting, home: Point, weakest: int
) -> int:
    """Follow a level floor both ways."""
    scouting.extent = 0.0
    ahead = _follow(problem, descent, scouting, home, 1.0)
    if ahead == LOWER:
        return LOWER
    assign(scouting.kick, 1.0, scouting.way)
    behind = _follow(problem, descent, scouting, home, -1.0)
    if behind == LOWER or behind == HIGHER or ahead == HIGHER:
        return LOWER if behind == LOWER else UNSURE
    if ahead == behind == BACK:
        return FLAT if weakest == FAINT and scouting.extent > 0.3 else MINIMUM
    if ahead != behind:
        assign(scouting.way, -1.0, scouting.way if ahead == BACK else scouting.kick)
        ending = _end_of_floor(problem, descent, scouting, home)
        return LEVELS_OFF if ending == VALLEY and weakest == FAINT else ending
    subtract(scouting.way, home.x, problem.origin)
    travel, floor = length(scouting.way), scouting.floor
    came_along_it = abs(dot(scouting.way, floor)) > 0.9 * travel * length(floor)
    if travel > (1e3 if came_along_it else 1e20) * (1 + length(problem.origin)):
        return LEVELS_OFF
    return VALLEY if weakest == FIRM else LEVELS_OFF if weakest == FAINT else FLAT


@compiled
def _follow(
    problem: Problem, descent: Descent, scouting: Scouting, home: Point, side: float
) -> int:
    """Send scouts ever farther along one side of the floor, until one does not rest level."""
    scout, way, unit = scouting.scout, scouting.way, scouting.unit
    assign(way, side, scouting.floor)
    radius, fate, failures, fell_short = 4.0, LEVEL, 0, False
    while True:
        far = 0.0
        for j in range(len(way)):
            far = max(far, radius * abs(way[j]) / span(problem, home.x, j))
        if far > 1e3 or failures == 6:
            return fate
        if not evaluate_along(problem, scout, home, radius, way):
            return LOWER if ran_away(problem, scout) and scout.f < home.f else BACK
        fate = roll(problem, descent, scouting, home, radius / 100)
        along, square = 0.0, 0.0
        for j in range(len(way)):
            along += (scout.x[j] - home.x[j]) / unit[j] * way[j] / unit[j]
            square += (way[j] / unit[j]) ** 2
        short = fate == LEVEL and along < square * radius / 4
        if fate == LOWER or fate == BACK or (short and fell_short):
            return LOWER if fate == LOWER else BACK
        fate, fell_short = BACK if short else fate, short  # once may be chance
        if fate == LEVEL:  # the floor may bend
            scouting.extent = max(scouting.extent, far)
            subtract(way, scout.x, home.x)
            assign(way, 1 / in_units(way, unit), way)
        failures += fate == HIGHER
        radius *= 8 if far < 0.01 or descent.first_slope else 2  # flat ground is cheap to comb


@compiled
def _end_of_floor(problem: Problem, descent: Descent, scouting: Scouting, home: Point) -> int:
    """Whether the floor meets a wall along `scouting.way`, or is the tail of a slope.

    A wall such as max(x, 0)² takes ever longer to grow by each further factor; a tail such as
    exp(x) takes equal steps, and a Gaussian's ever shorter ones.
    """
    level = 100 * scouting.noise
    first = _distance_to_level(problem, scouting, home, level)
    if not evaluate_along(problem, scouting.scout, home, 1.001 * first, scouting.way):
        return VALLEY if math.isnan(scouting.scout.f) else LEVELS_OFF  # the domain ends, or exp
    if scouting.scout.f < home.f - level:
        return LOWER if roll(problem, descent, scouting, home, 1.0) == LOWER else LEVELS_OFF
    if scouting.scout.f <= home.f + level:
        return VALLEY if problem.bounded else LEVELS_OFF  # so does the box
    level = max(level, 1e-9 * (scouting.scout.f - home.f))
    low = _distance_to_level(problem, scouting, home, level)
    middle = _distance_to_level(problem, scouting, home, 1e2 * level)
    high = _distance_to_level(problem, scouting, home, 1e4 * level)
    evaluate_along(problem, scouting.scout, home, -high, scouting.way)
    straight = not scouting.scout.f > home.f + level  # else the wall is a bend of the valley
    return VALLEY if straight and high - middle > 1.5 * (middle - low) else LEVELS_OFF


@compiled
def _distance_to_level(problem: Problem, scouting: Scouting, home: Point, level: float) -> float:
    scout, low, high = scouting.scout, 0.0, math.inf
    t = 1.0
    while t < 1e30 and (high - low > 1e-15 * high or high == math.inf) and t > 1e-30:
        evaluate_along(problem, scout, home, t, scouting.way)
        low, high = (t, high) if abs(scout.f - home.f) <= level else (low, t)
        t = 2 * t if high == math.inf else (low + high) / 2
    return t
