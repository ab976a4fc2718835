"""Each rule, with settings, beside the `torch.optim` optimizer that it must equal."""

import sys
from unittest import mock

import numpy as np
import pytest
import torch

import thalweg as tw


class ExactNAdam(torch.optim.NAdam):
    """With its product of momenta in float64, where PyTorch's default is float32."""

    def step(self):
        with mock.patch.object(sys.modules["torch.optim.nadam"], "_get_scalar_dtype") as dtype:
            dtype.return_value = torch.float64
            super().step()


class PlainLion(torch.optim.Optimizer):
    """Algorithm 2 of Chen et al. (2023)."""

    def __init__(self, params, lr=1e-4, betas=(0.9, 0.99), weight_decay=0.0):
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                m = self.state[p].setdefault("exp_avg", torch.zeros_like(p))
                direction = p.grad.lerp(m, group["betas"][0]).sign()
                p -= group["lr"] * (direction + group["weight_decay"] * p)
                m.lerp_(p.grad, 1 - group["betas"][1])


_FASTER, _DECOUPLED = {"momentum_decay": 0.5}, {"decoupled_weight_decay": True}
_SGD, _ADAM = torch.optim.SGD, torch.optim.Adam
_TABLE = [
    (tw.GD, {}, _SGD, {"lr": 0.01}),
    (tw.Momentum, {}, _SGD, {"lr": 0.01, "momentum": 0.9}),
    (tw.Momentum, {"beta": 0.5}, _SGD, {"lr": 0.01, "momentum": 0.5}),
    (tw.Nesterov, {}, _SGD, {"lr": 0.01, "momentum": 0.9, "nesterov": True}),
    (tw.Adagrad, {}, torch.optim.Adagrad, {}),
    (tw.RMSProp, {}, torch.optim.RMSprop, {"alpha": 0.9}),
    (tw.Adadelta, {}, torch.optim.Adadelta, {}),
    (
        tw.Adadelta,
        {"lr": 0.5, "decay": 0.8, "eps": 1e-3},
        torch.optim.Adadelta,
        {"lr": 0.5, "rho": 0.8, "eps": 1e-3},
    ),
    (tw.Adam, {}, _ADAM, {}),
    (
        tw.Adam,
        {"lr": 0.05, "betas": (0.0, 0.9), "eps": 0.1},
        _ADAM,
        {"lr": 0.05, "betas": (0.0, 0.9), "eps": 0.1},
    ),
    (tw.AdamW, {}, torch.optim.AdamW, {}),
    (tw.Adamax, {}, torch.optim.Adamax, {}),
    (tw.NAdam, {}, ExactNAdam, {}),
    (tw.NAdam, _FASTER | _DECOUPLED, ExactNAdam, _FASTER | _DECOUPLED),
    (tw.RAdam, {}, torch.optim.RAdam, {}),
    (tw.RAdam, _DECOUPLED, torch.optim.RAdam, _DECOUPLED),
    (tw.Lion, {}, PlainLion, {}),
]
RULES = list(dict.fromkeys(row[0] for row in _TABLE))
each_pair = pytest.mark.parametrize(
    ("rule", "settings", "oracle", "options"), _TABLE, ids=[row[0].__name__ for row in _TABLE]
)
each_rule = pytest.mark.parametrize("rule", RULES)


def torch_path(oracle, options, x0, gradient, steps):
    x = torch.tensor(np.array(x0, float), requires_grad=True)
    optimizer, path = oracle([x], **options), [np.array(x0, float)]
    for _ in range(steps):
        x.grad = torch.tensor(np.array(gradient(path[-1])))
        optimizer.step()
        path.append(x.detach().numpy().copy())
    return np.array(path)
