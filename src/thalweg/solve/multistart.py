"""One problem from many starts, for surfaces with several valleys."""

import dataclasses
import itertools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thalweg import checks
from thalweg.errors import ConvergenceWarning, InputError
from thalweg.native.structs import Matrix
from thalweg.problem.evaluator import Budget
from thalweg.problem.sizes import whole_box
from thalweg.problem.task import Task, read_task, with_constraints
from thalweg.problem.traced import with_trace
from thalweg.solve.methods import Limits, read_method
from thalweg.solve.minimize import confirmed
from thalweg.solve.rate_trial import with_rate
from thalweg.solve.starts.batches import run_starts
from thalweg.solve.starts.minima import Runs, collect

_MOST_NUMBERS = 200_000_000  # starts times variables
_TRIAL_STARTS = 5
_CANDIDATES = 20_000  # numbers, in each search for a point of the domain
_ONE_BY_ONE = 200  # points: so few are not worth compiling a program for arrays
_SCALES = (1, 0.1, 10, 0.01, 100, 1e-3, 1e3, 1e-6, 1e6)
_SHRINKINGS = 60  # each leaves 1/e of the way, on average


def multistart(
    objective: Any,
    starts: Any,
    method: Any = "auto",
    *,
    bounds: Any = None,
    constraints: Any = None,
    seed: int = 0,
    gtol: float | None = None,
    maxiter: int | None = None,
    jac: Any = None,
    args: Any = (),
    maximize: bool = False,
    **unknown: Any,
) -> Runs:
    """Minimise from every row of `starts`, or from that many points drawn inside `bounds`.

    The starts of a formula or of a traced function run in threads, and under a rule a formula's
    also in SIMD lanes. One seed gives one result on any number of threads. The other arguments
    are those of `minimize`.

    >>> runs = multistart("(x^2 - 1)^2 + x/4", 100, bounds={"x": (-2, 2)})
    >>> [round(float(minimum.x[0]), 2) for minimum in runs.minima]
    [-1.03, 0.97]
    """
    checks.no_others(unknown, multistart)
    limits, seed = Limits.read(gtol, maxiter), checks.count("seed", seed)
    formula, constraints = with_constraints(objective, constraints, None, bounds)
    drawn = not isinstance(starts, list | tuple) and np.ndim(starts) == 0
    if drawn:
        count = checks.count("starts", starts, at_least=1)
        if bounds is None or (formula is None and isinstance(bounds, Mapping)):
            raise InputError("to draw starts, give bounds: a (low, high) pair for each variable")
        x0 = np.zeros(len(formula.variables) if formula else len(getattr(bounds, "lb", bounds)))
    else:
        points = _table(starts, one_variable=formula is not None and len(formula.variables) == 1)
        x0 = points[0]
    task = read_task(
        formula or objective,
        x0,
        jac=jac,
        args=args,
        bounds=bounds,
        constraints=constraints,
        maximize=checks.flag("maximize", maximize),
    )
    if drawn:
        points = _draw(task, count, seed)
    runs = with_trace(
        task.starting_at(task.start.confined(points[0])),
        lambda task: solve_all(task, points, method, limits),
        lambda objective, runs: dataclasses.replace(runs, best=confirmed(objective, runs.best)),
    )
    if not runs.best.success and limits.gtol != 0:
        warnings.warn(f"No start converged. {runs.best.message}", ConvergenceWarning, stacklevel=2)
    return runs


