"""Regression's "auto": preconditioned gradient passes, or Newton's method where that costs less.

A sample of the rows makes every direction about equally steep, so L-BFGS ends in a dozen passes
whatever the columns' scales. The sample cannot fool the test of convergence: no row's curvature is
negative, so its own rows, each counted once, have no more curvature than all rows have. Where it
guides badly, Newton's method on all rows takes over.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from thalweg.descent.directions import Direction
from thalweg.fit.blocks import stratified
from thalweg.fit.convergence import TINY
from thalweg.fit.linear.loss import Loss
from thalweg.fit.linear.metric import Metric
from thalweg.fit.linear.passes import MOST_FUSED, Order, Terms
from thalweg.fit.linear.rows import Block
from thalweg.fit.linear.solvers.newton import damped, newton
from thalweg.fit.linear.solvers.separation import is_unseen, separating
from thalweg.fit.linear.solvers.solution import Solution
from thalweg.native.structs import Vector
from thalweg.problem.layout import Layout
from thalweg.problem.objective import Objective
from thalweg.problem.task import Start, Task
from thalweg.solve.driver.runner import Runner
from thalweg.solve.driver.state import Run
from thalweg.solve.methods import Limits, Method
from thalweg.status import Status

_SAMPLED_STEPS, _SCALED_STEPS, _MOST_STEPS = 30, 500, 20_000  # the first two before Newton's
_MOST_SPARSE = 250  # columns, whose products with each other cost less than a descent
_PILOT = 2_000  # rows, which show what is usual
_LEAST_DRIFT = 1e-3  # of a sampled row's curvature; less shows a tail, and not a minimum
_UNPROVEN = 1e8  # times a decrement by the diagonal alone, where nothing bounds the true one
_ROUGH_STEPS = 8  # of Newton's, on the sample
_NOISELESS = 1e-12  # of the first loss: the noise that an exact fit is given, to be kicked by
_CAME_BACK = 1e-4  # of the kick


def solve(loss: Loss, solution: Solution, start: Vector | None) -> None:
    β = loss.level() if start is None else loss.centred(start)
    rows, rest = loss.source.rows, loss.width - loss.terms.levels
    quadratic, over = loss.terms.family.quadratic, False
    size = max(min(8 * rows // (rest + 150), 2000 * rest), 16 * rest, 4000)  # a few passes' worth
    if not loss.can_factor or (loss.sparse and rows > rest > _MOST_SPARSE):
        over = _by_scales(loss, solution, β) or not loss.can_factor
    elif rows > 2 * size and not loss.sparse and (rest >= MOST_FUSED or not quadratic):
        over = _by_sample(loss, solution, β, size, rough=start is None and not quadratic)
    if not over:
        solution.status, solution.culprits = Status.MAXITER, None
        newton(loss, solution, loss.centred(solution.raw) if solution.values and quadratic else β)
    if solution.status is Status.CONVERGED and not loss.l2:
        solution.deviance = 2 * solution.values[-1]


def _by_sample(loss: Loss, solution: Solution, β: Vector, size: int, *, rough: bool) -> bool:
    """Return whether the run is over."""
    share, terms = size / loss.source.rows, loss.terms
    weight = (pilot := loss.source.sample(_PILOT)).weights
    spreads = loss.on(pilot, 0.0).evenly(Order.DIAGONAL).squares
    scales = spreads[-1] / np.maximum(spreads[:-1], 1e-200 * spreads[-1]) / loss.free
    usual = 1.0 if weight is None else float(weight.mean())
    sample = loss.on(block := loss.source.joined(_drawn, terms, scales, usual, share))
    sums = sample.sums(β, Order.MATRIX)
    if not math.isfinite(sums.value):
        return False
    for _ in range(
        _ROUGH_STEPS if rough else 0
    ):  # to within about a standard error of the sample's
        step = -sample.metric(β, sums).solve(sums.gradient)
        close = -sums.gradient @ step < 10 * loss.free * sums.value / size
        β, sums = damped(sample, β, sums, step)
        if close:
            break
    if (metric := sample.metric(β, sums)).unseen is not None:
        return False

    def curvatures(at: Vector) -> Vector:
        return np.asarray(terms.expansion_at(block, at)[2] + TINY)

    def arrives(run: Run, g: Vector) -> bool:
        bound, size = run.here.norm**2 / share, float(np.sqrt(2 * solution.values[0]))
        if not solution.has_arrived(loss, g, bound, 100 * size):
            return False
        now = loss.centred(solution.raw)
        drift = 1.0 if terms.family.quadratic else (curvatures(now) / curvatures(β)).min()
        return drift > _LEAST_DRIFT and solution.has_arrived(loss, g, bound / drift, 100 * size)

    return _descend(loss, solution, β, metric, arrives, _SAMPLED_STEPS)


def _drawn(block: Block, terms: Terms, scales: Vector, weight: float, share: float) -> Block:
    """A share of the rows, weighted to stand for the others, and all that have much leverage.

    With `scales` and the usual `weight`, a row's leverage is about 1.
    A rare category's rows have far more.
    """
    leverage = block.times(terms.centre, scales, squared=True)
    if block.weights is not None:
        leverage = (leverage + 1 / (len(scales) + 1)) * (block.weights / weight)
    heavy = leverage > max(3, 0.25 / share)
    usual = stratified(len(block), share)
    rows = np.concatenate([np.flatnonzero(heavy), usual[~heavy[usual]]])
    part, counts = block.take(rows), np.where(heavy[rows], 1, 1 / share)
    return dataclasses.replace(part, weights=counts * (1 if part.weights is None else part.weights))


def _by_scales(loss: Loss, solution: Solution, β: Vector) -> bool:
    """Many sparse columns, of which only the scales are evened out. Return whether it is over."""
    scales, steps = loss.scales(β), _SCALED_STEPS if loss.can_factor else _MOST_STEPS
    metric = Metric(np.empty((len(β), 0)), scales)
    least = np.where(loss.ridge > 0, loss.ridge, 1 / scales / 2)  # curvature, given l2

    def is_proven(g: Vector) -> bool:
        return bool(loss.l2 or solution.gtol) and solution.has_arrived(
            loss, g, float(g @ (g / least))
        )

    def arrives(run: Run, g: Vector) -> bool:
        return is_proven(g) or solution.has_arrived(loss, g, _UNPROVEN * run.here.norm**2)

    _descend(loss, solution, β, metric, arrives, steps, trusted=False)
    β = loss.centred(solution.raw)
    if not solution.steps_left(1) or is_proven(g := loss.at(β)[1]):
        return True
    plain = loss.uncentred()
    if loss.terms.family.recession:
        saturated = plain.scales(0 * β) < _LEAST_DRIFT * plain.scales(solution.raw)
        if found := separating(loss, solution.raw * saturated, solution.raw):
            solution.status, solution.culprits = Status.SEPARATED, found[1]
            return True
    # The point is a minimum, and the only one, if a second descent from beside it comes back.
    noise = math.sqrt(
        (2 * solution.values[-1] + _NOISELESS * solution.values[0]) / loss.source.rows
    )
    kick = noise * np.sqrt(scales) * np.random.default_rng(0).uniform(0.5, 1.5, len(β))
    again = Solution(maxiter=2 * solution.nit + 100)
    _descend(loss, again, β + kick, metric, arrives, steps, trusted=False)
    apart = ~(np.abs(gap := loss.centred(again.raw) - β) < _CAME_BACK * kick)
    level = solution.has_arrived(loss, g, float(g @ (scales * g)), 1e4 * solution.values[0] ** 0.5)
    if level and not apart.any():
        solution.status = Status.CONVERGED
    elif level and not loss.l2 and is_unseen(loss, gap):
        apart[loss.width :] = False
        solution.status, solution.culprits = Status.UNIDENTIFIABLE, apart
    else:
        solution.status = Status.MAXITER if solution.nit >= steps else Status.STALLED
    return solution.status is Status.CONVERGED


class _Whitened(Objective):
    """The loss, in coordinates in which it is nearly a round bowl."""

    rounding = 1e-14

    def __init__(self, loss: Loss, β: Vector, metric: Metric, solution: Solution) -> None:
        self.loss, self.β, self.root, self.solution = loss, β, metric.root, solution
        self.scales = None if metric.diagonal is None else np.sqrt(metric.diagonal)

    def turned(self, v: Vector, axis: str) -> Vector:
        """Not by BLAS, whose threads would go on spinning through our next pass."""
        return np.einsum(f"ij,{axis}", self.root, v) if self.scales is None else self.scales * v

    def evaluate(self, x: Vector, g: Vector) -> float:
        value, self.gradient = self.loss.at(self.β + self.turned(x, "j"))
        g[:] = self.turned(self.gradient, "i")
        if not self.solution.values:
            self.solution.visit(self.loss.raw(self.β), value)
        return value


def _descend(
    loss: Loss,
    solution: Solution,
    β: Vector,
    metric: Metric,
    arrives: Callable[[Run, Vector], bool],
    steps: int,
    *,
    trusted: bool = True,
) -> bool:
    """L-BFGS from β. Return whether the run is over. A `trusted` metric takes the last step."""
    objective = _Whitened(loss, β, metric, solution)

    def on_step(run: Run) -> bool:
        before = solution.raw
        solution.visit(loss.raw(β + objective.turned(run.here.x, "j")), run.here.f)
        if arrives(run, objective.gradient):
            solution.status = Status.CONVERGED
            if trusted and solution.gtol is None:
                solution.raw = solution.raw - loss.raw(objective.turned(run.here.g, "j"))
        return solution.status is Status.CONVERGED or solution.raw is before

    task = Task(objective, Start(Layout(β.shape), 0 * β, None))
    method = Method("auto", direction=Direction.LBFGS, whitened=True)
    with Runner(task, method, Limits(0.0, solution.steps_left(steps))) as runner:
        runner.on_step = on_step
        runner.go()
    if runner.error:
        raise runner.error
    return solution.status is Status.CONVERGED or not solution.steps_left(1)
