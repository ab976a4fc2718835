import csv
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import thalweg as tw
from thalweg.solve.methods import NAMES
from thalweg.tables import store
from thalweg.tables.text import delimited

may_fail = pytest.mark.filterwarnings("ignore::thalweg.ConvergenceWarning")
DECAY = "y ~ a*exp(-k*t) + c"


def decay(t, a, c, k):
    return a * np.exp(-k * t) + c


def measured(rows=50, seed=0):
    t, random = np.linspace(0, 10, rows), np.random.default_rng(seed)
    s = random.uniform(0.05, 0.2, rows)
    return {"t": t, "y": decay(t, 5, 1, 0.7) + random.normal(0, s), "s": s}


def by_scipy(data, function=decay, p0=(5, 1, 0.7), **options):
    values, covariance = curve_fit(
        function, data["t"], data["y"], p0, xtol=1e-14, ftol=1e-14, **options
    )
    return values, np.sqrt(covariance.diagonal())


def assert_like_scipy(fit, expected):
    assert fit.success
    np.testing.assert_allclose([*fit.params.values()], expected[0], rtol=1e-6)
    np.testing.assert_allclose([*fit.stderr.values()], expected[1], rtol=1e-5)


@pytest.mark.parametrize("start", ["start1", "start2", None])
def test_certified_values(reference, start):
    for problem in json.loads((reference / "nist_nonlinear/index.json").read_text()):
        name = problem["name"]
        fit = tw.fit(
            problem["model"], reference / f"nist_nonlinear/{name}.csv", start=problem.get(start)
        )
        assert fit.success, name
        assert fit.rss == pytest.approx(problem["rss"], rel=1e-7, abs=1e-22), name
        if not start and name != "ENSO":  # whose two cycles come in the other order
            assert fit.params == pytest.approx(problem["certified"], rel=1e-7), name
        if start:
            assert fit.params == pytest.approx(problem["certified"], rel=1e-8), name
            assert name == "Lanczos1" or fit.stderr == pytest.approx(
                problem["certified_sd"], rel=1e-6
            ), name


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize(
    ("curve", "x", "truth"),
    [
        ("a*exp(-k*x)", np.linspace(100, 800, 30), {"a": 7, "k": 0.002}),
        ("a*exp(-x/tau) + c", np.linspace(0, 3e-9, 30), {"a": 4e6, "tau": 1e-9, "c": -1e6}),
        ("a*sin(w*x)", np.linspace(0, 10, 60), {"a": 2, "w": 3}),
        ("a*sin(2pi*x/p) + b*cos(2pi*x/p)", np.linspace(0, 900, 700), {"a": 2, "b": 1, "p": 7.3}),
        ("a*exp(-g*x)*cos(w*x)", np.linspace(0, 2, 6000), {"a": 3, "g": 1.1, "w": 250}),
        (
            "a*exp(-(x - m)^2/(2s^2)) + c",
            np.linspace(400, 700, 301),
            {"a": 3, "m": 550, "s": 2, "c": 1},
        ),
        ("a/(1 + ((x - m)/g)^2)", np.linspace(-9, 9, 90), {"a": -2, "m": -4, "g": 0.4}),
        (
            "top/(1 + exp(-r*(x - mid)))",
            np.linspace(1900, 2020, 25),
            {"top": 3e8, "r": 0.05, "mid": 1975},
        ),
        ("v*x/(km + x)", np.geomspace(1e-7, 1e-3, 12), {"v": 80, "km": 2e-5}),
        (
            "lo + (hi - lo)/(1 + (ec/x)^n)",
            np.geomspace(1e-3, 1e3, 20),
            {"lo": 1, "hi": 9, "ec": 0.4, "n": 1.7},
        ),
        ("a*x^b", np.linspace(0, 50, 20), {"a": 0.1, "b": 2.4}),
        ("a + b*max(x - x0, 0)", np.linspace(0, 10, 41), {"a": 1, "b": 2, "x0": 6.1}),
    ],
)
def test_no_start_is_needed(curve, x, truth, noise):
    y = tw.Formula(curve)(x=x, **truth)
    fit = tw.fit(
        f"y ~ {curve}",
        {"x": x, "y": y + np.random.default_rng(0).normal(0, noise * y.std(), len(x))},
    )
    assert fit.success
    assert fit.params == pytest.approx(truth, rel=1e-7 + 10 * noise)


