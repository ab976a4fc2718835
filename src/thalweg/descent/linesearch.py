"""How far to go along a direction. Under bounds, the line bends along the walls that it meets."""

import math
from enum import IntEnum

from thalweg.native.kernels import compiled
from thalweg.native.primitives import sqrt
from thalweg.native.structs import Vector, struct
from thalweg.native.vectors import dot, largest
from thalweg.problem.differences import CLEAREST
from thalweg.problem.points import (
    Point,
    Problem,
    blocked,
    blurred_rise,
    by_differences,
    differentiate,
    evaluate_along,
    ran_away,
    tangents,
    uncertainty,
    value_along,
)

_ARMIJO = 1e-4
_TRIES = 200
_TIED = 1e-6  # of the fall at the bracket's low end: a point so near it in height is no higher
_NARROWEST = 1e-13  # of the step: a narrower bracket is lost in its rounding
_SHRINKS = 0.7  # a bracket that an interpolation narrowed by less is halved instead


class Search(IntEnum):
    FOUND = 0
    FAILED = 1
    BOTTOMLESS = 2


@struct
class Line:
    """One search serves for all three kinds, by the slopes that it accepts.

    A step must fall enough, and leave a slope between `-steep` and `+overshot` times the first
    one. Backtracking accepts any, the strong Wolfe conditions a fraction, an exact search none.
    """

    way: Vector
    trial: Point
    steep: float = 0.0
    overshot: float = 0.0
    blur: float = 0.0  # changes of value that may be rounding, though more than is usual
    rise: float = 0.0  # of the point found
    kinked: bool = False  # it failed at once against a rising slope, which `trial` is on


@compiled
def slope_along(problem: Problem, point: Point, way: Vector) -> float:
    if not problem.bounded:
        return dot(point.g, way)
    total = 0.0
    for j in range(len(way)):
        if way[j] != 0 and not blocked(problem, point.x, j, way[j]):
            total += point.g[j] * way[j]
    return total


@compiled
def search(problem: Problem, line: Line, here: Point, t: float) -> Search:
    """Look along `line.way`, first at the multiple `t`. What is found is left in `line.trial`."""
    trial, first = line.trial, slope_along(problem, here, line.way)
    rough, line.kinked = by_differences(problem), False
    if not first < 0:
        return Search.FAILED
    low, low_rise, low_slope = 0.0, 0.0, first
    high, high_rise, high_slope = math.inf, math.nan, math.nan
    best, best_rise, width, across = 0.0, 0.0, math.inf, 0.0
    clear = CLEAREST * uncertainty(problem, here.f)  # of the reach of differences
    for tries in range(_TRIES):
        line.rise, slope = _try(problem, line, here, t)
        if trial.f < here.f and ran_away(problem, trial):
            return Search.BOTTOMLESS
        predicted = tangents(here, trial)[0] if problem.bounded else first * t
        enough = line.rise <= _ARMIJO * min(predicted, 0.0)
        if enough and line.rise < 0 and line.steep * first <= slope <= -line.overshot * first:
            return Search.FOUND
        if enough and line.rise < best_rise:
            best, best_rise = t, line.rise
        if enough and slope < 0 and line.rise <= low_rise * (1 - _TIED):
            low, low_rise, low_slope = t, line.rise, slope
        else:
            if line.rise / t > 0.7 * high_rise / high and line.rise > clear:
                across = t  # it rises in proportion to the step, as only a kink does
            high, high_rise, high_slope = t, line.rise, slope
        if high == math.inf:
            t *= _extension(first, slope, tries, t * largest(line.way) / (1 + largest(here.x)))
            continue
        span = high - low
        lost = rough and -first * span < uncertainty(problem, here.f) / 10
        if span <= _NARROWEST * high or lost or not _moves(problem, here, span, line.way):
            break
        share = _interpolation(low_slope * span, high_rise - low_rise, high_slope * span)
        t = low + span * (share if span < _SHRINKS * width or low == 0 else 0.5)
        width = span
    if best == 0:
        across = across if rough else 0.0 if high_slope <= 0 else high
        if across and evaluate_along(problem, trial, here, across, line.way):
            line.kinked = slope_along(problem, trial, line.way) > 0
        return Search.FAILED
    evaluate_along(problem, trial, here, best, line.way)
    line.rise = best_rise
    return Search.FOUND


@compiled
def _try(problem: Problem, line: Line, here: Point, t: float) -> tuple[float, float]:
    """The rise and the slope at t. No differences are spent on a point that is no lower."""
    height = value_along(problem, line.trial, here, t, line.way) - here.f
    if by_differences(problem) and not height < 0:
        return height, math.nan
    if not differentiate(problem, line.trial):
        return math.nan, math.nan
    rise = blurred_rise(problem, here, line.trial, line.blur)
    return rise, slope_along(problem, line.trial, line.way)


@compiled
def _moves(problem: Problem, here: Point, t: float, way: Vector) -> bool:
    """Whether a step would change more than the last place of some variable."""
    count = 0
    for j in range(len(way)):
        count += abs(t * way[j]) > 1e-15 * abs(here.x[j]) + 1e-18 * problem.size[j]
    return count > 0


@compiled
def _extension(first: float, slope: float, tries: int, share: float) -> float:
    """The factor to where the slope would vanish. `share` is the step as a fraction of x.

    Steps about as long as x grow slowly, so as not to leap over the nearest valley.
    """
    limit = 100.0 if tries >= 4 and not 1e-5 < share < 1e4 else 8.0 if slope > first else 3.0
    return min(max(first / (first - slope), 1.1), limit) if slope > first else limit


@compiled
def _interpolation(start: float, climb: float, end: float) -> float:
    """Where on [0, 1] the cubic with these end slopes and this climb has its minimum."""
    if not math.isfinite(climb):
        return 0.3
    parabola = start / (2 * (start - climb))
    if not math.isfinite(end):
        return min(max(parabola, 0.02), 0.5)
    if parabola < 1e-3:  # far past: a cubic would be all wall
        return max(parabola, 0.02) if end > 2.1 * climb else max(parabola, 1e-6)
    if end > 0 and abs(2 * climb - start - end) < 1e-3 * (end - start):
        return min(max(start / (start - end), 1e-9), 1 - 1e-9)  # the slopes alone are more exact
    a, b = (start + end - 2 * climb) / -start, (3 * climb - 2 * start - end) / -start
    cubic = 1 / (b + sqrt(b * b + 3 * a))
    return min(max(cubic, 0.02), 0.98) if cubic > 0 else 0.5
