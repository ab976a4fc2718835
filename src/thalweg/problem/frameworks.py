"""A start that is made of PyTorch's or JAX's arrays: that library then gives the gradient."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.native.structs import Vector
from thalweg.problem.layout import Layout, holds_more_than_numbers, read_start
from thalweg.problem.objective import Objective
from thalweg.problem.points import DOUBLE, SINGLE


def framework_of(x0: Any) -> str | None:
    if isinstance(x0, Mapping):
        x0 = list(x0.values())
    if holds_more_than_numbers(x0):
        return next(filter(None, map(framework_of, x0)), None)
    if "torch" in sys.modules and isinstance(x0, sys.modules["torch"].Tensor):
        return "torch"
    return "jax" if "jax" in sys.modules and isinstance(x0, sys.modules["jax"].Array) else None


def _mapped(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    if holds_more_than_numbers(tree):
        return [_mapped(function, *items) for items in zip(tree, *others, strict=True)]
    if not isinstance(tree, Mapping):
        return function(tree, *others)
    return {key: _mapped(function, tree[key], *(o[key] for o in others)) for key in tree}


def _to_numpy(leaf: Any) -> Any:
    return np.asarray(leaf.detach().cpu().double() if hasattr(leaf, "detach") else leaf, np.float64)


def _like(model: Any, values: Any) -> Any:
    """Of the model's type and on its device. Whole numbers become the library's usual floats."""
    if hasattr(model, "detach"):
        kind = model.dtype if model.is_floating_point() else None
        return (
            sys.modules["torch"]
            .tensor(values, device=model.device)
            .to(kind or model.new_ones(()).div(1).dtype)
        )
    if framework_of(model):
        return sys.modules["jax"].numpy.asarray(values, (model * 1.0).dtype)
    return values


class FrameworkLayout(Layout):
    """Tensors in and out, over a layout of NumPy's arrays."""

    def __init__(self, x0: Any) -> None:
        self._x0 = x0
        self._inner, self.x = read_start(_mapped(_to_numpy, x0), None)
        super().__init__((self._inner.size,))
        self.reordered = self._inner.reordered
        self.name, self.places = self._inner.name, self._inner.places  # type: ignore[method-assign]

    def build(self, flat: Vector) -> Any:
        return _mapped(_like, self._x0, self._inner.build(flat))

    def flatten(self, given: Any, name: str, out: Vector) -> None:
        self._inner.flatten(_mapped(_to_numpy, given), name, out)

    def jacobian_of(self, function: Callable[[Any], Any], length: int) -> Callable[..., Any]:
        """A row at a time, over the flat variables."""
        framework = framework_of(self._x0)
        rows = [
            value_and_grad(lambda x, i=i: function(x).reshape(-1)[i], framework)  # type: ignore[misc]
            for i in range(length)
        ]

        def jacobian(x: Any, *_: Any) -> Any:
            matrix = np.empty((length, self.size))
            for row, out in zip(rows, matrix, strict=True):
                self.flatten(row(x)[1], "the gradient", out)
            return matrix

        return jacobian

    @property
    def is_double(self) -> bool:
        widths: list[bool] = []
        _mapped(
            lambda leaf: widths.append("64" in str(getattr(leaf, "dtype", 64))), self.build(self.x)
        )
        return all(widths)


class FrameworkObjective(Objective):
    def __init__(self, function: Callable[..., Any], args: Any, layout: FrameworkLayout) -> None:
        args, self._layout = args if isinstance(args, tuple) else (args,), layout
        self.rounding = DOUBLE if layout.is_double else SINGLE
        self._both = value_and_grad(
            lambda x: function(x, *args), framework_of(layout.build(layout.x))
        )

    def evaluate(self, x: Vector, g: Vector) -> float:
        value, slopes = self._both(self._layout.build(x.copy()))
        self._layout.flatten(slopes, "the gradient", g)
        return float(value)


def value_and_grad(function: Callable[[Any], Any], framework: str | None) -> Callable[[Any], Any]:
    if framework == "torch":
        return functools.partial(_by_torch, function)
    jax = sys.modules["jax"]
    plain = jax.value_and_grad(function)
    ways = [jax.jit(plain), plain]

    def by_jax(x: Any) -> Any:
        try:
            return ways[0](x)
        except jax.errors.ConcretizationTypeError:  # it branches on x, so it cannot be compiled
            ways[0] = plain
            return plain(x)

    return by_jax


def _by_torch(function: Callable[[Any], Any], x: Any) -> Any:
    torch = sys.modules["torch"]
    x = _mapped(lambda leaf: torch.as_tensor(leaf).detach().requires_grad_(), x)
    leaves: list[Any] = []
    _mapped(leaves.append, x)
    with torch.enable_grad():
        value = function(x)
    if not (torch.is_tensor(value) and value.numel() == 1):
        raise InputError(
            "with a tensor as its start, the function must return one number as a tensor"
        )
    if not value.requires_grad:
        return value, _mapped(torch.zeros_like, x)
    slopes = iter(torch.autograd.grad(value, leaves, materialize_grads=True))
    return value.detach(), _mapped(lambda _: next(slopes), x)
