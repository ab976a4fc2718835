"""Gradient-based optimisation at compiled speed, with an honest verdict.

Names are imported when first used, so that importing the package costs nothing.
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from thalweg.errors import ConvergenceWarning as ConvergenceWarning
from thalweg.errors import InputError as InputError

if TYPE_CHECKING:
    from thalweg import plot as plot
    from thalweg import rules as rules
    from thalweg import schedules as schedules
    from thalweg.derivatives import grad as grad
    from thalweg.derivatives import hessian as hessian
    from thalweg.derivatives import value_and_grad as value_and_grad
    from thalweg.fit.curves.fit import fit as fit
    from thalweg.fit.curves.results.groups import GroupFits as GroupFits
    from thalweg.fit.families import Family as Family
    from thalweg.fit.linear.regress import regress as regress
    from thalweg.fit.result import Fit as Fit
    from thalweg.formula.formula import Formula as Formula
    from thalweg.optimizers.optimizer import Optimizer as Optimizer
    from thalweg.problem.gradient_check import check_gradient as check_gradient
    from thalweg.rules import GD as GD
    from thalweg.rules import Adadelta as Adadelta
    from thalweg.rules import Adagrad as Adagrad
    from thalweg.rules import Adam as Adam
    from thalweg.rules import Adamax as Adamax
    from thalweg.rules import AdamW as AdamW
    from thalweg.rules import Lion as Lion
    from thalweg.rules import Momentum as Momentum
    from thalweg.rules import NAdam as NAdam
    from thalweg.rules import Nesterov as Nesterov
    from thalweg.rules import RAdam as RAdam
    from thalweg.rules import RMSProp as RMSProp
    from thalweg.rules import load as load
    from thalweg.scipy import scipy_method as scipy_method
    from thalweg.solve.compare import Race as Race
    from thalweg.solve.compare import compare as compare
    from thalweg.solve.methods import LineSearch as LineSearch
    from thalweg.solve.minimize import maximize as maximize
    from thalweg.solve.minimize import minimize as minimize
    from thalweg.solve.multistart import multistart as multistart
    from thalweg.solve.result import Result as Result
    from thalweg.solve.starts.minima import Runs as Runs
    from thalweg.status import Status as Status

__version__ = "0.2.0.dev0"

_HOMES = {
    "errors": ["ConvergenceWarning", "InputError"],
    "derivatives": ["grad", "value_and_grad", "hessian"],
    "fit.curves.fit": ["fit"],
    "fit.curves.results.groups": ["GroupFits"],
    "fit.families": ["Family"],
    "fit.result": ["Fit"],
    "fit.linear.regress": ["regress"],
    "formula.formula": ["Formula"],
    "optimizers.optimizer": ["Optimizer"],
    "rules": [
        *["GD", "Momentum", "Nesterov", "Adagrad", "RMSProp", "Adadelta", "Adam", "AdamW"],
        *["Adamax", "NAdam", "RAdam", "Lion", "load"],
    ],
    "solve.compare": ["Race", "compare"],
    "problem.gradient_check": ["check_gradient"],
    "solve.methods": ["LineSearch"],
    "solve.minimize": ["maximize", "minimize"],
    "solve.multistart": ["multistart"],
    "solve.starts.minima": ["Runs"],
    "solve.result": ["Result"],
    "scipy": ["scipy_method"],
    "status": ["Status"],
}
_MODULES = ["plot", "rules", "schedules", "sklearn", "torch"]
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

__all__ = [*_HOME_OF, "schedules"]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"thalweg.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'thalweg' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"thalweg.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*_HOME_OF, *_MODULES]


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """`fit` stays the function when the folder of that name is imported."""
        if not (name in _HOME_OF and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
