"""Curves under every family, against statsmodels, scikit-learn and direct minimisation."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
import statsmodels.api as sm
from sklearn.linear_model import HuberRegressor

import thalweg as tw

LINKS = sm.families.links
GLMS = {  # the model, and the same as a GLM
    "poisson": ("y ~ exp(a + b*x)", sm.families.Poisson()),
    "gamma": ("y ~ exp(a + b*x)", sm.families.Gamma(LINKS.Log())),
    "logistic": ("y ~ (1 + erf((a + b*x)/sqrt(2)))/2", sm.families.Binomial(LINKS.Probit())),
}


def drawn(family, mean, random, trials=1):
    if family == "poisson":
        return random.poisson(mean) * 1.0
    if family == "gamma":
        return random.gamma(4, mean / 4)
    if family == "logistic":
        return random.binomial(trials, mean) / trials
    return mean + 0.1 * random.standard_t(2.5 if family == "huber" else 100, len(mean))


def straight(family, rows=300, seed=0):
    random = np.random.default_rng(seed)
    x, w = random.uniform(0, 3, rows), random.integers(1, 9, rows)
    mean = scipy.stats.norm.cdf(x - 1.5) if family == "logistic" else np.exp(1 + 0.5 * x)
    labels = [f"site {k}" for k in random.integers(30, size=rows)]
    return pd.DataFrame({"x": x, "y": drawn(family, mean, random, w), "w": w, "site": labels})


def values(named):
    return list(named.values())


@pytest.mark.parametrize("family", GLMS)
@pytest.mark.parametrize("errors", ["classic", "robust", "cluster"])
def test_a_glm_written_as_a_curve_equals_statsmodels(family, errors):
    table, (model, oracle) = straight(family), GLMS[family]
    weights = "w" if family == "logistic" else None
    options = {"cluster": "site"} if errors == "cluster" else {"cov": errors}
    fit = tw.fit(model, table, family=family, weights=weights, **options)
    kinds = {"classic": "nonrobust", "robust": "HC0", "cluster": "cluster"}
    theirs = sm.GLM(
        table.y, sm.add_constant(table.x), oracle, var_weights=table.w if weights else None
    ).fit(
        tol=1e-13,
        cov_type=kinds[errors],
        cov_kwds={"groups": pd.factorize(table.site)[0]} if errors == "cluster" else None,
    )
    few = np.sqrt(300 / 298) if errors == "robust" else 1
    assert fit.success
    np.testing.assert_allclose(values(fit.params), theirs.params, rtol=1e-7)
    np.testing.assert_allclose(values(fit.stderr), theirs.bse * few, rtol=1e-6)
    np.testing.assert_allclose(fit.deviance, theirs.deviance, rtol=1e-9)
    np.testing.assert_allclose(fit.r2, 1 - theirs.deviance / theirs.null_deviance, rtol=1e-6)
    np.testing.assert_allclose(fit.residuals, theirs.resid_response, atol=1e-6)
    if family != "logistic" and errors == "classic":
        np.testing.assert_allclose([fit.loglik, fit.aic], [theirs.llf, theirs.aic], rtol=1e-8)
        ends = theirs.get_prediction().conf_int().T
        np.testing.assert_allclose(fit.interval(table), ends, rtol=1e-6)


@pytest.mark.parametrize("weights", [None, "w"])
def test_huber_equals_scikit_learn(weights):
    table = straight("huber")
    fit = tw.fit("y ~ a + b*x", table, family="huber", weights=weights)
    theirs = HuberRegressor(alpha=0, tol=1e-12, max_iter=1000).fit(
        table[["x"]], table.y, table.get(weights)
    )
    found = [*values(fit.params), fit.scale]
    np.testing.assert_allclose(found, [theirs.intercept_, *theirs.coef_, theirs.scale_], rtol=1e-4)
    same = tw.regress(table, "y", features=["x"], family="huber", weights=weights)
    np.testing.assert_allclose(found, [same.intercept, *same.coef, same.scale], rtol=1e-7)
    np.testing.assert_allclose(values(fit.stderr)[::-1], values(same.stderr), rtol=1e-6)


CURVES = {  # text, function, and how the true values are drawn
    "decay": (
        "a*exp(-k*x) + b",
        lambda x, a, b, k: a * np.exp(-k * x) + b,
        lambda u: (10 ** u(1.5, 5), 10 ** u(-1.5, 1), u(0.3, 2)),
    ),
    "line": (
        "a*exp(-(x - m)^2/(2s^2)) + b",
        lambda x, a, b, m, s: a * np.exp(-((x - m) ** 2) / (2 * s**2)) + b,
        lambda u: (10 ** u(1.3, 3), 10 ** u(-1.5, 0.5), u(2, 8), u(0.15, 1)),
    ),
    "beat": (
        "a*(1 + v*cos(w*x + p))",
        lambda x, a, p, v, w: a * (1 + v * np.cos(w * x + p)),
        lambda u: (10 ** u(1, 3), u(-3, 3), u(0.5, 0.9), u(2, 12)),
    ),
}
LOSSES = {
    "poisson": lambda y, mu: -scipy.stats.poisson.logpmf(y, mu).sum(),
    "gamma": lambda y, mu: (y / mu + np.log(mu)).sum(),
    "log(1 + (y - mu)^2)": lambda y, mu: np.log1p((y - mu) ** 2).sum(),
}


@pytest.mark.parametrize("shape", CURVES)
@pytest.mark.parametrize("family", LOSSES)
def test_random_curves_need_no_start(shape, family):
    (text, function, truths), loss = CURVES[shape], LOSSES[family]
    for seed in range(8):
        random, x = np.random.default_rng(seed), np.linspace(0, 10, 200)
        mean = function(x, *(truth := truths(random.uniform)))
        y = drawn(family, mean, random)
        if not family.isidentifier():
            y[random.choice(200, 15)] += 30 * mean.max()
        chosen = family if family.isidentifier() else tw.Family(family)
        fit = tw.fit(f"y ~ {text}", {"x": x, "y": y}, family=chosen)
        with np.errstate(all="ignore"):
            best = scipy.optimize.minimize(
                lambda θ, x=x, y=y: np.nan_to_num(loss(y, function(x, *θ)), nan=np.inf),
                truth,
                method="Nelder-Mead",
                options={"fatol": 1e-9, "maxiter": 1500},
            )
        assert fit.success, (seed, fit.message)
        assert loss(y, np.maximum(function(x, *values(fit.params)), 0)) <= best.fun + 1e-6, seed


@pytest.mark.parametrize("family", ["poisson", "gamma", "logistic", "huber"])
@pytest.mark.parametrize("cov", [None, "robust"])
def test_intervals_cover(family, cov):
    random, fits, rows = np.random.default_rng(1), 1200, 150
    x, top = np.tile(np.linspace(0, 6, rows), fits), 0.6 if family == "logistic" else 30
    y = drawn(family, top * (np.exp(-0.7 * x) + 0.2), random, 20)
    table = {"x": x, "y": y, "g": np.arange(fits).repeat(rows), "n": np.full(len(x), 20)}
    found = tw.fit(
        "y ~ a*(exp(-k*x) + b)",
        table,
        family=family,
        weights="n" if family == "logistic" else None,
        start={"a": top, "b": 0.1, "k": 1},
        by="g",
        cov=cov,
    )
    assert found.success.all()
    assert 0.93 <= np.mean(np.abs(found.params["k"] - 0.7) < 1.96 * found.stderr["k"]) <= 0.97


@pytest.mark.parametrize("family", ["linear", "poisson", "huber"])
def test_every_source_agrees(family, tmp_path, monkeypatch):
    monkeypatch.setattr("thalweg.tables.table.BATCH_CELLS", 5000)
    table = straight("poisson", 6000)
    table.loc[::7, "w"] = 0
    table.to_csv(tmp_path / "a.csv", index=False)
    options = {"family": family, "weights": "w", "cluster": "site"}
    own = tw.fit("y ~ a*exp(b*x)", table[table.w > 0], **options)
    group = tw.fit("y ~ a*exp(b*x)", table.assign(g=1), by="g", **options)[1]
    others = [
        tw.fit("y ~ a*exp(b*x)", s, **options)
        for s in (tmp_path / "a.csv", dd.from_pandas(table, 3))
    ]
    for fit in [group, *others, pickle.loads(pickle.dumps(own))]:
        assert fit.nobs == own.nobs
        np.testing.assert_allclose(values(fit.params), values(own.params), rtol=1e-7)
        np.testing.assert_allclose(values(fit.stderr), values(own.stderr), rtol=1e-5)


def test_clustered_least_squares_equals_statsmodels():
    table = straight("linear")
    fit = tw.fit("y ~ a + b*x", table, cluster=table.site)
    groups = {"groups": pd.factorize(table.site)[0]}
    theirs = sm.OLS(table.y, sm.add_constant(table.x)).fit(cov_type="cluster", cov_kwds=groups)
    np.testing.assert_allclose(values(fit.stderr), theirs.bse, rtol=1e-9)


def test_least_absolute_deviations_equal_the_quantile_regression():
    table = straight("huber", 101)
    fit = tw.fit("y ~ a + b*x", table, family=tw.Family("abs(y - mu)"))
    theirs = sm.QuantReg(table.y, sm.add_constant(table.x)).fit(p_tol=1e-10, max_iter=10_000)
    assert fit.success
    np.testing.assert_allclose(values(fit.params), theirs.params, rtol=1e-5)
    assert np.isnan(values(fit.stderr)).all()


def test_a_change_in_a_rate_is_placed_by_its_likelihood():
    for seed in range(5):
        t = np.arange(120.0)
        y = np.random.default_rng(seed).poisson(np.where(t < 41, 3.2, 0.9)) * 1.0
        fit = tw.fit("y ~ a + b*sign(t - s)", {"t": t, "y": y}, family="poisson")
        means = (np.where(t < k, y[:k].mean(), y[k:].mean()) for k in range(1, 119))
        best = max(scipy.stats.poisson.logpmf(y, mean).sum() for mean in means)
        assert fit.loglik >= best - 1e-6, seed


@pytest.mark.parametrize("start", [None, {"a": 10, "w": 3, "p": 1, "b": 100}])
def test_saturated_readings_do_not_lead_huber_astray(start):
    for seed in range(5):
        random, x = np.random.default_rng(seed), np.linspace(0, 10, 100)
        y = 10 * np.sin(3 * x + 1) + 100 + random.normal(size=100)
        y[random.choice(100, 4)] = 65535
        fit = tw.fit("y ~ a*sin(w*x + p) + b", {"x": x, "y": y}, family="huber", start=start)
        assert fit.success
        assert fit.params["w"] == pytest.approx(3, abs=0.03)


def test_a_mean_that_touches_zero():
    x, edges = np.arange(100.0), 0
    for seed in range(12):
        y = np.random.default_rng(seed).poisson(50 * np.exp(-x / 8))
        fit = tw.fit("y ~ a*exp(-x/t) + b", {"x": x, "y": y}, family="poisson")

        def loss(θ, y=y):  # in terms of the last row's mean, so that the edge is a bound
            mean = θ[0] * (np.exp(-x / θ[1]) - np.exp(-99 / θ[1])) + θ[2]
            return -scipy.stats.poisson.logpmf(y, mean + 1e-300).sum()

        bounds = [(1, None), (1, None), (0, None)]
        best = scipy.optimize.minimize(loss, [50, 8, 0.1], method="Nelder-Mead", bounds=bounds)
        low, high = fit.interval({"x": [99, 500]})
        assert fit.success
        assert fit.loglik >= -best.fun - 1e-5
        assert fit.stderr["b"] > 1e-3
        assert (low >= 0).all()
        assert (high < 1).all()
        edges += "end of its range" in fit.message
    assert edges > 3


def test_a_named_method_minimises_the_same_loss():
    table, model = straight("poisson"), "y ~ a*exp(b*x)"
    for family in ("poisson", "huber"):
        fit = tw.fit(model, table, family=family, method="lbfgs", start={"a": 2, "b": 0.4})
        auto = tw.fit(model, table, family=family)
        np.testing.assert_allclose(values(fit.params), values(auto.params), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"family": "gamma"}, "must be positive, but y is 0 in row 3"),
        ({"family": "logistic", "by": "g"}, "from 0 to 1, but y is 2 in row 2"),
        ({"weights": "v"}, "must not be negative, but column 'v' holds -1 in row 4"),
        ({"family": "poisson", "sigma": "x"}, "takes weights, not sigma"),
        ({"weights": "x", "sigma": "x"}, "not both"),
        ({"family": "huber", "cov": "classic"}, "no variance of its own"),
        ({"cluster": "g", "by": "g"}, "groups themselves"),
    ],
)
def test_refusals(options, words):
    table = {"x": [1, 2, 3, 4], "y": [1, 2, 0, 3], "v": [1, 1, 1, -1], "g": [2, 2, 1, 1]}
    with pytest.raises(tw.InputError, match=words):
        tw.fit("y ~ a*x", table, **options)


def test_the_command(thalweg_command, tmp_path):
    (table := straight("poisson")).to_csv(tmp_path / "a.csv", index=False)
    options = "--family", "poisson", "--weights", "w", "--cluster", "site", "--json"
    code, out, _ = thalweg_command("fit", tmp_path / "a.csv", "y ~ a*exp(b*x)", *options)
    fit = tw.fit("y ~ a*exp(b*x)", table, family="poisson", weights="w", cluster="site")
    assert code == 0
    assert json.loads(out)["stderr"] == pytest.approx(fit.stderr)