@pytest.mark.parametrize("rows", [50, 300_000])
@pytest.mark.parametrize("absolute", [False, True])
def test_errors_equal_scipys(rows, absolute):
    data = measured(rows)
    fit = tw.fit(DECAY, data, sigma="s", absolute_sigma=absolute, start={"k": 2})
    assert_like_scipy(fit, by_scipy(data, sigma=data["s"], absolute_sigma=absolute))


def test_a_streamed_file(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MEMORY_BYTES", 0)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50_000)
    pd.DataFrame(data := measured(9000)).to_csv(tmp_path / "decay.csv")
    assert_like_scipy(tw.fit(DECAY, tmp_path / "decay.csv"), by_scipy(data))


def test_bounds_and_fixed_parameters():
    data = measured()
    values, errors = by_scipy(data, lambda t, a, k: decay(t, a, 0.5, k), (5, 1))
    assert_like_scipy(
        tw.fit(DECAY, data, fixed={"c": 0.5}), (np.insert(values, 1, 0.5), np.insert(errors, 1, 0))
    )
    fit = tw.fit(DECAY, data, bounds={"c": (None, 0.5), "k": (0, 9)})
    assert [*fit.params.values()] == pytest.approx(np.insert(values, 1, 0.5))
    assert fit.at_bounds == ("c",)
    assert "At a bound" in fit.message
    assert "at bound" in fit.summary()
    spare = np.sqrt((fit.nobs - 2) / (fit.nobs - 3))  # a parameter on a bound was still estimated
    expected = np.insert(errors, 1, np.nan) * spare
    np.testing.assert_allclose([*fit.stderr.values()], expected, rtol=1e-5)
    twice = {name: np.tile(column, 2) for name, column in data.items()}
    twice["y"][fit.nobs :] -= 5
    twice["g"] = np.repeat([0, 1], fit.nobs)
    fits = tw.fit(DECAY, twice, by="g", bounds={"c": (None, 0.5)})
    found = np.transpose([*fits.stderr.values()])
    np.testing.assert_allclose(found, [expected, by_scipy(data)[1]], rtol=1e-4)


@pytest.mark.parametrize("method", [*NAMES[1:], tw.Adam(lr=0.05)])
def test_every_method(method):
    fit = tw.fit(DECAY, data := measured(), start={"a": 3, "c": 0, "k": 1}, method=method)
    assert fit.nit > 1
    np.testing.assert_allclose([*fit.params.values()], by_scipy(data)[0], rtol=1e-4)


def test_a_left_expression_several_inputs_and_backticks():
    u, v = np.random.default_rng(0).uniform(1, 2, (2, 20))
    fit = tw.fit(
        "log(`flow = rate`) = log(a) + b*u/v^n",
        {"u": u, "v": v, "flow = rate": 3 * np.exp(2 * u / v**1.5)},
    )
    assert fit.params == pytest.approx({"a": 3, "b": 2, "n": 1.5})
    np.testing.assert_allclose(fit.predict({"u": [0, None], "v": [1, 1]}), [np.log(3), np.nan])


def test_the_band_of_a_line_is_the_textbooks():
    import statsmodels.api as sm

    data = measured()
    band = sm.OLS(data["y"], sm.add_constant(data["t"])).fit().get_prediction().conf_int()
    fit = pickle.loads(pickle.dumps(tw.fit("y ~ m*t + b", data)))
    np.testing.assert_allclose(np.transpose(fit.interval(data)), band)


@may_fail
def test_no_false_success():
    data = measured()
    tied = tw.fit("y ~ a*b*t + c", data)
    assert (tied.status, "a, b." in tied.message) == ("unidentifiable", True)
    np.testing.assert_allclose(
        tied.predict(data), np.polyval(np.polyfit(data["t"], data["y"], 1), data["t"])
    )
    assert "a, d." in tw.fit("y ~ a*exp(d - k*t) + c", data).message
    assert tw.fit(DECAY, {"t": [0, 1], "y": [2, 1]}).status == "unidentifiable"
    assert (
        "no better than the mean"
        in tw.fit("y ~ exp(-k*t) - 9", data, start={"k": 1}, bounds={"k": (0, 5)}).message
    )
    assert not tw.fit("y ~ a*sqrt(-1 - t^2)", data).success
    assert not tw.fit(
        DECAY, data, start={"a": 1, "c": 0, "k": 1}, method=tw.GD(lr=1e-9), maxiter=50
    ).success


def test_a_start_that_leads_nowhere_is_replaced():
    fit = tw.fit(DECAY, data := measured(), start={"a": 1, "c": 0, "k": 1e5})
    assert_like_scipy(fit, by_scipy(data))
    assert "given start" in fit.message


def test_a_rival_fit_is_reported():
    x = np.linspace(0, 10, 101)
    y = np.exp(-4 * (x - 3) ** 2) + 0.999 * np.exp(-4 * (x - 7) ** 2)
    assert (
        "nearly as good: a = 0.999, m = 7"
        in tw.fit("y ~ a*exp(-4(x - m)^2)", {"x": x, "y": y}).message
    )


@pytest.mark.parametrize(
    ("model", "options", "said"),
    [
        ("y ~ a*exp(-k*T)", {}, "uses no column; did you mean 't'"),
        ("Y ~ a*t", {}, "did you mean 'y'"),
        ("a*t", {}, "~"),
        ("y ~ 2t", {}, "no parameter"),
        ("log(y - 2) ~ a*t", {}, "not finite"),
        (DECAY, {"start": {"kk": 1}}, "did you mean 'k'"),
        (DECAY, {"start": {"t": 1}}, "is a column"),
        (DECAY, {"start": {"k": np.nan}}, "finite"),
        (DECAY, {"start": {"k": 1}, "fixed": {"k": 1}}, "fixed"),
        (DECAY, {"sigma": "t"}, "positive"),
        (DECAY, {"by": "well"}, "no column 'well'"),
    ],
)
def test_bad_input(model, options, said):
    with pytest.raises(tw.InputError, match=said):
        tw.fit(model, measured(), **options)


@pytest.mark.parametrize("start", [None, {"a": 1, "c": 0, "k": 1}])
def test_groups(start, tmp_path):
    parts = {f"w{i:03}": pd.DataFrame(measured(40, i)) for i in range(700)}
    parts |= {
        "=cmd()": parts["w000"][:2],
        "empty": parts["w000"].assign(y=np.nan),
        "flat": parts["w000"].assign(y=1.0),
    }
    table = pd.concat(parts, names=["well"]).reset_index(level=0).sample(frac=1, random_state=0)
    with pytest.warns(tw.ConvergenceWarning, match="empty, flat"):
        fits = tw.fit(DECAY, table, by="well", start=start)
    assert fits.groups.tolist() == sorted(parts)
    assert fits.success.tolist() == [False] * 3 + [True] * 700
    for i in (0, 350, 699):
        assert_like_scipy(fits[f"w{i:03}"], expected := by_scipy(parts[f"w{i:03}"]))
        assert (fits.params["k"][3 + i], fits.stderr["k"][3 + i]) == pytest.approx(
            (expected[0][2], expected[1][2]), rel=1e-5
        )
    fits.to_csv(tmp_path / "fits.csv")
    rows = list(csv.DictReader((tmp_path / "fits.csv").read_text().splitlines()))
    assert (rows[0]["well"], float(rows[-1]["k"])) == ("'=cmd()", fits.params["k"][-1])


@pytest.mark.parametrize(
    ("labels", "groups"), [(["10", "2"], [2, 10]), (["7", "007"], ["007", "7"])]
)
def test_group_names_in_a_file(labels, groups, tmp_path):
    (tmp_path / "a.csv").write_text(
        "g,x,y\n" + "".join(f"{g},{x},{x}\n" for g in labels for x in (1, 2))
    )
    assert tw.fit("y ~ a*x", tmp_path / "a.csv", by="g").groups.tolist() == groups


def test_groups_of_very_unequal_size():
    random, sizes, rates = np.random.default_rng(0), [30, 50_000, 40, 6000], [0.5, 1.0, 1.5, 2.0]
    group = np.repeat(range(4), sizes)
    t = random.uniform(0, 4, len(group))
    y = 3 * np.exp(-np.repeat(rates, sizes) * t) + random.normal(0, 0.05, len(t))
    fits = tw.fit("y ~ a*exp(-k*t)", {"t": t, "y": y, "group": group}, by="group")
    assert fits.success.all()
    for g, rate in enumerate(rates):
        best, covariance = curve_fit(
            lambda t, a, k: a * np.exp(-k * t), t[group == g], y[group == g], [3, rate]
        )
        assert fits.params["k"][g] == pytest.approx(best[1], rel=1e-5)
        assert fits.stderr["k"][g] == pytest.approx(covariance[1, 1] ** 0.5, rel=1e-3)
