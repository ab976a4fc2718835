"""A function sees the kinds of things that it was given, and its derivatives travel."""

import functools
import math
import pickle
from typing import NamedTuple

import numpy as np
import pytest

import thalweg as tw


class Layer(NamedTuple):
    w: np.ndarray
    b: np.ndarray

    def penalty(self):
        return sum(np.sum(part**2) for part in self if isinstance(part, np.ndarray | float))


def by_match(tree):
    match tree:
        case np.ndarray() | float():
            return np.sum(tree**2)
        case tuple():
            return sum(map(by_match, tree))
    return 0.0


@functools.singledispatch
def by_dispatch(tree):
    return sum(map(by_dispatch, tree)) if isinstance(tree, tuple) else 0.0


by_dispatch.register(np.ndarray | float, lambda leaf: np.sum(leaf**2))


@pytest.mark.parametrize("penalty", [by_match, by_dispatch, lambda p: p.penalty()])
@pytest.mark.parametrize("layer", [Layer(np.ones(3), np.arange(3.0)), Layer(1.5, 2.0)])
def test_a_test_of_type_takes_the_branch_that_it_would(penalty, layer):
    found = tw.grad(penalty)(layer)
    assert type(found) is Layer
    np.testing.assert_array_equal(found, 2 * np.array(layer))


def test_a_test_that_tells_a_stand_in_is_refused():
    with pytest.raises(tw.InputError, match="asked for a type"):
        tw.grad(lambda x: x.sum() + (type(x) is np.ndarray) * x @ x)(np.ones(2))


def test_a_list_of_layers_of_one_shape_stays_a_list():
    def loss(layers):
        return sum(np.sum(w**2) for w in layers + [np.full((2, 2), 5.0)])  # noqa: RUF005

    result = tw.minimize(loss, [np.ones((2, 2)), np.eye(2)])
    assert (type(result.x), result.fun) == (list, pytest.approx(100))
    assert tw.grad(lambda x: x[0, 1] ** 2)([[1.0, 2], [3, 4]]).tolist() == [[0, 4], [0, 0]]


@tw.grad
def decorated(x):
    return x**3


@pytest.mark.parametrize("derivative", [tw.grad(np.square), tw.hessian(np.square), decorated])
def test_a_derivative_can_be_sent_to_another_process(derivative):
    assert pickle.loads(pickle.dumps(derivative))(3.0) == derivative(3.0)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.vecdot(a, a[::-1]),
        lambda a: np.matvec(a, a[:, 0]) ** 2,
        lambda a: np.vecmat(a[1], a) ** 2,
        lambda a: np.astype(a.mT, float) * a,
        lambda a: np.var(a, correction=1) + math.fma(*a[0]),
    ],
)
def test_the_array_apis_spellings(function):
    a, way = np.random.default_rng(0).normal(size=(2, 3, 3))
    slope = np.sum(function(a + 1e-6 * way) - function(a - 1e-6 * way)) / 2e-6
    assert np.sum(tw.grad(lambda a: np.sum(function(a)))(a) * way) == pytest.approx(slope)


def test_an_option_that_is_not_followed_is_named():
    for function in (lambda a: np.vecdot(a, a, axis=0), lambda a: np.sort(a, stable=True)):
        with pytest.raises(tw.InputError, match="= has no derivative"):
            tw.grad(lambda a, function=function: function(a).sum())(np.eye(2))


def test_a_loss_may_print_and_keep_its_value_under_grad(capsys):
    history = []

    def loss(x):
        history.append(value := np.sum(x**2))
        print(f"loss {value:.1f}")
        return value

    assert tw.grad(loss)(np.array([1.0, 2.0])).tolist() == [2, 4]
    assert (history, type(history[0])) == ([5], np.float64)
    assert capsys.readouterr().out == "loss 5.0\n"


@pytest.mark.parametrize(
    "objective", ["(mu + 5)^2 + a^2", lambda p: (p["mu"] + 5) ** 2 + p["a"] ** 2]
)
def test_positions_are_refused_where_the_keys_have_another_order(objective):
    with pytest.raises(tw.InputError, match=r"order \(a, mu\)"):
        tw.minimize(objective, {"mu": 0, "a": 2}, bounds=[(None, None), (1, None)])
    result = tw.minimize(objective, {"a": 2, "mu": 0}, bounds=[(1, None), (None, None)])
    assert result.x == pytest.approx({"a": 1, "mu": -5})
    alike = tw.minimize(objective, {"mu": 0, "a": 2}, bounds=[(1, None)] * 2)
    assert alike.x == {"a": 1, "mu": 1}


def test_arrays_with_no_slope_are_read_again_beside_those_that_have_one():
    def function(x):
        steps, grown = np.floor(3 * x), np.exp(x)
        counts = np.sum((x > 0).reshape(20, 10), axis=1, keepdims=True)
        return np.sum(steps[::-1] * grown) + np.sum(counts * grown.reshape(20, 10)) + steps[0]

    x = np.random.default_rng(0).normal(size=200)
    counts = np.repeat(np.sum((x > 0).reshape(20, 10), axis=1), 10)
    assert tw.grad(function)(x) == pytest.approx((np.floor(3 * x)[::-1] + counts) * np.exp(x))
