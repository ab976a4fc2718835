import pickle
import random

import mpmath
import numpy as np
import pytest
import sympy

import thalweg as tw
from thalweg.formula.names import ANY_ARGUMENTS, ARGUMENTS, FUNCTIONS

MPMATH = {name: getattr(mpmath, name) for name in FUNCTIONS.values() if hasattr(mpmath, name)} | {
    "log2": lambda x: mpmath.log(x, 2),
    "abs": abs,
    "max": max,
    "min": min,
    "softplus": lambda x: mpmath.log(1 + mpmath.exp(x)),
    "logaddexp": lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)),
}
NAMES = sorted(set(FUNCTIONS.values()))


def random_formula(rng, depth):
    """Text, and the same function in mpmath."""
    if depth == 0:
        c = round(rng.uniform(0.2, 2), 2)
        return rng.choice(
            [("x", lambda x, y: x), ("y", lambda x, y: y), (f"({c}x)", lambda x, y: c * x)]
        )
    (a, f), (b, g) = random_formula(rng, depth - 1), random_formula(rng, rng.randrange(depth))
    name, n = rng.choice(NAMES), rng.choice([2, 3, -1, 0.5, 1.5, 0.3])
    call = f"{name.replace('power', 'pow')}({a}, {b})", lambda x, y: MPMATH[name](f(x, y), g(x, y))
    if name not in (*ARGUMENTS, *ANY_ARGUMENTS):
        call = f"{name}({a})", lambda x, y: MPMATH[name](f(x, y))
    return rng.choice(
        [
            (f"({a} + {b})", lambda x, y: f(x, y) + g(x, y)),
            (f"({a} - 2{b})", lambda x, y: f(x, y) - 2 * g(x, y)),
            (f"({a}*{b})", lambda x, y: f(x, y) * g(x, y)),
            (f"({a}/{b})", lambda x, y: f(x, y) / g(x, y)),
            (f"({a}^{n})", lambda x, y: f(x, y) ** n),
            *[call] * 4,
        ]
    )


def test_random_formulas_equal_mpmath():
    rng, seen = random.Random(1), ""
    for _ in range(350):
        text, exact = random_formula(rng, rng.randint(1, 3))
        point = rng.uniform(0.1, 1.9), rng.uniform(0.1, 1.9)
        f = tw.Formula(text, ["x", "y"])
        if not abs(f(*point)) < 1e6:
            continue
        with mpmath.workdps(40):
            expected = [
                float(mpmath.diff(exact, point, n))
                for n in [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
            ]
        close = pytest.approx(expected, rel=1e-8, abs=1e-9)
        assert [f(*point), *f.gradient(*point), *f.hessian(*point)[np.triu_indices(2)]] == close, (
            text
        )
        assert f.gradient(np.full(11, point[0]), point[1])[:, -1] == pytest.approx(
            expected[1:3], rel=1e-8, abs=1e-9
        )
        printed = tw.Formula(str(f.diff("x")), ["x", "y"])
        assert printed(*point) == pytest.approx(expected[1], rel=1e-7, abs=1e-8), text
        seen += text
    assert [name for name in NAMES if f"{name}(" not in seen] == ["power"]


def test_reference_problems_equal_sympy(mgh):
    for problem in mgh:
        f = tw.Formula(problem["formula"])
        symbols = sympy.symbols(f.variables, real=True)
        exact = sympy.sympify(problem["formula"], dict(zip(f.variables, symbols, strict=True)))
        x = np.array(problem["start"]) + 0.1
        at = dict(zip(symbols, x, strict=True))
        expected = [float(exact.diff(s).xreplace(at)) for s in symbols[:3]]
        np.testing.assert_allclose(f.gradient(x)[:3], expected, rtol=1e-9, err_msg=problem["name"])


@pytest.mark.parametrize(
    ("text", "point", "value", "slopes"),
    [
        ("abs(x)", [0], 0, [0]),
        ("max(x, 0)", [0], 0, [0.5]),
        ("sqrt(x^2 + y^2)", [0, 0], 0, [0, 0]),
        ("log(1 + exp(x))", [800], 800, [1]),
        ("log(2exp(x) + exp(y) + 1)", [-900, 900], 900, [0, 1]),
        ("log1p(e^x)", [800], 800, [1]),
        ("softplus(x)", [-800], 0, [0]),
        ("1/(1 + exp(-x))", [-800], 0, [0]),
        ("a/(1 + 2exp(-x))^2", [1, -800], 0, [0, 0]),
        ("a*exp(x)/(1 + exp(x))", [2, 800], 2, [1, 0]),
        ("-log(1 - 1/(1 + exp(-x)))", [800], 800, [1]),
        ("log(cosh(x)) + log(2)", [-800], 800, [-1]),
        ("tanh(x)", [800], 1, [0]),
        ("a*x^b", [2, 1.5, 0], 0, [0, 0, 0]),
        ("x^n", [2, 0], 0, [0, 0]),
        ("x^n", [0, 0], 1, [-np.inf, 0]),
        ("log(x)", [-1], np.nan, [np.nan]),
        ("max(sqrt(x), 1) + 0y", [-1, 0], np.nan, [np.nan, np.nan]),
    ],
)
def test_hard_slopes(text, point, value, slopes):
    f = tw.Formula(text)
    np.testing.assert_allclose([f(*point), *f.gradient(*point)], [value, *slopes], atol=1e-12)
    np.testing.assert_allclose(
        f.gradient(*np.repeat([point], 3, axis=0).T)[:, 0], slopes, atol=1e-12
    )
    np.testing.assert_allclose([f.diff(name)(*point) for name in f.variables], slopes, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "point"),
    [
        ("1e-200/x + y", (1e-160, 1)),
        ("1e200/x + y", (1e160, 1)),
        ("x**2/y", (1e-100, 1e-156)),
        ("y**2/x", (1e186, 1e88)),
        ("1e-200*log(x) + 1e200*log(y)", (1e-180, 1e180)),
        ("x*log(x) + y**1.5", (1e-200, 1e-200)),
        ("log(x*y) + x*y", (1e-100, 1e-90)),
        ("(x*y)**0.1", (1e100, 1e90)),
        ("1e-200*x**-1.3 + y", (1e-110, 1)),
    ],
)
def test_second_derivatives_where_the_square_of_a_divisor_is_no_float(text, point):
    symbols = sympy.symbols("x y", positive=True)
    exact = sympy.hessian(sympy.sympify(text, dict(zip("xy", symbols, strict=True))), symbols)
    expected = np.array(sympy.lambdify(symbols, exact, "mpmath")(*map(mpmath.mpf, point)).tolist())
    traced = eval(f"lambda x, y: {text}", {"log": np.log})
    known = np.eye(2, dtype=bool) | ("log(x*y)" not in text)  # the other cancels to its rounding
    for found in (tw.Formula(text).hessian(*point), tw.hessian(lambda v: traced(*v))(point)):
        np.testing.assert_allclose(found[known], expected[known].astype(float), rtol=1e-12)


