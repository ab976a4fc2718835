"""Paths, thinned down to what can be seen of them."""

from dataclasses import dataclass

import numpy as np

from thalweg.native.structs import Integers, Matrix, Vector
from thalweg.plot.geometry.framing import is_inside, shares

_MOST_POINTS = 3000
_PIXELS = 1200


@dataclass(frozen=True)
class Trail:
    """The places of a path in one picture, and the step at which it passes each."""

    steps: Vector
    places: Matrix

    @classmethod
    def of(cls, places: Matrix, limits: Matrix, astray_after: int | None = None) -> Trail:
        """A path ends where it leaves the picture for good. One that goes astray ends on the edge
        where it first leaves, since its later steps only cross the picture as bars.
        """
        inside = is_inside(places, limits)
        last = min(int(np.flatnonzero(inside).max(initial=0)) + 1, len(places) - 1)
        if astray_after is not None:
            exits = np.flatnonzero(inside[:-1] & ~inside[1:]) + 1
            last = int(exits[exits > astray_after].min(initial=last))
        steps = _distinct(shares(places[: last + 1], limits))
        seen = _tamed(places[steps], limits)
        if astray_after is not None and last and inside[last - 1] and not inside[last]:
            seen[-1] = _crossing(places[last - 1], seen[-1], limits)
        return cls(steps.astype(float), seen)

    def until(self, step: float) -> Matrix:
        """The places passed by then, and last the place reached, which may lie between two."""
        now = [np.interp(step, self.steps, column) for column in self.places.T]
        return np.vstack([self.places[self.steps < step], now])


def spaced_steps(last: int, count: int) -> Integers:
    """`count` steps from 0 to `last`: every early one, then ever wider apart."""
    return np.rint(
        np.maximum(np.geomspace(1, last + 1, count) - 1, np.minimum(np.arange(count), last))
    ).astype(np.int64)


def _distinct(places: Matrix) -> Integers:
    """Every step of a short path. Of a long one, steps that move it by a pixel."""
    if len(places) <= _MOST_POINTS:
        return np.arange(len(places))
    cells = np.clip(places * _PIXELS, -1e9, 1e9).astype(np.int64)
    moved = np.flatnonzero((cells[1:] != cells[:-1]).any(axis=1)) + 1
    if len(moved) > _MOST_POINTS:
        head = _MOST_POINTS // 2
        moved = np.concatenate([moved[:head], moved[head :: len(moved) // head | 1]])
    return np.unique([0, *moved, len(places) - 1])


def _tamed(places: Matrix, limits: Matrix) -> Matrix:
    """Places far outside the picture, drawn in along their line to where a renderer can cope."""
    middle = limits.mean(axis=1)
    far = np.abs(shares(places, limits) - 0.5).max(axis=1, keepdims=True) / 500
    return np.where(far > 1, middle + (places - middle) / np.maximum(far, 1), places)


def _crossing(inner: Vector, outer: Vector, limits: Matrix) -> Vector:
    wall = np.clip(outer, *limits.T)
    crossed = wall != outer
    share = ((wall - inner)[crossed] / (outer - inner)[crossed]).min()
    return np.asarray(np.clip(inner + share * (outer - inner), *limits.T))
