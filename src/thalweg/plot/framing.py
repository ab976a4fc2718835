"""Chooses a picture's window and levels, and thins paths down to what can be seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thalweg.display import figure
from thalweg.native.structs import Integers, Matrix, Vector

ASPECT = 4 / 3
_MARGIN = 0.16
_DETOUR = 1.5  # of the size of what must be shown: how far a path may widen the window
_MOST_POINTS = 3000
_PIXELS = 1200


def nearest(minima: Matrix, start: Vector) -> Matrix:
    """The few minima near a point, for a surface that has them without end."""
    return minima[np.argsort(np.abs(minima - start).max(axis=1, initial=0))[:4]]


def window(
    landmarks: Matrix, paths: Sequence[tuple[Matrix, bool]], box: Matrix | None, *, roomy: bool
) -> Matrix:
    """A (low, high) row for each axis: every landmark, and the paths that have not gone astray."""
    low, high = landmarks.min(axis=0), landmarks.max(axis=0)
    size = float((high - low).max())
    reach = _DETOUR * size if size else 3 * max(float(np.abs(low).max()), 1)
    near_low, near_high = low - reach, high + reach
    for points, astray in paths:
        seen = points[((points >= near_low) & (points <= near_high)).all(axis=1)]
        if len(seen) and not (astray and size):
            low, high = np.minimum(low, seen.min(axis=0)), np.maximum(high, seen.max(axis=0))
    middle, half = (low + high) / 2, (high - low) * (0.5 + _MARGIN)
    if roomy or half.max() <= 1e-9 * np.abs(middle).max():
        half = np.maximum(1.3 * half, 2 if roomy else np.abs(middle).max() or 2)
    half = np.where(half > 1e-9 * np.maximum(np.abs(middle), half.max()), half, half.max())
    if len(half) == 2 and half.max() < 30 * half.min():  # like units: keep angles true
        half = np.array([ASPECT, 1]) * max(half[0] / ASPECT, half[1])
    limits = np.column_stack([middle - half, middle + half])
    if box is not None:
        walls = box + np.outer(half, [-0.08, 0.08])
        limits = np.where(
            np.isfinite(box) & roomy, walls, np.clip(limits, walls[:, :1], walls[:, 1:])
        )
    return limits


@dataclass(frozen=True)
class Shading:
    """Maps heights to 0..1: evenly on gentle ground, and like a logarithm in a deep valley."""

    low: float
    high: float
    knee: float

    def __call__(self, heights: Matrix) -> Matrix:
        shades: Matrix = np.arcsinh((heights - self.low) / self.knee) / self._top()
        return shades

    def heights(self, shades: Vector) -> Vector:
        return self.low + self.knee * np.sinh(shades * self._top())

    def _top(self) -> float:
        return float(np.arcsinh((self.high - self.low) / self.knee))


def shading(heights: Matrix) -> Shading:
    """The scale on which the middle height gets a middle shade. Poles are cut off."""
    known = heights[np.isfinite(heights)]
    if not known.size:
        return Shading(0.0, 1.0, 1.0)
    least, low, quarter, middle, high, most = np.quantile(
        known, [0, 0.01, 0.1, 0.5, 0.99, 1]
    ).tolist()
    pit = low - least > 3 * (middle - low) and low - least > high - low
    low = quarter if pit and quarter - low > 3 * (high - quarter) else low if pit else least
    high = most if most - high < high - low else high
    if not high - low > 1e-14 * abs(low):
        low, high = (
            (least, most)
            if most - least > 1e-14 * abs(least)
            else (low - abs(low) - 1, low + abs(low) + 1)
        )
    scales = [Shading(low, high, (high - low) * 10**-power) for power in np.arange(-1, 7, 0.25)]
    target = 0.62 if middle - low > 1e-5 * (high - low) else 0.0
    return next((s for s in scales if s(np.array(middle)) >= target), scales[-1])


def ticks(scale: Shading, sign: float) -> tuple[list[float], list[str]]:
    """Five shades from 0 to 1, and the values of f that they stand for."""
    shades = np.linspace(0, 1, 5)
    values = sign * scale.heights(shades)
    values[np.abs(values) < 1e-2 * abs(values[1] - values[0])] = 0
    digits = 2 + int(np.log10(1 + abs(values[0] / (values[1] - values[0]))))
    return shades.tolist(), [
        figure(float(figure(value, digits)), max(digits, 5)) for value in values
    ]


def visible(points: Matrix, limits: Matrix) -> Integers:
    """The steps of a path that are worth drawing. It ends where it has left for good."""
    place = (points - limits[:, 0]) / (limits[:, 1] - limits[:, 0])
    inside = np.flatnonzero(((place >= 0) & (place <= 1)).all(axis=1))
    place = place[: (inside[-1] if len(inside) else 0) + 2]
    cells = np.clip(place * _PIXELS, -1e9, 1e9).astype(np.int64)
    moved = np.flatnonzero((cells[1:] != cells[:-1]).any(axis=1)) + 1
    if len(moved) > _MOST_POINTS:
        head = _MOST_POINTS // 2
        moved = np.concatenate([moved[:head], moved[head :: len(moved) // head | 1]])
    return np.unique([0, *moved, len(place) - 1])


def tamed(points: Matrix, limits: Matrix) -> Matrix:
    """Points far outside the window, drawn in along their line to where a renderer can cope."""
    middle, half = limits.mean(axis=1), np.diff(limits, axis=1)[:, 0] / 2
    far = np.abs((points - middle) / half).max(axis=1, keepdims=True)
    nearer: Matrix = middle + (points - middle) / np.maximum(far / 1000, 1)
    return nearer


def exit_point(points: Matrix, limits: Matrix) -> Vector | None:
    """Where the last segment of a path leaves the window, if it does."""
    a, b = points[max(len(points) - 2, 0)], points[-1]
    wall = np.clip(b, limits[:, 0], limits[:, 1])
    crossed = (wall != b) & (a != b)
    return a + (b - a) * ((wall - a)[crossed] / (b - a)[crossed]).min() if crossed.any() else None


def spaced_steps(last: int, count: int) -> Integers:
    """`count` steps from 0 to `last`: every early one, then ever wider apart."""
    return np.rint(
        np.maximum(np.geomspace(1, last + 1, count) - 1, np.minimum(np.arange(count), last))
    ).astype(np.int64)
