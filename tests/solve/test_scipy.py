"""SciPy's protocol for custom methods."""

import pickle

import numpy as np
import pytest
from scipy.optimize import Bounds, minimize, rosen, rosen_der, rosen_hess

import thalweg as tw


@pytest.mark.parametrize(
    "given",
    [
        {"options": {"ftol": 1e-9, "maxfun": 10_000, "eps": 1e-8}},
        {"jac": rosen_der, "hess": rosen_hess},
        {"tol": 0},
        {"jac": "3-point"},
        {"bounds": [(-2, 2)]},
        {"bounds": Bounds(-2, 2)},
    ],
)
def test_what_its_own_methods_take(given):
    result = minimize(rosen, np.zeros(3), method=tw.scipy_method(), **given)
    assert (result.success, result.status) == (True, 0)
    np.testing.assert_allclose(result.x, 1, atol=1e-5)


def test_callbacks_and_pickles():
    seen = []
    method = pickle.loads(pickle.dumps(tw.scipy_method("bfgs")))
    result = minimize(
        lambda x: rosen(x),
        [-1.2, 1],
        method=method,
        callback=lambda intermediate_result: seen.append(intermediate_result["x"]),
    )
    copy = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(seen[-1], copy.x)
    np.testing.assert_allclose(result.hess_inv, [[0.5, 1], [1, 2.005]], rtol=1e-3)


def test_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    random = np.random.default_rng(0)
    rows = sm.add_constant(random.normal(size=(200, 2)))
    model = sm.Poisson(random.poisson(np.exp(rows @ [0.5, 0.3, -0.2])), rows)
    ours = model.fit(method="minimize", min_method=tw.scipy_method(), disp=0)
    assert ours.mle_retvals["converged"]
    np.testing.assert_allclose(ours.params, model.fit(disp=0).params, atol=1e-7)
