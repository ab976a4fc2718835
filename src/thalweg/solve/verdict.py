"""Whether a point is a local minimum, found out by experiment.

A scout is kicked a little way off the point and rolls downhill. At a strict minimum it comes back.
At a saddle, or short of the bottom, it finds lower ground. If it rests elsewhere at the same
height there is a level floor, and scouts are sent ever farther along that, both ways. This needs
no Hessian, so it holds at kinks and flat minima too, and costs about as much as one more descent.
"""

from thalweg.native.kernels import compiled
from thalweg.native.primitives import sqrt
from thalweg.native.vectors import assign, in_units, subtract
from thalweg.solve.descent import Descent
from thalweg.solve.directions import FEW, LBFGS
from thalweg.solve.endings import EDGE, MINIMUM, POLE
from thalweg.solve.floors import FAINT, FIRM, IDLE, explore_floor
from thalweg.solve.problem import (
    UNDERFLOW,
    Point,
    Problem,
    copy,
    distance,
    evaluate_along,
    tangents,
)
from thalweg.solve.scouts import (
    BACK,
    HOME,
    KICK,
    LEVEL,
    LOWER,
    Scouting,
    choose_units,
    kick_back,
    roll,
    span,
)


@compiled
def examine(problem: Problem, descent: Descent, scouting: Scouting, home: Point) -> int:
    """LOWER, or the ending that describes `home`."""
    scout, kick, way, unit = scouting.scout, scouting.kick, scouting.way, scouting.unit
    if not choose_units(problem, descent, scouting, home):
        return EDGE
    if distance(home, scout, unit) == 0:  # bounds hold every variable
        return MINIMUM
    spare = descent.line.trial
    if tangents(home, scout)[1] < 0 < scout.f - home.f:  # a ridge or a pole lies between
        assign(kick, -1.0, kick)
        if not evaluate_along(problem, scout, home, 1.0, kick):
            return EDGE
    lean, wall = tangents(home, scout)
    evaluate_along(problem, spare, home, 1 / 64, kick)
    if tangents(home, spare)[1] > wall / 2 > 0 and scout.f - spare.f > wall:
        return POLE  # f falls as far over the last step as over one 64 times as long
    weakest = _weakest(problem, scouting, home, wall)
    rounding, inside = UNDERFLOW + 8 * problem.rounding * abs(home.f), True
    scouting.noise = rounding
    cliff = 100 * (scouting.noise + abs(wall) + abs(lean))
    for side in range(-1, 2, 2):  # how much f varies within working accuracy
        if not evaluate_along(problem, spare, home, side * 1e-4, kick):
            inside = False
        elif home.f - spare.f > cliff:
            copy(scout, spare)
            scouting.bottomless, scouting.fall = False, home.f - spare.f
            return LOWER
        else:
            scouting.noise = max(scouting.noise, 4 * abs(spare.f - home.f))
    tilt = 0.0
    for j in range(len(kick)):
        tilt += abs(home.pull[j] * kick[j])
    scouting.excess = rounding + (
        min(scouting.noise, 4 * tilt * (tilt / wall)) if wall > 0 else 0.0
    )
    back = HOME if len(kick) > FEW or problem.coarseness > 1 else HOME / 30
    scouting.warm = descent.compass.pairs > 0 and descent.compass.kind >= LBFGS
    fate = roll(problem, descent, scouting, home, back)
    # On a tail, the scout from uphill rolls past home, so its return does not overrule this one.
    strayed = fate == LEVEL and len(kick) <= FEW
    subtract(scouting.floor, scout.x, home.x)
    if len(kick) <= FEW or (scouting.warm and fate != BACK):  # afresh, from the other side
        scouting.warm = False
        if fate != LOWER and kick_back(problem, scouting, home):
            fate = roll(problem, descent, scouting, home, back)
    scouting.warm = False
    if fate == LOWER or not inside:
        return LOWER if fate == LOWER else EDGE
    subtract(way, scout.x, home.x)
    if strayed and fate == BACK:
        assign(way, 1.0, scouting.floor)
        fate = LEVEL
    assign(way, 1.0, way if in_units(way, unit) else kick)
    assign(way, 1 / in_units(way, unit), way)
    # What returned last is the softest direction. At an inflection, its other side falls.
    mirrored = fate == BACK and evaluate_along(problem, spare, home, -1.0, way)
    if mirrored and (tangents(home, spare)[1] > 0 or distance(home, spare, unit) == 0):
        return MINIMUM
    assign(scouting.floor, 1.0, way)
    return explore_floor(problem, descent, scouting, home, weakest)


@compiled
def _weakest(problem: Problem, scouting: Scouting, home: Point, wall: float) -> int:
    """FAINT if the kick found a variable on the far tail of a slope, IDLE if with none at all."""
    weakest = FIRM
    negligible = max(min(1e-12 * wall, problem.rounding * abs(home.f)), 1e10 * UNDERFLOW)
    for j in range(len(home.x)):
        effect = abs(scouting.kick[j]) * (abs(home.g[j]) + abs(scouting.scout.g[j]))
        if 0 < effect < negligible:
            return FAINT
        if effect == 0 and scouting.kick[j] and scouting.idle_is_flat:
            weakest = IDLE
    return weakest if wall > 0 else IDLE


@compiled
def settle(problem: Problem, descent: Descent, scouting: Scouting, start: Point) -> float:
    """Roll a scout from `start` to the bottom. Return the fall that is a hair's breadth there."""
    scout, hair = scouting.scout, 0.0
    if choose_units(problem, descent, scouting, start):
        lean, wall = tangents(start, scout)
        hair = 1e-6 * abs(wall - lean)
    for j in range(len(start.x)):  # a variable that hardly matters need not be placed so finely
        weak = scouting.unit[j] / (KICK * sqrt(len(start.x)))
        problem.size[j] = max(problem.size[j], min(weak, 1e-2 * span(problem, start.x, j)))
    copy(scout, start)
    scouting.noise = scouting.excess = 0.0
    scouting.warm = descent.compass.pairs > 0 and descent.compass.kind == LBFGS
    roll(problem, descent, scouting, start, 0.0)
    return hair
