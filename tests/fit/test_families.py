"""Families, formulas as features, and inference, against statsmodels and scikit-learn."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import sparse
from sklearn.linear_model import HuberRegressor

import thalweg as tw

ORACLES = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "logistic": sm.families.Binomial(),
}


def policies(family, rows=600, seed=0, regions=3):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.uniform(18, 80, rows),
            "power": random.normal(5, 1, rows),
            "region": [f"r{k:02}" for k in random.integers(regions, size=rows)],
            "fuel": random.choice(["diesel", "petrol"], rows),
            "years": random.uniform(0.5, 2, rows),
            "agent": random.integers(40, size=rows),
            "w": random.integers(1, 4, rows),
        }
    )
    z = 1 - 0.6 * np.log(table.age) + 0.3 * table.power + np.log(table.years)
    z += 0.3 * (table.region == "r01")
    table["y"] = {
        "linear": lambda: z + random.normal(size=rows) * table.years,
        "poisson": lambda: random.poisson(np.exp(z)),
        "gamma": lambda: random.gamma(3, np.exp(z) / 3) * 1000,
        "logistic": lambda: random.binomial(1, 1 / (1 + np.exp(-z))),
    }[family]()
    return table


def oracle(formula, table, family, offset=0.0, weights=None, **cov):
    if family == "linear":
        return smf.wls(
            formula, table.assign(y=table.y - offset), weights=1 if weights is None else weights
        ).fit(**cov)
    model = smf.glm(
        formula, table, offset=offset + 0 * table.y, family=ORACLES[family], var_weights=weights
    )
    return model.fit(tol=1e-13, **cov)


def ours(theirs):
    """statsmodels' values, under our names."""
    spelt = {
        name.replace("[T.", "[").replace("np.", "").replace("Intercept", "intercept"): value
        for name, value in theirs.items()
    }
    return pytest.approx(spelt, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("family", ["linear", *ORACLES])
@pytest.mark.parametrize("cov", ["classic", "robust", "cluster"])
@pytest.mark.parametrize(("rows", "regions"), [(600, 3), (3000, 20)])
def test_estimates_errors_and_likelihoods(family, cov, rows, regions):
    table = policies(family, rows, regions=regions)
    options = {"cluster": "agent"} if cov == "cluster" else {"cov": cov}
    fit = tw.regress(
        table,
        "y",
        features=["log(age)", "region", "power"],
        family=family,
        offset="log(years)",
        **options,
    )
    kinds = {
        "robust": {"cov_type": "HC0"},
        "cluster": {"cov_type": "cluster", "cov_kwds": {"groups": table.agent}},
    }
    theirs = oracle(
        "y ~ np.log(age) + region + power", table, family, np.log(table.years), **kinds.get(cov, {})
    )
    factor = np.sqrt(rows / theirs.df_resid) if cov == "robust" else 1
    assert fit.success
    assert fit.params == ours(theirs.params)
    assert fit.stderr == ours(theirs.bse * factor)
    if cov != "robust":
        assert fit.pvalues == ours(theirs.pvalues)
    bic = theirs.bic if family == "linear" else theirs.bic_llf
    assert (fit.loglik, fit.aic, fit.bic) == pytest.approx((theirs.llf, theirs.aic, bic), rel=1e-8)
    residuals = theirs.resid if family == "linear" else theirs.resid_response
    assert fit.residuals == pytest.approx(residuals.to_numpy(), rel=1e-6, abs=1e-7)
    assert fit.predict(table) == pytest.approx((table.y - residuals).to_numpy(), rel=1e-6, abs=1e-7)
    if family != "linear":
        assert fit.reduced_chi2 == pytest.approx(theirs.pearson_chi2 / theirs.df_resid)
        assert fit.r2 == pytest.approx(1 - theirs.deviance / theirs.null_deviance)


@pytest.mark.parametrize("family", ["linear", "poisson", "gamma"])
def test_weights(family):
    table = policies(family)
    fit = tw.regress(table, "y", features=["age", "power"], family=family, weights="w")
    theirs = oracle("y ~ age + power", table, family, weights=table.w)
    assert fit.stderr == ours(theirs.bse)
    assert fit.loglik == pytest.approx(theirs.llf)


@pytest.mark.parametrize("family", list(ORACLES))
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_many_rows_of_arrays_with_an_offset(family, form):
    table = policies(family, 40_000)
    x, offset = table[["age", "power"]].to_numpy(), np.log(table.years.to_numpy())
    fit = tw.regress(
        form(x), table.y, family=family, offset=offset, cluster=table.region + table.fuel
    )
    groups = {
        "cov_type": "cluster",
        "cov_kwds": {"groups": pd.factorize(table.region + table.fuel)[0]},
    }
    theirs = oracle("y ~ age + power", table, family, offset, **groups)
    assert [fit.intercept, *fit.coef] == pytest.approx(theirs.params.to_numpy(), rel=1e-6)
    assert np.roll(list(fit.stderr.values()), 1) == pytest.approx(theirs.bse.to_numpy(), rel=1e-5)
    assert fit.predict(x, offset=offset) == pytest.approx(theirs.mu, rel=1e-6)
    with pytest.raises(tw.InputError, match="pass offset="):
        fit.predict(x)


def test_proportions_with_their_trials():
    table = policies("logistic").assign(w=lambda t: t.w * 5)
    events = np.random.default_rng(1).binomial(table.w, 1 / (1 + np.exp(3 - 0.5 * table.power)))
    fit = tw.regress(
        table.assign(y=events / table.w), "y", features=["power"], family="logistic", weights="w"
    )
    counts = np.column_stack([events, table.w - events])
    theirs = sm.GLM(counts, sm.add_constant(table.power), sm.families.Binomial()).fit()
    assert list(fit.stderr.values()) == pytest.approx(theirs.bse.to_numpy()[::-1])
    assert fit.loglik == pytest.approx(theirs.llf)


@pytest.mark.parametrize(
    "features",
    [
        ["region", "power", "region:power"],
        ["region", "region:power"],
        ["region", "fuel", "region:fuel"],
        ["region", "region:fuel"],
        ["age:power", "fuel:age:power"],
        ["region", "fuel", "age", "region:fuel:age"],
    ],
)
def test_interactions_are_coded_as_in_r(features):
    table = policies("linear")
    fit, theirs = (
        tw.regress(table, "y", features=features),
        smf.ols("y ~ " + " + ".join(features), table).fit(),
    )
    assert fit.success
    if "region:fuel:age" not in features:  # without its margins, the same columns have many codings
        assert sorted(fit.params.values()) == pytest.approx(sorted(theirs.params))
    assert fit.predict(table) == pytest.approx(theirs.fittedvalues.to_numpy())


def test_cells_alone_have_their_own_means():
    table = policies("linear")
    for intercept in (True, False):
        fit = tw.regress(table, "y", features=["region:fuel"], intercept=intercept)
        assert (fit.success, len(fit.params)) == (True, 6)
        assert fit.predict(table) == pytest.approx(
            table.groupby(["region", "fuel"]).y.transform("mean")
        )


def test_a_name_wins_over_a_formula_and_text_is_never_run():
    table = {"a": [1.0, 2, 3, 5], "b": [2.0, 1, 5, 3], "a*b": [0.0, 1, 0, 1], "y": [0.0, 2, 0, 2]}
    assert tw.regress(table, "y", features=["a*b"]).params["a*b"] == pytest.approx(2)
    with pytest.raises(tw.InputError, match="no column"):
        tw.regress(table, "y", features=["__import__('os').getpid()"])


@pytest.mark.parametrize(("rows", "seed"), [(40, 0), (300, 1), (300, 2), (90_000, 3)])
def test_huber_fits_coefficients_and_scale_together(rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3))
    y = x @ [1, -2, 3] + 5 + random.standard_t(1.5, rows)
    fit, theirs = tw.regress(x, y, family="huber"), HuberRegressor(alpha=0, tol=1e-12).fit(x, y)
    residuals = fit.residuals / fit.scale
    pulls = residuals.clip(-1.35, 1.35)
    assert (fit.success, fit.cov) == (True, "robust")
    assert [*fit.coef, fit.scale] == pytest.approx([*theirs.coef_, theirs.scale_], rel=1e-3)
    assert (pulls @ x / rows, np.mean(pulls**2)) == (
        pytest.approx([0] * 3, abs=1e-8),
        pytest.approx(1),
    )
    ones = sm.add_constant(x, prepend=False)
    bread = np.linalg.inv(ones.T @ (ones * (abs(residuals) < 1.35)[:, None]))
    covariance = bread @ (ones.T * pulls**2 @ ones) @ bread * fit.scale**2 * rows / (rows - 4)
    assert fit.covariance == pytest.approx(covariance, rel=1e-6)


