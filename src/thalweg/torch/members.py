"""Which parameters a step takes, with what state, and by which pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from thalweg.errors import InputError
from thalweg.optimizers.kernels import FORMATS
from thalweg.optimizers.tracing import Arithmetic
from thalweg.torch import cuda
from thalweg.torch.slots import is_dense, is_plain, slot_for


class NoSparse(InputError, RuntimeError):
    """PyTorch raises a RuntimeError here, and this package an InputError."""


@dataclass
class Member:
    """A parameter that has had a gradient."""

    p: torch.Tensor
    name: str
    group: int
    arithmetic: Arithmetic
    slots: dict[str, torch.Tensor]  # in the arithmetic's order
    steps: float
    place: Any  # the key of the pass that takes it, or None for tensor operations


def members_of(optimizer: Any, arithmetics: Sequence[Arithmetic]) -> list[Member]:
    members = []
    initial = optimizer.defaults.get("initial_accumulator_value", 0.0)
    had = {id(m.p) for m in optimizer._plan.members} if optimizer._plan else set()
    for index, (group, arithmetic) in enumerate(
        zip(optimizer.param_groups, arithmetics, strict=True)
    ):
        for position, p in enumerate(group["params"]):
            old = optimizer.state.get(p, {})
            if p.grad is None and not (id(p) in had and (old or not arithmetic.slots)):
                continue
            name = (
                repr(group["param_names"][position])
                if "param_names" in group
                else f"parameter {position} of group {index}"
            )
            if p.grad is not None and p.grad.is_sparse and not optimizer._takes_sparse:
                raise NoSparse(
                    f"{type(optimizer).__name__} does not support sparse gradients, as {name} has"
                )
            names = [optimizer._slots[slot] for slot in arithmetic.slots]
            for slot in names:
                if old.get(slot) is not None and old[slot].shape != p.shape:
                    raise InputError(
                        f"{name} has the shape {tuple(p.shape)},"
                        f" but its {slot} has {tuple(old[slot].shape)}"
                    )
            slots = {slot: slot_for(p, old, slot, initial) for slot in names}
            steps = float(old.get("step", old.get("momentum_buffer") is not None))
            members.append(Member(p, name, index, arithmetic, slots, steps, _place(p, arithmetic)))
    _separate_overlaps(members)
    return members


def _place(p: torch.Tensor, arithmetic: Arithmetic) -> Any:
    if not (
        is_plain(p)
        and is_dense(p)
        and p.numel()
        and (p.grad is None or p.grad.layout == torch.strided)
    ):
        return None
    if p.is_cuda and cuda.is_supported(p.device):
        return p.device, arithmetic, form_of(p)
    return "cpu" if p.is_cpu else None


def _separate_overlaps(members: Sequence[Member]) -> None:
    """Parameters that share memory take their steps one after another, as in PyTorch."""
    end = 0
    for member in sorted((m for m in members if m.place), key=lambda m: m.p.data_ptr()):
        if member.p.data_ptr() < end:
            member.place = None
        end = max(end, member.p.data_ptr() + member.p.nbytes)


def form_of(t: torch.Tensor) -> str:
    if (name := str(t.dtype.to_real()).removeprefix("torch.")) not in FORMATS:
        raise InputError(f"parameters of type {t.dtype} are not supported")
    return name
