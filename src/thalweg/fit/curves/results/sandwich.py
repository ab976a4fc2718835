"""Robust and clustered errors of curves: of one, or of groups that share parameters.

All is in the coordinates of a classic covariance's root, in which the expected Hessian is I.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from thalweg.fit.blocks import Source
from thalweg.fit.curves.data import Readings
from thalweg.fit.curves.models.model import CurveModel
from thalweg.fit.inverse import Inverse
from thalweg.fit.sandwich import Sandwich, factorised, inverse_of, meat_of
from thalweg.native.structs import Matrix, Vector

_STEP = 1e-3  # standard errors, for differences of the model's exact slopes
_USUAL = 1e4  # for the test of no curvature, since I less the weights leaves their rounding


class Part(NamedTuple):
    """A fit, or a group of one."""

    source: Source
    θ: Vector
    scale: float
    root: Matrix
    noise: float  # the standard deviation of its weighted residuals


def robust_roots(model: CurveModel, parts: Sequence[Part], shared: Any, rank: int) -> list[Inverse]:
    """A row moves its own group's parameters, and through the shared ones, all the others."""
    own, unit = np.ix_(~shared, ~shared), np.eye(len(shared))
    excesses, meats, counts = zip(*(_moments(model, part) for part in parts), strict=True)
    inverses, follows = [0 * unit for _ in parts], []
    for inverse, excess in zip(inverses, excesses, strict=True):
        inverse[own] = _inverse((unit + excess)[own])
        follows.append((unit - inverse @ excess)[:, shared])
    excess = sum(excess[shared] @ follow for excess, follow in zip(excesses, follows, strict=True))
    common = _inverse(np.eye(shared.sum()) + excess)
    breads = [inverse + f @ common @ f.T for inverse, f in zip(inverses, follows, strict=True)]
    spreads = [bread @ meat @ bread for bread, meat in zip(breads, meats, strict=True)]
    total, rows = sum(spreads)[np.ix_(shared, shared)], sum(part.source.rows for part in parts)  # type: ignore[index]
    roots = []
    for part, spread, follow, count in zip(parts, spreads, follows, counts, strict=True):
        whole = spread + follow @ (total - spread[np.ix_(shared, shared)]) @ follow.T
        root = Sandwich(np.nan_to_num(part.root), whole, count).root(rows, rank)
        roots.append(Inverse(root + 0 * part.root[:, :1] + 0 * unit, clusters=count))
    return roots


def _inverse(hessian: Matrix) -> Matrix:
    return inverse_of(hessian, np.ones(len(hessian)), _USUAL)


def _moments(model: CurveModel, part: Part) -> tuple[Matrix, Matrix, int]:
    """The Hessian less I, the scores' squares, and the number of clusters."""
    given = model, part.θ, part.scale, np.nan_to_num(part.root), _STEP * part.noise
    excesses, meats = zip(*part.source.map(_of_block, *given), strict=True)
    meat, count = meat_of(meats) if isinstance(meats[0], tuple) else (sum(meats), 0)
    return sum(excesses), meat, count  # type: ignore[return-value]


@np.errstate(all="ignore")
def _of_block(
    block: Readings, model: CurveModel, θ: Vector, scale: float, root: Matrix, step: float
) -> tuple[Matrix, Any]:
    """A likelihood's Hessian is the observed one, as statsmodels has it for any link."""
    names, places = (θ[:0], None) if block.clusters is None else factorised(block.clusters)
    (excess, meat), sums = np.zeros((2, len(θ), len(θ))), np.zeros((len(θ), len(names)))
    for rows in model.stretches(len(block)):
        columns = block.take(rows).columns
        f, slopes = model.with_slopes(columns, θ)
        _, weight, residual, curvature = model.scoring(columns, f, scale)
        scores = (along := root.T @ slopes) * (pull := weight * residual)
        excess += along * (curvature - weight**2) @ along.T
        for k in range(len(θ)) if model.family.of_mean and model.rowwise and step else ():
            ahead, behind = (
                model.with_slopes(columns, θ + s * root[:, k])[1] for s in (step, -step)
            )
            excess[k] -= root.T @ ((ahead - behind) @ pull) / (2 * step)
        if places is None:
            meat += scores @ scores.T
        else:
            sums += [np.bincount(places[rows], score, len(names)) for score in scores]
    return (excess + excess.T) / 2, meat if places is None else (names, sums.T)
