"""Estimators with scikit-learn's meanings and defaults.

>>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).coef_
array([2.])
"""

import warnings
from typing import Any, Self

import numpy as np

from thalweg import checks
from thalweg.errors import ConvergenceWarning, InputError
from thalweg.extras import require
from thalweg.fit.linear.data.arrays import checked_csr
from thalweg.fit.linear.regress import regress
from thalweg.fit.linear.solvers.multinomial import multinomial
from thalweg.status import Status

require("sklearn", "sklearn", "thalweg.sklearn")

from scipy.sparse import issparse  # noqa: E402
from scipy.special import expit, log_softmax  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin  # noqa: E402
from sklearn.utils.class_weight import compute_class_weight  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402


def _validated(estimator: Any, X: Any, *y: Any, **options: Any) -> Any:
    if issparse(X) and X.ndim == 2:
        X = checked_csr(X)
    types = [np.float64, np.float32]
    return validate_data(estimator, X, *y, accept_sparse="csr", dtype=types, **options)


class _Linear(BaseEstimator):  # type: ignore[misc]
    coef_: Any
    intercept_: Any

    def _scores(self, X: Any) -> Any:
        check_is_fitted(self)
        return _validated(self, X, reset=False) @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _regress(X: Any, y: Any, **options: Any) -> Any:
    """As scikit-learn does, give the shortest coefficients without a word when columns are tied."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fit = regress(X, y, **options)
    if fit.status not in (Status.CONVERGED, Status.UNIDENTIFIABLE):
        warnings.warn(fit.message, ConvergenceWarning, stacklevel=3)
    return fit


def _weights(given: Any, rows: int) -> Any:
    if given is None:
        return None
    weights = checks.real_array("sample_weight", given)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight must have {rows} values, but its shape is {weights.shape}")
    return np.broadcast_to(weights, rows)


class LinearRegression(MultiOutputMixin, RegressorMixin, _Linear):  # type: ignore[misc]
    """Ordinary least squares, for one target or several."""

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        # `regress` finds what is not finite during its first pass, at no cost.
        X, y = _validated(self, X, y, y_numeric=True, multi_output=True, ensure_all_finite=False)
        options = {"intercept": self.fit_intercept, "weights": _weights(sample_weight, len(y))}
        fits = [_regress(X, column, **options) for column in y.reshape(len(y), -1).T]
        self.coef_ = np.array([f.coef for f in fits])
        self.intercept_ = np.array([f.intercept for f in fits])
        if y.ndim == 1:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def predict(self, X: Any) -> Any:
        return self._scores(X)


class LogisticRegression(ClassifierMixin, _Linear):  # type: ignore[misc]
    """Logistic regression, multinomial for more than two classes.

    The ridge penalty is `alpha`, or else `1/C`.
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        C: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        max_iter: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.C = C
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter

    def _penalty(self) -> float:
        if self.C is None:
            return checks.number("alpha", self.alpha, at_least=0)
        if self.alpha != 1:
            raise InputError("give alpha or C, which is its inverse, but not both")
        return 0.0 if np.inf == self.C else 1 / checks.number("C", self.C, above=0)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        l2 = self._penalty()
        X, y = _validated(self, X, y, ensure_all_finite=False)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(
                f"a classifier needs two classes or more, but y has one class: {self.classes_[0]!r}"
            )
        weights = _weights(sample_weight, len(y))
        if weights is not None and len(np.unique(labels[weights > 0])) == 1:
            raise InputError("sample_weight is zero for every class but one")
        if self.class_weight is not None:
            by_class = compute_class_weight(
                self.class_weight, classes=self.classes_, y=y, sample_weight=weights
            )
            weights = by_class[labels] * (1 if weights is None else weights)
        options = {
            "intercept": self.fit_intercept,
            "l2": l2,
            "weights": weights,
            "maxiter": self.max_iter,
        }
        if len(self.classes_) == 2:
            fit = _regress(X, labels, family="logistic", **options)
            table, steps = np.append(fit.coef, fit.intercept)[None], fit.nit
        else:
            table, steps = multinomial(X, labels, **options)
        self.coef_ = table[:, :-1]
        self.intercept_ = table[:, -1]
        self.n_iter_ = np.array([max(steps, 1)])
        return self

    def decision_function(self, X: Any) -> Any:
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def predict_proba(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return (
            expit(np.outer(scores, [-1, 1]))
            if scores.ndim == 1
            else np.exp(log_softmax(scores, axis=1))
        )

    def predict_log_proba(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return log_softmax(np.outer(scores, [0, 1]) if scores.ndim == 1 else scores, axis=1)
