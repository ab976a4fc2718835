"""Levenberg-Marquardt with Moré's scaling and Nielsen's damping, under bounds.

`advance` takes the triangle of the last trial and proposes the next, so the same steps serve rows
in memory, on disk and on a cluster.
"""

import math

from thalweg.curves.linearise import Rows, absorb, linearise
from thalweg.native.kernels import Kernel, compiled
from thalweg.native.primitives import sqrt
from thalweg.native.structs import Integers, Matrix, Vector, struct
from thalweg.native.vectors import assign, dot, fill

GOING, FITTED, STUCK, OUT_OF_STEPS, UNDEFINED, TIED, POOR = range(7)

_LEAST_DAMPING = 1e-24  # enough to leave out the directions that the data do not see
_TIED = 1e8  # times that a parameter's error bar is widened by the others


@struct
class Marquardt:
    lower: Vector
    upper: Vector
    θ: Vector
    triangle: Matrix
    trial: Vector
    tried: Matrix  # the trial's triangle
    spread: Matrix  # that of a constant model
    scale: Vector
    step: Vector
    held: Integers  # 1 for the parameters that a step leaves alone
    damped: Matrix  # scratch
    block: Matrix  # scratch
    maxiter: int
    nit: int = 0  # -1 before the first trial has been seen
    ending: int = 0
    rss: float = 0.0
    promise: float = 0.0  # the fall of rss that the trial should bring,
    potential: float = 0.0  # and that an undamped step should
    damping: float = 0.0
    rejections: int = 0


@compiled
def column_norm(triangle: Matrix, j: int) -> float:
    total = 0.0
    for i in range(j + 1):
        total += triangle[i, j] ** 2
    return sqrt(total)


@compiled
def _factor(lm: Marquardt, triangle: Matrix, damping: float, own_scale: bool) -> None:
    """The triangle of the damped problem without its held parameters."""
    count = len(lm.θ)
    for j in range(count + 1):
        fill(lm.damped[j], 0.0)
        for i in range(count + 1):
            lm.block[j, i] = 0.0 if j < count and lm.held[j] else triangle[i, j]
        if j < count:
            scale = column_norm(triangle, j) if own_scale else lm.scale[j]
            lm.damped[j, j] = 1.0 if lm.held[j] or not scale > 1e-150 else sqrt(damping) * scale
    absorb(lm.damped, lm.block, count + 1)


@compiled
def _solve(lm: Marquardt, triangle: Matrix, damping: float, own_scale: bool) -> float:
    """Put the damped step in `lm.step`, and return about how much it lowers rss."""
    _factor(lm, triangle, damping, own_scale)
    count, fall = len(lm.θ), 0.0
    for j in range(count - 1, -1, -1):
        known = dot(lm.damped[j][j + 1 : count], lm.step[j + 1 :])
        lm.step[j] = (lm.damped[j, count] - known) / lm.damped[j, j]
        fall += lm.damped[j, count] ** 2
    return fall


@compiled
def gauss_newton(lm: Marquardt, triangle: Matrix) -> float:
    return _solve(lm, triangle, _LEAST_DAMPING, True)


@compiled
def take(lm: Marquardt, θ: Vector, triangle: Matrix) -> float:
    """Put `θ + step`, inside the bounds, in `lm.trial`. Return the fall of rss that is foreseen."""
    count, fall = len(θ), 0.0
    for j in range(count):
        moved = min(max(θ[j] + lm.step[j], lm.lower[j]), lm.upper[j])
        lm.step[j], lm.trial[j] = moved - θ[j], moved
    for i in range(count):
        change = dot(triangle[i][:count], lm.step)
        fall += change * (2 * triangle[i, count] - change)
    return fall


@compiled
def _potential(lm: Marquardt, θ: Vector, triangle: Matrix) -> float:
    """Hold the parameters that push against a bound, and return what the others can still gain."""
    for j in range(len(θ)):
        pull = 0.0
        for i in range(j + 1):
            pull += triangle[i, j] * triangle[i, len(θ)]
        lm.held[j] = (θ[j] <= lm.lower[j] and pull <= 0) or (θ[j] >= lm.upper[j] and pull >= 0)
    return gauss_newton(lm, triangle)


@compiled
def begin(lm: Marquardt) -> None:
    """Start afresh from `lm.trial`."""
    lm.nit, lm.ending, lm.rejections, lm.damping = -1, GOING, 0, 1e-4
    fill(lm.scale, 0.0)


