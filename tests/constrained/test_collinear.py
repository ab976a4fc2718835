"""Least squares in nearly collinear variables, against the same fit in a well-conditioned basis."""

import numpy as np
import pytest
import scipy.optimize

import thalweg as tw


@pytest.mark.parametrize("seed", [3, 5])
@pytest.mark.parametrize("shift", [-40.0, 2.0], ids=["idle", "active"])
def test_a_cubic_in_calendar_years(seed, shift):
    random, years = np.random.default_rng(seed), np.arange(1990.0, 2025)
    raw, centred = np.vander(years, 4), np.vander((years - 2007) / 17, 4)
    y = 50 + centred @ random.normal(0, 5, 4) + random.normal(size=len(years))
    hat = centred @ np.linalg.pinv(centred)
    least = (hat @ y)[-1] + shift
    result = tw.minimize(
        lambda p: np.sum((raw @ p - y) ** 2),
        np.zeros(4),
        constraints={"type": "ineq", "fun": lambda p: raw[-1] @ p - least},
    )
    multiplier = 2 * max(shift, 0) / hat[-1, -1]
    assert result.success
    assert result.fun == pytest.approx(
        np.sum((hat @ y - y) ** 2) + multiplier * shift / 2, rel=1e-5
    )
    assert result.multipliers == pytest.approx([multiplier], rel=1e-2)


@pytest.mark.parametrize(("seed", "spread"), [(7, 1e-6), (15, 1e-6), (103, 1e-8)])
def test_collinear_columns_whose_weights_sum_to_one(seed, spread):
    random = np.random.default_rng(seed)
    a = 100 + random.normal(size=(30, 3)) @ random.normal(size=(3, 10))
    a += spread * random.normal(size=a.shape)
    y = a @ random.dirichlet(np.ones(10)) + random.normal(size=30)
    result = tw.minimize(
        lambda w: np.sum((a @ w - y) ** 2),
        np.zeros(10),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    eliminated = np.linalg.lstsq(a[:, 1:] - a[:, :1], y - a[:, 0])[1][0]
    assert result.success
    assert result.fun == pytest.approx(eliminated, rel=1e-3)


def test_a_rising_cubic_in_calendar_years_is_no_plateau():
    random, years = np.random.default_rng(3), np.arange(1960.0, 2021, 2)
    raw, centred = np.vander(years, 4), np.vander((years - 1990) / 30, 4)
    y = centred @ random.normal(0, 5, 4) + random.normal(size=len(years))

    def fit(minimize, a, **options):
        rising = scipy.optimize.LinearConstraint(np.diff(a, axis=0)[::3], 0)
        return minimize(lambda p: np.sum((a @ p - y) ** 2), [0] * 4, constraints=rising, **options)

    result, best = fit(tw.minimize, raw), fit(scipy.optimize.minimize, centred, tol=1e-10)
    assert result.success
    assert result.fun == pytest.approx(best.fun, rel=1e-5)
