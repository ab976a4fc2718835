"""One step from an iterate. Section numbers are those of Wächter and Biegler (2006)."""

import math
from collections.abc import Callable

import numpy as np

from thalweg.descent.interior import scaling
from thalweg.descent.interior.iterate import ROUNDING, accept, advance, measure, prepare, weigh
from thalweg.descent.interior.system import System
from thalweg.native.structs import Vector
from thalweg.problem.constrained.model import Model

_CORRECTIONS = 4
_GAIN, _ARMIJO = 1e-5, 1e-8  # the least shares by which a step must improve
_MERIT_ARMIJO = 1e-4  # the same, where the merit alone decides
_THETA_POWER, _FALL_POWER = 1.1, 2.3  # the exponents of the switching condition (2.3)
_SHRINKS = 0.99  # the infeasibility, in each second-order correction that is to have a next
_TINY_STEP = 1e-13  # of v: a step whose effect is lost in rounding is taken untested (3.9)
_FIRST_DAMPING, _MOST_DAMPING = 1e-4, 1e20
_MOST_MULTIPLIER = 1e3  # for each row: a first estimate beyond this is not believed


class Filter:
    """Pairs of infeasibility and merit. A new point must beat each pair in one or the other."""

    def __init__(self) -> None:
        self.pairs: list[tuple[float, float]] = []
        self.small = self.most = math.inf  # below `small`, the merit alone may decide

    def passes(self, theta: float, phi: float) -> bool:
        return theta <= self.most and all(theta < t or phi < p for t, p in self.pairs)

    def restart(self, most: float) -> None:
        self.pairs, self.most = [], most

    @staticmethod
    def corner(theta: float, phi: float) -> tuple[float, float]:
        return (1 - _GAIN) * theta, phi - _ARMIJO * theta


class NewtonStepper:
    """The model is at the iterate before and after each step."""

    def __init__(self, model: Model) -> None:
        self.model, self.system, self.filter = model, System(scaling.blank(model)), Filter()
        self.it, self.damping = self.system.iterate, 0.0
        self._zeros = np.zeros(len(model.slopes))

    @property
    def x(self) -> Vector:
        return self.it.v[: len(self.it.x)] * self.it.size

    def estimate_multipliers(self) -> None:
        """By least squares (3.6)."""
        it = self.it
        it.y.fill(0)
        measure(it)
        it.force[:], it.stiffness[:] = it.z[0] - it.z[1] - it.dual, 0.0
        if self.system.factorise(1.0, curved=False):
            self.system.solve(it.y)
            it.y[:] = it.dy if np.abs(it.dy).max() <= _MOST_MULTIPLIER * len(it.y) else 0.0
        it.length = it.slope = math.inf
        measure(it)

    def step(self, damping: float) -> bool:
        """Accepted by the filter, or by the merit alone if that has a penalty."""
        it, model = self.it, self.model
        search = self._search_by_merit if it.softness else self._search_by_filter
        for afresh in (False, True):
            model.curve(it.size, afresh=afresh)
            prepare(it)
            if self._factorise(damping):
                self.system.solve(it.r)
                if math.isfinite(it.slope) and search():
                    accept(it)
                    return True
            model.move_to(self.x)
            measure(it)
            if not (model.curvature and model.curvature.age):
                break
        return False

    def _factorise(self, least: float) -> bool:
        """With as little damping as gives the right inertia (3.1)."""
        if self.system.factorise(least):
            return True
        damping, growth = (self.damping / 3, 8) if self.damping else (_FIRST_DAMPING, 100)
        while not self.system.factorise(least + damping):
            if (damping := damping * growth) > _MOST_DAMPING:
                return False
        self.damping = max(damping, 1e-30)
        return True

    def _try(self, share: float) -> None:
        it = self.it
        it.share = share
        advance(it)
        self.model.evaluate()
        weigh(it)

    def _has_slopes(self) -> bool:
        self.model.differentiate()
        return math.isfinite(self.model.slopes.dot(self._zeros))

    def _search_by_filter(self) -> bool:
        """Backtrack until a point is better in f or in feasibility than all before it (2.3)."""
        it, filter_ = self.it, self.filter
        theta, phi, share = it.infeasibility, it.merit, it.longest
        fall, rounding = min(max(-it.slope, 0.0), 1e100), 4 * ROUNDING * (abs(phi) + 1) + it.doubt
        switches = fall > 1e-100 and theta <= filter_.small
        by_merit = theta**_THETA_POWER / fall**_FALL_POWER if switches else math.inf
        shortest = max(min(_GAIN, _ARMIJO * theta / fall if fall else 1, by_merit) / 20, 1e-30)

        def is_better() -> bool:
            new_theta, new_phi = it.infeasibility, it.merit - rounding
            if not (math.isfinite(new_phi) and filter_.passes(new_theta, new_phi)):
                return False
            if share > by_merit:
                return new_phi <= phi - _ARMIJO * share * fall and self._has_slopes()
            corner = filter_.corner(theta, phi)
            if better := (new_theta < corner[0] or new_phi <= corner[1]) and self._has_slopes():
                filter_.pairs.append(corner)
            return better

        self._try(share)
        if is_better() or (it.stride < _TINY_STEP and self._has_slopes()):
            return True
        if it.infeasibility >= theta and self._corrected(is_better):
            return True
        while (share := share / 2) >= shortest and share * it.stride > ROUNDING:
            self._try(share)
            if is_better():
                return True
        return False

    def _corrected(self, is_better: Callable[[], bool]) -> bool:
        """Bend a step back to the constraints that it left by their curvature (2.4)."""
        it, target, before = self.it, self.it.r, math.inf
        for _ in range(_CORRECTIONS):
            if not 0 < it.infeasibility < _SHRINKS * before:
                break
            before, target = it.infeasibility, it.share * target + it.trial_r
            self.system.solve(target)
            if not math.isfinite(it.slope):
                break
            self._try(it.longest)
            if is_better():
                return True
        if target is not it.r:
            self.system.solve(it.r)
        return False

    def _search_by_merit(self) -> bool:
        it = self.it
        phi, slope, share = it.merit, it.slope, it.longest
        while share * it.stride > ROUNDING:
            self._try(share)
            enough = phi + _MERIT_ARMIJO * share * min(slope, 0.0) + 4 * ROUNDING * abs(phi)
            if -math.inf < it.merit <= enough and self._has_slopes():
                return True
            share /= 2
        return False
