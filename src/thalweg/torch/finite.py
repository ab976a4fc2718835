"""The check that refuses a step, for when the passes' quick bound does not settle it."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from thalweg.errors import InputError
from thalweg.native.structs import Matrix
from thalweg.optimizers.kernels import FORMATS
from thalweg.torch import tensors
from thalweg.torch.layout import format_of, has_values
from thalweg.torch.members import Member


@torch.no_grad()
def surely_safe(members: Sequence[Member], grads: Sequence[Any], rate: float) -> bool:
    """The quick bound, by tensor operations."""
    # All are begun before any is read, so that a device is waited for once.
    peaks = [
        (tensors.peak(g), FORMATS[format_of(member.x.dtype)])
        for member, g in zip(members, grads, strict=True)
        if _is_readable(g)
    ]
    return all(
        float(peak) <= min(form.safe_gradient, form.safe_step / (rate or 1)) for peak, form in peaks
    )


@torch.no_grad()
def rehearse(members: Sequence[Member], grads: Sequence[Any], scalars: Matrix) -> None:
    """Refuse the step if a gradient is not finite, or if anything would overflow."""
    rows = [
        row for row in zip(members, grads, scalars.tolist(), strict=True) if _is_readable(row[1])
    ]
    for member, g, _ in rows:
        if not math.isfinite(peak := float(tensors.peak(g))):
            raise InputError(
                f"the gradient of {member.name} is not finite: it holds {peak}."
                " Nothing was changed; skip this step, or pass check_finite=False"
            )
    for member, g, row in rows:
        x, *state = tensors.outcome(member.arithmetic, row, [member.x, g.to_dense(), *member.slots])
        if member.x.isfinite().all() and not all(
            t.isfinite().all() for t in (x.to(member.x.dtype.to_real()), *state)
        ):
            raise InputError(
                f"the gradient of {member.name} reaches {float(tensors.peak(g)):.3g},"
                f" and this step would overflow {member.x.dtype}. Nothing was changed;"
                " clip the gradients, or lower the rate"
            )


def _is_readable(g: torch.Tensor | None) -> bool:
    return g is not None and has_values(g)
