"""M-estimates: losses that need not be convex or smooth, and Huber's, whose scale is fitted too.

Newton's steps take a curvature that is kept positive, which leaves them converging linearly at
worst. Huber's scale is the root of its own equation given the residuals (his "proposal 2").
"""

import math

import numpy as np

from thalweg.errors import InputError
from thalweg.fit.convergence import ROUNDING, TINY, has_converged
from thalweg.fit.families import LINEAR
from thalweg.fit.linear.loss import Loss
from thalweg.fit.linear.passes import Order, Terms
from thalweg.fit.linear.rows import Block
from thalweg.fit.linear.solvers import auto
from thalweg.fit.linear.solvers.newton import damped
from thalweg.fit.linear.solvers.solution import Solution
from thalweg.native.structs import Vector
from thalweg.status import Status

_STEPS, _STEPS_FOR_SCALE = 300, 30
_FINER = 1e4  # than the test of convergence asks, since no quadratic step follows it
_ROUGHLY = 0.1  # of the scale: near enough between two steps, each of which moves it again
_PILOT = 20_000  # rows, on which the first steps are taken


def solve(loss: Loss, solution: Solution, start: Vector | None) -> Loss:
    """Return the loss at the fitted scale."""
    auto.solve(loss.with_terms(family=LINEAR), squares := Solution(), None)
    β = loss.centred(squares.raw if start is None else start)
    if start is None and not loss.terms.family.clip and not loss.at(β)[0] <= loss.at(0 * β)[0]:
        β = 0 * β
    least = ROUNDING * loss.size_of_terms(squares.raw) / math.sqrt(loss.nobs) + TINY
    scale = max(math.sqrt(2 * squares.values[-1] / loss.nobs), least)
    loss = loss.with_terms(guiding=True, scale=scale)
    if loss.source.rows > max(4 * _PILOT, 400 * loss.free) and not loss.sparse:
        pilot = loss.on(loss.source.sample(size := max(_PILOT, 100 * loss.free)), size / loss.nobs)
        pilot, near = _descend(pilot, rough := Solution(), β, least)
        if rough.status is Status.CONVERGED:
            loss, β = loss.with_terms(scale=pilot.terms.scale), near
    loss, _ = _descend(loss, solution, β, least)
    if squares.status is Status.UNIDENTIFIABLE and solution.status is Status.CONVERGED:
        solution.status, solution.culprits = squares.status, squares.culprits
    return loss.with_terms(guiding=False)


def _descend(loss: Loss, solution: Solution, β: Vector, least: float) -> tuple[Loss, Vector]:
    solution.status = Status.MAXITER
    for _ in range(solution.steps_left(_STEPS) + 1):
        before = loss.terms.scale
        loss, spread = _with_scale(loss, β, least)
        if not math.isfinite((sums := loss.sums(β, Order.MATRIX)).value + spread):
            name = loss.terms.family.name
            raise InputError(f"the loss {name} is not finite on some row, or has no minimum")
        solution.visit(loss.raw(β), sums.value, again=True)
        step = -loss.metric(β, sums).solve(sums.gradient)
        decrement, drift = -float(sums.gradient @ step), loss.terms.scale / before - 1
        decrement += spread * drift**2
        terms = least / ROUNDING * math.sqrt(loss.nobs) * 10
        if has_converged(_FINER * decrement, spread, loss.nobs, loss.free, terms * _FINER**0.5):
            solution.status = Status.CONVERGED
            break
        if np.array_equal(β, β := damped(loss, β, sums, step, Order.GRADIENT)[0]):
            break
    return loss, β


def _with_scale(loss: Loss, β: Vector, least: float) -> tuple[Loss, float]:
    """And what stands for the deviance in the test of convergence: the scores' own variance."""
    for _ in range(_STEPS_FOR_SCALE):
        sums = np.sum(list(loss.source.map(_moments, loss.terms, β)), axis=0)
        weight, curvature, scores, inliers, inner = sums.tolist()
        if not loss.terms.family.clip:
            break
        old = loss.terms.scale
        scale = float(loss.terms.family.next_scale(old, (weight, inliers, inner), least))
        loss = loss.with_terms(scale=scale)
        if abs(scale - old) <= _ROUGHLY * old:
            break
    return loss, scores * loss.nobs / max(curvature, TINY)


def _moments(block: Block, terms: Terms, β: Vector) -> list[float]:
    """Weight, curvature and squared scores; then weight and squared residuals within the clip."""
    z = terms.predictors(block, β)
    _, slope, curvature = terms.expansion(block, z)
    weights = block.weights_or_ones()
    found = [weights.sum(), curvature.sum(), np.einsum("i,i", slope, slope), 0.0, 0.0]
    if clip := terms.family.clip:
        squares = np.square(block.y - block.shifted(z), out=z)
        within = np.multiply(squares <= (clip * terms.scale) ** 2, weights, out=slope)
        found[3:] = within.sum(), np.einsum("i,i", within, squares)
    return found
