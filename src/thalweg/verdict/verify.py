"""Gathers the evidence about a point, cheapest first, and stops once the table can decide."""

import math

from thalweg.descent.directions import inverse_diagonal
from thalweg.descent.steps import Descent
from thalweg.native.kernels import compiled
from thalweg.native.primitives import sqrt, squared
from thalweg.native.structs import Vector
from thalweg.native.vectors import add, largest
from thalweg.problem.differences import CLEAREST
from thalweg.problem.hessian import Hessian, factorise, has_tape, newton_step
from thalweg.problem.points import (
    CLEARLY,
    NO_PIN,
    UNDERFLOW,
    Derivatives,
    Point,
    Problem,
    by_differences,
    copy,
    distance,
    evaluate,
    is_held,
    is_single,
    project,
    span,
    uncertainty,
    value_along,
)
from thalweg.verdict.curvature import ACCURACY, curvature_along, is_regular
from thalweg.verdict.endings import Ending
from thalweg.verdict.evidence import Continuity, Floor, clear, decide
from thalweg.verdict.flat_directions import (
    extend_run,
    is_one_sided,
    retrace_approach,
    walk,
    walk_idle_variables,
)
from thalweg.verdict.lanczos import is_regular_at_large
from thalweg.verdict.noise import (
    aim,
    contradicts,
    noise_around,
    only_kinks,
    probe_continuity,
    roughness,
)
from thalweg.verdict.pieces import meets_another_piece
from thalweg.verdict.profiles import (
    HORIZON,
    NEARBY,
    WIDE,
    in_spans,
    keep_if_lowest,
    note_floor,
    relax,
)
from thalweg.verdict.simplex import search_simplex
from thalweg.verdict.verifier import LOST, Verifier

_PROBE, _ROUGH_PROBE = 1e-5, 1e-3  # of a variable's size; the second for differences or float32
_DIFFERENCE = 1e-6  # of a variable's size: the step for differences of a gradient
_SHORTEST = 1e-10  # of a variable: the least such step, which its rounding leaves six digits of
_LONGER = 1e3  # times that step in float32: the cube root of its greater rounding
_CLEARLY_NEGATIVE = -1e-4  # of a unit diagonal
_CONVERGED = 1e-10  # of the fall at a random turn: the last step's, if that is to count as a test
_FLATTENED = 1e-2  # of the gradient at that turn: a descent that keeps more has only stalled
_MOVED = 1e-3  # of a variable's size: farther than this, the Hessian must be taken again
_FLAT = 1e-6  # of the whole fall: f bends less than this over a span of a flat direction
_FARTHER = 30.0  # from one probe's distance to the next, while f shows no change
_SECANT = 0.1  # of a probe's distance: where values put a given gradient to the test


@compiled
def verify(
    problem: Problem, v: Verifier, hessian: Hessian, descent: Descent, point: Point
) -> Ending:
    """Judge the point that a descent came to. `v.home` is left at the minimum, or lower down."""
    e, noise = v.evidence, problem.noise
    _prepare(problem, v, hessian, descent, point)
    aim(problem, v.way, v.home, v.unit)
    if problem.derivatives == Derivatives.GIVEN and contradicts(problem, v, _SECANT):
        e.contradicted = not _noise_explains_it(problem, v)
    if not (e.contradicted or _falls_inwards(problem, v)):
        v.perturbed &= not _came_far(problem, v)
        # Lanczos' method may take as many calls as the descent did.
        v.dense |= not v.perturbed and 0 < len(hessian.matrix) <= problem.nfev
        if v.dense:
            e.regular = is_regular(problem, v, hessian)
        else:
            e.regular = is_regular_at_large(problem, v, hessian)
        if e.regular and has_tape(problem) and not problem.smooth:
            e.regular = not meets_another_piece(problem, v)
        if not (e.regular or e.lower or e.continuity == Continuity.JUMP):
            _probe(problem, v, hessian)
        elif e.regular and by_differences(problem):
            e.roughness = roughness(problem, v)
        travelled = largest(problem.reach) > HORIZON * (1 + largest(problem.origin))
        if travelled and max(v.blur, uncertainty(problem, point.f)) > LOST * v.fall:
            e.regular, e.bottomless = False, True
    problem.noise, problem.pinned = noise, NO_PIN
    if e.lower:
        copy(v.home, v.found)
    project(problem, v.home)
    return decide(e)


