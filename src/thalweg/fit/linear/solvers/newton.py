"""Newton's method on every row: exact, and the judge of what can be identified."""

import math

import numpy as np

from thalweg.fit.linear.loss import Loss
from thalweg.fit.linear.metric import Metric
from thalweg.fit.linear.passes import Order, Sums, Terms
from thalweg.fit.linear.rows import WORTH_THREADS, Block
from thalweg.fit.linear.solvers.separation import separating
from thalweg.fit.linear.solvers.solution import Solution
from thalweg.native.structs import Vector
from thalweg.status import Status

_STEPS = 200
_SUSPICIOUS = 6  # steps, after which slow ones are tested for separation
# A decrement's share of the one before. On a tail, such as separation makes, that is 1/e for ever.
_QUICK, _STUCK = 1e-2, 0.7
_FINER = 1e10  # than the test of convergence asks: what the step after the test should leave
_SHORT = 1e-3  # the change of z, in the rows that a step is for
_RISE, _NO_FALL = 1e-12, 1e-14  # of the loss: a rise that rounding explains, a fall it would hide
_CANCELLED = 1e-4  # of the terms by which a tie moves the intercept: less leaves it identified
_FAR = 10.0  # Newton steps along a separating direction, after which its rows weigh nothing


def newton(loss: Loss, solution: Solution, β: Vector) -> None:
    """Least squares needs one step. Those after it remove that step's rounding."""
    quadratic, last = loss.terms.family.quadratic, math.nan
    sums = loss.sums(even := β if quadratic else loss.level(), Order.MATRIX)
    if not math.isfinite(sums.value):
        raise FloatingPointError
    solution.metric = plain = loss.metric(even, sums)
    if (β != even).any():
        solution.metric = loss.metric(β, sums := loss.sums(β, Order.MATRIX))
    solution.visit(loss.raw(β), sums.value)
    for count in range(_STEPS):
        step = -solution.metric.solve(g := sums.gradient)
        decrement = -float(g @ step)
        share, last = decrement / last if decrement > 0 else 0.0, decrement
        if share > _QUICK and count >= _SUSPICIOUS and _is_separated(loss, solution, step):
            break
        if share <= _QUICK and solution.has_arrived(loss, g, decrement * max(1, _FINER * share)):
            solution.status = Status.CONVERGED
            solution.raw = solution.raw + loss.raw(step) * (solution.gtol is None)
        elif share > _STUCK and solution.gtol != 0 and (quadratic or _is_short(loss, β, step)):
            arrived = solution.has_arrived(loss, g, decrement, loss.size_of_terms(solution.raw))
            solution.status = Status.CONVERGED if arrived else Status.STALLED
        if solution.status is not Status.MAXITER or not solution.steps_left(1):
            break
        if quadratic:
            raw = solution.raw + loss.raw(step)  # on many noisy rows, a plain pass proves it enough
            hurried = not (count or plain.coarse) and loss.source.rows * loss.free > WORTH_THREADS
            sums = loss.sums(β + step, Order.GRADIENT) if hurried else loss.precisely_at(raw)
        else:
            β, sums = damped(loss, β, sums, step)
            raw, solution.metric = loss.raw(β), loss.metric(β, sums)
        solution.visit(raw, sums.value)
    if solution.status is Status.CONVERGED and solution.metric.rank < plain.rank:
        solution.status = Status.STALLED  # the decrement left a direction out
    if plain.unseen is not None:
        _settle_ties(loss, solution, plain)


def damped(
    loss: Loss, β: Vector, here: Sums, step: Vector, order: Order = Order.MATRIX
) -> tuple[Vector, Sums]:
    """The step, halved until it goes down."""
    while True:
        sums = loss.sums(β + step, order)
        size = abs(here.value)
        if sums.value <= here.value + _RISE * size or not -here.gradient @ step > _NO_FALL * size:
            return β + step, sums
        step = step / 2


def _is_short(loss: Loss, β: Vector, step: Vector) -> bool:
    """Whether it leaves the curvature as it is, so that only rounding can make it miss."""
    squares, fourths = np.sum(list(loss.source.map(_moves, loss.terms, β, step)), axis=0)
    return bool(fourths <= _SHORT**2 * squares)


def _moves(block: Block, terms: Terms, β: Vector, step: Vector) -> tuple[float, float]:
    squares = terms.predictors(block, step) ** 2
    weighted = terms.expansion_at(block, β)[2] * squares
    return weighted.sum(), (weighted * squares).sum()


def _is_separated(loss: Loss, solution: Solution, step: Vector) -> bool:
    """If so, go far that way, and let the other coefficients settle on the remaining rows."""
    if not (found := separating(loss, loss.raw(step), solution.raw)):
        return False
    way, solution.culprits = found
    sums = loss.sums(β := loss.centred(solution.raw + _FAR * way), Order.MATRIX)
    for _ in range(2):
        β, sums = damped(loss, β, sums, -loss.metric(β, sums).solve(sums.gradient))
    solution.visit(loss.raw(β), sums.value)
    solution.status, solution.metric = Status.SEPARATED, None
    return True


def _settle_ties(loss: Loss, solution: Solution, metric: Metric) -> None:
    """Of all the equally good coefficients take the shortest, as the pseudo-inverse does."""
    assert metric.unseen is not None
    tied, slopes = metric.unseen != 0, slice(loss.width)
    if loss.terms.intercept:
        shifts = loss.terms.centre * metric.unseen[slopes]
        tied[-1] = abs(metric.unseen[-1] - shifts.sum()) > _CANCELLED * np.abs(shifts).sum()
    if metric.seen is not None:
        moved, change = np.flatnonzero(tied[slopes]), np.zeros(loss.free)
        seen, rank = metric.seen[moved], max(metric.rank - (loss.free - len(moved)), 0)
        if loss.terms.intercept:  # whose size does not count, so it makes up for the others
            follows = seen @ metric.seen[-1] / (metric.seen[-1] @ metric.seen[-1])
            seen = seen - np.outer(follows, metric.seen[-1])
        basis = np.linalg.svd(seen, full_matrices=False)[0][:, :rank]
        change[moved] = basis @ (solution.raw[moved] @ basis) - solution.raw[moved]
        if loss.terms.intercept:
            change[-1] = -follows @ change[moved]
        solution.raw = solution.raw + loss.raw(change)
    if solution.status is Status.CONVERGED:
        solution.status, solution.culprits = Status.UNIDENTIFIABLE, tied
    elif solution.status is Status.SEPARATED:
        solution.culprits |= tied