def test_typed_losses():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 2))
    y = x @ [1, 2] + 3 + random.standard_cauchy(500)
    cauchy = tw.regress(x, y, family=tw.Family("log(1 + (y - mu)^2)"))
    theirs = scipy.optimize.least_squares(
        lambda b: y - x @ b[:2] - b[2], [1, 2, 3], loss="cauchy", xtol=1e-14, ftol=1e-14
    )
    assert cauchy.success
    assert list(cauchy.params.values()) == pytest.approx(theirs.x, abs=1e-6)
    assert pickle.loads(pickle.dumps(cauchy)).stderr == cauchy.stderr
    median = tw.regress(x, y, family=tw.Family("abs(y - mu)"))
    best = sm.QuantReg(y, sm.add_constant(x)).fit(p_tol=1e-10)
    assert np.abs(median.residuals).sum() <= np.abs(best.resid).sum() * (1 + 1e-7)
    counts = random.poisson(np.exp(x @ [0.5, 0.2] + 5))
    typed = tw.regress(x, counts, family=tw.Family("exp(mu) - y*mu"))
    built_in = tw.regress(x, counts, family="poisson", cov="robust")
    assert typed.params == pytest.approx(built_in.params)
    assert typed.stderr == pytest.approx(built_in.stderr)


@pytest.mark.parametrize(
    ("family", "loss"), [("poisson", "exp(mu) - y*mu"), ("logistic", "log(1 + exp(mu)) - y*mu")]
)
def test_a_typed_loss_that_is_not_of_the_residual(family, loss):
    table = policies(family)
    fit = tw.regress(table, "y", features=["age", "power"], family=tw.Family(loss))
    assert fit.success
    assert fit.params == pytest.approx(ours(oracle("y ~ age + power", table, family).params))


