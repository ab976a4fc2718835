"""`success` means a minimum, and a minimum means `success`."""

import numpy as np
import pytest
from problems import BEALE, PROBLEMS, ROSENBROCK

import thalweg as tw
from thalweg.solve.methods import NAMES

pytestmark = [
    pytest.mark.filterwarnings("ignore::thalweg.ConvergenceWarning"),
    pytest.mark.usefixtures("black_boxes"),
]
scaled = pytest.mark.parametrize("factor", [1, 1e10, 1e-10])


def assert_solved(problem, factor, tolerance):
    result = tw.minimize(f"{factor}*({problem['formula']})", problem["start"])
    assert result.success, problem["name"]
    assert any(result.fun / factor - m <= tolerance * abs(m) + 1e-10 for m in problem["minima"]), (
        problem["name"]
    )


@scaled
def test_reference_problems(mgh, factor):
    for problem in mgh:
        assert_solved(problem, factor, 1e-6)


@scaled
@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda p: p["name"])
def test_more_problems(problem, factor):
    assert_solved(problem, factor, 1e-5)  # the paper prints six digits


@scaled
@pytest.mark.parametrize(
    ("text", "start", "value"),
    [
        ("x^2 - y^2 + y^4", [0, 0], -0.25),
        ("x^2 - y^2 + y^4", [1, 0], -0.25),
        ("x^4 - y^4 + y^6", [0, 0], -4 / 27),
        ("cos(x)", [0], -1),
        ("cos(x)", [1e-30], -1),
        ("cos(x)", [1e9], -1),
        ("-exp(-(x - 6)^2)", [0], -1),
        ("x*log(x)", [3], -1 / np.e),
        ("x^4", [1], 0),
        ("(x - 3)^8 + y^2", [1, 1], 0),
        ("x^4 - 4x^3 + 6x^2 - 4x + 1", [3], 0),
        ("abs(x - 1) + y^2", [3, 2], 0),
        ("sqrt(x^2 + y^2)", [1, 2], 0),
        ("abs(x - y) + 0.1(x + y - 2)^2", [0, 0], 0),
        ("10abs(y - x^2) + (1 - x)^2", [-1.2, 1], 0),
        ("abs(x) + abs(y) + abs(z) + abs(x + y + z - 1)", [3, 2, 1], 1),
        ("max(x, 0)", [1], 0),
        ("max(x, 0)^2 + y^2", [1, 1], 0),
        ("(x + y - 1)^2", [3, -20], 0),
        ("(x^2 + y^2 - 1)^2", [0, 0], 0),
        ("x^2*y^2", [1, 2], 0),
        ("x - x + y^2", [1, 1], 0),
        ("x^3 - 3x", [2], -2),
        (ROSENBROCK, [1e4, 1e4], 0),
        (BEALE, [0, 0], 0),
    ],
)
def test_minima_of_every_kind(text, start, value, factor):
    result = tw.minimize(f"{factor}*({text})", start)
    assert result.status == "converged"
    assert result.fun / factor == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "start", "x"),
    [
        ("1e-8*(x - 5)^2", [0], [5]),
        ("1e12 + (x - 5)^2 + 10(y - 3)^2", [0, 0], [5, 3]),
        ("1e20 + (x - 5)^2 + 1e-9(y - 3)^2", [0, 0], [5, 3]),
        ("1e200(x - 1)^2", [0], [1]),
        ("(1e9x - 1)^2 + (1e-9y - 1)^2", [0, 0], [1e-9, 1e9]),
        ("(1 - 1e6x)^2 + 100(1e-6y - (1e6x)^2)^2", [-1.2e-6, 1e6], [1e-6, 1e6]),
        ("(x - 1e9)^2 + (y - 1)^2", [1e9 + 50, 0], [1e9, 1]),
    ],
)
def test_scale_offset_and_units_do_not_matter(text, start, x):
    result = tw.minimize(text, start)
    assert result.success
    np.testing.assert_allclose(result.x, x, rtol=1e-8)


