"""Curvature for many variables, by Lanczos' method in the form of conjugate gradients.

The quadratic model is minimised from a random point. While curvature stays positive, the iteration
cannot shrink that point's part along a flat or negative direction. So if it comes back, the Hessian
is positive definite unless that part was tiny by chance (Royer, O'Neill and Wright, 2020).
"""

import math
from enum import IntEnum

from thalweg.graph.tape import linearise
from thalweg.native.kernels import compiled
from thalweg.native.primitives import sqrt, squared
from thalweg.native.structs import Vector
from thalweg.native.vectors import add, assign, dot, fill, in_units, scatter
from thalweg.problem.hessian import Hessian, has_tape, mark_free, multiply
from thalweg.problem.points import UNDERFLOW, Problem, evaluate_along, rise, span, uncertainty
from thalweg.verdict.curvature import LAST_PLACES, MISFIT, NEAR, RADIUS
from thalweg.verdict.verifier import Verifier

_CHANCE = 1e-4  # of missing a way down
_GENTLE = 1 / 300  # a tail dies away to rounding in some 30 of its own lengths, and this is 3/30²
_REFINES = 0.1  # a solve that shrinks the point by this is repeated, for its products' errors
_SOLVED = 1e-6  # of the first residual: as far as differences of gradients can be trusted


class Iteration(IntEnum):
    """How the minimising of the model ended."""

    HOME = 0
    SOLVED = 1
    UNSOLVED = 2  # out of steps, or at a direction without positive curvature


@compiled
def is_regular_at_large(problem: Problem, v: Verifier, hessian: Hessian) -> bool:
    """If not, `v.soft` is the way to look, and `v.found` may already be lower."""
    mark_free(problem, hessian, v.home)
    if has_tape(problem):
        linearise(problem.tape, v.home.x)
    known = dot(v.metric, v.metric) > 0
    for j in range(len(v.metric)):
        v.metric[j] = (v.metric[j] if known else squared(v.unit[j])) * hessian.free[j]
        v.curvatures[j] = 1 / v.metric[j] if known and hessian.free[j] else 0.0
    v.perturbed = v.perturbed and not _came_along_a_floor(problem, v, hessian)
    if not (v.perturbed or _comes_back(problem, v, hessian)):
        return False
    if not _responds(problem, v, hessian):  # which sees a kink, where every descent stalls
        return False
    return not (v.perturbed and v.stalled) or _comes_back(problem, v, hessian)


@compiled
def _came_along_a_floor(problem: Problem, v: Verifier, hessian: Hessian) -> bool:
    """Whether f curves far less along the whole run than it does along its variables one by one.

    A random turn shows nothing of a direction that is level, as a tail is from far enough out.
    """
    way, product, apart = v.soft, v.inner, 0.0
    for j in range(len(way)):
        way[j] = (v.home.x[j] - problem.origin[j]) * hessian.free[j]
        apart += v.curvatures[j] * squared(way[j])
    if not _GENTLE * apart > v.fall:
        return False
    multiply(problem, hessian, v.home, v.probe, way, product)
    return dot(way, product) < _GENTLE * apart


@compiled
def _comes_back(problem: Problem, v: Verifier, hessian: Hessian) -> bool:
    """The start is so far out that the gradient's own Newton step is about what may be left."""
    count, soft = len(v.soft), v.soft
    scatter(soft)
    sizes = 0.0
    for j in range(count):
        soft[j] *= sqrt(v.metric[j])
        sizes += squared(problem.size[j]) / v.metric[j] if hessian.free[j] else 0.0
    allowed = NEAR * sqrt(sizes / count)
    assign(soft, allowed / _CHANCE, soft)
    if not allowed:
        return True
    end, before = Iteration.SOLVED, math.inf
    while end == Iteration.SOLVED and _length(soft, v.metric) < _REFINES * before:
        before = _length(soft, v.metric)
        end = _minimise_model(problem, v, hessian, allowed)
    if end == Iteration.HOME:
        return True
    assign(v.way, 1.0, soft)
    fill(soft, 0.0)
    _minimise_model(problem, v, hessian, -1.0)
    unfinished = in_units(soft, problem.size) > NEAR
    if unfinished and evaluate_along(problem, v.found, v.home, 1.0, soft):
        v.evidence.lower = rise(problem, v.home, v.found) < -uncertainty(problem, v.home.f)
    add(soft, -1.0, v.way)
    same_place = _length(soft, v.metric) <= allowed  # it came back, but to the Newton step
    assign(soft, 1.0, v.way)
    return end == Iteration.SOLVED and same_place and not unfinished


@compiled
def _length(way: Vector, metric: Vector) -> float:
    square = 0.0
    for j in range(len(way)):
        square += way[j] * way[j] / metric[j] if metric[j] else 0.0
    return sqrt(square)


@compiled
def _minimise_model(problem: Problem, v: Verifier, hessian: Hessian, allowed: float) -> Iteration:
    """Move `v.soft` towards the Newton step, but stop if it comes within `allowed` of home.

    If a direction without positive curvature turns up, that is left in `v.soft`.
    """
    p, metric, residual, way, product = v.soft, v.metric, v.inner, v.outer, v.descent.y
    assign(residual, 1.0, v.home.projected)
    if dot(p, p):
        multiply(problem, hessian, v.home, v.probe, p, product)
        add(residual, 1.0, product)
    fill(way, 0.0)
    before = first = math.inf
    for _ in range(v.steps):
        square = 0.0
        for j in range(len(p)):
            square += residual[j] * metric[j] * residual[j]
        first = square if first == math.inf else first
        if _length(p, metric) <= allowed:
            return Iteration.HOME
        if not square > (_SOLVED * _CHANCE ** has_tape(problem)) ** 2 * first / len(p):
            return Iteration.SOLVED
        for j in range(len(p)):
            way[j] = square / before * way[j] - metric[j] * residual[j]
        multiply(problem, hessian, v.home, v.probe, way, product)
        curvature = dot(way, product)
        if not curvature > 0:
            if allowed > 0:
                assign(p, 1.0, way)
            break
        add(p, square / curvature, way)
        add(residual, square / curvature, product)
        before = square
    return Iteration.UNSOLVED


@compiled
def _responds(problem: Problem, v: Verifier, hessian: Hessian) -> bool:
    """Whether every variable matters, and the gradient is linear far beyond the Newton step."""
    home, way, change = v.home, v.soft, v.inner
    energy = UNDERFLOW
    for j in range(len(way)):
        if hessian.free[j]:
            energy = max(energy, squared(RADIUS * home.g[j]) * v.metric[j])
            energy = max(energy, squared(RADIUS * LAST_PLACES * home.x[j]) / v.metric[j])
    scatter(way)
    for j in range(len(way)):
        way[j] *= sqrt(energy * v.metric[j])
        low, high = home.x[j] - abs(way[j]), home.x[j] + abs(way[j])
        if problem.bounded and not problem.lower[j] < low < high < problem.upper[j]:
            way[j] = 0.0
    if not evaluate_along(problem, v.probe, home, 1.0, way):
        return False
    for j in range(len(way)):
        change[j] = v.probe.g[j] - home.g[j]
    if not evaluate_along(problem, v.probe, home, -1.0, way):
        return False
    blur, linear = uncertainty(problem, home.f), True
    for j in range(len(way)):
        if way[j]:
            back = v.probe.g[j] - home.g[j]
            linear &= abs(change[j] + back) <= MISFIT * (abs(back) + sqrt(energy / v.metric[j]))
            linear &= abs(back / way[j]) * squared(span(problem, home.x, j)) > blur
    return linear
