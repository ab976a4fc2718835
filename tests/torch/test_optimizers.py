"""Each test runs on the fused CPU kernels, on tensor operations, and on a GPU if there is one."""

import copy
import inspect
import io
import pickle

import pytest
import torch

import thalweg as tw
import thalweg.torch as ours

SHAPES = [(3, 5), (), (70_001,), (2, 3, 4, 5), (0, 2)]


def doubles(device, shapes=SHAPES):
    return [torch.randn(shape, dtype=torch.float64, device=device) for shape in shapes]


def test_steps_and_state_equal_pytorchs(case, device, make_twins):
    twins = make_twins(*case, doubles(device))
    twins.step(2, skip=[0])
    twins.step(3)
    twins.step(2, skip=[1, 2])
    twins.step(2)
    twins.compare_state()


def test_state_dicts_load_in_both_directions(case, device, make_twins):
    twins = make_twins(*case, doubles(device))
    twins.step(3)
    stored = io.BytesIO()
    torch.save([twins.ours.state_dict(), twins.theirs.state_dict()], stored)
    mine, theirs = torch.load(io.BytesIO(stored.getvalue()))
    resumed = make_twins(*case, [p.detach() for p in twins.params])
    resumed.ours.load_state_dict(theirs)
    resumed.theirs.load_state_dict(mine)
    resumed.step(3)


def test_strides_and_complex_numbers(case, device, make_twins):
    a, b, c, d = doubles(device, [(4, 6), (2, 3, 4, 5), (5, 7), (6, 2)])
    untouched = a[:, 1::2].clone()
    tensors = [a[:, ::2], b.to(memory_format=torch.channels_last), c.T, torch.view_as_complex(d)]
    twins = make_twins(*case, tensors)
    twins.step(2)
    twins.step(2, lambda p: torch.randn(p.shape, dtype=p.dtype, device=device))
    twins.step(2, lambda p: torch.randn((), dtype=p.dtype, device=device).expand(p.shape))
    torch.testing.assert_close(a[:, 1::2], untouched)


@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adagrad", {"lr_decay": 0.1})]
)
def test_sparse_gradients(name, options, device, make_twins):
    def sparse(p):
        rows = torch.randint(9, (1, 6), device=device)
        return torch.sparse_coo_tensor(
            rows, doubles(device, [(6, 3)])[0], p.shape, check_invariants=True
        )

    twins = make_twins(name, options, doubles(device, [(9, 3)]))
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
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("Adam", {"amsgrad": True}),
        ("NAdam", {}),
        ("RAdam", {}),
        ("Adamax", {}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_schedulers(make, name, options, device, make_twins):
    twins = make_twins(name, options | {"lr": 0.1}, doubles(device, [(3,)]))
    schedulers = make(twins.ours), make(twins.theirs)
    for _ in range(10):
        twins.step()
        for scheduler in schedulers:
            scheduler.step()


def test_groups_state_and_storage_may_change_between_steps(device, make_twins):
    twins = make_twins("Adam", {}, doubles(device, [(4,), (2, 3)]))
    twins.step(2)
    new = doubles(device, [(3,)])[0]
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
        twins.change(change)
        twins.step(2)


def test_parameters_that_share_memory(device):
    base = doubles(device, [(60_000,)])[0]
    expected, params = base - 3, [torch.nn.Parameter(base), torch.nn.Parameter(base)]
    params[0].grad, params[1].grad = torch.ones_like(base), 2 * torch.ones_like(base)
    ours.SGD(params, lr=1).step()
    torch.testing.assert_close(base, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["Adam", "Adagrad", "RMSprop", "Adamax", "RAdam"])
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
def test_copies_are_independent(duplicate, device, make_twins):
    twins = make_twins("Adam", {}, doubles(device, [(3,)]))
    twins.step(2)
    original, twins.ours.check_finite = twins.ours, False
    twins.ours = duplicate(original)
    twins.params = twins.ours.param_groups[0]["params"]
    twins.step(2)
    assert (twins.ours.check_finite, original.state_dict()["state"][0]["step"]) == (False, 2)


@pytest.mark.parametrize("name", sorted({*ours.__all__} & {*torch.optim.__all__}))
def test_signatures_are_pytorchs(name):
    mine, theirs = (inspect.signature(getattr(o, name)).parameters for o in (ours, torch.optim))
    assert list(mine.values())[: len(theirs)] == list(theirs.values())
    assert set(mine) == {*theirs, "capturable", "check_finite"}


@pytest.mark.parametrize("options", [{"differentiable": True}, {"lr": -1}, {"momentum": 0.9}])
def test_refused_by_name(options):
    with pytest.raises(tw.InputError, match=next(iter(options)).replace("lr", "learning rate")):
        ours.Adam([torch.nn.Parameter(torch.ones(1))], **options)


def test_a_parameter_listed_twice(case, device, make_twins):
    twins = make_twins(*case, doubles(device, [(3,), (4,)]))
    twins.change(lambda o, ps: o.param_groups[0]["params"].append(ps[0]))
    twins.step(3)
    twins.step(skip=[0])
    twins.compare_state()


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("SGD", {"momentum": 0.9, "nesterov": True, "dampening": 0.3}),
        ("SGD", {"nesterov": True, "dampening": 0.3}),
        ("SGD", {"momentum": -0.5, "weight_decay": -0.1, "lr": -0.1}),
        ("RMSprop", {"momentum": -0.5}),
        ("Adam", {"betas": [-0.5, 0.9]}),
    ],
)
def test_settings_that_only_a_group_can_have(name, group, device, make_twins):
    twins = make_twins(name, {}, doubles(device, [(3,)]))
    twins.change(lambda o, _: o.param_groups[0].update(group))
    twins.step(4)


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_other_values_in_the_state_are_left_alone(name, device, make_twins):
    twins = make_twins(name, {"momentum": 0.9} if name == "SGD" else {}, doubles(device, [(3,)]))
    twins.step()
    plans = set()
    for count in range(3):
        twins.change(lambda o, _, n=count: o.state.update(calls=1000 + n, log=[], nothing=None))
        twins.change(lambda o, ps: o.state[ps[0]].update(mean=ps[0].detach().clone(), age=1))
        twins.step()
        plans.add(twins.ours._stepper.plan)
    assert len(plans) == 1
    twins.change(lambda o, _: o.load_state_dict(o.state_dict()))
    twins.step()
    assert (twins.ours.state["calls"], twins.ours.state[twins.params[0]]["age"]) == (1002, 1)


