import os
import subprocess
import sys

import numpy as np
import pytest
from oracles import each_rule
from problems import BEALE, HIMMELBLAU

import thalweg as tw

BOX = [(-5, 5), (-5, 5)]
MINIMA = [(-3.779310, -3.283186), (-2.805118, 3.131312), (3, 2), (3.584428, -1.848126)]
STARTS = np.random.default_rng(0).uniform(-2, 2, (37, 2))
WAVY = tw.Formula("0.1(x^2 + y^2) + cos(2x)*cos(y) - exp(-x^2) + log(3 + x)")


@pytest.mark.parametrize("method", ["auto", "lbfgs", "adam", "rmsprop", tw.GD(lr=0.005)])
def test_himmelblau_has_four_minima(method):
    runs = tw.multistart(HIMMELBLAU, 300, method, bounds=BOX)
    np.testing.assert_allclose(sorted(m.x.tolist() for m in runs.minima), MINIMA, atol=1e-5)
    assert sum(m.count for m in runs.minima) == (runs.status == "converged").sum() == 300
    np.testing.assert_allclose([runs.minima[b].x for b in runs.basin], runs.x, atol=1e-4)
    assert runs.best.fun == pytest.approx(runs.fun.min(), abs=1e-20)


def test_endless_valleys_give_no_false_minima():
    runs = tw.multistart(BEALE, np.random.default_rng(0).normal(0, 4, (400, 2)))
    assert [m.x.tolist() for m in runs.minima] == [pytest.approx([3, 0.5])]


def test_python_functions_and_maxima():
    runs = tw.multistart(lambda x: np.sin(x[0]) + x[0] / 9, 12, bounds=[(0, 11)], maximize=True)
    np.testing.assert_allclose(
        [m.x[0] for m in runs.minima], np.arccos(-1 / 9) + np.array([2 * np.pi, 0]), atol=1e-6
    )


@each_rule
@pytest.mark.filterwarnings("ignore::thalweg.ConvergenceWarning")
@pytest.mark.parametrize(
    "options", [{"gtol": 0, "maxiter": 40}, {"gtol": 1e-2, "maxiter": 500, "bounds": [(-1, 2)] * 2}]
)
def test_lanes_equal_single_runs(rule, options):
    runs = tw.multistart(WAVY, STARTS, rule(lr=0.05), **options)
    singles = [tw.minimize(WAVY, x, rule(lr=0.05), **options) for x in STARTS]
    np.testing.assert_allclose(runs.x, [r.x for r in singles], atol=1e-7)
    assert [*zip(runs.status, runs.nit, strict=True)] == [(r.status, r.nit) for r in singles]


def test_bad_starts_do_not_spoil_the_others():
    starts = np.linspace(-1, 3, 40)
    runs = tw.multistart("x^4 - log(x)", starts, tw.GD(lr=tw.schedules.step(0.1, 1000)))
    assert set(runs.status[starts < 0]) == set(runs.status[starts > 2]) == {"diverged"}
    assert np.isfinite(runs.fun[starts > 0]).all()
    assert [m.x[0] for m in runs.minima] == pytest.approx([0.25**0.25])


def test_one_seed_gives_one_result_on_any_thread_count():
    script = f"""
import hashlib, thalweg as tw
for method in ("auto", "adam"):
    runs = tw.multistart("{WAVY}", 3000, method, bounds=[(-2, 2)] * 2, seed=5)
    print(hashlib.sha256(runs.x).hexdigest())
"""
    one, three = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"THALWEG_NUM_THREADS": n}
        )
        for n in "13"
    )
    assert one == three


@pytest.mark.parametrize(
    ("starts", "bounds"),
    [(5, None), (5, {"x": (0, 1)}), (0, BOX), ([1, 2], None), ([[1, 2, 3]], None), (10**12, BOX)],
)
def test_bad_input(starts, bounds):
    with pytest.raises(tw.InputError):
        tw.multistart(HIMMELBLAU, starts, bounds=bounds)


@pytest.mark.parametrize(
    ("text", "bounds", "minimum"),
    [
        ("x ln(x) + y ln(y) + (1-x-y) ln(1-x-y)", [(-20, 20)] * 2, [1 / 3] * 2),
        ("-ln(x) - ln(0.001 - x)", [(-1000, 1000)], [0.0005]),
        ("-ln(a) - ln(b) - ln(c) - ln(d) - ln(1 - a - b - c - d)", [(-9, 9)] * 4, [0.2] * 4),
    ],
)
def test_drawn_starts_lie_in_the_domain(text, bounds, minimum):
    runs = tw.multistart(text, 40, bounds=bounds)
    assert runs.success.all()
    assert [m.x.tolist() for m in runs.minima] == [pytest.approx(minimum)]
    assert (np.ptp(runs.starts, axis=0) > minimum).all()


def test_starts_given_outside_the_domain_are_called_that():
    runs = tw.multistart("x - log(x)", [-2, -1, 3])
    assert "Did not converge: 2 started outside the domain." in str(runs)


def test_a_schedule_may_turn_bad_after_every_run_has_ended():
    rule = tw.GD(lr=lambda step: 0.1 * (1 - step / 1000))
    runs = tw.multistart("(x - 3)^2", [[1.0], [5.0]], rule)
    assert runs.success.all()
    np.testing.assert_allclose(runs.x, 3, atol=1e-5)
    with pytest.raises(tw.InputError, match="rate at step 1001"):
        tw.multistart("(x - 3)^2", [[1.0], [5.0]], rule, gtol=0, maxiter=2000)
