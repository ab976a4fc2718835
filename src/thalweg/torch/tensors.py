"""A rule's arithmetic by tensor operations: for any device or layout, and for sparse gradients."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from thalweg.graph.nodes import Node
from thalweg.graph.operations import OPERATIONS
from thalweg.optimizers.tracing import Arithmetic
from thalweg.torch.layout import has_values, state_dtype

_ON_TENSORS: dict[str, Callable[..., Any]] = {  # either argument may be a plain number
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "neg": operator.neg,
    "abs": abs,
    "sqrt": torch.sqrt,
    "sign": lambda a: a.sign().where(a == a, a),  # PyTorch's sign of NaN is 0
    "max": lambda a, b: a.clamp_min(b) if torch.is_tensor(a) else b.clamp_min(a),
    "min": lambda a, b: a.clamp_max(b) if torch.is_tensor(a) else b.clamp_max(a),
    "less": lambda a, b: (a < b).to((a if torch.is_tensor(a) else b).dtype),
    "chain": lambda a, b: (a * b).masked_fill((a == 0) | (b == 0), 0),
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
            values[node] = _on_numbers(node.op, args) if node.value is None else node.value
    for node in arithmetic.varying:
        if node.args:
            values[node] = _ON_TENSORS[node.op](*[values[arg] for arg in node.args])
            for arg in set(node.args).difference(arithmetic.outputs):
                if last_use[arg] is node:
                    del values[arg]
    # A rule may store one of its inputs, which `step` would overwrite before it had been copied.
    return [
        values[node]
        if node.args and node in arithmetic.varying
        else _filled(arrays[0], values[node])
        for node in arithmetic.outputs
    ]


def _filled(like: torch.Tensor, value: Any) -> torch.Tensor:
    return real(torch.zeros_like(like, dtype=state_dtype(like))).add_(value)


def _on_numbers(op: str, args: Sequence[float]) -> float:
    """Where Python raises, PyTorch gives the infinity or NaN that the kernels would."""
    try:
        return OPERATIONS[op].value(*args)
    except ArithmeticError, ValueError:
        return float(_ON_TENSORS[op](*map(torch.from_numpy, np.array(args)[:, None])))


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


@torch.no_grad()
def norm(grads: Sequence[torch.Tensor | None]) -> float:
    """The norm of dense gradients together, summed in float64 so that float32 cannot overflow."""
    present = [real(g) for g in grads if g is not None and has_values(g)]
    norms = [torch.linalg.vector_norm(g, dtype=torch.float64) for g in present]
    return math.hypot(*map(float, norms))


def real(t: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(t.resolve_conj()) if t.is_complex() else t
