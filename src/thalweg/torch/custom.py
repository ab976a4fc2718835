"""Any rule as an optimizer, whose signature and groups are made from the rule's settings."""

import copyreg
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import torch

from thalweg import checks
from thalweg.errors import InputError
from thalweg.optimizers.rule import Rule
from thalweg.torch.fused import Fused
from thalweg.torch.loading import Group
from thalweg.torch.variants import InTorch

# Names with a meaning of their own in a group, or to PyTorch's handling of one.
_TAKEN = {"params", "param_names", "initial_lr", "maximize", "capturable", "differentiable"}
_HINTS = ("foreach", "fused")  # accepted, as the built-in optimizers accept them


def from_rule(rule: type[Rule]) -> type[Any]:
    """A fused `torch.optim.Optimizer` class for a rule, with the rule's settings as its keywords.

    >>> import thalweg as tw
    >>> class Signum(tw.Optimizer):
    ...     beta: float = 0.9
    ...
    ...     def step(self, g, state, lr, t):
    ...         state.m = self.beta * state.m + (1 - self.beta) * g
    ...         return -lr * tw.rules.sign(state.m)
    >>> w = torch.ones(2, requires_grad=True)
    >>> optimizer = from_rule(Signum)([w], lr=0.25, beta=0.5)
    >>> w.square().sum().backward()
    >>> optimizer.step()
    >>> w.tolist()
    [0.75, 0.75]
    """
    if isinstance(rule, Rule):
        raise InputError(
            f"pass the class, as from_rule({type(rule).__name__}), and give the settings to the"
            " optimizer that it returns"
        )
    if not (isinstance(rule, type) and issubclass(rule, Rule)):
        raise InputError(f"from_rule takes a subclass of thalweg.Optimizer, not {rule!r}")
    expected = {"self", "check_finite", *_settings_of(rule)}
    if checks.signature(rule.__init__).parameters.keys() != expected:
        raise InputError(
            f"{rule.__name__} has an __init__ of its own, which hides its settings; annotate each"
            " in the class instead, as in `beta: float = 0.9`"
        )
    if taken := sorted({*_TAKEN, *_HINTS}.intersection(_settings_of(rule))):
        raise InputError(
            f"PyTorch has its own use for {checks.listing(taken)}; rename that in {rule.__name__}"
        )
    return _optimizer_for(rule)


class _Made(type):
    """The type of the classes that `from_rule` makes. Having no home, they pickle as that call."""


def _reduce(made: type) -> Any:
    return (from_rule, (rule,)) if (rule := vars(made).get("_source")) else made.__qualname__


copyreg.pickle(_Made, _reduce)


class _FromRule(Fused, metaclass=_Made):
    _slots: ClassVar = {"step": "state.step"}  # "step" is the count
    _variant: ClassVar[type[Rule]]

    @classmethod
    def _rule(cls, group: Group) -> Rule:
        given = group | {"lr": group.get("initial_lr", group["lr"])}
        if callable(given["lr"]):
            raise InputError("lr must be a number here; vary it with torch.optim.lr_scheduler")
        return cls._variant(**{name: _plain(given[name]) for name in _settings_of(cls._variant)})

    def add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict):
            self._rule(self.defaults | param_group).traced  # noqa: B018  # bad ones are refused now
        super().add_param_group(param_group)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # the rule may have gained a setting since they were saved
            group.update(self.defaults | group)


@functools.cache
def _optimizer_for(rule: type[Rule]) -> type[Any]:
    variant = type(rule.__name__, (InTorch, rule), {"__module__": rule.__module__})
    body = {
        "__doc__": rule.__doc__,
        "__init__": _constructor(rule),
        "__module__": __name__,
        "_source": rule,
        "_variant": variant,
    }
    options = [name for name in _settings_of(rule) if name != "lr"]
    return _Made(rule.__name__, (_FromRule,), body, options=options)


def _constructor(rule: type[Rule]) -> Callable[..., None]:
    """`(params, <the rule's settings>, maximize)`."""
    kind = inspect.Parameter
    own = dict(checks.signature(rule.__init__).parameters)
    first, _ = own.pop("self"), own.pop("check_finite")
    parameters = [first, kind("params", kind.POSITIONAL_OR_KEYWORD), *own.values()]
    parameters += [kind("maximize", kind.KEYWORD_ONLY, default=False)]
    parameters += [kind(name, kind.KEYWORD_ONLY, default=None) for name in _HINTS]
    parameters += [kind("check_finite", kind.KEYWORD_ONLY, default=rule.check_finite)]
    signature = inspect.Signature(parameters)
    factories = {field.name: field.default_factory for field in dataclasses.fields(rule)}

    def __init__(self: _FromRule, *args: Any, **options: Any) -> None:
        given = signature.bind(self, *args, **options).arguments
        defaults = {
            name: make() if callable(make := factories[name]) else parameter.default
            for name, parameter in own.items()
        } | {"maximize": False}
        defaults |= {name: given[name] for name in defaults if name in given}
        checks.flag("maximize", defaults["maximize"])
        torch.optim.Optimizer.__init__(self, given["params"], defaults)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


def _settings_of(rule: type[Rule]) -> list[str]:
    """Those that a group has. `check_finite` is the whole optimizer's."""
    return [field.name for field in dataclasses.fields(rule) if field.name != "check_finite"]


def _plain(value: Any) -> Any:
    """With numbers in place of tensors."""
    if type(value) in (tuple, list):
        return type(value)(map(_plain, value))
    return value.squeeze().tolist() if isinstance(value, torch.Tensor) else value
