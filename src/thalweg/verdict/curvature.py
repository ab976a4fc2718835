"""The first evidence: curvature, by a dense factorisation.

A point is a regular minimum if the Hessian is positive definite and holds good over a region far
larger than the Newton step, as Kantorovich's theorem asks. On a tail such as exp(-x), at a flat
minimum and at an inflection, the Hessian changes within a few such steps.
"""

import math

from thalweg.native.kernels import compiled
from thalweg.native.primitives import sqrt, squared
from thalweg.native.vectors import assign, dot, fill, in_units, largest, scatter, subtract
from thalweg.problem.hessian import (
    Hessian,
    colour,
    evaluate_hessian,
    factorise,
    newton_step,
    whiten,
)
from thalweg.problem.points import (
    UNDERFLOW,
    Problem,
    by_differences,
    copy,
    evaluate_along,
    is_held,
    is_noisy,
    rise,
    uncertainty,
)
from thalweg.verdict.verifier import Verifier

ACCURACY = 1e-10  # of each variable's size: where Newton's steps may stop,
NEAR = 1e-5  # and where they must have got to, if rounding stops them first
RADIUS = 100.0  # of the region, in Newton steps
LAST_PLACES = 1e-12  # of a variable: a shorter move is lost in the rounding of its gradient
MISFIT = 0.25  # of the gradient's change, that the Hessian may fail to predict
_ROUGH_ACCURACY = 1e3 * ACCURACY  # where slopes are differences
_CONTRACTS = 1 / 16  # the decrement, in each Newton step that is still converging
_UNMEASURED = 1e-12  # of the whole fall: rounding that f may have, beyond its own last places
_CHORD_STEPS = 8
_INVERSE_ITERATIONS = 6


@compiled
def is_regular(problem: Problem, v: Verifier, hessian: Hessian) -> bool:
    """If so, home is moved to the minimum. If not, `v.soft` is the direction of least curvature."""
    finite = evaluate_hessian(problem, hessian, v.home, v.probe)
    fill(hessian.damping, 0.0)
    factorise(hessian, v.unit)
    for j in range(len(v.curvatures)):
        v.curvatures[j] = abs(hessian.matrix[j, j])
    if finite and hessian.shift == 0:
        decrement = _polish(problem, v, hessian)
        if math.isfinite(decrement) and _holds_good(problem, v, hessian, decrement):
            return True
    _find_softest(v, hessian)
    return False


@compiled
def _polish(problem: Problem, v: Verifier, hessian: Hessian) -> float:
    """Newton steps with the one Hessian. Return the decrement, or infinity if they do not end."""
    home, probe, step = v.home, v.probe, v.way
    rough = by_differences(problem)
    decrement = newton_step(hessian, home.projected, step)
    for _ in range(_CHORD_STEPS):
        blur = uncertainty(problem, home.f)
        short = in_units(step, problem.size) <= (_ROUGH_ACCURACY if rough else ACCURACY)
        if short and (decrement <= blur or decrement <= ACCURACY**2 * v.fall):
            break
        if not evaluate_along(problem, probe, home, 1.0, step):
            return math.inf
        shorter = newton_step(hessian, probe.projected, v.soft)
        allowed = max(blur, _UNMEASURED * v.fall)
        if not shorter < _CONTRACTS * decrement or rise(problem, home, probe) > allowed:
            break
        copy(home, probe)
        assign(step, 1.0, v.soft)
        decrement = shorter
    for j in range(len(step)):
        if not hessian.free[j] and not is_held(problem, home, j):
            return math.inf
    if in_units(step, problem.size) <= NEAR or (
        rough and decrement <= uncertainty(problem, home.f)
    ):
        return decrement
    return math.inf


@compiled
def _holds_good(problem: Problem, v: Verifier, hessian: Hessian, decrement: float) -> bool:
    """Whether the Hessian predicts the gradient on both sides, at the edge of the region."""
    rough = by_differences(problem)  # whose decrement is their own noise
    energy = max((4.0 if rough else RADIUS) ** 2 * decrement, UNDERFLOW)
    for j in range(len(v.way)):  # and wide enough for the gradient's change to be measured
        least = hessian.steps[j] if rough else LAST_PLACES * v.home.x[j]
        energy = max(energy, v.curvatures[j] * squared(least) * hessian.free[j])
    fits = False
    problem.central = not rough or is_noisy(problem)
    for wider in (1.0, RADIUS):  # the gradient's noise may be more than its last place
        radius = wider * sqrt(energy)
        scatter(v.way)
        colour(hessian, v.way)
        fits = _fits(problem, v, hessian, radius) and _fits(problem, v, hessian, -radius)
        if fits or rough:
            break
    problem.central = True
    return fits


@compiled
def _fits(problem: Problem, v: Verifier, hessian: Hessian, t: float) -> bool:
    if not evaluate_along(problem, v.probe, v.home, t, v.way):
        return False
    move, error = v.inner, v.outer
    subtract(move, v.probe.x, v.home.x)
    for i in range(len(move)):
        error[i] = v.probe.g[i] - v.home.g[i] - dot(hessian.matrix[i], move)
    whiten(hessian, error, error)
    return largest(error) <= MISFIT * abs(t)


@compiled
def _find_softest(v: Verifier, hessian: Hessian) -> None:
    """Inverse iteration from a random vector, on the matrix as it was shifted.

    Where that is positive definite, half a step is taken: its softest directions then come first
    but not alone, and they are those along which it failed to hold.
    """
    soft = v.soft
    scatter(soft)
    colour(hessian, soft)
    if not hessian.shift:
        return
    for _ in range(_INVERSE_ITERATIONS):
        longest = largest(soft)
        for j in range(len(soft)):
            soft[j] = -soft[j] / longest * squared(hessian.scale[j])
        newton_step(hessian, soft, soft)


@compiled
def curvature_along(v: Verifier, hessian: Hessian) -> float:
    """Of `v.soft`, as a share of the curvature that its variables have one by one."""
    along = apart = 0.0
    for i in range(len(v.soft)):
        along += v.soft[i] * dot(hessian.matrix[i], v.soft)
        apart += squared(v.soft[i] * hessian.scale[i])
    return along / apart
