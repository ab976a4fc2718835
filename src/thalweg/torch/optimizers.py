"""The six optimizers. Each is PyTorch's own class, with its `step` replaced."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch.optim import optimizer as base

from thalweg import checks
from thalweg.errors import InputError
from thalweg.optimizers.rule import Rule
from thalweg.torch import variants
from thalweg.torch.plan import Plan
from thalweg.torch.slots import state_dtype

Group = dict[str, Any]


class _Fused(torch.optim.Optimizer):
    check_finite = True
    _plan: Plan | None = None
    _options: ClassVar[tuple[str, ...]]  # of a group: those that `_rule` reads
    _slots: ClassVar[dict[str, str]]  # PyTorch's name for each part of the rule's state
    _takes_sparse = False

    @staticmethod
    def _rule(group: Group) -> Rule:
        raise NotImplementedError

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls._settings = operator.itemgetter("weight_decay", "maximize", *cls._options)
            cls.__init__ = _constructor(cls.__bases__[1].__init__)  # type: ignore[method-assign, misc]

    def add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict):
            _refuse_unsupported(self.defaults | param_group)
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, after calling `closure` if there is one. Return what that returned."""
        watched = (
            self._optimizer_step_pre_hooks
            or self._optimizer_step_post_hooks
            or base._global_optimizer_pre_hooks
            or base._global_optimizer_post_hooks
            or torch.autograd.profiler._is_profiler_enabled
        )
        if watched and getattr(type(self).step, "__wrapped__", None) is None:
            return _watched_step(self, *[closure] * (closure is not None))
        return _step(self, closure)

    # PyTorch's wrapper for hooks and the profiler costs more than a small step; `step` uses it
    # only when there is someone to tell.
    step.hooked = True  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "check_finite": self.check_finite}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._plan = None

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """As PyTorch's, but without rounding the state to a half-precision parameter's type."""
        loaded: dict[str, Any] = {}

        def restore(_: Any) -> None:
            saved = (index for group in loaded["param_groups"] for index in group["params"])
            for index, p in zip(
                saved, (p for g in self.param_groups for p in g["params"]), strict=True
            ):
                for name, value in loaded["state"].get(index, {}).items():
                    if name in self._slots.values() and torch.is_tensor(value):
                        self.state[p][name] = value.to(p.device, state_dtype(p), copy=True)
            for group in self.param_groups:
                group.update({name: False for name in _UNSUPPORTED if name in group})

        with (
            self.register_load_state_dict_pre_hook(lambda _, given: loaded.update(given)),
            self.register_load_state_dict_post_hook(restore, prepend=True),
        ):
            super().load_state_dict(state_dict)


def _step(optimizer: _Fused, closure: Callable[[], Any] | None = None) -> Any:
    loss = None
    if closure is not None:
        with torch.enable_grad():
            loss = closure()
    if optimizer._plan is None or not optimizer._plan.step(optimizer):
        plan = Plan(optimizer)
        plan.step(optimizer, fresh=True)
        optimizer._plan = plan
    return loss


_watched_step = torch.optim.Optimizer.profile_hook_step(_step)
_UNSUPPORTED = ("capturable", "differentiable")


def _refuse_unsupported(group: Group) -> None:
    for name in _UNSUPPORTED:
        if group.get(name):
            raise InputError(f"{name}=True is not supported; use torch.optim for that")


def _constructor(theirs: Callable[..., None]) -> Callable[..., None]:
    """PyTorch's constructor, with `check_finite` added to its signature."""
    signature = inspect.signature(theirs)

    @functools.wraps(theirs)
    def __init__(self: _Fused, *args: Any, check_finite: bool = True, **options: Any) -> None:
        self.check_finite = checks.flag("check_finite", check_finite)
        for name in options:
            checks.choice("an option", name, list(signature.parameters)[1:])
        _refuse_unsupported(options)
        try:
            theirs(self, *args, **options)
        except ValueError as error:
            raise InputError(str(error)) from None
        self._step_supports_amp_scaling = False  # `fused` is only a hint here
        for name in ("lr", *self._options, "weight_decay"):
            if isinstance(value := self.defaults[name], float):
                checks.number(name, value)

    extra = inspect.Parameter(
        "check_finite", inspect.Parameter.KEYWORD_ONLY, default=True, annotation=bool
    )
    __init__.__signature__ = signature.replace(parameters=[*signature.parameters.values(), extra])  # type: ignore[attr-defined]
    return __init__


def _common(group: Group) -> dict[str, Any]:
    return {"weight_decay": float(group["weight_decay"]), "maximize": bool(group["maximize"])}


class SGD(_Fused, torch.optim.SGD):
    """`torch.optim.SGD`."""

    _options = ("momentum", "dampening", "nesterov")
    _slots: ClassVar = {"b": "momentum_buffer"}
    _takes_sparse = True

    @staticmethod
    def _rule(group: Group) -> Rule:
        beta = float(group["momentum"])
        if not beta:
            return variants.GD(**_common(group))
        if group["nesterov"]:
            return variants.Nesterov(beta=beta, **_common(group))
        return variants.Momentum(beta=beta, dampening=float(group["dampening"]), **_common(group))


class Adagrad(_Fused, torch.optim.Adagrad):
    """`torch.optim.Adagrad`."""

    _options = ("eps", "lr_decay")
    _slots: ClassVar = {"s": "sum"}
    _takes_sparse = True

    @staticmethod
    def _rule(group: Group) -> Rule:
        return variants.Adagrad(
            eps=float(group["eps"]), lr_decay=float(group["lr_decay"]), **_common(group)
        )


class RMSprop(_Fused, torch.optim.RMSprop):
    """`torch.optim.RMSprop`."""

    _options = ("alpha", "eps", "centered", "momentum")
    _slots: ClassVar = {"s": "square_avg", "b": "momentum_buffer", "mean": "grad_avg"}

    @staticmethod
    def _rule(group: Group) -> Rule:
        decay, eps, momentum = (float(group[name]) for name in ("alpha", "eps", "momentum"))
        return variants.RMSProp(
            decay=decay, eps=eps, centered=group["centered"], momentum=momentum, **_common(group)
        )


class Adadelta(_Fused, torch.optim.Adadelta):
    """`torch.optim.Adadelta`."""

    _options = ("rho", "eps")
    _slots: ClassVar = {"s": "square_avg", "u": "acc_delta"}

    @staticmethod
    def _rule(group: Group) -> Rule:
        return variants.Adadelta(
            decay=float(group["rho"]), eps=float(group["eps"]), **_common(group)
        )


class Adam(_Fused, torch.optim.Adam):
    """`torch.optim.Adam`."""

    _options = ("betas", "eps", "amsgrad", "decoupled_weight_decay")
    _slots: ClassVar = {"m": "exp_avg", "v": "exp_avg_sq", "peak": "max_exp_avg_sq"}

    @staticmethod
    def _rule(group: Group) -> Rule:
        kind = variants.AdamW if group["decoupled_weight_decay"] else variants.Adam
        betas = float(group["betas"][0]), float(group["betas"][1])
        return kind(
            betas=betas, eps=float(group["eps"]), amsgrad=group["amsgrad"], **_common(group)
        )


class AdamW(_Fused, torch.optim.AdamW):
    """`torch.optim.AdamW`."""

    _options, _slots, _rule = Adam._options, Adam._slots, staticmethod(Adam._rule)
