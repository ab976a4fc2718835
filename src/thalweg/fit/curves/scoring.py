"""Curves under a family other than least squares.

Fisher's scoring goes to the nearest minimum. Its starts are pilots: fits by least squares, with its
search, to rows weighted as their neighbours suggest that the family would weight them.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from thalweg.fit.convergence import ROUNDING
from thalweg.fit.curves.data import Readings
from thalweg.fit.curves.fitter import Setup
from thalweg.fit.curves.marquardt import Ending
from thalweg.fit.curves.models.model import Model, Noise, Weighting
from thalweg.fit.curves.solver import Found, Lone
from thalweg.native.structs import Integers, Vector

_WINDOWS = 5, 13, 41  # neighbouring rows. Outliers in a run need the wider ones
_OUTLYING = 4.0  # median second differences, or about 6 standard deviations
_PULLS, _HARDER = 8, 4.0  # on the rows where a pilot's curve leaves the family's range
_SCALE_ROUNDS, _SETTLED = 200, 1e-9
_SHARPENINGS, _SHARPER = 9, 5.0  # which leave a millionth of the residuals' size
_FINEST = 1e4  # roundings of y, below which a corner would be sharp again
_SAME = 1e-6  # of the deviance


def under_family(setup: Setup, fits: Lone) -> Found:
    best, given = None, not np.isnan(setup.start).any()
    if given:
        best = _descended(setup, fits, Found.at(np.tile(setup.start, (len(fits.sizes), 1))))
    pilots = _pilots(setup, fits)
    while not best or _in_doubt(setup, best, fits) or (given and setup.model.has_jumps):
        if (given and setup.maxiter == 0) or not (found := next(pilots, None)):
            break
        if best:
            better = np.flatnonzero(
                _merit(setup, fits, found, _SAME) < _merit(setup, fits, best, 0)
            )
            best.adopt(better, found, better)
            best.searched |= dict.fromkeys(better.tolist() if setup.model.rowwise else (), given)
        best = best or found
    assert best
    return best


def _in_doubt(setup: Setup, found: Found, fits: Lone) -> bool:
    doubtful = found.outcomes.doubtful * setup.model.rowwise
    return bool((doubtful | (found.outcomes.endings != Ending.FITTED))[fits.sizes > 0].any())


def _merit(setup: Setup, fits: Lone, found: Found, margin: float) -> Any:
    """The loss, with Huber's own term for the scale."""
    loss, scale = found.outcomes.rss, found.outcomes.scale
    if setup.model.family.clip:
        weight = fits.total(_within_clip, setup.model, found.outcomes.θ, scale)[0]
        loss = loss / scale + weight * scale
    loss = fits.pooled(np.where(fits.sizes > 0, loss, 0))
    return np.where(np.isnan(loss), np.inf, loss + margin * np.abs(loss))


@np.errstate(all="ignore")
def _descended(setup: Setup, fits: Lone, start: Found) -> Found:
    model, found = setup.model, Found.at(start.outcomes.θ, strides=start.strides)
    if not (model.family.clip or model.family.kinked):
        return fits.onward(setup, found)
    θ, scale = found.outcomes.θ, found.outcomes.scale
    weight, _, squares, size = fits.pooled(fits.total(_within_clip, model, θ, np.inf * scale))
    least = ROUNDING * np.sqrt(size / weight) + 1e-300
    scale[:] = np.maximum(np.sqrt(squares / weight), least)
    rounds = _with_scale if model.family.clip else _ever_sharper
    found.outcomes.steps[:] = sum(rounds(setup, fits, found, least))
    return found


def _ever_sharper(setup: Setup, fits: Lone, found: Found, least: Vector) -> Iterator[Any]:
    """Follow the minimum as the loss's corners are rounded less and less. Yield the steps."""
    outcomes = found.outcomes
    for _ in range(_SHARPENINGS):
        outcomes.scale[:] = np.maximum(outcomes.scale / _SHARPER, _FINEST * least)
        yield fits.onward(setup, found).outcomes.steps.copy()


def _with_scale(setup: Setup, fits: Lone, found: Found, least: Vector) -> Iterator[Any]:
    """Fit the scale and the parameters in turn. Yield the steps."""
    model, θ, scale = setup.model, found.outcomes.θ, found.outcomes.scale
    for _ in range(_SCALE_ROUNDS):
        sums, old = fits.pooled(fits.total(_within_clip, model, θ, scale)[:3]), scale.copy()
        scale[:] = model.family.next_scale(old, sums, least)
        yield fits.onward(setup, found).outcomes.steps.copy()
        if not (moving := np.abs(scale - old) > _SETTLED * old + 10 * least).any():
            break
    found.outcomes.endings[moving] = Ending.OUT_OF_STEPS


