"""A parameter's state, under PyTorch's names and in the form that the kernels need."""

from collections.abc import Mapping
from typing import Any

import torch


def state_dtype(p: torch.Tensor) -> torch.dtype:
    return torch.promote_types(p.dtype, torch.float32)


def is_dense(t: torch.Tensor) -> bool:
    """Whether the elements fill a stretch of memory, in any order of axes."""
    expected = 1
    for stride, length in sorted(zip(t.stride(), t.shape, strict=True)):
        if length > 1 and stride != expected:
            return False
        expected *= length
    return True


def is_plain(t: torch.Tensor) -> bool:
    """Whether the tensor's memory holds just the numbers that it stands for."""
    ordinary = type(t) in (torch.Tensor, torch.nn.Parameter) and t.layout == torch.strided
    return ordinary and not (t.is_conj() or t.is_neg())


def same_order(a: torch.Tensor, b: torch.Tensor) -> bool:
    strides = zip(a.shape, a.stride(), b.stride(), strict=True)
    return a.stride() == b.stride() or all(n < 2 or i == j for n, i, j in strides)


def slot_for(p: torch.Tensor, old: Mapping[str, Any], name: str, initial: float) -> torch.Tensor:
    """The stored tensor if it can be used as it is; otherwise a new one with its values."""
    stored: torch.Tensor | None = old.get(name)
    if stored is None:
        return torch.full_like(
            p, complex(initial, initial) if p.is_complex() else initial, dtype=state_dtype(p)
        )
    fits = stored.dtype == state_dtype(p) and stored.device == p.device and not stored.is_sparse
    if fits and (
        not is_plain(p) or not is_dense(p) or (is_plain(stored) and same_order(stored, p))
    ):
        return stored
    return torch.empty_like(p, dtype=state_dtype(p)).copy_(stored.to_dense())
