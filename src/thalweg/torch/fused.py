"""What every optimizer here is made of: a rule for each group, behind PyTorch's interface."""

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import torch

from thalweg import checks
from thalweg.errors import InputError
from thalweg.optimizers.rule import Rule
from thalweg.torch import internals, loading
from thalweg.torch.loading import Group
from thalweg.torch.step.stepper import Stepper

# Where PyTorch has this choice, a load without it warns of a rounding that `loading` undoes.
_preserving_dtypes = getattr(torch.optim, "preserve_state_dtype_on_load", contextlib.nullcontext)


class Fused(torch.optim.Optimizer):
    """A subclass that names its `options`, those of a group that `_rule` reads, is an optimizer.

    Its constructor, written or inherited, gains `check_finite` and `capturable`.
    """

    check_finite = True
    capturable = False  # not read from the groups, where `torch.compile` sets it unasked
    _stepper: Stepper
    _settings: ClassVar[Callable[[Group], tuple[Any, ...]]]
    _slots: ClassVar[dict[str, str]] = {}  # PyTorch's names for parts of the rule's state
    _if_absent: ClassVar[Group] = {}  # what PyTorch loads for options that a saved group lacks
    _takes_sparse = False

    @staticmethod
    def _rule(group: Group) -> Rule:
        raise NotImplementedError

    def __init_subclass__(cls, options: Iterable[str] | None = None) -> None:
        if options is not None:
            names = "weight_decay", "maximize", *options
            cls._settings = operator.itemgetter(*names)
            cls.__init__ = _constructor(cls.__init__, names)  # type: ignore[method-assign]

    def _keys(self, parts: Iterable[str]) -> list[str]:
        """What these parts of the rule's state are called in `state`."""
        return [self._slots.get(part, part) for part in parts]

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
            loading.restore_precision(self, loaded)

        with (
            _preserving_dtypes(False),
            self.register_load_state_dict_pre_hook(match),
            self.register_load_state_dict_post_hook(restore, prepend=True),
        ):
            super().load_state_dict(state_dict)


def _step(optimizer: Fused, closure: Callable[[], Any] | None = None) -> Any:
    loss = None
    if closure is not None:
        with torch.enable_grad():
            loss = closure()
    optimizer._stepper.step(optimizer)
    return loss


_observed_step = torch.optim.Optimizer.profile_hook_step(_step)


@torch.compiler.disable
def _uncompiled_step(optimizer: Fused, closure: Callable[[], Any] | None) -> Any:
    """The step is machine code already, and works on addresses, which a tracer does not have.

    This is apart from `step` because `torch.compile(optimizer.step)` would undo the decorator.
    """
    if internals.may_be_observed(optimizer) and not hasattr(type(optimizer).step, "__wrapped__"):
        return _observed_step(optimizer, *[closure] * (closure is not None))
    return _step(optimizer, closure)


def _constructor(theirs: Callable[..., None], settings: Iterable[str]) -> Callable[..., None]:
    """The same constructor, with `check_finite`, and with `capturable` if it lacks that."""
    signature = inspect.signature(theirs)
    added = {"capturable": False, "check_finite": True}
    added = {name: value for name, value in added.items() if name not in signature.parameters}
    extra = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value, annotation=bool)
        for name, value in added.items()
    ]
    signature = signature.replace(parameters=[*signature.parameters.values(), *extra])

    @functools.wraps(theirs)
    def __init__(self: Fused, *args: Any, **options: Any) -> None:
        for name in options:
            checks.choice("an option", name, list(signature.parameters)[1:])
        (bound := signature.bind(self, *args, **options)).apply_defaults()
        given = bound.arguments
        self.check_finite = checks.flag("check_finite", given["check_finite"])
        self.capturable = bool(given["capturable"])
        self._stepper = Stepper()
        try:
            theirs(self, *args, **{name: options[name] for name in options if name not in added})
        except ValueError as error:
            raise InputError(str(error)) from None
        self._step_supports_amp_scaling = False  # `fused` is only a hint here
        for name in ("lr", *settings):
            if isinstance(value := self.defaults[name], float):
                checks.number(name, value)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__
