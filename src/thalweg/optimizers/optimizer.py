"""A rule with its state, for loops that the caller owns."""

import os
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.optimizers import checkpoint
from thalweg.optimizers.binding import Binding, NamedState, Outgrown, check_names, check_shape
from thalweg.optimizers.leaves import Array
from thalweg.optimizers.rule import Rule, rescaling
from thalweg.optimizers.tracing import RATE, SCALE, STEP
from thalweg.trees import Structure, dotted

# Between these, a norm and its inverse fit any float format's arithmetic.
_LEAST_NORM, _MOST_NORM = 1e-30, 1e30


class Optimizer(Rule):
    """The base of every rule. Define `step`, and it runs compiled on arrays and in `minimize`.

    Annotated attributes are the settings. `step` is run once, on symbols: it may use arithmetic,
    `abs` and the functions of `thalweg.rules`, and may branch on settings but not on its arguments.

    >>> from thalweg.rules import sign
    >>> class Signum(Optimizer):
    ...     beta: float = 0.9
    ...
    ...     def step(self, g, state, lr, t):
    ...         state.m = self.beta * state.m + (1 - self.beta) * g
    ...         return -lr * sign(state.m)
    >>> params = {"w": np.array([1.0, -2.0])}
    >>> Signum(lr=0.5).update(params, {"w": np.array([3.0, -0.1])})
    >>> params
    {'w': array([ 0.5, -1.5])}
    """

    if TYPE_CHECKING:  # annotated in earnest, it would be a setting
        _lock = threading.RLock()

    def __new__(cls, *_: Any, **__: Any) -> Self:
        optimizer = super().__new__(cls)
        optimizer._lock = threading.RLock()
        optimizer.reset()
        return optimizer

    def update(self, params: Any, grads: Any) -> None:
        """Take one step in place, on one array or on nested dicts and lists of arrays and floats.

        If anything is wrong, `InputError` is raised and no parameter or state has changed.
        """
        with self._lock:  # a binding points at one caller's arrays at a time
            if self._binding and self._binding.serves(self.traced):
                try:
                    return self._step(self._binding, params, grads)
                except Outgrown:
                    pass
            return self._step(Binding(self.traced, params, grads, self._state), params, grads)

    def _step(self, binding: Binding, params: Any, grads: Any) -> None:
        scalars = binding.scalars
        scalars[RATE] = rate = self.rate(self._steps)
        scalars[STEP] = self._steps + 1
        try:
            copied = binding.aim(params, grads)
            limits = self.norm_limits()
            settled = False
            if limits or self.check_finite:
                norm = binding.sweep.norm()
                if limits:
                    if not _LEAST_NORM < norm < _MOST_NORM:
                        binding.rescale_extremes(*limits)
                        norm = binding.sweep.norm()
                    scalars[SCALE] = scale = rescaling(norm, *limits) if norm > _LEAST_NORM else 1
                    norm *= scale
                if self.check_finite:
                    small = binding.sweep.surely_safe(norm, rate)
                    settled = (small and binding.settled) or self._check_step(binding, rate, small)
            binding.settled = settled
            vars(self).update(_binding=binding, _state=binding.state, _steps=self._steps + 1)
            binding.sweep.step()
            if copied:
                binding.put_back(params, copied)
        finally:
            binding.release()

    def _check_step(self, binding: Binding, rate: float, small: bool) -> bool:
        """Refuse a step that would overflow. Return whether it leaves everything settled."""
        is_first = binding is not self._binding
        if small and is_first and not binding.starts_large(self.weight_decay, rate):
            return True
        return binding.rehearse(large_gradient=not small)

    def _shifted(self, params: Any, slot: str, factor: float) -> Any:
        """A copy of `params`, plus `factor` times one slot of their state."""
        tree = Structure(params)
        names = [dotted(path) for path in tree.paths]
        if self._state:
            check_names(self._state, names)
        moved = []
        for name, x in zip(names, tree.leaves(params, "params"), strict=True):
            shift = self._state[name][slot] if self._state else np.zeros(np.shape(x))
            check_shape(repr(name), shift.shape, np.shape(x))
            value = np.array(x + factor * shift, dtype=np.asarray(x).dtype)
            moved.append(value if isinstance(x, np.ndarray) else float(value))
        return tree.build(iter(moved))

    def reset(self) -> None:
        """Forget the state and the count of steps."""
        self._steps = 0
        self._state: NamedState | None = None
        self._binding: Binding | None = None

    def state_dict(self) -> dict[str, Any]:
        """A copy, as `{"rule": name, "step": count, "state": {parameter: {slot: array}}}`."""
        state = {
            name: {slot: array.copy("K") for slot, array in slots.items()}
            for name, slots in (self._state or {}).items()
        }
        return {"rule": type(self).__name__, "step": self._steps, "state": state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take a copy of what `state_dict` returned. The settings stay as they are."""
        self._load(state, copy=True)

    def _load(self, state: Mapping[str, Any], *, copy: bool) -> None:
        if not isinstance(state, Mapping) or state.keys() != {"rule", "step", "state"}:
            raise InputError("the state must be what state_dict() returned")
        if state["rule"] != type(self).__name__:
            raise InputError(f"this is the state of {state['rule']}, not of {type(self).__name__}")
        steps = checks.count("the state's step", state["step"])
        named = self._arrays(state["state"], copy)
        if named and self._state:
            check_names(named, list(self._state))
            for name, slots in self._state.items():
                for slot in slots.keys() & named[name].keys():
                    check_shape(repr(name), named[name][slot].shape, slots[slot].shape)
        self._steps, self._state, self._binding = steps, named or None, None

    def _arrays(self, named: Any, copy: bool) -> NamedState:
        wanted = set(self.traced.arithmetic.slots)
        if not isinstance(named, Mapping):
            raise InputError("the state must be what state_dict() returned")
        for name, slots in named.items():
            if not isinstance(slots, Mapping) or slots.keys() != wanted:
                raise InputError(
                    f"the state of {name!r} must hold {checks.listing(sorted(wanted))}"
                )
        return {
            name: {
                slot: _state_array(f"the state of {name!r}", a, copy) for slot, a in slots.items()
            }
            for name, slots in named.items()
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and state for `thalweg.load`. The file is replaced atomically."""
        with self._lock:  # the arrays are written from where they lie
            checkpoint.write(path, self, self._steps, self._state or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.settings(), self.state_dict())


def _restore(kind: type[Optimizer], settings: dict[str, Any], state: dict[str, Any]) -> Optimizer:
    optimizer = kind(**settings)
    optimizer.load_state_dict(state)
    return optimizer


def _state_array(name: str, given: Any, copy: bool) -> Array:
    narrow = getattr(given, "dtype", None) == np.float32
    return np.array(
        given if narrow else checks.real_array(name, given), order="K", copy=copy or None
    )
