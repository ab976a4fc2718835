"""Parts of a picture that are ruled out: by constraints, by bounds, or by the domain."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from contourpy import contour_generator

from thalweg.native.structs import Matrix, Vector
from thalweg.plot.geometry.plane import Plane, neighbours

_BISECTIONS = 7  # from a cell of the grid to well under a pixel


@dataclass(frozen=True)
class Region:
    """`rings` enclose it, and `edges` are the lines that bound it within the picture."""

    name: str
    rings: list[Matrix]
    edges: list[Matrix]


class Contours:
    """Of values on a grid that covers a picture. Values along one variable give upright bands."""

    def __init__(self, values: Matrix, limits: Matrix) -> None:
        sheet = np.array([values, values]) if values.ndim == 1 else values
        x, y = map(np.linspace, limits[:, 0], limits[:, 1], sheet.shape[::-1], strict=True)
        self._found: Any = contour_generator(x, y, np.ma.masked_invalid(sheet.astype(float)))

    def lines(self, level: float) -> list[Matrix]:
        return list(self._found.lines(level))

    def rings(self, low: float, high: float = np.inf) -> list[Matrix]:
        """The outlines of where the values lie between two levels. Holes wind the other way."""
        shapes = zip(*self._found.filled(low, high), strict=True)
        return [ring for points, starts in shapes for ring in np.split(points, starts[1:-1])]


def extended(heights: Matrix) -> Matrix:
    """With one more cell of values beyond the domain, so that the ground reaches its very edge."""
    if not (unknown := np.isnan(heights)).any():
        return heights
    return np.where(unknown, np.fmin.reduce(neighbours(heights)), heights)


def outside(plane: Plane, heights: Matrix, limits: Matrix) -> Region | None:
    """Where f has no value, unless that is a mere point or line, as at a pole."""
    if not np.isnan(extended(heights)).any():
        return None
    unknown, window = np.isnan(heights), limits[: len(plane.axes)]
    grid = plane.grid(window)
    allowed = plane.within_bounds(np.meshgrid(*grid))
    causes = ["domain"] * (unknown & allowed).any().item() + ["bounds"] * (not allowed.all())
    found = Contours(unknown, limits)
    lines = [*(rings := found.rings(0.5)), *found.lines(0.5)]
    ends = np.cumsum([len(line) for line in lines])
    lines = np.split(_onto_edge(plane, grid, np.vstack(lines)), ends[:-1])
    return Region(f"outside the {' or '.join(causes)}", lines[: len(rings)], lines[len(rings) :])


def _onto_edge(plane: Plane, grid: list[Vector], line: Matrix) -> Matrix:
    """Move each corner from halfway between two nodes to the last place with a value."""
    origin, cell = np.array([[axis[0], axis[1] - axis[0]] for axis in grid]).T
    index = np.round(2 * (line[:, : len(grid)] - origin) / cell) / 2
    a, b = (
        np.column_stack([axis[nodes] for axis, nodes in zip(grid, side.astype(int).T, strict=True)])
        for side in (np.floor(index), np.ceil(index))
    )
    known = np.isfinite(plane.sample(a.T)[0])
    for _ in range(_BISECTIONS):
        as_a = (np.isfinite(plane.sample((middle := (a + b) / 2).T)[0]) == known)[:, None]
        a, b = np.where(as_a, middle, a), np.where(as_a, b, middle)
    return np.column_stack([np.where(known[:, None], a, b), line[:, len(grid) :]])
