"""`grad`, `value_and_grad` and `hessian` of a NumPy function, by its first argument."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.native.structs import Vector
from thalweg.problem import frameworks
from thalweg.problem.covariance import MOST_VARIABLES
from thalweg.problem.layout import Layout, read_start
from thalweg.tracing.hessian import hessian_of
from thalweg.tracing.recording import Caller, Recording, check_nearby, record, traced
from thalweg.tracing.trace import Trace, Untraceable


class _Derivative:
    """It takes the function's arguments, and can be pickled if the function can."""

    def __init__(
        self, function: Any, work: Callable[..., Any], foreign: Callable[..., Any]
    ) -> None:
        if not callable(function):
            kind = type(function).__name__
            raise InputError(f"this differentiates a function, not {kind}; for text, use Formula")
        functools.update_wrapper(self, function, updated=())
        self._parts = function, work, foreign

    def __call__(self, x: Any, /, *args: Any, **named: Any) -> Any:
        function, work, foreign = self._parts
        if library := frameworks.framework_of(x):
            return foreign(lambda x: function(x, *args, **named), library, x)
        layout, flat = read_start(x, None, "the first argument")
        try:
            return work(function, lambda f, at: f(layout.build(at), *args, **named), layout, flat)
        except Untraceable as reason:
            if reason.__cause__:  # an error of the function's own should come as it is
                function(layout.build(flat), *args, **named)
            raise InputError(f"the function cannot be differentiated: {reason}") from None

    def __reduce__(self) -> Any:
        """As a decorator's result, it has taken the function's name."""
        name = getattr(self, "__qualname__", "")
        decorates = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if decorates else (_Derivative, self._parts)


def _checked(function: Any, caller: Caller, x: Vector) -> Recording:
    def value(point: Vector) -> float:
        return float(np.asarray(caller(function, point.copy())).item())

    if (recording := record(function, caller, x, once=True)).doubtful:
        recording.check(value(x))
        check_nearby(recording, value, x, None)
    return recording


def value_and_grad(function: Callable[..., Any]) -> Callable[..., tuple[float, Any]]:
    """A function with the same arguments, which gives the value and the exact gradient.

    The first argument is a number, an array, or nested dicts and lists of them, and the
    gradient has its structure. Each call traces `function` afresh, with the data of that moment.

    >>> value_and_grad(lambda p, x: np.sum((p["w"] * x - 1) ** 2))({"w": 2.0}, np.array([1, 2]))
    (10.0, {'w': 14.0})
    """
    return _Derivative(function, _both, _foreign_both)


def grad(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `value_and_grad`, for the gradient alone.

    >>> grad(lambda x: x[0] * np.exp(x[1]))([3.0, 0.0])
    array([1., 3.])
    """
    return _Derivative(function, _gradient, _foreign_gradient)


def hessian(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `grad`, for the second derivatives. They have the argument's shape twice over, or for
    dicts, are one matrix over the flat variables.

    >>> hessian(lambda x: x[0] ** 2 * x[1])([1.0, 3.0])
    array([[6., 2.],
           [2., 0.]])
    """
    return _Derivative(function, _hessian, _foreign_hessian)


def _both(function: Any, caller: Caller, layout: Layout, x: Vector) -> tuple[float, Any]:
    recording = _checked(function, caller, x)
    return recording.value, layout.build(recording.gradient)


def _gradient(function: Any, caller: Caller, layout: Layout, x: Vector) -> Any:
    return _both(function, caller, layout, x)[1]


def _hessian(function: Any, caller: Caller, layout: Layout, x: Vector) -> Any:
    if len(x) > MOST_VARIABLES:
        raise InputError(f"a Hessian is a dense matrix, for at most {MOST_VARIABLES:,} variables")
    _, slot = traced(trace := Trace(copies=True, once=True), function, caller, x)
    if trace.doubtful:
        _checked(function, caller, x)
    try:
        with np.errstate(all="ignore"):
            return hessian_of(trace, slot, x).reshape(2 * layout.shape)[()]
    except np.linalg.LinAlgError:
        raise Untraceable("a matrix in it is singular at this point") from None


def _foreign_both(function: Any, library: str, x: Any) -> Any:
    return frameworks.value_and_grad(function, library)(x)


def _foreign_gradient(function: Any, library: str, x: Any) -> Any:
    return _foreign_both(function, library, x)[1]


def _foreign_hessian(function: Any, library: str, x: Any) -> Any:
    module = sys.modules[library]
    return (module.func if library == "torch" else module).hessian(function)(x)
