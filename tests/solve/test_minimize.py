import os
import pickle
import signal
import threading

import numpy as np
import pytest
import scipy.optimize
import sympy
from oracles import each_rule
from problems import BEALE, ROSENBROCK
from scipy.optimize import rosen, rosen_der

import thalweg as tw
from thalweg.descent.fused_loop import fused_loop
from thalweg.solve.driver import runner
from thalweg.solve.methods import NAMES, RULE_NAMES

every_method = pytest.mark.parametrize("method", NAMES)
pytestmark = pytest.mark.usefixtures("black_boxes")
may_fail = pytest.mark.filterwarnings("ignore::thalweg.ConvergenceWarning")


def test_gradient_descent_stops_at_the_first_point_under_gtol():
    result = tw.minimize("x^2 + 2y^2", [3, -2], tw.GD(lr=0.01), gtol=1e-5, record=True)
    exact = np.array([3, -2]) * np.array([0.98, 0.96]) ** np.arange(2000)[:, None]
    assert result.success
    assert result.nit == np.argmax(np.linalg.norm(exact * [2, 4], axis=1) <= 1e-5)
    np.testing.assert_allclose(result.path, exact[: result.nit + 1], rtol=1e-10)
    np.testing.assert_allclose(result.values, result.path**2 @ [1, 2])


@every_method
@pytest.mark.parametrize(
    ("text", "start", "x"), [(ROSENBROCK, [-1.2, 1], [1, 1]), (BEALE, [1, 1], [3, 0.5])]
)
def test_every_method_needs_no_tuning(method, text, start, x):
    result = tw.minimize(text, start, method)
    assert result.success
    np.testing.assert_allclose(result.x, x, atol=1e-4)
    assert (result.lr is not None) == (method in RULE_NAMES)


@pytest.mark.parametrize("step", ["wolfe", "backtracking", "exact"])
@pytest.mark.parametrize("direction", ["steepest", "cg", "lbfgs", "bfgs"])
def test_every_line_search(direction, step):
    result = tw.minimize(BEALE, [1, 1], tw.LineSearch(direction, step), record=True)
    assert result.success
    assert (np.diff(result.values) <= 1e-15).all()


def test_exact_steepest_descent_zigzags():
    steps = np.diff(
        tw.minimize(ROSENBROCK, [-1.2, 1], "steepest", gtol=0, maxiter=30, record=True).path, axis=0
    )
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    np.testing.assert_allclose((steps[1:] * steps[:-1]).sum(axis=1), 0, atol=1e-6)


@every_method
def test_bounds_hold(method):
    result = tw.minimize("(x - 1)^2", [0], method, bounds={"x": (None, 0.5)}, record=True)
    assert (result.status, result.x[0], result.jac[0]) == ("converged", 0.5, -1)
    result = tw.minimize(ROSENBROCK, [-1.2, 1], method, bounds=[(-2, 0.5), (0, None)], record=True)
    np.testing.assert_allclose(result.x, [0.5, 0.25], atol=1e-6)
    assert result.path[:, 0].max() <= 0.5
    assert result.path[:, 1].min() >= 0
    assert tw.minimize("sqrt(x) + (y - 1)^2", [1, 3], method, bounds={"x": (0, None)}).success


@pytest.mark.parametrize("size", [3, 15, 60, 700])
def test_random_boxes_against_bounded_least_squares(size):
    random = np.random.default_rng(size)
    for _ in range(5 if size < 100 else 1):
        a, b = random.standard_normal((size + 5, size)), 3 * random.standard_normal(size + 5)
        exact = scipy.optimize.lsq_linear(a, b, (-0.2, 0.3), tol=1e-14).x
        function = lambda x, a=a, b=b: ((r := a @ x - b) @ r, 2 * a.T @ r)  # noqa: E731
        result = tw.minimize(function, np.zeros(size), jac=True, bounds=[(-0.2, 0.3)] * size)
        assert result.success
        np.testing.assert_allclose(result.x, exact, atol=1e-5)


