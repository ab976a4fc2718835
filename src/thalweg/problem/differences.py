"""Derivatives from values alone, with steps that follow the function's noise and curvature.

As in Gill, Murray, Saunders and Wright (1983), each variable's step is the one whose second
difference stands well clear of the noise. The size of x only gives the first guess.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from thalweg.native.structs import Matrix, Vector
from thalweg.problem.points import DOUBLE
from thalweg.problem.sizes import Box, whole_box

_FIRST_GUESS = 1e-5  # of a variable
_SHORTEST = 2e-12  # of a variable: ten thousand of its own last places
_CLEAR_OF_NOISE, _CLEAR_OF_ROUNDING, CLEAREST = 30.0, 1e3, 1e5  # second difference over noise
_NOISY = 1e-10  # of f's fall: a larger error is noise, and not rounding
_SLACK = 100.0  # the factor by which a second difference may miss its aim
_TRIES = 8
_WIDER = 10.0  # a second derivative is best taken over longer steps than a first
_REFRESH = 8  # forward gradients between two central ones, which keep the steps current


class Differences:
    def __init__(
        self, value: Callable[[Vector], float], x0: Vector, box: Box | None, size: Any = 1.0
    ) -> None:
        self._value, self._x0 = value, x0
        self._lower, self._upper = (b.tolist() for b in whole_box(box, len(x0)))
        self._guesses = _FIRST_GUESS * np.where(x0, np.minimum(np.abs(x0), size), size)
        self._steps = self._guesses.tolist()
        self._curvatures = np.zeros(len(x0))
        self._first_value, self._since_central = math.nan, _REFRESH
        self._rises: list[tuple[float, float]] = []  # a step along each variable, and f's rise
        self._central_at, self._for_curvature = x0[:0], False
        self.rounding, self.noise = DOUBLE, 0.0

    def allow_for(self, noise: float) -> None:
        """Noise that was not known passes for curvature, and will have shrunk the steps."""
        if noise > self.noise:
            self._steps = np.maximum(self._steps, self._guesses).tolist()
            self._curvatures[:] = 0.0
        self.noise = noise

    def gradient(self, x: Vector, f: float, g: Vector, *, central: bool = True) -> None:
        """Never leaves the box, and looks from one side at its edge or at the domain's."""
        if not math.isfinite(f):
            g[:] = math.nan
            return
        self._first_value = f if math.isnan(self._first_value) else self._first_value
        self._x, self._f, self._moved = x.tolist(), f, x.copy()
        noise, clearance = self._noise(x, f)
        self._since_central += 1
        if not central and self._since_central < _REFRESH:
            g[:] = [self._forward(j, 2 / math.sqrt(clearance)) for j in range(len(x))]
        if central or self._since_central >= _REFRESH or not np.isfinite(g).all():
            shortest = float(np.abs(self._curvatures) @ (_SHORTEST * x) ** 2)
            self._rises, aim = [], max(clearance * noise, shortest)
            g[:] = [self._central(j, aim, noise) for j in range(len(x))]
            self._since_central, self._central_at = 0, x.copy()

    def hessian(self, x: Vector, f: float, matrix: Matrix) -> None:
        """One value for each pair of variables, beside those of a central gradient."""
        if not np.array_equal(x, self._central_at):
            self.gradient(x, f, np.empty_like(x))
        self._x, self._f, self._moved = x.tolist(), f, x.copy()
        for i, (h, rise) in enumerate(self._rises):
            matrix[i, i] = self._curvatures[i]
            self._moved[i] += h
            for j, (k, other) in enumerate(self._rises[:i]):
                mixed = (self._rise(j, k) - rise - other) / h / k if h and k else 0.0
                matrix[i, j] = matrix[j, i] = mixed
            self._moved[i] = x[i]

    def accurate_hessian(
        self, x: Vector, f: float, gradient: Callable[[Vector], Vector] | None
    ) -> Matrix:
        """Central differences of the gradient, at steps found from the values around x."""
        self._for_curvature = True
        for _ in range(2):  # the first finds the steps
            self.gradient(x, f, np.empty_like(x))
        lower, upper = np.array(self._lower), np.array(self._upper)
        steps = np.minimum(_WIDER * self.steps, (upper - lower) / 4)
        if gradient is None:  # a second difference needs room on both sides
            x = np.clip(x, lower + 2 * steps, upper - 2 * steps)

        def across(function: Callable[[Vector], Any], point: Vector, j: int) -> Any:
            ahead, behind = point.copy(), point.copy()
            ahead[j] = min(point[j] + steps[j], upper[j])
            behind[j] = max(point[j] - steps[j], lower[j])
            return (function(ahead) - function(behind)) / (ahead[j] - behind[j])

        def slopes(point: Vector, count: int) -> Vector:
            if gradient:
                return gradient(point)[:count]
            return np.array([across(self._value, point, j) for j in range(count)])

        matrix = np.empty((len(x), len(x)))
        for i in range(len(x)):
            matrix[i, : i + 1] = matrix[: i + 1, i] = across(partial(slopes, count=i + 1), x, i)
        fixed = lower == upper  # which leaves no room to measure them, so they count as level
        matrix[fixed] = matrix[:, fixed] = 0.0
        return matrix

    @property
    def steps(self) -> Vector:
        return np.array(self._steps)

    def _noise(self, x: Vector, f: float) -> tuple[float, float]:
        """f's error, and how far above it a second difference balances truncation against it."""
        fall = abs(self._first_value - f)
        # Near a minimum of zero, f still has the rounding of the terms that cancel in it.
        sizes = np.maximum(np.abs(x), np.minimum(np.abs(x - self._x0), 1))
        terms = abs(f) + min(fall, float(np.abs(self._curvatures) @ sizes**2))
        noise = self.noise + self.rounding * terms
        signal = fall or abs(f)
        least = _CLEAR_OF_NOISE if noise > _NOISY * signal else _CLEAR_OF_ROUNDING
        return noise, min(max((signal / noise) ** (1 / 3), least), CLEAREST) if noise else least

    def _rise(self, j: int, h: float) -> float:
        self._moved[j] = moved = self._x[j] + h
        inside = self._lower[j] <= moved <= self._upper[j]
        rise = self._value(self._moved) - self._f if inside else math.nan
        self._moved[j] = self._x[j]
        return rise

    def _exact(self, j: int, h: float) -> float:
        """A step that fits in the box, and that x + h holds without rounding."""
        x, room = self._x[j], (self._upper[j] - self._lower[j]) / 4
        return float(abs(x) + min(max(h, _SHORTEST * abs(x)), room) - abs(x))

    def _forward(self, j: int, share: float) -> float:
        if not (h := self._exact(j, share * self._steps[j])):
            return 0.0
        h = h if self._x[j] + h <= self._upper[j] else -h
        return float(self._rise(j, h) / h - h * self._curvatures[j] / 2)

    def _central(self, j: int, aim: float, noise: float) -> float:
        span = max(abs(self._x[j]), abs(self._x[j] - self._x0[j]), 1.0)
        longest, h = span * (1.0 if self.noise else 1e-2), self._exact(j, self._steps[j])
        if not h:
            self._rises.append((0.0, 0.0))
            return 0.0
        shrunk = False
        for tries in range(_TRIES):
            step, near, slope, bend = self._three_points(j, h)
            signal = abs(slope) * h * (not self._for_curvature) + abs(bend)
            if not math.isfinite(signal):
                better = h / _SLACK
            elif abs(bend) > aim:
                better = h * max(math.sqrt(aim / abs(bend)), 1 / _SLACK)
            else:
                better = h * (min(max(math.sqrt(aim / signal), 1.0), _SLACK) if signal else _SLACK)
            better = self._exact(j, min(better, longest))
            most = min(_SLACK, aim / noise / 10) if noise else _SLACK
            near_enough = 1 / _SLACK < (better / h) ** 2 < most
            if near_enough or (shrunk and better > h) or tries + 1 == _TRIES or not better:
                break
            h, shrunk = better, better < h
        self._steps[j] = better or h
        self._curvatures[j] = bend / h / h if math.isfinite(bend) else 0
        self._rises.append((step, near))
        return slope if abs(slope) * h > noise / 4 or not math.isfinite(slope) else 0.0

    def _three_points(self, j: int, h: float) -> tuple[float, float, float, float]:
        """A step that could be taken, f's rise over it, the slope, and the second difference."""
        ahead, behind = self._rise(j, h), self._rise(j, -h)
        if math.isfinite(ahead - behind):
            return h, ahead, (ahead - behind) / (2 * h), ahead + behind
        h, near = (h, ahead) if math.isfinite(ahead) else (-h, behind)
        if (
            self._lower[j] <= self._x[j] - h <= self._upper[j]
            and abs(h) > 1e-3 * abs(self._x[j]) > 0
        ):
            return h, math.nan, math.nan, math.nan  # the domain ends at zero: a shorter step fits
        far = self._rise(j, 2 * h)
        slope = (4 * near - far) / (2 * h)
        falls_inwards = near < 0 < slope * h  # as -x³ does at 0, whatever the parabola says
        return h, near, near / h if falls_inwards else slope, far - 2 * near
