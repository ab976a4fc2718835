"""One round of the search for a start.

A round draws one component after another where the residuals have features, as matching pursuit
does, solves for the linear parameters, and descends.
"""

import math

from thalweg.fit.curves.fitter import Fitter, is_exact, scan_steps
from thalweg.fit.curves.linearise import Evaluation, residuals
from thalweg.fit.curves.marquardt import COARSE, Ending, descend, project
from thalweg.fit.curves.residuals import (
    CENTRE,
    PATTERN,
    WIDTH,
    by_chance,
    find_features,
    pattern,
)
from thalweg.fit.curves.starts.draws import (
    Draws,
    draw,
    happens,
    is_aliased,
    uniform,
    value_at,
)
from thalweg.fit.curves.starts.overlaps import Peaks, split_and_merge
from thalweg.fit.curves.starts.roles import Role
from thalweg.fit.curves.twins import apply_move
from thalweg.native.kernels import compiled
from thalweg.native.primitives import vector_at
from thalweg.native.structs import Integers, Matrix, Vector, struct
from thalweg.native.vectors import assign, fill, largest

STEPS = 30  # of Levenberg-Marquardt, in a round
MANY = 2_000  # rows: more are thinned for a round
EVENLY, AT_EACH_FEATURE = 400, 10  # the rows that are kept
_DRAWS = 24  # for a component, in the first round
_SAME = 1e-3  # of the noise's variance: fits whose rss are closer are one
_PROMISING = 1.2  # times the best rss: a fit of thinned rows that is worse on all is dropped


@struct
class Search:
    fitter: Fitter
    draws: Draws
    peaks: Peaks
    few: Evaluation  # of `thinned`, if the rows are many
    thinned: Matrix
    evenly: Integers
    fixed: Vector  # NaN for the others
    point: Vector
    best: Vector
    rival: Vector  # the best fit that is another
    patience: int  # rounds in vain that end the search, while there is more than noise
    null: float = 0.0  # the rss of a constant
    best_rss: float = 0.0
    rival_rss: float = 0.0
    started_rss: float = 0.0  # the least that came of the given start
    periodic: float = 0.0  # the sum of squares that a wave in the residuals would explain
    rounds: int = 0
    idle: int = 0  # since the last that found a better fit
    noise_only: bool = False
    done: bool = False


@compiled
def count_waves(draws: Draws) -> int:
    count = 0
    for role in draws.roles:
        count += role == Role.FREQUENCY
    return count


@compiled
def take_round(search: Search) -> None:
    """Every other round begins afresh and the rest from the best fit, unless its peaks overlap."""
    job, draws, given = search.fitter, search.draws, False
    for j in draws.order:
        given |= not math.isnan(job.twins.given[j]) and math.isnan(search.fixed[j])
    from_start = given and (search.rounds < 2 or search.rounds % 8 == 0)
    tries = _DRAWS if search.rounds < 2 else int(1 + 2 * _DRAWS * uniform(draws, 0.0, 1.0) ** 2)
    assign(job.lm.trial, 1.0, search.best)
    if not from_start and search.rounds % 4 == 2 and search.rounds > 4 and count_waves(draws):
        _grow(search, tries)
    elif _regrouped(search):
        pass
    elif from_start or search.best_rss == math.inf or search.rounds % 2 == 0:
        _afresh(search, job.twins.given if from_start else search.fixed, tries)
    else:
        _read_residuals(search)
        if search.rounds % 8 == 5:
            _exchange(search)
        elif search.rounds % 8 == 3 or (draws.count == 1 and search.rounds % 8 == 1):
            _nudge(search)
        else:
            _redraw(search, int(uniform(draws, 0.0, draws.count)), search.fixed, tries, False)
    _descend(search, from_start)
    if from_start and search.idle < 0:
        search.started_rss = search.best_rss


