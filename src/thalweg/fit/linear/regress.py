"""`regress`: models that are linear in their columns, under any family."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.errors import ConvergenceWarning, InputError
from thalweg.fit.families import Family, read_family
from thalweg.fit.linear.data.arrays import not_finite
from thalweg.fit.linear.data.inputs import column_names, prepare
from thalweg.fit.linear.data.prepared import Prepared
from thalweg.fit.linear.data.ranges import check_rows
from thalweg.fit.linear.data.request import Request
from thalweg.fit.linear.loss import Loss
from thalweg.fit.linear.results.predictor import Linear
from thalweg.fit.linear.solvers.auto import solve
from thalweg.fit.linear.solvers.by_method import m_estimate, solve_by
from thalweg.fit.linear.solvers.solution import Solution
from thalweg.fit.linear.solvers.stochastic import Batching
from thalweg.fit.result import Fit
from thalweg.fit.sandwich import read_cov
from thalweg.native.structs import Vector
from thalweg.solve.methods import Method, read_method
from thalweg.status import Status
from thalweg.tables.columns import Reader
from thalweg.tables.table import Options

_MESSAGES = {
    Status.CONVERGED: "The coefficients are at the minimum.",
    Status.MAXITER: "Ran out of steps before the coefficients settled. Raise maxiter.",
    Status.STALLED: "The descent stalled before it met {goal}",
    Status.UNIDENTIFIABLE: "The data cannot tell apart the coefficients of {culprits}: those"
    " columns are constant, depend on each other, or outnumber the rows. Predictions are still"
    " right. Leave some out, or set l2.",
    Status.SEPARATED: "{outcomes} separated by {culprits}, so the coefficients grow without"
    " limit. Set l2 to get finite ones.",
}


def regress(
    data: Any,
    target: Any,
    *,
    features: Sequence[str] | None = None,
    family: str | Family = "linear",
    intercept: bool = True,
    l2: float = 0.0,
    weights: Any = None,
    offset: Any = None,
    cov: str | None = None,
    cluster: Any = None,
    method: Any = "auto",
    loss: str = "mse",
    start: Any = None,
    gtol: float | None = None,
    maxiter: int | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    record: bool = False,
    categorical: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    **unknown: Any,
) -> Fit:
    """Fit a linear or generalised linear model, with no rate to choose and no columns to scale.

    data, target: a table (a path, a glob, a frame or a dict of columns) and a column's name; or X
        (dense, memory-mapped, sparse or Dask) and y.
    features: columns, formulas such as "log(age)", or interactions such as "region:power"; by
        default every named column. Text columns become categories, as do those in `categorical`.
    family: "linear", "logistic", "poisson", "gamma", "huber", or a `Family`.
    weights: a column or an array; precisions in a linear or gamma fit, and otherwise frequencies.
    offset: a column, a formula or an array, which is added to the linear predictor.
    cov, cluster: "classic" or "robust" standard errors; or a column, for errors by its clusters.
    l2: adds `l2/2 * |coef|^2` to half the summed squared error, or to the summed loss.
    method: "auto", or any method of `minimize`. Those minimise the mean loss, or with
        `loss="rmse"` its root. A rule may take steps on `batch_size` shuffled rows for `epochs`.
    start: coefficients, the intercept last.
    decimal: "." or ",", for a file whose numbers could be read either way.
    sheet, encoding: a workbook's sheet, by name or position from 0; a text file's, if not UTF-8.

    >>> fit = regress({"x": [0, 1, 2, 3], "y": [1, 3, 5, 7]}, "y")
    >>> fit.params
    {'x': 2.0, 'intercept': 1.0}
    """
    checks.no_others(unknown, regress)
    losses = read_family(family)
    cov = read_cov(cov, losses, clustered=cluster is not None)
    root = checks.choice("loss", loss, ("mse", "rmse")) == "rmse"
    chosen, intercept = read_method(method, 1), checks.flag("intercept", intercept)
    if root and (chosen.automatic or not losses.quadratic):
        raise InputError(
            'loss="rmse" is for a linear fit by a rule; "auto" has the same answer without it'
        )
    solution = Solution(
        gtol=None if gtol is None else checks.number("gtol", gtol, at_least=0),
        maxiter=None if maxiter is None else checks.count("maxiter", maxiter),
        keep_path=checks.flag("record", record),
    )
    batching = _batching(chosen, batch_size, epochs, seed, maxiter)
    l2 = checks.number("l2", l2, at_least=0)
    features = column_names("features", features)
    categorical = column_names("categorical", categorical) or ()
    options = Options.of(decimal, sheet, encoding)
    request = Request("", features, categorical, losses.binary, intercept, options)
    others = {"weights": weights, "offset": offset, "clusters": cluster}
    prepared = prepare(data, target, others, request)
    losses = losses if prepared.classes else losses.proportions or losses
    check_rows(prepared, losses)
    try:
        with np.errstate(all="ignore"):
            whole = Loss.of(prepared, losses, intercept, l2)
            raw = _read_start(start, whole)
            if not chosen.automatic:
                whole = solve_by(chosen, whole, solution, raw, batching, root)
            elif losses.distribution:
                solve(whole, solution, raw)
            else:
                whole = m_estimate(whole, solution, raw)
    except FloatingPointError, np.linalg.LinAlgError:
        raise InputError(not_finite(prepared.source)) from None
    fit = _result(prepared, whole, chosen, solution, Reader.of(data, options), cov)
    if not fit.success and gtol != 0 and (epochs is None or fit.status is not Status.MAXITER):
        warnings.warn(fit.message, ConvergenceWarning, stacklevel=2)
    return fit


def _batching(method: Method, size: Any, epochs: Any, seed: Any, maxiter: Any) -> Batching | None:
    seed = checks.count("seed", seed)
    if size is None and epochs is None:
        return None
    if method.rule is None:
        raise InputError('batch_size and epochs are for a rule, such as method="adam"')
    if maxiter is not None:
        raise InputError("stochastic descent counts epochs; give epochs in place of maxiter")
    size = 2**62 - 1 if size is None else checks.count("batch_size", size, at_least=1)
    return Batching(size, None if epochs is None else checks.count("epochs", epochs), seed)


def _read_start(start: Any, loss: Loss) -> Vector | None:
    if start is None:
        return None
    raw = checks.real_array("start", start)
    if raw.shape != (loss.free,) or not np.isfinite(raw).all():
        last = ", the intercept last" * loss.terms.intercept
        raise InputError(
            f"start must be {loss.free} finite numbers{last}, but its shape is {raw.shape}"
        )
    return raw.copy()


def _result(
    prepared: Prepared, loss: Loss, method: Method, solution: Solution, reader: Reader, cov: str
) -> Fit:
    names, culprits = [*prepared.design.names, "intercept"][: loss.free], solution.culprits
    named = [] if culprits is None else [names[j] for j in np.flatnonzero(culprits[: loss.free])]
    if solution.status is Status.SEPARATED and loss.terms.intercept and "intercept" in named:
        named.pop()
    message = solution.message or _MESSAGES[solution.status].format(
        outcomes="The classes are" if loss.terms.family.binary else "Rows at y's limit are",
        culprits=checks.listing(named) or "the features",
        goal="its tolerance. Rescale extreme rows or weights, or set l2."
        if solution.gtol is None
        else "gtol. Raise gtol, or leave it out.",
    )
    averaging = loss.averaging if method.automatic else 1
    return Fit(
        params=dict(zip(names, (solution.raw + 0.0).tolist(), strict=True)),
        status=solution.status,
        message=message,
        nobs=loss.nobs,
        report=prepared.report,
        nit=solution.nit,
        method=method.name,
        lr=solution.lr,
        path=np.array(solution.path) if solution.path else None,
        values=np.array(solution.values) * averaging if solution.values else None,
        predictor=Linear(
            prepared.design,
            prepared.target,
            prepared.classes,
            reader,
            loss,
            solution,
            cov,
            prepared.has_offset,
        ),
    )
