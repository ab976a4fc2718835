"""An objective along its Hessian's eigenvectors, as in Brent's PRAXIS (1973, chapter 7).

Where variables nearly stand in for each other, as the powers of a calendar year do, differences
along each of them lose the gentle curvatures beside the steep ones. Along the principal axes each
curvature gets a step of its own, and the problem is well conditioned.
"""

import numpy as np

from thalweg.native.structs import Matrix, Vector
from thalweg.problem.evaluator import Budget, Evaluator
from thalweg.problem.layout import Layout
from thalweg.problem.objective import Objective
from thalweg.problem.sizes import whole_box
from thalweg.problem.task import Start, Task

RESOLVED = 1e-4  # the least eigenvalue, of a unit diagonal, that differences can be trusted with
_CLEAR, _AGREEMENT = 300.0, 0.25  # a rise that can be measured, in noises; and how nearly
_LONGEST = 1e3  # times x: a function need not expect to be called farther off
_MOST_TURNS = 4  # each resolves that much more, and the digits of doubles last for so many


class Rotated(Objective):
    """The objective at `centre + axes @ (z - 1)`, moved inside its bounds.

    A variable that is on a bound at the centre has an axis to itself, which keeps that bound.
    """

    central = True
    met_a_bound = False

    def __init__(
        self, task: Task, centre: Vector, units: Vector, noise: float, budget: Budget | None = None
    ) -> None:
        self._given, self._centre, self._noise = task, centre, noise
        self._budget = budget
        self._box = whole_box(task.start.box, len(centre))
        self._free = (self._box[0] < centre) & (centre < self._box[1])
        self.axes, self._inverse = np.diag(units), np.diag(1 / units)
        self.derivatives, self.rounding = task.objective.derivatives, task.objective.rounding
        lower, upper = (1 + (limit - centre) / units for limit in self._box)
        lower[self._free], upper[self._free] = -np.inf, np.inf
        box = None if self._free.all() else (lower, upper)
        self.start = Start(Layout(centre.shape), np.ones_like(centre), box)

    @property
    def task(self) -> Task:
        return Task(self, self.start, self._given.maximize)

    def point(self, z: Vector) -> Vector:
        x = self._given.start.confined(wanted := self._centre + self.axes @ (z - 1))
        self.met_a_bound |= x is not wanted and bool((x != wanted)[self._free].any())
        return x

    def slopes(self, along_axes: Vector) -> Vector:
        return along_axes @ self._inverse

    def value(self, z: Vector) -> float:
        return self._given.objective.value(self.point(z))

    def evaluate(self, z: Vector, g: Vector) -> float:
        value = self._given.objective.evaluate(x := self.point(z), g)
        g[self._free & ((x == self._box[0]) | (x == self._box[1]))] = 0.0
        g[:] = g @ self.axes
        return value

    def align(self, height: float) -> bool:
        """Turn the axes, and make each as long as it takes f to rise by about `height`.

        Return whether the variables themselves had left some curvature unresolved.
        """
        hessian = Evaluator(self.task, self._budget).hessian
        for turns in range(_MOST_TURNS):
            if self._turn(hessian(self.start.x, self._noise), height):
                return turns > 0
        return True

    def inverse_hessian(self) -> Matrix | None:
        """In the given variables. None unless f rises as it says, which a flat floor does not."""
        evaluator = Evaluator(self.task, self._budget)
        f = evaluator.value(z := self.start.x)
        self.align(height := abs(f) or 1.0)
        self.met_a_bound, rise = False, _CLEAR * (self._noise + self.rounding * height)
        matrix = evaluator.hessian(z, self._noise)
        roots = np.sqrt(np.abs(matrix.diagonal()))
        if not (np.isfinite(matrix).all() and roots.all()):
            return None
        matrix /= roots * roots[:, None]
        values, vectors = np.linalg.eigh(matrix[np.ix_(self._free, self._free)])
        steps = (vectors * np.sqrt(rise / np.abs(values))).T @ np.diag(1 / roots)[self._free]
        rises = [
            abs(evaluator.value(z + t * step) + evaluator.value(z - t * step) - 2 * f) / t**2
            for step in steps.clip(-1, 1)
            for t in (1, 2)
        ]
        if self.met_a_bound or not np.allclose(rises, rise, _AGREEMENT, 0):
            return None
        axes = self.axes / roots
        return axes @ np.linalg.pinv(matrix) @ axes.T

    def _turn(self, hessian: Matrix, height: float) -> bool:
        free = np.flatnonzero(self._free & (hessian.diagonal() != 0))
        if not (len(free) and np.isfinite(block := hessian[np.ix_(free, free)]).all()):
            return True
        roots = np.sqrt(np.abs(block.diagonal()))
        values, vectors = np.linalg.eigh(block / roots / roots[:, None])
        axes, longest = self.axes[:, free] / roots @ vectors, _LONGEST * max(1, *abs(self._centre))
        shrink = np.sqrt(np.maximum(np.abs(values), RESOLVED**2) / height)
        shrink = np.maximum(shrink, np.abs(axes).max(axis=0) / longest)
        self.axes[:, free] = axes / shrink
        self._inverse[free] = (vectors * shrink).T * roots @ self._inverse[free]
        return bool(np.abs(values).min() >= RESOLVED)
