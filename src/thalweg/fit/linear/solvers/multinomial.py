"""Logistic regression for more than two classes, preconditioned as the others are."""

from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.fit.families import LINEAR
from thalweg.fit.linear.data import arrays
from thalweg.fit.linear.loss import Loss
from thalweg.native.structs import Integers, Matrix
from thalweg.solve.minimize import minimize


def multinomial(
    x: Any, labels: Integers, *, intercept: bool, l2: float, weights: Any, maxiter: int | None
) -> tuple[Matrix, int]:
    """A row of coefficients for each class, the intercept last; and the number of steps."""
    classes, rows = int(labels.max()) + 1, np.arange(len(labels))
    prepared = arrays.from_arrays(
        x, labels, {} if weights is None else {"weights": weights}, binary=False
    )
    loss = Loss.of(prepared, LINEAR, intercept, 2 * classes * l2)  # a curvature is about 1/2K
    loss, zero = loss.centred_on_mean(), np.zeros(loss.free)
    centre, width = loss.terms.centre, loss.width
    if not np.isfinite(loss.at(zero)[1]).all():
        raise InputError(arrays.not_finite(loss.source))
    if loss.can_factor:
        whitener: Any = loss.metric(zero).root
    else:
        from scipy.sparse import diags_array

        whitener = diags_array(np.sqrt(loss.scales(zero)))
    weights = np.ones(len(labels)) if weights is None else weights

    def objective(z: Matrix) -> tuple[float, Matrix]:
        slopes, constant = np.split(whitener @ z, [width])
        scores = x @ slopes + (constant.sum(axis=0) - centre @ slopes)
        scores -= scores.max(axis=1, keepdims=True)
        error = np.exp(scores)
        totals = error.sum(axis=1)
        error *= (weights / totals)[:, None]
        error[rows, labels] -= weights
        plain = error.sum(axis=0)
        g = np.vstack([x.T @ error - np.outer(centre, plain) + l2 * slopes, plain])[: loss.free]
        common = z.mean(axis=1, keepdims=True)  # no probability depends on it, so it is held at 0
        value = weights @ (np.log(totals) - scores[rows, labels]) + l2 / 2 * (slopes**2).sum()
        return value + (common**2).sum() / 2, whitener.T @ g + common / classes

    result = minimize(objective, np.zeros((whitener.shape[1], classes)), jac=True, maxiter=maxiter)
    return np.pad(loss.raw(whitener @ result.x), ((0, not intercept), (0, 0))).T, result.nit
