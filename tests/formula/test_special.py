"""Special functions and their derivatives against mpmath, wherever a formula runs."""

import itertools
import subprocess
import sys

import mpmath
import numpy as np
import pytest
import scipy.special
import sympy

import thalweg as tw


def voigt(x, σ, γ):
    z = (γ - 1j * x) / (σ * mpmath.sqrt(2))
    return (mpmath.exp(z * z) * mpmath.erfc(z)).real / (σ * mpmath.sqrt(2 * mpmath.pi))


def exact(function, point, digits=42):
    """The value, the gradient, and the upper triangle of the Hessian."""
    axes = range(len(point))
    picks = [c for n in range(3) for c in itertools.combinations_with_replacement(axes, n)]
    with mpmath.workdps(digits):
        at = [mpmath.mpf(x) for x in point]
        return [float(mpmath.diff(function, at, [p.count(j) for j in axes])) for p in picks]


def computed(f, *point):
    return np.array(
        [f(*point), *f.gradient(*point), *f.hessian(*point)[np.triu_indices(len(point))]]
    )


GAMMAS = [1e-8, 0.3, 1.4616, 2.5, 9.9, 150.0, -0.3, -2.5001, -7.000001]
UNARY = {
    "sinc(x)": (mpmath.sinc, [0.0, 1e-9, -1e-4, 0.02, 0.9999, 1.0, -1.0001, 7.0, 1e5]),
    "erfcx(x)": (
        lambda x: mpmath.exp(x * x) * mpmath.erfc(x),
        [-20.0, -1.0, 0.0, 0.5, 3.0, 6.999, 7.001, 30.0, 1e4, 1e12],
    ),
    "erfc(x)": (mpmath.erfc, [-3.0, 0.1, 20.0]),
    "gamma(x)": (mpmath.gamma, GAMMAS),
    "lgamma(x)": (lambda x: mpmath.log(abs(mpmath.gamma(x))), [*GAMMAS, 1e10]),
    "digamma(x)": (mpmath.digamma, [*GAMMAS, 1e10]),
    "polygamma(2, x)": (lambda x: mpmath.psi(2, x), [0.3, 4.0, 80.0, -1.3]),
    "polygamma(12, x)": (lambda x: mpmath.psi(12, x), [0.3, 4.0, 80.0, -1.3]),
}


@pytest.mark.parametrize("text", UNARY)
def test_functions_of_one_variable(text):
    function, points = UNARY[text]
    f, expected = tw.Formula(text), [exact(function, [x], 40) for x in points]
    close = {"rtol": 5e-12, "atol": 1e-300}
    np.testing.assert_allclose([computed(f, x) for x in points], expected, **close)
    np.testing.assert_allclose(computed(f, np.array(points)).T, expected, **close)
    f.with_gradient.point.ready(10**6)  # from here on it is compiled
    np.testing.assert_allclose([computed(f, x) for x in points], expected, **close)


VOIGT = [
    *itertools.product([0.3, -4.0, 9.8, 10.0, 35.0, 1e7], [1.0], [1e-25, 1e-4, 1.3, 1.5, 9.5]),
    *itertools.product([0.1, 3.0], [1e-3, 1e-9], [1.0]),
    (6e-9, 1e-9, 2e-9),
    (2.0, 1.0, -0.1),
    (12.0, 1.0, -0.1),
]


def test_voigt():
    f, expected = tw.Formula("voigt(x, s, g)", ["x", "s", "g"]), [exact(voigt, p) for p in VOIGT]
    for found in ([computed(f, *point) for point in VOIGT], computed(f, *np.transpose(VOIGT)).T):
        np.testing.assert_allclose(np.array(found)[:, 0], np.array(expected)[:, 0], rtol=1e-13)
        np.testing.assert_allclose(np.array(found)[:, :4], np.array(expected)[:, :4], rtol=1e-10)
        np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("x", [0.0, 0.7, 12.0])
def test_voigt_with_one_width_of_zero(x):
    f = tw.Formula("voigt(x, s, g)", ["x", "s", "g"])
    np.testing.assert_allclose(computed(f, x, 1.0, 0.0), exact(voigt, (x, 1, 0), 50), 1e-10, 1e-45)
    lorentz = exact(voigt, (x, 1e-30, 2), 90)
    np.testing.assert_allclose(computed(f, x, 0.0, 2.0), lorentz, rtol=1e-13, atol=1e-25)