def test_arrays_broadcast():
    f, x, y = tw.Formula("x^2*y + sin(y)"), np.arange(13)[:, None], np.linspace(0, 1, 6)[::2]
    np.testing.assert_allclose(f(x=x, y=y), x**2 * y + np.sin(y))
    np.testing.assert_allclose(f.gradient(x=x, y=y), [2 * x * y, x**2 + np.cos(y)])
    assert f.hessian(x=x, y=y).shape == (2, 2, 13, 3)
    assert f(x=[], y=1).shape == (0,)
    many = np.linspace(0, 1, 2_000_001)
    np.testing.assert_allclose(f(many, many), many**3 + np.sin(many), rtol=1e-14)


def test_a_long_formula_is_the_same_in_lanes():
    f = tw.Formula(" + ".join(f"cos(x{i}*x{i + 1})" for i in range(400)))
    points = np.random.default_rng(0).standard_normal((401, 5))
    np.testing.assert_allclose(f(points), np.cos(points[1:] * points[:-1]).sum(axis=0))
    np.testing.assert_allclose(f.gradient(points)[:, 4], f.gradient(points[:, 4]), atol=1e-14)


@pytest.mark.parametrize(
    "call",
    [
        {"x": 1},
        {"x": 1, "y": 2, "z": 3},
        {"x": "1", "y": 2},
        {"x": 1j, "y": 2},
        {"x": [1, 2], "y": [1, 2, 3]},
    ],
)
def test_bad_values_are_refused(call):
    with pytest.raises(tw.InputError):
        tw.Formula("x + y")(**call)


def test_sympy_in_and_out():
    x, y = sympy.symbols("x y", positive=True)
    expression = (
        sympy.Rational(1, 3) * x**2 / y + sympy.Max(x, 2) * sympy.sqrt(2) + sympy.E**x * sympy.pi
    )
    f = tw.Formula(expression)
    assert sympy.simplify(f.to_sympy() - expression) == 0
    assert f.diff(y).to_sympy() == expression.diff(y)
    assert f(x=3, y=2) == pytest.approx(float(expression.subs({x: 3, y: 2})))
    assert tw.Formula(sympy.Poly(x**2 + 1, x, y)).gradient(2, 5).tolist() == [4, 0]
    assert pickle.loads(pickle.dumps(f.diff(x, y)))(3, 2) == pytest.approx(-0.5)
    for bad in (
        sympy.I * x,
        sympy.zeta(x),
        x > 1,
        sympy.Function("f")(x),
        x + sympy.Symbol("x"),
        sympy.oo + x,
    ):
        with pytest.raises(tw.InputError):
            tw.Formula(bad)


def test_printing_never_forms_a_huge_number():
    assert "x" in str(tw.Formula("((2x)^1000)^1000000").diff("x"))
