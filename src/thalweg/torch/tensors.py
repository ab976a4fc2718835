"""A rule's arithmetic by tensor operations: for any device or layout, and for sparse gradients."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from thalweg.graph.nodes import Node
from thalweg.graph.operations import OPERATIONS
from thalweg.optimizers.tracing import Arithmetic
from thalweg.torch.layout import state_dtype

_ON_TENSORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "sqrt": torch.sqrt,
    "max": torch.clamp_min,
}


def outcome(
    arithmetic: Arithmetic, scalars: Sequence[float], arrays: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """The new parameter and state, from parameter, gradient and state, which stay as they are."""
    wide = state_dtype(arrays[0])
    values: dict[Node, Any] = dict(zip(arithmetic.scalars, scalars, strict=False))
    values |= {
        node: real(array.to(wide)) for node, array in zip(arithmetic.arrays, arrays, strict=True)
    }
    last_use = {arg: node for node in arithmetic.varying for arg in node.args}
    for node in arithmetic.uniform:
        if node not in values:
            args = [values[arg] for arg in node.args]
            values[node] = OPERATIONS[node.op].value(*args) if node.value is None else node.value
    for node in arithmetic.varying:
        if node.args:
            values[node] = _ON_TENSORS[node.op](*[values[arg] for arg in node.args])
            for arg in set(node.args).difference(arithmetic.outputs):
                if last_use[arg] is node:
                    del values[arg]
    return [values[node] for node in arithmetic.outputs]


def operands(arrays: Sequence[torch.Tensor], by_rows: bool) -> list[torch.Tensor]:
    """The dense parameter, gradient and state that `step` computes on."""
    p, g, *state = arrays
    if not (g.is_sparse and by_rows):
        return [p, g.to_dense(), *state]
    rows = tuple((g := g.coalesce()).indices())
    return [p[rows], g.values(), *(slot[rows] for slot in state)]


def step(
    arithmetic: Arithmetic, scalars: Sequence[float], arrays: Sequence[torch.Tensor], by_rows: bool
) -> None:
    """`by_rows`: a zero gradient changes nothing, so a sparse one needs only its own rows."""
    p, g, *state = arrays
    rows = tuple((g := g.coalesce()).indices()) if g.is_sparse and by_rows else None
    results = outcome(arithmetic, scalars, operands([p, g, *state], by_rows))
    for target, result in zip(map(real, (p, *state)), results, strict=True):
        if rows is None:
            target.copy_(result)
        else:
            target[rows] = result.to(target.dtype)


def peak(g: torch.Tensor) -> torch.Tensor:
    """The largest size in a gradient, still on its device; NaN if any entry is."""
    values = real(g.coalesce().values() if g.is_sparse else g)
    return torch.linalg.vector_norm(values, torch.inf) if values.numel() else values.new_zeros(())


def real(t: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(t.resolve_conj()) if t.is_complex() else t
