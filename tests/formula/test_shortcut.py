"""A call at one point takes a way of its own, which must be unseen but for its speed."""

import gc
import math
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import thalweg as tw

TEXT = "x*exp(y) + log(x)"


def by_hand(x, y):
    e = math.exp(y)
    return x * e + math.log(x), [e + 1 / x, x * e], [[-1 / x**2, e], [e, x * e]]


@pytest.mark.parametrize(
    ("point", "named"),
    [
        ((2.0, -1.0), {}),
        ((2, np.float64(-1)), {}),
        ((np.float32(2), np.int8(-1)), {}),
        ((), {"y": -1, "x": 2.0}),
        (({"y": -1, "x": 2.0},), {}),
        (([2, -1],), {}),
        (((2, -1),), {}),
        ((np.array([2.0, 7.0, -1.0])[::2],), {}),
        ((np.array([2, -1]),), {}),
        ((pd.Series([2.0, -1.0], index=[1, 0]),), {}),
    ],
)
def test_every_way_to_give_a_point(point, named):
    f, (value, slopes, curvatures) = tw.Formula(TEXT), by_hand(2, -1)
    assert type(f(*point, **named)) is float
    assert f(*point, **named) == pytest.approx(value)
    np.testing.assert_allclose(f.gradient(*point, **named), slopes)
    np.testing.assert_allclose(f.hessian(*point, **named), curvatures)


@pytest.mark.parametrize(
    ("point", "named"),
    [
        ((1.0,), {}),
        ((1.0, 2.0, 3.0), {}),
        ((1.0, 2.0), {"x": 1.0}),
        ((), {"x": 1.0, "z": 1.0}),
        (({0: 1.0, 1: 1.0},), {}),
        ((10**400, 1), {}),
        (("1", 1), {}),
        ((1j, 1), {}),
    ],
)
def test_other_calls_are_refused(point, named):
    f = tw.Formula(TEXT)
    for method in (f, f.gradient, f.hessian):
        with pytest.raises(tw.InputError):
            method(*point, **named)


def test_one_list_for_one_variable_is_many_points():
    assert tw.Formula("2x")([3.0]).tolist() == [6.0]


def test_outside_the_domain_all_is_nan():
    f = tw.Formula(TEXT)
    assert np.isnan([f(-1.0, 0.0), *f.gradient(-1.0, 0.0), *f.hessian(-1.0, 0.0).flat]).all()


def test_threads_agree_while_the_code_is_optimised():
    f, xs = tw.Formula(TEXT), np.linspace(1, 2, 20_000).tolist()
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda y: [f.gradient(x, y) for x in xs], range(3)))
    np.testing.assert_allclose(found, [[by_hand(x, y)[1] for x in xs] for y in range(3)])


def test_nothing_is_kept():
    f, number, other = tw.Formula(TEXT), 2.5 + len(TEXT), np.ones(2)
    before = sys.getrefcount(number), sys.getrefcount(other)
    for _ in range(50):
        f(number, number), f.gradient(number, other), f.hessian(-number, number)
    assert (sys.getrefcount(number), sys.getrefcount(other)) == before
    result, program = weakref.ref(f.gradient(1, 1)), weakref.ref(f.with_gradient)
    del f
    gc.collect()
    assert (result(), program()) == (None, None)