def _within_clip(model: Model, columns: Sequence[Vector], θ: Any, scale: Any) -> Any:
    """Each row's weight; that and its squared residual, if within the clip; and its squared y."""
    y, weights = model.observed(columns), model.precisions(columns)
    precisions: Any = 1.0
    if model.noise.weighting is Weighting.SIGMA:
        precisions, weights = weights, np.ones_like(y)
    squares = (y - model.curve(columns, θ)) ** 2 * precisions
    within = weights * (squares <= ((model.family.clip or 1) * scale) ** 2)
    return weights, within, within * squares, weights * precisions * y * y


def _pilots(setup: Setup, fits: Lone) -> Iterator[Found]:
    """The family's fit from each."""
    model, rows = setup.model, fits.at_hand(setup.model)
    pilot = dataclasses.replace(
        setup, model=model.under(Noise(weighting=Weighting.SIGMA)), maxiter=None
    )
    plain, y = model.precisions(rows.columns) ** -0.5, model.observed(rows.columns)
    sizes = fits.of(rows).sizes
    for window in (*_WINDOWS[: 1 if model.family.of_mean else None], 0):
        near = y[_neighbours(sizes, window or _WINDOWS[0])]
        sigma = plain * (_spread(model, y, near, sizes) if window else 1)
        weighted = fits.of(Readings([*rows.columns[: len(model.columns)], sigma]))
        start = weighted.least_squares(pilot)
        found = _descended(setup, fits, start)
        for pull in range(_PULLS if model.family.of_mean else 0):
            if not (found.outcomes.endings == Ending.UNDEFINED)[fits.sizes > 0].any():
                break
            if not _pulled_inside(model, weighted, start, _inside(model, near), pull / _PULLS):
                break
            found = _descended(setup, fits, weighted.onward(pilot, start))
        yield found


def _neighbours(sizes: Integers, window: int) -> Any:
    """A row of places for each place in a window, which keeps inside its group."""
    stops, lengths = np.repeat(sizes.cumsum(), sizes), np.repeat(sizes, sizes)
    firsts = np.minimum(np.arange(len(stops)) - window // 2, stops - window)
    return np.minimum(np.maximum(firsts, stops - lengths) + np.arange(window)[:, None], stops - 1)


def _inside(model: Model, near: Any) -> Any:
    """Means of neighbours, kept off the ends of the family's range."""
    means = near.mean(axis=0)
    inner = means[model.family.variance(means) > 10 * ROUNDING * means]
    return means.clip(inner.min(), inner.max()) if len(inner) else np.full_like(means, 0.5)


def _spread(model: Model, y: Vector, near: Any, sizes: Integers) -> Any:
    """By a likelihood's variance; or wide enough to cover an outlier, as Hampel would find it."""
    if model.family.of_mean:
        return np.sqrt(model.family.variance(_inside(model, near)))
    bends, owners = (
        np.abs(np.diff(y[_neighbours(sizes, 3)], 2, axis=0)[0]),
        np.repeat(range(len(sizes)), sizes),
    )
    usual = bends[np.lexsort((bends, owners))][(sizes.cumsum() - (sizes + 1) // 2)[owners]]
    usual = np.maximum(usual, 1e-6 * (np.median(np.abs(y)) or 1.0))
    return np.maximum(np.abs(y - np.median(near, axis=0)) / (_OUTLYING * usual), 1.0) ** 2


def _pulled_inside(model: Model, pilot: Lone, found: Found, inner: Vector, margin: float) -> bool:
    """Aim the rows where the curve is out of range, or this near its end, firmly at `inner`."""
    columns, edges = pilot.source[0].columns, np.append(0, pilot.sizes.cumsum())
    if model.measured.root.args:
        return False
    target = model.columns.index(model.measured.variables[0])
    columns[target] = columns[target].copy()
    for index in np.flatnonzero(pilot.sizes):
        rows = slice(edges[index], edges[index + 1])
        curve = model.curve([column[rows] for column in columns], found.outcomes.θ[index])
        beyond = curve - margin / 2 * (inner[rows] - curve)
        outside = (beyond < 0) | (model.family.variance(beyond) < 0)
        columns[target][rows][outside] = inner[rows][outside]
        columns[-1][rows][outside] /= _HARDER
    return True
