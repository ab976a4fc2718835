"""`update(params, grads)` on float32 arrays, against torch.optim and jitted optax."""

import functools

import jax
import numpy as np
import optax
import torch
from models import SHAPES
from timing import Table, seconds
from torch_step import Lion

import thalweg as tw

RULES = {  # ours, torch's and optax's, with the same settings
    "GD": (functools.partial(torch.optim.SGD, lr=0.01), optax.sgd(0.01)),
    "Momentum": (functools.partial(torch.optim.SGD, lr=0.01, momentum=0.9), optax.sgd(0.01, 0.9)),
    "Nesterov": (
        functools.partial(torch.optim.SGD, lr=0.01, momentum=0.9, nesterov=True),
        optax.sgd(0.01, 0.9, nesterov=True),
    ),
    "Adagrad": (torch.optim.Adagrad, optax.adagrad(0.01, 0.0, 1e-20)),
    "RMSProp": (
        functools.partial(torch.optim.RMSprop, alpha=0.9),
        optax.rmsprop(0.01, eps_in_sqrt=False),
    ),
    "Adadelta": (torch.optim.Adadelta, optax.adadelta(1.0)),
    "Adam": (torch.optim.Adam, optax.adam(1e-3)),
    "Adamax": (torch.optim.Adamax, optax.adamax(2e-3)),
    "NAdam": (torch.optim.NAdam, None),  # optax's has no schedule of momentum
    "RAdam": (torch.optim.RAdam, optax.radam(1e-3)),
    "Lion": (Lion, optax.lion(1e-4, weight_decay=0)),
}


def with_thalweg(name, params, grads, **settings):
    optimizer = getattr(tw, name)(**settings)
    params = {key: array.copy() for key, array in params.items()}
    return lambda: optimizer.update(params, grads), lambda: params["p0"]


def with_torch(make, params, grads, **hints):
    tensors = [torch.tensor(array, requires_grad=True) for array in params.values()]
    for tensor, array in zip(tensors, grads.values(), strict=True):
        tensor.grad = torch.tensor(array)
    return make(tensors, **hints).step, lambda: tensors[0].detach().numpy()


def with_optax(rule, params, grads):
    @functools.partial(jax.jit, donate_argnums=0)
    def step(carried, grads):
        updates, state = rule.update(grads, carried[1], carried[0])
        return optax.apply_updates(carried[0], updates), state

    params, grads = jax.tree.map(jax.numpy.array, (params, grads))
    carried = params, rule.init(params)

    def run():
        nonlocal carried
        carried = step(carried, grads)
        carried[0]["p0"].block_until_ready()

    return run, lambda: np.array(carried[0]["p0"])


def race(name, params, grads):
    """Every contestant's time, after checking that a step takes them to the same place."""
    make, rule = RULES[name]
    contestants = {
        "checked": lambda: with_thalweg(name, params, grads),
        "unchecked": lambda: with_thalweg(name, params, grads, check_finite=False),
        "torch": lambda: with_torch(make, params, grads),
        "torch foreach": lambda: with_torch(make, params, grads, foreach=True),
    }
    if rule:
        contestants["optax"] = lambda: with_optax(rule, params, grads)
    if name in ("GD", "Momentum", "Nesterov", "Adagrad", "Adam"):
        contestants["torch fused"] = lambda: with_torch(make, params, grads, fused=True)
    times, places = {}, []
    for label, prepare in contestants.items():
        step, first = prepare()
        step()  # only one: torch's foreach Nesterov overwrites its gradients
        places.append(first().copy())
        np.testing.assert_allclose(places[-1], places[0], atol=1e-5, err_msg=f"{name}, {label}")
        times[label] = seconds(step)
    return times


def main():
    random = np.random.default_rng(0)
    results = {}
    for model, shapes in SHAPES.items():
        params, grads = (
            {f"p{i}": random.standard_normal(shape, np.float32) for i, shape in enumerate(shapes)}
            for _ in range(2)
        )
        results |= {f"{name}, {model}": race(name, params, grads) for name in RULES}
    for mode, title in (("checked", "default settings"), ("unchecked", "`check_finite=False`")):
        table = Table(f"`update`, {title}")
        for work, times in results.items():
            table.row(work, times[mode], {k: t for k, t in times.items() if "checked" not in k})
        table.summary()


if __name__ == "__main__":
    main()
