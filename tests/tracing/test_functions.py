"""Plain functions in `minimize`: exact where they can be traced, and never wrong where not."""

import collections
import functools
import gc
import math
import sys
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import torch

import thalweg as tw
from thalweg.tracing import trace

may_fail = pytest.mark.filterwarnings("ignore::thalweg.ConvergenceWarning")
DATA = np.random.default_rng(0).normal(3, 2, 200)
COUNT = 0


def likelihood(p, data=DATA):
    return np.sum(p[1] + (data - p[0]) ** 2 / (2 * np.exp(2 * p[1])))


def assert_fitted(result, data=DATA, derivatives="exact"):
    assert (result.success, result.derivatives) == (True, derivatives), result.message
    np.testing.assert_allclose(result.flat, [data.mean(), np.log(data.std())], rtol=1e-6)


class Model:
    calls = 0

    def spread(self, p):
        return math.exp(p[1])

    def __call__(self, p):
        self.calls += 1
        return len(DATA) * p[1] + sum((DATA - float(p[0])) ** 2) / (2 * self.spread(p) ** 2)


def counting(p):
    global COUNT
    COUNT += 1
    return likelihood(np.asarray(p, dtype=float))


def importing(p):
    from math import exp

    import numpy

    return likelihood([numpy.array(p)[0], math.log(exp(p[1]))])


@pytest.mark.parametrize(
    "function",
    [
        likelihood,
        Model(),
        Model().__call__,
        counting,
        importing,
        functools.partial(likelihood, data=DATA),
    ],
)
def test_every_kind_of_callable(function):
    assert_fitted(result := tw.minimize(function, [0, 0]))
    assert result.fun == function(result.x)
    np.testing.assert_allclose(result.hess_inv, np.diag([DATA.var(), 0.5]) / 200, atol=1e-7)


def test_counters_still_count_and_numpy_is_as_it_was():
    before, zeros, model = COUNT, np.zeros, Model()
    for function in (counting, model):
        tw.minimize(function, [0, 0])
    assert (COUNT - before, model.calls, np.zeros) == (3, 3, zeros)


def test_dicts_args_and_a_single_number():
    result = tw.maximize(
        lambda p, y: -likelihood([p["mean"], p["sd"]["log"][0]], y),
        {"mean": 0, "sd": {"log": [0]}},
        args=(DATA,),
    )
    assert_fitted(result)
    assert tw.minimize(lambda x: math.cosh(x - 2), 0.0).x == pytest.approx(2)


def test_every_way_in_gains():
    assert_fitted(tw.multistart(likelihood, 4, bounds=[(0, 9), (0, 2)]).best)
    assert_fitted(tw.compare(likelihood, [0, 0], ["lbfgs", "adam"], maxiter=10_000)["lbfgs"])
    assert (
        scipy.optimize.minimize(likelihood, [0, 0], method=tw.scipy_method()).derivatives == "exact"
    )


@pytest.mark.parametrize("method", ["auto", "adam"])
def test_many_starts_end_where_each_would_alone(method):
    def wells(x):
        return np.sum((x**2 - 1) ** 2 + x / 4) + np.mean(np.cos(x[0] * DATA)) / 9

    starts = np.random.default_rng(0).uniform(-2, 2, (60, 2))
    method = tw.Adam(lr=0.01) if method == "adam" else method
    runs = tw.multistart(wells, starts, method)
    assert len(runs.minima) == 4
    np.testing.assert_allclose(runs.x, [tw.minimize(wells, x, method).x for x in starts], atol=1e-9)


def test_every_spelling_of_a_design_matrix_s_product(monkeypatch):
    monkeypatch.setattr(trace, "MOST_OPERATIONS", 2000)
    x = np.random.default_rng(0).normal(size=(3000, 3))
    frame, parts = pd.DataFrame(x, columns=[*"abc"]), {"x": x, "others": [x]}
    for product in [
        lambda b: frame @ b,
        lambda b: frame[["a", "b", "c"]].dot(b),
        lambda b: frame.values.dot(b),
        lambda b: np.column_stack([x[:, 0], x[:, 1:]]).dot(b),
        lambda b: parts["x"].dot(b),
    ]:
        slopes = tw.grad(lambda b, product=product: np.sum(np.logaddexp(0, product(b))))(
            np.zeros(3)
        )
        np.testing.assert_allclose(slopes, x.sum(axis=0) / 2)


def test_branches_are_followed_as_they_change():
    def huber(p):
        return sum(r * r / 2 if abs(r) < 1 else abs(r) - 0.5 for r in DATA[:30] - p[0])

    result = tw.minimize(huber, [40])
    assert (result.success, result.derivatives) == (True, "exact")
    assert np.clip(DATA[:30] - result.x, -1, 1).sum() == pytest.approx(0, abs=1e-8)


