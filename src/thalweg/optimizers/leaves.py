"""What may be a parameter or a gradient. Every refusal names the leaf and the mend."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from thalweg import checks
from thalweg.errors import InputError
from thalweg.optimizers.kernels import FORMATS
from thalweg.trees import spelt

Array = NDArray[Any]
Path = tuple[Any, ...]


def is_number(leaf: Any) -> bool:
    """Whether a parameter is a float, which is replaced in its container and not written to."""
    return isinstance(leaf, float | np.floating)


def container(tree: Any, path: Path) -> Any:
    for key in path[:-1]:
        tree = tree[key]
    return tree


def parameter(leaf: Any, path: Path, tree: Any) -> Array:
    """The leaf as a plain, writable array of floats, sharing its memory if it has any."""
    if is_number(leaf):
        if path and hasattr(container(tree, path), "__setitem__"):
            return np.array(leaf, dtype=np.float64)
        fault = "is a float, which cannot change in place; put it in a dict, a list or an array"
    elif isinstance(leaf, int | np.integer):
        fault = f"is an integer; write {leaf:.1f}"
    elif not isinstance(leaf, np.ndarray) or isinstance(leaf, np.ma.MaskedArray):
        torch = "; for tensors use thalweg.torch" if hasattr(leaf, "requires_grad") else ""
        fault = f"is a {type(leaf).__name__}, not a NumPy array or a float{torch}"
    elif _format(leaf) is None:
        fault = f"has the type {leaf.dtype}; convert it with .astype(float)"
    elif not leaf.flags.writeable:
        fault = "is read-only; pass a copy"
    elif not leaf.flags.forc and _overlaps_itself(leaf):
        fault = "has elements that share memory; pass a copy"
    else:
        return np.asarray(leaf)
    raise InputError(f"{spelt('params', path)} {fault}")


def gradient(leaf: Any, path: Path, shape: tuple[int, ...]) -> Array:
    """The leaf as an array of floats of exactly this shape."""
    if _has_mask(leaf):
        raise InputError(
            f"{spelt('grads', path)} is a MaskedArray, or holds one; pass .filled(0) to count"
            " masked entries as zero"
        )
    usable = isinstance(leaf, np.ndarray) and _format(leaf)
    array = np.asarray(leaf) if usable else checks.real_array(spelt("grads", path), leaf)
    if array.shape != shape:
        raise InputError(
            f"{spelt('grads', path)} has the shape {array.shape}, and {spelt('params', path)} has"
            f" {shape}; they must be the same"
        )
    return array


def _has_mask(leaf: Any) -> bool:
    if isinstance(leaf, list | tuple):
        return any(map(_has_mask, leaf))
    return isinstance(leaf, np.ma.MaskedArray)


def format_of(array: Array) -> str:
    return array.dtype.type.__name__  # dtype.name takes ten times as long


def _format(array: Array) -> str | None:
    return name if (name := format_of(array)) in FORMATS else None


def _overlaps_itself(array: Array) -> bool:
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += stride * (length - 1)
    return False


def refuse_overlaps(params: Sequence[Array], grads: Sequence[Array], paths: Sequence[Path]) -> None:
    """Refuse a parameter that shares an element with another or with a gradient."""
    arrays = [
        (*byte_bounds(array), name, leaf, array)
        for name, group in (("params", params), ("grads", grads))
        for leaf, array in enumerate(group)
    ]
    reaching: list[tuple[int, int, str, int, Array]] = []
    for entry in sorted(arrays, key=lambda entry: entry[0]):
        low, _, name, leaf, array = entry
        reaching = [other for other in reaching if other[1] > low]
        for *_, other_name, other_leaf, other in reaching:
            if "params" in (name, other_name) and np.shares_memory(array, other):
                raise InputError(
                    f"{spelt(other_name, paths[other_leaf])} and {spelt(name, paths[leaf])} share"
                    " memory; copy one, or list a tied parameter once with its gradients summed"
                )
        reaching.append(entry)
