"""A regression by a method of `minimize`: one that was asked for, or "auto" for an M-estimate."""

import dataclasses

import numpy as np

from thalweg.errors import InputError
from thalweg.fit.linear.loss import MOST_FACTORED, Loss
from thalweg.fit.linear.solvers import robust
from thalweg.fit.linear.solvers.auto import solve
from thalweg.fit.linear.solvers.solution import Solution
from thalweg.fit.linear.solvers.stochastic import Batching, descend
from thalweg.fit.methods import MeanLoss, standardises
from thalweg.native.structs import Vector
from thalweg.solve.methods import Limits, Method, read_method
from thalweg.status import Status

_SEPARATED_STEPS = 1000  # since no number of them would reach a minimum
_ROOT_CIRCLES = (
    ' The slope of the root mean squared error does not shrink near an exact fit; use loss="mse".'
)


def m_estimate(loss: Loss, solution: Solution, raw: Vector | None) -> Loss:
    """`minimize` has the last word on a typed loss, whose guiding curvature proves nothing."""
    if not loss.can_factor:
        raise InputError(f"{loss.terms.family.name} is for at most {MOST_FACTORED:,} columns")
    loss = robust.solve(loss, solution, raw)
    unfinished = solution.status is Status.MAXITER
    if solution.maxiter is None if unfinished else not loss.terms.family.clip:
        centred, judged = loss.centred_on_mean(), Solution(maxiter=solution.maxiter)
        objective, auto = MeanLoss(centred, centred.spreads()), read_method("auto", loss.free)
        _on_all_rows(objective, auto, judged, centred.centred(solution.raw))
        solution.visit(judged.raw, loss.at(loss.centred(judged.raw))[0], again=True)
        if solution.status is not Status.UNIDENTIFIABLE:
            solution.status = judged.status
            solution.message = judged.message * (judged.status is not Status.CONVERGED)
    return loss


def solve_by(
    method: Method,
    loss: Loss,
    solution: Solution,
    raw: Vector | None,
    batching: Batching | None,
    root: bool,
) -> Loss:
    """Return the loss, with its scale if the family has one to fit."""
    if batching and loss.source.remote:
        raise InputError(
            "batches cannot be drawn across a cluster; leave out batch_size and epochs"
        )
    exact = Solution()  # only its verdict on the data is used
    if loss.terms.family.distribution:
        solve(loss, exact, None)
    else:
        loss = m_estimate(loss, exact, None)
    given = loss
    if exact.status is Status.SEPARATED and solution.maxiter is None:
        solution.maxiter = _SEPARATED_STEPS
    loss = loss.centred_on_mean() if standardises(method) else loss.uncentred()
    objective = MeanLoss(loss, loss.spreads() if standardises(method) else np.ones(loss.free), root)
    β = loss.level() if raw is None else loss.centred(raw)
    if batching:
        descend(objective, method, batching, solution, β)
    else:
        _on_all_rows(objective, method, solution, β)
    judged = solution.gtol != 0 and solution.status is not Status.DIVERGED
    if judged and (
        exact.status is Status.SEPARATED
        or (
            exact.status is Status.UNIDENTIFIABLE
            and solution.status in (Status.CONVERGED, Status.PLATEAU)
        )
    ):
        solution.status, solution.culprits, solution.message = exact.status, exact.culprits, ""
    return given


def _on_all_rows(objective: MeanLoss[Loss], method: Method, solution: Solution, β: Vector) -> None:
    loss, limits = objective.loss, Limits.read(solution.gtol, solution.maxiter)
    trial = dataclasses.replace(objective, loss=loss.thinned()).task(β)
    run = objective.minimise(
        objective.task(β), method, limits, record=solution.keep_path, trial=trial
    )
    solution.raw, solution.nit, solution.lr = loss.raw(run.flat), run.nit, run.lr
    circles = objective.root and run.status in (Status.MAXITER, Status.STALLED) and limits.gtol != 0
    solution.status, solution.message = run.status, run.message + _ROOT_CIRCLES * circles
    if run.path is not None and run.values is not None:
        solution.path, solution.values = list(map(loss.raw, run.path)), run.values.tolist()
