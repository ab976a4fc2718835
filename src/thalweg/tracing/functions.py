"""NumPy's functions of whole arrays, on stand-ins."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.tracing import algebra, factorisations, filters, reductions
from thalweg.tracing.elementwise import ELEMENTWISE, truth, where
from thalweg.tracing.moves import in_any_order, overwrite, rearranged, writable
from thalweg.tracing.operations import UFUNCS, apply, call, settled
from thalweg.tracing.reductions import add_at, log_sum_exp
from thalweg.tracing.trace import Primitive
from thalweg.tracing.values import operand, plain, trace_of

FUNCTIONS: dict[Any, Callable[..., Any]] = algebra.FUNCTIONS | reductions.FUNCTIONS
FUNCTIONS |= factorisations.FUNCTIONS | filters.FUNCTIONS
ELEMENTWISE.update(algebra.GENERALISED)


def _stands_for(*names: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        FUNCTIONS.update({getattr(np, name): function for name in names})
        return function

    return register


def _register_moves() -> None:
    one = "reshape ravel transpose swapaxes moveaxis squeeze expand_dims broadcast_to flip fliplr"
    one += " flipud roll rot90 tile repeat diag diagonal diagflat tril triu delete resize split"
    one += " array_split hsplit vsplit atleast_1d atleast_2d matrix_transpose take take_along_axis"
    one += " atleast_3d unstack dsplit rollaxis"
    for f in (getattr(np, name) for name in one.split()):
        FUNCTIONS[f] = lambda a, *rest, f=f, **o: rearranged(
            lambda x: f(x, *map(_whole, rest), **o), in_any_order(a, *rest, **o)
        )
    for f in (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack, np.dstack):
        FUNCTIONS[f] = lambda things, *rest, f=f, **o: rearranged(
            lambda *xs: f(xs, *rest, **o), *things
        )
    for f in (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.result_type):
        FUNCTIONS[f] = lambda *args, f=f, **o: f(*map(plain, args), **o)
    for f in (np.argmax, np.argmin, np.argsort, np.searchsorted, np.digitize):
        FUNCTIONS[f] = lambda *args, f=f, **o: _positions(functools.partial(f, **o), *args)
    for f in (np.nonzero, np.flatnonzero, np.argwhere):
        FUNCTIONS[f] = lambda a, f=f: f(settled(truth(a)))
    for f in (np.zeros_like, np.ones_like, np.empty_like):
        FUNCTIONS[f] = lambda a, *rest, f=f, **o: writable(
            a.trace, (np.ones_like if f is np.ones_like else np.zeros_like)(plain(a), *rest, **o)
        )


def _whole(index: Any) -> Any:
    return settled(index) if trace_of([index]) else index


def _positions(function: Callable[..., Any], *args: Any) -> Any:
    count = max(k + 1 for k, arg in enumerate(args) if np.ndim(arg) or trace_of([arg]))
    options = args[count:]
    primitive = Primitive(lambda *arrays: function(*arrays, *options))
    return np.asarray(settled(call(primitive, *args[:count]))).astype(np.intp)[()]


@_stands_for("diff")
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = np.moveaxis(operand(a), axis, 0)
    if prepend is not None or append is not None:
        ends = [
            [] if end is None else [np.moveaxis(end, axis, 0) if np.ndim(end) else a[:1] * 0 + end]
            for end in (prepend, append)
        ]
        a = np.concatenate([*ends[0], a, *ends[1]])
    for _ in range(n):
        a = a[1:] != a[:-1] if a.dtype == bool else a[1:] - a[:-1]
    return np.moveaxis(a, 0, axis)


@_stands_for("trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(operand(y), axis, -1)
    widths = dx if x is None else np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return np.sum((y[..., 1:] + y[..., :-1]) * widths, -1) / 2


@_stands_for("clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    a = a if low is None else apply("max", a, low)
    return a if high is None else apply("min", a, high)


@_stands_for("interp")
def _interp(x: Any, xp: Any, fp: Any) -> Any:
    xp, fp = operand(xp), operand(fp)
    right = np.clip(np.searchsorted(xp, x := operand(x)), 1, len(xp) - 1)
    share = (x - xp[right - 1]) / (xp[right] - xp[right - 1])
    return fp[right - 1] + np.where(share < 0, 0, np.where(share > 1, 1, share)) * (
        fp[right] - fp[right - 1]
    )


@_stands_for("pad")
def _pad(a: Any, widths: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise a.trace.refuse(f"pad has no derivative here in the mode {mode!r}")
    padded = rearranged(lambda x: np.pad(x, widths, mode), a)  # type: ignore[call-overload]
    if mode != "constant":
        return padded
    return padded + np.pad(np.zeros(np.shape(a)), widths, constant_values=constant_values)


@_stands_for("full_like")
def _full_like(a: Any, fill_value: Any, dtype: Any = None, **options: Any) -> Any:
    kind = np.result_type(a) if dtype is None else np.dtype(dtype)
    filled = np.zeros_like(a, float, **options) + fill_value
    return filled if kind == np.float64 else filled.astype(kind)


@_stands_for("fill_diagonal")
def _fill_diagonal(a: Any, value: Any) -> None:
    a[np.diag_indices(min(a.shape), a.ndim)] = value


@_stands_for("nan_to_num")
def _nan_to_num(
    a: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    high, low = np.nan_to_num([math.inf, -math.inf], posinf=posinf, neginf=neginf)
    result = where(np.isnan(a), nan, where(np.isinf(a), where(a > 0, high, low), a))
    if copy or not np.ndim(a):
        return result
    a[...] = result
    return a


_register_moves()
_IN_A_LINE: dict[Any, Callable[..., Any]] = {
    np.where: lambda mask, a=None, b=None: np.nonzero(mask) if a is None else where(mask, a, b),
    np.select: lambda masks, choices, default=0: functools.reduce(
        lambda rest, pair: where(pair[0], pair[1], rest),
        zip(masks[::-1], choices[::-1], strict=True),
        default,
    ),
    np.isclose: lambda a, b, rtol=1e-5, atol=1e-8: (
        abs(apply("sub", a, b)) <= atol + rtol * apply("abs", b)
    ),
    np.allclose: lambda *args, **options: np.all(np.isclose(*args, **options)),
    **dict.fromkeys(
        (np.round, np.around), lambda a, decimals=0: np.rint(a * 10.0**decimals) / 10.0**decimals
    ),
    np.sinc: ELEMENTWISE["sinc"],
    np.polyval: lambda p, x: functools.reduce(lambda y, c: y * operand(x) + c, p, 0.0),
    np.append: lambda a, b, axis=None: rearranged(lambda x, y: np.append(x, y, axis), a, b),
    np.insert: lambda a, at, b, axis=None: rearranged(lambda x, y: np.insert(x, at, y, axis), a, b),
    np.copy: lambda a, **_: a.copy(),
    np.astype: lambda a, dtype, **options: a.astype(dtype, **options),
    np.real: lambda a: a,
    np.put: lambda a, ind, v, mode="raise": overwrite(
        lambda old, new: np.put(old, _whole(ind), new, mode), a, v
    ),
    np.put_along_axis: lambda arr, indices, values, axis: overwrite(
        lambda old, new: np.put_along_axis(old, _whole(indices), new, axis), arr, values
    ),
    np.putmask: lambda a, mask, values: overwrite(
        lambda old, new: np.putmask(old, _whole(mask), new), a, values
    ),
    np.place: lambda arr, mask, vals: overwrite(
        lambda old, new: np.place(old, _whole(mask), new), arr, vals
    ),
    np.copyto: lambda dst, src, casting=None, where=True: overwrite(
        lambda old, new: np.copyto(old, new, where=_whole(where)), dst, src
    ),
}
FUNCTIONS |= _IN_A_LINE

_BY_METHOD = {
    ("add", "at"): add_at,
    ("subtract", "at"): lambda target, index, amounts: add_at(target, index, -operand(amounts)),
    ("add", "accumulate"): lambda a, axis=0: np.cumsum(a, axis),
    ("logaddexp", "reduce"): lambda a, axis=0, **options: log_sum_exp(a, axis, **options),
}
_REDUCTIONS: dict[str, Any] = {
    "add": np.sum,
    "multiply": np.prod,
    "maximum": np.max,
    "minimum": np.min,
}


def by_method(name: str, method: str) -> Any:
    """A ufunc's method other than a plain call, if there is one."""
    if method == "reduce" and name in _REDUCTIONS:
        return lambda a, axis=0, dtype=None, **options: _REDUCTIONS[name](a, axis, **options)
    if method == "accumulate" and name in ("multiply", "maximum", "minimum", "logaddexp"):
        return functools.partial(reductions.scan, UFUNCS[name])
    if method == "outer" and name in ELEMENTWISE:
        return lambda a, b: ELEMENTWISE[name](np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)
    return _BY_METHOD.get((name, method))
