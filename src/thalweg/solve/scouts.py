"""Scouts: points kicked a little way off another, and rolled downhill to see where they rest."""

import math

from thalweg.native.kernels import compiled
from thalweg.native.primitives import sqrt
from thalweg.native.structs import Vector, struct
from thalweg.native.vectors import assign
from thalweg.solve import descent as descents
from thalweg.solve.descent import Descent
from thalweg.solve.directions import BFGS, FEW, LBFGS, reset
from thalweg.solve.linesearch import BOTTOMLESS, FOUND
from thalweg.solve.problem import (
    RESOLUTION,
    Point,
    Problem,
    blocked,
    distance,
    evaluate_along,
    rise,
    separation,
    tangents,
)

LOWER, BACK, LEVEL, HIGHER = range(-4, 0)  # what became of a scout
HOME = 0.03  # of a kick: also the chance that so little of it lies along a given way down
KICK = 1e-5  # of a variable's size
_WIDEST_KICK = 1e-3  # of its span


@struct
class Scouting:
    scout: Point  # after LOWER, the lower ground
    kick: Vector
    unit: Vector  # the size of the kick: steps of equal effect on f
    way: Vector
    floor: Vector
    idle_is_flat: bool  # a variable with no slope at all must matter somewhere else
    budget: int = 0  # steps for one scout
    noise: float = 0.0  # how much f varies within working accuracy
    excess: float = 0.0  # how much lower than home the bottom right beside it may be
    extent: float = 0.0  # of the level floor, in spans
    fall: float = 0.0  # from home to where the scout is
    warm: bool = False  # scouts keep what the descent has learnt of the curvature
    bottomless: bool = False


@compiled
def roll(problem: Problem, descent: Descent, scouting: Scouting, home: Point, back: float) -> int:
    """Descend from `scouting.scout`, until at rest or within `back` units of `home`."""
    scout, unit = scouting.scout, scouting.unit
    descent.line.steep, descent.line.overshot = 0.9, math.inf
    lift = rise(problem, home, scout)
    descent.compass.settled = True
    if not scouting.warm:
        descent.compass.kind = BFGS if len(descent.compass.inverse) else LBFGS
        reset(descent.compass, scout.pull, unit, max(distance(home, scout, unit), 0.1) / 2)
    descents.begin(descent, scout, unit, max(distance(home, scout, unit), 0.1) / 2)
    scouting.bottomless, scouting.fall, rests = False, -lift, 0
    for _ in range(scouting.budget):
        gap = separation(home, scout, unit)
        if gap < back:
            return BACK
        if back and gap > 1e3 and _is_lower(problem, scouting, home, lift):
            return LOWER
        outcome = descents.step(problem, descent, scout)
        scouting.bottomless = outcome == BOTTOMLESS
        scouting.fall = math.inf if scouting.bottomless else -lift - descent.climbed
        rests = rests + 1 if descent.length < RESOLUTION / KICK / len(unit) ** 0.25 else 0
        if outcome != FOUND or rests > (
            min(len(unit), FEW) + 1 if descent.compass.kind == BFGS else 2
        ):
            break
    if scouting.bottomless or _is_lower(problem, scouting, home, lift):
        return LOWER
    if separation(home, scout, unit) < back:
        return BACK
    if scout.f <= home.f + scouting.noise + 1e-6 * abs(lift):
        return LEVEL
    return BACK if scout.slope == 0 and back > HOME else HIGHER  # it is on top of a wall


@compiled
def _is_lower(problem: Problem, scouting: Scouting, home: Point, lift: float) -> bool:
    """Values and slopes must agree, unless values cannot tell and the slopes are sure."""
    by_values, by_slopes = scouting.scout.f - home.f, -scouting.fall
    if by_values < -scouting.excess:
        return by_slopes < by_values / 2 + 1e-15 * abs(lift)
    rounded = abs(by_values) <= 8 * problem.rounding * abs(home.f)
    return (
        rounded
        and by_slopes < -100 * abs(lift)
        and distance(home, scouting.scout, scouting.unit) > 100
    )


@compiled
def span(problem: Problem, x: Vector, j: int) -> float:
    """The scale of the landscape along variable j."""
    return float(max(abs(x[j]), problem.reach[j], 1.0))


@compiled
def _size(problem: Problem, j: int) -> float:
    """Many variables are placed only as finely as the largest of them needs."""
    coarse = min(problem.reach[j], 1.0) if len(problem.size) > FEW else 0.0
    return float(max(problem.size[j], coarse))


