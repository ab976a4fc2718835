"""Formulas and Python functions behind one interface. An objective holds no state of a run."""

import functools
import math
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.formula.formula import Formula
from thalweg.graph.programs import PointProgram
from thalweg.native.structs import Vector
from thalweg.problem.domain import is_domain_error
from thalweg.problem.layout import Layout
from thalweg.problem.points import DOUBLE, Derivatives

_PAIR = tuple, list
_SCHEMES = ("2-point", "3-point")


class Single(float):
    """A value that the objective returned with single precision or less."""


class Objective:
    """A value, and the gradient unless `derivatives` says that it must come from differences."""

    derivatives = Derivatives.EXACT
    program: PointProgram | None = None
    formula: Formula | None = None
    rounding = DOUBLE  # the relative error of a value
    central = False  # differences are to be central from the start
    costly = False  # an evaluation is known to take millions of operations
    untraced = ""  # why a function could not be traced,
    calls_spent = 0  # and the calls that it took to find that out

    def evaluate(self, x: Vector, g: Vector) -> float:
        """The value at `x`, with the gradient written into `g`."""
        raise NotImplementedError

    def value(self, x: Vector) -> float:
        return self.evaluate(x, np.empty_like(x))


class FormulaObjective(Objective):
    formula: Formula

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    @functools.cached_property
    def program(self) -> PointProgram:  # type: ignore[override]
        return self.formula.with_gradient.point

    def evaluate(self, x: Vector, g: Vector) -> float:
        value, g[:] = self.program(x.tolist())
        return value


class FunctionObjective(Objective):
    """The caller's function, which is given a fresh copy of x each time."""

    def __init__(self, function: Callable[..., Any], jac: Any, args: Any, layout: Layout) -> None:
        scheme = isinstance(jac, str) and jac in _SCHEMES
        if not (jac is None or isinstance(jac, bool) or callable(jac) or scheme):
            raise InputError(
                f'jac must be a function, True, None, "2-point" or "3-point", not {jac!r}'
            )
        self.traceable = jac is None or jac is False
        self.function, self._jac = function, None if scheme else jac or None
        self._args = args if isinstance(args, tuple) else (args,)
        self._build, self._flatten = layout.build, layout.flatten
        self.derivatives = Derivatives.DIFFERENCES if self._jac is None else Derivatives.GIVEN
        self.central = scheme and jac == "3-point"
        self._has_returned = False

    @property
    def returns_a_number(self) -> bool:
        return self._jac is not True

    def evaluate(self, x: Vector, g: Vector) -> float:
        value, slopes = self._call(x)
        if not math.isfinite(value):
            g[:] = math.nan
        elif self._jac is not None:
            if self._jac is not True:
                slopes = self._jac(self._build(x.copy()), *self._args)
            self._flatten(slopes, "the gradient", g)
        return value

    def value(self, x: Vector) -> float:
        return self._call(x)[0]

    def call(self, function: Callable[..., Any], x: Any) -> Any:
        return function(self._build(x), *self._args)

    def _call(self, x: Vector) -> tuple[float, Any]:
        try:
            value, slopes = self.function(self._build(x.copy()), *self._args), None
        except Exception as error:
            if self._has_returned and is_domain_error(error):
                return math.nan, None
            raise
        self._has_returned = True
        if self._jac is True:
            if not isinstance(value, _PAIR) or len(value) != 2:
                raise InputError("with jac=True the objective must return (value, gradient)")
            value, slopes = value
        return float(value) if isinstance(value, float) else _number(value), slopes


def _number(value: Any) -> float:
    array = np.asarray(value) if not isinstance(value, tuple) else np.empty(0)
    if array.size != 1 or not (array.dtype.kind in "iuf" or hasattr(array.item(), "__float__")):
        hint = "; if it also returns the gradient, pass jac=True" * isinstance(value, tuple)
        raise InputError(f"the objective must return one number, not {reprlib.repr(value)}{hint}")
    return Single(array.item()) if array.dtype in (np.float32, np.float16) else float(array.item())
