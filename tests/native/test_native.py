"""The compiled code under the conditions that break caches and thread pools."""

import compileall
import importlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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
    assert cache.cached("name", b"source", lambda: b"code") == b"code"


def test_no_home_folder(tmp_path, monkeypatch):
    def nobody(_):
        raise KeyError

    for name in ("THALWEG_CACHE_DIR", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pytest.importorskip("pwd"), "getpwuid", nobody)
    monkeypatch.chdir(tmp_path)
    assert cache.cached("name", b"source", lambda: b"code") == b"code"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("compiler", ["numba", "llvmlite", "processor"])
def test_another_compiler_or_processor_builds_anew(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("THALWEG_CACHE_DIR", str(tmp_path))
    assert [cache.cached("k", b"", lambda: code) for code in (b"old", b"unused")] == [b"old"] * 2  # noqa: B023
    if compiler == "processor":
        monkeypatch.setattr(cache, "processor", lambda: "another")
    else:
        monkeypatch.setattr(importlib.import_module(compiler), "__version__", "99")
    assert cache.cached("k", b"", lambda: b"new") == b"new"


def test_an_upgrade_under_a_running_process_and_an_install_without_source(tmp_path):
    package = shutil.copytree(Path(tw.__file__).parent, tmp_path / "thalweg")
    (package / "low.py").write_text("N = 1")
    (package / "top.py").write_text("""
from thalweg import low
from thalweg.native.kernels import Kernel
from thalweg.native.structs import struct
@struct
class Answer:
    n: int
@Kernel
def tell(answer):
    answer.n = low.N
def told():
    tell(answer := Answer())
    return answer.n
""")
    places = {"THALWEG_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}
    script = "import sys; from thalweg.top import *; {}; print(told(), 'numba' in sys.modules)"
    upgrade = "open(low.__file__, 'w').write('N = 22')"
    assert output(python(script.format(upgrade), **places)) == ["1", "True"]
    assert output(python(script.format("pass"), NUMBA_DISABLE_JIT="1", **places)) == ["22", "True"]
    compileall.compile_dir(package, legacy=True, quiet=1)
    for path in package.rglob("*.py"):
        path.unlink()
    assert output(python(script.format("pass"), **places)) == ["22", "False"]
    assert output(python(script.format("low.N = 3"), **places)) == ["3", "True"]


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
    heavy = {"numpy", "llvmlite", "sympy", "matplotlib", "pyarrow"}
    script = f"import sys, thalweg, thalweg.cli; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
