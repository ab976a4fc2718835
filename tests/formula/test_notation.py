"""Formulas as students write and paste them mean what they mean on paper, or are refused."""

import math
import pickle
import random
import re
from math import cos, e, exp, log, pi, sin, sqrt

import numpy as np
import pytest
import scipy.optimize
import sympy

import thalweg as tw

X, Y = 0.7, 1.3

PLAIN = {
    "f(x, y) = x - y": X - Y,
    "z = x*y": X * Y,
    "sin x + cos 2y": sin(X) + cos(2 * Y),
    "2 sin x cos y / ln y": 2 * sin(X) * cos(Y) / log(Y),
    "sin x^2 + sin x * y": sin(X * X) + sin(X) * Y,
    "x ln x + ln ln y + ln|x - y|": X * log(X) + log(log(Y)) + log(Y - X),
    "|sin x| + sin 2πx": sin(X) + sin(2 * pi * X),
    "sin^2(x) + cos²y + tan^3 x": sin(X) ** 2 + cos(Y) ** 2 + math.tan(X) ** 3,
    "x^{2}y + 2[x + 1] + e^{-x}": X * X * Y + 2 * (X + 1) + exp(-X),
    "np.sin(x) + math.pi*np.e**y - math.e": sin(X) + pi * exp(Y) - e,
    "np.sinc(x) + sympy.sinc(y)": np.sinc(X) + sin(Y) / Y,
    "np.maximum(x, y) + np.power(x, 3) + scipy.special.expit(0)": Y + X**3 + 0.5,
    "log(x, 2) + log(x, y) + log_10 y + log_{3}(x)": log(X, 2) + log(X, Y) + log(Y, 10) + log(X, 3),
    "floor(-x) + ceil(y) + ⌊10x⌋ + ⌈x⌉": -1 + 2 + 7 + 1,
    "x! + 2*4! + Γ(y)": math.gamma(X + 1) + 48 + math.gamma(Y),
    "where(x > 1, x, y) + where(0 < x <= 0.7, 10, 20)": Y + 10,
    "where(x > 1 and y > 1 or x == 0.7, 1, 2) + where(x != 0.7, 10, 20)": 21,
    "np.where((x > 1) | (y < 1), x, |y|)": Y,
    "sum(x^k/k!, k=0..20) + prod(y + j, j=-1..1)": exp(X) + (Y - 1) * Y * (Y + 1),
    "sum(sum(i j x, j=i+1..3), i=1..3)": 11 * X,
    "sum(e^i*x for i in range(1, 3)) + Sum(y, (i, 1, 4))": (e + e * e) * X + 4 * Y,
}
LATEX = {
    r"$f(x,y) = \frac{x^2}{2} + \sqrt{y} \cdot \left(x + 1\right)$": X * X / 2 + sqrt(Y) * (X + 1),
    r"\frac12 xy^2 + x^2y + \sqrt2x": X * Y * Y / 2 + X * X * Y + sqrt(2) * X,
    r"\sqrt[3]{-x} + \sqrt[4]{y}": -(X ** (1 / 3)) + Y**0.25,
    r"$$xe^{-x^2-y^2} + e$$": X * exp(-X * X - Y * Y) + e,
    r"\ln x\,+\;\log_2 y + \log_{10}(x)\quad": log(X) + log(Y, 2) + log(X, 10),
    r"\operatorname{erf}(x) + \mathrm{e}^{2} + \Gamma(y)": math.erf(X) + e * e + math.gamma(Y),
    r"\sin^2 x + \cos\frac{y}{2} + \sin 2\pi x": sin(X) ** 2 + cos(Y / 2) + sin(2 * pi * X),
    r"\log{\left(x \right)}^{2} + |x - y| + \left|x\right|": log(X) ** 2 + Y,
    r"\[ \max\{x, 1\} + \lfloor y \rfloor + 1.5\times10^{-3}. \]": 2.0015,
    r"\sum_{i=1}^{3} ix + 1 - \prod\limits_{k=1}^2 (y - k)": 6 * X + 1 - (Y - 1) * (Y - 2),
    r"{\displaystyle \ln\sum_{i=1}^2 e^{ix}.}": log(exp(X) + exp(2 * X)),
    r"\begin{cases} 1 & x < 0 \\ y, & \text{if } 0 \le x \leq 1 \\ 3 & \text{else} \end{cases}": Y,
}


