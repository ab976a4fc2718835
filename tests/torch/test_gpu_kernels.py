"""`capturable=True` with the GPU's kernels compiled for the processor, so that it needs no GPU."""

import ctypes
import itertools
import re

import pytest
import torch

from thalweg.native.machine import Library, assemble
from thalweg.torch.cuda import driver, kernels, passes
from thalweg.torch.step import capturable, members


def functions(arithmetic, parameter, gradient, _):
    """Each kernel takes its block and thread as two more arguments."""
    text = kernels.source(arithmetic, parameter, gradient)
    text = re.sub(r"ptx_kernel (.*%skip)", r"\1, i32 %ctaid, i32 %tid", text)
    text = re.sub(r"call i32 @llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x\(\)", r"add i32 %\1, 0", text)
    library = Library(assemble(re.sub(r"declare .*nvvm.*", "", text)))
    return {name: library.address(name) for name in kernels.BY_PIECE + kernels.BY_ROW}


def launch(self, names):
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 5, ctypes.c_int, ctypes.c_int)
    for name in names:
        kernel, grid = signature(self._functions[name].value), self._grids[name]
        for block, thread in itertools.product(range(grid[0]), range(grid[3])):
            kernel(*self._words, block, thread)


@pytest.fixture(autouse=True)
def emulated(monkeypatch):
    monkeypatch.setattr(driver, "functions", functions)
    monkeypatch.setattr(driver, "context", lambda _: None)
    monkeypatch.setattr(passes._Pass, "launch", launch)
    monkeypatch.setattr(passes, "_pinned", torch.from_numpy)
    monkeypatch.setattr(members, "_place", lambda member: (member.x.device, member.kind))
    monkeypatch.setattr(capturable, "device_for", lambda _: torch.device("cpu"))


@pytest.mark.parametrize("name", ["NAdam", "RAdam"])
def test_steps_counts_and_tallies_stay_on_the_device(name, make_twins):
    twins = make_twins(name, {}, [torch.randn(n, dtype=torch.float64) for n in (3, 300)])
    twins.ours.capturable = True
    twins.step(2, skip=[0])
    twins.step(2)
    twins.params[1].grad[299] = torch.nan
    twins.ours.step()
    assert twins.ours.skipped_steps == 1
    twins.change(lambda o, _: o.param_groups[0].update(betas=(0.5, 0.9), weight_decay=0.1))
    twins.step(4)
    twins.compare_state()
