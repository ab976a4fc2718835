"""Logistic regression for more than two classes, preconditioned as the others are."""

from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.fitting import arrays
from thalweg.fitting.setup import losses, not_finite
from thalweg.native.structs import Integers, Matrix
from thalweg.solve.minimize import minimize


def multinomial(
    x: Any, labels: Integers, *, intercept: bool, l2: float, weights: Any, maxiter: int | None
) -> tuple[Matrix, int]:
    """A row of coefficients for each class, the intercept last; and the number of steps."""
    classes, rows = int(labels.max()) + 1, np.arange(len(labels))
    prepared = arrays.from_arrays(x, labels, weights, logistic=False)
    loss = losses(prepared, "linear", intercept, 2 * classes * l2)[
        0
    ]  # a row's curvature is about 1/2K
    centre, zero = loss.model.centre, np.zeros(loss.width + 1)
    if not np.isfinite(diagonal := loss.sums(zero, curved=True)[2, :-1] + loss.ridge).all():
        raise InputError(not_finite(prepared))
    if loss.is_wide:
        from scipy.sparse import diags_array

        whitener: Any = diags_array(
            np.where(diagonal > 0, diagonal, np.inf) ** -0.5 * np.append(zero[1:] + 1, intercept)
        )
    else:
        whitener = loss.metric(zero).whitener
    weights = np.ones(len(labels)) if weights is None else weights

    def objective(z: Matrix) -> tuple[float, Matrix]:
        β = whitener @ z
        scores = x @ β[:-1] + (β[-1] - centre @ β[:-1])
        scores -= scores.max(axis=1, keepdims=True)
        error = np.exp(scores)
        totals = error.sum(axis=1)
        error *= (weights / totals)[:, None]
        error[rows, labels] -= weights
        plain = error.sum(axis=0)
        g = np.vstack([x.T @ error - np.outer(centre, plain) + l2 * β[:-1], plain])
        common = z.mean(
            axis=1, keepdims=True
        )  # no probability depends on it, so it is held at zero
        value = weights @ (np.log(totals) - scores[rows, labels]) + l2 / 2 * (β[:-1] ** 2).sum()
        return value + (common**2).sum() / 2, whitener.T @ g + common / classes

    result = minimize(objective, np.zeros((whitener.shape[1], classes)), jac=True, maxiter=maxiter)
    return loss.raw(whitener @ result.x).T, result.nit
