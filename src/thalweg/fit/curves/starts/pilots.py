"""Starts for a family other than least squares.

Each is a pilot: a fit by least squares, with its search, to rows that are weighted as their
neighbours suggest that the family would weight them.
"""

import dataclasses
from typing import Any

import numpy as np

from thalweg.fit.convergence import ROUNDING
from thalweg.fit.curves.data import Readings
from thalweg.fit.curves.fitter import Setup
from thalweg.fit.curves.marquardt import Ending
from thalweg.fit.curves.models.model import CurveModel, Noise, Weighting
from thalweg.fit.curves.scoring import descended, within_clip
from thalweg.fit.curves.solver import Found, Lone
from thalweg.native.structs import Integers, Vector

_WINDOWS = 5, 13, 41  # neighbouring rows. Outliers in a run need the wider ones
_MOST_NEIGHBOURS = 5_000_000  # of all rows, to bound the memory
_OUTLYING = 4.0  # median second differences, or about 6 standard deviations
_LEAST_BEND = 1e-6  # of the usual y, since rows with no noise may have no second difference
_PULLS, _HARDER = 8, 4.0  # on the rows where a pilot's curve leaves the family's range
_SAME = 1e-9  # of the deviance


def under_family(setup: Setup, fits: Lone) -> Found:
    best, given = None, not np.isnan(setup.start).any()
    if given:
        best = descended(setup, fits, Found.at(np.tile(setup.start, (len(fits.sizes), 1))))
    for window in (*_WINDOWS[: 1 if setup.model.family.of_mean else None], 0):
        if best and not _is_in_doubt(setup, fits, best, window):
            break
        pilot = _from_pilot(setup, fits, window)
        if best:
            better = np.flatnonzero(_is_better(setup, fits, pilot, best))
            best.adopt(better, pilot, better)
            best.searched |= dict.fromkeys(better.tolist() if setup.model.rowwise else (), given)
            best.on_edge = {*best.on_edge} - {*better} | {*pilot.on_edge} & {*better}
        best = best or pilot
    assert best
    return best


def _is_better(setup: Setup, fits: Lone, new: Found, old: Found) -> Any:
    """By the loss, with Huber's own term for the scale.

    A curve that runs through an outlier has a low loss but no definite parameters, and loses.
    """
    losses, failed = [], []
    for found in (new.outcomes, old.outcomes):
        loss = found.rss
        if setup.model.family.clip:
            weight = fits.total(within_clip, setup.model, found.θ, found.scale)[0]
            loss = loss / found.scale + weight * found.scale
        losses.append(np.nan_to_num(fits.pooled(np.where(fits.sizes > 0, loss, 0)), nan=np.inf))
        failed.append(fits.pooled((found.endings != Ending.FITTED) & (fits.sizes > 0)) > 0)
    with np.errstate(invalid="ignore"):
        lower = losses[0] + _SAME * np.abs(losses[0]) < losses[1]
    return np.where((failed[0] == failed[1]) | bool(setup.model.family.of_mean), lower, failed[1])


def _is_in_doubt(setup: Setup, fits: Lone, found: Found, window: int) -> bool:
    """With no window, a pilot follows outliers, so only a failure calls for that."""
    model, doubted = setup.model, found.outcomes.endings != Ending.FITTED
    if model.rowwise and (window or model.family.of_mean):
        doubted |= (found.outcomes.doubtful > 0) | (model.has_jumps and window == _WINDOWS[0])
    return setup.maxiter != 0 and bool(doubted[fits.sizes > 0].any())


def _from_pilot(setup: Setup, fits: Lone, window: int) -> Found:
    model, rows = setup.model, fits.at_hand(setup.model)
    window = min(window, max(_MOST_NEIGHBOURS // len(rows), _WINDOWS[0]))
    sizes, y = fits.of(rows).sizes, model.observed(rows.columns)
    near = y[_neighbours(sizes, window or _WINDOWS[0])]
    sigma = model.precisions(rows.columns) ** -0.5
    sigma = sigma * _spread(model, y, near, sizes) if window else sigma
    squares = model.under(Noise(weighting=Weighting.SIGMA))
    pilot = dataclasses.replace(setup, model=squares, maxiter=None)
    unweighted = rows.columns[:-1] if model.noise.weighting else rows.columns
    weighted = fits.of(Readings([*unweighted, sigma]))
    found = descended(setup, fits, start := weighted.least_squares(pilot))
    for pull in range(_PULLS if model.family.of_mean else 0):
        if not (found.outcomes.endings == Ending.UNDEFINED)[fits.sizes > 0].any():
            break
        if not _pulled_inside(model, weighted, start, _inside(model, near), pull / _PULLS):
            break
        found = descended(setup, fits, weighted.onward(pilot, start))
    return found


def _neighbours(sizes: Integers, window: int) -> Any:
    """A row of places for each place in a window, which keeps inside its group."""
    stops, lengths = np.repeat(sizes.cumsum(), sizes), np.repeat(sizes, sizes)
    firsts = np.minimum(np.arange(len(stops)) - window // 2, stops - window)
    return np.minimum(np.maximum(firsts, stops - lengths) + np.arange(window)[:, None], stops - 1)


def _inside(model: CurveModel, near: Any) -> Any:
    """Means of neighbours, kept off the ends of the family's range."""
    means = near.mean(axis=0)
    inner = means[model.family.variance(means) > 10 * ROUNDING * means]
    return means.clip(inner.min(), inner.max()) if len(inner) else np.full_like(means, 0.5)


def _spread(model: CurveModel, y: Vector, near: Any, sizes: Integers) -> Any:
    """By a likelihood's variance; or wide enough to cover an outlier, as Hampel would find it."""
    if model.family.of_mean:
        return np.sqrt(model.family.variance(_inside(model, near)))
    bends = np.abs(np.diff(y[_neighbours(sizes, 3)], 2, axis=0)[0])
    owners = np.repeat(range(len(sizes)), sizes)
    usual = bends[np.lexsort((bends, owners))][(sizes.cumsum() - (sizes + 1) // 2)[owners]]
    usual = np.maximum(usual, _LEAST_BEND * (np.median(np.abs(y)) or 1.0))
    return np.maximum(np.abs(y - np.median(near, axis=0)) / (_OUTLYING * usual), 1.0) ** 2


def _pulled_inside(
    model: CurveModel, pilot: Lone, found: Found, inner: Vector, margin: float
) -> bool:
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
