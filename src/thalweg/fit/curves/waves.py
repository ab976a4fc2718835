"""Whether a fit of waves has missed a stronger one, as it does when bounds keep it from that.

Neighbouring residuals do not show a wave with a period of a few rows, but their periodogram does.
"""

import itertools

import numpy as np

from thalweg.fit.curves.fitter import LITTLE, Setup
from thalweg.fit.curves.marquardt import Ending
from thalweg.fit.curves.models.expression import Expression
from thalweg.fit.curves.residuals import DENSER, periodogram
from thalweg.fit.curves.solver import Found, Lone
from thalweg.fit.curves.starts.roles import roles_of


def mark_poor_waves(setup: Setup, fits: Lone, found: Found) -> None:
    """Those that explain little, and less than one more wave would.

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
    weak = (outcomes.endings == Ending.FITTED) & (left > (1 - LITTLE) * null)
    missed = np.zeros(len(weak))
    for index in np.flatnonzero(weak).tolist():
        columns = Lone(fits.own(index)).at_hand(model).columns
        row = model.scoring(columns, model.curve(columns, outcomes.θ[index]), outcomes.scale[index])
        slopes, weights = row.root * row.residual, np.broadcast_to(row.root**2, len(columns[0]))
        power = max(periodogram(roles.times(c, columns), slopes, DENSER[0])[1] for c in clocks)
        missed[index] = power * fits.sizes[index] / weights.sum()  # as in Rao's score test
    outcomes.endings[weak & (fits.pooled(missed) > null - left)] = Ending.POOR
