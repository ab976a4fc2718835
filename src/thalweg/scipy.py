"""Every method of `minimize`, as a method of `scipy.optimize.minimize`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from thalweg import checks
from thalweg.solve.methods import read_method
from thalweg.solve.minimize import minimize
from thalweg.solve.result import Result
from thalweg.status import Status

_CODES = {status: code for code, status in enumerate(Status)} | {Status.STOPPED: 99}
_FIELDS = ("x", "fun", "jac", "success", "message", "nit", "nfev", "lr", "path", "derivatives")

# SciPy's own methods need these to be told when to stop, or how to take differences. Ours go on
# to working accuracy, which meets any such tolerance, and find their own steps.
_NOT_NEEDED = ("ftol", "xtol", "xrtol", "xatol", "fatol", "eps", "finite_diff_rel_step")


def scipy_method(method: Any = "auto") -> Callable[..., Any]:
    """A `method=` for SciPy, with the options `gtol` (or `tol`), `maxiter`, `maxfev` (or `maxfun`),
    `maxtime`, `record` and `disp`. A Hessian and SciPy's other tolerances are accepted, unused.

    SciPy's `status` is a number, 0 for success; ours is in `verdict`.

    >>> from scipy.optimize import minimize, rosen, rosen_der
    >>> minimize(rosen, [-1.2, 1], jac=rosen_der, method=scipy_method("adam")).x.round(4)
    array([1., 1.])
    """
    read_method(method, 1)
    return functools.partial(_thalweg_method, method)


class _Result(OptimizeResult):  # type: ignore[misc]
    """`hess_inv` costs further calls, so it joins the other keys only when it is asked for."""

    def __missing__(self, key: str) -> Any:
        if key != "hess_inv" or "ours" not in vars(self):
            raise KeyError(key)
        return self.setdefault(key, vars(self)["ours"].hess_inv)


def _thalweg_method(
    method: Any,
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Any = None,
    tol: float | None = None,
    gtol: float | None = None,
    maxiter: int | None = None,
    maxfev: int | None = None,
    maxfun: int | None = None,
    maxtime: float | None = None,
    record: bool = False,
    disp: bool = False,
    **unknown: Any,
) -> Any:
    checks.no_others(unknown.keys() - _NOT_NEEDED, _thalweg_method, "scipy_method")
    if bounds is not None and not isinstance(bounds, Bounds) and len(bounds) == 1:
        bounds = list(bounds) * np.size(x0)
    result = minimize(
        fun,
        x0,
        method,
        jac=jac,
        args=args,
        bounds=bounds,
        constraints=constraints,
        gtol=(tol if gtol is None else gtol) or None,  # to SciPy, 0 means as far as it will go
        maxiter=maxiter,
        maxfev=maxfun if maxfev is None else maxfev,
        maxtime=maxtime,
        record=record,
        callback=callback,
    )
    if disp:
        print(result)
    return _converted(result)


def _converted(result: Result) -> Any:
    given = {name: value for name in _FIELDS if (value := getattr(result, name)) is not None}
    converted: Any = _Result(given, status=_CODES[result.status], verdict=result.status)
    converted["njev"] = result.nfev * (result.derivatives == "given")
    if len(result.multipliers):
        converted.update(violation=result.violation, multipliers=result.multipliers)
        converted.update(maxcv=result.violation, constr_violation=result.violation)
    vars(converted)["ours"] = result
    return converted
