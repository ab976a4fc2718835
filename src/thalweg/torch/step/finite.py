"""The check that refuses a step, for when the passes' quick bound does not settle it."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from thalweg.errors import InputError
from thalweg.optimizers.kernels import FORMATS, Format
from thalweg.torch import tensors
from thalweg.torch.layout import format_of, has_values
from thalweg.torch.step.members import Member
from thalweg.torch.step.settings import Settings


@torch.no_grad()
def surely_safe(members: Sequence[Member], grads: Sequence[Any], rate: float) -> bool:
    """The quick bound, by tensor operations."""
    # All are begun before any is read, so that a device is waited for once.
    peaks = [
        (tensors.peak(g), _format(member))
        for member, g in zip(members, grads, strict=True)
        if _is_readable(g)
    ]
    return not any(form.is_large(float(peak), rate) for peak, form in peaks)


@torch.no_grad()
def starting_large(members: Sequence[Member], groups: Sequence[Any]) -> set[int]:
    """The ids of parameters whose values or state, as handed over, call for a rehearsal."""
    peaks = [(m, list(map(tensors.peak, (m.x, *m.slots)))) for m in members if has_values(m.x)]
    large = set()
    for member, found in peaks:
        form, group, (size, *state) = _format(member), groups[member.group], map(float, found)
        decay, rate = abs(float(group["weight_decay"])), abs(float(group["lr"]))
        if form.starts_large(size, state, decay, rate):
            large.add(id(member.p))
    return large


@torch.no_grad()
def rehearse(
    members: Sequence[Member], grads: Sequence[Any], settings: Settings, groups: Sequence[Any]
) -> set[int]:
    """Refuse the step if a gradient is not finite, or if anything would overflow.

    Return the ids of the parameters that it leaves unsettled.
    """
    rows = zip(members, grads, settings.scalars.tolist(), strict=True)
    readable = [row for row in rows if _is_readable(row[1])]
    for member, g, _ in readable:
        if not math.isfinite(peak := float(tensors.peak(g))):
            raise InputError(
                f"the gradient of {member.name} is not finite: it holds {peak}."
                " Nothing was changed; skip this step, or pass check_finite=False"
            )
    unsettled = set()
    for member, g, row in readable:
        x, dense, *state = tensors.operands(
            [member.x, g, *member.slots], member.steps_by_rows(groups)
        )
        if not x.isfinite().all():
            continue
        new_x, *new_state = tensors.outcome(member.arithmetic, row, [x, dense, *state])
        old_x, *old_state = map(tensors.real, (x, *state))
        pairs = list(zip((old_x, *old_state), (new_x.to(old_x.dtype), *new_state), strict=True))
        if any((old.isfinite() & ~new.isfinite()).any() for old, new in pairs):
            raise InputError(_overflow(member, g, settings))
        size, move = float(tensors.peak(new_x)), float(tensors.peak(new_x - old_x))
        growths = [float(tensors.peak((b.abs() - a.abs()).clamp_min(0))) for a, b in pairs[1:]]
        if _format(member).is_unsettled(size, move, max(growths, default=0.0)):
            unsettled.add(id(member.p))
    return unsettled


def _overflow(member: Member, g: torch.Tensor, settings: Settings) -> str:
    if _format(member).is_large(peak := float(tensors.peak(g)), settings.largest_rate):
        return (
            f"the gradient of {member.name} reaches {peak:.3g}, and this step would overflow"
            f" {member.x.dtype}. Nothing was changed; clip the gradients, or lower the rate"
        )
    if member.group in settings.without_eps:
        return (
            f"the step of {member.name} would divide by zero or overflow {member.x.dtype}."
            " Nothing was changed; set eps to a positive number, such as 1e-8"
        )
    return (
        f"the step of {member.name}, which reaches {float(tensors.peak(member.x)):.3g}, would"
        f" overflow {member.x.dtype} though its gradient is small. Nothing was changed; lower the"
        " rate or weight_decay, clear its state to forget earlier gradients, or use a wider type"
    )


def _format(member: Member) -> Format:
    return FORMATS[format_of(member.x.dtype)]


def _is_readable(g: torch.Tensor | None) -> bool:
    return g is not None and has_values(g)
