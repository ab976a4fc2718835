"""The pictures of a fit, read back from their artists."""

import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from matplotlib.figure import Figure
from matplotlib.legend import Legend

import thalweg as tw
from thalweg.fit.digits import with_error


def drawn(picture, fit, **options):
    ax = picture(fit, ax=Figure().add_subplot(), **options)
    ax.figure.draw_without_rendering()
    return ax


def power_law(x):
    noise = np.random.default_rng(0).normal(size=len(x))
    return tw.fit("y ~ a*x^b", {"x": x, "y": 3 * x**0.75 * (1 + noise / 100)})


@pytest.mark.parametrize(
    ("x", "scale"),
    [
        (np.linspace(0.001, 10, 50), "linear"),
        (np.geomspace(1, 20, 50), "linear"),
        (np.geomspace(0.01, 1000, 50), "log"),
        (np.append(0, np.geomspace(0.01, 1000, 50)), "symlog"),
    ],
)
def test_scales_follow_the_data(x, scale):
    ax = drawn(tw.plot.fit, fit := power_law(x))
    assert ax.get_xscale() == ax.get_yscale() == drawn(tw.plot.residuals, fit).get_xscale() == scale
    assert drawn(tw.plot.fit, fit, xscale="linear").get_xscale() == "linear"
    assert drawn(tw.plot.fit, fit, yscale="log").get_yscale().endswith("log")


def test_scales_that_cannot_be_drawn():
    fit = tw.regress(-np.arange(1.0, 9), np.arange(8.0) ** 2)
    with pytest.raises(tw.InputError, match="positive values"):
        drawn(tw.plot.fit, fit, xscale="log")
    with pytest.raises(tw.InputError, match="yscale"):
        drawn(tw.plot.fit, fit, yscale="ln")


def test_the_values_are_on_the_picture():
    ax = drawn(tw.plot.fit, fit := power_law(np.linspace(1, 9, 30)))
    words = [text.get_text() for box in ax.findobj(Legend) for text in box.get_texts()]
    (line,) = (word for word in words if word.startswith(" b = "))
    value, error = map(float, line[5:].split("±"))
    assert error == pytest.approx(fit.stderr["b"], rel=0.05)
    assert value == pytest.approx(fit.params["b"], abs=0.05 * error)


def test_values_are_rounded_to_their_errors():
    assert with_error(1234.5678, 0.0123) == "1234.568 ± 0.012"
    assert with_error(98765.0, 1234.0) == "98800 ± 1200"
    assert with_error(0.5, np.nan) == "0.5"


def test_counts_have_deviance_residuals():
    random = np.random.default_rng(0)
    x, offset, weights = random.normal(size=(80, 2)), random.random(80), random.integers(1, 4, 80)
    y = random.poisson(np.exp(1 + x[:, 0] / 2 + offset))
    fit = tw.regress(x, y, family="poisson", offset=offset, weights=weights)
    theirs = sm.GLM(y, sm.add_constant(x), sm.families.Poisson(), offset, var_weights=weights).fit()
    quantiles, left = drawn(tw.plot.qq, fit).lines[0].get_data()
    np.testing.assert_allclose(left, np.sort(theirs.resid_deviance), atol=1e-6)
    np.testing.assert_allclose(quantiles, scipy.stats.norm.ppf((np.arange(80) + 0.5) / 80))


@pytest.mark.parametrize(
    ("model", "title", "measured"),
    [
        (r"\ln y = \frac{a x}{b + x}", "log(y) ~ a*x/(b + x)", "log(y)"),
        (r"$y \sim a x^{b}$", "y ~ a*x^b", "y"),
        ("y = a * x**b", "y = a * x**b", "y"),
    ],
)
def test_latex_is_shown_as_plain_text(model, title, measured):
    x = np.linspace(1, 9, 30)
    ax = drawn(tw.plot.fit, tw.fit(model, {"x": x, "y": np.exp(2 * x / (3 + x))}))
    assert (ax.get_title(), ax.get_ylabel()) == (title, measured)


def test_a_setting_of_each_group_leaves_its_curve_to_be_drawn():
    t, dose = np.tile(np.linspace(0, 5, 20), 3), np.repeat([1.0, 2, 4], 20)
    table = {"t": t, "dose": dose, "y": 3 * (1 - np.exp(-0.5 * dose * t)), "run": dose}
    ax = drawn(tw.plot.fit, tw.fit("y ~ a*(1 - exp(-k*dose*t))", table, by="run", shared=["k"]))
    times, values = ax.lines[-1].get_data()
    assert ax.get_xlabel() == "t"
    assert values == pytest.approx(3 * (1 - np.exp(-2 * times)))