@pytest.mark.parametrize("shares", [(0, 0.5), (0.2, 0.6), (0.5, 0.5)])
def test_two_fractions_are_proportions(shares):
    table = policies("logistic")
    table["y"] = np.take(shares, table.y)
    fit = tw.regress(table, "y", features=["power"], family="logistic", weights="w")
    assert np.average(fit.predict(table) - table.y, weights=table.w) == pytest.approx(0, abs=1e-9)


def test_long_ids_of_clusters_stay_apart():
    table = policies("linear")
    short = tw.regress(table, "y", features=["age"], cluster="agent").stderr
    table["agent"] += 10**17
    for cluster in ("agent", table.agent):
        assert tw.regress(table, "y", features=["age"], cluster=cluster).stderr == pytest.approx(
            short
        )


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_clusters_of_many_rows(form):
    random = np.random.default_rng(0)
    x, groups = random.normal(3, size=(30_001, 7)), random.integers(300, size=30_001)
    y = x.sum(axis=1) + random.normal(size=300)[groups] + random.normal(size=len(x))
    theirs = sm.OLS(y, sm.add_constant(x, prepend=False)).fit("pinv", "cluster", {"groups": groups})
    assert [*tw.regress(form(x), y, cluster=groups).stderr.values()] == pytest.approx(theirs.bse)


def test_huber_on_a_constant():
    fit = tw.regress(np.arange(5.0), np.full(5, 2.0), family="huber")
    assert fit.params == pytest.approx({"x0": 0, "intercept": 2})


def test_a_level_with_no_counts_is_separated():
    table = policies("poisson").assign(y=lambda t: t.y * (t.region != "r02"))
    with pytest.warns(tw.ConvergenceWarning):
        fit = tw.regress(table, "y", features=["region", "power"], family="poisson")
    assert fit.status == "separated"
    assert [name for name, error in fit.stderr.items() if np.isnan(error)] == ["region[r02]"]


@pytest.mark.parametrize("family", ["linear", *ORACLES])
@pytest.mark.parametrize("regions", [3, 20])
def test_intervals_for_the_mean(family, regions):
    table = policies(family, regions=regions)
    fit = tw.regress(table, "y", features=["region", "power"], family=family)
    theirs = oracle("y ~ region + power", table, family).get_prediction(table[:9])
    assert np.transpose(fit.interval(table[:9], level=0.9)) == pytest.approx(
        theirs.conf_int(alpha=0.1)
    )
    if family == "linear":
        new = np.transpose(fit.interval(table[:9], "observation"))
        assert new == pytest.approx(theirs.conf_int(obs=True))


