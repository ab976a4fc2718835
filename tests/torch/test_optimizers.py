"""Each test runs on the fused CPU kernels, on tensor operations, and on a GPU if there is one."""

import copy
import inspect
import io
import pickle

import pytest
import torch

import thalweg as tw
import thalweg.torch as ours
from thalweg.torch import members

CASES = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.5, "dampening": 0.3, "maximize": True, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "weight_decay": 0.1}),
    ("RMSprop", {}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "maximize": True}),
    ("Adadelta", {"rho": 0.7}),
    ("Adam", {}),
    (
        "Adam",
        {
            "amsgrad": True,
            "betas": (0.5, 0.5),
            "weight_decay": 0.1,
            "lr": torch.tensor(0.125).double(),
        },
    ),
    ("Adam", {"decoupled_weight_decay": True, "weight_decay": 0.1}),
    ("AdamW", {"amsgrad": True, "maximize": True}),
]
each_case = pytest.mark.parametrize(("name", "options"), CASES)
SHAPES = [(3, 5), (), (70_001,), (2, 3, 4, 5), (0, 2)]


@pytest.fixture(params=["fused", "tensors", "cuda"])
def device(request, monkeypatch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    if request.param == "tensors":
        monkeypatch.setattr(members, "_place", lambda *_: None)
    torch.manual_seed(0)
    return "cuda" if request.param == "cuda" else "cpu"


class Twins:
    """Our optimizer and PyTorch's, on equal parameters."""

    def __init__(self, name, options, tensors):
        self.params = [torch.nn.Parameter(t) for t in tensors]
        self.others = [torch.nn.Parameter(t.clone()) for t in tensors]
        self.ours = getattr(ours, name)(self.params, **copy.deepcopy(options))
        self.theirs = getattr(torch.optim, name)(
            self.others, foreach=False, **copy.deepcopy(options)
        )

    def step(self, count=1, gradient=torch.randn_like, skip=()):
        for _ in range(count):
            for i, (p, q) in enumerate(zip(self.params, self.others, strict=True)):
                p.grad = None if i in skip else gradient(p)
                q.grad = None if i in skip else p.grad.clone()
            self.ours.step()
            self.theirs.step()
        torch.testing.assert_close(self.params, self.others, rtol=1e-10, atol=1e-10)


def doubles(device, shapes=SHAPES):
    return [torch.randn(shape, dtype=torch.float64, device=device) for shape in shapes]


@each_case
def test_steps_and_state_equal_pytorchs(name, options, device):
    twins = Twins(name, options, doubles(device))
    twins.step(2, skip=[0])
    twins.step(3)
    twins.step(2, skip=[1, 2])
    twins.step(2)
    mine, theirs = (
        dict(sorted(o.state_dict()["state"].items())) for o in (twins.ours, twins.theirs)
    )
    torch.testing.assert_close(mine, theirs, rtol=1e-10, atol=1e-10)


@each_case
def test_state_dicts_load_in_both_directions(name, options, device):
    twins = Twins(name, options, doubles(device))
    twins.step(3)
    stored = io.BytesIO()
    torch.save([twins.ours.state_dict(), twins.theirs.state_dict()], stored)
    mine, theirs = torch.load(io.BytesIO(stored.getvalue()))
    resumed = Twins(name, options, [p.detach() for p in twins.params])
    resumed.ours.load_state_dict(theirs)
    resumed.theirs.load_state_dict(mine)
    resumed.step(3)


@each_case
def test_strides_and_complex_numbers(name, options, device):
    a, b, c, d = doubles(device, [(4, 6), (2, 3, 4, 5), (5, 7), (6, 2)])
    untouched = a[:, 1::2].clone()
    tensors = [a[:, ::2], b.to(memory_format=torch.channels_last), c.T, torch.view_as_complex(d)]
    twins = Twins(name, options, tensors)
    twins.step(2)
    twins.step(2, lambda p: torch.randn(p.shape, dtype=p.dtype, device=device))
    twins.step(2, lambda p: torch.randn((), dtype=p.dtype, device=device).expand(p.shape))
    torch.testing.assert_close(a[:, 1::2], untouched)


@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adagrad", {"lr_decay": 0.1})]
)
def test_sparse_gradients(name, options, device):
    def sparse(p):
        rows = torch.randint(9, (1, 6), device=device)
        return torch.sparse_coo_tensor(
            rows, doubles(device, [(6, 3)])[0], p.shape, check_invariants=True
        )

    twins = Twins(name, options, doubles(device, [(9, 3)]))
    twins.step(4, sparse)
    with pytest.raises(RuntimeError, match="sparse"):
        ours.Adam(twins.params).step()


