"""All that a step can work out once, and the quick tests of whether it still holds."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch._C._dynamo.guards import TensorGuards

from thalweg.errors import InputError
from thalweg.optimizers.kernels import FORMATS
from thalweg.optimizers.sweep import PARAMETER, SCALARS, STATE
from thalweg.optimizers.tracing import RATE, STEP
from thalweg.torch import cuda, tensors
from thalweg.torch.cpu import OnCpu
from thalweg.torch.members import form_of, members_of
from thalweg.torch.slots import is_plain, same_order

_GRAD, _PARAMS = operator.attrgetter("grad"), operator.itemgetter("params")
_ADDRESS, _flat = torch.Tensor.data_ptr, itertools.chain.from_iterable


class Plan:
    """Members are sorted by place, so each fused pass has a run of them; the rest come last."""

    def __init__(self, optimizer: Any) -> None:
        groups = optimizer.param_groups
        self._settings = list(map(optimizer._settings, groups))
        self._traces = [optimizer._rule(group).traced for group in groups]
        self._known = list(_flat(map(_PARAMS, groups)))
        self._sizes = [len(group["params"]) for group in groups]
        with torch.no_grad():
            members = members_of(optimizer, [trace.arithmetic for trace in self._traces])
        places = list(dict.fromkeys(m.place for m in members if m.place))
        self.members = sorted(
            members, key=lambda m: places.index(m.place) if m.place else len(places)
        )
        self._params = [m.p for m in self.members]
        taken = set(map(id, self._params))
        self._idle = [p for p in self._known if id(p) not in taken]
        self._groups = np.array([m.group for m in self.members], np.int64)
        self._steps = np.array([m.steps for m in self.members], np.float32)
        self._by_group = np.zeros((len(groups), max(len(t.scalars) for t in self._traces)))
        self._scalars = np.zeros((len(self.members), self._by_group.shape[1]))
        self._rates: list[float] = []
        self._passes = [self._pass(place) for place in places]
        self._fused = sum(m.place is not None for m in members)
        self._param_guards = _guards(self._params[: self._fused])
        self._grad_guards: Any = None
        self._addresses: list[int] = []
        self._stored: list[Any] = []
        self._watched: list[torch.Tensor] = []
        self._constant = False  # no setting is a tensor, which could change in place

    def _pass(self, place: Any) -> tuple[Any, slice]:
        rows = [i for i, m in enumerate(self.members) if m.place == place]
        members = self.members[part := slice(rows[0], rows[-1] + 1)]
        kinds = [
            (m.arithmetic, form_of(m.p), form_of(m.p), m.p.numel() * (1 + m.p.is_complex()))
            for m in members
        ]
        runner: Any = (
            OnCpu(kinds) if place == "cpu" else cuda.OnCuda(kinds, place[0], self._scalars.shape[1])
        )
        for row, member, scalars in zip(runner.rows, members, self._scalars[part], strict=True):
            row[SCALARS], row[PARAMETER] = scalars.ctypes.data, member.p.data_ptr()
            row[STATE : STATE + len(member.slots)] = [
                slot.data_ptr() for slot in member.slots.values()
            ]
        return runner, part

    def step(self, optimizer: Any, *, fresh: bool = False) -> bool:
        """Take a step. Return False, having done nothing, if a new plan is needed."""
        if not (fresh or self._holds(optimizer)) or not self._read_settings(optimizer):
            return False
        grads = given = list(map(_GRAD, self._params))
        usual = self._grad_guards is not None and _pass_guards(
            self._grad_guards, grads[: self._fused]
        )
        active: Any  # 1 for each member that has a gradient
        if usual and self._fused == len(grads):
            addresses, active, changed = list(map(_ADDRESS, grads)), 1, self._params
        else:
            if (grads := self._tidied(given)) is None:
                return False
            addresses = [0 if g is None else g.data_ptr() for g in grads[: self._fused]]
            active = np.array([g is not None for g in grads], np.float32)
            changed = list(itertools.compress(self._params, active))
        self._scalars[:, STEP] = steps = self._steps + active
        for runner, part in self._passes:
            runner.aim(addresses[part], self._scalars[part])
        if optimizer.check_finite and not self._surely_safe(grads):
            self._rehearse(given)
        if fresh:
            self._commit(optimizer)
        self._steps[:] = steps
        for runner, _ in self._passes:
            runner.step()
        if self._fused < len(grads):
            self._step_the_rest(grads)
        torch.autograd.graph.increment_version(changed)
        return True

    def _holds(self, optimizer: Any) -> bool:
        """Whether groups, parameters and state are the same objects on the same memory."""
        lists, state = list(map(_PARAMS, optimizer.param_groups)), optimizer.state
        stored = [*state, *_flat(map(dict.values, state.values()))]
        return (
            list(map(len, lists)) == self._sizes
            and all(map(operator.is_, _flat(lists), self._known))
            and len(stored) == len(self._stored)
            and all(map(operator.is_, stored, self._stored))
            and list(map(_ADDRESS, self._watched)) == self._addresses
            and _pass_guards(self._param_guards, self._params[: self._fused])
            and (not self._idle or all(p.grad is None for p in self._idle))
        )

    def _read_settings(self, optimizer: Any) -> bool:
        groups = optimizer.param_groups
        settings = list(map(optimizer._settings, groups))
        rates = [float(group["lr"]) for group in groups]
        if rates == self._rates and self._constant and settings == self._settings:
            return True
        self._constant = all(
            type(v) in (float, int, bool) or (type(v) is tuple and all(type(b) is float for b in v))
            for v in _flat(settings)
        )
        for index, group in enumerate(groups):
            if not self._constant or settings[index] != self._settings[index]:
                trace = optimizer._rule(group).traced
                if trace.arithmetic is not self._traces[index].arithmetic:
                    return False
                self._traces[index] = trace
            if not math.isfinite(rates[index]):
                raise InputError(
                    f"the rate of group {index} is {rates[index]}; nothing was changed"
                )
            self._by_group[index, : len(self._traces[index].scalars)] = self._traces[index].scalars
        self._by_group[:, RATE] = rates
        self._by_group.take(self._groups, axis=0, out=self._scalars)
        self._settings, self._rates = settings, rates
        return True

    def _tidied(self, given: list[Any]) -> Any:
        """Gradients as the passes need them, or None if one no longer suits its member's place."""
        grads = list(given)
        for i, (member, g) in enumerate(zip(self.members, given, strict=True)):
            p = member.p
            if g is None:
                continue
            if g.shape != p.shape:
                raise InputError(
                    f"the gradient of {member.name} has the shape {tuple(g.shape)},"
                    f" not {tuple(p.shape)}"
                )
            if member.place is None:
                if any(
                    slot.device != p.device or slot.shape != p.shape
                    for slot in member.slots.values()
                ):
                    return None
            elif g.layout != torch.strided:
                return None
            elif not (
                g.dtype == p.dtype and g.device == p.device and is_plain(g) and same_order(g, p)
            ):
                grads[i] = torch.empty_like(p, requires_grad=False).copy_(g.detach())
        if all(g is not None and g is h for g, h in zip(grads[: self._fused], given, strict=False)):
            self._grad_guards = _guards(grads[: self._fused])
        return grads

    def _surely_safe(self, grads: Sequence[Any]) -> bool:
        rate = max(map(abs, self._rates))
        if not all(runner.surely_safe(rate) for runner, _ in self._passes):
            return False
        rest = [
            (g, FORMATS[form_of(g)])
            for g in grads[self._fused :]
            if g is not None and not g.is_meta
        ]
        # All are begun before any is read, so that a device is waited for once.
        peaks = [(tensors.peak(g.detach()), form) for g, form in rest]
        return all(
            float(peak) <= min(form.safe_gradient, form.safe_step / (rate or 1))
            for peak, form in peaks
        )

    @torch.no_grad()
    def _rehearse(self, grads: Sequence[Any]) -> None:
        """Refuse the step if a gradient is not finite, or if anything would overflow."""
        rows = [
            (m, g, s.tolist())
            for m, g, s in zip(self.members, grads, self._scalars, strict=True)
            if g is not None
        ]
        for member, g, _ in rows:
            if not math.isfinite(peak := float(tensors.peak(g))):
                raise InputError(
                    f"the gradient of {member.name} is not finite: it holds {peak}."
                    " Nothing was changed; skip this step, or pass check_finite=False"
                )
        for member, g, scalars in rows:
            x, *state = tensors.outcome(
                member.arithmetic, scalars, [member.p, g.to_dense(), *member.slots.values()]
            )
            if member.p.isfinite().all() and not all(
                t.isfinite().all() for t in (x.to(member.p.real.dtype), *state)
            ):
                raise InputError(
                    f"the gradient of {member.name} reaches {float(tensors.peak(g)):.3g},"
                    f" and this step would overflow {member.p.dtype}. Nothing was changed;"
                    " clip the gradients, or lower the rate"
                )

    def _commit(self, optimizer: Any) -> None:
        """Put the state where PyTorch keeps it. Each count of steps is a view of ours."""
        counted = not isinstance(optimizer, torch.optim.SGD)
        for i, member in enumerate(self.members):
            if counted:
                optimizer.state[member.p]["step"] = torch.from_numpy(self._steps[i, ...])
            if member.slots:
                optimizer.state[member.p].update(member.slots)
        state = optimizer.state
        self._stored = [*state, *_flat(map(dict.values, state.values()))]
        self._watched = [t for m in self.members[: self._fused] for t in (m.p, *m.slots.values())]
        self._addresses = list(map(_ADDRESS, self._watched))

    @torch.no_grad()
    def _step_the_rest(self, grads: Sequence[Any]) -> None:
        for i in range(self._fused, len(grads)):
            member, (decay, *_) = self.members[i], self._settings[self.members[i].group]
            if grads[i] is not None:
                by_rows = not decay and "momentum_buffer" not in member.slots
                arrays = [member.p, grads[i], *member.slots.values()]
                tensors.step(member.arithmetic, self._scalars[i].tolist(), arrays, by_rows)


def _guards(examples: Sequence[torch.Tensor]) -> Any:
    """One call in C++ that compares many tensors' types, devices, shapes and strides with these."""
    return TensorGuards(*examples, dynamic_dims_sizes=None, dynamic_dims_strides=None)


def _pass_guards(guards: Any, given: Sequence[Any]) -> bool:
    return bool(guards.check(*given))
