import numpy as np
import pytest
from sklearn import linear_model
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from thalweg.sklearn import LinearRegression, LogisticRegression

X, Y = load_wine(return_X_y=True)


@parametrize_with_checks([LinearRegression(), LogisticRegression()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("y", [Y, Y > 0], ids=["three", "two"])
@pytest.mark.parametrize(
    "options", [{}, {"alpha": 20, "class_weight": "balanced"}, {"fit_intercept": False}]
)
def test_the_same_model_as_scikit_learns(y, options):
    ours = LogisticRegression(**options).fit(X, y)
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-13, **options).fit(
        X, y
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


def test_c_is_the_inverse_of_alpha():
    ours = LogisticRegression(C=0.05).fit(X, Y)
    np.testing.assert_array_equal(ours.coef_, LogisticRegression(alpha=20).fit(X, Y).coef_)
    with pytest.raises(ValueError, match="not both"):
        LogisticRegression(C=0.05, alpha=20).fit(X, Y)


def test_in_a_search_over_a_pipeline():
    grid = {"logisticregression__C": [1e-5, 1]}
    search = GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), grid).fit(X, Y)
    assert search.best_params_ == {"logisticregression__C": 1}
    assert search.best_score_ > 0.95
