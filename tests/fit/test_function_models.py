"""Python functions as models, against `curve_fit`."""

import functools
import pickle
import threading

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.signal
from scipy import special, stats
from scipy.integrate import odeint, solve_ivp
from scipy.optimize import curve_fit

import thalweg as tw

TIGHT = {"xtol": 1e-14, "ftol": 1e-14}


def sampled(function, truth, rows=120, noise=0.02, seed=0):
    x = np.linspace(0.1, 10, rows)
    clean = function(x, *truth)
    return {"x": x, "y": clean + np.random.default_rng(seed).normal(0, noise * np.ptp(clean), rows)}


def is_traced(fit):
    return "not traced" not in fit.summary()


def assert_as_curve_fit(fit, function, table, truth, digits=6):
    best, covariance = curve_fit(function, table["x"], table["y"], truth, **TIGHT)
    errors = np.sqrt(covariance.diagonal())
    assert fit.success, fit.message
    np.testing.assert_allclose(
        (list(fit.params.values()) - best) / errors, 0, atol=100 / 10**digits
    )
    np.testing.assert_allclose(list(fit.stderr.values()), errors, rtol=100 / 10**digits)


def lorentzian(x, centre, width):
    return 1 / (1 + ((x - centre) / width) ** 2)


TRACED = {
    "decay": (lambda x, a, k, c: a * np.exp(-k * x) + c, (5e-9, 0.7, 1e-9)),
    "helper": (lambda x, a, m, w, c: a * lorentzian(x, m, w) + c, (3, 7.2, 0.2, 1)),
    "wave": (lambda x, a, w, p: a * np.sin(2 * np.pi * w * x + p), (2, 2.3, 0.4)),
    "hill": (lambda x, top, half, n: top * x**n / (half**n + x**n), (8, 3, 2.5)),
    "density": (lambda x, a, m, s: a * stats.norm.pdf(x, m, s), (4, 3, 0.3)),
    "edge": (lambda x, a, m, s: a * special.erfc((x - m) / s), (4, 6, 0.5)),
    "voigt": (lambda x, a, m, s, g: a * special.voigt_profile(x - m, s, g), (9, 4, 0.3, 0.2)),
    "delay": (
        lambda x, a, t0, k: np.where(x < t0, 0, a * (1 - np.exp(-k * (x - t0)))),
        (3, 3.33, 0.9),
    ),
}


@pytest.mark.parametrize("name", TRACED)
def test_a_traced_function_needs_no_start(name):
    function, truth = TRACED[name]
    fit = tw.fit(function, table := sampled(function, truth), target="y")
    assert is_traced(fit)
    assert list(fit.params) == list(function.__code__.co_varnames[1 : len(truth) + 1])
    assert_as_curve_fit(fit, function, table, truth)
    again = pickle.loads(pickle.dumps(fit))
    np.testing.assert_allclose(again.predict(table), function(table["x"], *fit.params.values()))


def kinetics(x, k1, k2, a):
    def rates(y, _):
        return [-k1 * y[0], k1 * y[0] - k2 * y[1]]

    return odeint(rates, [a, 0], np.append(0, x), rtol=1e-12, atol=1e-13)[1:, 1]


def masked(x, a, k):
    out = np.zeros_like(x)
    out[x > 2] = a * np.exp(-k * x[x > 2])
    return out


def by_position(x, a, k):
    out = a * np.exp(-k * x)
    out[60:] *= 2
    return out


def in_place(x, a, k):
    x -= x[0]
    return a * np.exp(-k * x)


CALLED = {
    "ode": (kinetics, (1.1, 0.3, 4)),
    "mask": (masked, (4, 0.3)),
    "position": (by_position, (4, 0.3)),
    "length": (lambda x, a, k: a * np.exp(-k * x) + len(x) / 100, (4, 0.3)),
    "centred": (lambda x, a, k: a * np.tanh(k * (x - x.mean())), (4, 0.3)),
    "running": (lambda x, a, k: a * np.cumsum(np.exp(-k * x)), (4e-7, 0.3)),
    "smoothed": (lambda x, a, k: np.convolve(a * np.exp(-k * x), [0.2] * 5, "same"), (4e6, 0.3)),
    "bessel": (lambda x, a, k: a * special.jv(2, k * x), (4, 1.3)),
    "float32": (lambda x, a, k: (a * np.exp(-k * x)).astype(np.float32), (4, 0.3)),
}


