"""Two real processes run the scenarios below once, and each test reads what they found."""

import copy
import datetime
import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist

import thalweg as tw
import thalweg.torch as ours

OPTIONS = {"SGD": {"momentum": 0.9}, "Adagrad": {}, "RMSprop": {}, "Adadelta": {}, "AdamW": {}}


def network():
    """Its last layer has one row, so the second rank's shards of that are empty."""
    torch.manual_seed(0)
    layers = torch.nn.Linear(5, 6), torch.nn.Tanh(), torch.nn.Linear(6, 1)
    return torch.nn.Sequential(*layers).double()


def sharded(mesh):
    from torch.distributed.fsdp import fully_shard

    model = network()
    fully_shard(model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def backward(model, seed):
    model.zero_grad()
    torch.manual_seed(2 * seed + dist.get_rank())
    (model(x := torch.randn(8, 5).double()) - x[:, :1]).square().mean().backward()


def train(model, optimizer, seeds):
    for seed in seeds:
        backward(model, seed)
        optimizer.step()
    return contents(model, optimizer)


def contents(model, optimizer):
    """This rank's parameters and state."""
    entries = [{"p": p, **optimizer.state.get(p, {})} for p in model.parameters()]
    return [
        {k: getattr(t, "to_local", lambda t=t: t)().detach().clone() for k, t in entry.items()}
        for entry in entries
    ]


def replicated(library):
    model = torch.nn.parallel.DistributedDataParallel(network(), gradient_as_bucket_view=True)
    return train(model, library.AdamW(model.parameters(), lr=0.05), range(10))


def fully_sharded(library, name, mesh):
    model = sharded(mesh)
    return train(model, getattr(library, name)(model.parameters(), **OPTIONS[name]), range(4))


def partial_gradient(library, mesh):
    from torch.distributed.tensor import DTensor, Partial, Replicate

    p = torch.nn.Parameter(DTensor.from_local(torch.ones(3).double(), mesh, [Replicate()]))
    optimizer = library.Adam([p], lr=0.1)
    for seed in range(3):
        torch.manual_seed(2 * seed + dist.get_rank())
        p.grad = DTensor.from_local(torch.randn(3).double(), mesh, [Partial()])
        if library is torch.optim:
            p.grad = p.grad.redistribute(mesh, [Replicate()])
        optimizer.step()
    return p.to_local().detach()


def refusals(mesh):
    model, found = sharded(mesh), {"messages": [], "before": [], "after": []}
    optimizer = ours.AdamW(model.named_parameters())
    faults = [
        (1, lambda g: g[0].fill_(torch.nan)),  # before there is any state
        (0, lambda g: g[0].fill_(torch.inf)),
        (1, lambda g: g[0].fill_(1e200)),
        (1, lambda g: setattr(g, "data", g.data[:1])),
    ]
    for seed, (rank, fault) in enumerate(faults):
        backward(model, seed)
        found["before"].append(contents(model, optimizer))
        with torch.no_grad():
            if rank == dist.get_rank():
                fault(model[0].weight.grad.to_local())
        try:
            optimizer.step()
        except tw.InputError as error:
            found["messages"].append(str(error))
        found["after"].append(contents(model, optimizer))
        found["end"] = train(model, optimizer, [seed])
    plan = optimizer._stepper.plan
    train(model, optimizer, [0])
    found["places"] = [m.place for m in plan.members if plan is optimizer._stepper.plan]
    return found


def resumed(saver, loader, mesh, folder):
    """Through a checkpoint on disk, and then through a full state dict, in another order."""
    import torch.distributed.checkpoint as checkpoint
    from torch.distributed.checkpoint import state_dict as helpers

    model = sharded(mesh)
    train(model, optimizer := saver.AdamW(model.named_parameters()), range(2))
    checkpoint.save(dict(enumerate(helpers.get_state_dict(model, optimizer))), checkpoint_id=folder)
    optimizer = loader.AdamW((model := sharded(mesh)).named_parameters())
    checkpoint.load(
        state := dict(enumerate(helpers.get_state_dict(model, optimizer))), checkpoint_id=folder
    )
    helpers.set_state_dict(model, optimizer, model_state_dict=state[0], optim_state_dict=state[1])
    train(model, optimizer, [2])
    full = helpers.StateDictOptions(full_state_dict=True)
    state = copy.deepcopy(helpers.get_optimizer_state_dict(model, optimizer, options=full))
    model.zero_grad()
    optimizer = loader.AdamW(list(model.named_parameters())[::-1])
    helpers.set_optimizer_state_dict(model, optimizer, state, options=full)
    return train(model, optimizer, [3])


def skipped_on_the_gpu(rank):
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import DTensor, Shard

    torch.cuda.set_device(0)
    mesh = DeviceMesh.from_group(dist.group.WORLD, "cuda")
    p = torch.nn.Parameter(DTensor.from_local(torch.ones(2, device="cuda"), mesh, [Shard(0)]))
    optimizer = ours.SGD([p], lr=0.25, capturable=True)
    for value in 1.0, torch.nan if rank else 1.0, 1.0:
        p.grad = torch.full_like(p, value)
        optimizer.step()
    return p.to_local().tolist(), optimizer.skipped_steps


def work(rank, folder):
    from torch.distributed.device_mesh import init_device_mesh

    patience = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", f"file://{folder}/meet", patience, world_size=2, rank=rank)
    mesh, both = init_device_mesh("cpu", (2,)), (ours, torch.optim)
    found = {name: [fully_sharded(each, name, mesh) for each in both] for name in OPTIONS}
    found["replicated"] = [replicated(each) for each in both]
    found["partial"] = [partial_gradient(each, mesh) for each in both]
    found["refusals"] = refusals(mesh)
    found["resumed"] = [
        resumed(*pair, mesh, f"{folder}/{i}")
        for i, pair in enumerate([(ours, ours), both, both[::-1]])
    ]
    found["skipped"] = skipped_on_the_gpu(rank) if torch.cuda.is_available() else None
    torch.save(found, f"{folder}/{rank}.pt")
    dist.barrier()
    os._exit(0)  # Gloo's threads can abort an interpreter that is shutting down


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    workers = [
        subprocess.Popen([sys.executable, __file__, rank, folder], env=loopback) for rank in "01"
    ]
    try:
        assert [worker.wait(timeout=200) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in "01"]


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("scenario", [*OPTIONS, "replicated", "partial"])
def test_each_rank_ends_where_torch_optim_ends(scenario, ranks):
    for found in ranks:
        assert_close(*found[scenario])


def test_shards_take_the_fused_pass_even_if_empty(ranks):
    assert ranks[1]["AdamW"][0][2]["p"].shape == (0, 6)
    assert [found["refusals"]["places"] for found in ranks] == [["cpu"] * 4] * 2


def test_all_ranks_refuse_together_and_go_on(ranks):
    expected = [
        ["rank 1 refused", "'0.weight' is not finite", "rank 1 refused", "rank 1 refused"],
        ["'0.weight' is not finite", "rank 0 refused", "would overflow", "has the shape"],
    ]
    for found, phrases in zip(ranks, expected, strict=True):
        refused = found["refusals"]
        for message, phrase in zip(refused["messages"], phrases, strict=True):
            assert phrase in message
        torch.testing.assert_close(refused["after"], refused["before"], rtol=0, atol=0)
        assert_close(refused["end"], found["AdamW"][1])


def test_checkpoints_resume_in_both_directions(ranks):
    for found in ranks:
        assert_close(found["resumed"], [found["AdamW"][1]] * 3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_capturable_ranks_skip_together(ranks):
    assert [found["skipped"] for found in ranks] == [([0.5, 0.5], 1)] * 2


if __name__ == "__main__":
    work(int(sys.argv[1]), sys.argv[2])