def test_a_failure_that_the_function_catches():
    def guarded(p):
        try:
            return p[0] - 4 * np.log(
                np.linalg.cholesky(np.array([[p[0], 1], [1, 1]]))[1, 1] * p[0] ** 0.5
            )
        except np.linalg.LinAlgError:
            return np.inf

    result = tw.minimize(guarded, [300])
    assert (result.derivatives, result.x[0]) == ("exact", pytest.approx(3))


def test_data_that_changed_are_seen():
    data = DATA.copy()
    function, slope = functools.partial(likelihood, data=data), tw.grad(lambda x: x * data[0])
    assert_fitted(tw.minimize(function, [0, 0]), data)
    assert slope(1.0) == data[0]
    data += 5
    assert_fitted(tw.minimize(function, [0, 0]), data)
    assert slope(1.0) == data[0]


def test_data_that_a_callback_changes_are_seen():
    data = DATA.copy()
    assert_fitted(
        tw.minimize(likelihood, [0, 0], args=(data,), callback=lambda _: np.add(DATA, 1, out=data)),
        data,
    )


def test_an_update_in_place_that_is_nil_at_the_start():
    def function(x):
        total = alias = np.arange(2.0)
        total += x
        return np.sum(alias**2)

    result = tw.minimize(function, [0, 0])
    assert (result.derivatives, result.fun) == ("differences", pytest.approx(0))


def test_pandas_own_rules_are_never_mistaken_for_numpys():
    def function(p):
        return 1.9 * p[0] ** 2 - (pd.Series([1.0, 2, 4]) * p[0]).var() + p[0] ** 4

    assert tw.minimize(function, [0]).fun == pytest.approx(-((7 / 3 - 1.9) ** 2) / 4)
    for derivative in (tw.grad, tw.hessian):
        with pytest.raises(tw.InputError, match="pandas"):
            derivative(function)([0.0])


def test_an_error_of_math_is_caught_by_the_function_or_is_the_edge_of_its_domain():
    def catching(p):
        try:
            return (p[0] + 2) ** 2 + math.sqrt(p[0])
        except ValueError:
            return (p[0] + 2) ** 2

    assert tw.minimize(catching, [3]).x == pytest.approx([-2])
    assert tw.minimize(lambda p: p[0] - 1e-3 * math.log(p[0]), [50]).x == pytest.approx([1e-3])


def test_attributes_that_are_overwritten_end_as_plain_values():
    class Keeper:
        def loss(self, p):
            self.p = p
            return likelihood(self.p)

    assert_fitted(result := tw.minimize((keeper := Keeper()).loss, [0, 0]))
    assert (type(keeper.p), keeper.p.tolist()) == (np.ndarray, result.x.tolist())


def test_the_heap_is_searched_only_when_something_was_kept(monkeypatch):
    monkeypatch.delattr("gc.get_referrers")
    assert_fitted(tw.minimize(likelihood, [0, 0]))
    assert tw.minimize(lambda x: np.sum(np.frombuffer(x.tobytes()) ** 2), [1.0]).success


@pytest.mark.skipif(sys.version_info < (3, 15), reason="there are no lazy imports")
def test_a_lazy_import_is_followed():
    exec("lazy import math\nf = lambda x: math.exp(x[0]) * x[1]", names := {"__name__": "user"})
    assert tw.grad(names["f"])([0.0, 3.0]).tolist() == [3, 1]


def test_a_deque_is_a_history_too():
    losses = collections.deque()
    result = tw.minimize(lambda p: losses.append(value := likelihood(p)) or value, [0, 0])
    assert_fitted(result, derivatives="differences")
    assert {type(value) for value in losses} == {np.float64}


def test_a_large_array_that_is_used_and_then_changed():
    def function(x):
        scratch = np.arange(20_000.0)
        first = np.sum(x * scratch)
        scratch *= 2
        return first + np.sum(x * scratch)

    assert tw.grad(function)(1.0) == 3 * np.arange(20_000).sum()


@pytest.mark.parametrize("keep", [lambda x: x, np.copy, lambda x: (x[0], {"x": list(x)})])
def test_a_history_holds_plain_values_of_every_call(keep):
    history = []

    def function(p):
        history.append(keep(p))
        return likelihood(p)

    result = tw.minimize(function, [0, 0])
    assert_fitted(result, derivatives="differences")
    assert "keeps what it is given" in result.message
    assert result.nfev == len(history)
    assert repr(history[1]) == repr(history[0])


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda p: likelihood(p) + 0 * np.fft.fft(p).real[0], "fft has no derivative"),
        (lambda p: likelihood([float.__float__(p[0] * 1.0), p[1]]), "TypeError"),
        (lambda p: print(f"{p[0]:.2f}") or likelihood(p), "prints or logs"),
        (lambda p: likelihood(p) + 0 * scipy.special.zeta(2 + p[0] ** 2), "has no derivative"),
    ],
)
def test_what_cannot_be_traced_is_called_and_its_line_is_named(function, reason):
    result = tw.minimize(function, [0, 0])
    assert_fitted(result, derivatives="differences")
    assert reason in result.message
    assert f"test_functions.py, line {function.__code__.co_firstlineno}" in result.message
    if reason != "prints or logs":
        with pytest.raises(tw.InputError, match=reason):
            tw.grad(function)([1.0, 1.0])


