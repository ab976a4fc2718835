"""The points that a picture marks, and the arrows of its gradient."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

import numpy as np

from thalweg.native.structs import Matrix, Vector
from thalweg.plot.geometry import framing
from thalweg.plot.geometry.scene import Scene
from thalweg.solve.starts.minima import Minimum

_MOST_MINIMA = 200
_MOST_STARTS = 1000  # more dots than these would hide the basins
_SAME_PLACE = 0.01  # of the window
_SAME_HEIGHT = 1e-6  # of the picture's range of heights
ARROW = 1 / 22  # the longest, as a share of the picture's width


class Symbol(StrEnum):
    SQUARE = auto()
    STAR = auto()
    DIAMOND = auto()
    CIRCLE = auto()
    DOT = auto()


@dataclass(frozen=True)
class Mark:
    """Points of one kind: their places in the picture, and f there."""

    name: str
    symbol: Symbol
    places: Matrix
    values: Vector


def marks(scene: Scene, minima: list[Minimum] | None = None) -> list[Mark]:
    """Starts and minima, by default all that the scene knows, from the least important up."""
    found = scene.known_minima if minima is None else minima
    found = _distinct(scene, sorted(found, key=lambda m: scene.sign * m.fun)[:_MOST_MINIMA])
    slack = _SAME_HEIGHT * (scene.shading.high - scene.shading.low)
    best = [m.x for m in found if abs(m.fun - found[0].fun) <= slack]
    others = [m.x for m in found[len(best) :]]
    goal, lowest = ("maximum", "highest") if scene.task.maximize else ("minimum", "lowest")
    searched: Any = scene.search.starts if scene.search else []
    kinds: list[tuple[str, Symbol, Any]] = [
        ("starts tried", Symbol.DOT, searched if len(searched) <= _MOST_STARTS else []),
        ("start", Symbol.SQUARE, np.unique([track.points[0] for track in scene.tracks], axis=0)),
        (f"local {goal}", Symbol.DIAMOND, others),
        (f"{lowest} {goal} found" if others else goal, Symbol.STAR, best),
        ("the point given", Symbol.CIRCLE, [] if scene.at is None else [scene.at]),
    ]
    return [mark for kind in kinds if len((mark := _mark(scene, *kind)).places)]


def _mark(scene: Scene, name: str, symbol: Symbol, points: Any) -> Mark:
    places = np.reshape(points, (-1, len(scene.plane.anchor)))[:, scene.axes]
    values = scene.plane.sample(places.T)[0]
    places = np.column_stack([places, values]) if scene.plane.is_line else places
    seen = framing.is_inside(places, scene.limits)
    return Mark(name, symbol, places[seen], values[seen])


def _distinct(scene: Scene, minima: list[Minimum]) -> list[Minimum]:
    places = np.reshape([m.x[scene.axes] for m in minima], (-1, len(scene.axes)))
    shares = framing.shares(places, scene.window)
    close = np.abs(shares[:, None] - shares).max(axis=2) < _SAME_PLACE
    return [m for i, m in enumerate(minima) if not close[i, :i].any()]


@dataclass(frozen=True)
class Arrows:
    """Their middles, and their directions on the page, with lengths up to 1. Steeper is longer."""

    name: str
    places: Matrix
    vectors: Matrix

    @classmethod
    def of(cls, scene: Scene, *, downhill: bool = False) -> Arrows:
        line = scene.plane.is_line
        centres = np.meshgrid(
            *[c[1::2] for c in scene.plane.grid(scene.window, 41 if line else 33)]
        )
        heights, *slopes = scene.plane.sample(centres, slopes=True)
        places = np.column_stack([np.ravel(c) for c in [*centres, heights][:2]])
        # An arrow crosses the contours at right angles on the page, whatever the axes' units.
        vectors = np.column_stack([np.ravel(s) for s in [*slopes, 0 * heights][:2]])
        vectors *= framing.spans(scene.limits) / [scene.aspect, 1]
        steepness = np.hypot(*vectors.T)
        drawn = np.isfinite(steepness) & (steepness > 0) & framing.is_inside(places, scene.limits)
        name = "downhill (−gradient)" if downhill else "uphill (gradient)"
        if not len(sizes := steepness[drawn]):
            return cls(name, places[drawn], vectors[drawn])
        growth = np.log1p(sizes / np.median(sizes))
        lengths = 0.35 + 0.65 * np.minimum(growth / np.quantile(growth, 0.97), 1)  # poles aside
        lengths *= -1 if downhill else 1
        return cls(name, places[drawn], vectors[drawn] * (lengths / sizes)[:, None])
