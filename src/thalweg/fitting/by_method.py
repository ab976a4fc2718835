"""Regression by any method of `minimize`, on all rows at each step."""

import math
from dataclasses import dataclass

import numpy as np

from thalweg.fitting.loss import Loss
from thalweg.fitting.solution import Solution
from thalweg.native.structs import Vector
from thalweg.problem.layout import Layout
from thalweg.problem.objective import Objective
from thalweg.problem.task import Start, Task
from thalweg.solve.methods import Limits, Method
from thalweg.solve.minimize import solve
from thalweg.status import Status

_ROOT_CIRCLES = (
    ' The slope of the root mean squared error does not shrink near an exact fit; use loss="mse".'
)


@dataclass
class MeanLoss(Objective):
    """The mean squared error, its root, or the mean log loss.

    Its variables are the coefficients as they are, or, if `spread` is given, those of columns that
    are centred and divided by it.
    """

    loss: Loss
    root: bool
    spread: Vector | None

    def to_centred(self, x: Vector) -> Vector:
        whole = x if self.loss.intercept else np.append(x, 0.0)
        return self.loss.centred(whole) if self.spread is None else whole / self.spread

    def to_raw(self, x: Vector) -> Vector:
        if self.spread is None:
            return x.copy() if self.loss.intercept else np.append(x, 0.0)
        return np.asarray(self.loss.raw(self.to_centred(x)))

    def from_raw(self, raw: Vector) -> Vector:
        return (raw if self.spread is None else self.loss.centred(raw) * self.spread)[
            : self.loss.free
        ].copy()

    def evaluate(self, x: Vector, g: Vector) -> float:
        value, slope = self.loss.at(self.to_centred(x))
        slope = self.loss.raw_gradient(slope) if self.spread is None else slope / self.spread
        value, factor = value * self.loss.averaging, self.loss.averaging
        if self.root:
            value = math.sqrt(value)
            factor = factor / (2 * value) if value else 0.0
        g[:] = factor * slope[: len(g)]
        return value

    def task(self, raw: Vector) -> Task:
        x = self.from_raw(raw)
        return Task(self, Start(Layout(x.shape), x, None))


def mean_loss(loss: Loss, method: Method, *, root: bool) -> MeanLoss:
    """A rule object sees the data as they are; any other method sees them standardised."""
    if method.rule is not None and not method.finds_rate:
        return MeanLoss(loss, root, None)
    sums = loss.sums(np.zeros(loss.width + 1), curved=True)[2, :-1]
    spread = np.sqrt((np.maximum(sums, 0) + loss.ridge) / sums[-1])
    sound = spread > 1e3 * loss.rounding * np.abs(np.append(loss.model.centre, 0))
    return MeanLoss(
        loss, root, np.where(sound, spread, 1 + np.abs(np.append(loss.model.centre, 0)))
    )


def solve_by(
    objective: MeanLoss, method: Method, solution: Solution, sample: Loss | None, raw: Vector
) -> None:
    trial = MeanLoss(sample, objective.root, objective.spread).task(raw) if sample else None
    limits = Limits.read(solution.gtol, solution.maxiter)
    result = solve(objective.task(raw), method, limits, record=solution.keep_path, trial=trial)
    solution.raw = objective.to_raw(result.flat)
    solution.status = result.status
    solution.message = result.message
    solution.nit, solution.lr = result.nit, result.lr
    if objective.root and result.status in (Status.MAXITER, Status.STALLED) and solution.gtol != 0:
        solution.message += _ROOT_CIRCLES
    if result.path is not None and result.values is not None:
        solution.path = [objective.to_raw(x) for x in result.path]
        solution.values = result.values.tolist()
