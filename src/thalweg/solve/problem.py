"""An objective as compiled code sees it: points, bounds, and how to tell higher from lower."""

import math

from thalweg.native import vectors
from thalweg.native.kernels import Halt, compiled, vectorised
from thalweg.native.primitives import call, rank, sqrt, unrank
from thalweg.native.structs import Address, Vector, struct

POLL, REPORT, REFINE = range(3)  # what the hook is asked, when it is not given a point to evaluate

RESOLUTION = 1e-10  # working accuracy, as a fraction of each variable's `size`
UNDERFLOW = 1e-280  # slopes and differences below this have lost their digits
_NEARBY = 1e-4


@struct
class Point:
    f: float = 0.0  # first, so that a point's address is also its value's
    x: Vector
    g: Vector
    pull: Vector  # the gradient without the parts that bounds hold; `g` itself if there are none
    bounded: bool
    slope: float = 0.0  # the norm of `pull`


@struct
class Problem:
    function: Address  # `double f(x*, g*, work*)`, or 0 if the hook evaluates
    work: Vector
    hook: Address  # `double hook(point or request)`, in Python
    negated: bool
    bounded: bool
    lower: Vector
    upper: Vector
    rounding: float  # the relative error of a value
    coarseness: float  # 1, or more where gradients are only approximate
    origin: Vector
    reach: Vector  # how far each variable has been from its origin
    size: Vector  # the scale against which each variable's changes are judged
    refinable: bool = False  # the hook has a better, dearer gradient, for the verdict
    nfev: int = 0
    next_poll: int = 0
    halted: bool = False


@compiled
def ask(problem: Problem, request: int) -> None:
    call(problem.hook, request)
    if problem.halted:
        raise Halt


@compiled
def evaluate(problem: Problem, point: Point) -> bool:
    """Bring `point.x` inside the bounds and fill in the rest. Return whether all is finite."""
    if problem.nfev >= problem.next_poll:
        ask(problem, POLL)
    x, g = point.x, point.g
    if problem.bounded:
        confine(x, problem.lower, problem.upper)
    problem.nfev += 1
    if problem.function:
        point.f = call(problem.function, x, g, problem.work)
    else:
        point.f = call(problem.hook, point)
        if problem.halted:
            raise Halt
    if problem.negated:
        point.f = -point.f
        vectors.assign(g, -1.0, g)
    for j in range(len(x) if problem.bounded else 0):
        point.pull[j] = 0.0 if blocked(problem, x, j, -g[j]) else g[j]
    point.slope = vectors.length(point.pull)
    if point.slope < UNDERFLOW:
        point.slope = 0.0
    return math.isfinite(point.f) and math.isfinite(point.slope)


@vectorised
def confine(x: Vector, lower: Vector, upper: Vector) -> None:
    for j in range(len(x)):
        x[j] = lower[j] if x[j] < lower[j] else upper[j] if x[j] > upper[j] else x[j]


@compiled
def blocked(problem: Problem, x: Vector, j: int, way: float) -> bool:
    """Whether a bound stops variable j from moving with the sign of `way`."""
    return bool(x[j] <= problem.lower[j] if way < 0 else way > 0 and x[j] >= problem.upper[j])


@compiled
def copy(target: Point, source: Point) -> None:
    vectors.assign(target.x, 1.0, source.x)
    vectors.assign(target.g, 1.0, source.g)
    if source.bounded:
        vectors.assign(target.pull, 1.0, source.pull)
    target.f, target.slope = source.f, source.slope


@compiled
def evaluate_along(problem: Problem, target: Point, start: Point, t: float, way: Vector) -> bool:
    x, x0 = target.x, start.x
    for j in range(len(x)):
        x[j] = x0[j] + t * way[j]
    return evaluate(problem, target)


@vectorised
def measure(problem: Problem, x: Vector) -> None:
    """Take each variable's size from where it is and where it has been, never from f.

    The distance travelled stands in for a variable that is heading for zero, and limits one that
    sits on a large offset.
    """
    origin, reach, size = problem.origin, problem.reach, problem.size
    for j in range(len(x)):
        reach[j] = far = max(reach[j], abs(x[j] - origin[j]))
        near = min(abs(x[j]), far) + 1e-2 * min(far, 1.0) + 1e-6 * far + 1e-5 * abs(x[j])
        size[j] = problem.coarseness * near


@compiled
def distance(a: Point, b: Point, unit: Vector) -> float:
    most, x, y = 0, a.x, b.x
    for j in range(len(x)):
        most = max(most, rank(abs(x[j] - y[j]) / unit[j]) if x[j] != y[j] else 0)
    return unrank(most)


@vectorised
def separation(a: Point, b: Point, unit: Vector) -> float:
    """Like `distance`, but Euclidean."""
    total, x, y = 0.0, a.x, b.x
    for j in range(len(x)):
        total += ((x[j] - y[j]) / unit[j]) ** 2
    return sqrt(total)


@vectorised
def tangents(a: Point, b: Point) -> tuple[float, float]:
    """The change from a to b that the gradient at a predicts, and the one at b."""
    first = last = 0.0
    x, y, g, h = a.x, b.x, a.g, b.g
    for j in range(len(x)):
        first += g[j] * (y[j] - x[j]) if y[j] != x[j] else 0.0
        last += h[j] * (y[j] - x[j]) if y[j] != x[j] else 0.0
    return first, last


@compiled
def rise(problem: Problem, a: Point, b: Point) -> float:
    """How much higher b is than a: by the values, or by the slopes where values say nothing.

    Values say nothing when their difference is within rounding, as under a large offset, or is
    far more than the slopes between two close points can explain, as after cancellation.
    """
    difference, (first, last) = b.f - a.f, tangents(a, b)
    if not math.isfinite(first + last):
        return difference
    if abs(difference) <= 8 * problem.rounding * abs(a.f) or (
        abs(difference) > 8 * max(abs(first), abs(last)) and distance(a, b, problem.size) < _NEARBY
    ):
        return (first + last) / 2
    return difference


@compiled
def ran_away(problem: Problem, point: Point) -> bool:
    if point.f < -1e300:
        return True
    far = vectors.largest(point.x)
    return far > 1e40 and far > 1e30 * vectors.largest(problem.origin)
