"""An objective along its Hessian's eigenvectors, as in Brent's PRAXIS (1973, chapter 7).

Where variables nearly stand in for each other, as the powers of a calendar year do, differences
along each of them lose the gentle curvatures beside the steep ones. Along the principal axes each
curvature gets a step of its own, and the problem is well conditioned.
"""

import numpy as np

from thalweg.native.structs import Matrix, Vector
from thalweg.problem.transformed import RESOLVED, Transformed, resolution

_MOST_TURNS = 4  # each resolves that much more, and the digits of doubles last for so many


class Rotated(Transformed):
    def _begin(self, units: Vector) -> None:
        self._axes, self._inverse = np.diag(units), np.diag(1 / units)

    def _move(self, step: Vector) -> Vector:
        return self._axes @ step

    def _along_axes(self, slopes: Vector) -> Vector:
        return slopes @ self._axes

    def slopes(self, along_axes: Vector) -> Vector:
        return along_axes @ self._inverse

    def align(self, height: float) -> bool:
        evaluator = self._evaluator()
        for turns in range(_MOST_TURNS):
            least = self._turn(evaluator.hessian(self.start.x, self._noise), height)
            if least >= resolution(evaluator.rounding):
                return turns > 0
        return True

    def is_strict(self) -> bool:
        return self._confirmed_hessian() is not None

    def inverse_hessian(self) -> Matrix | None:
        """In the given variables, if the minimum is strict."""
        if (confirmed := self._confirmed_hessian()) is None:
            return None
        matrix, roots = confirmed
        axes = self._axes / roots
        return axes @ np.linalg.pinv(matrix) @ axes.T

    def _confirmed_hessian(self) -> tuple[Matrix, Vector] | None:
        """Along the axes, with a unit diagonal; and the roots of the diagonal that it had."""
        evaluator = self._evaluator()
        f = evaluator.value(self.start.x)
        self.align(abs(f) or 1.0)
        self.met_a_bound = False
        matrix = evaluator.hessian(self.start.x, self._noise)
        roots = np.sqrt(np.abs(matrix.diagonal()))
        if not (np.isfinite(matrix).all() and roots.all()):
            return None
        matrix /= roots * roots[:, None]
        values, vectors = np.linalg.eigh(matrix[np.ix_(self._free, self._free)])
        ways = (vectors / np.sqrt(np.abs(values))).T @ np.diag(1 / roots)[self._free]
        return (matrix, roots) if self._rises_along(ways, f) else None

    def _turn(self, hessian: Matrix, height: float) -> float:
        """Return the least eigenvalue that the old axes had, of a unit diagonal."""
        free = np.flatnonzero(self._free & (hessian.diagonal() != 0))
        if not (len(free) and np.isfinite(block := hessian[np.ix_(free, free)]).all()):
            return 1.0
        roots = np.sqrt(np.abs(block.diagonal()))
        values, vectors = np.linalg.eigh(block / roots / roots[:, None])
        axes = self._axes[:, free] / roots @ vectors
        shrink = np.sqrt(np.maximum(np.abs(values), RESOLVED**2) / height)
        shrink = np.maximum(shrink, np.abs(axes).max(axis=0) / self._longest)
        self._axes[:, free] = axes / shrink
        self._inverse[free] = (vectors * shrink).T * roots @ self._inverse[free]
        return float(np.abs(values).min())
