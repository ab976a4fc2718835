"""Parameters that are DTensors: each rank steps its own shards, and all refuse a step together."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from thalweg.errors import InputError
from thalweg.torch import internals


def is_sharded(t: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")  # slow to import, and some builds lack it
    return module is not None and isinstance(t, module.DTensor)


def local(t: Any) -> Any:
    """This rank's part of a tensor. Call it with autograd off."""
    return t.to_local() if is_sharded(t) else t


def placed_like(t: torch.Tensor, p: torch.Tensor, name: str) -> torch.Tensor:
    """A gradient or state, shared out as its parameter is. This may talk to the other ranks."""
    if is_sharded(t) != is_sharded(p):
        raise InputError(
            f"{name} is {'' if is_sharded(t) else 'not '}a DTensor, unlike its parameter."
            " Load state with torch.distributed.checkpoint.state_dict.set_optimizer_state_dict"
        )
    if not is_sharded(p) or (t.device_mesh, t.placements) == (p.device_mesh, p.placements):
        return t
    return t.redistribute(p.device_mesh, p.placements)


@torch.no_grad()
def place_gradients(params: Iterable[torch.Tensor]) -> None:
    """Finish partial sums, which tensor parallelism leaves.

    The result replaces `grad`, so a rank that has to plan again does not talk a second time.
    """
    for p in params:
        if is_sharded(g := p.grad) and (placed := placed_like(g, p, "a gradient")) is not g:
            p.grad = placed


def meshes_of(params: Iterable[torch.Tensor]) -> list[Any]:
    """The meshes that have both a parameter and this rank, in an order that all ranks share."""
    meshes = dict.fromkeys(p.device_mesh for p in params if is_sharded(p))
    return [mesh for mesh in meshes if mesh.get_coordinate() is not None]


def share_largest(value: torch.Tensor, meshes: Sequence[Any]) -> None:
    for group in dict.fromkeys(group for mesh in meshes for group in mesh.get_all_groups()):
        torch.distributed.all_reduce(value, torch.distributed.ReduceOp.MAX, group)


def agree(meshes: Sequence[Any], *, refusing: bool) -> None:
    """Every rank calls this once in a step. It raises on those that have no error of their own."""
    if not meshes or internals.is_faking():
        return
    vote = torch.distributed.get_rank() if refusing else -1
    share_largest(rank := torch.tensor(vote, device=meshes[0].device_type), meshes)
    if not refusing and (culprit := int(rank)) >= 0:
        raise InputError(
            f"rank {culprit} refused this step, and its error says why."
            " Nothing was changed on any rank"
        )