@pytest.mark.parametrize(("text", "expected"), (PLAIN | LATEX).items())
def test_reads_as_on_paper(text, expected):
    f = tw.Formula(text)
    assert set(f.variables) <= {"x", "y"}
    f = tw.Formula(text, ["x", "y"])
    assert f(X, Y) == pytest.approx(expected, rel=1e-13)
    assert f(np.full(9, X), Y) == pytest.approx(expected, rel=1e-13)
    for again in (f.to_sympy(), f.latex()):
        assert tw.Formula(again, ["x", "y"])(X, Y) == pytest.approx(expected, rel=1e-13)
    assert tw.Formula(str(f.diff("x")), ["x", "y"])(X, Y) == pytest.approx(f.gradient(X, Y)[0])


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("f(y, z, x) = x - y", "y z x"),
        ("x[10] + x[2] + A[1,2]", ["A[1, 2]", "x[2]", "x[10]"]),
        ("f(y, x) = x[1]*x[0] + y", "y x[0] x[1]"),
        ("sum(i*x_i^2, i=1..5)", "x_1 x_2 x_3 x_4 x_5"),
        (r"\sum_{i=1}^2\sum_{j=i}^2 a_{ij}x_ix_{2j}", "a_1_1 a_1_2 a_2_2 x_1 x_2 x_4"),
        (r"\alpha x_{1} + \beta_0 + \gamma(1 - x_1)", "alpha beta_0 gamma x_1"),
        (r"\frac{V_{\max}\,\text{dose}}{K_m + mgh}", "K_m V_max dose g h m"),
        ("floor + ceil*where + sum*prod + factorial", "ceil factorial floor prod sum where"),
        ("log_2 + x_i + True", "True log_2 x_i"),
    ],
)
def test_variables(text, variables):
    expected = tuple(variables.split() if isinstance(variables, str) else variables)
    assert tw.Formula(text).variables == expected
    assert pickle.loads(pickle.dumps(tw.Formula(text))).variables == expected


def test_declared_names_decide_the_spelling():
    assert tw.Formula(r"\mu x_{1} + Km", ["μ", "x1", "Km"])(2, 3, 4) == 10
    assert tw.Formula("lambda_(x + 1)", ["lambda_", "x"])(2, 3) == 8
    assert tw.Formula("f(x, y) = x - y", ["y", "x"])(1, 5) == 4