@pytest.mark.parametrize("family", ["linear", "poisson", "gamma", "logistic", "huber"])
def test_intervals_cover(family):
    random, hits, new_hits = (
        np.random.default_rng(0),
        {"robust": [], "cluster": [], "classic": []},
        [],
    )
    for _ in range(350):
        x = random.normal(size=(800, 3))
        z = x @ [0.3, 0.0, -0.2] + 5 * (family == "poisson")
        y = {
            "poisson": lambda z: random.poisson(np.exp(z)),
            "gamma": lambda z: random.gamma(2, np.exp(z) / 2),
            "logistic": lambda z: random.binomial(1, 1 / (1 + np.exp(-z))),
        }.get(family, random.normal)(z)
        for cov, found in hits.items():
            if (cov, family) != ("classic", "huber"):
                options = {"cluster": np.arange(600) // 4} if cov == "cluster" else {"cov": cov}
                fit = tw.regress(x[:600], y[:600], family=family, **options)
                low, high = np.array(list(fit.conf_int().values()))[:3].T
                found.append((low < [0.3, 0, -0.2]) & (high > [0.3, 0, -0.2]))
        if family in ("linear", "poisson", "gamma"):
            low, high = fit.interval(x[600:], "observation")
            new_hits.append((low <= y[600:]) & (y[600:] <= high))
    for found in filter(len, [*hits.values(), new_hits]):
        assert 0.93 <= np.mean(found) <= 0.97


def test_a_curve_that_is_a_line_has_a_lines_statistics():
    table = policies("linear")
    fit = tw.fit("y ~ a*power + b", table, sigma="years")
    theirs = oracle("y ~ power", table, "linear", weights=table.years**-2)
    assert (fit.loglik, fit.aic, fit.bic) == pytest.approx((theirs.llf, theirs.aic, theirs.bic))
    assert list(fit.pvalues.values()) == pytest.approx(theirs.pvalues.to_numpy()[::-1])
    assert fit.residuals == pytest.approx(theirs.resid.to_numpy())
    new = theirs.get_prediction(table, weights=table.years**-2).conf_int(obs=True)
    assert np.transpose(fit.interval(table, "observation")) == pytest.approx(new)
    robust = tw.fit("y ~ a*power + b", table, sigma="years", cov="robust")
    assert list(robust.stderr.values()) == pytest.approx(theirs.HC1_se.to_numpy()[::-1])
    (a, b), slopes = fit.params.values(), np.array([fit.params["b"] / fit.params["a"], -1])
    error = np.sqrt(slopes @ theirs.cov_params().to_numpy()[::-1, ::-1] @ slopes) / abs(a)
    assert fit.derive("-b/a") == pytest.approx((-b / a, error))


@pytest.mark.parametrize("family", ["poisson", "huber", "log(1 + (y - mu)^2)"])
def test_files_dask_and_the_command_line_agree(family, tmp_path, thalweg_command):
    import dask.dataframe as dd

    table = policies("poisson", 2000).assign(agent=lambda t: "a" + t.agent.astype(str))
    table.to_csv(path := tmp_path / "policies.csv", index=False)
    features, chosen = (
        ["log(age)", "region", "region:power"],
        family if family.isalpha() else tw.Family(family),
    )
    options = {"features": features, "family": chosen, "offset": "log(years)", "cluster": "agent"}
    fit = tw.regress(table, "y", **options)
    for other in (tw.regress(data, "y", **options) for data in (path, dd.from_pandas(table, 3))):
        assert other.params == pytest.approx(fit.params, rel=1e-6)
        assert other.stderr == pytest.approx(fit.stderr, rel=1e-6)
    words = ["--features", ",".join(features), "--family", family, "--offset", "log(years)"]
    _, out, _ = thalweg_command(
        "regress", path, "--target", "y", *words, "--cluster", "agent", "--json"
    )
    assert json.loads(out)["pvalues"] == pytest.approx(fit.pvalues, rel=1e-4)


@pytest.mark.parametrize("method", ["lbfgs", "adam"])
def test_other_methods_take_families_and_offsets(method):
    table, options = (
        policies("poisson"),
        {"features": ["power"], "family": "poisson", "offset": "log(years)"},
    )
    exact, batches = (
        tw.regress(table, "y", **options),
        {"batch_size": 50} if method == "adam" else {},
    )
    fit = tw.regress(table, "y", method=method, **options, **batches)
    assert fit.params["power"] == pytest.approx(
        exact.params["power"], abs=exact.stderr["power"] / 5
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"family": "poisson"}, "not be negative, but y is -1 in row 3"),
        ({"family": "gamma"}, "be positive, but y is 0 in row 2"),
        ({"family": "logistic"}, "two values"),
        ({"features": ["log(x)"]}, r"log\(x\) is not finite in row 1"),
        ({"offset": "log(x)"}, "offset is not finite in row 1"),
        ({"features": ["log(z)"]}, "nor 'z'"),
        ({"features": ["x*y"]}, "include the target"),
        ({"cov": "cluster"}, "needs cluster="),
        ({"family": "huber", "cov": "classic"}, "no variance"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(tw.InputError, match=words):
        tw.regress({"x": [0.0, 1, 2, 3], "y": [2.0, 0, -1, 5]}, "y", **options)
