"""`step()` and whole training steps, against torch.optim. Pass `cuda` to time a GPU."""

import copy
import ctypes
import sys

import torch
from timing import Table, seconds
from torch import nn

import thalweg.torch

DEVICE = "cuda" if "cuda" in sys.argv else "cpu"
RULES = {
    "GD": ("SGD", {}),
    "Momentum": ("SGD", {"momentum": 0.9}),
    "Nesterov": ("SGD", {"momentum": 0.9, "nesterov": True}),
    "Adagrad": ("Adagrad", {}),
    "RMSprop": ("RMSprop", {}),
    "Adadelta": ("Adadelta", {}),
    "Adam": ("Adam", {}),
    "Adamax": ("Adamax", {}),
    "NAdam": ("NAdam", {}),
    "RAdam": ("RAdam", {}),
    "Lion": ("Lion", {}),
}


class Lion(torch.optim.Optimizer):
    """The peer that PyTorch lacks, by its foreach operations in every mode."""

    def __init__(self, params, lr=1e-4, betas=(0.9, 0.99), foreach=True):
        super().__init__(params, {"lr": lr, "betas": betas})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            params = [p for p in group["params"] if p.grad is not None]
            for p in params:
                if not self.state[p]:
                    self.state[p]["exp_avg"] = torch.zeros_like(p)
            grads, averages = [p.grad for p in params], [self.state[p]["exp_avg"] for p in params]
            directions = torch._foreach_lerp(averages, grads, 1 - group["betas"][0])
            torch._foreach_sign_(directions)
            torch._foreach_add_(params, directions, alpha=-group["lr"])
            torch._foreach_lerp_(averages, grads, 1 - group["betas"][1])


class Residual(nn.Module):
    def __init__(self, before, width):
        super().__init__()
        stride = width // before

        def unit(inputs, size, stride):
            return nn.Conv2d(inputs, width, size, stride, size // 2, bias=False), nn.BatchNorm2d(
                width
            )

        self.main = nn.Sequential(*unit(before, 3, stride), nn.ReLU(), *unit(width, 3, 1))
        self.skip = nn.Sequential(*unit(before, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, x):
        return torch.relu(self.main(x) + self.skip(x))


def models():
    """Each with a batch of inputs."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = (
        nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        nn.BatchNorm2d(64),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
    )
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    layer = nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True)
    found = {
        "tiny MLP": (nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 1)), (32, 10)),
        "200 small tensors": (nn.Sequential(*(nn.Linear(60, 60) for _ in range(100))), (32, 60)),
        "ResNet-18": (
            nn.Sequential(*stem, *map(Residual, widths, widths[1:], strict=False), *head),
            (4, 3, 64, 64),
        ),
        "small transformer": (nn.TransformerEncoder(layer, 4), (4, 32, 128)),
    }
    if DEVICE == "cuda":
        found["200M parameters"] = (
            nn.Sequential(*(nn.Linear(2048, 2048) for _ in range(48))),
            (1024, 2048),
        )
    return {
        name: (model.to(DEVICE), torch.randn(shape, device=DEVICE))
        for name, (model, shape) in found.items()
    }


def timed(work):
    """A GPU is timed over ten calls and a wait, so that calls may overlap as in training."""
    if DEVICE == "cpu":
        return seconds(work, budget=0.2)
    return seconds(lambda: ([work() for _ in range(10)], torch.cuda.synchronize()), budget=0.1) / 10


def race(name, options, model, batch, *, whole):
    contestants = {
        "checked": (thalweg.torch, {}),
        "unchecked": (thalweg.torch, {"check_finite": False}),
        "default": (torch.optim, {}),
        "foreach": (torch.optim, {"foreach": True}),
    }
    if name in ("SGD", "Adam") or (name, DEVICE) == ("Adagrad", "cpu"):
        contestants["fused"] = (torch.optim, {"fused": True})
    times, first = {}, None
    for label, (library, hints) in contestants.items():
        net = copy.deepcopy(model)
        optimizer = getattr(library, name, Lion)(net.parameters(), **options, **hints)
        torch.manual_seed(0)
        for p in net.parameters():
            p.grad = torch.randn_like(p)
        optimizer.step()
        first = first or [p.detach().clone() for p in net.parameters()]
        torch.testing.assert_close([p.detach() for p in net.parameters()], first)

        def train(net=net, optimizer=optimizer):
            optimizer.zero_grad()
            net(batch).square().mean().backward()
            optimizer.step()

        if whole:
            net.load_state_dict(model.state_dict())
            optimizer.param_groups[0]["lr"] = 1e-6  # the weights, and so the work, stay as they are
        times[label] = timed(train if whole else optimizer.step)
    return times


def replays(name, options, model):
    """`step()` with `capturable=True` and a tensor for a rate, replayed from a CUDA graph."""
    contestants = {
        "checked": (thalweg.torch, {"capturable": True}),
        "unchecked": (thalweg.torch, {"capturable": True, "check_finite": False}),
    }
    if name != "SGD":
        contestants["foreach"] = (torch.optim, {"capturable": True, "foreach": True})
    if name in ("SGD", "Adam"):
        capturable = {"capturable": True} if name == "Adam" else {}
        contestants["fused"] = (torch.optim, {"fused": True, **capturable})
    times, first = {}, None
    for label, (library, hints) in contestants.items():
        params = list(copy.deepcopy(model).parameters())
        rate = torch.tensor(1e-3, device=DEVICE)
        optimizer = getattr(library, name)(params, lr=rate, **options, **hints)
        torch.manual_seed(0)
        for p in params:
            p.grad = torch.randn_like(p)
        optimizer.step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            optimizer.step()
        graph.replay()
        first = first or [p.detach().clone() for p in params]
        torch.testing.assert_close([p.detach() for p in params], first)
        times[label] = timed(graph.replay)
    return times


def report(title, results, ours, peers):
    table = Table(f"{title} ({DEVICE})")
    for work, times in results.items():
        table.row(work, times[ours], {peer: times[peer] for peer in peers if peer in times})
    table.summary()


def keep_freed_memory():
    """Whether glibc returns each step's gradients to the system depends on who ran before."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**25)


def main():
    keep_freed_memory()
    fastest, steps, wholes, graphs = ("default", "foreach", "fused"), {}, {}, {}
    for label, (model, batch) in models().items():
        for rule, (name, options) in RULES.items():
            steps[f"{rule}, {label}"] = race(name, options, model, batch, whole=False)
            if rule in ("Momentum", "RMSprop", "Adam"):
                wholes[f"{rule}, {label}"] = race(name, options, model, batch, whole=True)
            if DEVICE == "cuda" and name not in ("Adagrad", "Lion"):  # no peer can be captured
                graphs[f"{rule}, {label}"] = replays(name, options, model)
    report("`step()` against PyTorch's fastest", steps, "checked", fastest)
    report("`step()` against PyTorch's default", steps, "checked", ["default"])
    report("`step()` with `check_finite=False`", steps, "unchecked", fastest)
    report("A whole training step", wholes, "checked", fastest)
    report("A whole training step with `check_finite=False`", wholes, "unchecked", fastest)
    if graphs:
        report("`step()` in a CUDA graph", graphs, "checked", fastest)
        report("`step()` in a CUDA graph with `check_finite=False`", graphs, "unchecked", fastest)


if __name__ == "__main__":
    main()
