"""A rule joined to particular parameters: their state, and all that a step can prepare once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from thalweg import checks
from thalweg.errors import InputError
from thalweg.optimizers import leaves
from thalweg.optimizers.inspection import check_for, inspect_arrays
from thalweg.optimizers.kernels import FORMATS
from thalweg.optimizers.leaves import Array, format_of
from thalweg.optimizers.sweep import GRADIENT, PARAMETER, SCALARS, STATE, Kind, Sweep
from thalweg.optimizers.tracing import Arithmetic, TracedRule
from thalweg.trees import Structure, dotted, spelt

NamedState = dict[str, dict[str, Array]]


class Outgrown(Exception):
    """The arrays are sound, but not of the types or shapes that this binding was made for."""


class Binding:
    """Making one changes nothing: `stored` state is checked, and copied only if it must be."""

    def __init__(
        self, trace: TracedRule, params: Any, grads: Any, stored: NamedState | None
    ) -> None:
        self.trace = trace
        self.scalars = np.array(trace.scalars)
        self._tree = Structure(params)
        self._paths = self._tree.paths
        if not self._paths:
            raise InputError("params holds no parameter")
        self._models: list[tuple[Array, Array]] = []
        given = self._tree.leaves(params, "params"), self._tree.leaves(grads, "grads")
        for path, leaf, slope in zip(self._paths, *given, strict=True):
            x = leaves.parameter(leaf, path, params)
            g = leaves.gradient(slope, path, x.shape)
            self._models.append((_dense_model(x, x), _dense_model(x, g)))
        self.state = self._adopt(stored)
        self.settled = False  # whether only a large gradient calls for a rehearsal
        self.sweep = Sweep([_kind(trace.arithmetic, *pair) for pair in self._models])
        self.sweep.rows[:, SCALARS] = self.scalars.ctypes.data
        for row, slots in zip(self.sweep.rows, self.state.values(), strict=True):
            row[STATE:] = [array.ctypes.data for array in slots.values()]
        self._check = check_for(self.sweep.rows, self._models)

    def _adopt(self, stored: NamedState | None) -> NamedState:
        names = [dotted(path) for path in self._paths]
        if stored is not None:
            check_names(stored, names)
        state: NamedState = {}
        for name, path, (x, _) in zip(names, self._paths, self._models, strict=True):
            state[name] = {}
            for slot in self.trace.arithmetic.slots:
                array = np.zeros_like(x, np.float64 if x.itemsize == 8 else np.float32)
                if stored is not None and (old := stored[name].get(slot)) is not None:
                    check_shape(spelt("params", path), old.shape, x.shape)
                    if old.dtype == array.dtype and old.strides == array.strides:
                        array = old
                    else:
                        array[...] = old
                state[name][slot] = array
        return state

    def serves(self, trace: TracedRule) -> bool:
        """Take on changed settings, if they leave the arithmetic as it is."""
        if trace is not self.trace and trace.arithmetic is self.trace.arithmetic:
            self.trace, self.scalars[:] = trace, trace.scalars
        return trace is self.trace

    def aim(self, params: Any, grads: Any) -> list[tuple[int, Array]]:
        """Check the arrays and point the sweep at them.

        Return the leaves that had to be copied into dense form, for `put_back` after the step.
        """
        self._xs, self._gs = self._tree.leaves(params, "params"), self._tree.leaves(grads, "grads")
        self._inspect(self._xs, self._gs)
        if not (self._check.any_odd or self._check.may_overlap):
            return []
        given, xs, gs = self._xs, list(self._xs), list(self._gs)
        odd = np.flatnonzero(self._check.odd).tolist()
        for i in odd:
            xs[i] = leaves.parameter(xs[i], self._paths[i], params)
            gs[i] = leaves.gradient(gs[i], self._paths[i], xs[i].shape)
            x, g = self._models[i]
            same_types = xs[i].dtype.type is x.dtype.type and gs[i].dtype.type is g.dtype.type
            if xs[i].shape != x.shape or not same_types:
                raise Outgrown
        self._inspect(tuple(xs), tuple(gs))
        if self._check.may_overlap:
            leaves.refuse_overlaps(xs, gs, self._paths)
        copied = []
        for i in odd:
            x, gs[i] = map(_dense, (xs[i], gs[i]), self._models[i], strict=True)
            if x is not xs[i] or leaves.is_number(given[i]):
                copied.append((i, x))
            xs[i] = x
            self.sweep.rows[i, PARAMETER] = x.ctypes.data
            self.sweep.rows[i, GRADIENT] = gs[i].ctypes.data
        self._xs, self._gs = tuple(xs), tuple(gs)
        return copied

    def _inspect(self, xs: tuple[Any, ...], gs: tuple[Any, ...]) -> None:
        self._check.params, self._check.grads = id(xs), id(gs)
        inspect_arrays(self._check)

    def put_back(self, params: Any, copied: list[tuple[int, Array]]) -> None:
        for i, x in copied:
            path = self._paths[i]
            owner = leaves.container(params, path)
            leaf = owner[path[-1]] if path else params
            if leaves.is_number(leaf):
                owner[path[-1]] = type(leaf)(x)
            else:
                leaf[...] = x

    def release(self) -> None:
        """Let go of the caller's arrays."""
        self._xs = self._gs = ()

    def rescale_extremes(self, low: float, high: float) -> None:
        """Bring the norm into its limits on copies, where its square or inverse would overflow."""
        peak = max(float(np.abs(g).max(initial=0)) for g in self._gs)
        if 0 < peak < math.inf:
            shrunk = [g.astype(np.float64) / peak for g in self._gs]
            norm = math.sqrt(sum(float(np.vdot(g, g)) for g in shrunk))
            factor = min(max(peak, low / norm), high / norm)
            pairs = zip(shrunk, self._models, strict=True)
            self._gs = tuple(_dense(np.asarray(g * factor), model) for g, (_, model) in pairs)
            self.sweep.rows[:, GRADIENT] = [g.ctypes.data for g in self._gs]

    def starts_large(self, weight_decay: float, rate: float) -> bool:
        """Whether parameters or state, as they were handed over, call for a rehearsal."""
        for x, slots in zip(self._xs, self.state.values(), strict=True):
            state = map(_peak, slots.values())
            if FORMATS[format_of(x)].starts_large(_peak(x), state, weight_decay, rate):
                return True
        return False

    def rehearse(self, *, large_gradient: bool) -> bool:
        """Take the step on copies, one parameter at a time, and refuse it if anything overflows.

        Return whether it leaves all of them settled.
        """
        for path, g in zip(self._paths, self._gs, strict=True):
            if not np.isfinite(g).all():
                fault = "NaN" if np.isnan(g).any() else "an infinity"
                raise InputError(
                    f"{spelt('grads', path)} is not finite: it holds {fault}. Nothing was changed;"
                    " skip this step, or lower the rate"
                )
        settled = True
        for path, x, g, slots in zip(
            self._paths, self._xs, self._gs, self.state.values(), strict=True
        ):
            if not np.isfinite(x).all():
                continue
            x_copy, *state = copies = [array.copy("K") for array in (x, *slots.values())]
            trial = Sweep([_kind(self.trace.arithmetic, x, g)])
            trial.rows[0, SCALARS:] = [a.ctypes.data for a in (self.scalars, x_copy, g, *state)]
            trial.step()
            pairs = list(zip((x, *slots.values()), copies, strict=True))
            if any((np.isfinite(old) & ~np.isfinite(new)).any() for old, new in pairs):
                raise InputError(_overflow(path, x, g, large_gradient))
            with np.errstate(over="ignore", invalid="ignore"):
                move = _peak(x_copy - x)
                growth = max((np.max(abs(b) - abs(a), initial=0) for a, b in pairs[1:]), default=0)
            settled &= not FORMATS[format_of(x)].is_unsettled(_peak(x_copy), move, float(growth))
        return settled