@pytest.mark.parametrize("name", CALLED)
def test_any_other_function_is_called_from_a_start(name):
    function, truth = CALLED[name]
    table, names = sampled(function, truth), function.__code__.co_varnames[1 : len(truth) + 1]
    with pytest.raises(tw.InputError, match=f"cannot be traced.*give start= for {names[0]}"):
        tw.fit(function, table, target="y")
    fit = tw.fit(
        function, table, target="y", start=dict(zip(names, np.multiply(truth, 1.1), strict=True))
    )
    assert not is_traced(fit)
    smooth = TRACED["decay"][0]
    oracle = (lambda x, a, k: smooth(x, a, k, 0)) if name == "float32" else function
    assert_as_curve_fit(fit, oracle, table, truth, digits=5)
    low, high = fit.interval(table)
    assert (low <= fit.predict(table)).all()
    assert (fit.predict(table) <= high).all()


def test_a_function_may_change_its_columns():
    table = sampled(lambda x, a, k: in_place(x.copy(), a, k), (4, 0.3))
    fit = tw.fit(in_place, table, target="y", start={"a": 1, "k": 1})
    assert table["x"][0] == 0.1
    assert_as_curve_fit(fit, lambda x, a, k: in_place(x.copy(), a, k), table, (4, 0.3))


def predators(x, a, b, c, rtol=1e-3):
    def rates(_, y):
        return [a * y[0] - b * y[0] * y[1], y[0] * y[1] - c * y[1]]

    return solve_ivp(rates, (0, x[-1]), [1, 1], t_eval=x, rtol=rtol, atol=rtol / 1e3).y[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_coarse_solver_gets_as_near_as_its_noise_allows(seed):
    fine, truth = functools.partial(predators, rtol=1e-9), (1.5, 1, 3)
    table = sampled(fine, truth, rows=40, noise=0.05, seed=seed)
    coarse = functools.partial(predators, rtol=1e-4)
    fit = tw.fit(coarse, table, target="y", start={"a": 1.4, "b": 1.1, "c": 2.9})
    assert_as_curve_fit(fit, fine, table, truth, digits=2.7)


def test_a_solver_s_noise_is_named_and_does_not_shrink_the_errors():
    fine, truth, x = functools.partial(predators, rtol=1e-9), (1.5, 1, 3), np.linspace(0.1, 5, 40)
    table = {"x": x, "y": fine(x, *truth) + np.random.default_rng(0).normal(0, 0.1, len(x))}
    start = {"a": 1.45, "b": 1.05, "c": 2.9}
    fit = tw.fit(functools.partial(predators, rtol=1e-3), table, target="y", start=start)
    assert "Tighten" in fit.message
    errors = np.sqrt(curve_fit(fine, x, table["y"], truth)[1].diagonal())
    assert list(fit.stderr.values()) == pytest.approx(errors, rel=0.3)


def test_globals_are_read_at_each_call():
    settings = {"power": 1.0, "cut": 100.0}

    def model(x, a):
        return a * np.minimum(x, settings["cut"]) ** settings["power"]

    for change in ({}, {"power": 2.0}, {"cut": 5.0}):
        settings |= change
        fit = tw.fit(model, sampled(model, [3], noise=0), target="y")
        assert is_traced(fit)
        assert fit.params["a"] == pytest.approx(3, rel=1e-12)


def test_signatures():
    def model(x, /, k=0.5, *, a=1, kind="plain", shift=0.0):
        return a * np.exp(-k * x) + shift if kind == "plain" else None

    class Decay:
        def __call__(self, k, a, x):
            return model(x, k, a=a)

    table = sampled(lambda x: model(x, 0.3, a=4), [], noise=0)
    for function in (functools.partial(model, shift=0.0), Decay(), Decay().__call__):
        assert tw.fit(function, table, target="y").params == pytest.approx({"k": 0.3, "a": 4})
    assert tw.fit(model, table, target="y", fixed={"shift": 0}).params["k"] == pytest.approx(0.3)
    for function, words in [(lambda x, *p: x, r"no \*args"), (lambda t, a, b: t, "uses no column")]:
        with pytest.raises(tw.InputError, match=words):
            tw.fit(function, table, target="y")
    with pytest.raises(tw.InputError, match="needs target="):
        tw.fit(model, table)


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_a_function_s_error_comes_through(error):
    calls = []

    def failing(x, a, k):
        calls.append(1)
        if len(calls) > 9:
            raise error
        return masked(x, a, k)

    with pytest.raises(error):
        tw.fit(failing, sampled(masked, (4, 0.3)), target="y", start={"a": 1, "k": 1})


def test_bounds_are_never_crossed():
    def model(x, a, k):
        assert k <= 0.25
        return masked(x, a, k)

    options = {"start": {"a": 1, "k": 0.1}, "bounds": {"k": (0, 0.25)}}
    fit = tw.fit(model, sampled(masked, (4, 0.3)), target="y", **options)
    assert fit.success
    assert fit.at_bounds == ("k",)


@pytest.mark.parametrize("family", ["linear", "poisson", "huber"])
def test_both_kinds_work_in_every_setting(family, tmp_path):
    random, x, threads = np.random.default_rng(0), np.tile(np.linspace(0, 5, 3000), 8), set()
    table = pd.DataFrame({"x": x, "g": np.arange(8).repeat(3000)})
    table["y"] = random.poisson((20 + table.g) * np.exp(-0.4 * x))
    table.to_csv(tmp_path / "a.csv", index=False)

    def plain(x, a=10, k=1):
        return a * np.exp(-k * x)

    def called(x, a=10, k=1):
        threads.add(threading.get_ident())
        return a * np.exp(-k * np.asarray(x, np.longdouble)).astype(float)

    for options in ({}, {"by": "g"}, {"by": "g", "shared": ["k"], "cov": "robust"}):
        typed = tw.fit("y ~ a*exp(-k*x)", table, family=family, **options)
        sources = [(plain, dd.from_pandas(table, 2)), (called, tmp_path / "a.csv")]
        for function, source in sources:
            fit = tw.fit(function, source, target="y", family=family, **options)
            assert np.all(fit.success)
            np.testing.assert_allclose(fit.params["k"], typed.params["k"], rtol=1e-6)
            np.testing.assert_allclose(fit.stderr["k"], typed.stderr["k"], rtol=1e-2)
    assert len(threads) == 1
    with pytest.raises(tw.InputError, match="all rows at once"):
        tw.fit(called, dd.from_pandas(table, 2), target="y")


def filtered(u, gain=1.0, pole=0.5):
    return scipy.signal.lfilter([gain], [1, -pole], u)


@pytest.mark.parametrize("by", [None, "run"])
@pytest.mark.parametrize("gap", ["no target", "no weight"])
def test_a_filter_sees_the_rows_that_are_left_out(gap, by):
    random, runs, expected = np.random.default_rng(0), [], []
    for run in "ab" if by else "a":
        u, used = random.normal(size=80), random.random(80) > 0.1
        y = filtered(u, 2, 0.9) + random.normal(0, 0.2, 80)
        gaps = np.where(used, y, np.nan) if gap == "no target" else y
        runs.append(pd.DataFrame({"u": u, "y": gaps, "w": 1.0 * used, "run": run}))
        peer = scipy.optimize.least_squares(lambda p: (filtered(u, *p) - y)[used], [2, 0.9])  # noqa: B023
        expected.append(peer.x)
    table = pd.concat(runs).sort_index(kind="stable")
    found = tw.fit(filtered, table, target="y", by=by, weights="w" if gap == "no weight" else None)
    np.testing.assert_allclose(np.column_stack([*found.params.values()]), expected, rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"shared": ["pole"]}, {"family": "huber"}])
