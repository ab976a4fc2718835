"""The scale on which heights become shades, contour levels and a surface's relief."""

from dataclasses import dataclass

import numpy as np

from thalweg.display import figure
from thalweg.native.structs import Matrix, Vector

LEVELS = np.linspace(0, 1, 17)  # of shade: where the contours are
_LEVEL = 1e-14  # of the heights: a smaller range is rounding
_CLIFF = 1e4  # times the height of the start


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


def shading(heights: Matrix, start: float) -> Shading:
    """The scale on which the middle height gets a middle shade. Poles are cut off.

    So is a cliff that towers over the height at which the runs `start`.
    """
    known = heights[np.isfinite(heights)]
    if not known.size:
        return Shading(0.0, 1.0, 1.0)
    least, low, quarter, middle, high, most = np.quantile(
        known, [0, 0.01, 0.1, 0.5, 0.99, 1]
    ).tolist()
    pit = low - least > 3 * (middle - low) and low - least > high - low
    low = quarter if pit and quarter - low > 3 * (high - quarter) else low if pit else least
    high = most if most - high < high - low else high
    if low < start:
        high = min(high, low + _CLIFF * (max(start, middle) - low))
    if not high - low > _LEVEL * abs(low):
        low, high = (
            (least, most)
            if most - least > _LEVEL * abs(least)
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