@compiled
def choose_units(problem: Problem, descent: Descent, scouting: Scouting, home: Point) -> bool:
    """Kick the scout so that every variable's part has a like, and measurable, effect on f.

    Return False if there is no room for that inside the domain.
    """
    x, kick, unit, scout = home.x, scouting.kick, scouting.unit, scouting.scout
    share = KICK * sqrt(len(x))
    if len(x) > FEW and descent.compass.pairs:  # no wider than the last step's error calls for
        last = 0.0
        for j in range(len(x)):
            last += (descent.s[j] / _size(problem, j)) ** 2 if descent.s[j] else 0.0
        share = min(max(2000 * sqrt(last), KICK), share)
    seed = 88172645 + len(x)
    for j in range(len(x)):
        widest = _WIDEST_KICK * span(problem, x, j) * min(problem.coarseness, 10.0)
        unit[j] = min(share * _size(problem, j), widest) or 1e-9 * widest
        seed = seed * 48271 % 2147483647
        draw = seed / 2147483647 - 0.5
        kick[j] = unit[j] * (draw + math.copysign(0.5, draw))
        if problem.bounded and not problem.lower[j] <= x[j] + kick[j] <= problem.upper[j]:
            kick[j] = math.copysign(kick[j], problem.upper[j] - x[j] - (x[j] - problem.lower[j]))
        if problem.bounded and blocked(problem, x, j, -home.g[j]):
            kick[j] = 0.0
    if not evaluate_along(problem, scout, home, 1.0, kick):
        assign(kick, -1.0, kick)
        if not evaluate_along(problem, scout, home, 1.0, kick):
            return False
    for _ in range(24):
        if not _rebalance(problem, scouting, home):
            break
        if not evaluate_along(problem, scout, home, 1.0, scouting.way):
            return evaluate_along(problem, scout, home, 1.0, kick)
        for j in range(len(x)):
            unit[j] *= scouting.way[j] / kick[j] if kick[j] else 1.0
            kick[j] = scouting.way[j]
            problem.size[j] = min(problem.size[j], problem.coarseness * unit[j] / KICK)
    return True


@compiled
def _rebalance(problem: Problem, scouting: Scouting, home: Point) -> bool:
    """Put in `scouting.way` a kick whose parts are more alike in effect, if they are far from it.

    Feeble parts are enlarged. But a part that dwarfs its own variable is cut down first: that
    variable may be truly tiny, and not just on its way to zero.
    """
    kick, unit, scout = scouting.kick, scouting.unit, scouting.scout
    strongest = modest = 0.0
    for j in range(len(kick)):
        effect = abs(kick[j] * (scout.g[j] - home.g[j])) if kick[j] else 0.0
        strongest = max(strongest, effect)
        modest = max(modest, effect) if unit[j] < 1e-2 * abs(home.x[j]) else modest
    at_home, at_scout = tangents(home, scout)
    expected = abs(at_home) + abs(at_scout)
    measurable = expected / 50 < abs(scout.f - home.f) < 2 * expected
    narrowed = changed = False
    for j in range(len(kick) if measurable else 0):
        effect, tiny = abs(kick[j] * (scout.g[j] - home.g[j])), KICK * abs(home.x[j])
        cut = effect > 1e3 * modest > 1e-27 * effect and unit[j] > 1e3 * tiny > 0
        scouting.way[j] = kick[j] * (max(modest / effect, tiny / unit[j], 1e-3) if cut else 1.0)
        narrowed |= cut
    if narrowed:
        return True
    for j in range(len(kick)):
        effect = abs(kick[j] * (scout.g[j] - home.g[j])) + abs(kick[j] * home.g[j])
        factor = 1.0 if measurable else 30.0
        if effect < 1e-4 * strongest:
            factor *= min(sqrt(strongest / effect) / 30, 1e4 if effect == 0 else 1e3)
        room = _WIDEST_KICK * span(problem, home.x, j) / unit[j]
        factor = min(factor, room) if room > 2 and kick[j] else 1.0
        scouting.way[j] = factor * kick[j]
        changed |= factor > (1 if len(kick) <= FEW else 20)
    return changed


@compiled
def kick_back(problem: Problem, scouting: Scouting, home: Point) -> bool:
    """Kick the other way, wherever the bounds leave room for that.

    It is not quite opposite: a first kick straight across a valley tells nothing of its length.
    """
    way, kick = scouting.way, scouting.kick
    for j in range(len(way)):
        room = not problem.bounded or problem.lower[j] <= home.x[j] - kick[j] <= problem.upper[j]
        way[j] = (-kick[j] if room else kick[j]) * (1.0, 0.6, 0.8)[j % 3]
    return evaluate_along(problem, scouting.scout, home, 1.0, way)