@may_fail
@each_rule
@pytest.mark.parametrize("run", [tw.minimize, tw.maximize])
def test_fused_loop_changes_nothing(rule, run, monkeypatch):
    offered = []
    monkeypatch.setattr(
        runner, "fused_loop", lambda *a: offered.append(fused_loop(*a)) or offered[-1]
    )
    f = tw.Formula(
        ("-" if run is tw.maximize else "") + "(0.1(1 - x)^2 + sin(x*y)^2 + exp(y)/9 + y^2)"
    )
    for options in ({"gtol": 0, "maxiter": 25_001}, {"gtol": 1e-3}):
        fused, plain = (
            run(
                f,
                [-1.2, 1],
                rule(lr=0.5 if rule in (tw.Adagrad, tw.Adadelta) else 0.003),
                record=r,
                **options,
            )
            for r in (False, True)
        )
        assert (fused.nit, fused.fun, fused.status) == (plain.nit, plain.fun, plain.status)
        np.testing.assert_array_equal(fused.x, plain.x)
    assert any(offered)


@every_method
def test_gtol_zero_takes_exactly_maxiter_steps(method):
    result = tw.minimize("x^2", [1], method, gtol=0, maxiter=300, record=True)
    assert (result.status, result.nit, len(result.path)) == ("maxiter", 300, 301)


def test_a_rule_object_is_left_as_it_was():
    rule = tw.Adam(lr=0.1)
    rule.update(np.ones(2), np.ones(2))
    before = rule.state_dict()
    used, fresh = (
        tw.minimize(BEALE, [1, 1], r, gtol=0, maxiter=9).x for r in (rule, tw.Adam(lr=0.1))
    )
    np.testing.assert_array_equal(used, fresh)
    np.testing.assert_equal(rule.state_dict(), before)


def test_maximize_and_sympy():
    x, y = sympy.symbols("x y")
    result = tw.maximize(3 - (x - 1) ** 2 - y**2, {x: 0, y: 1}, record=True)
    assert result.x == pytest.approx({"x": 1, "y": 0}, abs=1e-9)
    assert (result.fun, result.values[0]) == pytest.approx((3, 1))
    assert "maximum" in pickle.loads(pickle.dumps(result)).message


@pytest.mark.parametrize("jac", [None, True, rosen_der])
def test_python_functions(jac):
    calls = []

    def function(x, shift):
        calls.append(x)
        x -= shift  # the solver's own array must not be the one passed
        return (rosen(x), rosen_der(x)) if jac is True else rosen(x)

    gradient = (lambda x, shift: rosen_der(x - shift)) if callable(jac) else jac
    result = tw.minimize(function, np.zeros(5), jac=gradient, args=(0.5,))
    assert result.success
    assert result.nfev == len(calls)
    np.testing.assert_allclose(result.x, 1.5, atol=1e-6)


def test_dicts_of_arrays():
    target = np.arange(6.0).reshape(2, 3)

    def function(p):
        value = ((p["w"] - target) ** 2).sum() + (p["rest"]["b"] + 1) ** 2
        return value, {"rest": {"b": 2 * (p["rest"]["b"] + 1)}, "w": 2 * (p["w"] - target)}

    result = tw.minimize(
        function, {"w": np.zeros((2, 3)), "rest": {"b": 3}}, jac=True, bounds={"w": (None, 4)}
    )
    np.testing.assert_allclose(result.x["w"], target.clip(max=4), atol=1e-8)
    assert result.x["rest"] == {"b": pytest.approx(-1)}
    assert "w[1, 2] = 4" in result.message


def test_differences_stay_inside_the_bounds():
    def function(x):
        assert 0 <= x[0] <= 1
        return (x[0] - 2) ** 2 + (x[1] - x[0]) ** 2

    np.testing.assert_allclose(
        tw.minimize(function, [0, 0], bounds=[(0, 1), (None, None)]).x, 1, atol=1e-7
    )


@may_fail
@pytest.mark.parametrize("method", ["auto", "lbfgs", "adam"])
@pytest.mark.parametrize(
    ("function", "jac", "cause"),
    [
        (lambda x: np.nan, None, "NaN"),
        (lambda x: (x[0] - 2) ** 2 + x[1] ** 2 if x[0] < 1 else np.nan, None, "NaN"),
        (lambda x: x @ x, lambda x: -2 * x, "jac is wrong"),
        (lambda x: x @ x, lambda x: 2 * x - 1, "jac is wrong"),
        (lambda x: x @ x, lambda x: np.array([2 * x[0], 0]), "jac is wrong"),
        (lambda x: np.float32(1e9 + rosen(x)), None, "float32"),
    ],
)
def test_a_faulty_function_is_no_success(function, jac, cause, method):
    result = tw.minimize(function, [-1.2, 1], method, jac=jac, maxiter=3000)
    assert not result.success
    assert cause in result.message


