"""`torch.compile`, dispatch and function modes, and subclasses of tensors."""

import copy

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

import thalweg as tw
import thalweg.torch as ours

WAYS = {
    "lambda": lambda compile, learn, o, s: (learn, compile(lambda: o.step()), s.step),
    "method": lambda compile, learn, o, s: (learn, compile(o.step), s.step),
    "closure": lambda compile, learn, o, s: (compile(lambda: o.step(learn)), s.step),
    "whole": lambda compile, learn, o, s: (compile(lambda: (learn(), o.step(), s.step())),),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("tensor_rate", [False, True])
def test_a_compiled_step_equals_pytorchs_plain_one(way, tensor_rate, device):
    torch.compiler.reset()
    first = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh()).to(device, torch.float64)
    x, ends = torch.randn(5, 3, dtype=torch.float64, device=device), []
    backend = "inductor" if device == "cuda" else "aot_eager"  # on a CPU it needs a C++ compiler
    for library, compile in (ours, torch.compile(backend=backend)), (torch.optim, lambda f: f):
        model, calls = copy.deepcopy(first), []
        rate = torch.tensor(0.125, dtype=torch.float64) if tensor_rate else 0.125
        optimizer = library.Adam(model.parameters(), lr=rate)
        if tensor_rate:
            optimizer.register_step_post_hook(lambda *_, calls=calls: calls.append(1))

        def learn(model=model):
            model.zero_grad()
            model(x).square().sum().backward()

        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        parts = way(compile, learn, optimizer, scheduler)
        for _ in range(4):
            for part in parts:
                part()
        ends.append([model.state_dict(), optimizer.state_dict()["state"], len(calls)])
    torch.testing.assert_close(*ends, rtol=1e-10, atol=1e-10)


def test_a_compiled_step_still_refuses(device):
    p = torch.nn.Parameter(torch.ones(2, device=device))
    p.grad, optimizer = torch.full_like(p, torch.nan), ours.Adam([p])
    with pytest.raises(tw.InputError, match="not finite"):
        torch.compile(
            lambda: (optimizer.param_groups[0]["lr"], optimizer.step()), backend="eager"
        )()
    assert p.tolist() == [1, 1]


@pytest.mark.parametrize("name", sorted({*ours.__all__} & {*torch.optim.__all__}))
@pytest.mark.parametrize("mode", [FakeTensorMode, lambda: torch.device("meta")])
def test_tensors_without_values_get_pytorchs_state(mode, name):
    found = []
    for library in ours, torch.optim:
        with mode():
            p = torch.nn.Parameter(torch.ones(3, 2))
            with torch.device("cpu"):
                optimizer = getattr(library, name)([p])
                for _ in range(2):
                    p.grad = torch.ones_like(p)
                    optimizer.step()
        found.append({k: (type(v), v.shape, v.dtype) for k, v in optimizer.state[p].items()})
    if name == "NAdam":
        found[1]["mu_product"] = *found[1]["mu_product"][:2], torch.float64
    assert found[0] == found[1]


@pytest.mark.parametrize("steps_before", [0, 2])
def test_real_parameters_are_refused_in_a_fake_mode(steps_before, device, make_twins):
    twins = make_twins("Adam", {}, [torch.ones(3, device=device).double()])
    twins.step(steps_before)
    twins.params[0].grad = torch.ones_like(twins.params[0])
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(tw.InputError, match="Fake"):
        twins.ours.step()
    twins.step()


class Writes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.targets = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation._schema.is_mutable:
            self.targets.append(args[0].data_ptr())
        return operation(*args, **kwargs or {})


def test_a_dispatch_mode_sees_the_step(device, make_twins):
    twins = make_twins("Adam", {}, [torch.ones(3, device=device).double()])
    twins.step(2)
    with Writes() as mode:
        twins.step(2)
    assert twins.params[0].data_ptr() in mode.targets
    twins.step(2)
    twins.compare_state()


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_modes_may_come_and_go(mode, device, make_twins):
    twins = make_twins("Adam", {}, [torch.ones(3, device=device).double()])
    for _ in range(2):
        twins.step(2)
        with mode():
            twins.step(2)


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "wrap", [lambda t: t.as_subclass(Tagged), lambda t: TwoTensor(t, t.clone())]
)
def test_subclasses(wrap, device, make_twins):
    twins = make_twins("Adam", {}, [wrap(torch.randn(3, 2, device=device).double())])
    twins.step(3)
    assert type(twins.ours.state[twins.params[0]]["exp_avg"]) is type(twins.params[0])


def test_a_plain_parameter_with_a_subclass_for_a_gradient(device, make_twins):
    twins = make_twins("Adam", {}, [torch.randn(3, 2, device=device).double()])
    twins.step(2)
    twins.step(2, lambda p: torch.randn_like(p).as_subclass(Tagged))
