"""Stochastic descent: a rule's step for each batch of shuffled rows, a whole epoch compiled."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thalweg.descent.rule_steps import Stepper, make_stepper, take_step
from thalweg.fit.linear.loss import Loss
from thalweg.fit.linear.passes import LOSS, SLOPE, Rows, Z, apply_losses, rows_of
from thalweg.fit.linear.products import TIMES, TRANSPOSED, multiply
from thalweg.fit.linear.solvers.solution import Solution
from thalweg.fit.methods import MeanLoss
from thalweg.native.kernels import Kernel
from thalweg.native.primitives import address_in, sqrt
from thalweg.native.structs import Integers, Matrix, Vector, struct
from thalweg.native.vectors import dot, fill, length, total
from thalweg.optimizers.rule import rescaling
from thalweg.optimizers.tracing import SCALE
from thalweg.problem.evaluator import Budget
from thalweg.rules import Adadelta, RMSProp
from thalweg.solve.methods import Method
from thalweg.solve.rate_trial import with_rate
from thalweg.status import Status

_CLOSE = 0.05  # standard errors, in root mean square over the coefficients
_MOST_EPOCHS, _FEWEST_STEPS = 1_000, 100_000
_IDLE_EPOCHS = 30
_FASTER, _SLOWER = 1.1, 0.6  # the rate after an epoch that went down, or up: the "bold driver"
_LEAST_PACE = 1e-4  # beyond this, longer averages of squares would never forget the start
_DIVERGED = 1e4  # times the first loss
_EXACT = 1e-16  # of the first loss: what rounding leaves of a fit with no noise
_CELLS_PER_CALL = 20_000_000  # so that Ctrl-C is heard
_MESSAGES = {
    Status.CONVERGED: "What is left to gain is small beside the standard errors.",
    Status.MAXITER: "The epochs ran out before the coefficients settled. Raise epochs.",
    Status.STALLED: "Stalled in the noise of the batches. Lower the rate, use a schedule or larger"
    " batches, or give the rule by name.",
    Status.DIVERGED: "The loss grew without limit. Lower the rate, or give the rule by name.",
}


@dataclass(frozen=True)
class Batching:
    size: int
    epochs: int | None
    seed: int


@struct
class Epoch:
    rows: Rows
    stepper: Stepper
    order: Integers
    x: Vector
    g: Vector
    effect: Vector  # the rule's x is the coefficients times this
    centre: Vector  # what sparse products leave to us; else zeros
    ridge: Vector  # for one row
    work: Matrix  # β and its gradient
    scratch: Matrix  # those of a pass, then the batch's y, weights and offset
    table: Integers
    averaging: float
    root: bool
    done: int


@Kernel
def _batches(job: Epoch, size: int) -> None:
    rows, scratch, x, g, width = job.rows, job.scratch, job.x, job.g, len(job.centre)
    β, slope, y, weights, offset = job.work[0], job.work[1], scratch[-3], scratch[-2], scratch[-1]
    given = address_in(y), address_in(weights), address_in(offset)
    for first in range(0, len(job.order), size):
        batch = job.order[first : first + size]
        for j in range(width):
            β[j] = x[j] / job.effect[j]
        constant = (x[width] if len(x) > width else 0.0) - dot(β, job.centre)
        for i in range(len(batch)):
            multiply(rows.x, job.table, TIMES, batch[i], scratch[Z][i : i + 1], β)
            scratch[Z, i] += constant
            y[i], weights[i] = rows.y[batch[i]], rows.weights[batch[i]] if len(rows.weights) else 1
            offset[i] = rows.offset[batch[i]] if len(rows.offset) else 0
        apply_losses(rows, 0, job.table, scratch, given, len(batch))
        fill(slope, 0.0)
        for i in range(len(batch)):
            multiply(rows.x, job.table, TRANSPOSED, batch[i], scratch[SLOPE][i : i + 1], slope)
        factor, plain = job.averaging / len(batch), total(scratch[SLOPE][: len(batch)])
        if job.root:
            error = sqrt(factor * total(scratch[LOSS][: len(batch)]))
            factor = factor / (2 * error) if error else 0.0
        for j in range(width):
            whole = slope[j] - plain * job.centre[j] + len(batch) * job.ridge[j] * β[j]
            g[j] = factor * whole / job.effect[j]
        if len(x) > width:
            g[width] = factor * plain
        if job.stepper.rescaled:
            job.stepper.scalars[SCALE] = rescaling(length(g), job.stepper.low, job.stepper.high)
        take_step(job.stepper, job.done, len(x))
        job.done += 1


class _Descent:
    def __init__(
        self, objective: MeanLoss[Loss], method: Method, batching: Batching, β: Vector
    ) -> None:
        self.objective, self.rule, self.x = objective, method.rule, β * objective.effect
        self.g = np.empty_like(self.x)
        self.size = min(batching.size, max(objective.loss.source.sizes))
        self.stepper, self.done = make_stepper(self.rule, self.x, self.g, adaptive=False), 0
        self.random = np.random.default_rng(batching.seed)

    def change_pace(self, factor: float) -> None:
        """Averages of squares lengthen as the rate falls: short ones bias the place of rest."""
        self.stepper.shrunk *= factor
        if isinstance(self.rule, RMSProp | Adadelta):
            decay = 1 - (1 - self.rule.decay) * min(max(self.stepper.shrunk, _LEAST_PACE), 1.0)
            self.stepper.scalars[:] = dataclasses.replace(self.rule, decay=decay).traced.scalars

    def epoch(self) -> float:
        """Go through every row once, and return the loss on all of them."""
        loss = self.objective.loss
        per_call = self.size * max(1, _CELLS_PER_CALL // (self.size * (loss.width + 20)))
        for index in self.random.permutation(len(loss.source)):
            block = loss.source[index]
            rows = rows_of(block, loss.terms, curved=False)
            order = self.random.permutation(len(block))
            for first in range(0, len(order), per_call):
                part = order[first : first + per_call]
                if self.rule and callable(self.rule.lr):
                    steps = range(self.done, self.done + math.ceil(len(part) / self.size))
                    self.stepper.rates = np.array([self.rule.rate(step) for step in steps])
                    self.stepper.first_rate = self.done
                job = Epoch(
                    rows=rows,
                    stepper=self.stepper,
                    order=part,
                    x=self.x,
                    g=self.g,
                    effect=self.objective.effect,
                    centre=loss.terms.centre * block.sparse,
                    ridge=loss.ridge / loss.source.rows,
                    work=np.empty((2, loss.width)),
                    scratch=np.empty((7, self.size)),
                    table=np.empty(16, np.int64),
                    averaging=loss.terms.family.averaging,
                    root=self.objective.root,
                    done=self.done,
                )
                _batches(job, self.size)
                self.done = job.done
        return self.objective.evaluate(self.x, self.g)


def descend(
    objective: MeanLoss[Loss], method: Method, batching: Batching, solution: Solution, β: Vector
) -> None:
    """`solution` gets a point for each epoch. A rule by name slows down when the loss rises."""
    loss = objective.loss
    if method.finds_rate:
        trial = dataclasses.replace(objective, loss=loss.thinned())
        method = _with_batch_rate(trial, method, batching, β)
    descent, solution.lr = _Descent(objective, method, batching, β), method.rate
    is_close = _closeness_test(loss)
    best, lowest, idle = descent.x.copy(), objective.value(descent.x), 0
    solution.visit(loss.raw(β), first := lowest)
    most = max(_MOST_EPOCHS, _FEWEST_STEPS * descent.size // loss.source.rows)
    for _ in range(most if batching.epochs is None else batching.epochs):
        value, stepper = descent.epoch(), descent.stepper
        if method.finds_rate:
            descent.change_pace(_FASTER if value < solution.values[-1] else _SLOWER)
            if not value < 2 * first:
                descent.x[:], stepper.state[:], stepper.restarted = best, 0, descent.done
                value = objective.evaluate(descent.x, descent.g)
        elif not value < _DIVERGED * first + 1:
            solution.raw, solution.status = loss.raw(best / objective.effect), Status.DIVERGED
            break
        best, lowest, idle = (
            (descent.x.copy(), value, 0) if value < lowest else (best, lowest, idle + 1)
        )
        solution.visit(loss.raw(descent.x / objective.effect), value, again=True)
        arrived = (
            np.linalg.norm(descent.g) <= solution.gtol > 0
            if solution.gtol is not None
            else is_close(solution.raw)
        )
        stalled = idle >= _IDLE_EPOCHS and method.rate is not None and not method.finds_rate
        solution.status = Status.CONVERGED if arrived else Status.MAXITER
        if batching.epochs is None and (arrived or stalled):
            solution.status = Status.CONVERGED if arrived else Status.STALLED
            break
    solution.message = _MESSAGES[solution.status]


def _closeness_test(loss: Loss) -> Callable[[Vector], bool]:
    """Whether the full gradient puts coefficients within a small part of their standard errors."""
    zero, loss = loss.level(), loss.with_terms(guiding=not loss.terms.family.distribution)
    first = loss.at(zero)[0]
    solve = loss.metric(zero).solve if loss.can_factor else loss.scales(zero).__mul__

    def is_close(raw: Vector) -> bool:
        value, g = loss.at(loss.centred(raw))
        allowed = _CLOSE**2 * 2 * value * loss.free / loss.source.rows + _EXACT * first
        return bool(g @ solve(g) <= allowed)

    return is_close


def _with_batch_rate(
    objective: MeanLoss[Loss], method: Method, batching: Batching, β: Vector
) -> Method:
    """The full-batch trial's rate, or a fraction of it: whichever does best in two epochs."""
    method = with_rate(objective.task(β), method, 30, Budget())

    def at(factor: float) -> Method:
        assert method.rule is not None
        rate = float(f"{(method.rate or 0) * factor:.2g}")
        return dataclasses.replace(method, rule=dataclasses.replace(method.rule, lr=rate))

    def score(candidate: Method) -> float:
        descent = _Descent(objective, candidate, batching, β)
        descent.epoch()
        return float(np.nan_to_num(descent.epoch(), nan=np.inf))

    return min((at(10 ** (-k / 2)) for k in range(9)), key=score)