def test_groups_whose_fitted_rows_are_alike_keep_their_own_series(options):
    u = np.random.default_rng(0).normal(size=30)
    other, y = np.where(np.arange(30) == 9, 5.0, u), filtered(u, 2, 0.9)
    y[9] = np.nan
    table = {"u": [*u, *other, 1], "y": [*y, *y, 1], "run": [*"a" * 30, *"b" * 30, None]}
    found = tw.fit(filtered, table, target="y", by="run", **options)
    assert found.dropped == 3
    for run, inputs in (("a", u), ("b", other)):
        left = np.delete(y - filtered(inputs, *found[run].params.values()), 9)
        np.testing.assert_allclose(found[run].residuals, left, atol=1e-12)


def test_a_gap_in_an_input_is_refused_only_where_rows_depend_on_each_other():
    def one_by_one(u, gain=1.0):
        return np.array([gain * float(np.float32(value)) for value in u])

    table = pd.DataFrame({"u": [1, 2, np.nan, 4, 5, 7], "y": [2, 4, 6, 8, 10, 14]})
    assert tw.fit(one_by_one, table, target="y").params["gain"] == pytest.approx(2)
    with pytest.raises(tw.InputError, match="fill in the gap"):
        tw.fit(filtered, table, target="y")


def test_a_tight_solver_gives_the_errors_of_the_exact_solution():
    from scipy.integrate import odeint

    def exact(t, k=0.5, g=1.0, c=1.0):
        return g / k + (c - g / k) * np.exp(-k * t)

    def solved(t, k=0.5, g=1.0, c=1.0):
        return odeint(lambda y, _: g - k * y[0], c, t, rtol=1e-10, atol=1e-10)[:, 0]

    random, t = np.random.default_rng(3), np.arange(25) * 0.3
    y = [
        exact(t, 0.3, random.uniform(1, 3), random.normal()) + random.normal(0, 0.05, 25)
        for _ in range(3)
    ]
    table = {"t": np.tile(t, 3), "y": np.ravel(y), "run": np.arange(75) // 25}
    found, true = (
        tw.fit(m, table, target="y", by="run", shared=["k"]).overall for m in (solved, exact)
    )
    assert found.success
    assert found.stderr["k"] == pytest.approx(true.stderr["k"], rel=1e-3)
