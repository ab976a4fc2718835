"""Walks both ways along a flat direction, and names the floor that it finds."""

import math

from thalweg.native.kernels import compiled
from thalweg.native.structs import Vector
from thalweg.native.vectors import assign, fill, scatter, subtract
from thalweg.problem.hessian import Hessian, mark_free
from thalweg.problem.points import (
    NO_PIN,
    UNDERFLOW,
    Problem,
    by_differences,
    evaluate_along,
    span,
    value_along,
)
from thalweg.verdict.evidence import Floor
from thalweg.verdict.noise import hidden_rounding
from thalweg.verdict.profiles import (
    Shape,
    Side,
    follow,
    in_spans,
    note_floor,
    shape,
)
from thalweg.verdict.verifier import HORIZON, LOST, NEARBY, WIDE, Verifier

_MOST_TRIED_ALONE = 20  # idle variables; more are only tried together


@compiled
def extend_run(problem: Problem, v: Verifier, hessian: Hessian) -> None:
    """Walk on along the line from the start, if f is level there.

    Where every term of f dies away at once, as a likelihood's do on separated classes, slopes are
    lost in rounding or overflow, and so are profiles. This needs only values.
    """
    blur, endless, way = v.blur, v.endless, v.way
    subtract(way, v.home.x, problem.origin)
    v.blur += hidden_rounding(problem, v)
    if v.fall > 0 and abs(value_along(problem, v.probe, v.home, 1.0, way) - v.home.f) <= v.blur:
        floor = walk(problem, v, hessian, way, in_spans(problem, v, way)[1], False, HORIZON)
        note_floor(v, Floor.TAIL if floor == Floor.TAIL else Floor.NONE)
    v.blur, v.endless = blur, endless


@compiled
def retrace_approach(problem: Problem, v: Verifier, hessian: Hessian) -> None:
    """Walk on the way that the descent came, and back."""
    way, e = v.approach, v.evidence
    length, k = in_spans(problem, v, way)
    outward, floor = _outward_variable(problem, v, way, k), e.floor
    if outward != k:  # which may hardly move along the valley, so only a tail or a fall counts
        is_tail = walk(problem, v, hessian, way, outward, True, HORIZON) == Floor.TAIL
        e.floor = Floor.TAIL if is_tail else floor
        if is_tail or e.lower:
            return
    floor = walk(problem, v, hessian, way, k, True, HORIZON)
    note_floor(v, floor)
    if e.lower or floor > Floor.LEVEL:
        return
    pins = not v.endless  # among several tails, the others can make up for a pinned variable
    if pins:  # the valley may only have turned away from that variable: pin the next
        assign(v.way, 1.0, way)
        v.way[k] = 0.0
        lesser, k = in_spans(problem, v, v.way)
        if lesser < NEARBY * length:
            return
    if walk(problem, v, hessian, way, k, pins, HORIZON) == Floor.TAIL:
        note_floor(v, Floor.TAIL)


@compiled
def _outward_variable(problem: Problem, v: Verifier, way: Vector, k: int) -> int:
    """The one that moves most, of those that are as far from the start as they have been; or k.

    A profile follows a valley only while the pinned variable keeps its course. Where the valley
    winds, those that move most swing to and fro, and their profiles rise at each turn.
    """
    most = 0.0
    for j in range(len(way)):
        share = abs(way[j]) / span(problem, v.home.x, j)
        if share > most and abs(v.home.x[j] - problem.origin[j]) > (1 - NEARBY) * problem.reach[j]:
            most, k = share, j
    return k


@compiled
def walk(
    problem: Problem, v: Verifier, hessian: Hessian, way: Vector, k: int, pins: bool, horizon: float
) -> Floor:
    """Follow a direction both ways, as k's profile or as a line, and say what floor it finds."""
    length = abs(way[k]) / span(problem, v.home.x, k)
    if not 0 < length < math.inf:
        return Floor.NONE
    assign(v.heading, 1 / length, way)
    problem.pinned = k if pins else NO_PIN
    v.lopsided = False
    floor = _floor(problem, v, hessian, k, horizon)
    if horizon < HORIZON and floor == Floor.LEVEL and not (v.lopsided or v.dense):
        v.lopsided = is_one_sided(problem, v, v.heading)
    if v.lopsided and horizon < HORIZON:
        floor = _floor(problem, v, hessian, k, HORIZON)
    problem.pinned = NO_PIN
    mark_free(problem, hessian, v.home)
    return floor


@compiled
def is_one_sided(problem: Problem, v: Verifier, way: Vector) -> bool:
    """Whether f is about level for a span along a line, and rises the other way.

    One long step can land so far out on a tail that it looks like a symmetry. But along the tangent
    of a symmetry, however that bends, f rises about alike on both sides.
    """
    length = in_spans(problem, v, way)[0]
    if not 0 < length < math.inf:
        return False
    ahead = value_along(problem, v.probe, v.home, 1 / length, way) - v.home.f
    behind = value_along(problem, v.probe, v.home, -1 / length, way) - v.home.f
    low, high = max(min(ahead, behind), v.blur), max(ahead, behind)
    return low < LOST * v.fall and low < LOST * high


