"""Functions of NumPy, SciPy, `math` and Python that stand-ins cannot intercept.

`rebinding` puts these in their places, for one call of a copy of the user's function.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.tracing.elementwise import ELEMENTWISE, polygamma
from thalweg.tracing.factorisations import cholesky, solve_lower
from thalweg.tracing.filters import linear_filter
from thalweg.tracing.operations import apply, call
from thalweg.tracing.reductions import log_sum_exp
from thalweg.tracing.trace import Primitive
from thalweg.tracing.values import Array, Scalar, StandIn, operand

# These make arrays that may be filled in later, so they stand in even where no argument does.
MAKERS = ("zeros", "ones", "empty", "eye", "identity", "full", "array", "copy")
MAKERS += ("zeros_like", "ones_like", "empty_like", "full_like")  # type: ignore[assignment]

_BANDS = {"dia": (0, 0), "tri": (1, 1), "upp": (0, 1 << 30), "low": (1 << 30, 0)}  # below, above


def _array(thing: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0, **_: Any) -> Any:
    result = operand(thing)
    if dtype is not None and np.dtype(dtype) != result.dtype:
        result = result.astype(dtype)
    result = result.copy() if copy and result is thing else result
    missing = ndmin - result.ndim
    return result.reshape((1,) * missing + result.shape) if missing > 0 else result


def _contiguous(a: Any, dtype: Any = None) -> Any:
    strided = type(a) is Array and not a.value.flags.c_contiguous
    return _array(a, dtype, copy=strided, ndmin=1)


def _extreme(op: str, builtin: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*args: Any, **options: Any) -> Any:
        items = list(args[0]) if len(args) == 1 else args
        if options or not all(isinstance(item, StandIn | float | int) for item in items):
            return builtin(items, **options)
        return functools.reduce(functools.partial(apply, op), items)

    return extreme


def _sum(items: Any, start: Any = 0) -> Any:
    return start + items.sum(0) if type(items) is Array else sum(items, start)


def _triangular(a: Any, b: Any, trans: Any = 0, lower: bool = False, **options: Any) -> Any:
    a = operand(a) if lower else np.transpose(a)
    a = np.tril(a, -1) + np.eye(len(a)) if options.get("unit_diagonal") else a
    return solve_lower(a, b, transposed=(trans not in (0, "N")) == bool(lower))


def _solve(
    a: Any, b: Any, lower: bool = False, *, assume_a: Any = None, transposed: bool = False, **_: Any
) -> Any:
    """SciPy reads only the part of the matrix that it is told to assume."""
    a, kind = operand(a), (assume_a or "gen")[:3]
    if kind in ("sym", "her", "pos"):
        half = np.tril(a) if lower else np.triu(a)
        a = half + np.swapaxes(half, -1, -2) * (1 - np.eye(a.shape[-1]))
    elif kind in _BANDS:
        a = np.triu(np.tril(a, min(_BANDS[kind][1], len(a))), -min(_BANDS[kind][0], len(a)))
    return np.linalg.solve(np.swapaxes(a, -1, -2) if transposed else a, b)


def _cho_solve(factor: Any, b: Any, **_: Any) -> Any:
    lower = factor[0] if factor[1] else np.transpose(factor[0])
    return solve_lower(lower, solve_lower(lower, b), transposed=True)


def _distances(a: Any, b: Any, metric: str) -> Any:
    if metric not in ("euclidean", "sqeuclidean", "cityblock"):
        raise TypeError(f"the metric {metric!r} has no derivative here")
    sums = np.sum(abs(a - b) if metric == "cityblock" else (a - b) ** 2, -1)
    return np.sqrt(sums) if metric == "euclidean" else sums


def _pdist(points: Any, metric: str = "euclidean") -> Any:
    first, second = np.triu_indices(len(points), 1)
    return _distances(points[first], points[second], metric)


def _expm(a: Any) -> Any:
    """The share is the corner of a larger exponential (Mathias, 1996)."""
    from scipy.linalg import expm

    def share(seed: Any, _: Any, a: Any) -> Any:
        block = np.vstack([np.hstack([a.T, seed]), np.hstack([np.zeros(a.shape), a.T])])
        return _expm(block)[: len(a), len(a) :]

    return call(Primitive(expm, [share]), a)


def _log_softmax(a: Any, axis: Any = None) -> Any:
    return operand(a) - log_sum_exp(a, axis, keepdims=True)


_MATH = {"acos": "arccos", "asin": "arcsin", "atan": "arctan", "atan2": "arctan2", "pow": "power"}
_MATH |= {"acosh": "arccosh", "asinh": "arcsinh", "atanh": "arctanh", "lgamma": "gammaln"}

SUBSTITUTES: dict[tuple[str, str], Callable[..., Any]] = {
    **{
        ("math", name): ELEMENTWISE[_MATH.get(name, name)]
        for name in vars(math)
        if _MATH.get(name, name) in ELEMENTWISE and name != "remainder"
    },
    ("math", "log"): lambda a, base=None: np.log(a) if base is None else np.log(a) / np.log(base),
    ("math", "floor"): lambda a: int(np.floor(a)),
    ("math", "ceil"): lambda a: int(np.ceil(a)),
    ("math", "trunc"): int,
    ("math", "hypot"): lambda *sides: np.sqrt(sum(side * side for side in sides)),
    ("math", "dist"): lambda p, q: np.linalg.norm(operand(p) - operand(q)),
    ("math", "fma"): lambda a, b, c: a * b + c,
    ("math", "fsum"): _sum,
    ("builtins", "sum"): _sum,
    ("builtins", "max"): _extreme("max", max),
    ("builtins", "min"): _extreme("min", min),
    ("numpy", "array"): _array,
    **dict.fromkeys(
        [("numpy", name) for name in ("asarray", "asanyarray")],
        functools.partial(_array, copy=None),
    ),
    ("numpy", "ascontiguousarray"): _contiguous,
    ("numpy", "full"): lambda shape, fill_value, dtype=None: _array(
        np.zeros(shape) + fill_value, dtype
    ),
    ("numpy", "isscalar"): lambda a: type(a) is Scalar,
    ("scipy", "logsumexp"): log_sum_exp,
    ("scipy", "log_softmax"): _log_softmax,
    ("scipy", "softmax"): lambda x, axis=None: np.exp(_log_softmax(x, axis)),
    ("scipy", "softplus"): lambda a: np.logaddexp(0.0, a),
    ("scipy", "polygamma"): polygamma,
    ("scipy", "rosen"): lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2, 0),
    ("scipy", "solve"): _solve,
    ("scipy", "inv"): lambda a, *, check_finite=True: np.linalg.inv(a),
    ("scipy", "det"): lambda a, *, check_finite=True: np.linalg.det(a),
    ("scipy", "expm"): _expm,
    ("scipy", "norm"): np.linalg.norm,
    ("scipy", "cholesky"): lambda a, lower=False, **_: cholesky(a, upper=not lower),
    ("scipy", "cho_factor"): lambda a, lower=False, **_: (cholesky(a, upper=not lower), lower),
    ("scipy", "cho_solve"): _cho_solve,
    ("scipy", "solve_triangular"): _triangular,
    ("scipy", "lfilter"): linear_filter,
    ("scipy", "trapezoid"): np.trapezoid,
    ("scipy", "pdist"): _pdist,
    ("scipy", "cdist"): lambda a, b, metric="euclidean": _distances(
        operand(a)[:, None], operand(b), metric
    ),
}