REFUSED = {
    "sin x/2": "argument of sin is ambiguous",
    "sin 2*x": "argument of sin is ambiguous",
    "sin x y": "argument of sin is ambiguous",
    "sin x (1 + x)": "argument of sin is ambiguous",
    "ln 2 x": "argument of ln is ambiguous",
    "sqrt 2x": "argument of sqrt is ambiguous",
    r"\sin 2\sqrt{x}": "argument of sin is ambiguous",
    r"\sin\frac{\pi}{2}x": "argument of sin is ambiguous",
    r"\sin^{-1}(x)": "asin(x) (the reciprocal is sin(x)^-1)",
    "x^2!": "a^(n!) or (a^n)!",
    "x!!": "double factorial",
    "x^2 + y^2 = 1": "an equation is a constraint",
    "x = x^2": "on both sides",
    "f(x) = a*x": "uses a",
    "f(x, x) = x": "twice",
    "x[y + 1]": "x*(...) for a product",
    "x[-1]": "negative index",
    "(x + 1]": "never closed",
    "log(x, 1)": "base",
    "(x > 0)*x": "where(condition, a, b)",
    "where(x, 1, 2)": "must be a comparison",
    "where(x > 1, 2)": "two values",
    "sum(x_i)": "i=1..5",
    "sum(x_i, i=1..n)": "write a whole number",
    "sum(x_i, i=1..2.5)": "whole number",
    "sum(x_i, i=5..1)": "empty",
    "sum(x_{i-2}, i=1..3)": "negative index",
    "sum(xi^2, i=1..3)": "x_i",
    "sum(ix_i, i=1..3)": "holds the index",
    "sum(x(i), i=1..3)": "for an element",
    "x_1 + ... + x_5": "sum(",
    r"\sum_{i=1}^2 x_i + y_i": "does not reach this far",
    r"\prod_{i=1}^2 x_i y": "inside the product or after it",
    r"\sum_i x_i": "limits",
    r"2\frac{1}{2}x": "mixed number",
    r"\frac{d}{dx} x^2": "derivative",
    r"\frac{Vmax S}{Km + S}": r"\mathrm{Vmax}",
    r"\sqrt{1 - e^2}": r"\mathrm{e}",
    r"\sigma(x + 1)": "reads as a function",
    r"\frac{x}{": "never closed",
    "\frac{x}{2}": "raw string",
    "__import__.os": "backticks",
}
TOO_LONG = [
    "sum(x_i, i=1..10^12)",
    "sum(sum(sum(x, i=1..1000), j=1..1000), k=1..1000)",
    "sum(sum(x, j=1..i), i=1..100000)",
    "sum(prod(x, j=1..10^i), i=1..9)",
    " + ".join(["sum(x, i=1..200000)"] * 3),
]


@pytest.mark.parametrize(
    ("text", "said"), [*REFUSED.items(), *((t, "1,000,000") for t in TOO_LONG)]
)
def test_refused(text, said):
    with pytest.raises(tw.InputError, match=re.escape(said)):
        tw.Formula(text)


@pytest.mark.parametrize(
    "text", ["round(x)", "floor x", "x mod 2", "np.trunc(x)", "erfinv(x)", "foo(x, y)", r"\int x"]
)
def test_a_function_is_never_told_to_become_a_product(text):
    with pytest.raises(tw.InputError) as error:
        tw.Formula(text)
    assert "'*'" not in str(error.value)


def test_rosenbrocks_sum_is_scipys():
    f = tw.Formula(r"\sum_{i=1}^{11} \left[100(x_{i+1} - x_i^2)^2 + (1 - x_i)^2\right]")
    x = np.linspace(-1, 2, 12)
    np.testing.assert_allclose(f.gradient(x), scipy.optimize.rosen_der(x))
    np.testing.assert_allclose(f.hessian(x), scipy.optimize.rosen_hess(x))


def test_the_branch_that_is_not_taken_may_be_undefined():
    f, x = tw.Formula("where(x < 1, x*asin(x), log(x - 1)^2)"), np.array([0.0, 2.0])
    assert [f(x).tolist(), f.gradient(x).tolist()] == [[0, 0], [[0, 0]]]
    assert f.hessian(x).tolist() == [[[2, 2]]]
    assert tw.Formula(str(f.diff("x", "x")))(x).tolist() == [2, 2]
    assert math.isnan(tw.Formula(r"\begin{cases} x & x > 0 \end{cases}")(-1))


@pytest.mark.parametrize(
    "constraint",
    [
        "sum(x_i, i=1..2) >= 2",
        r"$\sum_{i=1}^{2} x_i \geq 2$",
        "where(x_1 >= -5, x_1, 0) + x_2 == 2",
        r"2 \le x_{1} + x_{2} \le 3!",
    ],
)
def test_constraints(constraint):
    result = tw.minimize("f(x_2, x_1) = x_1^2 + 3x_2^2", [1, 1], constraints=constraint)
    assert result.x == pytest.approx([0.5, 1.5])