@may_fail
@pytest.mark.parametrize("noise", [1e-3, 1e-8])
def test_a_random_function_is_not_frozen(noise):
    random = np.random.default_rng(0)
    result = tw.minimize(lambda p: likelihood(p) + noise * random.normal(), [0, 0])
    assert result.derivatives == "differences"
    assert "random" in result.message


@pytest.mark.parametrize("seed", range(4))
def test_rounding_that_a_matrix_amplifies_is_not_taken_for_randomness(seed):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 5, 60)
    given = (x[:, None] - x) ** 2, 1e-9 * np.eye(60), np.sin(x) + 3e-5 * random.normal(size=60)

    def loss(p, m, squares, jitter, y):
        kernel = m.exp(p[1] - squares / 2 / m.exp(p[0])) + jitter
        return y @ m.linalg.solve(kernel, y) / 2 + m.linalg.slogdet(kernel)[1] / 2

    def by_torch(p):
        return torch.func.grad(loss)(torch.tensor(p), torch, *map(torch.tensor, given)).numpy()

    start = seed * random.normal(0, 0.2, 2)
    np.testing.assert_allclose(tw.grad(loss)(start, np, *given), by_torch(start), rtol=1e-3)
    result = tw.minimize(loss, start, args=(np, *given))
    assert (result.success, result.derivatives) == (True, "exact")
    peer = scipy.optimize.minimize(lambda p: loss(p, np, *given), result.x + 0.1, jac=by_torch)
    assert result.fun == pytest.approx(peer.fun, abs=0.01)


def test_a_function_that_is_too_long_is_called(monkeypatch):
    monkeypatch.setattr(trace, "MOST_OPERATIONS", 100)
    result = tw.minimize(lambda p: sum(likelihood(p, y) for y in DATA), [0, 0])
    assert_fitted(result, derivatives="differences")
    assert "over 100 operations" in result.message


def test_differences_on_request_and_errors_as_they_are():
    assert_fitted(tw.minimize(likelihood, [0, 0], jac="3-point"), derivatives="differences")
    with pytest.raises(IndexError):
        tw.grad(likelihood)([1.0])


def test_memory_is_a_few_calls_and_the_data_are_let_go():
    data = np.random.default_rng(0).normal(size=10**6)
    tw.minimize(likelihood, [1, 1], args=(data[:50_000],))
    tracemalloc.start()
    result = tw.minimize(likelihood, [1, 1], args=(data,))
    gc.collect()
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6 * data.nbytes
    assert left < data.nbytes / 10
    alive = weakref.ref(data)
    del data, result
    assert alive() is None


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_tensors_in_and_out(dtype):
    data = torch.tensor(DATA, dtype=dtype)

    def loss(p):
        return (p["log"] + (data - p["mean"]) ** 2 / (2 * torch.exp(2 * p["log"]))).sum()

    start = {"mean": torch.zeros((), dtype=dtype), "log": torch.zeros(1, dtype=dtype)}
    result = tw.minimize(loss, start)
    assert (result.success, result.derivatives, result.x["log"].dtype) == (True, "exact", dtype)
    assert result.x["mean"].item() == pytest.approx(DATA.mean(), rel=1e-4)
    assert tw.grad(loss)(start)["mean"].item() == pytest.approx(-DATA.sum(), rel=1e-5)


def test_a_start_of_jax_arrays():
    jnp = pytest.importorskip("jax.numpy")
    result = tw.minimize(lambda x: jnp.sum(jnp.cosh(x - 1)) if x[0] < 9 else x[0], jnp.zeros(2))
    assert (result.success, result.derivatives, type(result.x)) == (
        True,
        "exact",
        type(jnp.zeros(2)),
    )
    np.testing.assert_allclose(result.x, 1, atol=1e-3)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_layers_may_come_in_lists(library):
    make = pytest.importorskip(library).asarray
    weights, bias = np.arange(6.0).reshape(3, 2), np.array([1.0, -2.0])
    slopes = tw.grad(lambda p: (p[0] @ p[1]).sum())([make(weights), make(bias)])
    np.testing.assert_allclose(slopes[0], np.tile(bias, (3, 1)))
    np.testing.assert_allclose(slopes[1], weights.sum(axis=0))
    layers = [{"w": make(weights)}, {"w": make(bias)}]
    found = tw.minimize(lambda p: sum(((layer["w"] - 1) ** 2).sum() for layer in p), layers).x
    np.testing.assert_allclose(np.append(found[0]["w"], found[1]["w"]), 1, atol=1e-6)
