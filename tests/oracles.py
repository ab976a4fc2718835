"""Each rule, with settings, beside the `torch.optim` optimizer that it must equal."""

import numpy as np
import pytest
import torch

import thalweg as tw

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