@compiled
def _regrouped(search: Search) -> bool:
    """Split and merge in three rounds of four, once the first fits have been made."""
    job = search.fitter
    due = search.rounds > 2 and search.rounds % 8 > 1 and search.best_rss < math.inf
    return due and split_and_merge(search.peaks, search.draws, job.lm, job.rows)


@compiled
def _afresh(search: Search, kept: Vector, tries: int) -> None:
    job, draws, half = search.fitter, search.draws, len(search.draws.features) // 2
    for k in range(half):
        assign(draws.features[half + k], 1.0, draws.features[k])
    for component in range(draws.count):
        draw(draws, job.lm, job.rows, component, kept)
    for turn in range(draws.count * min(draws.count, 2)):
        _redraw(search, turn % draws.count, kept, tries, turn > 0)


@compiled
def _grow(search: Search, tries: int) -> None:
    """Fit a stretch of few cycles, and then ever longer ones, to follow a phase that drifts."""
    lm, rows = search.fitter.lm, search.fitter.rows
    first, last, least = rows.start, rows.stop, 6.0 * len(lm.θ)
    length = least * max((last - first) / least / 4, 1.0) ** uniform(search.draws, 0.0, 1.0)
    centre, fresh = uniform(search.draws, first, last), True
    while fresh or length < last - first:
        rows.start = max(min(int(centre - length / 2), last - int(length)), first)
        rows.stop, lm.projects = min(rows.start + int(length), last), True
        if fresh:
            _afresh(search, search.fixed, tries)
        descend(lm, _rows_for_draws(search), STEPS // 3, COARSE)
        assign(lm.trial, 1.0, lm.θ)
        length, fresh = 2 * length, False
    rows.start, rows.stop = first, last


@compiled
def _nudge(search: Search) -> None:
    """Move each parameter by some share of the way to a value that is drawn, or from it."""
    job, lm, draws = search.fitter, search.fitter.lm, search.draws
    share = 10 ** uniform(draws, -2.0, 0.0)
    for component in range(draws.count):
        draw(draws, lm, job.rows, component, search.fixed)
    for j in draws.order:
        move = share * uniform(draws, -1.0, 1.0) * (lm.trial[j] - search.best[j])
        lm.trial[j] = min(max(search.best[j] + move, lm.lower[j]), lm.upper[j])


@compiled
def _exchange(search: Search) -> None:
    """Try a move that would be a symmetry, but for a bound or a term that breaks it."""
    job, lm, moves = search.fitter, search.fitter.lm, search.fitter.twins.symmetries.moves
    assign(job.twins.chosen, 1.0, search.best)
    if len(moves):
        apply_move(job.twins, lm, job.rows, moves[-1 - search.rounds // 8 % len(moves)])
    for j in range(len(lm.trial)):
        lm.trial[j] = min(max(lm.trial[j], lm.lower[j]), lm.upper[j])


@compiled
def _read_residuals(search: Search) -> float:
    """Find the features of what the trial leaves, and return the greatest score."""
    job, features = search.fitter, search.draws.features
    left = job.residuals[: job.rows.stop - job.rows.start + 1]
    residuals(job.rows, job.lm.trial, math.nan, left)
    return find_features(left, features[len(features) // 2 :])


@compiled
def _redraw(search: Search, component: int, kept: Vector, tries: int, continues: bool) -> None:
    """Give one component of the trial the best of some draws. If it `continues`, it may stay."""
    job, lm, draws = search.fitter, search.fitter.lm, search.draws
    if continues and project(lm, _rows_for_draws(search)) < math.inf:
        _read_residuals(search)
    rows = _rows_for_draws(search)
    lowest = project(lm, rows) if continues else math.inf
    assign(search.point, 1.0, lm.trial)
    for _ in range(tries):
        for other in range(draws.count):  # any may be why the model is undefined
            if other == component or (lowest == math.inf and happens(draws, 0.3)):
                draw(draws, lm, job.rows, other, kept)
        rss = project(lm, rows)
        if rss < lowest:
            lowest = rss
            assign(search.point, 1.0, lm.trial)
        elif lowest < math.inf:
            assign(lm.trial, 1.0, search.point)


@compiled
def _rows_for_draws(search: Search) -> Evaluation:
    """All, or if they are many, some from everywhere and some from around each feature."""
    rows, thinned = search.fitter.rows, search.thinned
    count = rows.stop - rows.start
    if count <= MANY:
        return rows
    for k in range(len(thinned)):
        column = vector_at(rows.columns[k] + 8 * rows.start, count)
        for i in range(thinned.shape[1]):
            if i < EVENLY:
                row = search.evenly[i] * count >> 30
            else:
                feature = search.draws.features[(i - EVENLY) // AT_EACH_FEATURE]
                offset = 3 * (i % AT_EACH_FEATURE + i * 0.618034 % 1) / AT_EACH_FEATURE - 1.5
                row = int(feature[CENTRE] + offset * max(feature[WIDTH], 3.0)) % count
            thinned[k, i] = column[row]
    return search.few


@compiled
def _descend(search: Search, from_start: bool) -> None:
    """From the trial, and keep the end if it is the best fit or its rival."""
    job, lm = search.fitter, search.fitter.lm
    rows, count = _rows_for_draws(search), job.rows.stop - job.rows.start
    _measure_strides(search)
    scan_steps(job, job.rows, 1.0)
    lm.projects = True
    project(lm, rows)
    ending = descend(lm, rows, STEPS, COARSE)
    assign(lm.trial, 1.0, lm.θ)
    if not from_start and search.best_rss < math.inf and is_aliased(search.draws, lm):
        return
    if count > MANY or largest(job.strides) > 0:
        if not project(lm, job.rows) < _PROMISING * search.best_rss:
            return
        scan_steps(job, job.rows, 0.1)
        ending = descend(lm, job.rows, STEPS // 3, COARSE)
    same = _SAME * min(lm.rss, search.best_rss) / count
    if lm.rss < search.best_rss - same:
        assign(search.rival, 1.0, search.best)
        assign(search.best, 1.0, lm.θ)
        search.rival_rss, search.best_rss, search.idle = search.best_rss, lm.rss, -1
        search.noise_only = ending != Ending.OUT_OF_STEPS and _leaves_only_noise(search)
    elif search.best_rss + same < lm.rss < search.rival_rss and ending == Ending.FITTED:
        assign(search.rival, 1.0, lm.θ)
        search.rival_rss = lm.rss


@compiled
def _leaves_only_noise(search: Search) -> bool:
    job, lm = search.fitter, search.fitter.lm
    left = job.residuals[: job.rows.stop - job.rows.start]
    if is_exact(lm):
        search.best_rss = 0.0
        return True
    residuals(job.rows, lm.θ, math.nan, left)
    assign(lm.trial, 1.0, lm.θ)
    if pattern(left) > PATTERN - 1:
        return False
    return _read_residuals(search) < by_chance(len(left)) * lm.rss / len(left)


@compiled
def _measure_strides(search: Search) -> None:
    """A tenth of the way that each step's place goes from the first row to the last."""
    job, draws, first = search.fitter, search.draws, len(search.point)
    x = vector_at(job.rows.columns[0] + 8 * job.rows.start, job.rows.stop - job.rows.start)
    fill(job.strides, 0.0)
    for k, j in enumerate(draws.order):
        if job.lm.jumps[j] and math.isnan(search.fixed[j]):
            for end, sign in ((0, -1), (len(x) - 1, 1)):
                draws.inputs[first] = x[end]
                job.strides[j] += sign * value_at(draws, job.lm.trial, k, 1.0, True, 1.0) / 10
            job.strides[j] = abs(job.strides[j]) if job.strides[j] else abs(job.lm.trial[j]) / 10
