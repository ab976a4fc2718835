"""What values alone say near a point: their noise, their continuity, and whether a slope fits."""

import math

from thalweg.native.kernels import compiled
from thalweg.native.primitives import sqrt
from thalweg.native.structs import Vector
from thalweg.native.vectors import assign, largest, scatter
from thalweg.problem.noise import SAMPLES, noise_level
from thalweg.problem.points import (
    ROUNDINGS,
    Point,
    Problem,
    rules_out,
    tangents,
    uncertainty,
    value_along,
)
from thalweg.verdict.evidence import Continuity
from thalweg.verdict.verifier import Verifier

_FINE = 1e-3  # of a probe's distance: the spacing at which only noise is left to see
_WIDER, _ABSORBED = 100.0, 1e-12  # between spacings; and one that a sum with 1 surely keeps
_SMOOTH = 1e-10  # of f: a fourth difference that rounding and smooth terms explain
_HALVINGS = 5
_WORTH_A_SECOND_LOOK = 100  # calls, beside which eight more are few
_NEARER = 1 / 64  # from each distance to the next, on the way to the point
_UNSLOWED = 0.9  # of one stride's fall: a next that gains as much is on a pole, as log's is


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
    """The standard deviation of f's error along `v.way`.

    As in ECnoise, values that mostly repeat call for a wider spacing. Noise can hold a descent
    within the last places of the 1 that exp(x) adds to x, and all its scales are then too fine.
    """
    values, spare = v.values, v.descent.line.trial
    while True:
        repeats = 0
        for i in range(SAMPLES):
            values[i] = value_along(problem, spare, point, (i + 1) * spacing, v.way)
            repeats += i > 0 and values[i] == values[i - 1]
        spacing *= _WIDER
        if 2 * repeats < SAMPLES - 1 or not 0 < abs(spacing) * largest(v.way) < _ABSORBED:
            return noise_level(values)


@compiled
def noise_around(problem: Problem, v: Verifier, point: Point) -> float:
    """Noise is on both sides of a point, where a jump or a pole is on one."""
    aim(problem, v.way, point, v.unit)
    noise = measure_noise(problem, v, point, _FINE)
    if noise > uncertainty(problem, point.f):
        other = measure_noise(problem, v, point, -_FINE)
        noise = other if other < noise / 10 else (noise + min(other, 10 * noise)) / 2
    return noise


@compiled
def hidden_rounding(problem: Problem, v: Verifier) -> float:
    """What a value near zero may have lost with no sign of noise, as log(1 + exp(-x)) has."""
    return ROUNDINGS * problem.rounding * min(v.fall, 1.0)


@compiled
def contradicts(problem: Problem, v: Verifier, share: float) -> bool:
    """Whether values on both sides of home rule out the slope that its gradient claims."""
    low, high, claimed = math.inf, -math.inf, 0.0
    for t in (share, -share, share / 4, -share / 4):
        slope = (value_along(problem, v.probe, v.home, t, v.way) - v.home.f) / t
        claimed = tangents(v.home, v.probe)[0] / t
        low, high = min(low, slope), max(high, slope)
        if not math.isfinite(slope) or low <= claimed <= high:
            return False
    error = uncertainty(problem, v.home.f) + hidden_rounding(problem, v)
    return rules_out(low, high, claimed, 10 * error / share)


@compiled
def probe_continuity(problem: Problem, v: Verifier) -> float:
    """Near home from both sides, and return f's height at a probe's distance.

    That height should shrink on the way in, and shrink ever less.
    """
    e, highest = v.evidence, 0.0
    for side in (1.0, -1.0):
        far = value_along(problem, v.probe, v.home, side, v.way)
        middle = value_along(problem, v.probe, v.home, side * _NEARER, v.way)
        near = value_along(problem, v.probe, v.home, side * _NEARER**2, v.way)
        found, gap = Continuity.CONTINUOUS, abs(near - v.home.f)
        unslowed = _UNSLOWED * (far - middle) + 10 * uncertainty(problem, far)
        if not math.isfinite(far + middle + near):
            found = Continuity.EDGE
        elif far > middle and middle - near > unslowed:
            found = Continuity.POLE
        elif gap > 10 * v.blur and abs(far - near) < gap / 2:
            found, e.roughness = Continuity.JUMP, max(e.roughness, gap)
        e.kinked |= _is_kinked(middle - v.home.f, far - v.home.f, v.blur)
        if found > e.continuity:
            e.continuity = found
        highest = max(highest, min(abs(far - v.home.f), abs(middle - v.home.f) / _NEARER**2))
    return highest


@compiled
def roughness(problem: Problem, v: Verifier) -> float:
    """Noise that shows only over longer distances, as the jumps of an adaptive solver do."""
    for j in range(len(v.unit)):  # no farther than a variable that is tiny by nature stays smooth
        natural = sqrt(abs(v.home.f) / v.curvatures[j]) if v.curvatures[j] else math.inf
        v.unit[j] = min(v.unit[j], _FINE * max(abs(v.home.x[j]), natural, v.unit[j] * _FINE**2))
    jump = _jump_within(problem, v, 2.0)
    affordable = problem.nfev * (len(v.unit) + 1) >= _WORTH_A_SECOND_LOOK
    return _jump_within(problem, v, 40.0) if affordable and not jump else jump


@compiled
def only_kinks(problem: Problem, v: Verifier) -> bool:
    """Whether what was measured as noise is kinks, close together as those of a sum of |r| are."""
    if not v.evidence.noise > _SMOOTH * (abs(v.home.f) + v.fall):
        return False
    for side in (1.0, -1.0):
        far = value_along(problem, v.probe, v.home, side, v.way) - v.home.f
        middle = value_along(problem, v.probe, v.home, side * _NEARER, v.way) - v.home.f
        if not _is_kinked(middle, far, ROUNDINGS * v.evidence.noise):
            return False
    return not _jump_within(problem, v, SAMPLES * _FINE)


@compiled
def _is_kinked(middle: float, far: float, blur: float) -> bool:
    """Whether these heights above home are in proportion to their distances."""
    return middle > max(far * _NEARER / 4, blur)


@compiled
def _jump_within(problem: Problem, v: Verifier, radius: float) -> float:
    """Close in on the largest fourth difference. With each halving of the spacing, a smooth
    function's falls to a sixteenth and a kink's to a half, but that of a jump or of noise stays.
    """
    values, home = v.values, v.home
    assign(v.soft, radius, v.unit)
    aim(problem, v.way, home, v.soft)
    low, spacing = -1.0, 0.5
    values[2] = home.f
    for i in (0, 1, 3, 4):
        values[i] = value_along(problem, v.probe, home, low + i * spacing, v.way)
    size = first = _fourth_difference(values, 0)
    for _ in range(_HALVINGS):
        if not size > max(first / 8, _SMOOTH * (abs(home.f) + v.fall)):
            return 0.0
        spacing /= 2
        for i in range(4, 0, -1):
            values[2 * i] = values[i]
        for i in range(1, 8, 2):
            values[i] = value_along(problem, v.probe, home, low + i * spacing, v.way)
        at, size = 0, 0.0
        for i in range(5):
            found = _fourth_difference(values, i)
            if found > size:
                at, size = i, found
        low += at * spacing
        for i in range(5):
            values[i] = values[at + i]
    is_wall = size > abs(home.f) + _FINE * v.fall
    return size / 6 if size > first / 8 and not is_wall else 0.0


@compiled
def _fourth_difference(values: Vector, i: int) -> float:
    return float(
        abs(values[i] - 4 * (values[i + 1] + values[i + 3]) + 6 * values[i + 2] + values[i + 4])
    )