@compiled
def is_dense(problem: Problem, hessian: Hessian) -> bool:
    """Whether the whole Hessian is cheap, or at least cheap beside the calls made so far."""
    count = len(hessian.matrix)
    cheap = has_tape(problem) or by_differences(problem)
    return count > 0 and (cheap or count <= max(problem.always_dense, problem.nfev // 4))


@compiled
def _prepare(
    problem: Problem, v: Verifier, hessian: Hessian, descent: Descent, point: Point
) -> None:
    count, curvature = len(point.x), descent.curvature
    rough = by_differences(problem) or is_single(problem)
    longer = _LONGER if is_single(problem) else 1.0
    clear(v.evidence)
    v.ever_rose, v.endless, v.blur = False, False, 0.0
    copy(v.home, point)
    v.fall = descent.whole_fall
    v.dense = is_dense(problem, hessian)
    v.perturbed = descent.gain <= _CONVERGED * descent.perturbed_at and descent.perturbed_at > 0
    v.stalled = point.norm > _FLATTENED * descent.perturbed_norm
    level = max(abs(point.f), 1e-4 * descent.whole_fall)
    for j in range(count):
        v.metric[j] = inverse_diagonal(curvature, j)
        v.unit[j] = problem.size[j] * (_ROUGH_PROBE if rough else _PROBE)
        v.approach[j] = 0.0 if is_held(problem, point, j) else descent.approach[j]
        v.extent[j] = 0.0
        # A variable that is tiny by nature, and not on its way to zero, shows in the curvature.
        square, own = level * v.metric[j], abs(point.x[j])
        natural = max(own, sqrt(square)) if square else math.inf
        step = longer * _DIFFERENCE * min(problem.size[j], natural)
        hessian.steps[j] = max(step, _SHORTEST * own, CLEARLY * problem.rounding * own)


@compiled
def _noise_explains_it(problem: Problem, v: Verifier) -> bool:
    problem.noise = max(problem.noise, noise_around(problem, v, v.home))
    return not contradicts(problem, v, _SECANT)


@compiled
def _falls_inwards(problem: Problem, v: Verifier) -> bool:
    """Leave all the bounds at once: in a corner, -sqrt(x·y) falls though neither slope shows it."""
    if problem.bounded and not _leaves_bounds(problem, v, math.inf):
        _leaves_bounds(problem, v, 0.0)  # since a steep wall would hide what -x·y² does
    return v.evidence.lower


@compiled
def _leaves_bounds(problem: Problem, v: Verifier, steepest: float) -> bool:
    """Those at which the slope is no steeper than this, and as far as it takes f to change."""
    x, count = v.home.x, 0
    for j in range(len(x)):
        inwards = int(x[j] == problem.lower[j]) - int(x[j] == problem.upper[j])
        v.way[j] = inwards * v.unit[j] if abs(v.home.g[j]) <= steepest else 0.0
        count += v.way[j] != 0
    t, clearly = 1.0, CLEARLY * uncertainty(problem, v.home.f)
    while count > 1:
        drop = v.home.f - value_along(problem, v.found, v.home, t, v.way)
        if drop > clearly:
            v.evidence.lower = evaluate(problem, v.found)
        t *= _FARTHER
        if not abs(drop) <= clearly or t * in_spans(problem, v, v.way)[0] > WIDE:
            break
    return v.evidence.lower


@compiled
def _came_far(problem: Problem, v: Verifier) -> bool:
    """Whether the last steps, which gained next to nothing, still went a long way."""
    return in_spans(problem, v, v.approach)[0] > NEARBY


@compiled
def _probe(problem: Problem, v: Verifier, hessian: Hessian) -> None:
    e = v.evidence
    _measure_blur(problem, v, hessian)
    if e.noisier:
        return
    if not _came_far(problem, v) and _falls_along_negative_curvature(problem, v, hessian):
        return
    moved = _settle(problem, v, hessian)
    aim(problem, v.way, v.home, v.unit)
    height = probe_continuity(problem, v)
    for j in range(len(v.unit)):  # at a kink or a cusp, the Hessian's are far too large
        v.curvatures[j] = min(v.curvatures[j], 10 * height / squared(v.unit[j]))
        v.way[j] *= ACCURACY * problem.size[j] / v.unit[j]
    misplaced = abs(value_along(problem, v.probe, v.home, 1.0, v.way) - v.home.f)
    v.blur += min(misplaced, height / 1e3) / 10  # what home's own error may cost
    if not (e.bottomless or v.crawling):
        extend_run(problem, v, hessian)
    if e.continuity == Continuity.CONTINUOUS and not (e.bottomless or e.floor == Floor.TAIL):
        _walk_floors(problem, v, hessian, moved)
    if moved:
        keep_if_lowest(v, v.home)


@compiled
def _walk_floors(problem: Problem, v: Verifier, hessian: Hessian, moved: bool) -> None:
    e = v.evidence
    if v.dense and not v.crawling:
        _keep_flat_part(problem, v, hessian, v.approach)
    if _came_far(problem, v) or (v.dense and is_one_sided(problem, v, v.approach)):
        retrace_approach(problem, v, hessian)
    if not (e.lower or e.floor == Floor.TAIL) and (v.crawling or not moved):
        far = v.crawling or (has_tape(problem) and v.dense and not v.endless)
        k = in_spans(problem, v, v.soft)[1]
        note_floor(v, walk(problem, v, hessian, v.soft, k, True, HORIZON if far else NEARBY))
    if not (moved or e.lower or e.floor == Floor.TAIL):
        walk_idle_variables(problem, v, hessian)
    if e.kinked and by_differences(problem) and len(v.simplex) and not (moved or e.lower):
        search_simplex(problem, v)


@compiled
def _measure_blur(problem: Problem, v: Verifier, hessian: Hessian) -> None:
    """The least difference of f that means anything."""
    e, home, assumed = v.evidence, v.home, uncertainty(problem, v.home.f)
    e.noise = noise_around(problem, v, home)
    e.noisier = by_differences(problem) and e.noise > assumed
    e.noisier &= e.noise > ACCURACY**2 * v.fall
    if e.noisier and only_kinks(problem, v):
        e.noisier = False  # but a valley too narrow to resolve looks the same, so the doubt stays
    else:
        problem.noise = max(problem.noise, e.noise)
    v.blur = uncertainty(problem, home.f) + UNDERFLOW
    if by_differences(problem) and v.dense:
        least = math.inf
        for j in range(len(home.x)):  # the noise that their steps were chosen for
            bend = v.curvatures[j] * squared(hessian.steps[j])
            least = min(least, bend) if bend else least
        v.blur += least / CLEAREST if least < math.inf else 0.0


@compiled
def _falls_along_negative_curvature(problem: Problem, v: Verifier, hessian: Hessian) -> bool:
    if v.dense and not curvature_along(v, hessian) < _CLEARLY_NEGATIVE:
        return False
    length, k = in_spans(problem, v, v.soft)
    t = v.unit[k] / abs(v.soft[k])
    while t * length <= NEARBY:
        ahead = value_along(problem, v.probe, v.home, t, v.soft) - v.home.f
        behind = value_along(problem, v.found, v.home, -t, v.soft) - v.home.f
        if min(ahead, behind) < -CLEARLY * v.blur:
            if ahead < behind:
                copy(v.found, v.probe)
            v.evidence.lower = evaluate(problem, v.found)
            return v.evidence.lower
        if not max(ahead, behind) < CLEARLY * v.blur:
            break
        t *= _FARTHER
    return False


@compiled
def _settle(problem: Problem, v: Verifier, hessian: Hessian) -> bool:
    """Finish the descent, so that probes compare like with like. Return whether it was far off."""
    home, probe = v.home, v.probe
    copy(probe, home)
    relax(problem, v, hessian, probe)
    moved = distance(home, probe, problem.size) > _MOVED and probe.f < home.f - v.blur
    add(v.approach, 1.0, probe.x)
    add(v.approach, -1.0, home.x)
    copy(home, probe)
    return moved


@compiled
def _keep_flat_part(problem: Problem, v: Verifier, hessian: Hessian, way: Vector) -> None:
    """Filter a direction through (H + D)⁻¹·D, which lets pass what has less curvature than D."""
    rough = by_differences(problem)
    error = 0.0 if has_tape(problem) else 100 / CLEAREST if rough else _DIFFERENCE
    for j in range(len(way)):
        hessian.damping[j] = _FLAT * v.fall / squared(span(problem, v.home.x, j))
        hessian.damping[j] += error * v.curvatures[j]
    factorise(hessian, v.unit)
    for _ in range(3):
        for j in range(len(way)):
            way[j] *= -(hessian.damping[j] + hessian.shift * squared(hessian.scale[j]))
        newton_step(hessian, way, way)