STEPPED = ["floor(x)", "x + floor(x)", "ceil(x) - x/2", "floor(x)^2", "floor(x) + (x - 3.5)^2"]
STEPPED += ["where(x < 0, x^2 - 1, x^2)", "(x - 1)^2 + floor(x)"]
STEPPED += ["where(x > 1, x, 5 - x)", "where(x < 1, -x, -2x)", "where(x > 2, 1, x^2 - 9)"]


@pytest.mark.filterwarnings("ignore::thalweg.ConvergenceWarning")
@pytest.mark.parametrize("text", STEPPED)
@pytest.mark.parametrize("start", [0.5, 2.0, 3.7])
@pytest.mark.parametrize("how", [{}, {"method": "adam"}, {"constraints": "x <= 50"}])
def test_a_success_on_steps_is_a_local_minimum(text, start, how):
    f = tw.Formula(text)
    result = tw.minimize(f, [start], maxiter=3000, **how)
    around = f(np.minimum(result.x[0] + np.linspace(-1e-4, 1e-4, 201), 50))
    assert not result.success or result.fun <= around.min() + 1e-7


def random_expression(rng, depth):
    symbols = sympy.symbols("x y alpha x_1")
    if not depth:
        return rng.choice([*symbols, *symbols, sympy.Rational(rng.randint(-5, 9), 2), sympy.pi])
    a, b = random_expression(rng, depth - 1), random_expression(rng, rng.randrange(depth))
    names = "sin cos tan exp log sqrt atan sinh tanh asinh erf Abs floor ceiling gamma factorial"
    function, power = getattr(sympy, rng.choice(names.split())), rng.choice([2, 3, -1, -2, 0.5])
    options = [lambda: a + b, lambda: a - b, lambda: a * b, lambda: a / b, lambda: function(a)] * 3
    options += [lambda: a ** sympy.Rational(power), lambda: function(a) ** 2, lambda: 2.5 * a**b]
    options += [lambda: sympy.Max(a, b), lambda: sympy.Piecewise((a, symbols[0] > b), (b, True))]
    options += [lambda: sympy.cbrt(a), lambda: sympy.Sum(a / sympy.Symbol("k"), ("k", 1, 3))]
    return rng.choice(options)()


def samples(rng, count):
    """Expressions with a point at which every part of them is real, and their values there."""
    while count:
        point = {name: rng.uniform(0.2, 1.9) for name in ("x", "y", "alpha", "x_1")}
        numbers = {sympy.Symbol(name): sympy.Float(value) for name, value in point.items()}
        try:
            expression = random_expression(rng, rng.randint(1, 3))
            parts = (p for p in sympy.postorder_traversal(expression) if isinstance(p, sympy.Expr))
            values = [
                float(p.xreplace(numbers).doit())
                for p in parts
                if len(p.free_symbols - {*numbers}) == 0
            ]
        except TypeError, ValueError, OverflowError:
            continue
        if all(abs(value) < 1e3 for value in values):
            count -= 1
            yield expression, point, values[-1]


def test_what_sympy_prints_reads_back():
    refused, count = [], 400
    for expression, point, value in samples(random.Random(0), count):
        for text in (str(expression), sympy.latex(expression)):
            try:
                f = tw.Formula(text, list(point))
            except tw.InputError:
                refused.append(text)
            else:
                assert f(point) == pytest.approx(value, rel=1e-9, abs=1e-12), text
    assert len(refused) < 0.03 * 2 * count, refused


def test_any_notation_gives_a_formula_or_an_input_error():
    rng, texts = random.Random(0), [*PLAIN, *LATEX, *REFUSED]
    pieces = [re.findall(r"\\?[A-Za-z]+|[0-9]+|.", text) for text in texts]
    accepted = 0
    for _ in range(4000):
        parts = list(rng.choice(pieces))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(parts) + 1)
            parts[at : at + rng.randrange(3)] = rng.choices(rng.choice(pieces), k=rng.randrange(3))
        try:
            tw.Formula("".join(parts))
            accepted += 1
        except tw.InputError:
            pass
    assert 200 < accepted < 3000
