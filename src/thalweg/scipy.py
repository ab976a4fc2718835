"""Every method of `minimize`, as a method of `scipy.optimize.minimize`."""

from collections.abc import Callable
from typing import Any

from thalweg import checks
from thalweg.errors import InputError
from thalweg.solve.methods import read_method
from thalweg.solve.minimize import minimize
from thalweg.status import Status

_CODES = {status: code for code, status in enumerate(Status)} | {Status.STOPPED: 99}


def scipy_method(method: Any = "auto") -> Callable[..., Any]:
    """A `method=` for SciPy. Its options are `gtol` (or `tol`), `maxiter`, `record` and `disp`.

    SciPy's `status` is a number, 0 for success; ours is in `verdict`.

    >>> from scipy.optimize import minimize, rosen, rosen_der
    >>> minimize(rosen, [-1.2, 1], jac=rosen_der, method=scipy_method("adam")).x.round(4)
    array([1., 1.])
    """
    read_method(method, 1)

    def thalweg_method(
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
        record: bool = False,
        disp: bool = False,
        **unknown: Any,
    ) -> Any:
        from scipy.optimize import OptimizeResult

        checks.no_others(unknown, thalweg_method)
        if constraints or hess is not None or hessp is not None:
            raise InputError("thalweg's methods take bounds, but no constraints and no Hessian")
        result = minimize(
            fun,
            x0,
            method,
            jac=jac,
            args=args,
            bounds=bounds,
            gtol=tol if gtol is None else gtol,
            maxiter=maxiter,
            record=record,
            callback=callback,
        )
        if disp:
            print(result)
        fields = ("x", "fun", "jac", "success", "message", "nit", "nfev", "lr", "path")
        given = {name: value for name in fields if (value := getattr(result, name)) is not None}
        return OptimizeResult(given | {"status": _CODES[result.status], "verdict": result.status})

    return thalweg_method
