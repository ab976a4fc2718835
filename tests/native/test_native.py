"""The compiled code under the conditions that break caches and thread pools."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import thalweg as tw
from thalweg.native import cache

STEP = """
import numpy as np, thalweg as tw
def step():
    x = np.zeros(300_000)
    tw.GD(lr=1, clip_norm=1).update(x, np.ones_like(x))
    return round(float(x @ x), 9)
"""


def python(script, **environment):
    command = [sys.executable, "-c", STEP + script]
    return subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def output(process):
    printed = process.communicate(timeout=200)[0].split()
    assert process.returncode == 0
    return printed


def test_first_runs_at_once_then_a_damaged_cache_then_a_warm_one(tmp_path):
    script = "import sys; print(step(), 'numba' in sys.modules)"
    for first in [python(script, THALWEG_CACHE_DIR=str(tmp_path)) for _ in range(2)]:
        assert output(first)[0] == "1.0"
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    assert output(python(script, THALWEG_CACHE_DIR=str(tmp_path))) == ["1.0", "True"]
    assert output(python(script, THALWEG_CACHE_DIR=str(tmp_path))) == ["1.0", "False"]


def test_a_cache_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("THALWEG_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert cache.cached("name", "thalweg.errors", lambda: b"code") == b"code"


def test_an_edit_to_any_imported_module_builds_anew(tmp_path, monkeypatch):
    monkeypatch.setenv("THALWEG_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_ROOT", tmp_path)
    (package := tmp_path / "thalweg").mkdir()
    (package / "top.py").write_text("from thalweg.middle import f")
    (package / "middle.py").write_text("from thalweg import (\n    low as renamed,\n)")
    (package / "low.py").write_text("N = 1")
    assert cache.cached("k", "thalweg.top", lambda: b"old") == cache.cached(
        "k", "thalweg.top", lambda: b"unused"
    )
    (package / "low.py").write_text("N = 2")
    assert cache.cached("k", "thalweg.top", lambda: b"new") == b"new"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_forked_children_after_threads_have_run():
    script = """
import multiprocessing
step(); tw.multistart("x^2", 500, bounds=[(0, 1)])
def child(k):
    return step() + round(tw.multistart(f"(x - {k})^2", 500, bounds=[(0, 9)]).best.x[0], 6)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map(child, [1, 2, 3]), step())
"""
    assert output(python(script, THALWEG_NUM_THREADS="3")) == ["2.0", "3.0", "4.0", "1.0"]


def test_concurrent_threads():
    def work(k):
        x, optimizer = np.zeros(200_000), tw.GD(lr=k)
        for _ in range(200):
            optimizer.update(x, np.ones_like(x))
        return *np.unique(x), round(tw.minimize(f"(x - {k})^4 + y^2", [0, 1]).x[0], 3)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(1, 9))) == [(-200 * k, k) for k in range(1, 9)]


def test_compiled_formulas_are_freed():
    script = """
import gc, psutil
def batch(first):
    for k in range(first, first + 400):
        tw.minimize(f"(x - {k})^2 + sin(y)", [0, 1])
    gc.collect()
    return psutil.Process().memory_info().rss
before = batch(0)
print((batch(400) - before) // 400)
"""
    assert int(output(python(script))[0]) < 3000  # bytes a formula; its code alone takes 8,000


def test_importing_loads_nothing_heavy():
    heavy = {"numpy", "llvmlite", "sympy", "matplotlib", "duckdb"}
    script = f"import sys, thalweg, thalweg.cli; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
