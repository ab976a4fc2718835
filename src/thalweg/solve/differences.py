"""Slopes from values alone: for functions without a gradient, and to test a given one."""

import math
from collections.abc import Callable

import numpy as np

from thalweg.native.structs import Vector

Box = tuple[Vector, Vector] | None


def central_differences(
    value: Callable[[Vector], float],
    x: Vector,
    here: float,
    g: Vector,
    x0: Vector,
    box: Box,
    rounding: float,
) -> None:
    """Write the gradient into `g`, never leaving the box, and from one side at a domain's edge."""
    if not math.isfinite(here):
        g[:] = math.nan
        return
    typical = np.where(x0 == 0, 1.0, np.minimum(np.abs(x0), 1.0))
    steps = (rounding ** (1 / 3) * np.maximum(np.abs(x), typical)).tolist()
    moved = x.copy()

    def rise(j: int, h: float) -> float:
        moved[j] = x[j] + h
        inside = box is None or box[0][j] <= moved[j] <= box[1][j]
        result = value(moved) - here if inside else math.nan
        moved[j] = x[j]
        return result

    for j, h in enumerate(steps):
        h = float(x[j] + (min(h, (box[1][j] - box[0][j]) / 4) if box else h) - x[j])
        ahead, behind = (rise(j, h), rise(j, -h)) if h else (0.0, 0.0)
        while 0 < h < 1e-2 * max(abs(x[j]), 1) and max(
            abs(ahead), abs(behind)
        ) < rounding**0.8 * abs(here):
            h *= 10  # the step was lost in the rounding of f
            ahead, behind = rise(j, h), rise(j, -h)
        if math.isfinite(ahead - behind):
            g[j] = (ahead - behind) / (2 * h) if h else 0.0
        else:
            h, near = (h, ahead) if math.isfinite(ahead) else (-h, behind)
            g[j] = (4 * near - rise(j, 2 * h)) / (2 * h)


def contradicts(
    value: Callable[[Vector], float], x: Vector, here: float, g: Vector, way: Vector, noise: float
) -> bool:
    """Whether values on both sides of x rule out the slope that `g` claims along `way`."""
    claimed = float(g @ way)
    slopes = [(value(x + t * way) - here) / t for t in (1.0, -1.0, 0.25, -0.25)]
    if not all(map(math.isfinite, slopes)):
        return False
    low, high = min(slopes), max(slopes)
    margin = 2 * (high - low) + 100 * noise + 1e-3 * abs(claimed)
    return not low - margin <= claimed <= high + margin
