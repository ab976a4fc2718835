"""A small first run goes ahead as Python, while another process compiles the driver."""

import itertools
import json
import os
import subprocess
import sys
import time
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import thalweg as tw
from thalweg.native import background, fingerprints, kernels
from thalweg.native.cache import Entry
from thalweg.native.kernels import Kernel
from thalweg.solve.driver import first_run
from thalweg.solve.driver.loop import drive
from thalweg.solve.driver.state import Run

TERMS = [
    "(x{i}^2 - x{j} - {c})^2",
    "abs(x{i} - {c})",
    "sin(x{i}*x{j} + {c})",
    "exp(-x{i} + {c})",
    "log(x{i}^2 + 1/(x{j} - {c})^2)",
    "(x{i} - {c})^4",
    "floor(x{i})^2 + {c}*x{j}^2",
]


def random_solve(seed):
    random = np.random.default_rng(seed)
    n = random.choice([1, 2, 3, 6, 14])
    terms = [
        random.choice(TERMS).format(i=i, j=random.integers(n), c=round(random.uniform(0, 2), 2))
        for i in range(n)
    ]
    formula = tw.Formula(" + ".join(terms))
    f, options = formula, {"method": ["auto", "auto", "lbfgs", "cg", tw.Adam(lr=0.1)][seed % 5]}
    if seed % 3 == 0:
        f, options["jac"] = (lambda x: formula(*x)), "2-point"
    if seed % 4 == 0:
        options["bounds"] = [(-1, 2)] * n
    with warnings.catch_warnings(action="ignore", category=tw.ConvergenceWarning):
        result = tw.minimize(f, random.normal(size=n), maxfev=300, **options)
    return result.status, result.nit, result.nfev, result.x.tolist()


def pretend_to_compile(monkeypatch, turns):
    busy = itertools.chain([True] * turns, itertools.repeat(False))
    monkeypatch.setattr(first_run, "_runs", itertools.count())
    monkeypatch.setattr(Kernel, "compile_aside", lambda *_: True)
    monkeypatch.setattr(Kernel, "is_compiling", lambda *_: next(busy))


@pytest.mark.parametrize("seed", range(30))
def test_the_same_bits_whenever_machine_code_takes_over(seed, monkeypatch):
    random_solve(seed)
    compiled = random_solve(seed)
    pretend_to_compile(monkeypatch, 1000 if seed % 2 else seed)
    assert random_solve(seed) == compiled


def test_a_callback_can_stop_it_and_the_next_run_starts_afresh(monkeypatch):
    def solve(**options):
        return tw.minimize("(1 - x)^2 + 100(y - x^2)^2", [-1.2, 1], **options)

    steps, seen = solve().nit, itertools.count()
    pretend_to_compile(monkeypatch, 1000)
    with pytest.warns(tw.ConvergenceWarning):
        assert solve(callback=lambda _: next(seen) == 2).nit == 3
    assert solve().nit == steps


def test_the_wait_for_the_compiler_is_not_charged_to_maxtime(monkeypatch):
    code = drive._entry(Run).read() or drive.build(Run)
    monkeypatch.setattr(drive, "_loaded", {})
    monkeypatch.setattr(Entry, "read", lambda _: None)
    monkeypatch.setattr(drive, "build", lambda _: skew.append(1000) or code)
    monkeypatch.setattr(drive, "compile_aside", lambda _: False)
    skew, real = [], time.perf_counter
    monkeypatch.setattr(kernels, "time", SimpleNamespace(perf_counter=lambda: real() + sum(skew)))
    monkeypatch.setattr(Kernel, "waited", 0.0)
    assert tw.minimize(lambda x: x @ x, [1.0, 2.0], jac=lambda x: 2 * x, maxtime=100).success
    assert skew


@pytest.mark.skipif(not hasattr(os, "fork"), reason="nothing is compiled in the background")
def test_another_process_fills_the_cache(tmp_path):
    (tmp_path / "small.py").write_text("""
from thalweg.native.kernels import Kernel
from thalweg.native.structs import struct
@struct
class Answer:
    n: int
@Kernel
def tell(answer):
    answer.n = 42
""")
    script = """
import json, sys
sys.path.append(sys.argv[1])
from small import *
started = [tell.compile_aside(Answer), tell.compile_aside(Answer), tell.is_compiling(Answer)]
tell(answer := Answer())
print(json.dumps([started, answer.n, tell.compile_aside(Answer), "numba" in sys.modules]))
"""
    environment = os.environ | {"THALWEG_CACHE_DIR": str(tmp_path / "cache")}
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], env=environment)
    assert json.loads(printed) == [[True] * 3, 42, False, False]
    assert [path.suffix for path in (tmp_path / "cache").iterdir()] == [".o"]


def test_nobody_waits_for_a_compiler_that_failed_or_has_no_folder(tmp_path):
    background.start(claim := tmp_path / "a.claim", "nowhere:kernel", "nowhere:Kind")
    assert not background.is_running(claim, wait=True)
    assert not claim.exists()
    (tmp_path / "file").touch()
    assert not background.start(tmp_path / "file" / "a.claim", "nowhere:kernel", "nowhere:Kind")


def test_the_driver_reorders_no_short_sum():
    waiting, seen = [drive.function], set()
    while waiting:
        seen.add(function := waiting.pop())
        referred = fingerprints._referred(function.__globals__, function.__code__.co_names)
        waiting += [f for f in referred if hasattr(f, "reorders") and f not in seen]
    assert len(seen) > 100
    assert [f for f in seen if f.reorders and not hasattr(f, "in_order_up_to")] == []
