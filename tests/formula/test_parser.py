import math
import random
import re

import numpy as np
import pytest

import thalweg as tw

X, Y = 0.7, 1.3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x^2+1", X**2 + 1),
        ("-x^2", -(X**2)),
        ("2^3^2 x", 512 * X),
        ("2x^2", 2 * X**2),
        ("100(y-x^2)^2", 100 * (Y - X**2) ** 2),
        ("(x+1)(x-1)", X * X - 1),
        ("(x+1)^2(x-1)", (X + 1) ** 2 * (X - 1)),
        ("x(x+1)", X * (X + 1)),
        ("1/2*x", X / 2),
        ("x/y/2 - y - 1", X / Y / 2 - Y - 1),
        ("1e-3x", X / 1000),
        ("2pi x", 2 * math.pi * X),
        ("2πx", 2 * math.pi * X),
        ("pi(x+1)", math.pi * (X + 1)),
        ("x^2 y", X**2 * Y),
        ("2^-x*y", 2**-X * Y),
        ("x**-2", X**-2),
        ("x−1", X - 1),
        ("x²y⁻¹", X**2 / Y),
        ("2×x + 2·y ÷ 4", 2 * X + Y / 2),
        ("√x + √(x+1)y", math.sqrt(X) + math.sqrt(X + 1) * Y),
        ("2|x-y||x| + ||x|-1|", 2 * (Y - X) * X + 1 - X),
        ("x\u00a0+\n1", X + 1),
        ("ln(x) + log10(x)", math.log(X) + math.log10(X)),
        ("e^x + 2e^(-y)", math.exp(X) + 2 * math.exp(-Y)),
        ("Sin(x)cos(y)", math.sin(X) * math.cos(Y)),
        ("ACOS(x) + ArcSin(x) + Abs(x)", math.pi / 2 + X),
        ("Atan2(y, x)", math.atan2(Y, X)),
        ("pi(2)^2 x + x(1.5) + x(2y)", 4 * math.pi * X + 1.5 * X + 2 * X * Y),
        ("max(x, y, 1) - arctan(x)", Y - math.atan(X)),
    ],
)
def test_reads_as_a_mathematician_does(text, expected):
    f = tw.Formula(text, variables=["x", "y"])
    assert f(x=X, y=Y) == pytest.approx(expected, rel=1e-14)
    assert tw.Formula(text)(*[X, Y][: len(tw.Formula(text).variables)]) == f(X, Y)


@pytest.mark.parametrize(
    "name", ["E", "I", "S", "N", "beta", "gamma", "lambda", "θ", "x1", "rate", "속도", "e", "self"]
)
def test_ordinary_variables(name):
    f = tw.Formula(f"3*{name}^2")
    assert f.variables == (name,)
    assert f(**{name: 2}) == 12
    assert tw.Formula(str(f.diff(name)))(2) == 12


def test_order_of_variables():
    assert tw.Formula("x10 + x2 + a - a + d*x + e").variables == ("a", "d", "e", "x", "x2", "x10")
    assert tw.Formula("x - y", variables=["y", "z", "x"]).gradient(1, 2, 3).tolist() == [-1, 0, 1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("1/2x", r"1/\(2\*x\) or \(1/2\)\*x"),
        ("a/b (c+1)", "ambiguous"),
        ("2^2x", r"2\^\(2\*x\) or 2\^2\*x"),
        ("x^2y", "ambiguous"),
        ("√2x", "ambiguous"),
        ("x^2+2xy+y^2", r"x\*y"),
        ("x1x2 + x1 + x2", r"x1\*x2"),
        ("sinx", r"sin\(x\)"),
        ("e^x + e", r"exp\("),
        ("sinn(x)", r"did you mean 'sin'"),
        ("rate(x+1)", "unknown function"),
        ("sin + x", "is a function"),
        ("ln(x, 2)", "one argument"),
        ("x+1/0", "character 4"),
        ("x/(1-1)", "division by zero"),
        ("x^2 # y", "character 5"),
        ("(x+1", "never closed"),
        ("x+1)", "character 4"),
        ("1,5x", "decimals take a point"),
        ("x 2", "sign is missing"),
        ("x +", "ends"),
        ('__import__("os")', "character"),
        ("9^9^9", "too large"),
        ("1e999x", "too large"),
        (" ", "empty"),
        pytest.param("x+" * 500_000 + "x", "1,000,000", id="long"),
        pytest.param("(" * 201 + "x" + ")" * 201, "200", id="deep"),
        pytest.param("-" * 5000 + "x", "200", id="signs"),
        pytest.param("x^" * 5000 + "x", "200", id="tower"),
        pytest.param("+".join(f"v{i}" for i in range(20_001)), "20,000", id="wide"),
    ],
)
def test_refused(text, said):
    with pytest.raises(tw.InputError, match=said):
        tw.Formula(text)


