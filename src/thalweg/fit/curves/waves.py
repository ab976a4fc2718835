"""Whether a fit of waves has missed a stronger one, as it does when bounds keep it from that.

Neighbouring residuals do not show a wave with a period of a few rows, but their periodogram does.
"""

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
    if not (clocks := {roles.clocks[k] for k in np.flatnonzero(free[roles.order])} - {None}):
        return
    left, null = fits.pooled(np.where(used, [outcomes.pearson, outcomes.null], 0))
    weak = (outcomes.endings == Ending.FITTED) & (left > (1 - LITTLE) * null)
    missed = np.zeros(len(weak))
    for index in np.flatnonzero(weak).tolist():
        columns = Lone(fits.own(index)).at_hand(model).columns
        r = model.observed(columns) - model.curve(columns, outcomes.θ[index])
        r = r * np.sqrt(model.precisions(columns))
        power = max(periodogram(roles.times(clock, columns), r, DENSER[0])[1] for clock in clocks)
        missed[index] = outcomes.pearson[index] * power / (r @ r or 1.0)
    outcomes.endings[weak & (fits.pooled(missed) > null - left)] = Ending.POOR
