"""Nothing that Python can hand over reaches machine code unchecked, or is freed under it."""

import dataclasses
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest
import scipy.sparse

import thalweg as tw
from thalweg.fit import families
from thalweg.graph import emitter
from thalweg.native import compiler, lowering, machine, objects, symbols
from thalweg.native.kernels import Kernel
from thalweg.native.structs import Matrix, Vector, addresses_of, struct
from thalweg.optimizers import kernels


@struct
class Inner:
    table: Matrix


@struct
class Outer:
    total: float
    inner: Inner
    values: Vector


@Kernel
def add_up(job):
    for j in range(len(job.values)):
        job.total += job.values[j] * job.inner.table[1, j]


@pytest.mark.parametrize(
    "wrong",
    [np.ones(6)[::2], np.ones(3, "f4"), np.ones(3, ">f8"), np.ones(3, int), np.ones((3, 1)), [1.0]],
    ids=repr,
)
def test_the_door_refuses_arrays_that_are_not_as_declared(wrong):
    for enter in (add_up, add_up.address):
        with pytest.raises(TypeError, match=r"Outer\.values must be 1-D contiguous float64"):
            enter(Outer(inner=Inner(table=np.ones((2, 3))), values=wrong))
    with pytest.raises(TypeError, match="a column"):
        addresses_of([wrong], 1)


def test_the_door_looks_inside_and_lets_subclasses_through():
    for inner in (Inner(table=np.ones((2, 3), order="F")), Inner()):
        with pytest.raises(TypeError, match=r"Outer\.inner\.table"):
            add_up(Outer(inner=inner, values=np.ones(3)))
    add_up(job := Outer(inner=Inner(table=np.eye(3)), values=np.arange(3.0).view(np.recarray)))
    assert job.total == 1


def test_a_table_of_addresses_keeps_its_columns():
    column = np.ones(3)
    alive, table = weakref.ref(column), addresses_of([column], 3)
    with pytest.raises(TypeError, match="4 rows"):
        addresses_of([column], 4)
    del column
    assert alive().ctypes.data == table[0]
    del table
    assert alive() is None


def test_the_thread_pool_lets_go_of_the_data():
    x = np.random.default_rng(0).normal(size=(100_000, 3))
    alive, _ = weakref.ref(x), tw.regress(x, x[:, 0] + x[:, 1] ** 2).coef
    del x
    gc.collect()
    assert alive() is None


