"""Whether a fit of waves has missed a stronger one, as it does when bounds keep it from that.

Neighbouring residuals do not show a wave with a period of a few rows, but their periodogram does.
"""

import itertools
from typing import Any

import numpy as np

from thalweg.fit.curves.fitter import LITTLE, Setup
from thalweg.fit.curves.marquardt import Ending
from thalweg.fit.curves.models.expression import Expression
from thalweg.fit.curves.residuals import DENSER, periodogram
from thalweg.fit.curves.solver import Found, Lone
from thalweg.fit.curves.starts.roles import roles_of
from thalweg.fit.inverse import lengths
from thalweg.native.structs import Matrix, Vector

_BEYOND_DOUBT, _SIGNIFICANT = 1e-3, 1e-2  # chances that noise makes so strong a wave


def mark_poor_waves(setup: Setup, fits: Lone, found: Found) -> None:
    """Those that explain less than one more wave would, and either little or what chance can.

    A frequency that is fixed asks whether there is a wave just there, and none is an answer.
    """
    model, outcomes = setup.model, found.outcomes
    if not (np.count_nonzero(outcomes.doubtful) and isinstance(model, Expression)):
        return
    roles, free, used = roles_of(model), setup.lower < setup.upper, fits.sizes > 0
    clocks = {c for c in itertools.compress(roles.clocks, free[roles.order]) if c is not None}
    if not clocks:
        return
    left, null = fits.pooled(np.where(used, [outcomes.pearson, outcomes.null], 0))
    spare = fits.pooled(fits.sizes - np.count_nonzero(free) * used)
    doubted = np.maximum(LITTLE, _share_by_chance(spare, _BEYOND_DOUBT))
    weak = (outcomes.endings == Ending.FITTED) & (left > (1 - doubted) * null)
    missed = np.zeros(len(weak))
    for index in np.flatnonzero(weak).tolist():
        columns = Lone(fits.own(index)).at_hand(model).columns
        f, slopes = model.with_slopes(columns, outcomes.θ[index])
        row = model.scoring(columns, f, outcomes.scale[index])
        root = np.broadcast_to(row.root, len(f))
        missed[index] = (
            fits.sizes[index]
            / len(f)
            * max(
                _strongest(roles.times(c, columns), root, row.residual, slopes[free])
                for c in clocks
            )
        )
    missed = fits.pooled(missed)
    plainly = (left > (1 - LITTLE) * null) | (missed > _share_by_chance(spare, _SIGNIFICANT) * left)
    outcomes.endings[weak & plainly & (missed > null - left)] = Ending.POOR


@np.errstate(all="ignore")
def _strongest(t: Vector, root: Vector, residual: Vector, slopes: Matrix) -> float:
    """What one more wave would explain, by Rao's score test at the periodogram's peaks.

    The fit's own parameters may move too, since on few rows they have taken a part of that wave.
    """
    own, gains = (root * slopes).T, [0.0]
    for ω in periodogram(t, root * residual, DENSER[0])[0]:
        design = np.column_stack([own, root * np.cos(ω * t), root * np.sin(ω * t)])
        design = np.nan_to_num(design / lengths(design.T))
        gains.append(residual @ design @ np.linalg.lstsq(design, residual)[0])
    return float(np.nanmax(gains))


def _share_by_chance(spare: Any, chance: float) -> Any:
    """Of noise with `spare` degrees of freedom, that its strongest wave has: Fisher's g (1929)."""
    frequencies = np.maximum(spare / 2, 2)
    return 1 - (chance / frequencies) ** (1 / (frequencies - 1))