@compiled
def advance(lm: Marquardt) -> None:
    count, rss = len(lm.θ), column_norm(lm.tried, len(lm.θ)) ** 2
    size = column_norm(lm.spread, 1)
    noise = 1e-14 * (sqrt(lm.rss) + 1e-14 * size) * size  # the rounding of rss
    potential = _potential(lm, lm.trial, lm.tried) if math.isfinite(rss) else math.nan
    gain = (lm.rss - rss) / lm.promise
    if lm.promise < noise and rss < lm.rss + noise:  # the values cannot tell, but the slopes can
        gain = 0.5 if potential < lm.potential else 0.0
    if math.isfinite(potential) and (lm.nit < 0 or (gain > 1e-4 and lm.promise > 0)):
        if lm.nit >= 0:
            lm.damping = max(lm.damping * max(0.1, 1 - (2 * gain - 1) ** 3), _LEAST_DAMPING)
        lm.rss, lm.potential, lm.nit, lm.rejections = rss, potential, lm.nit + 1, 0
        assign(lm.θ, 1.0, lm.trial)
        settled = True
        for j in range(count + 1):
            assign(lm.triangle[j], 1.0, lm.tried[j])
        for j in range(count):
            lm.scale[j] = max(0.9 * lm.scale[j], column_norm(lm.tried, j))
            settled &= abs(lm.step[j]) <= 1e-10 * abs(lm.θ[j])
        if settled or potential <= 1e-22 * rss + (1e-16 * size) ** 2:
            lm.ending = FITTED
        elif lm.nit >= lm.maxiter:
            lm.ending = OUT_OF_STEPS
    elif lm.nit < 0:
        assign(lm.θ, 1.0, lm.trial)
        lm.ending, lm.rss, lm.nit = UNDEFINED, math.nan, 0
    else:
        lm.rejections += 1
        lm.damping = max(lm.damping, 1e-16) * 2.0**lm.rejections
        if lm.rejections > (2 if lm.potential < noise else 14):
            lm.ending = FITTED if lm.potential < 1e-9 * lm.rss + 100 * noise else STUCK
        _potential(lm, lm.θ, lm.triangle)
    if lm.ending == GOING:
        _solve(lm, lm.triangle, lm.damping, False)
        lm.promise = take(lm, lm.θ, lm.triangle)


@compiled
def descend(lm: Marquardt, rows: Rows) -> None:
    """From `lm.trial` to an ending. `lm.spread` must be filled."""
    begin(lm)
    go_on(lm, rows)


@compiled
def go_on(lm: Marquardt, rows: Rows) -> None:
    while lm.ending == GOING:
        linearise(rows, lm.trial, lm.tried, lm.spread[:0])
        advance(lm)


@compiled
def conclude(lm: Marquardt, nonlinear: bool, inverse: Matrix) -> int:
    """The ending, once the fit is known to mean something. `inverse`·`inverse`ᵀ becomes (JᵀJ)⁻¹.

    Its row is zero for a fixed parameter, and NaN for one that the data do not fix.
    """
    count, tied = len(lm.θ), False
    for j in range(count):
        lm.held[j] = lm.lower[j] == lm.upper[j]
    _factor(lm, lm.triangle, _LEAST_DAMPING, True)
    for j in range(count - 1, -1, -1):
        for k in range(count):
            known = 0.0
            for i in range(j + 1, count):
                known += lm.damped[j, i] * inverse[i, k]
            inverse[j, k] = ((1.0 if j == k and not lm.held[j] else 0.0) - known) / lm.damped[j, j]
    for j in range(count):
        error, effect = sqrt(dot(inverse[j], inverse[j])), column_norm(lm.triangle, j)
        idle = effect * max(abs(lm.θ[j]), 1.0) <= 1e-14 * column_norm(lm.spread, 1) and nonlinear
        if lm.ending == UNDEFINED or (
            not lm.held[j] and (error * effect > _TIED or idle or effect < 1e-150)
        ):
            inverse[j, 0], tied = math.nan, True
    if lm.ending == UNDEFINED:
        return UNDEFINED
    if nonlinear and lm.rss >= (1 - 1e-9) * lm.spread[1, 1] ** 2 > 1e-24 * lm.spread[0, 1] ** 2:
        return POOR
    return TIED if tied and lm.ending != OUT_OF_STEPS else lm.ending


@Kernel
def advance_once(lm: Marquardt) -> None:
    advance(lm)
