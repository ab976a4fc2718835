"""A curve by a method of `minimize`: one that was asked for, or "auto" at a kink."""

import dataclasses

import numpy as np

from thalweg.fit.curves.fitter import (
    Setup,
)
from thalweg.fit.curves.marquardt import Ending
from thalweg.fit.curves.passes import Loss
from thalweg.fit.curves.solver import Found, Lone
from thalweg.fit.inverse import lengths
from thalweg.fit.methods import MeanLoss, standardises
from thalweg.solve.methods import Limits, Method, read_method
from thalweg.solve.result import Result

_STEPS_AT_A_KINK = 1_000


def at_kinks(setup: Setup, fits: Lone, found: Found) -> None:
    """Newton's decrement says nothing there, so `minimize` and its verdict take over."""
    for index in np.flatnonzero(found.outcomes.endings == Ending.STUCK).tolist():
        start, scale = found.outcomes.θ[index].copy(), found.outcomes.scale[index]
        loss = Loss(fits.own(index), setup.model, scale)
        method, limits = read_method("auto", len(start)), Limits.read(None, _STEPS_AT_A_KINK)
        second, run = by_method(dataclasses.replace(setup, start=start), loss, method, limits)
        if run.success:
            found.adopt(index, second, 0)


def by_method(setup: Setup, loss: Loss, method: Method, limits: Limits) -> tuple[Found, Result]:
    """From a whole start by a method of `minimize`, whose result comes too."""
    θ = setup.start
    effect = np.ones_like(θ)
    if standardises(method):  # by powers of two, so that bounds stay exact
        norms = lengths(loss.sums(θ).triangle[:, :-1].T)
        sound = np.isfinite(norms) & (norms > 0)
        effect[sound] = 2.0 ** np.round(np.log2(norms[sound]))
    objective, bounded = MeanLoss(loss, effect), np.isfinite([setup.lower, setup.upper]).any()
    task = objective.task(
        θ, tuple(setup.model.parameters), (setup.lower, setup.upper) if bounded else None
    )
    run = objective.minimise(task, method, limits)
    found = Lone(loss.source).as_it_stands(setup, Found.at(run.flat[None], loss.scale))
    found.outcomes.steps[0] = run.nit
    return found, run
