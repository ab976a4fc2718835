"""Regression's "auto": gradient passes, preconditioned by the curvature of a sample of the rows.

The sample makes every direction about equally steep, so L-BFGS ends in a dozen passes whatever
the columns' scales. Where the sample is everything, that is Newton's method. Where it misleads,
or the columns depend on each other, Newton's method on all rows takes over.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from thalweg.descent.directions import Direction
from thalweg.fitting.loss import Loss
from thalweg.fitting.metric import Metric, from_gram
from thalweg.fitting.newton import newton, rough_fit
from thalweg.fitting.solution import Solution
from thalweg.native.structs import Vector
from thalweg.problem.layout import Layout
from thalweg.problem.objective import Objective
from thalweg.problem.task import Start, Task
from thalweg.solve.methods import Limits, Method
from thalweg.solve.run import Run
from thalweg.solve.runner import Runner
from thalweg.status import Status

_PATIENCE = 30  # steps before the sample is given up
_WIDE_STEPS = 20_000
_MISLED = 1.3  # a column whose spread the sample misses by this factor is a rare one


def solve(loss: Loss, solution: Solution, sample: Loss | None, start: Vector | None) -> None:
    """`sample` is None if it would be all the rows, or if they are on other machines."""
    β = np.zeros(loss.width + 1) if start is None else loss.centred(start)
    if loss.is_wide:
        return _solve_wide(loss, solution, β)
    if sample is not None:
        β = rough_fit(_with_slight_ridge(sample)) if start is None else β
        sums = loss.sums(β, curved=True)
        solution.visit(loss.raw(β), sums[0, -1])
        if metric := _sampled_metric(loss, sample, β, sums[2, : loss.free]):
            # Not by BLAS, whose threads would go on spinning through our next pass.
            forward, backward = (partial(np.einsum, f"ij,{k}", metric.whitener) for k in "ji")
            whitening = _Whitening(forward, backward, loss.errors(metric))
            over = _descend(loss, solution, whitening, sums[0], _PATIENCE)
            if over and not _intercept_is_lost(loss, solution, whitening.errors[-1]):
                return None
            solution.status = Status.MAXITER
        β = loss.centred(solution.raw) * (loss.model.family == "linear" or start is not None)
    return newton(loss, solution, β)


def sample_size(rows: int, width: int) -> int:
    """As many rows as cost a few passes to factor. A pass then gains most of a digit, or more."""
    return max(min(8 * rows // (width + 150), 2000 * width), 16 * width, 4000)


def _intercept_is_lost(loss: Loss, solution: Solution, error: float) -> bool:
    """Whether a far-off centre leaves the intercept to rounding, which only refinement can mend."""
    if loss.model.family != "linear" or not solution.steps_left(1):
        return False
    noise = math.sqrt(2 * solution.values[-1] / loss.source.rows)
    cancelled = float(np.abs(loss.model.centre * solution.raw[:-1]).sum())
    return bool(
        1e-14 * cancelled > 1e-8 * abs(solution.raw[-1]) + 1e-6 * noise * error > 1e-20 * cancelled
    )


def _with_slight_ridge(sample: Loss) -> Loss:
    """A rare level may separate a logistic sample although it does not separate the data."""
    if sample.model.family == "linear":
        return sample
    block = sample.source[0]
    spread = block.x.max(axis=0) - block.x.min(axis=0)
    spread = np.ravel(spread.toarray() if block.sparse else spread).astype(float)
    weight = 1 if block.weights is None else block.weights.mean()
    return dataclasses.replace(sample, l2=sample.l2 + 0.01 * weight * spread**2)


def _sampled_metric(loss: Loss, sample: Loss, β: Vector, diagonal: Vector) -> Metric | None:
    """The sample's curvature, mended where a column's true `diagonal` shows that it is rare."""
    if not loss.varies(diagonal + loss.ridge[: loss.free]):
        return None
    gram = sample.gram(β) * (loss.source.rows / sample.source.rows)
    sampled = gram.diagonal().copy()
    shrink = np.ones_like(sampled)
    np.divide(diagonal, sampled, out=shrink, where=sampled > _MISLED * diagonal)
    gram *= np.outer(np.sqrt(shrink), np.sqrt(shrink))
    missed = np.where(diagonal > _MISLED * sampled, diagonal - sampled, 0)
    metric = from_gram(
        gram + np.diag(missed + loss.ridge[: loss.free]), max(1e-5, 100 * loss.rounding)
    )
    return metric and loss.padded(metric)


@dataclass(frozen=True)
class _Whitening:
    """Coordinates in which the loss is nearly a round bowl."""

    forward: Callable[[Vector], Vector]
    backward: Callable[[Vector], Vector]  # the transpose
    errors: Vector


class _Whitened(Objective):
    rounding = 1e-14

    def __init__(self, loss: Loss, β: Vector, whitening: _Whitening, first: Vector) -> None:
        self.loss, self.β, self.whitening = loss, β, whitening
        self.first = self.latest = first

    def evaluate(self, x: Vector, g: Vector) -> float:
        self.latest = (
            self.loss.sums(self.β + self.whitening.forward(x))[0] if x.any() else self.first
        )
        g[:] = self.whitening.backward(self.latest[:-1])
        return float(self.latest[-1])


def _descend(
    loss: Loss, solution: Solution, whitening: _Whitening, first: Vector, steps: int
) -> bool:
    """L-BFGS from `solution.raw`, whose pass is `first`. Return whether the run is over."""
    objective = _Whitened(loss, β := loss.centred(solution.raw), whitening, first)
    origin = np.zeros(len(slope := whitening.backward(first[:-1])))
    slopes, trusted = [float(np.linalg.norm(slope)) or 1.0], not loss.is_wide

    def on_step(run: Run) -> bool:
        before = solution.raw
        solution.visit(loss.raw(β + whitening.forward(run.here.x)), run.here.f)
        # The preconditioner's next step is taken on trust, and should shrink as this one did. One
        # that is still long shows a direction far flatter than the preconditioner knows.
        step, taken = -loss.raw(whitening.forward(run.here.g)), np.abs(solution.raw - before)
        shrinking = min(2 * run.here.norm / slopes[-1], 1.0) if trusted else 1.0
        left = np.maximum(np.abs(step), taken * max(shrinking, 1e-3) / 4) * shrinking
        slopes.append(run.here.norm)
        if solution.has_arrived(loss, objective.latest[:-1], left, whitening.errors):
            solution.status = Status.CONVERGED
            if trusted and solution.gtol is None:
                solution.raw += step
        return solution.status is Status.CONVERGED or solution.raw is before

    task = Task(objective, Start(Layout(origin.shape), origin, None))
    method = Method("auto", direction=Direction.LBFGS, whitened=True)
    with Runner(task, method, Limits(0.0, solution.steps_left(steps))) as runner:
        runner.on_step = on_step
        runner.go()
    if runner.error:
        raise runner.error
    return solution.status is Status.CONVERGED or not solution.steps_left(1)


def _solve_wide(loss: Loss, solution: Solution, β: Vector) -> None:
    """Too many columns to factor: only their scales are evened out."""
    sums = loss.sums(β, curved=True)
    solution.visit(loss.raw(β), sums[0, -1])
    diagonal = np.maximum(sums[2, :-1], 0) + loss.ridge
    scale = np.divide(1, np.sqrt(diagonal), out=np.zeros_like(β), where=diagonal > 0)
    scale[-1] *= loss.intercept
    errors = np.append(scale[:-1], np.linalg.norm(np.append(loss.model.centre, 1) * scale))
    whitening = _Whitening(scale.__mul__, scale.__mul__, errors)
    if not _descend(loss, solution, whitening, sums[0], _WIDE_STEPS) and solution.nit < _WIDE_STEPS:
        solution.status = (
            Status.CONVERGED if solution.gtol is None else Status.STALLED
        )  # in the noise
    if loss.ridge.any() or not solution.steps_left(1):
        return
    # With no penalty, the answer is unique only if a second run from elsewhere finds it again.
    β, again = loss.centred(solution.raw), Solution()
    kick = scale * np.random.default_rng(0).uniform(0.5, 1.5, len(β))
    kick *= math.sqrt(sums[0, -1] / loss.source.rows)
    again.visit(loss.raw(β + kick), (first := loss.sums(β + kick)[0])[-1])
    _descend(loss, again, whitening, first, 2 * solution.nit + 100)
    apart = np.abs(again.raw - solution.raw) >= 1e-4 * kick
    apart[-1] = False
    saturated = apart & (loss.sums(β, curved=True)[2, :-1] < 1e-6 * diagonal)
    if loss.model.family == "logistic" and (saturated.any() or loss.separates(β)):
        solution.status, solution.culprits = Status.SEPARATED, saturated
    elif apart.any():
        solution.status, solution.culprits = Status.UNIDENTIFIABLE, apart
