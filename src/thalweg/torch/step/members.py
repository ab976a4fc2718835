"""Which parameters a step takes, with what state, and by which pass."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from thalweg.errors import InputError
from thalweg.optimizers.tracing import Arithmetic
from thalweg.torch import internals, shards
from thalweg.torch.cuda import driver
from thalweg.torch.layout import (
    check_backed,
    format_of,
    has_values,
    is_dense,
    is_plain,
    lies_like,
    state_dtype,
)


class NoSparse(InputError, RuntimeError):
    """PyTorch raises a RuntimeError here, and this package an InputError."""


@dataclass
class Member:
    """A parameter that has had a gradient."""

    p: torch.Tensor
    name: str
    group: int
    listings: int  # how often its group lists it; PyTorch takes a step for each
    arithmetic: Arithmetic
    gradient_dtype: torch.dtype
    state: dict[str, torch.Tensor]  # under PyTorch's names, in the arithmetic's order
    steps: Any  # taken so far: a number or a tensor
    tallies: dict[str, Any]  # likewise, under PyTorch's names
    x: torch.Tensor  # this rank's part of `p`,
    slots: list[torch.Tensor]  # and of the state
    place: Any = None  # the key of the pass that takes it, or None for tensor operations

    @property
    def kind(self) -> tuple[Arithmetic, str, str]:
        return self.arithmetic, format_of(self.x.dtype), format_of(self.gradient_dtype)

    def steps_by_rows(self, groups: Sequence[Any]) -> bool:
        """Whether a sparse gradient leaves the rows that it lacks as they are."""
        return not groups[self.group]["weight_decay"] and "momentum_buffer" not in self.state


def listed(optimizer: Any) -> list[torch.Tensor]:
    return [p for group in optimizer.param_groups for p in group["params"]]


def name_of(group: Mapping[str, Any], index: int, at: int) -> str:
    names = group.get("param_names", ())
    return repr(names[at]) if at < len(names) else f"parameter {at} of group {index}"


@torch.no_grad()
def members_of(optimizer: Any, earlier: Sequence[Member]) -> list[Member]:
    """Those of one pass come together, and those of none come last. Nothing is changed.

    An `earlier` member stays one while it has no gradient, so that layers may take turns.
    """
    members, had = [], {id(member.p): member for member in earlier}
    adagrad = isinstance(optimizer, torch.optim.Adagrad)
    initial = optimizer.defaults["initial_accumulator_value"] if adagrad else 0.0
    for p, name, index, listings, arithmetic in _listings(optimizer):
        old, names = optimizer.state.get(p, {}), optimizer._keys(arithmetic.slots)
        if not isinstance(old, dict):
            raise InputError(f"the state of {name} must be a dict, not {type(old).__name__}")
        if p.grad is None and not (id(p) in had and all(old.get(s) is not None for s in names)):
            continue
        _check_parameter(optimizer, p, name)
        state = {s: _slot(p, old.get(s), f"the {s} of {name}", initial) for s in names}
        dtype = had[id(p)].gradient_dtype if p.grad is None else p.grad.dtype
        steps = _steps(old, name, counted=optimizer._counts_steps)
        tallies = {
            key: _number(old.get(key), f"the {key} of {name}")
            for key in optimizer._keys(arithmetic.tallies)
        }
        x, *slots = map(shards.local, (p, *state.values()))
        members.append(
            Member(p, name, index, listings, arithmetic, dtype, state, steps, tallies, x, slots)
        )
    if internals.is_faking() and (real := [m.name for m in members if has_values(m.x)]):
        raise InputError(f"{real[0]} is real, but FakeTensorMode is on; make the model inside it")
    if not internals.is_intercepted():
        for member in members:
            member.place = _place(member)
        _separate_overlaps(members)
    places = [*dict.fromkeys(member.place for member in members if member.place), None]
    return sorted(members, key=lambda member: places.index(member.place))


def _listings(optimizer: Any) -> Iterator[tuple[torch.Tensor, str, int, int, Arithmetic]]:
    """Each parameter once, with its name, group, number of listings and arithmetic."""
    groups: dict[int, int] = {}
    for index, group in enumerate(optimizer.param_groups):
        arithmetic = optimizer._rule(group).traced.arithmetic
        listings = collections.Counter(map(id, group["params"]))
        for at, p in enumerate(group["params"]):
            name = name_of(group, index, at)
            if groups.setdefault(id(p), index) != index:
                raise InputError(f"{name} is also in group {groups[id(p)]}; list it in one group")
            if count := listings.pop(id(p), 0):
                yield p, name, index, count, arithmetic


def _check_parameter(optimizer: Any, p: torch.Tensor, name: str) -> None:
    format_of(p.dtype)
    check_backed(shards.local(p), name)
    if shards.is_sharded(p) and any(placement.is_partial() for placement in p.placements):
        raise InputError(f"{name} is a partial sum over ranks; shard or replicate it")
    if (g := p.grad) is None:
        return
    if g.is_sparse and not optimizer._takes_sparse:
        raise NoSparse(
            f"{type(optimizer).__name__} does not support sparse gradients, as {name} has"
        )
    if g.is_complex() != p.is_complex():
        raise InputError(f"{name} has the type {p.dtype}, but its gradient has {g.dtype}")


def _slot(p: torch.Tensor, stored: Any, name: str, initial: float) -> torch.Tensor:
    """The stored tensor if it can be used as it is; otherwise a new one with its values."""
    dtype = state_dtype(p)
    if stored is None:
        start = complex(initial, initial) if p.is_complex() else initial
        return torch.full_like(p, start, dtype=dtype)
    if not isinstance(stored, torch.Tensor):
        raise InputError(f"{name} must be a tensor, not {type(stored).__name__}")
    stored = shards.placed_like(stored, p, name)
    x, slot = shards.local(p), shards.local(stored)
    if slot.shape != x.shape:
        raise InputError(f"{name} has the shape {tuple(slot.shape)}, not {tuple(x.shape)}")
    check_backed(slot, name)
    if is_plain(x) and is_dense(x):
        fits = lies_like(slot, x, dtype)
    else:
        fits = (slot.dtype, slot.device) == (dtype, x.device) and not slot.is_sparse
    if not fits:
        shards.local(stored := torch.empty_like(p, dtype=dtype)).copy_(slot.to_dense())
    return stored


def _steps(old: Mapping[str, Any], name: str, *, counted: bool) -> Any:
    """Without a count, all that matters is whether this is the first step."""
    if not counted or (steps := old.get("step")) is None:
        return float(old.get("momentum_buffer") is not None)
    return _number(steps, f"the step of {name}")


def _number(stored: Any, name: str) -> Any:
    """A tensor is left as it is, since to read it might wait for a GPU."""
    if isinstance(stored, torch.Tensor) and stored.numel() == 1:
        check_backed(stored, name)
        return stored if has_values(stored) else 0.0
    try:
        return 0.0 if stored is None else float(stored)
    except TypeError, ValueError:
        raise InputError(f"{name} must be one number, not {stored!r}") from None


def _place(member: Member) -> Any:
    x, g = member.x, member.p.grad
    dense = is_plain(x) and is_dense(x) and (g is None or g.layout == torch.strided)
    if not (dense and all(lies_like(slot, x, state_dtype(x)) for slot in member.slots)):
        return None
    if x.is_cuda and driver.can_run(member.arithmetic, x.device):
        return x.device, member.kind
    return "cpu" if x.is_cpu else None


def _separate_overlaps(members: Sequence[Member]) -> None:
    """Members that share memory take their steps one after another, as in PyTorch."""
    spans = sorted(
        (t.data_ptr(), t.data_ptr() + t.nbytes, index)
        for index, member in enumerate(members)
        for t in (member.x, *member.slots)
        if member.place and t.nbytes
    )
    end = furthest = 0
    for start, stop, index in spans:
        if start < end:
            members[index].place = members[furthest].place = None
        if stop > end:
            end, furthest = stop, index
