"""`torch.optim`'s optimizers, running this package's rules, and `from_rule` for rules of your own.

They differ from PyTorch's in speed and in two things more: a gradient that is not finite raises
`InputError` and changes nothing, unless `check_finite=False`; and half-precision parameters keep
their state in float32. With `capturable=True` a bad step is skipped on the GPU instead, and counted
in `skipped_steps`.

>>> import torch
>>> w = torch.ones(2, requires_grad=True)
>>> optimizer = Adam([w], lr=0.25)
>>> w.square().sum().backward()
>>> optimizer.step()
>>> w.tolist()
[0.75, 0.75]
"""

from thalweg.extras import require

require("torch", "torch", "thalweg.torch")

from thalweg.torch.custom import from_rule  # noqa: E402
from thalweg.torch.optimizers import (  # noqa: E402
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Lion,
    NAdam,
    RAdam,
    RMSprop,
)

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lion",
    "NAdam",
    "RAdam",
    "RMSprop",
    "from_rule",
]