def test_voigt_is_scipys_everywhere():
    x, σ, γ = np.random.default_rng(0).standard_normal((3, 2000)) * [[8], [1], [1]]
    found = tw.Formula("voigt(x, s, g)")(x=x, s=σ, g=γ)
    sound = abs(γ / σ) < 30
    np.testing.assert_allclose(found[sound], scipy.special.voigt_profile(x, σ, γ)[sound], 1e-9)


@pytest.mark.parametrize("text", [*UNARY, "voigt(x, 2x, 1 + x)", "voigt_dispersion(x, 2x, 1 + x)"])
def test_sympy_and_printing(text):
    f, x = tw.Formula(text), sympy.Symbol("x")
    value, slope, curvature = computed(f, 0.7)
    assert tw.Formula(f.to_sympy())(0.7) == pytest.approx(value)
    assert float(f.to_sympy().subs(x, 0.7)) == pytest.approx(value)
    assert float(f.to_sympy().diff(x).subs(x, 0.7)) == pytest.approx(slope)
    if "12" not in text:
        assert tw.Formula(str(f.diff("x", "x")))(0.7) == pytest.approx(curvature)


def test_constants_need_no_variable():
    assert tw.Formula("gamma(6) + sinc(0) + erfcx(0) + lgamma(2)")() == 122
    with pytest.raises(tw.InputError, match="undefined"):
        tw.Formula("gamma(0)")


def test_the_names_are_still_variables():
    f = tw.Formula("gamma*x + sinc + voigt(x - 1, sigma, gamma) + lgamma^2")
    assert f.variables == ("gamma", "lgamma", "sigma", "sinc", "x")
    assert tw.Formula("gamma(1 - x)", ["gamma", "x"])(2, 4) == -6
    assert tw.Formula("gamma*Gamma(x)")(2, 4) == 12
    for text, declared in [("gamma*gamma(1 - x)", None), ("gamma(2x)", ["gamma", "x"])]:
        with pytest.raises(tw.InputError, match=r"gamma\*\(...\) for a product, or Gamma\("):
            tw.Formula(text, declared)


def test_solvers():
    lowest = float(mpmath.findroot(mpmath.digamma, 1.5))
    assert tw.minimize("gamma(x)", {"x": 3}).x["x"] == pytest.approx(lowest)
    assert tw.minimize("-sinc(x) - voigt(y - 2, 1, 1)", [1, 0]).x == pytest.approx([0, 2], abs=1e-6)
    runs = tw.multistart("lgamma(x) + (y - 1)^2", [[0.2, 0], [5, 2], [1, -1]])
    assert runs.best.fun == pytest.approx(float(mpmath.loggamma(lowest)))
    held = tw.minimize("x", {"x": 1}, constraints="erfcx(x) <= 0.01")
    assert scipy.special.erfcx(held.x["x"]) == pytest.approx(0.01)


@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_a_line_is_fitted_without_a_start(unit):
    x = np.linspace(480, 530, 300) * unit
    y = 40 * scipy.special.voigt_profile(x - 503 * unit, 1.5 * unit, 0.8 * unit) * unit + 1
    fit = tw.fit("y ~ A*voigt(x - m, sigma, gamma) + c", {"x": x, "y": y})
    expected = {"A": 40 * unit, "m": 503 * unit, "sigma": 1.5 * unit, "gamma": 0.8 * unit, "c": 1}
    assert fit.params == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("function", "text", "point"),
    [
        (scipy.special.erfcx, "erfcx(a)", [1e5]),
        (scipy.special.erfcx, "erfcx(a)", [0.5]),
        (scipy.special.gamma, "gamma(a)", [-1.3]),
        (scipy.special.gammaln, "lgamma(a)", [0.4]),
        (np.sinc, "sinc(pi*a)", [1e-7]),
        (scipy.special.voigt_profile, "voigt(a, b, c)", [1.0, 0.7, 0.4]),
        (scipy.special.voigt_profile, "voigt(a, b, c)", [300.0, 0.7, 0.4]),
    ],
)
@pytest.mark.parametrize("copies", [1.0, np.ones(40)])
def test_traced_functions_have_the_same_derivatives(function, text, point, copies):
    def mean(p):
        return np.mean(function(*[x * copies for x in p]))

    f, point = tw.Formula(text), np.array(point)
    np.testing.assert_allclose(tw.grad(mean)(point), f.gradient(*point), rtol=1e-11)
    np.testing.assert_allclose(tw.hessian(mean)(point), f.hessian(*point), rtol=1e-10)


def test_scipy_is_imported_only_when_needed():
    script = (
        "import sys, thalweg as tw; tw.minimize('erfc(x) + x^2 - sinc(x)', [1]);"
        "assert 'scipy.special' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
