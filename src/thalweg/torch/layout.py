"""How a tensor lies in memory, by PyTorch's public interface."""

from typing import Any

import torch

from thalweg.errors import InputError
from thalweg.optimizers.kernels import FORMATS


def state_dtype(p: torch.Tensor) -> torch.dtype:
    return torch.promote_types(p.dtype, torch.float32)


def format_of(dtype: torch.dtype) -> str:
    if (name := str(dtype.to_real()).removeprefix("torch.")) not in FORMATS:
        raise InputError(f"parameters and gradients of type {dtype} are not supported")
    return name


def describe(t: Any) -> tuple[Any, ...]:
    """All that decides how a tensor's memory is read, given where it starts."""
    if not isinstance(t, torch.Tensor):
        return ()
    strides = t.stride() if t.layout == torch.strided else t.layout
    return type(t), t.dtype, t.device, t.shape, strides, t.is_conj(), t.is_neg()


def is_dense(t: torch.Tensor) -> bool:
    """Whether the elements fill a stretch of memory, in any order of axes."""
    expected = 1
    for stride, length in sorted(zip(t.stride(), t.shape, strict=True)):
        if length > 1 and stride != expected:
            return not t.numel()
        expected *= length
    return True


def is_plain(t: torch.Tensor) -> bool:
    """Whether the tensor has memory of its own that holds just the numbers that it stands for."""
    if type(t) not in (torch.Tensor, torch.nn.Parameter) or t.layout != torch.strided:
        return False
    try:
        return not (t.is_conj() or t.is_neg()) and bool(t.data_ptr() or not t.numel())
    except RuntimeError:  # the wrappers of `torch.func` have the ordinary class, and no memory
        return False


def same_order(a: torch.Tensor, b: torch.Tensor) -> bool:
    if a.stride() == b.stride() or not a.numel():
        return True
    return all(n < 2 or i == j for n, i, j in zip(a.shape, a.stride(), b.stride(), strict=True))


def lies_like(t: torch.Tensor, x: torch.Tensor, dtype: torch.dtype) -> bool:
    """Whether a kernel can walk `t`, as numbers of this type, in step with `x`."""
    return (t.dtype, t.device, t.shape) == (dtype, x.device, x.shape) and (
        is_plain(t) and same_order(t, x)
    )


def _storage(t: torch.Tensor) -> Any:
    try:
        return t.untyped_storage() if t.layout == torch.strided else None
    except RuntimeError:
        return None


def has_values(t: torch.Tensor) -> bool:
    """False for tensors on the meta device, and for fake ones, whose storage is there."""
    storage = _storage(t)
    return not t.is_meta and (storage is None or storage.device.type != "meta")


def is_backed(t: torch.Tensor) -> bool:
    """False if the storage has been resized, so that the tensor now reaches past its end."""
    wrapper = type(t).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if wrapper or not (t.is_cpu or t.is_cuda) or not t.numel() or (storage := _storage(t)) is None:
        return True
    if t.is_contiguous():
        reach = t.numel()
    else:
        reach = 1 + sum((n - 1) * stride for n, stride in zip(t.shape, t.stride(), strict=True))
    return bool((t.storage_offset() + reach) * t.element_size() <= storage.nbytes())


def check_backed(t: torch.Tensor, name: str) -> None:
    if not is_backed(t):
        raise InputError(
            f"the storage of {name} has been freed or shrunk. Nothing was changed;"
            " restore it before the step"
        )
