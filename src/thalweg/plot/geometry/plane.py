"""The objective over one or two of its variables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.native.structs import Matrix, Vector
from thalweg.problem.evaluator import Evaluator
from thalweg.problem.task import Task


@dataclass(frozen=True)
class Plane:
    """The variables `axes` vary, and any others are held at `anchor`."""

    task: Task
    anchor: Vector
    axes: list[int]

    @property
    def is_line(self) -> bool:
        return len(self.axes) == 1

    @property
    def held(self) -> list[int]:
        return [j for j in range(len(self.anchor)) if j not in self.axes]

    def grid(self, window: Matrix, count: int | None = None) -> list[Vector]:
        """Coordinates along each axis: fewer for a Python function, which is slow to sample."""
        cells = (240 if self.task.objective.formula else 100) * (4 if self.is_line else 1)
        return [np.linspace(low, high, count or cells + 1) for low, high in window]

    def points(self, coordinates: Any) -> Matrix:
        """Whole points, a row for each of the coordinates."""
        points = np.tile(self.anchor, (np.size(coordinates[0]), 1))
        points[:, self.axes] = np.column_stack([np.ravel(c) for c in coordinates])
        return points

    def heights(self, grid: list[Vector]) -> Matrix:
        """The values on a grid, with its first axis along the rows."""
        return np.asarray(self.sample(np.meshgrid(*grid))[0])

    def sample(self, coordinates: Any, *, slopes: bool = False) -> Matrix:
        """The value, and on request the slope along each axis. NaN outside domain and bounds."""
        found = np.full((1 + slopes * len(self.axes), *np.shape(coordinates[0])), np.nan)
        allowed = self.within_bounds(coordinates)
        if formula := self.task.objective.formula:
            values = dict(enumerate(self.anchor.tolist()))
            values |= dict(zip(self.axes, coordinates, strict=True))
            found[0] = formula(*values.values())
            if slopes:
                found[1:] = formula.gradient(*values.values())[self.axes]
        else:
            found[:, allowed] = self._called([c[allowed] for c in coordinates], len(found)).T
        found[:, ~(allowed & np.isfinite(found[0]))] = np.nan
        return found

    def within_bounds(self, coordinates: Any) -> Any:
        allowed = np.ones(np.shape(coordinates[0]), bool)
        if box := self.task.start.box:
            for j, c in zip(self.axes, coordinates, strict=True):
                allowed &= (box[0][j] <= c) & (c <= box[1][j])
        return allowed

    @np.errstate(all="ignore")
    def _called(self, coordinates: list[Vector], columns: int) -> Matrix:
        evaluate, value = Evaluator(self.task).evaluate, self.task.objective.value
        x, g = self.anchor.copy(), np.empty_like(self.anchor)
        rows = np.full((len(coordinates[0]), columns), np.nan)
        for row, place in zip(rows, np.transpose(coordinates), strict=True):
            x[self.axes] = place
            try:
                row[:] = [evaluate(x, g), *g[self.axes]] if columns > 1 else value(x)
            except ValueError, ArithmeticError:  # as math.log's, outside the domain
                continue
        return rows


def neighbours(heights: Matrix) -> Matrix:
    """A grid shifted by one cell in every direction, as a stack. Beyond its border is NaN."""
    padded = np.pad(heights, 1, constant_values=np.nan)
    shifts = np.lib.stride_tricks.sliding_window_view(padded, heights.shape)
    return np.array([shifts[at] for at in np.ndindex((3,) * heights.ndim) if set(at) != {1}])
