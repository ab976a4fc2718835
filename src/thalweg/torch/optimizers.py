"""The built-in optimizers. All but Lion are PyTorch's own classes, with `step` replaced."""

from typing import Any, ClassVar

import torch

from thalweg import rules
from thalweg.optimizers.rule import Rule
from thalweg.torch import variants
from thalweg.torch.custom import from_rule
from thalweg.torch.fused import Fused
from thalweg.torch.loading import Group

_MOMENTS = {"m": "exp_avg", "v": "exp_avg_sq"}
_ADAM_OPTIONS = ("betas", "eps", "decoupled_weight_decay")


def _common(group: Group) -> dict[str, Any]:
    return {"weight_decay": float(group["weight_decay"]), "maximize": bool(group["maximize"])}


def _with_betas(group: Group) -> dict[str, Any]:
    return {"betas": tuple(map(float, group["betas"])), "eps": float(group["eps"])} | _common(group)


class SGD(Fused, torch.optim.SGD, options=("momentum", "dampening", "nesterov")):
    """`torch.optim.SGD`."""

    _slots: ClassVar = {"b": "momentum_buffer"}
    _takes_sparse = True

    @staticmethod
    def _rule(group: Group) -> Rule:
        beta = float(group["momentum"])
        if not beta:
            return variants.GD(**_common(group))
        kind = variants.Nesterov if group["nesterov"] else variants.Momentum
        return kind(beta=beta, dampening=float(group["dampening"]), **_common(group))


class Adagrad(Fused, torch.optim.Adagrad, options=("eps", "lr_decay")):
    """`torch.optim.Adagrad`."""

    _slots: ClassVar = {"s": "sum"}
    _takes_sparse = True

    @staticmethod
    def _rule(group: Group) -> Rule:
        return variants.Adagrad(
            eps=float(group["eps"]), lr_decay=float(group["lr_decay"]), **_common(group)
        )


class RMSprop(Fused, torch.optim.RMSprop, options=("alpha", "eps", "centered", "momentum")):
    """`torch.optim.RMSprop`."""

    _slots: ClassVar = {"s": "square_avg", "b": "momentum_buffer", "mean": "grad_avg"}
    _if_absent: ClassVar = {"centered": False, "momentum": 0}

    @staticmethod
    def _rule(group: Group) -> Rule:
        decay, eps = float(group["alpha"]), float(group["eps"])
        momentum = max(float(group["momentum"]), 0.0)  # a group's own is never checked
        return variants.RMSProp(
            decay=decay, eps=eps, centered=group["centered"], momentum=momentum, **_common(group)
        )


class Adadelta(Fused, torch.optim.Adadelta, options=("rho", "eps")):
    """`torch.optim.Adadelta`."""

    _slots: ClassVar = {"s": "square_avg", "u": "acc_delta"}

    @staticmethod
    def _rule(group: Group) -> Rule:
        return variants.Adadelta(
            decay=float(group["rho"]), eps=float(group["eps"]), **_common(group)
        )


class Adam(Fused, torch.optim.Adam, options=(*_ADAM_OPTIONS, "amsgrad")):
    """`torch.optim.Adam`."""

    _slots: ClassVar = _MOMENTS | {"peak": "max_exp_avg_sq"}
    _if_absent: ClassVar = {"amsgrad": False}

    @staticmethod
    def _rule(group: Group) -> Rule:
        kind = variants.AdamW if group["decoupled_weight_decay"] else variants.Adam
        return kind(amsgrad=group["amsgrad"], **_with_betas(group))


class AdamW(Fused, torch.optim.AdamW, options=(*_ADAM_OPTIONS, "amsgrad")):
    """`torch.optim.AdamW`."""

    _slots, _if_absent, _rule = Adam._slots, Adam._if_absent, staticmethod(Adam._rule)


class Adamax(Fused, torch.optim.Adamax, options=("betas", "eps")):
    """`torch.optim.Adamax`."""

    _slots: ClassVar = {"m": "exp_avg", "u": "exp_inf"}

    @staticmethod
    def _rule(group: Group) -> Rule:
        return variants.Adamax(**_with_betas(group))


class NAdam(Fused, torch.optim.NAdam, options=(*_ADAM_OPTIONS, "momentum_decay")):
    """`torch.optim.NAdam`."""

    _slots: ClassVar = _MOMENTS | {"product": "mu_product"}

    @staticmethod
    def _rule(group: Group) -> Rule:
        return variants.NAdam(
            momentum_decay=float(group["momentum_decay"]),
            decoupled_weight_decay=bool(group["decoupled_weight_decay"]),
            **_with_betas(group),
        )


class RAdam(Fused, torch.optim.RAdam, options=_ADAM_OPTIONS):
    """`torch.optim.RAdam`."""

    _slots: ClassVar = _MOMENTS

    @staticmethod
    def _rule(group: Group) -> Rule:
        decoupled = bool(group["decoupled_weight_decay"])
        return variants.RAdam(decoupled_weight_decay=decoupled, **_with_betas(group))


class Lion(from_rule(rules.Lion)):  # type: ignore[misc]
    """`thalweg.Lion`, which PyTorch lacks."""

    _slots: ClassVar = {"m": "exp_avg"}
