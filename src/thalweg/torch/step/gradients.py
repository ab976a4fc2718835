"""The members' gradients, checked on every step and put in the form that the passes read."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from thalweg.errors import InputError
from thalweg.torch import shards
from thalweg.torch.addresses import Addresses
from thalweg.torch.layout import check_backed, lies_like
from thalweg.torch.step.members import Member

_GRAD = operator.attrgetter("grad")


class Gradients:
    """After `gather`, and while its result is held, `addresses` has those of the fused members."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._members, self._params = members, [member.p for member in members]
        self._fused = sum(member.place is not None for member in members)
        self._sharded = any(map(shards.is_sharded, self._params))
        self._usual: Addresses | None = None  # of the last gradients that needed no copy
        self._everyone = np.ones(len(members), np.float32)
        self.addresses = np.zeros(self._fused, np.int64)  # 0 where there is no gradient
        self.active = self._everyone  # 1 for each member that has a gradient,
        self.changed = self._params  # and those members' parameters

    def gather(self) -> list[Any] | None:
        """A gradient or None for each member; or None if one no longer suits its member."""
        grads = list(map(_GRAD, self._params))
        if self._sharded:
            with torch.no_grad():
                grads = list(map(shards.local, grads))
        if self._usual and self._fused == len(grads) and self._usual.locate(grads):
            self.addresses, self.active = self._usual.found, self._everyone
            self.changed = self._params
            return grads
        return self._one_by_one(grads)

    def _one_by_one(self, given: list[Any]) -> list[Any] | None:
        grads, fused = list(given), given[: self._fused]
        usual = self._usual is not None and self._usual.locate(fused)
        for i in range(self._fused if usual else 0, len(grads)):
            if given[i] is not None:
                grads[i] = _suited(given[i], self._members[i])
                if grads[i] is None:
                    return None
        if not usual and all(g is not None and g is h for g, h in zip(fused, grads, strict=False)):
            self._usual = Addresses(fused) if fused else None
        addresses = [0 if g is None else g.data_ptr() for g in grads[: self._fused]]
        self.addresses = np.array(addresses, np.int64)
        self.active = np.array([g is not None for g in grads], np.float32)
        self.changed = [p for p, g in zip(self._params, grads, strict=True) if g is not None]
        return grads


def _suited(g: torch.Tensor, member: Member) -> torch.Tensor | None:
    """The gradient, or a copy that the member's pass can read; None if it needs another pass."""
    x, name = member.x, f"the gradient of {member.name}"
    if g.shape != x.shape:
        raise InputError(f"{name} has the shape {tuple(g.shape)}, not {tuple(x.shape)}")
    check_backed(g, name)
    if g.dtype != member.gradient_dtype:
        return None
    if member.place is None or lies_like(g, x, g.dtype):
        return g
    if g.layout != torch.strided:
        return None
    (copy := torch.empty_like(x, dtype=g.dtype)).copy_(g.detach())
    return copy if lies_like(copy, x, g.dtype) else None