@scaled
@pytest.mark.parametrize(
    ("text", "start"),
    [
        *[
            (text, [0])
            for text in (
                "x",
                "x^3",
                "-x^3",
                "exp(x)",
                "1 + exp(x)",
                "tanh(x)",
                "exp(-x^2)",
                "sin(x) + x",
            )
        ],
        *[(text, [1]) for text in ("-log(x)", "log(x)", "1/x", "x^3", "log(abs(x - 3))")],
        *[(text, [0, 0]) for text in ("x*y", "x^3 - 3x*y^2", "(y - x^2)(y - 2x^2)", "x^5 + y^2")],
        *[
            (text, [1, 1])
            for text in (
                "x^3 + y^2",
                "exp(-x) + y^2",
                "exp(-x - y) + (x - y)^2",
                "-x + (y - x^2)^2",
            )
        ],
        ("1/x", [-1]),
        ("-1/(x^2 + y^2)", [1, 2]),
        ("(x*y - 1)^2 + x^2", [1, 1]),
    ],
)
def test_no_minimum_is_said_so(text, start, factor):
    result = tw.minimize(f"{factor}*({text})", start)
    assert not result.success
    assert "no minimum that way" in result.message
    assert np.isfinite(result.fun)


@pytest.mark.parametrize(
    ("text", "start"),
    [("-exp(-(x - 600)^2)", [0]), ("y^2 - exp(-(x - 600)^2)", [0, 1]), ("x - x", [1])],
)
def test_flat_ground_is_a_plateau(text, start):
    assert tw.minimize(text, start).status == "plateau"


@pytest.mark.parametrize("gtol", [None, 1e-6])
@pytest.mark.parametrize("method", NAMES[1:])
def test_a_chosen_method_stays_at_a_saddle(method, gtol):
    result = tw.minimize("x^2 - y^2 + y^4", [1, 0], method, gtol=gtol)
    assert result.status == "saddle"
    np.testing.assert_allclose(result.x, 0, atol=1e-6)


def test_a_saddle_hidden_among_many_variables():
    curvatures = np.linspace(1, 100, 3000)
    curvatures[1234] = -0.5

    def function(x):
        return curvatures @ x**2 + (x**4).sum(), 2 * curvatures * x + 4 * x**3

    x0 = np.where(curvatures > 0, 1.0, 0.0)
    assert tw.minimize(function, x0, "lbfgs", jac=True).status == "saddle"
    result = tw.minimize(function, x0, jac=True)
    assert result.success
    assert result.fun == pytest.approx(-1 / 16)


def test_rates_that_are_wrong():
    wild = tw.minimize("x^2 + 2y^2", [1, 1], tw.GD(lr=0.6))
    assert (wild.status, wild.fun) == ("diverged", 3)
    assert tw.minimize("x^2 + 2y^2", [1, 1], tw.GD(lr=0.6), maxiter=50).status == "diverged"
    assert tw.minimize("x^2 + 2y^2", [1, 1], tw.GD(lr=1e-9)).status == "maxiter"
    assert tw.minimize("1e20 + x^2", [1], tw.GD(lr=1e-20)).status == "stalled"
    assert "circling" in tw.minimize("x^2", [1], tw.GD(lr=1)).message
    assert tw.minimize("-exp(-(x - 6)^2)", [0], tw.GD()).status == "plateau"
    assert "NaN" in tw.minimize("x*log(x)", [3], tw.GD(lr=5)).message


def test_lower_ground_that_was_passed_is_reported():
    result = tw.minimize("x^4 - 4x^2 + x", [-2.5], tw.Momentum(lr=0.01))
    assert result.success
    assert result.x[0] == pytest.approx(1.347, abs=1e-3)
    assert "lower ground" in result.message
    assert "lower ground" not in tw.minimize(ROSENBROCK, [-1.2, 1], "adam").message


def test_a_warning_comes_with_every_failure_but_a_fixed_run(recwarn):
    tw.minimize("x^2", [1], tw.GD(), gtol=0, maxiter=3)
    assert not recwarn
    with pytest.warns(tw.ConvergenceWarning, match="no minimum"):
        tw.minimize("x", [0])


