"""The six optimizers. Each is PyTorch's own class, with its `step` replaced."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import torch

from thalweg import checks
from thalweg.errors import InputError
from thalweg.optimizers.rule import Rule
from thalweg.torch import internals, loading, variants
from thalweg.torch.loading import Group
from thalweg.torch.stepper import Stepper

_NEARLY_ZERO = 1e-100  # stands for a beta of 0, whose powers would need `pow`, which a GPU lacks


class _Fused(torch.optim.Optimizer):
    check_finite = True
    capturable = False  # not read from the groups, where `torch.compile` sets it unasked
    _stepper: Stepper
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

    @property
    def _counts_steps(self) -> bool:
        return self.capturable or not isinstance(self, torch.optim.SGD)

    @property
    def skipped_steps(self) -> int:
        """How many bad steps `capturable=True` has skipped. To read it waits for the GPU."""
        return 0 if (count := self._stepper.skipped) is None else int(count)

    def add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict):
            options = self.defaults | param_group
            if options.get("differentiable"):
                raise InputError("differentiable=True is not supported; use torch.optim for that")
            if bool(param_group.get("capturable")) > self.capturable:
                raise InputError("capturable=True holds for all groups; pass it to the optimizer")
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, after calling `closure` if there is one. Return what that returned."""
        return _uncompiled_step(self, closure)

    # PyTorch's wrapper for hooks and the profiler costs more than a small step; `step` uses it
    # only when there is someone to tell.
    step.hooked = True  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        ours = {"check_finite": self.check_finite, "capturable": self.capturable}
        return {**super().__getstate__(), **ours}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._stepper = getattr(self, "_stepper", None) or Stepper()  # graphs may outlive a load
        self._stepper.plan = None

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """As PyTorch's, but named parameters are matched by name, and state is not rounded."""
        loaded: dict[str, Any] = {}

        def match(_: Any, given: dict[str, Any]) -> dict[str, Any]:
            groups = loading.matched_by_name(given["param_groups"], self.param_groups)
            modes = {"capturable": self.capturable, "differentiable": False}
            groups = [g | {name: modes[name] for name in modes if name in g} for g in groups]
            loaded.update(given, param_groups=list(map(loading.without_names, groups)))
            loading.check_complete(self, loaded)
            return loaded

        def restore(_: Any) -> None:
            loading.restore_precision(self, loaded, self._slots.values())

        with (
            self.register_load_state_dict_pre_hook(match),
            self.register_load_state_dict_post_hook(restore, prepend=True),
        ):
            super().load_state_dict(state_dict)


def _step(optimizer: _Fused, closure: Callable[[], Any] | None = None) -> Any:
    loss = None
    if closure is not None:
        with torch.enable_grad():
            loss = closure()
    optimizer._stepper.step(optimizer)
    return loss


_observed_step = torch.optim.Optimizer.profile_hook_step(_step)


@torch.compiler.disable
def _uncompiled_step(optimizer: _Fused, closure: Callable[[], Any] | None) -> Any:
    """The step is machine code already, and works on addresses, which a tracer does not have.

    This is apart from `step` because `torch.compile(optimizer.step)` would undo the decorator.
    """
    if internals.may_be_observed(optimizer) and not hasattr(type(optimizer).step, "__wrapped__"):
        return _observed_step(optimizer, *[closure] * (closure is not None))
    return _step(optimizer, closure)


def _constructor(theirs: Callable[..., None]) -> Callable[..., None]:
    """PyTorch's constructor, with `check_finite`, and with `capturable` if it lacks that."""
    signature = inspect.signature(theirs)
    added = {"capturable": False, "check_finite": True}
    added = {name: value for name, value in added.items() if name not in signature.parameters}
    extra = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value, annotation=bool)
        for name, value in added.items()
    ]
    signature = signature.replace(parameters=[*signature.parameters.values(), *extra])

    @functools.wraps(theirs)
    def __init__(self: _Fused, *args: Any, **options: Any) -> None:
        for name in options:
            checks.choice("an option", name, list(signature.parameters)[1:])
        given = signature.bind(self, *args, **options).arguments
        self.check_finite = checks.flag("check_finite", given.get("check_finite", True))
        self.capturable = bool(given.get("capturable"))
        self._stepper = Stepper()
        try:
            theirs(self, *args, **{name: options[name] for name in options if name not in added})
        except ValueError as error:
            raise InputError(str(error)) from None
        self._step_supports_amp_scaling = False  # `fused` is only a hint here
        for name in ("lr", *self._options, "weight_decay"):
            if isinstance(value := self.defaults[name], float):
                checks.number(name, value)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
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
        kind = variants.Nesterov if group["nesterov"] else variants.Momentum
        return kind(beta=beta, dampening=float(group["dampening"]), **_common(group))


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
        decay, eps = float(group["alpha"]), float(group["eps"])
        momentum = max(float(group["momentum"]), 0.0)  # a group's own is never checked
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
        first, second = (float(beta) or _NEARLY_ZERO for beta in group["betas"])
        return kind(
            betas=(first, second),
            eps=float(group["eps"]),
            amsgrad=group["amsgrad"],
            **_common(group),
        )


class AdamW(_Fused, torch.optim.AdamW):
    """`torch.optim.AdamW`."""

    _options, _slots, _rule = Adam._options, Adam._slots, staticmethod(Adam._rule)