def with_gradient(p, g):
    if hasattr(p, "grad_dtype"):
        p.grad, p.grad_dtype = None, g.dtype
        p.grad = g
    else:  # older versions allow it only by this door
        p.grad = torch.zeros_like(p)
        p.grad.data = g
    return p


def test_a_gradient_too_large_for_its_parameters_type(device):
    ends = []
    for library in ours, torch.optim:
        p = torch.nn.Parameter(torch.ones(3, dtype=torch.float16, device=device))
        library.SGD([with_gradient(p, torch.full((3,), 1e5, device=device))], lr=1e-6).step()
        ends.append(p.tolist())
    assert ends[0] == ends[1] == pytest.approx([0.9] * 3, abs=3e-4)
    with pytest.raises(tw.InputError, match=r"would overflow torch\.float16"):
        ours.SGD([p], lr=1).step()


FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.mark.parametrize("dtype", FLOATS)
def test_gradients_may_have_any_type_and_change_it(dtype, device):
    p = torch.nn.Parameter(torch.randn(37, 3, device=device).to(dtype))
    wide = torch.nn.Parameter(p.detach().to(torch.promote_types(dtype, torch.float32), copy=True))
    optimizer, oracle = ours.Adam([p], lr=0.1), torch.optim.Adam([wide], lr=0.1)
    for kind in FLOATS:
        for g in torch.randn(37, 3, device=device), torch.randn(3, 37, device=device).T:
            wide.grad = with_gradient(p, g.to(kind)).grad.to(wide.dtype)
            optimizer.step()
            oracle.step()
            torch.testing.assert_close(p.detach(), wide.detach().to(dtype))
            wide.data.copy_(p.data)
    torch.testing.assert_close(optimizer.state[p], oracle.state[wide])


def named(names, values):
    return [(name, torch.nn.Parameter(values[name[-1]].clone())) for name in names]


@pytest.mark.parametrize(
    ("saved", "loaded"),
    [
        (["abc"], ["cab"]),
        (["ab", "c"], ["c", "ba"]),
        (["ab", "c"], [["net.a", "net.b"], ["net.c"]]),  # other names go by position
    ],
)
def test_named_parameters_are_matched_by_name(saved, loaded):
    values = dict(zip("abc", doubles("cpu", [(3,)] * 3), strict=True))

    def step(optimizer):
        ends = {}
        for group in optimizer.param_groups:
            for name, p in zip(group["param_names"], group["params"], strict=True):
                p.grad, ends[name[-1]] = p.detach().sin(), p.detach()
        optimizer.step()
        return ends

    groups = [{"params": named(g, values), "lr": 0.1 * (i + 1)} for i, g in enumerate(saved)]
    moved = step(oracle := torch.optim.Adam(groups))
    resumed = ours.Adam([{"params": named(group, moved)} for group in loaded])
    resumed.load_state_dict(copy.deepcopy(oracle.state_dict()))
    torch.testing.assert_close(step(resumed), step(oracle))


