"""Whatever is done to a tensor between steps, the next one follows it or is refused."""

import multiprocessing
import threading
import weakref

import pytest
import torch

import thalweg as tw
import thalweg.torch as ours
from thalweg.torch import addresses, internals

TARGETS = {
    "parameter": lambda o, p: p,
    "gradient": lambda o, p: p.grad,
    "state": lambda o, p: o.state[p]["exp_avg"],
}
each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


@pytest.fixture(params=["private", "public"])
def twins(request, device, make_twins, monkeypatch):
    """Two steps in, so that every shortcut is in use."""
    if request.param == "public":
        monkeypatch.setattr(internals, "tensor_guards", lambda: None)
        monkeypatch.setattr(addresses, "reader", lambda: None)
    made = make_twins("Adam", {}, [torch.randn(n, n, device=device).double() for n in (3, 40)])
    made.step(2)
    return made


def shifted(t):
    """Equal values, at an offset in a larger storage."""
    t.data = torch.cat([t.data, t.data])[len(t) :]


CHANGES = {
    "data": lambda t: setattr(t, "data", t.data + 1),
    "set_": lambda t: t.set_(t + 1),
    "transposed in place": lambda t: setattr(t, "data", t.data.T),
    "negated lazily": lambda t: setattr(t, "data", torch.complex(t, t).conj().imag),
    "shifted": shifted,
    "grown": lambda t: t.untyped_storage().resize_(100 * t.nbytes),
    "shared": lambda t: t.share_memory_(),
}


@each_target
def test_a_tensor_that_moves_is_followed(target, twins):
    for change in CHANGES.values():
        with torch.no_grad():
            twins.change(lambda o, ps, change=change: change(target(o, ps[1])))
        twins.change(lambda o, _: o.step())
        twins.step(2)
        twins.compare_state()


def regrown_short(t):
    """The allocator is likely to return the same address."""
    t.untyped_storage().resize_(0)
    t.untyped_storage().resize_(t.nbytes - 8)


def cut_behind_an_offset(t):
    shifted(t)
    t.untyped_storage().resize_(t.nbytes)


DAMAGE = {
    "freed": (lambda t: t.untyped_storage().resize_(0), "freed or shrunk"),
    "regrown short": (regrown_short, "freed or shrunk"),
    "cut behind an offset": (cut_behind_an_offset, "freed or shrunk"),
    "smaller": (lambda t: setattr(t, "data", t.data[:2]), "shape"),
    "emptied": (lambda t: t.set_(), "shape"),
    "resized": (lambda t: t.requires_grad_(False).resize_(50, 50), "shape"),
}


@each_target
@pytest.mark.parametrize(("damage", "message"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_tensor_is_refused(damage, message, target, twins):
    with torch.no_grad():
        damage(target(twins.ours, twins.params[1]))
    for twins.ours.check_finite in True, False:
        with pytest.raises(tw.InputError, match=message):
            twins.ours.step()
    torch.testing.assert_close(twins.params[0], twins.others[0], rtol=1e-10, atol=1e-10)
    assert twins.ours.state[twins.params[0]]["step"] == 2


def test_state_may_be_offloaded_and_restored(twins):
    slot = twins.ours.state[twins.params[1]]["exp_avg"]
    kept = slot.clone()
    slot.untyped_storage().resize_(0)
    slot.untyped_storage().resize_(slot.nbytes)
    slot.copy_(kept)
    twins.step(2)


@pytest.mark.parametrize(
    "change",
    [
        lambda o, ps: setattr(o.state[ps[0]]["step"], "data", torch.tensor(7.0)),
        lambda o, ps: o.state[ps[0]].update(step=torch.tensor(7.0)),
        lambda o, ps: o.state.update({ps[0]: {k: 2 * v for k, v in o.state[ps[0]].items()}}),
        lambda o, ps: o.state[ps[0]].update(
            exp_avg=o.state[ps[0]].pop("exp_avg_sq").clone(), exp_avg_sq=torch.ones_like(ps[0])
        ),
        lambda o, ps: torch.utils.swap_tensors(ps[0], torch.nn.Parameter(ps[0].detach() + 1)),
        lambda o, ps: o.param_groups[0]["params"].reverse(),
    ],
)
def test_replaced_objects_are_followed(change, twins):
    twins.change(change)
    twins.step(2)
    twins.compare_state()


def test_members_may_share_their_state(device, make_twins):
    twins = make_twins(
        "SGD", {"momentum": 0.9}, list(torch.randn(2, 60_000, device=device).double())
    )
    twins.step()
    twins.change(lambda o, ps: o.state[ps[1]].update(o.state[ps[0]]))
    twins.step(2)


@pytest.mark.parametrize(
    ("entry", "message"),
    [(3, "must be a dict"), ({"exp_avg": 0}, "must be a tensor"), ({"step": "x"}, "one number")],
)
def test_state_of_the_wrong_kind_is_refused(entry, message, twins):
    twins.ours.state[twins.params[0]] = entry
    with pytest.raises(tw.InputError, match=message):
        twins.ours.step()


def test_old_memory_is_not_held(twins):
    p = twins.params[1]
    old = [weakref.ref(t.untyped_storage()) for t in (p, p.grad)]
    p.data, p.grad = p.data.clone(), None
    assert [storage() for storage in old] == [None, None]


def test_threads_that_share_an_optimizer_take_turns():
    p = torch.nn.Parameter(torch.zeros(300, 300))
    p.grad = torch.ones(300, 300).T  # so each step reads a copy, which it then frees
    optimizer = ours.SGD([p], lr=1)
    threads = [
        threading.Thread(target=lambda: [optimizer.step() for _ in range(30)]) for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert p.unique().tolist() == [-90]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_steps_shared_parameters():
    params = [torch.nn.Parameter(torch.zeros(20_000).share_memory_()) for _ in range(4)]
    for p in params:
        p.grad = torch.ones_like(p)
    (optimizer := ours.SGD(params, lr=1)).step()
    (child := multiprocessing.get_context("fork").Process(target=optimizer.step)).start()
    child.join(20)
    child.kill()
    assert torch.cat(params).unique().tolist() == [-2]
