"""Probes beside a regular point of a piecewise formula, where another piece may begin."""

from thalweg.native.kernels import compiled
from thalweg.native.primitives import squared
from thalweg.problem.points import (
    CLEARLY,
    Problem,
    evaluate,
    evaluate_along,
    uncertainty,
    value_along,
)
from thalweg.verdict.evidence import Continuity
from thalweg.verdict.noise import aim
from thalweg.verdict.verifier import Verifier

_BESIDE = 1e-2  # of a probe's distance: nearer than a minimum can be placed for certain


@compiled
def meets_another_piece(problem: Problem, v: Verifier) -> bool:
    """Derivatives describe one piece of a formula. A lower one may begin at the point; or a higher
    one, which may hold the very bottom that the slope still leads to.
    """
    jumps = False
    aim(problem, v.way, v.home, v.unit)
    for turn in range(4):  # into each quadrant
        for j in range(turn % 2, len(v.way), 2):
            v.way[j] = -v.way[j]
        drop = v.home.f - value_along(problem, v.found, v.home, 1.0, v.way)
        if drop > CLEARLY * uncertainty(problem, v.home.f) and evaluate(problem, v.found):
            v.evidence.lower = True
            return True
        jumps = jumps or _jumps_up(problem, v, -drop)
    if jumps and not _attains_bottom(problem, v):
        v.evidence.continuity = Continuity.JUMP
    return v.evidence.continuity == Continuity.JUMP


@compiled
def _jumps_up(problem: Problem, v: Verifier, height: float) -> bool:
    """Whether f's height at `v.way` is more than curvature explains, and as great far nearer."""
    explained = CLEARLY * uncertainty(problem, v.home.f)
    for j in range(len(v.way)):
        explained += len(v.way) * v.curvatures[j] * squared(v.way[j])
    if not height > explained:
        return False
    return value_along(problem, v.probe, v.home, _BESIDE, v.way) - v.home.f > height / 2


@compiled
def _attains_bottom(problem: Problem, v: Verifier) -> bool:
    """Whether a Newton step for each variable ends on this piece, with no slope left at all."""
    for j in range(len(v.way)):
        v.way[j] = -v.home.projected[j] / v.curvatures[j] if v.curvatures[j] else 0.0
    evaluate_along(problem, v.probe, v.home, 1.0, v.way)
    return v.probe.f <= v.home.f and v.probe.norm == 0