def test_sparse_matrices_as_people_build_them():
    random, rows = np.random.default_rng(0), 50_000
    two, indices = (
        random.normal(size=(2 * rows, 2)),
        np.tile([[0, 9], [1, 9], [1, 9], [2, 9]], (rows // 2, 1)),
    )
    x = scipy.sparse.csr_array((two[:, 0], indices[:, 0], np.arange(0, 2 * rows + 1, 2)))
    y = x @ [1.0, 2.0, 3.0] + 4
    for given in (x, x.tocsc(), x[:99].todok(), x[:99].tolil(), scipy.sparse.dok_matrix(x[:99])):
        fit = tw.regress(given, y[: given.shape[0]])
        assert fit.coef == pytest.approx([1, 2, 3])
        assert fit.predict(given) == pytest.approx(y[: given.shape[0]])
    for part, value in [("indices", 10**8), ("indices", -5), ("indptr", 10**8)]:
        for broken in (x.copy(), x.tocsc()):
            getattr(broken, part)[1] = value
            with pytest.raises(tw.InputError, match="malformed"):
                tw.regress(broken, y)


def test_a_running_rule_outlives_the_cache_of_rules():
    def crowd_out(_):
        kernels.step_kernel.cache_clear()
        gc.collect()
        tw.Formula("sin(x)^3")(1.0)  # takes the memory, if it was freed

    plain = tw.minimize("x^2", [1], tw.Momentum(lr=0.1), gtol=0, maxiter=4)
    crowded = tw.minimize("x^2", [1], tw.Momentum(lr=0.1), gtol=0, maxiter=4, callback=crowd_out)
    assert crowded.x == plain.x


def test_a_family_too_long_for_one_function(monkeypatch):
    def loss(z, y, _):
        return (
            sum(z.graph.apply("softplus", (1 - 2 * y) * z + k * 1e-300) for k in range(200)) / 200
        )

    random = np.random.default_rng(0)
    x = random.normal(size=(60_000, 2))
    y = x[:, 0] + random.logistic(size=len(x)) > 0
    right = tw.regress(x, y, family="logistic").coef
    long = dataclasses.replace(families.LOGISTIC, loss=loss)
    monkeypatch.setitem(families.FAMILIES, "logistic", long)
    rows = families.row_losses(long, weighted=False, curved=True, offset=False, guides=False)
    assert len(rows.workspace())
    assert tw.regress(x, y, family="logistic").coef == pytest.approx(right, rel=1e-6)


@pytest.mark.parametrize(
    "test",
    [
        lambda t: t == 1,
        lambda t: t != 1,
        lambda t: t in (1, 2),
        lambda t: t in {1},
        lambda t: t % 2,
    ],
)
def test_a_rule_cannot_branch_on_equality(test):
    class Warm(tw.Optimizer):
        def step(self, g, state, lr, t):
            return 0.0 if test(t) else -lr * g

    with pytest.raises(tw.InputError, match="cannot branch"):
        Warm().update(np.ones(2), np.ones(2))


def test_threads_leave_the_collector_on_and_share_an_optimizer():
    x, optimizer, interval = np.zeros(40)[::2], tw.GD(lr=1), sys.getswitchinterval()

    def work(k):
        optimizer.update(x, np.ones(20))
        return tw.Formula(f"x*{k} + y^2").diff("x").variables

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(6) as pool:
            assert set(pool.map(work, range(1500))) == {("x", "y")}
    finally:
        sys.setswitchinterval(interval)
    assert gc.isenabled()
    assert x.tolist() == [-1500] * 20


NEEDY = """
declare double @exp(double)
declare double @no_such_function(double)
define double @f(double %x) {
  %y = call double @exp(double %x)
  %z = call double @no_such_function(double %y)
  ret double %z
}"""


def test_an_unresolved_symbol_is_an_exception():
    with pytest.raises(RuntimeError, match="needs no_such_function, which"):
        machine.Library(machine.assemble(NEEDY))


@pytest.mark.parametrize("system", ["unknown-linux-gnu", "apple-darwin", "pc-windows-msvc-elf"])
def test_symbols_in_each_systems_object_format(system):
    triple = f"{machine.processor().triple.split('-')[0]}-{system}"
    target = llvm.Target.from_triple(triple).create_target_machine(codemodel="default")
    needed = symbols.undefined(target.emit_object(llvm.parse_assembly(NEEDY)))
    assert set(needed) - {"_fltused"} == {"exp", "no_such_function"}


def test_float16_without_its_instructions(monkeypatch):
    old = dataclasses.replace(machine.processor(), triple="x86_64", features="")
    monkeypatch.setattr(emitter, "processor", lambda: old)
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    slopes = np.random.default_rng(0).choice(every, (4, len(every)))
    kernels.step_kernel.cache_clear()
    try:
        for g in (np.zeros_like(every), every, *slopes):
            tw.GD(lr=0.5, check_finite=False).update(x := every.copy(), g)
            with np.errstate(all="ignore"):
                np.testing.assert_array_equal(x, (every - 0.5 * g.astype("f4")).astype("f2"))
    finally:
        kernels.step_kernel.cache_clear()


@pytest.mark.parametrize("offset", ["DATA", "NDIM", "SHAPE", "FLAGS", "DTYPE_SIZE", "ITEMS"])
def test_another_layout_of_objects_is_noticed(offset, monkeypatch):
    monkeypatch.setattr(objects, offset, getattr(objects, offset) - 8)
    with pytest.raises(RuntimeError, match="lay out an array"):
        objects.self_test()


@pytest.mark.parametrize("fault", [lambda *_: None, None])
def test_a_numba_that_works_otherwise_is_noticed(fault, monkeypatch):
    def exercise(sample, index):
        sample.total = 1.0

    monkeypatch.setattr(compiler, "_exercise", exercise)
    if fault:
        monkeypatch.setattr(lowering, "translate", fault)
    with pytest.raises(RuntimeError, match="cannot compile with Numba"):
        compiler._self_test.__wrapped__()


def test_the_next_save_removes_what_a_killed_one_left(tmp_path):
    script = """
import pathlib, sys, thalweg.files
with thalweg.files.replacing(pathlib.Path(sys.argv[1])) as stream:
    print(stream.write(bytes(100_000)), flush=True)
    input()
"""
    command = [sys.executable, "-c", script, tmp_path / "slow.npz"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        tw.Adam().save(tmp_path / "a.npz")
        assert len(list(tmp_path.iterdir())) == 2  # the living keep their drafts
        writer.kill()
    tw.Adam().save(tmp_path / "b.npz")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npz", "b.npz"]
