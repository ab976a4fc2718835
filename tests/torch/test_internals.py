"""Each private part of PyTorch is broken in turn, and the steps must still be PyTorch's."""

import ctypes
import sys
import types

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.optim import optimizer as base

import thalweg as tw
import thalweg.torch
from thalweg.torch import addresses, internals
from thalweg.torch.cuda import driver

GUARDS = "torch._C._dynamo.guards"
PARTS = [
    internals.tensor_guards,
    internals.hook_tables,
    internals.profiler_flag,
    internals.dispatch_depth,
    internals.openmp,
    addresses.reader,
]


@pytest.fixture(autouse=True)
def _untested():
    for part in PARTS:
        part.cache_clear()
    yield
    for part in PARTS:
        part.cache_clear()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere OpenMP may be another")
def test_this_pytorch_passes_every_self_test():
    with FakeTensorMode():  # where they would fail, if they were run
        (p := torch.ones(2)).grad = torch.ones(2)
        thalweg.torch.Adam([p]).step()
    assert all(part() for part in PARTS)


def guards_that_say(answer):
    def make(*_, **__):
        return types.SimpleNamespace(check=lambda *_: answer)

    return lambda m: m.setitem(sys.modules, GUARDS, types.SimpleNamespace(TensorGuards=make))


def library_with(**symbols):
    return lambda m: m.setattr(internals, "library", lambda: types.SimpleNamespace(**symbols))


def swapped_getters(m):
    m.setattr(addresses, "_GETTERS", ("data_ptr", "storage_offset", "storage_size"))


def hooks_kept_elsewhere(m):
    table = type(base._global_optimizer_pre_hooks)()

    def register(hook):
        table[(handle := torch.utils.hooks.RemovableHandle(table)).id] = hook
        return handle

    m.setattr(base, "register_optimizer_step_pre_hook", register)


IDLE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 2, *[ctypes.c_uint] * 2)(lambda *_: None)
BREAKS = {
    "no guards": (internals.tensor_guards, lambda m: m.setitem(sys.modules, GUARDS, None)),
    "guards pass all": (internals.tensor_guards, guards_that_say(True)),
    "guards fail all": (internals.tensor_guards, guards_that_say(False)),
    "hooks moved": (internals.hook_tables, hooks_kept_elsewhere),
    "flag never set": (
        internals.profiler_flag,
        lambda m: m.setattr(torch.autograd.profiler, "_run_on_profiler_start", lambda: None),
    ),
    "modes not counted": (
        internals.dispatch_depth,
        lambda m: m.setattr(torch._C, "_len_torch_dispatch_stack", lambda: 0),
    ),
    "no OpenMP": (internals.openmp, library_with()),
    "OpenMP runs nothing": (internals.openmp, library_with(GOMP_parallel=IDLE)),
    "Windows' library": (
        internals.openmp,
        lambda m: m.setattr(internals, "sys", types.SimpleNamespace(platform="win32")),
    ),
    "no C interface": (addresses.reader, lambda m: m.setattr(addresses, "_GETTERS", ("gone",))),
    "C interface differs": (addresses.reader, swapped_getters),
    "handle moved": (addresses.reader, lambda m: m.setattr(torch.Tensor, "_cdata", 12345)),
}


@pytest.mark.parametrize(("part", "damage"), BREAKS.values(), ids=BREAKS)
def test_a_broken_part_is_not_used(part, damage, monkeypatch, make_twins):
    twins, heard = make_twins("Adam", {}, [torch.randn(300, 300).double()]), []
    with monkeypatch.context() as patch:
        damage(patch)
        assert part() is None
    twins.step(2)
    with twins.ours.register_step_pre_hook(lambda *_: heard.append(1)):
        twins.step(2, lambda p: torch.randn_like(p).T)
    twins.change(lambda _, ps: setattr(ps[0], "data", ps[0].data.T))
    twins.step(2)
    assert heard == [1, 1]
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(tw.InputError, match="Fake"):
        twins.ours.step()
    twins.params[0].grad.untyped_storage().resize_(8)
    with pytest.raises(tw.InputError, match="freed or shrunk"):
        twins.ours.step()


@pytest.mark.parametrize("flag_is_gone", [False, True])
def test_the_profiler_hears_of_a_step(flag_is_gone, monkeypatch, make_twins):
    twins = make_twins("SGD", {}, [torch.ones(3).double()])
    with monkeypatch.context() as patch:
        if flag_is_gone:
            patch.delattr(torch.autograd.profiler, "_is_profiler_enabled")
        assert (internals.profiler_flag() is None) == flag_is_gone
    twins.step()
    with torch.autograd.profiler.profile() as profile:
        twins.ours.step()
    assert "Optimizer.step#SGD.step" in [event.name for event in profile.function_events]


def test_global_hooks_hear_of_a_step(make_twins):
    twins, heard = make_twins("SGD", {}, [torch.ones(3).double()]), []
    for register in base.register_optimizer_step_pre_hook, base.register_optimizer_step_post_hook:
        with register(lambda optimizer, *_: heard.append(optimizer)):
            twins.step()
    assert heard == [twins.ours, twins.theirs] * 2


@pytest.mark.parametrize(("system", "name"), [("win32", "nvcuda.dll"), ("linux", "libcuda.so.1")])
def test_a_driver_without_our_functions_is_not_used(system, name, monkeypatch):
    asked = []
    monkeypatch.setattr(driver, "sys", types.SimpleNamespace(platform=system))
    monkeypatch.setattr(ctypes, "CDLL", lambda name: asked.append(name))
    assert (driver.library.__wrapped__(), asked) == (None, [name])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("broken", [False, True])
def test_the_current_stream_is_found(broken, monkeypatch):
    if broken:
        monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: 0)
    internals.raw_stream.cache_clear()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        assert internals.current_stream(0) == stream.cuda_stream
    assert (internals.raw_stream() is None) == broken
    internals.raw_stream.cache_clear()
