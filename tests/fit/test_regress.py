import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm

import thalweg as tw
from thalweg.solve.methods import NAMES, RULE_NAMES

may_fail = pytest.mark.filterwarnings("ignore::thalweg.ConvergenceWarning")
both_families = pytest.mark.parametrize("family", ["linear", "logistic"])


def sample(rows, width, family="linear", seed=0):
    """Correlated, badly scaled and off centre; the last column is rare, and rows are sorted."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, width)) + random.standard_normal((rows, 1))
    x = x[np.argsort(x[:, 0])]
    x[:, -1] = np.isin(np.arange(rows), random.choice(rows, 24, replace=False))
    z = x @ random.uniform(-0.5, 0.5, width)
    y = (
        z + random.standard_normal(rows)
        if family == "linear"
        else z + random.logistic(size=rows) > 0
    )
    x[:, :-1] = (x[:, :-1] + 3) * np.logspace(-2, 2, width - 1)
    return x, y.astype(float)


def assert_like_statsmodels(fit, x, y, weights=None, *, intercept=True):
    x = np.asarray(x, float)
    x = np.column_stack([x, np.ones(len(x))]) if intercept else x
    if fit.family == "linear":
        other = sm.WLS(y, x, 1 if weights is None else weights).fit(method="qr")
        assert (fit.rss, fit.r2) == pytest.approx((other.ssr, other.rsquared))
    else:
        other = sm.GLM(y, x, sm.families.Binomial(), var_weights=weights).fit(tol=1e-13)
        assert fit.deviance == pytest.approx(other.deviance)
    assert fit.success
    np.testing.assert_allclose(
        list(fit.params.values()), other.params, rtol=1e-6, atol=1e-7 * other.bse.min()
    )
    np.testing.assert_allclose(list(fit.stderr.values()), other.bse, rtol=1e-6)
    np.testing.assert_allclose(list(fit.conf_int(0.9).values()), other.conf_int(0.1), rtol=1e-5)


def test_certified_coefficients(reference):
    for problem in json.loads((reference / "nist_linear/index.json").read_text()):
        path, shift = reference / f"nist_linear/{problem['name']}.csv", problem["intercept"]
        fit = tw.regress(path, "y", intercept=shift)
        digits = min(problem["float64_digit_ceiling"] - 0.5, 13)
        np.testing.assert_allclose(
            np.roll([*fit.params.values()], shift), problem["certified"], rtol=10**-digits
        )
        np.testing.assert_allclose(
            np.roll([*fit.stderr.values()], shift), problem["certified_sd"], rtol=1e-6, atol=1e-9
        )


@pytest.mark.parametrize(
    ("name", "target", "options"),
    [
        ("winequality-red", "quality", {"sep": ";"}),
        ("penguins", "body_mass_g", {}),
        ("bank", "y", {"sep": ";"}),
        ("sao_paulo_traffic", "Slowness in traffic (%)", {"sep": ";", "decimal": ","}),
    ],
)
def test_real_tables_equal_statsmodels(reference, name, target, options):
    frame = pd.read_csv(path := reference / f"tables/{name}.csv", **options).dropna()
    y = frame.pop(target)
    fit = tw.regress(path, target, family="logistic" if name == "bank" else "linear")
    x = pd.get_dummies(frame, prefix_sep="[", drop_first=True)[
        [n.removesuffix("]") for n in fit.params][:-1]
    ]
    assert_like_statsmodels(
        fit, x, (y == "yes").to_numpy(float) if name == "bank" else y.to_numpy()
    )


FORMS = {
    "c": lambda x: x,
    "fortran": np.asfortranarray,
    "float32": lambda x: x.astype(np.float32),
    "fortran float32": lambda x: np.asfortranarray(x, np.float32),
    "some columns": lambda x: np.hstack([x, x])[:, : x.shape[1]],
    "every other": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "csr": scipy.sparse.csr_array,
    "coo": scipy.sparse.coo_matrix,
}


@both_families
@pytest.mark.parametrize("rows", [203, 30_001])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_x(form, rows, family):
    x, y = sample(rows, 7, family)
    fit = tw.regress(given := FORMS[form](x), y, family=family)
    assert_like_statsmodels(fit, given if isinstance(given, np.ndarray) else x, y)
    z = x @ fit.coef + fit.intercept
    np.testing.assert_allclose(
        fit.predict(given), z if family == "linear" else 1 / (1 + np.exp(-z)), atol=1e-5
    )


@both_families
@pytest.mark.parametrize("rows", [300, 20_000])
@pytest.mark.parametrize("intercept", [True, False])
def test_weights_and_penalty(rows, family, intercept):
    x, y = sample(rows, 5, family)
    weights = np.random.default_rng(1).uniform(0.1, 3, rows)
    assert_like_statsmodels(
        tw.regress(x, y, family=family, weights=weights, intercept=intercept),
        x,
        y,
        weights,
        intercept=intercept,
    )
    fit = tw.regress(x, y, family=family, weights=weights, intercept=intercept, l2=7)
    pull = weights * (fit.predict(x) - y)
    np.testing.assert_allclose((pull @ x + 7 * fit.coef) / np.linalg.norm(x, axis=0), 0, atol=1e-6)
    assert pull.sum() == pytest.approx(0, abs=1e-4) if intercept else fit.intercept == 0


def test_a_mapped_x_is_not_copied(tmp_path):
    x, y = sample(400_000, 30)
    np.save(tmp_path / "x.npy", x)
    mapped, expected = np.load(tmp_path / "x.npy", mmap_mode="r"), tw.regress(x, y).coef
    tracemalloc.start()
    fit = tw.regress(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(fit.coef, expected)
    assert peak < x.nbytes / 5


@pytest.mark.parametrize("rows", [200, 50_000])
@pytest.mark.parametrize(
    ("shift", "scale", "dtype"),
    [(0, 1, float), (1.7e9, 1, float), (0, 1e-4, float), (0, 1, np.float32), (0, 1, int)],
)
def test_exact_lines(rows, shift, scale, dtype):
    x = np.arange(rows) + shift
    fit = tw.regress(x.astype(dtype), scale * (2 * x + 1))
    assert fit.success
    assert (fit.coef[0], fit.intercept) == pytest.approx((2 * scale, scale), rel=1e-6)
    assert tw.regress(scipy.sparse.csr_array(x[:, None]), 2 * x + 100).intercept == pytest.approx(
        100
    )


@may_fail
@pytest.mark.parametrize("rows", [50, 30_000])
def test_tied_columns_are_named_and_predictions_stay_right(rows):
    x, y = sample(rows, 4)
    right = tw.regress(x, y)
    for extra, named in [
        (x[:, 1] * 3, "x1, x4:"),
        (x[:, 0] + x[:, 2], "x0, x2, x4:"),
        (np.full(rows, 0.1), "x4, intercept:"),
    ]:
        fit = tw.regress(wider := np.column_stack([x, extra]), y)
        assert fit.status == "unidentifiable"
        assert f"of {named}" in fit.message
        np.testing.assert_allclose(fit.predict(wider), right.predict(x), atol=1e-7)
        assert np.isnan(fit.stderr["x4"])
        assert fit.stderr["x3"] == pytest.approx(right.stderr["x3"])


@may_fail
def test_more_columns_than_rows_gives_the_pseudo_inverse():
    random = np.random.default_rng(0)
    x, y = random.standard_normal((5, 12)), random.standard_normal(5)
    fit = tw.regress(x, y, intercept=False)
    assert fit.status == "unidentifiable"
    np.testing.assert_allclose(fit.coef, np.linalg.pinv(x) @ y)


@may_fail
def test_separation():
    fit = tw.regress([-2, -1, 1, 2], [0, 0, 1, 1], family="logistic")
    assert fit.status == "separated"
    assert "l2" in fit.message
    assert tw.regress([-2, -1, 1, 2], [0, 0, 1, 1], family="logistic", l2=1e-6).success
    assert (
        tw.regress([-2, -1, 1, 2], [0, 0, 1, 1], family="logistic", method="adam").status
        == "separated"
    )
    for rows in (300, 40_000):  # by one rare column alone
        x, y = sample(rows, 4, "logistic")
        assert (
            "separated by x3," in tw.regress(x, np.maximum(y, x[:, 3]), family="logistic").message
        )


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-4, 0), (1, 1e6)])
def test_log_odds(scale, shift):
    fit = tw.regress(
        np.repeat([0, 1], 4) * scale + shift, ["yes", *["no"] * 4, *["yes"] * 3], family="logistic"
    )
    assert fit.coef[0] == pytest.approx(np.log(9) / scale, rel=1e-9)


@may_fail
@both_families
def test_wide_sparse(family):
    random = np.random.default_rng(0)
    x = scipy.sparse.random_array((60_000, 4100), density=0.01, rng=random, format="csr")
    z = x @ random.normal(0, 0.2, 4100)
    y = z + random.standard_normal(len(z)) > 0
    for l2 in (0, 2):
        fit = tw.regress(x, y, family=family, l2=l2)
        assert fit.success
        np.testing.assert_allclose(x.T @ (fit.predict(x) - y) + l2 * fit.coef, 0, atol=1e-4)
    assert (
        "of x0, x4100:" in tw.regress(scipy.sparse.hstack([x, x[:, [0]]]), y, family=family).message
    )


TEXTBOOK = np.array([[1.0, 1], [1, 2], [2, 2], [2, 3]])
ANSWERS = TEXTBOOK @ [1, 2] + 3


@pytest.mark.parametrize("batch", [{}, {"batch_size": 4, "epochs": 200}])
def test_the_textbook_exercise(batch):
    fit = tw.regress(
        TEXTBOOK, ANSWERS, method=tw.GD(lr=0.005), start=[10.1, 15.1, -6.5], record=True, **batch
    )
    x, β = np.column_stack([TEXTBOOK, np.ones(4)]), np.array([10.1, 15.1, -6.5])
    for row in fit.path[:200]:
        np.testing.assert_allclose(row, β, rtol=1e-11)
        β = β + 0.01 * x.T @ (ANSWERS - x @ β) / 4
    if not batch:
        assert fit.success
        np.testing.assert_allclose([*fit.params.values()], [1, 2, 3], atol=1e-5)


@may_fail
def test_the_root_objective_circles_unless_the_rate_shrinks():
    options = {"loss": "rmse", "start": [10.1, 15.1, -6.5]}
    fixed = tw.regress(TEXTBOOK, ANSWERS, method=tw.GD(lr=0.01), maxiter=20_000, **options)
    assert fixed.status in ("stalled", "maxiter")
    assert "does not shrink" in fixed.message
    named = tw.regress(TEXTBOOK, ANSWERS, method="gd", **options)
    assert named.success
    np.testing.assert_allclose(named.coef, [1, 2], atol=1e-5)


@both_families
@pytest.mark.parametrize("method", NAMES[1:])
def test_every_method_by_name(method, family):
    x, y = sample(200, 4, family)
    fit, exact = (tw.regress(x, y, family=family, method=m, l2=0.01) for m in (method, "auto"))
    assert fit.success
    np.testing.assert_allclose(fit.coef, exact.coef, rtol=1e-4)


@both_families
@pytest.mark.parametrize("method", RULE_NAMES)
def test_stochastic_descent_ends_well_within_the_error_bars(method, family):
    x, y = sample(3000, 4, family)
    fit, exact = (
        tw.regress(x, y, family=family, method=method, batch_size=32),
        tw.regress(x, y, family=family),
    )
    assert fit.success
    assert (np.abs(fit.coef - exact.coef) < 0.15 * np.array([*exact.stderr.values()][:-1])).all()


@pytest.mark.parametrize("form", ["c", "fortran", "csr"])
def test_batches_follow_the_seeds_shuffle(form):
    x, y = np.split(np.random.default_rng(0).standard_normal((50, 4)) + 1, [3], axis=1)
    fit = tw.regress(
        FORMS[form](x.copy()), y, method=tw.Adam(lr=0.1), batch_size=8, epochs=3, seed=4, l2=5
    )
    random, optimizer, β, x = (
        np.random.default_rng(4),
        tw.Adam(lr=0.1),
        np.zeros(4),
        np.column_stack([x, np.ones(50)]),
    )
    for _ in range(3):
        for rows in np.split(random.permutation(50), range(8, 50, 8)):
            optimizer.update(
                β,
                2 * x[rows].T @ (x[rows] @ β - y[rows, 0]) / len(rows) + 10 / 50 * β * [1, 1, 1, 0],
            )
    np.testing.assert_allclose([*fit.params.values()], β, rtol=1e-9)


@may_fail
def test_too_high_a_rate_or_too_few_steps_is_no_success():
    x, y = sample(20_000, 4)
    assert tw.regress(x, y, method=tw.GD(lr=1), batch_size=10).status == "diverged"
    assert tw.regress(x, y, method=tw.GD(lr=1)).status == "diverged"
    assert tw.regress(x, y > 0, family="logistic", maxiter=1).status == "maxiter"


def test_a_pickled_fit_leaves_its_data_behind():
    x, y = sample(30_000, 3)
    fit = tw.regress(x, y)
    assert len(stored := pickle.dumps(fit)) < 10_000
    assert pickle.loads(stored).summary() == fit.summary()


@pytest.mark.parametrize("rows", [30, 30_000])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_what_is_not_finite_is_located(rows, bad):
    x, y = sample(rows, 3)
    x[17, 1] = bad
    with pytest.raises(tw.InputError, match=r"X\[17, 1\]"):
        tw.regress(x, y)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "probit"},
        {"family": "logistic"},
        {"loss": "rmse"},
        {"batch_size": 2},
        {"l2": -1},
        {"weights": [1, 1, -1, 1]},
        {"weights": [0, 0, 0, 0]},
        {"weights": [1, 1]},
        {"start": [1, 2]},
        {"features": ["x0"]},
        {"alpha": 1},
    ],
)
def test_bad_input(options):
    with pytest.raises(tw.InputError):
        tw.regress(TEXTBOOK, ANSWERS, **options)
