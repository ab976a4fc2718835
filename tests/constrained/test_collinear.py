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


def cubics(seed, count):
    """Raw and centred powers of the years, and `count` series of observations."""
    random, years = np.random.default_rng(seed), np.arange(1990.0, 2025, 3)
    raw, centred = np.vander(years, 4), np.vander((years - 2007) / 17, 4)
    series = random.normal(0, 5, (count, 4)) @ centred.T + random.normal(size=(count, len(years)))
    return raw, centred, series


@pytest.mark.parametrize("sign", [1, -1], ids=["minimize", "maximize"])
def test_many_cubics_whose_last_values_have_a_least_sum(sign):
    raw, centred, series = cubics(0, count := 80)
    hat = centred @ np.linalg.pinv(centred)
    least = (series @ hat)[:, -1].sum() + count
    result = (tw.minimize if sign > 0 else tw.maximize)(
        lambda p: sign * np.sum((p.reshape(count, 4) @ raw.T - series) ** 2),
        np.zeros(4 * count),
        constraints=scipy.optimize.LinearConstraint(np.tile(raw[-1], count), least),
    )
    best = np.sum((series @ hat - series) ** 2) + count / hat[-1, -1]
    assert result.success
    assert sign * result.fun == pytest.approx(best, rel=1e-6)
    assert sign * result.multipliers == pytest.approx([2 / hat[-1, -1]], rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_bound_on_a_collinear_variable_among_many(seed):
    raw, centred, (y,) = cubics(seed, 1)
    result = tw.minimize(
        lambda p: np.sum((raw @ p[:4] - y) ** 2) + np.sum((p[4:] - 1) ** 2),
        np.zeros(404),
        bounds=[(0, None)] + [(None, None)] * 403,
        constraints={"type": "ineq", "fun": lambda p: 100 - p[4:] @ p[4:]},
    )
    best = scipy.optimize.lsq_linear(centred, y, ([0] + [-np.inf] * 3, np.inf), "bvls")
    assert result.success
    assert result.x[0] >= 0
    assert result.fun == pytest.approx(2 * best.cost + 100, rel=1e-6)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize(("bounded", "jac"), [(False, None), (True, None), (True, "2-point")])
def test_counts_in_calendar_years_from_a_start_of_zero(degree, bounded, jac):
    random, years = np.random.default_rng(degree), np.arange(1960.0, 2021, 2)
    raw, centred = np.vander(years, degree + 1), np.vander((years - 1990) / 30, degree + 1)
    y = random.poisson(np.exp(2 + centred @ random.normal(0, 0.4, degree + 1)))

    def fit(minimize, a, **options):
        return minimize(
            lambda p: np.sum(np.exp(a @ p) - y * (a @ p)),
            np.zeros(degree + 1),
            bounds=[(0 if bounded else None, None)] + [(None, None)] * degree,
            constraints=scipy.optimize.LinearConstraint(a[[0, -1]], 2),
            **options,
        )

    result, best = fit(tw.minimize, raw, jac=jac), fit(scipy.optimize.minimize, centred, tol=1e-10)
    assert result.success
    assert result.fun == pytest.approx(best.fun, rel=1e-6)


def test_an_exponential_that_soars_between_samples_is_not_called_noise():
    random = np.random.default_rng(0)
    years = np.append(random.integers(1980, 2025, 150), 2030.0)
    raw, y = np.vander(years, 3), random.poisson(5, len(years))
    result = tw.minimize(
        lambda p: np.sum(np.exp(raw @ p) - y * (raw @ p)),
        np.zeros(3),
        jac="2-point",
        constraints=scipy.optimize.LinearConstraint(raw[-1], 1, 1),
    )
    centred = np.vander((years - 2002) / 22, 3)
    best = scipy.optimize.minimize(
        lambda p: np.sum(np.exp(centred @ p) - y * (centred @ p)),
        np.zeros(3),
        constraints=scipy.optimize.LinearConstraint(centred[-1], 1, 1),
        tol=1e-10,
    )
    assert (result.success, result.fun) == (True, pytest.approx(best.fun, rel=1e-6))
    assert "not unique" not in result.message