@pytest.mark.parametrize(
    "make",
    [
        lambda o: torch.optim.lr_scheduler.StepLR(o, 2),
        lambda o: torch.optim.lr_scheduler.OneCycleLR(o, 0.1, total_steps=12),
        lambda o: torch.optim.lr_scheduler.CyclicLR(o, 0.01, 0.1, step_size_up=3),
        lambda o: torch.optim.lr_scheduler.LambdaLR(o, lambda step: step / 5),
        lambda o: torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(o, 3),
    ],
)
@pytest.mark.parametrize(("name", "options"), [CASES[1], CASES[10]])
@pytest.mark.filterwarnings("error")
def test_schedulers(make, name, options, device):
    twins = Twins(name, options | {"lr": 0.1}, doubles(device, [(3,)]))
    schedulers = make(twins.ours), make(twins.theirs)
    for _ in range(10):
        twins.step()
        for scheduler in schedulers:
            scheduler.step()


def test_groups_state_and_storage_may_change_between_steps(device):
    twins = Twins("Adam", {}, doubles(device, [(4,), (2, 3)]))
    twins.step(2)
    new = doubles(device, [(3,)])[0]
    both = [(twins.ours, twins.params), (twins.theirs, twins.others)]
    changes = [
        lambda o, ps: (
            ps.append(torch.nn.Parameter(new.clone())),
            o.add_param_group({"params": ps[-1], "lr": 0.5}),
        ),
        lambda o, ps: o.param_groups[0].update(weight_decay=0.3, betas=(0.1, 0.2)),
        lambda o, ps: setattr(ps[0], "data", ps[0].data + 1),
        lambda o, ps: setattr(ps[1], "data", ps[1].data.T.contiguous().T),
        lambda o, ps: o.state[ps[0]].update(exp_avg=torch.ones_like(ps[0])),
        lambda o, ps: setattr(o.state[ps[0]]["exp_avg"], "data", torch.ones_like(ps[0]) * 2),
        lambda o, ps: o.state[ps[1]]["step"].fill_(40),
        lambda o, ps: o.state.pop(ps[1]),
        lambda o, ps: o.state.clear(),
    ]
    for change in changes:
        for optimizer, params in both:
            change(optimizer, params)
        twins.step(2)


def test_parameters_that_share_memory(device):
    base = doubles(device, [(60_000,)])[0]
    expected, params = base - 3, [torch.nn.Parameter(base), torch.nn.Parameter(base)]
    params[0].grad, params[1].grad = torch.ones_like(base), 2 * torch.ones_like(base)
    ours.SGD(params, lr=1).step()
    torch.testing.assert_close(base, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["Adam", "Adagrad", "RMSprop"])
def test_half_precision_keeps_float32_state(name, dtype, device):
    p = torch.nn.Parameter(torch.randn(1001, device=device).to(dtype))
    wide = torch.nn.Parameter(p.detach().float())
    p.grad = (1e-4 * torch.randn_like(wide)).to(dtype)
    wide.grad = p.grad.float()
    optimizer, oracle = getattr(ours, name)([p], lr=0.1), getattr(torch.optim, name)([wide], lr=0.1)
    optimizer.step()
    oracle.step()
    torch.testing.assert_close(p.detach(), wide.detach().to(dtype))
    (resumed := getattr(ours, name)([p])).load_state_dict(optimizer.state_dict())
    torch.testing.assert_close(resumed.state[p], oracle.state[wide], atol=0, rtol=1e-5)


