"""An objective in other coordinates, chosen so that its curvatures are about alike."""

from collections.abc import Iterable

import numpy as np

from thalweg.native.structs import Vector
from thalweg.problem.evaluator import Budget, Evaluator
from thalweg.problem.layout import Layout
from thalweg.problem.objective import Objective
from thalweg.problem.points import DOUBLE
from thalweg.problem.sizes import whole_box
from thalweg.problem.task import Start, Task

RESOLVED = 1e-4  # the least eigenvalue, of a unit diagonal, that differences can be trusted with
_CLEAR, _AGREEMENT = 300.0, 0.25  # a rise that can be measured, in noises; and how nearly
_LONGEST = 1e3  # times x: a function need not expect to be called farther off


def resolution(rounding: float) -> float:
    """`RESOLVED` for values of any precision, of whose digits it keeps the same share."""
    return float(RESOLVED * (rounding / DOUBLE) ** 0.25)


class Transformed(Objective):
    """The objective at `centre + axes @ (z - 1)`, moved inside its bounds.

    A variable that is on a bound at the centre has an axis to itself, which keeps that bound.
    """

    central = True
    met_a_bound = False
    gave_up = False  # `align` left some curvatures unresolved, as there were too many

    def __init__(
        self, task: Task, centre: Vector, units: Vector, noise: float, budget: Budget | None = None
    ) -> None:
        self._given, self._centre, self._noise = task, centre, noise
        self._box = whole_box(task.start.box, len(centre))
        self._free = (self._box[0] < centre) & (centre < self._box[1])
        self._longest = _LONGEST * max(1.0, np.abs(centre).max())
        self.derivatives, self.rounding = task.objective.derivatives, task.objective.rounding
        lower, upper = (1 + (limit - centre) / units for limit in self._box)
        lower[self._free], upper[self._free] = -np.inf, np.inf
        box = None if self._free.all() else (lower, upper)
        self.start = Start(Layout(centre.shape), np.ones_like(centre), box)
        self._budget = budget
        self._begin(units)

    def align(self, height: float) -> bool:
        """Choose the axes, and make each as long as it takes f to rise by about `height`.

        Return whether the variables themselves had left some curvature unresolved.
        """
        raise NotImplementedError

    def is_strict(self) -> bool:
        """Whether f rises every way as its curvature says, which a flat floor does not."""
        raise NotImplementedError

    def slopes(self, along_axes: Vector) -> Vector:
        """A gradient, in the given variables."""
        raise NotImplementedError

    def _begin(self, units: Vector) -> None:
        """With an axis of this length along each variable."""
        raise NotImplementedError

    def _move(self, step: Vector) -> Vector:
        """axes @ step"""
        raise NotImplementedError

    def _along_axes(self, slopes: Vector) -> Vector:
        """slopes @ axes"""
        raise NotImplementedError

    @property
    def task(self) -> Task:
        return Task(self, self.start, self._given.maximize)

    def point(self, z: Vector) -> Vector:
        x = self._given.start.confined(wanted := self._centre + self._move(z - 1))
        self.met_a_bound |= x is not wanted and bool((x != wanted)[self._free].any())
        return x

    def value(self, z: Vector) -> float:
        return self._given.objective.value(self.point(z))

    def evaluate(self, z: Vector, g: Vector) -> float:
        value = self._given.objective.evaluate(x := self.point(z), g)
        g[self._free & ((x == self._box[0]) | (x == self._box[1]))] = 0.0
        g[:] = self._along_axes(g)
        return value

    def _evaluator(self) -> Evaluator:
        return Evaluator(self.task, self._budget)

    def _rises_along(self, ways: Iterable[Vector], f: float) -> bool:
        """Whether values bear out a curvature of 1 along each of these, at two distances."""
        value, z = self._evaluator().value, self.start.x
        rise = _CLEAR * (self._noise + self.rounding * (abs(f) or 1.0))
        steps = ((way * np.sqrt(rise)).clip(-1, 1) for way in ways)
        rises = [
            abs(value(z + t * step) + value(z - t * step) - 2 * f) / t**2
            for step in steps
            for t in (1, 2)
        ]
        return not self.met_a_bound and np.allclose(rises, rise, _AGREEMENT, 0)
