"""Notation from machine learning, Wolfram and NumPy is read as it was meant, or is refused."""

import math
import re
from math import e, exp, log

import numpy as np
import pytest
import sympy

import thalweg as tw
from thalweg.formula import names

X, Y = 0.7, 1.3


@pytest.mark.parametrize(
    ("text", "value"),
    {
        "Gamma[x] + Floor[3x] + Ceiling[y]": math.gamma(X) + 2 + 2,
        "Sinc[x] + Power[x, 3] + Max[x, y] + Sin[x]^2": math.sin(X) / X
        + X**3
        + Y
        + math.sin(X) ** 2,
        "Log[2, x] + Log[y] + Log[Log[2, 8], y]": log(X, 2) + log(Y) + log(Y, 3),
        "Sum[x^i, {i, 1, 3}] + Product[y + k, {k, 0, 1}]": X + X**2 + X**3 + Y * (Y + 1),
        "sum([x**i for i in range(1, 3)]) + y": X + X**2 + Y,
        "f(x, y) = x^2 + xy + 2xy^2": X * X + X * Y + 2 * X * Y * Y,
        "f(x, y) = -20exp(x) + e + e^y": -20 * exp(X) + e + exp(Y),
        r"f({\boldsymbol {x}}, y) = x^{(y)} + e^{(2)} + \exp(y)": X**Y + e * e + exp(Y),
        "max (x, y) + min(x, y)": X + Y,
    }.items(),
)
def test_it_is_read(text, value):
    formula = tw.Formula(text)
    assert formula({"xy"[k]: (X, Y)[k] for k in range(len(formula.variables))}) == pytest.approx(
        value
    )


@pytest.mark.parametrize(
    ("text", "variables"),
    {
        "exp(-E/T)": "E T",
        "a^T*b + T": "T a b",
        "P*(1 + r)^T": "P T r",
        "2^T x + E^2": "E T x",
        "a^`T` b + `E`^a": "E T a b",
        "max_x - min_rate*x": "max_x min_rate x",
        "`Gamma`[1] + gamma[2]": "Gamma[1] gamma[2]",
        r"\sum_{i=1}^{2} x_{i1}": "x_1_1 x_2_1",
        r"f({\boldsymbol {x}})=\sum _{i=1}^{2}x_i^2": "x_1 x_2",
    }.items(),
)
def test_its_variables(text, variables):
    assert tw.Formula(text).variables == tuple(variables.split())


def test_a_declared_name_is_a_variable():
    assert tw.Formula("a^T*E^a*minimize", ["a", "T", "E", "minimize"])(2, 3, 5, 1) == 200
    assert tw.Formula("minimize - x", ["minimize", "x"])(3, 1) == 2


@pytest.mark.parametrize(
    ("text", "mend"),
    {
        r"\sum_{i=1}^{3} (w x^{(i)} - y^{(i)})^2": "as a subscript",
        r"x_j^{\left(2\right)}": "as a subscript",
        r"\frac{1}{2} x^T A x - b^T x": "transpose",
        "w^{T}x + b": "transpose",
        "w^Tx + b": "transpose",
        r"\theta^Tx": "transpose",
        r"w^{\mathsf{T}} x": "transpose",
        r"w^\top x": "product of vectors",
        "(a*x - b)^T*(a*x - b)": "transpose",
        r"\sum_{i=1}^{2} x_{1i}": "write 1,i",
        r"\sum_{i=1}^{2} x_{ik}": "holds the index i",
        "E^(x^2)": "write exp(...)",
        "Log(2, x)": "log(x, b) or Log[b, x]",
        "minimize x^2 + y^2": "leave out minimize",
        "Maximize -x^2": "leave out Maximize",
        "min_x (x - 1)^2": "leave out min_x",
        r"\min_x (x-1)^2": "leave out",
        r"\max_{x \in R} x": r"leave out \max",
        "np.max(x, 0)": "np.maximum(a, b)",
        "½x²": "write (1/2)",
        "∛x": "write cbrt(...)",
        "floor[3x]": "write floor(...)",
        "BesselJ[0, x]": "unknown function",
        "Gamma[2]*x": "`Gamma`[...] for an element",
        "sum(x[i]**2 for i in range(1, 4, 2))": "no step",
        "f(x, y) = 1/xy": "1/(x*y) or (1/x)*y",
    }.items(),
)
def test_it_is_refused(text, mend):
    with pytest.raises(ValueError, match=re.escape(mend)):
        tw.Formula(text)


def test_an_element_needs_no_space():
    assert tw.Formula("A[1, 2]^2")({"A[1,2]": 3}) == 9
    assert tw.Formula("A[1,2] - x", ["x", "A[1,2]"])(1, 3) == 2


@pytest.mark.parametrize(
    "text",
    [
        "cbrt(x)",
        r"\sqrt[5]{x}",
        "x*cbrt(x + 1)",
        r"x \sqrt[5]{x + 1}",
        r"\sin(\sqrt[7]{x^3})",
        "-where(x < 0, -sqrt(-x), x - log(x))",
    ],
)
def test_printed_derivatives_read_back_on_both_sides_of_zero(text):
    x, slope = np.array([-8.0, 8.0]), tw.Formula(text).diff()
    for derivative in (slope, slope.diff()):
        assert tw.Formula(str(derivative))(x) == pytest.approx(derivative(x))
        assert tw.Formula(derivative.latex())(x) == pytest.approx(derivative(x))


def test_the_cube_root_is_real_in_sympy_too():
    root, x = tw.Formula("cbrt(x)"), sympy.Symbol("x")
    assert str(root.diff()) == "1/(3*cbrt(x)**2)"
    assert root.to_sympy().diff(x).subs(x, -8) == sympy.Rational(1, 12)
    assert sympy.lambdify(x, root.to_sympy())(-8) == tw.Formula(root.to_sympy())(-8) == -2


def test_printed_powers_are_not_taken_for_other_notation():
    formula = tw.Formula("a^T*b*E^b", ["E", "T", "a", "b"])
    assert tw.Formula(formula.plain_text())(2, 3, 4, 5) == 4**3 * 5 * 2**5


@pytest.mark.parametrize("name", sorted({*names.FUNCTIONS.values()} - {"power"}))
def test_latex_reads_back(name):
    two = name in names.ARGUMENTS or name in names.ANY_ARGUMENTS
    formula = tw.Formula(f"{name}({'x, 2' if two else 'x'})^2")
    assert tw.Formula(formula.latex())(X) == pytest.approx(formula(X), nan_ok=True)


@pytest.mark.parametrize("count", [12, 501])
def test_sums_are_printed_in_natural_order(count):
    terms = [f"x_{{{i}}}^{{2}}" for i in range(1, count + 1)]
    assert tw.Formula(f"sum(x_i^2, i=1..{count})").latex() == " + ".join(terms)


def test_a_difference_in_latex_is_no_product():
    with pytest.raises(tw.InputError, match="reads as a difference"):
        tw.Formula(r"\frac{1}{2} k \Delta x^2")
    assert tw.Formula(r"\Delta \cdot x^2 + \Delta").variables == ("Delta", "x")


def test_c_s_absolute_value_and_scipy_s_pi():
    assert tw.Formula("fabs(x)*scipy.constants.pi")(-2) == pytest.approx(6.283185307)