@compiled
def _floor(problem: Problem, v: Verifier, hessian: Hessian, k: int, horizon: float) -> Floor:
    e, ahead, behind, width, reached = v.evidence, Side.LEVEL, Side.LEVEL, 0.0, 0.0
    end, steps_up = Shape.WALL, False
    stairs = by_differences(problem) and not (e.noise or v.among_kinks)
    for side in (1.0, -1.0):
        ahead, behind = behind, follow(problem, v, hessian, k, side, horizon)
        width = max(width, v.outer_at if behind == Side.LEVEL else v.inner_at)
        reached = max(reached, v.outer_at)
        if behind == Side.FALLS or behind == Side.LEVEL:
            e.variable = k + 1 if side * v.heading[k] > 0 else -k - 1
        if e.lower or e.bottomless:
            return Floor.TAIL if behind == Side.FALLS else Floor.NONE
        steps_up = stairs and behind == Side.RISES and v.inner_at > 0
        end = shape(problem, v, hessian, k) if steps_up else Shape.WALL
        if end == Shape.CLIFF:
            return Floor.BLANK
    endless = ahead == Side.LEVEL or behind == Side.LEVEL
    v.lopsided = endless and (ahead == Side.RISES or behind == Side.RISES)
    v.endless |= endless and horizon == HORIZON
    if not (endless or v.endless) and width <= WIDE:
        for j in range(len(v.extent)):
            v.extent[j] = max(v.extent[j], reached * abs(v.heading[j]))
        return Floor.NONE
    if horizon < HORIZON or ahead == Side.STOPS or behind == Side.STOPS:
        return Floor.LEVEL
    if ahead == behind == Side.LEVEL:
        mattered = v.all_matter or problem.reach[k] > NEARBY * span(problem, v.home.x, k)
        return Floor.BLANK if problem.pinned == NO_PIN and mattered else Floor.LEVEL
    floor, foot = Floor.LEVEL, v.inner_at
    if behind == Side.RISES:  # a shape can be measured only once, as that moves the probe
        end = end if steps_up else shape(problem, v, hessian, k)
        floor = _floor_below_rise(problem, v, k, foot, end)
    if floor != Floor.LEVEL or ahead != Side.RISES:
        return floor
    ahead = follow(problem, v, hessian, k, 1.0, horizon)  # the walk behind has overwritten its end
    if ahead != Side.RISES:
        return floor
    foot = v.inner_at
    return _floor_below_rise(problem, v, k, foot, shape(problem, v, hessian, k))


@compiled
def _floor_below_rise(problem: Problem, v: Verifier, k: int, foot: float, end: Shape) -> Floor:
    """What a long level floor is, by the shape of the rise at its end."""
    passed = foot * span(problem, v.home.x, k) <= problem.reach[k]  # by the descent
    idle = problem.pinned == NO_PIN
    if end == Shape.TAIL and v.endless:
        return Floor.TAIL
    if (end != Shape.WALL and idle) or (end == Shape.TAIL and passed and v.dense):
        return Floor.BLANK
    return Floor.LEVEL


@compiled
def walk_idle_variables(problem: Problem, v: Verifier, hessian: Hessian) -> None:
    """Walk along the variables whose slope would not change f measurably over their whole span.

    They may have slid out of reach of what they act on, as a peak does that leaves its data.
    """
    home, idle, count, free = v.home, v.approach, 0, 0
    scatter(v.way)
    for j in range(len(idle)):
        v.way[j] *= v.unit[j] * hessian.free[j]
        if problem.bounded and not problem.lower[j] <= home.x[j] + v.way[j] <= problem.upper[j]:
            v.way[j] = -v.way[j]
    evaluate_along(problem, v.probe, home, 1.0, v.way)
    for j in range(len(idle)):
        whole, back = span(problem, home.x, j), problem.origin[j] - home.x[j]
        slope = abs(home.g[j]) + abs(v.probe.g[j] - home.g[j]) * whole / v.unit[j]
        is_idle = hessian.free[j] and slope * whole <= v.blur
        idle[j] = (back if abs(back) > NEARBY * whole else whole) if is_idle else 0.0
        count, free = count + is_idle, free + hessian.free[j]
    if count > 1:
        note_floor(
            v, walk(problem, v, hessian, idle, in_spans(problem, v, idle)[1], False, HORIZON)
        )
    for j in range(len(idle)):
        if idle[j] and count <= _MOST_TRIED_ALONE and not v.evidence.lower:
            fill(v.soft, 0.0)
            v.soft[j] = idle[j]
            note_floor(v, walk(problem, v, hessian, v.soft, j, False, HORIZON))
    if count == free > 0 and v.evidence.floor == Floor.LEVEL:
        if by_differences(problem) and v.blur > LOST * v.fall + UNDERFLOW:
            note_floor(v, Floor.BLURRED)
        elif not v.fall and not v.ever_rose:
            note_floor(v, Floor.BLANK)
