"""Formulas and Python functions, behind the one interface that the driver needs."""

import math
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.formula.formula import Formula, is_sympy
from thalweg.formula.tokens import plain
from thalweg.graph.programs import PointProgram
from thalweg.native.structs import Vector
from thalweg.solve.differences import central_differences
from thalweg.solve.layout import Layout, read_bounds, read_start

_PAIR = tuple, list
DOUBLE, SINGLE = 2.0**-52, 2.0**-23


class Objective:
    """A value and its gradient. It has either a compiled `program` or `evaluate`."""

    program: PointProgram | None = None
    formula: Formula | None = None
    rounding = DOUBLE  # the relative error of a value
    refined = True  # False while the gradient is a cheap estimate
    coarseness = 1.0  # how much less accurately than usual a minimum can be placed

    def evaluate(self, x: Vector, g: Vector) -> float:
        """The value at `x`, with the gradient written into `g`."""
        raise NotImplementedError

    def value(self, x: Vector) -> float:
        return self.evaluate(x, np.empty_like(x))


class FormulaObjective(Objective):
    program: PointProgram
    formula: Formula

    def __init__(self, formula: Formula) -> None:
        self.formula, self.program = formula, formula.with_gradient.point

    def evaluate(self, x: Vector, g: Vector) -> float:
        value, g[:] = self.program(x.tolist())
        return value


class FunctionObjective(Objective):
    """The caller's function, which is given a fresh copy of x each time."""

    def __init__(self, function: Callable[..., Any], jac: Any, args: Any, start: "Start") -> None:
        if not (jac is None or isinstance(jac, bool) or callable(jac)):
            raise InputError(f"jac must be a function, True or None, not {jac!r}")
        self._function, self._start, self.jac = function, start, jac or None
        self._args = args if isinstance(args, tuple) else (args,)
        self.calls, self.refined = 0, self.jac is not None
        self._build, self._flatten = start.layout.build, start.layout.flatten
        self._calibrated = False

    def evaluate(self, x: Vector, g: Vector) -> float:
        value, slopes = self._call(x)
        if not self._calibrated:
            self._calibrate(x, value)
        if self.jac is None:
            self._estimate(x, value, g)
        elif not math.isfinite(value):
            g[:] = math.nan
        else:
            if self.jac is not True:
                slopes = self.jac(self._build(x.copy()), *self._args)
            self._flatten(slopes, "the gradient", g)
        return value

    def _estimate(self, x: Vector, value: float, g: Vector) -> None:
        x0, box = self._start.x, self._start.box
        central_differences(self.value, x, value, g, x0, box, self.rounding)
        if self.refined:  # Richardson: steps twice as long have four times the error
            central_differences(
                self.value, x, value, coarse := np.empty_like(g), x0, box, 8 * self.rounding
            )
            g += np.nan_to_num((g - coarse) / 3, posinf=0, neginf=0)

    def value(self, x: Vector) -> float:
        return self._call(x)[0]

    def _call(self, x: Vector) -> tuple[float, Any]:
        self.calls += 1
        value, slopes = self._function(self._build(x.copy()), *self._args), None
        if self.jac is True:
            if not isinstance(value, _PAIR) or len(value) != 2:
                raise InputError("with jac=True the objective must return (value, gradient)")
            value, slopes = value
        return (value if isinstance(value, float) else self._number(value)), slopes

    def _number(self, value: Any) -> float:
        array = np.asarray(value) if not isinstance(value, tuple) else np.empty(0)
        if array.size != 1 or not (array.dtype.kind in "iuf" or hasattr(array.item(), "__float__")):
            hint = "; if it also returns the gradient, pass jac=True" * isinstance(value, tuple)
            raise InputError(
                f"the objective must return one number, not {reprlib.repr(value)}{hint}"
            )
        if array.dtype.kind == "f":
            self.rounding = max(self.rounding, float(np.finfo(array.dtype).eps))
        return float(array.item())

    def _calibrate(self, x: Vector, value: float) -> None:
        """Notice values computed in float32, even if they arrive as Python floats."""
        self._calibrated = True
        if _fits_float32(value) and self.rounding == DOUBLE:
            nudged, box = x + 1e-3 * math.pi * (np.abs(x) + 0.1), self._start.box
            if box:
                nudged = np.where(
                    nudged < box[1], nudged, x + (box[0] - x).clip(-1) * 1e-3 * math.pi
                )
            other = self.value(nudged)
            if _fits_float32(other) and other not in (0, value):
                self.rounding = SINGLE
        self.coarseness = 1e4 if self.rounding > DOUBLE else 100.0 if self.jac is None else 1.0


def _fits_float32(value: float) -> bool:
    return math.isfinite(value) and (math.frexp(value)[0] * 2**24).is_integer()


@dataclass(frozen=True)
class Start:
    layout: Layout
    x: Vector
    box: tuple[Vector, Vector] | None


@dataclass(frozen=True)
class Task:
    """What is to be minimised, from where, and within which bounds."""

    objective: Objective
    start: Start
    maximize: bool = False

    def starting_at(self, x: Vector) -> "Task":
        return Task(self.objective, Start(self.start.layout, x, self.start.box), self.maximize)


def as_formula(objective: Any, *named: Any) -> Formula | None:
    """The objective as a formula, or None for a function. Keys of `named` are declared."""
    if isinstance(objective, Formula):
        return objective
    if isinstance(objective, str) or is_sympy(objective):
        known = [plain(str(key)) for names in named if isinstance(names, Mapping) for key in names]
        return Formula.knowing(objective, known)
    if not callable(objective):
        kind = type(objective).__name__
        raise InputError(f"the objective must be a formula or a function, not {kind}")
    return None


def read_task(
    objective: Any,
    x0: Any,
    *,
    jac: Any = None,
    args: Any = (),
    bounds: Any = None,
    maximize: bool = False,
) -> Task:
    formula = as_formula(objective, x0, bounds)
    if formula is not None and (jac is not None or not isinstance(args, tuple) or args):
        raise InputError(
            "a formula brings its own gradient and takes no args; leave out jac and args"
        )
    layout, x = read_start(x0, formula)
    box = read_bounds(bounds, layout)
    start = Start(layout, np.clip(x, *box) if box else x, box)
    if formula is None:
        return Task(FunctionObjective(objective, jac, args, start), start, maximize)
    return Task(FormulaObjective(formula), start, maximize)
