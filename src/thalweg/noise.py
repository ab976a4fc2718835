"""The noise in evenly spaced values, by Moré and Wild's ECnoise (2011)."""

import math

from thalweg.native.kernels import compiled
from thalweg.native.primitives import sqrt
from thalweg.native.structs import Vector
from thalweg.native.vectors import length

SAMPLES = 9


@compiled
def noise_level(values: Vector) -> float:
    """Differences of rising order, taken in place, lose a smooth function and keep its noise."""
    weight, before, earlier, least = 1.0, math.inf, math.inf, math.inf
    for order in range(1, SAMPLES - 1):
        weight *= order / (4 * order - 2)
        count, rises, falls = SAMPLES - order, False, False
        for i in range(count):
            values[i] = values[i + 1] - values[i]
            rises, falls = rises or values[i] > 0, falls or values[i] < 0
        level = sqrt(weight / count) * length(values[:count])
        if rises and falls and max(level, before, earlier) <= 4 * min(level, before, earlier):
            return max(level, before, earlier)
        before, earlier, least = level, before, min(least, level)
    return least if math.isfinite(least) else 0.0