@may_fail
@pytest.mark.parametrize("offset", [0, 1, 100])
def test_float32_values_give_what_accuracy_they_can(offset):
    result = tw.minimize(lambda x: float(np.float32(offset + rosen(x))), [-1.2, 1])
    assert "float32" in result.message
    if offset < 1e9:  # where its last place is 64, nothing of the valley is left
        assert rosen(result.x) < 1e-6 * (1 + offset)
    assert not result.success or np.abs(result.x - 1).max() < 1e-2


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), StopIteration("mine")])
def test_an_exception_comes_through(error):
    def function(x):
        if x[0] < 0.5:
            raise error
        return x @ x

    with pytest.raises(type(error)) as caught:
        tw.minimize(function, [1.0])
    assert caught.value is error


@may_fail
def test_callbacks_see_each_step_and_may_stop():
    seen = []

    def watch(intermediate_result):
        seen.append(intermediate_result.x)
        if intermediate_result.nit == 7:
            raise StopIteration

    result = tw.minimize(ROSENBROCK, [-1.2, 1], callback=watch, record=True)
    assert (result.status, result.nit) == ("stopped", 7)
    np.testing.assert_array_equal(seen, result.path[1:])
    result = tw.minimize("x^2", {"x": 1}, tw.GD(lr=1.2), callback=lambda x: x["x"] > 3)
    assert (result.status, result.x) == ("stopped", {"x": 1})


@pytest.mark.parametrize("objective", [ROSENBROCK, rosen])
def test_ctrl_c_carries_the_run_so_far(objective):
    tw.minimize(objective, [-1.2, 1], tw.GD(lr=1e-9), gtol=0, maxiter=1)
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        tw.minimize(objective, [-1.2, 1], tw.GD(lr=1e-9), gtol=0, maxiter=10**13)
    assert caught.value.result.status == "stopped"
    assert caught.value.result.fun < 24.2


def test_progress_goes_to_standard_error(capsys):
    tw.minimize("x^2", [1], tw.GD(), gtol=0, maxiter=5000, progress=True)
    out, err = capsys.readouterr()
    assert (out, "step 5,000" in err) == ("", True)


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ([1], {}),
        ([1, np.nan], {}),
        ({"x": 1, "z": 1}, {}),
        ([-1, 1], {}),
        ([1, 1], {"method": "adamm"}),
        ([1, 1], {"method": tw.Adam}),
        ([1, 1], {"lr": 0.1}),
        ([1, 1], {"jac": True}),
        ([1, 1], {"gtol": -1}),
        ([1, 1], {"maxiter": 1.5}),
        ([1, 1], {"bounds": {"x": (2, 1)}}),
        ([1, 1], {"bounds": {"z": (0, 1)}}),
        ([1, 1], {"bounds": [(0, 1)]}),
        ([1, 1], {"method": tw.GD(lr=lambda step: 0.01 - step / 1000)}),
    ],
)
def test_bad_input(start, options):
    with pytest.raises(tw.InputError):
        tw.minimize("x*log(x) + y^2", start, **options)


def test_check_gradient():
    x = np.linspace(-1, 1, 6)
    assert tw.check_gradient(rosen, x, rosen_der)
    assert tw.check_gradient(lambda x: 1e9 + rosen(x), x, rosen_der)
    assert tw.check_gradient(rosen, np.ones(3), rosen_der)
    wrong = tw.check_gradient(rosen, x, lambda x: rosen_der(x) * [1, 1, 1, 1.01, 1, 1])
    assert not wrong
    assert "x[3]" in wrong.message


@every_method
def test_as_a_method_of_scipy(method):
    bounds = scipy.optimize.Bounds([-2, -2], [0.5, 2])
    result = scipy.optimize.minimize(
        rosen, [-1.2, 1], jac=rosen_der, bounds=bounds, method=tw.scipy_method(method)
    )
    assert (result.success, result.status) == (True, 0)
    np.testing.assert_allclose(result.x, [0.5, 0.25], atol=1e-5)
    with pytest.raises(tw.InputError, match="gtoll"):
        scipy.optimize.minimize(rosen, [0, 0], method=tw.scipy_method(method), options={"gtoll": 1})