@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize("poison", [torch.nan, -torch.inf, 1e21])
def test_a_poisoned_step_is_refused(poison, steps_before, device):
    model = torch.nn.Sequential(torch.nn.Linear(300, 300), torch.nn.Linear(300, 2)).to(device)
    optimizer = ours.Adam(model.named_parameters())
    model(torch.ones(300, device=device)).sum().backward()
    for _ in range(steps_before):
        optimizer.step()
    before = copy.deepcopy([model.state_dict(), optimizer.state_dict()["state"]])
    model[1].weight.grad[1, 299] = poison
    with pytest.raises(tw.InputError, match=r"'1\.weight'"):
        optimizer.step()
    torch.testing.assert_close(
        [model.state_dict(), optimizer.state_dict()["state"]], before, rtol=0, atol=0
    )
    ours.SGD(model.parameters(), check_finite=False).step()
    assert not model[1].weight[1, 299].abs() < 1e10


def test_a_huge_gradient_that_overflows_nothing_is_taken(device):
    p = torch.nn.Parameter(torch.zeros(3, device=device))
    p.grad = torch.full_like(p, 1e21)
    ours.SGD([p], lr=1e-21).step()
    assert p.tolist() == pytest.approx([-1] * 3)


def test_autograd_notices_a_step_before_backward(device):
    p = torch.nn.Parameter(torch.ones(3, device=device))
    loss, p.grad = (p * p).sum(), torch.ones_like(p)
    ours.SGD([p]).step()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize("fused", [None, True])
def test_the_gradient_scaler(fused, device):
    p = torch.nn.Parameter(torch.ones(2, device=device))
    optimizer, scaler = ours.SGD([p], lr=0.25, fused=fused), torch.amp.GradScaler(device)
    for factor in (torch.inf, 1):
        optimizer.zero_grad()
        scaler.scale((p * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert p.tolist() == [0.75, 0.75]


class Subclass(ours.SGD):
    def step(self, closure=None):
        return super().step(closure)


@pytest.mark.parametrize("kind", [ours.SGD, Subclass])
@pytest.mark.parametrize("scheduled", [False, True])
def test_closures_and_hooks(kind, scheduled):
    p, calls = torch.nn.Parameter(torch.ones(1)), []
    optimizer = kind([p], lr=0.25)
    if scheduled:
        torch.optim.lr_scheduler.StepLR(optimizer, 5)
    optimizer.register_step_pre_hook(lambda *_: calls.append(p.item()))
    optimizer.register_step_post_hook(lambda *_: calls.append(p.item()))

    def closure():
        (loss := p.square().sum()).backward()
        return loss

    with torch.no_grad():
        assert optimizer.step(closure).item() == 1
    assert calls == [1, 0.5]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda o: pickle.loads(pickle.dumps(o))])
def test_copies_are_independent(duplicate, device):
    twins = Twins("Adam", {}, doubles(device, [(3,)]))
    twins.step(2)
    original, twins.ours.check_finite = twins.ours, False
    twins.ours = duplicate(original)
    twins.params = twins.ours.param_groups[0]["params"]
    twins.step(2)
    assert (twins.ours.check_finite, original.state_dict()["state"][0]["step"]) == (False, 2)


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures_are_pytorchs(name):
    *mine, extra = inspect.signature(getattr(ours, name)).parameters.values()
    assert mine == list(inspect.signature(getattr(torch.optim, name)).parameters.values())
    assert extra.name == "check_finite"


@pytest.mark.parametrize(
    "options", [{"capturable": True}, {"differentiable": True}, {"lr": -1}, {"momentum": 0.9}]
)
def test_refused_by_name(options):
    with pytest.raises(tw.InputError, match=next(iter(options)).replace("lr", "learning rate")):
        ours.Adam([torch.nn.Parameter(torch.ones(1))], **options)


def test_the_gpu_kernels_compile_without_a_gpu():
    from thalweg.native.machine import assemble_ptx
    from thalweg.torch.cuda import source

    for form in ("float64", "float32", "float16", "bfloat16"):
        ptx = assemble_ptx(source(tw.Adam().traced.arithmetic, form))
        assert ".entry step" in ptx
        assert ".extern" not in ptx
