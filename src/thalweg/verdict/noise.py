"""What values alone say near a point: their noise, their continuity, and whether a slope fits."""

import math

from thalweg.native.kernels import compiled
from thalweg.native.primitives import sqrt
from thalweg.native.structs import Vector
from thalweg.native.vectors import scatter
from thalweg.problem.points import Point, Problem, height_along, rules_out, tangents, uncertainty
from thalweg.verdict.evidence import Continuity
from thalweg.verdict.verifier import Verifier

SAMPLES = 8
_NEARER = 1 / 64  # from each distance to the next, on the way to the point


@compiled
def aim(problem: Problem, way: Vector, point: Point, unit: Vector) -> None:
    """A direction of no special meaning, about `unit` long, that has room both ways."""
    scatter(way)
    for j in range(len(way)):
        way[j] *= unit[j]
        if problem.bounded:
            room = min(problem.upper[j] - point.x[j], point.x[j] - problem.lower[j])
            way[j] = way[j] if room > abs(way[j]) else 0.0


@compiled
def measure_noise(problem: Problem, v: Verifier, point: Point, spacing: float) -> float:
    """The standard deviation of f's error along `v.way`, by Moré and Wild's ECnoise (2011).

    Differences of rising order lose a smooth function and keep its noise. Zero if they never settle.
    """
    values, spare = v.values, v.descent.line.trial
    for i in range(SAMPLES):
        values[i] = height_along(problem, spare, point, (i + 1) * spacing, v.way)
    weight, before, earlier = 1.0, math.inf, math.inf
    for order in range(1, SAMPLES - 1):
        weight *= order / (4 * order - 2)
        count, square, rises, falls = SAMPLES - order, 0.0, False, False
        for i in range(count):
            values[i] = values[i + 1] - values[i]
            square += values[i] ** 2
            rises, falls = rises or values[i] > 0, falls or values[i] < 0
        level = sqrt(weight * square / count)
        if rises and falls and max(level, before, earlier) <= 4 * min(level, before, earlier):
            return max(level, before, earlier)
        before, earlier = level, before
    return 0.0


@compiled
def contradicts(problem: Problem, v: Verifier, share: float) -> bool:
    """Whether values on both sides of home rule out the slope that its gradient claims."""
    low, high, claimed = math.inf, -math.inf, 0.0
    for t in (share, -share, share / 4, -share / 4):
        slope = height_along(problem, v.probe, v.home, t, v.way) / t
        claimed = tangents(v.home, v.probe)[0] / t
        low, high = min(low, slope), max(high, slope)
        if not math.isfinite(slope) or low <= claimed <= high:
            return False
    return rules_out(low, high, claimed, 10 * uncertainty(problem, v.home.f) / share)


@compiled
def test_continuity(problem: Problem, v: Verifier) -> None:
    """Near home from both sides. f's height above it should shrink, and shrink ever less."""
    e = v.evidence
    for side in (1.0, -1.0):
        far = height_along(problem, v.probe, v.home, side, v.way)
        middle = height_along(problem, v.probe, v.home, side * _NEARER, v.way)
        near = height_along(problem, v.probe, v.home, side * _NEARER**2, v.way)
        found = Continuity.CONTINUOUS
        if not math.isfinite(far + middle + near):
            found = Continuity.EDGE
        elif middle - near > 0.9 * (far - middle) > 10 * v.blur:
            found = Continuity.POLE
        elif abs(near) > 10 * v.blur and abs(far - near) < abs(near) / 2:
            found, e.roughness = Continuity.JUMP, max(e.roughness, abs(near))
        if found > e.continuity:
            e.continuity = found
