"""Windows: a (low, high) row for each axis of a picture."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thalweg import checks
from thalweg.errors import InputError
from thalweg.native.structs import Matrix, Vector

ASPECT = 4 / 3
_MARGIN = 0.16
_BEYOND_WALL = 0.05  # of the window: enough to show that it ends there
_NO_SPREAD = 1e-9  # of the places themselves: a narrower spread is one point
_NARROWEST = 1e-12  # of its ends: a window in which floats still make a grid
_LIKE_UNITS = 30  # axes whose spans are within this factor keep their angles true
_DETOUR = 1.5  # of the size of what must be shown: how far a path may widen the window


def spans(window: Matrix) -> Vector:
    return window[:, 1] - window[:, 0]


def shares(places: Matrix, window: Matrix) -> Matrix:
    """Places as shares of the window, from 0 to 1 inside it."""
    with np.errstate(over="ignore"):
        return np.asarray(np.clip((places - window[:, 0]) / spans(window), -1e300, 1e300))


def is_inside(places: Matrix, window: Matrix) -> NDArray[np.bool_]:
    return np.asarray(((places >= window[:, 0]) & (places <= window[:, 1])).all(axis=-1))


def enlarged(window: Matrix, factor: float) -> Matrix:
    return window + np.outer(spans(window), [-1, 1]) * (factor - 1) / 2


def around(landmarks: Matrix, paths: Sequence[tuple[Matrix, bool]], *, roomy: bool) -> Matrix:
    """The window of every landmark, and of the paths that have not gone astray."""
    low, high = landmarks.min(axis=0), landmarks.max(axis=0)
    size = float((high - low).max())
    reach = _DETOUR * size if size else 3 * max(float(np.abs(low).max()), 1)
    near = np.column_stack([low - reach, high + reach])
    for points, astray in paths:
        if len(seen := points[is_inside(points, near)]) and not (astray and size):
            low, high = np.minimum(low, seen.min(axis=0)), np.maximum(high, seen.max(axis=0))
    middle, half = (low + high) / 2, (high - low) * (0.5 + _MARGIN)
    if roomy or half.max() <= _NO_SPREAD * np.abs(middle).max():
        half = np.maximum(1.3 * half, 2 if roomy else np.abs(middle).max() or 2)
    half = np.where(half > _NO_SPREAD * np.maximum(np.abs(middle), half.max()), half, half.max())
    if len(half) == 2 and half.max() < _LIKE_UNITS * half.min():
        half = np.array([ASPECT, 1]) * max(half[0] / ASPECT, half[1])
    return np.column_stack([middle - half, middle + half])


def up_to(walls: Matrix, window: Matrix, reach: float) -> Matrix:
    """The window, ending just beyond each wall that is inside it or less than `reach` spans off."""
    outwards = np.array([-1, 1])
    near = np.isfinite(walls) & ((walls - window) * outwards <= reach * spans(window)[:, None])
    ends = np.where(near, walls, window)
    ends = ends + near * np.outer(spans(ends), outwards) * _BEYOND_WALL
    return np.where(spans(ends)[:, None] > 0, ends, window)  # bounds may fix a variable


def bulk(points: Matrix) -> Matrix:
    """Two corners: of all the points if they are evenly spread, and else of all but their tails."""
    least, low, high, most = np.quantile(points, [0, 0.25, 0.75, 1], axis=0)
    beyond = 0.6 * (high - low)  # half would just reach the ends of an even spread
    return np.array([np.maximum(low - beyond, least), np.minimum(high + beyond, most)])


def read_window(window: Mapping[Any, Any], position: Callable[[Any], int]) -> dict[int, Vector]:
    """The ranges of a window that names its variables, by their position."""
    if len(window) not in (1, 2):
        raise InputError(f"a window has ranges for one variable or two, not for {len(window)}")
    return {position(name): read_range(name, pair) for name, pair in window.items()}


def read_range(name: Any, pair: Any) -> Vector:
    try:
        low, high = ends = checks.real_array("window", pair)
        if _NARROWEST * abs(low) < float(high) - float(low) < math.inf:
            return ends
    except TypeError, ValueError:
        pass
    raise InputError(f"the window of {name} needs a low and a higher end, both finite, not {pair}")
