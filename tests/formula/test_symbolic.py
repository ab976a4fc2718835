"""SymPy's objects mean here what they mean to SymPy, or are refused."""

import pickle

import pytest
import sympy
from sympy.codegen import cfunctions
from sympy.physics import units

import thalweg as tw
from thalweg.formula.names import ANY_ARGUMENTS, ARGUMENTS, FUNCTIONS

x, y, i = sympy.symbols("x y i")
a = sympy.IndexedBase("a")


def test_a_logarithm_keeps_its_base():
    assert tw.Formula(sympy.log(x, 10, evaluate=False))(100) == pytest.approx(2)
    assert tw.Formula(sympy.log(x, y, evaluate=False))(8, 2) == pytest.approx(3)
    assert tw.Formula(cfunctions.log10(x))(100) == 2


@pytest.mark.parametrize("name", ["sigmoid", "sin", "Max", "add", "re", "Heaviside", "Pow"])
def test_a_users_function_is_not_replaced_by_ours(name):
    for function in (type(name, (sympy.Function,), {}), sympy.Function(name)):
        with pytest.raises(tw.InputError, match="not one of SymPy's own"):
            tw.Formula(function(x) + 1)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_survives_a_round_trip(name):
    two = FUNCTIONS[name] in (*ARGUMENTS, *ANY_ARGUMENTS)
    f = tw.Formula(f"{name}(x, 2x)" if two else f"{name}(x)")
    back = tw.Formula(f.to_sympy())
    assert [back(0.4), back(1.6)] == pytest.approx([f(0.4), f(1.6)], nan_ok=True)


def test_elements_are_variables():
    expression = sympy.Sum((a[i] - i) ** 2, (i, 9, 10))
    f = tw.Formula(expression)
    assert f.variables == ("a[9]", "a[10]")
    assert f.diff(a[9]).to_sympy() == expression.doit().diff(a[9])
    assert tw.Formula(str(f)).variables == f.variables
    assert pickle.loads(pickle.dumps(f))({a[9]: 9, a[10]: 12}) == 4
    assert tw.Formula(a[1] - a[2], [a[2], a[1]])(1, 3) == 2
    assert tw.minimize(expression, {a[9]: 0, a[10]: 0}).x["a[10]"] == pytest.approx(10)
    assert tw.Formula(sympy.MatrixSymbol("M", 2, 2)[0, 1] ** 2)({"M[0, 1]": 3}) == 9


def test_a_symbol_keeps_its_spelling():
    micro = sympy.Symbol("\u00b5")
    f = tw.Formula(2 * micro, [micro])
    assert f.variables == ("\u00b5",)
    assert f({"\u03bc": 1}) == 2


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (x + sympy.Dummy("x"), "two different"),
        (a[1] + sympy.Symbol("a[1]"), "two different"),
        (a[i] * i, "indices"),
        (sympy.Symbol("A", commutative=False) * x, "commute"),
        (sympy.Poly(x**2 + 3, x, modulus=5), "modulus"),
        (sympy.Heaviside(x, 1), "Heaviside"),
        (units.meter * x, "Quantity"),
        (x + sympy.O(x**2), "Order"),
    ],
)
def test_refused(expression, cause):
    with pytest.raises(tw.InputError, match=cause):
        tw.Formula(expression)