@pytest.mark.parametrize(
    ("text", "mends"),
    [
        ("(x(1)-1)^2+(x(2)-3)^2", ["x1 for", "x*1 for"]),
        ("b(1)*t + b(2)", ["b1 for", "b*1 for"]),
        ("2e(1)", ["2*e1 for"]),
        ("A(1, 2)", ["A1_2 for"]),
        ("`a b`(3)", ["`a b3`", "`a b`*3"]),
        ("beta(1)*t", ["write beta1"]),
        ("1.5x10^-3*y", ["1.5e-3", "1.5*x10"]),
        ("1.5x10^-3*x9", ["1.5e-3"]),
        ("y/2x10^n", ["(2*10^...)"]),
        ("3X10⁸ + 2X10**2", ["3e8"]),
        ("y/1.5x10^3 + x1", ["1.5e3"]),
        ("1.5x10-3", ["1.5e-3"]),
        ("1.5 x 10^-3", ["write * in its place"]),
        ("1d-3*x", ["1e-3", "1*d - 3"]),
        ("2.5D+04*x", ["2.5e+04"]),
        ("1.0d0*x + 2.5d1", ["1.0e0", "1.0*d0"]),
        ("x^1.5d0", ["1.5e0"]),
        ("log^(n+1)(x)", ["write log(x)^(n+1),"]),
        ("tan^-1(y)", ["atan(y)", "tan(y)^-1"]),
        ("sin^(-1)(y)", ["asin(y)", "sin(y)^-1"]),
        ("Sepal.Length^2", ["`Sepal.Length`"]),
        ("x.^2", ["^ without the dot"]),
        ("5%*x", ["0.05", "a - b*floor(a/b)"]),
    ],
)
def test_the_mend_keeps_the_meaning(text, mends):
    with pytest.raises(tw.InputError, match=".*".join(map(re.escape, mends))):
        tw.Formula(text)


@pytest.mark.parametrize(
    ("text", "declared", "mend"),
    [("Atan(x)", "A", "A*tan("), ("b(1)*x", "b", "b1"), ("Sec(1 + x)", "Sec", "Sec*(")],
)
def test_declaring_does_not_settle_a_bracket(text, declared, mend):
    with pytest.raises(tw.InputError, match=re.escape(f"write {mend}")):
        tw.Formula(text, [declared, "x"])


@pytest.mark.parametrize(
    ("text", "declared", "at_two"),
    [
        ("+".join(f"2x{k}^2" for k in range(1, 11)), None, 80),
        ("2x10^2 + x10", None, 10),
        ("2x10^-1", ["x10"], 1),
        ("2d - 3", None, 1),
        ("2d-3", ["d"], 1),
        ("2d1 + 3d2", None, 10),
        ("d1 + 0.5d2", None, 3),
        ("sin(2*pi*ft) + sin(2π tau)", None, 0),
    ],
)
def test_what_only_resembles_other_notation_stays(text, declared, at_two):
    f = tw.Formula(text, declared)
    assert f(*[2] * len(f.variables)) == pytest.approx(at_two)


def test_declaring_settles_a_name():
    assert tw.Formula("x + xy(y)", variables=["x", "y", "xy"])(1, 2, 3) == 7
    assert tw.minimize("(xy - x)^2 + (y - 1)^2 + x^2", {"x": 1, "y": 0, "xy": 0}).success
    assert tw.Formula("`flow rate` * `e`^x").variables == ("e", "flow rate", "x")
    for declare in (
        lambda: tw.Formula("e^x", ["x", "e"]),
        lambda: tw.minimize("e^x", {"x": 0, "e": 1}),
    ):
        with pytest.raises(tw.InputError, match=r"exp\("):
            declare()


def test_the_largest_formulas_work():
    f = tw.Formula(" + ".join(f"(x - {i})^2" for i in range(20_000)))
    assert f.gradient(0.0)[0] == -19_999 * 20_000
    deep = tw.Formula("sin(" * 200 + "x" + ")" * 200)
    assert np.isfinite(deep.diff("x")(0.5))


def test_any_text_gives_a_formula_or_an_input_error():
    pieces = [
        *"xye12.0+-*/^()|,² √π`",
        "sin",
        "max(",
        "exp(",
        "1e9",
        "pi",
        "**",
        "⁻",
        "é",
        "\0",
        "\ud800",
    ]
    rng, accepted = random.Random(0), 0
    for _ in range(20_000):
        try:
            tw.Formula("".join(rng.choices(pieces, k=rng.randint(1, 9))))
            accepted += 1
        except tw.InputError:
            pass
    assert 500 < accepted < 19_000
