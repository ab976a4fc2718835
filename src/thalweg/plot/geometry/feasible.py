"""Where, in a picture's slice, the constraints hold."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thalweg.graph.flat import Flat
from thalweg.graph.sparse import SparseGraph
from thalweg.native.structs import Matrix, Vector
from thalweg.plot.geometry.plane import Plane
from thalweg.plot.geometry.regions import Contours, Region
from thalweg.problem.constrained.forms import Constraints, Function

_MOST_DRAWN = 40  # limits


@dataclass(frozen=True)
class Feasible:
    """Each of `edges` is zero on one limit's boundary, and positive beyond it."""

    edges: list[Matrix]
    excess: Matrix  # the greatest over the inequalities: an equality would shade everything

    @classmethod
    def of(cls, constraints: Constraints, plane: Plane, window: Matrix) -> Feasible:
        coordinates = np.meshgrid(*plane.grid(window, 961 if plane.is_line else 121))
        points, shape = plane.points(coordinates), coordinates[0].shape
        points = points.clip(*box) if (box := plane.task.start.box) else points
        evaluate = _evaluator(constraints, len(plane.anchor))
        lower, upper = constraints.lower, constraints.upper
        first, last = evaluate(points[0]), evaluate(points[-1])
        probe = evaluate(points[len(points) // 3])
        moving = np.flatnonzero((first != last) | (first != probe))[: 25 * _MOST_DRAWN]
        values = np.array([evaluate(point)[moving] for point in points]).T.reshape(-1, *shape)
        edges, excess = [], np.full(shape, -1.0)
        for row, sheet in zip(moving, values, strict=True):
            spread = np.ptp(known) if (known := sheet[np.isfinite(sheet)]).size else 0
            sides = [sheet - upper[row], lower[row] - sheet][: 1 + (lower[row] < upper[row])]
            for side in (side / (spread or 1) for side in sides):
                edges += [side] * bool((side > 0).any() and (side < 0).any())
                if lower[row] < upper[row]:
                    excess = np.maximum(excess, np.nan_to_num(side, nan=1.0, neginf=-1.0))
        return cls(edges[:_MOST_DRAWN], excess)

    def region(self, limits: Matrix) -> Region:
        lines = [line for edge in self.edges for line in Contours(edge, limits).lines(0)]
        return Region("infeasible", Contours(self.excess, limits).rings(0), lines)


def _evaluator(constraints: Constraints, count: int) -> Callable[[Vector], Vector]:
    x, values = np.empty(count), np.empty(len(constraints.lower))
    sources = [
        (rows, SparseGraph(source, rows, x, values, values) if isinstance(source, Flat) else source)
        for rows, source in constraints.sources
    ]

    @np.errstate(all="ignore")
    def evaluate(point: Vector) -> Vector:
        x[:] = point
        for rows, source in sources:
            if isinstance(source, SparseGraph):
                source.evaluate()
                continue
            try:
                values[rows] = source(x) if isinstance(source, Function) else source @ x
            except ValueError, ArithmeticError:  # as math.log's, outside the domain
                values[rows] = math.nan
        return values.copy()

    return evaluate