def _peak(array: Array) -> float:
    with np.errstate(invalid="ignore"):
        return max(float(array.max(initial=0)), -float(array.min(initial=0)))


def _overflow(path: leaves.Path, x: Array, g: Array, large_gradient: bool) -> str:
    if large_gradient:
        return (
            f"{spelt('grads', path)} reaches {_peak(g):.3g}, and this step would overflow"
            f" {format_of(x)}. Nothing was changed; set clip_norm, or lower the rate"
        )
    return (
        f"the step of {spelt('params', path)}, which reaches {_peak(x):.3g}, would overflow"
        f" {format_of(x)} though its gradient is small. Nothing was changed; lower the rate or"
        " weight_decay, call reset() to forget earlier gradients, or use a wider type"
    )


def check_names(stored: NamedState, names: Sequence[str]) -> None:
    if stored.keys() != set(names):
        old = checks.listing(sorted(map(repr, stored.keys() - names))) or "none"
        new = checks.listing(sorted(map(repr, set(names) - stored.keys()))) or "none"
        raise InputError(
            f"the state belongs to other parameters (only in the state: {old}; only in params:"
            f" {new}); use the same names, or a new optimizer"
        )


def check_shape(name: str, stored: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if stored != shape:
        raise InputError(
            f"{name} has the shape {shape} but its state has {stored}; use a new optimizer"
        )


def _kind(arithmetic: Arithmetic, x: Array, g: Array) -> Kind:
    return arithmetic, format_of(x), format_of(g), x.size


def _dense_model(layout: Array, kind: Array) -> Array:
    """An array without memory: `kind`'s type, and `layout`'s shape and order of axes, no gaps."""
    dtype = np.dtype(kind.dtype.type)
    strides, stride = [0] * layout.ndim, dtype.itemsize
    for axis in sorted(range(layout.ndim), key=lambda axis: (abs(layout.strides[axis]), -axis)):
        strides[axis], stride = stride, stride * layout.shape[axis]
    return as_strided(np.empty(1, f"i{dtype.itemsize}"), layout.shape, strides).view(dtype)


def _dense(array: Array, model: Array) -> Array:
    axes = zip(array.shape, array.strides, model.strides, strict=True)
    if array.dtype == model.dtype and all(n < 2 or a == b for n, a, b in axes):
        return array
    copy = np.empty_like(model)
    copy[...] = array
    return copy