def solve_all(task: Task, points: Matrix, given: Any, limits: Limits) -> Runs:
    points = np.array(task.start.confined(points), order="C")
    method = read_method(given, points.shape[1])
    if task.constraints:
        from thalweg.solve.constrained.starts import solve_each

        return collect(task, method, *solve_each(task, method, limits, points))
    if method.finds_rate:  # one rate for all: the median of a few starts' own
        sample = points[:: max(1, len(points) // _TRIAL_STARTS)][:_TRIAL_STARTS]
        tried = [with_rate(task.starting_at(x), method, limits.maxiter, Budget()) for x in sample]
        method = sorted(tried, key=lambda m: m.rate or 0)[(len(tried) - 1) // 2]
    task = task.starting_at(points[0])
    return collect(task, method, run_starts(task, method, limits, points))


def _draw(task: Task, count: int, seed: int) -> Matrix:
    """Starts inside the task's bounds."""
    lower, upper = whole_box(task.start.box, len(task.start.x))
    if not np.isfinite(width := upper - lower).all():
        name = task.start.layout.name(int(np.argmin(np.isfinite(width))))
        raise InputError(f"to draw starts, {name} needs a low and a high bound; or give the starts")
    return _into_domain(task, lower + width * _hypercube(count, len(lower), seed), seed)


def scatter(task: Task, count: int, *, keep_start: bool = False) -> Matrix:
    """Starts all over the bounds, and where there are none, up to 10 from the task's own start."""
    x0 = task.start.x
    lower, upper = whole_box(task.start.box, len(x0))
    shares = _hypercube(count, len(x0), seed=0)
    points: Matrix = x0 + np.sinh(6 * shares - 3)  # most of them close by
    points = np.where(
        points < lower, 2 * lower - points, np.where(points > upper, 2 * upper - points, points)
    )
    boxed = np.isfinite(lower) & np.isfinite(upper)
    points[:, boxed] = lower[boxed] + (upper[boxed] - lower[boxed]) * shares[:, boxed]
    points = _into_domain(task, points, seed=0)
    points[0] = x0 if keep_start else points[0]
    return points


def _into_domain(task: Task, points: Matrix, seed: int) -> Matrix:
    """Move each start at which a formula has no value to a place where it has one.

    This is the shrinkage of Neal's slice sampler (2003): a start goes a random part of the way to
    a point inside, again and again. It ends up evenly anywhere on the chord that lies inside.
    """
    if not (formula := task.objective.formula):
        return points

    def is_inside(rows: Matrix) -> NDArray[np.bool_]:
        if len(rows) > _ONE_BY_ONE:
            return np.asarray(np.isfinite(formula(*rows.T)))
        return np.isfinite([formula.with_gradient(row)[0] for row in rows.tolist()])

    if not len(rows := np.flatnonzero(~is_inside(points))):
        return points
    random = np.random.default_rng(seed)
    found = (pool[is_inside(pool)] for pool in _candidates(task, points, random))
    if (inner := next(filter(len, found), None)) is None:
        return points
    targets = random.choice(inner, len(points))
    for _ in range(_SHRINKINGS):
        points[rows] += random.random((len(rows), 1)) * (targets[rows] - points[rows])
        if not len(rows := rows[~is_inside(points[rows])]):
            break
    return points


def _candidates(task: Task, points: Matrix, random: np.random.Generator) -> Iterator[Matrix]:
    """Where to look for the domain: as the starts are spread, then at other scales about zero."""
    count = max(1, _CANDIDATES // points.shape[1])
    yield (mixed := random.permuted(random.choice(points, count), axis=0))
    for scale, pool in itertools.product(_SCALES, (np.abs(mixed), mixed)):
        yield task.start.confined(scale * pool)


def _hypercube(count: int, variables: int, seed: int) -> Matrix:
    """Points in the unit cube that cover each variable's range evenly."""
    if count * variables > _MOST_NUMBERS:
        raise InputError(f"starts times variables must be at most {_MOST_NUMBERS:,}")
    random = np.random.default_rng(seed)
    strata = random.permuted(np.tile(np.arange(count), (variables, 1)), axis=1).T
    return np.asarray((strata + random.random(strata.shape)) / count)


def _table(starts: Any, *, one_variable: bool) -> Matrix:
    points = checks.real_array("starts", starts)
    points = points[:, None] if one_variable and points.ndim == 1 else points
    if points.ndim != 2 or not points.size:
        raise InputError(
            f"starts must be a count, or have a row for each start; its shape is {points.shape}"
        )
    if not np.isfinite(points).all():
        raise InputError(
            f"starts must be finite, but row {np.argmin(np.isfinite(points).all(1))} is not"
        )
    return points
