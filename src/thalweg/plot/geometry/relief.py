"""The objective as a surface, with the paths laid on it and a side from which they can be seen."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from thalweg.native.structs import Matrix, Vector
from thalweg.plot import style
from thalweg.plot.geometry import framing, shading
from thalweg.plot.geometry.basins import Basins
from thalweg.plot.geometry.marks import Mark, Symbol, marks
from thalweg.plot.geometry.plane import neighbours
from thalweg.plot.geometry.scene import Scene
from thalweg.plot.geometry.trails import Trail

ELEVATION = 46  # degrees
HEIGHT = 0.55  # of the surface, as a share of its depth
_AZIMUTHS = (-62, -118, -28, -152, 28, 152, 62, 118)  # degrees, the most natural first
_PIECE = 0.02  # of the window: a longer step is cut up, so that it follows the ground
_MOST_PIECES = 6000
_LIGHT = np.array([-0.45, -0.35, 0.82])


@dataclass(frozen=True)
class Relief:
    """Heights run from 0 to 1 on the contours' scale, so that a deep valley keeps its floor."""

    scene: Scene
    basins: Basins | None = None

    @functools.cached_property
    def heights(self) -> Matrix:
        return self._upright(self.scene.shades)

    @functools.cached_property
    def trails(self) -> list[Trail]:
        return [self._draped(self.scene.trail(track)) for track in self.scene.tracks]

    @functools.cached_property
    def marks(self) -> list[Mark]:
        flat = [mark for mark in marks(self.scene) if mark.symbol is not Symbol.DOT]
        return [dataclasses.replace(mark, places=self._lifted(mark.places)) for mark in flat]

    def edges(self) -> list[Matrix]:
        """The boundaries of the constraints."""
        region = self.scene.infeasible
        return [self._lifted(edge) for edge in region.edges] if region else []

    def mesh(self) -> tuple[Matrix, Matrix]:
        """Rows of nodes, each with x, y and a height, and their colours."""
        nodes = coarse(np.dstack([*np.meshgrid(*self.scene.grid), self.heights]))
        colours = coarse(self._colours())
        if (outside := self.scene.outside) and outside.edges:
            self._stretch_to(np.vstack(outside.edges), nodes, colours)
        return nodes, colours

    def ticks(self) -> tuple[list[float], list[str]]:
        shades, words = shading.ticks(self.scene.shading, self.scene.sign)
        return self._upright(np.array(shades)).tolist(), words

    def _colours(self) -> Matrix:
        """At each node: the ground as the contours colour it, lit from the side."""
        scene, size = self.scene, len(self.heights)
        colours = style.ground_colours(np.nan_to_num(scene.shades))
        if self.basins:
            colours += (_resized(self.basins.image(), size) - colours) * style.REGION_OPACITY
        if scene.feasible:
            tint = (_resized(scene.feasible.excess, size) > 0)[..., None] * style.FORBIDDEN_OPACITY
            colours += (style.rgb(style.FORBIDDEN) - colours) * tint
        north, east = np.nan_to_num(np.gradient(HEIGHT * self.heights, 1 / size))
        normals = np.stack([-east / scene.aspect, -north, np.ones_like(east)], axis=-1)
        lit = np.maximum(normals @ _LIGHT / np.linalg.norm(normals, axis=-1), 0)
        return np.asarray(colours * (0.7 + 0.3 * lit[..., None]))

    def _stretch_to(self, edge: Matrix, nodes: Matrix, colours: Matrix) -> None:
        """Move the first nodes beyond the domain onto its edge, or the rim would be a staircase."""
        scene, known = self.scene, np.isfinite(coarse(self.scene.heights))
        beyond = ~known & (neighbours(known.astype(float)) == 1).any(axis=0)
        edge = edge[:: 1 + len(edge) // _MOST_PIECES]
        across, up = framing.shares(edge, scene.window).T
        wanted = framing.shares(nodes[beyond][:, :2], scene.window)
        places = edge[[np.argmin((across - x) ** 2 + (up - y) ** 2) for x, y in wanted]]
        shades = np.clip(scene.shading(scene.sign * scene.plane.sample(places.T)[0]), 0, 1)
        nodes[beyond] = np.column_stack([places, self._upright(shades)])
        for channel in np.moveaxis(colours, -1, 0):
            channel[beyond] = np.fmax.reduce(neighbours(np.where(known, channel, np.nan)))[beyond]

    def _lifted(self, places: Matrix) -> Matrix:
        """With the surface's height as a third column. NaN outside the window."""
        points = np.column_stack([places, self._at(framing.shares(places, self.scene.window))])
        return np.where(framing.is_inside(places, self.scene.window)[:, None], points, np.nan)

    def _draped(self, trail: Trail) -> Trail:
        moves = np.abs(np.diff(framing.shares(trail.places, self.scene.window), axis=0))
        lengths = np.minimum(moves.max(axis=1, initial=0), 2)
        pieces = 1 + (lengths / max(_PIECE, lengths.sum() / _MOST_PIECES)).astype(int)
        knots = np.concatenate([[0], np.cumsum(pieces)])
        steps, x, y = (
            np.interp(np.arange(knots[-1] + 1), knots, column)
            for column in (trail.steps, *trail.places.T)
        )
        return Trail(steps, self._lifted(np.column_stack([x, y])))

    def azimuth(self) -> int:
        """The side from which the surface hides least of the paths and the marks."""
        shown: list[Trail | Mark] = [*self.trails, *self.marks]
        points = np.vstack([np.empty((0, 3)), *(each.places for each in shown)])
        points = points[np.isfinite(points).all(axis=1)]
        # One for each cell, or the many last steps of a run would outvote its whole way there.
        places = np.unique(framing.shares(points[:, :2], self.scene.window).round(2), axis=0)
        distances = np.linspace(0.02, 0.6, 30)[:, None]
        sight = self._at(places) + distances * np.tan(np.radians(ELEVATION)) / HEIGHT

        def hidden(azimuth: int) -> float:
            way = np.array([np.cos(turn := np.radians(azimuth)) / self.scene.aspect, np.sin(turn)])
            ground = self._at(places + distances[..., None] * way)
            return float((ground > sight).any(axis=0).sum() / max(len(places), 1))

        return min(_AZIMUTHS, key=lambda a: hidden(a) + 0.02 * _AZIMUTHS.index(a))

    def _at(self, shares: Matrix) -> Vector:
        """Bilinear interpolation."""
        last = len(self.heights) - 1
        nodes = np.clip(shares, 0, 1) * last
        corners = np.minimum(nodes.astype(int), last - 1)
        (i, j), (u, v) = np.moveaxis(corners, -1, 0), np.moveaxis(nodes - corners, -1, 0)
        near, far = (self.heights[k, i] * (1 - u) + self.heights[k, i + 1] * u for k in (j, j + 1))
        inside = (np.abs(shares - 0.5) <= 0.5 + 1e-9).all(axis=-1)
        return np.where(inside, near * (1 - v) + far * v, np.nan)

    def _upright(self, shades: Matrix) -> Matrix:
        return 1 - shades if self.scene.task.maximize else shades


def coarse(grid: Matrix) -> Matrix:
    """Every few nodes of a scene's square grid: as many as can be turned smoothly."""
    stride = 3 if len(grid) > 200 else 2
    return grid[::stride, ::stride]


def _resized(grid: Matrix, size: int) -> Matrix:
    nearest = np.linspace(0, len(grid) - 1, size).round().astype(int)
    return np.asarray(grid[np.ix_(nearest, nearest)])