def test_the_same_names_in_other_groups_are_refused():
    values = dict(zip("abc", doubles("cpu", [(3,)] * 3), strict=True))
    first, second = (
        ours.Adam([{"params": named(group, values)} for group in groups])
        for groups in (["ab", "c"], ["ac", "b"])
    )
    with pytest.raises(tw.InputError, match="group the parameters as they were"):
        second.load_state_dict(first.state_dict())


@pytest.mark.parametrize("between", ["nothing", "idle", "new plan", "load"])
def test_momentum_that_would_overflow_later_is_refused(between, device):
    p = torch.nn.Parameter(torch.zeros(1, dtype=torch.float16, device=device))
    optimizer = ours.SGD([p], lr=1, momentum=0.9)
    for g in 0, 2e4, 0, 0:
        p.grad = torch.full_like(p, g)
        optimizer.step()
    if between == "idle":
        p.grad = None
        optimizer.step()
    elif between == "new plan":
        p.data = p.data.clone()
    elif between == "load":
        optimizer.load_state_dict(optimizer.state_dict())
    p.grad, before = torch.zeros_like(p), copy.deepcopy([p, optimizer.state[p]])
    for _ in range(2):
        with pytest.raises(tw.InputError, match="though its gradient is small"):
            optimizer.step()
    torch.testing.assert_close([p, optimizer.state[p]], before, rtol=0, atol=0)


@pytest.mark.parametrize("size", [1e21, 1e22])
def test_weight_decay_that_would_overflow_the_state_is_refused(size, device):
    p = torch.nn.Parameter(torch.full((1,), size, device=device))
    optimizer, p.grad = ours.Adam([p], weight_decay=0.1), torch.zeros_like(p)
    with pytest.raises(tw.InputError, match="overflow"):
        [optimizer.step() for _ in range(50)]


def test_rehearsals_end_after_a_large_gradient(device):
    p = torch.nn.Parameter(torch.zeros(1, dtype=torch.float16, device=device))
    optimizer = ours.SGD([p], lr=1, momentum=0.5)
    for g in [1e3] + [0] * 10:
        p.grad = torch.full_like(p, g)
        optimizer.step()
    assert not optimizer._stepper.plan._unsettled


@pytest.mark.parametrize("name", ["Adam", "Adagrad", "RMSprop", "Adadelta"])
def test_zero_divided_by_zero_is_refused(name, device):
    p = torch.nn.Parameter(torch.ones(2, device=device))
    optimizer, p.grad = getattr(ours, name)([p]), torch.zeros_like(p)
    optimizer.step()
    optimizer.param_groups[0]["eps"] = 0
    with pytest.raises(tw.InputError, match="set eps"):
        optimizer.step()
    assert p.tolist() == [1, 1]


def test_rows_that_a_sparse_gradient_lacks_need_no_eps(device, make_twins):
    twins = make_twins("Adagrad", {"eps": 0}, doubles(device, [(2,)]))
    with torch.sparse.check_sparse_tensor_invariants():
        twins.step(2, lambda p: torch.tensor([0, 1]).to(p).to_sparse())


@pytest.mark.parametrize("spoil", [dict.pop, lambda entry, part: entry.update({part: None})])
def test_a_state_dict_that_lacks_a_part_is_refused(case, spoil, make_twins):
    twins = make_twins(*case, doubles("cpu", [(3,), (2,)]))
    twins.step(2)
    for part in list(twins.ours.state.get(twins.params[1], ())):
        spoil((saved := copy.deepcopy(twins.ours.state_dict()))["state"][1], part)
        if case[0] == "SGD":
            twins.change(lambda o, _, saved=saved: o.load_state_dict(copy.deepcopy(saved)))
        else:
            with pytest.raises(tw.InputError, match=f"lacks {part} for parameter 1"):
                twins.ours.load_state_dict(saved)
        twins.step()


@pytest.mark.parametrize("names", [None, "xy"])
def test_a_state_dicts_names_do_not_replace_the_optimizers(names):
    a, b = (torch.nn.Parameter(t) for t in doubles("cpu", [(3,)] * 2))
    optimizer = ours.Adam(zip(names, [b, a], strict=True) if names else [b, a])
    optimizer.load_state_dict(ours.Adam([("a", a), ("b", b)]).state_dict())
    b.grad = torch.full_like(b, torch.nan)
    with pytest.raises(tw.InputError, match="'x'" if names else "parameter 0 of group 0"):
        optimizer.step()
