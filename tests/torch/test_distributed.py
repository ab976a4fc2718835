import os
import subprocess
import sys

import torch

WORKER = """
import os, sys, torch, torch.distributed as dist, thalweg.torch
rank, folder = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", init_method=f"file://{folder}/meet", rank=rank, world_size=2)
ends = []
for library in (thalweg.torch, torch.optim):
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 1))
    net.double()
    model = torch.nn.parallel.DistributedDataParallel(net, gradient_as_bucket_view=True)
    optimizer = library.AdamW(model.parameters(), lr=0.05)
    torch.manual_seed(1 + rank)
    for _ in range(10):
        optimizer.zero_grad()
        (model(x := torch.randn(8, 5).double()) - x[:, :1]).square().mean().backward()
        optimizer.step()
    ends.append(net.state_dict())
torch.save(ends, f"{folder}/{rank}.pt")
dist.barrier()
os._exit(0)  # Gloo's threads can abort an interpreter that is shutting down
"""


def test_two_processes_end_where_torch_optim_ends(tmp_path):
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER, rank, tmp_path], env=loopback)
        for rank in "01"
    ]
    assert [worker.wait(timeout=200) for worker in workers] == [0, 0]
    (first, expected), (second, _) = (torch.load(tmp_path / f"{rank}.pt") for rank in "01")
    torch.testing.assert_close([first, second], [expected] * 2, rtol=1e-10, atol=1e-10)
