"""Newton's method on every row: exact on small data, and the judge of what can be identified."""

import math

import numpy as np

from thalweg.fitting.loss import Loss
from thalweg.fitting.metric import Metric
from thalweg.fitting.solution import Solution
from thalweg.native.structs import Vector
from thalweg.status import Status

_STEPS = 100
_SUSPICIOUS = 6  # steps, after which a logistic fit is tested for separation


def newton(loss: Loss, solution: Solution, β: Vector) -> None:
    value, g = loss.at(β)
    solution.visit(loss.raw(β), value)
    solution.metric = plain = loss.metric(0 * β)  # at zero, every row has its full weight
    errors = loss.errors(plain)
    (_refine if loss.model.family == "linear" else _iterate)(loss, solution, plain, errors, g)
    if plain.seen is not None:
        _settle_ties(loss, solution, plain)


def rough_fit(loss: Loss) -> Vector:
    """Centred coefficients within about a standard error, for a sample to start from."""
    β = np.zeros(loss.width + 1)
    value, g = loss.at(β)
    if not math.isfinite(value):
        raise FloatingPointError
    for _ in range(1 if loss.model.family == "linear" else 8):
        step = -loss.metric(β).solve(g)
        close = -g @ step < 10 * loss.free * value / loss.source.rows
        β, value, g = _damped(loss, β, value, g, step)
        if close:
            break
    return β


def _refine(loss: Loss, solution: Solution, metric: Metric, errors: Vector, g: Vector) -> None:
    """Least squares needs one step. Those after it remove that step's rounding."""
    last = math.inf
    for count in range(_STEPS):
        step = -metric.solve(g)
        gain = -float(g @ step)
        if count and solution.has_arrived(loss, g, 1e5 * loss.raw(step), errors):
            solution.status = Status.CONVERGED
            solution.raw += loss.raw(step)
        elif count > 3 and gain >= last / 2 and solution.gtol != 0:
            solution.status = Status.CONVERGED if solution.gtol is None else Status.STALLED
        if solution.status is not Status.MAXITER or not solution.steps_left(1):
            return
        value, g = loss.precisely_at(raw := solution.raw + loss.raw(step))
        solution.visit(raw, value)
        last = gain


def _iterate(loss: Loss, solution: Solution, plain: Metric, errors: Vector, g: Vector) -> None:
    β, value, last = loss.centred(solution.raw), solution.values[-1], math.inf
    for count in range(_STEPS):
        solution.metric = loss.metric(β) if β.any() else plain
        step = -solution.metric.solve(g)
        gain = -float(g @ step)
        if count >= _SUSPICIOUS and not loss.ridge.any() and loss.separates(step):
            scales = np.linalg.norm(plain.whitener, axis=1)
            reach = np.abs(step) / np.where(scales, scales, np.inf)
            solution.status = Status.SEPARATED
            solution.culprits = np.append(reach[:-1] > 1e-3 * reach.max(), False)
        elif solution.has_arrived(loss, g, loss.raw(step), errors) or (
            last / 10 < gain < 1e-18 * value and solution.gtol is None
        ):
            solution.status = Status.CONVERGED
        if solution.status is not Status.MAXITER or not solution.steps_left(1):
            return
        (β, value, g), last = _damped(loss, β, value, g, step), gain
        solution.visit(loss.raw(β), value)


def _damped(
    loss: Loss, β: Vector, value: float, g: Vector, step: Vector
) -> tuple[Vector, float, Vector]:
    """The step, halved until it goes down."""
    while True:
        lower, slope = loss.at(β + step)
        if lower <= value * (1 + 1e-12) or not -g @ step > 1e-14 * value:
            return β + step, lower, slope
        step = step / 2


def _settle_ties(loss: Loss, solution: Solution, metric: Metric) -> None:
    """Of all the equally good coefficients take the shortest, as the pseudo-inverse does."""
    seen, tied = np.asarray(metric.seen), np.append(np.asarray(metric.culprits)[:-1], False)
    rank = metric.rank - (loss.free - np.count_nonzero(tied))
    basis = np.linalg.svd(seen[tied], full_matrices=False)[0][:, : max(rank, 0)]
    β, centre = loss.centred(solution.raw), loss.model.centre[tied[:-1]]
    β[tied] = basis @ (basis.T @ β[tied])
    solution.raw = loss.raw(β)
    if solution.status is Status.CONVERGED:
        tied[-1] = np.linalg.norm(centre - basis @ (basis.T @ centre)) > 1e-8 * np.linalg.norm(
            centre
        )
        solution.status, solution.culprits = Status.UNIDENTIFIABLE, tied
