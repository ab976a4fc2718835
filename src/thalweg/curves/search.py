"""Finds starting values by a search that knows no model by name.

Parameters that enter linearly are solved for. Each of the others is tried in turn at values drawn
from the scales of the data, and Levenberg-Marquardt goes on from the best. This is repeated from
random beginnings until the same lowest fit has turned up several times.
"""

import math

from thalweg.curves.linearise import Rows, linearise
from thalweg.curves.marquardt import Marquardt, column_norm, descend, gauss_newton, take
from thalweg.native.kernels import compiled
from thalweg.native.structs import Integers, Matrix, Vector, struct
from thalweg.native.vectors import assign

_STEPS = 150  # of Levenberg-Marquardt, for each beginning


@struct
class Search:
    pools: Matrix  # values to try, a row for each parameter
    tries: Integers  # for each parameter in one sweep; 0 if it is linear or given
    linear: Integers
    point: Vector
    best: Vector
    rival: Vector  # the best fit that is a different one
    repeats: int  # of the lowest fit, that end the search
    rounds: int
    abandoned: Integers  # one flag, which another thread raises after Ctrl-C
    best_rss: float = 0.0
    rival_rss: float = 0.0
    seed: int = 0


@compiled
def _draw(search: Search, j: int) -> float:
    search.seed = search.seed * 48271 % 2147483647
    return float(search.pools[j, search.seed % search.pools.shape[1]])


@compiled
def project(search: Search, lm: Marquardt, rows: Rows) -> float:
    """The rss at `search.point` with the best linear parameters, which are left in `lm.trial`."""
    point = search.point
    for j in range(len(point)):
        lm.held[j] = not search.linear[j]
        point[j] = min(max(0.0, lm.lower[j]), lm.upper[j]) if search.linear[j] else point[j]
    linearise(rows, point, lm.tried, lm.spread[:0])
    before = column_norm(lm.tried, len(point)) ** 2
    gauss_newton(lm, lm.tried)
    rss = before - take(lm, point, lm.tried)
    return max(rss, 1e-14 * before) if math.isfinite(rss) else math.inf


@compiled
def _sweep(search: Search, lm: Marquardt, rows: Rows, lowest: float, share: int) -> float:
    for j in range(len(search.point)):
        for _ in range(search.tries[j] // share):
            if search.abandoned[0]:
                return lowest
            kept, search.point[j] = search.point[j], _draw(search, j)
            rss = project(search, lm, rows)
            if rss < lowest:
                lowest = rss
            elif lowest < math.inf:
                search.point[j] = kept
    return lowest


@compiled
def _note(search: Search, lm: Marquardt) -> int:
    """Keep the fit in `lm` if it is the best or its rival. Return its order: -1, 0 or 1."""
    same = 1e-6 * min(lm.rss, search.best_rss) + (1e-10 * column_norm(lm.spread, 1)) ** 2
    if abs(lm.rss - search.best_rss) <= same:
        return 0
    if lm.rss < search.best_rss:
        assign(search.rival, 1.0, search.best)
        assign(search.best, 1.0, lm.θ)
        search.rival_rss, search.best_rss = search.best_rss, lm.rss
        return -1
    if lm.rss < search.rival_rss:
        assign(search.rival, 1.0, lm.θ)
        search.rival_rss = lm.rss
    return 1


@compiled
def find_start(search: Search, lm: Marquardt, rows: Rows, given: Vector) -> None:
    """Leave the best point in `search.best`. Parameters that are not tried begin as `given`."""
    maxiter, lm.maxiter = lm.maxiter, _STEPS
    search.best_rss = search.rival_rss = math.inf
    search.seed, found, searched = 20_260_101, 0, 0
    assign(search.best, 1.0, given)
    for round_ in range(search.rounds):
        kept = round_ % 2 == 1 and search.best_rss < math.inf  # every other round varies the best
        for j in range(len(given)):
            fresh = search.tries[j] and (not kept or (search.seed >> (j % 16 + 4)) & 1)
            search.point[j] = search.best[j] if kept else given[j]
            search.point[j] = _draw(search, j) if fresh else search.point[j]
            searched += search.tries[j]
        lowest = project(search, lm, rows)
        for _ in range(2):
            lowest = _sweep(search, lm, rows, lowest, 4 if round_ % 4 == 2 else 1)
        project(search, lm, rows)
        descend(lm, rows)
        order = _note(search, lm)
        found = 1 if order < 0 else found + (order == 0 and not kept)
        if found >= search.repeats or not searched or search.abandoned[0]:
            break
    for j in range(len(given)):  # a width or a frequency fits as well with either sign
        if search.tries[j] and search.best[j] < 0 and -search.best[j] <= lm.upper[j]:
            assign(search.point, 1.0, search.best)
            search.point[j] *= -1
            if (
                project(search, lm, rows)
                <= search.best_rss * (1 + 1e-6) + 1e-13 * column_norm(lm.spread, 1) ** 2
            ):
                assign(search.best, 1.0, lm.trial)
    lm.maxiter = maxiter
