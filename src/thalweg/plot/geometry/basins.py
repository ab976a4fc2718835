"""Basins of attraction: which minimum each place of a picture leads to."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thalweg.display import figure
from thalweg.native.structs import Integers, Matrix
from thalweg.plot.geometry import framing
from thalweg.plot.geometry.scene import Scene
from thalweg.plot.style import BLANK, REGIONS, rgb
from thalweg.solve.methods import Limits
from thalweg.solve.multistart import solve_all
from thalweg.solve.starts.minima import Minimum

_STEPS = 5_000
_FINE = 401
_ZERO_PLACE, _ZERO_HEIGHT = 1e-6, 1e-12  # of the picture's: what a descent leaves of a true zero
BY_NEAREST = "Each place has the colour of its nearest start or minimum, so borders are rough."


@dataclass(frozen=True)
class Basins:
    """`cells` is a grid over the window of indices in `REGIONS`, with -1 for no minimum."""

    cells: Integers
    minima: list[Minimum]
    keys: list[tuple[str, str]]  # for a legend: each minimum in words, and its colour
    note: str = ""

    @classmethod
    def searched(cls, scene: Scene) -> Basins | None:
        """If the scene is of many starts, each place goes with the nearest start or minimum."""
        if not (runs := scene.search):
            return None
        from scipy.spatial import KDTree

        grid = np.meshgrid(*scene.plane.grid(scene.window, _FINE))
        known = np.vstack([runs.starts, *(minimum.x for minimum in runs.minima)])
        basin = np.concatenate([runs.basin, np.arange(len(runs.minima))])
        tree = KDTree(framing.shares(known[:, scene.axes], scene.window))
        nearest = tree.query(framing.shares(np.stack(grid, axis=-1), scene.window))[1]
        return replace(cls._coloured(scene, basin[nearest], runs.minima), note=BY_NEAREST)

    @classmethod
    def solved(cls, scene: Scene, method: Any) -> Basins:
        """The method is run from every place."""
        side = _FINE if scene.plane.is_line else 140 if scene.task.objective.formula else 30
        grid = np.meshgrid(*scene.plane.grid(scene.window, side))
        runs = solve_all(scene.task, scene.plane.points(grid), method, Limits(None, _STEPS))
        return cls._coloured(scene, runs.basin.reshape(grid[0].shape), runs.minima)

    @classmethod
    def _coloured(cls, scene: Scene, basin: Integers, minima: list[Minimum]) -> Basins:
        if not minima:
            return cls(basin, [], [])
        # Colours go by place, so that a minimum has the same one under every method.
        order = np.lexsort(np.round([minimum.x for minimum in minima], 3).T)
        colours = np.argsort(order) % len(REGIONS)
        named = minima if len(minima) <= len(REGIONS) else []  # else colours repeat
        keys = [(_words(scene, m), REGIONS[c]) for m, c in zip(named, colours, strict=False)]
        keys += [("no minimum reached", BLANK)] * bool((basin < 0).any() and not scene.outside)
        return cls(np.append(colours, -1)[basin], minima, keys)

    def image(self) -> Matrix:
        return rgb(*REGIONS, BLANK)[np.atleast_2d(self.cells)]


def _words(scene: Scene, minimum: Minimum) -> str:
    place, sizes = minimum.x[scene.axes], framing.spans(scene.window)
    at = ", ".join(figure(c, 3) for c in place * (np.abs(place) > _ZERO_PLACE * sizes))
    tallest = np.nanmax(np.abs(scene.heights), initial=0)
    return f"f({at}) = {figure(minimum.fun * (abs(minimum.fun) > _ZERO_HEIGHT * tallest), 3)}"