@pytest.mark.parametrize(
    "valley", ["exp(-x - y) + (x - y)^2", "exp(-x) + (x - y)^2", "softplus(-x - y) + (2x - y)^2"]
)
def test_a_valley_that_levels_off_is_no_minimum_from_any_start(valley):
    f, starts = tw.Formula(valley), np.random.default_rng(0).uniform(-5, 5, (300, 2))
    assert not any(tw.minimize(f, start).success for start in starts)
    for method in ("auto", "lbfgs", "cg", "adam"):
        assert not tw.multistart(f, starts, method, maxiter=3000).success.any()


@pytest.mark.filterwarnings("ignore::thalweg.ConvergenceWarning")
def test_a_rule_that_has_not_moved_a_gentle_variable_is_no_success():
    race = tw.compare("(x - 1e-9)^2*1e18 + (y - 3e8)^2/1e16", [0, 0])
    assert all(result.fun < 1e-6 or not result.success for result in race.values())


@pytest.mark.filterwarnings("ignore::thalweg.ConvergenceWarning")
def test_a_rule_that_runs_down_from_a_saddle_is_not_said_to_be_on_it():
    assert "saddle" not in {result.status for result in tw.compare("x^2 - y^2", [1, 0.1]).values()}
    assert tw.minimize("x^2 - y^2", [1, 0], "gd").status == "saddle"


@pytest.mark.parametrize("method", ["auto", "lbfgs", "gd"])
@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("(x - 1)^2 + floor(100x)/100", [2]),
        ("(x - 2)^2 + floor(x)", [2.5]),
        ("(x - 2)^2 + floor(x)", [1.5]),
        ("(x - 2)^2 + floor(x) + (y - x)^2", [2.5, 1]),
    ],
)
def test_a_bottom_that_a_jump_cuts_off_is_no_minimum(text, start, method):
    assert tw.minimize(text, start, method=method).status == "stalled"


@pytest.mark.parametrize(
    ("text", "start", "x"),
    [
        ("(x - 2.5)^2 + floor(x)", 2.7, 2.5),
        ("max(x, 0) + x^2", -1, 0),
        ("(x - 2)^2 + ceil(x)", 1.5, 2),
    ],
)
def test_a_minimum_near_a_jump_or_at_a_kink_is_one(text, start, x):
    result = tw.minimize(text, [start])
    assert (result.status, result.x[0]) == ("converged", pytest.approx(x, abs=1e-7))


@pytest.mark.parametrize("height", [1, 2])
def test_the_end_of_a_piece_is_no_saddle(height):
    result = tw.minimize(f"where(x >= 1, (x - 1)^2 + {height}, x^2)", [3], method=tw.GD(lr=0.1))
    assert (result.status, result.x[0]) == ("stalled", pytest.approx(1))


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize(("a", "b"), [(1, 1), (1, 2), (2, 2), (3, 2)])
def test_a_corner_with_no_slope_is_left(a, b, offset):
    result = tw.maximize(f"{offset} + p^{a}*q^{b}*(1 - p - q)", [0, 0], bounds=[(0, 1)] * 2)
    assert result.success
    assert result.x == pytest.approx(np.array([a, b]) / (a + b + 1))


@pytest.mark.parametrize("unit", [3e4, 5e4])
def test_a_product_of_factors_in_large_units_leaves_its_start_at_zero(unit):
    random = np.random.default_rng(0)
    columns, effect = random.normal(0, 0.1, (120, 58)), random.normal(size=120)
    y = effect + random.normal(size=120)

    def loss(p):
        return np.sum((columns @ p[2:] + effect * (p[0] / unit) * (p[1] / unit) - y) ** 2)

    result = tw.minimize(loss, np.zeros(60))
    assert result.success
    assert result.fun == pytest.approx(np.linalg.lstsq(np.c_[columns, effect], y)[1][0])
