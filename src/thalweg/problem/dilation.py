"""An objective of many variables, stretched along the few directions in which it barely curves.

No matrix is formed. Products of the Hessian with random vectors find the variables' units, as in
Bradley and Murray's matrix-free equilibration. Conjugate gradients then take the steep part out of
a random vector, and space is dilated along what is left, as in Shor's methods. A dilation that is
a little off its direction leaves a less gentle one, which a later dilation finds.
"""

import math

import numpy as np

from thalweg.native.structs import Matrix, Vector
from thalweg.problem.points import CLEARLY
from thalweg.problem.transformed import RESOLVED, Transformed

_SWEEPS, _SAMPLES = 12, 6  # each sweep halves the exponent by which a unit is wrong
_MOST_DIRECTIONS = 40
_MOST_PRODUCTS, _MOST_STEPS = 5_000, 500  # in all, and in one solve by conjugate gradients
_CHANCE = 1e-2  # of missing a gentle direction, because the random vector had so little of it
_SHORTEST = 1e-6  # of an axis: the least step for a difference of gradients
_LEAST_STRETCH = 2.0  # a direction that has no room to grow by this counts as level


class Dilated(Transformed):
    """Its axes are diag(units) + movesᵀ·ways, and their inverse is diag(1/units) + waysᵀ·returns.

    Those three matrices have a row for each dilation.
    """

    def _begin(self, units: Vector) -> None:
        self._units = units.copy()
        self._ways = self._moves = self._returns = np.empty((0, len(units)))
        self._random = np.random.default_rng(0)
        self._has_level, self._products = False, 0

    def _move(self, step: Vector) -> Vector:
        return self._units * step + (self._ways @ step) @ self._moves

    def _along_axes(self, slopes: Vector) -> Vector:
        return self._units * slopes + (self._moves @ slopes) @ self._ways

    def slopes(self, along_axes: Vector) -> Vector:
        return along_axes / self._units + (self._ways @ along_axes) @ self._returns

    def align(self, height: float) -> bool:
        self._evaluate, self._height = self._evaluator().evaluate, height
        error = (self._noise / height + self.rounding) * math.sqrt(len(self._units))
        self._step = max(math.sqrt(error), _SHORTEST)
        self._evaluate(self.start.x, g := np.empty_like(self._units))
        self._gradient = self.slopes(g)
        self._equilibrate()
        level = np.empty((0, len(g)))
        self.gave_up = True
        while len(self._ways) + len(level) < _MOST_DIRECTIONS and self._products < _MOST_PRODUCTS:
            way = _without(level, self._gentle_part(_without(level, self._sample())))
            if not _CHANCE < (length := float(np.linalg.norm(way))) < math.inf:
                self.gave_up = not length <= _CHANCE
                break
            way /= length
            room = self._longest / np.abs(self._move(way)).max()
            factor = min(max(self._curvature(way), RESOLVED**2) ** -0.5, room)
            if factor > _LEAST_STRETCH:
                self._dilate(way, factor)
            else:
                level = np.vstack([level, way])
        self._has_level = len(level) > 0
        return len(self._ways) > 0 or self.gave_up

    def is_strict(self) -> bool:
        f = self._evaluator().value(self.start.x)
        self.align(height := abs(f) or 1.0)
        self.met_a_bound = False
        ways = (way / np.sqrt(height * self._curvature(way)) for way in self._ways)
        return not (self.gave_up or self._has_level) and self._rises_along(ways, f)

    def _sample(self) -> Vector:
        return np.where(self._free, self._random.normal(size=len(self._free)), 0.0)

    def _product(self, way: Vector) -> Vector:
        """With the Hessian, in units of the height."""
        self._products += 1
        t = self._step / (float(np.linalg.norm(way)) or 1.0)
        self._evaluate(self.start.x + t * way, g := np.empty_like(way))
        change = np.where(self._free, g - self._along_axes(self._gradient), 0.0)
        return self._given.sign * change / (t * self._height)

    def _curvature(self, way: Vector) -> float:
        return abs(float(way @ self._product(way)))

    def _equilibrate(self) -> None:
        """Give the Hessian's rows a length of about 1. A step out of the domain is shortened."""
        for _ in range(_SWEEPS):
            squares = np.mean([self._product(self._sample()) ** 2 for _ in range(_SAMPLES)], 0)
            factors = np.where(np.isfinite(squares), np.where(squares, squares, 1) ** -0.25, 0.1)
            units = np.minimum(self._units * factors, self._longest)
            self._units = np.where(self._free, units, self._units)
        seen = CLEARLY * self.rounding * float(np.linalg.norm(self._centre / self._units))
        self._step = min(max(self._step, seen), 1.0)

    def _gentle_part(self, way: Vector) -> Vector:
        """What is left of a step when the quadratic model is minimised from there."""
        from scipy.sparse.linalg import LinearOperator, cg

        hessian = LinearOperator((len(way), len(way)), self._product, dtype=float)
        for _ in range(2):  # the second takes out the errors of the first one's products
            if np.linalg.norm(way) > _CHANCE:
                way = way - cg(hessian, self._product(way), rtol=RESOLVED, maxiter=_MOST_STEPS)[0]
        return way

    def _dilate(self, way: Vector, factor: float) -> None:
        move, back = (factor - 1) * self._move(way), (1 / factor - 1) * self.slopes(way)
        self._ways = np.vstack([self._ways, way])
        self._moves = np.vstack([self._moves, move])
        self._returns = np.vstack([self._returns, back])


def _without(directions: Matrix, way: Vector) -> Vector:
    return way - (directions @ way) @ directions
