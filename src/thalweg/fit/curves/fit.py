"""`fit`: a typed model or a Python function, fitted to a table."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.display import figure
from thalweg.errors import ConvergenceWarning, InputError
from thalweg.fit.blocks import Source
from thalweg.fit.curves.data import Readings
from thalweg.fit.curves.fitter import Setup
from thalweg.fit.curves.marquardt import Ending
from thalweg.fit.curves.models import function as functions
from thalweg.fit.curves.models.black_box import BlackBox
from thalweg.fit.curves.models.expression import sought_by, typed
from thalweg.fit.curves.models.model import Noise, Weighting
from thalweg.fit.curves.request import Request, shared_names
from thalweg.fit.curves.results.groups import GroupFits
from thalweg.fit.curves.solver import Lone
from thalweg.fit.families import Family, read_family
from thalweg.fit.sandwich import read_cov
from thalweg.formula.tokens import plain
from thalweg.tables.columns import Reader, computed, open_table
from thalweg.tables.frames import is_frame
from thalweg.tables.table import Options, Sought
from thalweg.tracing.trace import Untraceable

_WHOLE = (
    "arguments with numbers as defaults ({}) are parameters, and so are floats; but {}. Bind a"
    " setting with functools.partial"
)
_FAR_OFF = 10  # spans of a column, from zero to its values
_AS_GOOD = 1.2  # times the failed fit's mean square, since a sample's differs by chance


def fit(
    model: str | Callable[..., Any],
    table: Any,
    *,
    target: str | None = None,
    family: str | Family = "linear",
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, Any] | None = None,
    fixed: Mapping[str, float] | None = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    weights: Any = None,
    cov: str | None = None,
    cluster: Any = None,
    method: Any = "auto",
    by: str | None = None,
    shared: Sequence[str] | None = None,
    maxiter: int | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    **unknown: Any,
) -> Any:
    """Fit a model to a table. Names that are columns are data; the rest are parameters.

    model, target: text such as "y ~ a*x + b"; or a function, and the column that it predicts.
    family: as for `regress`, but the model is the mean itself.
    start: any of the parameters' starting values. Those left out are found by a search.
    bounds, fixed: `{"k": (0, None)}` and `{"c": 0}`.
    sigma: the column of each row's standard deviation. As in SciPy, only their ratios matter
        unless `absolute_sigma` is true.
    weights, cov, cluster: as for `regress`.
    method: "auto" for Levenberg-Marquardt, or any method of `minimize`.
    by: a column. Each of its values gets a fit of its own, and the result is a `GroupFits`.
    shared: parameters that have one value for all those groups.
    decimal, sheet, encoding: how a file was saved, as for `regress`.

    >>> t = np.arange(8.0)
    >>> result = fit("y ~ a*exp(-k*t) + c", {"t": t, "y": 5 * np.exp(-0.3 * t) + 1})
    >>> {name: round(value, 9) for name, value in result.params.items()}
    {'a': 5.0, 'c': 1.0, 'k': 0.3}
    """
    checks.no_others(unknown, fit)
    noise, added = _noise(family, sigma, absolute_sigma, weights), dict[str, Any]()
    given = _column("sigma", sigma, table, added) or _column("weights", weights, table, added)
    cluster = _column("cluster", cluster, None, added)
    start, bounds = _by_name("start", start), _by_name("bounds", bounds)
    fixed = _by_name("fixed", fixed)
    if fixed and (twice := fixed.keys() & {*start, *bounds}):
        raise InputError(f"{checks.listing(twice)} is fixed, so it takes no start or bounds")
    shared = shared_names(shared, by)
    if by is not None:
        _check_groups(by, bool(shared), cluster, method)
        table = computed(table)
    options = Options.of(decimal, sheet, encoding)
    request = Request(
        open_table(table, _sought(model, target, given, cluster, by), options, added),
        Reader.of(table, options),
        start,
        bounds,
        fixed,
        given,
        absolute_sigma,
        read_cov(cov, noise.family, clustered=cluster is not None),
        cluster,
        by,
        shared,
        method,
        maxiter if maxiter is None else checks.count("maxiter", maxiter),
    )
    names = tuple(request.table.names), (*start, *bounds, *fixed, *shared)
    if isinstance(model, str):
        result, setup = request.fit(typed(model, *names, noise), {})
    else:
        result, setup = _of_function(model, str(target), *names, noise, request)
    if not _succeeded(result):
        result, words = _explained(result, setup, method)
        warnings.warn(words, ConvergenceWarning, stacklevel=2)
    return result


def _of_function(
    function: Any, target: str, columns: Any, named: Any, noise: Noise, request: Request
) -> tuple[Any, Setup]:
    """By its trace, if that proves true to the function on the table's own rows."""
    names, positional, defaults = functions.arguments_of(function)
    title = getattr(getattr(function, "func", function), "__name__", "model").strip("<>")
    binding, steps = functions.binding_of(title, names, positional, target, columns, named), None
    try:
        for afresh in (False, True):
            if steps != (steps := functions.steps_of(function, binding, afresh=afresh)):
                result, setup = request.fit(
                    model := functions.traced(binding, steps, noise), defaults
                )
            if afresh or _succeeded(result):
                curve = _largest(result).predictor
                if functions.agrees(function, model, curve.source[0].columns, curve.θ):
                    return result, setup
        why = "its trace gives other values than it does"
    except Untraceable as reason:
        if isinstance(cause := reason.__cause__, NameError):  # a plain call would meet it too
            raise cause from None
        if isinstance(cause, TypeError) and "integer" in str(cause) and defaults:
            raise InputError(_WHOLE.format(checks.listing(defaults), reason)) from None
        why = str(reason)
    return request.fit(BlackBox(function, binding, why, noise), defaults)


def _succeeded(result: Any) -> bool:
    return bool(result.success.all() if type(result) is GroupFits else result.success)


def _largest(result: Any) -> Any:
    return result[result.groups[result.nobs.argmax()]] if type(result) is GroupFits else result


def _sought(model: Any, target: Any, *others: str | None) -> Sought:
    if isinstance(model, str):
        if target is not None:
            raise InputError('target is for a function; a typed model names it before the "~"')
        return sought_by(model, *others)
    if not callable(model):
        kind = type(model).__name__
        raise InputError(f'the model must be text such as "y ~ a*x + b", or a function, not {kind}')
    if not isinstance(target, str):
        raise InputError("a function needs target=, the name of the column that it predicts")
    return Sought([target, *filter(None, others)], functions.arguments_of(model).names)


def _noise(given: Any, sigma: Any, absolute_sigma: Any, weights: Any) -> Noise:
    family = (family := read_family(given)).proportions or family
    if checks.flag("absolute_sigma", absolute_sigma) and (sigma is None or not family.quadratic):
        raise InputError("absolute_sigma needs sigma, and a fit by least squares")
    if sigma is None:
        return Noise(family, None if weights is None else Weighting.WEIGHTS)
    if weights is not None:
        raise InputError("give sigma or weights, not both")
    if family.of_mean:
        raise InputError(f"{family.name} has a variance of its own, so it takes weights, not sigma")
    return Noise(family, Weighting.SIGMA)


def _check_groups(by: Any, shares: bool, cluster: str | None, method: Any) -> None:
    if not isinstance(by, str):
        raise InputError(f"by must be the name of a column, not {type(by).__name__}")
    if method != "auto":
        raise InputError('fits by group use Levenberg-Marquardt; leave method as "auto"')
    if cluster is not None and (shares or cluster == by):
        raise InputError(
            'cluster cannot be the groups themselves, nor go with shared; use cov="robust"'
        )


def _by_name(option: str, given: Any) -> dict[str, Any]:
    if not (given is None or type(given) is dict or isinstance(given, Mapping)):
        raise InputError(f"{option} must be a dict by parameter name, not {type(given).__name__}")
    return {plain(str(name)): value for name, value in given.items()} if given else {}


def _column(option: str, given: Any, table: Any, added: dict[str, Any]) -> str | None:
    """Its name. Values are `added` beside the table, and one number stands for each of its rows."""
    if given is None or isinstance(given, str):
        return given
    if not np.ndim(given) and is_frame(table):
        rows = len(next(iter(table.values()), ())) if isinstance(table, Mapping) else len(table)
        given = np.full(rows, checks.number(option, given))
    added[f"({option})"] = given
    return f"({option})"


def _explained(failed: Any, setup: Setup, method: Any) -> tuple[Any, str]:
    """The result with any advice in it, and the words of a warning."""
    if type(failed) is GroupFits:
        first = failed[(groups := failed.groups[~failed.success])[0]]
        advice = _too_far_off(setup, first)
        words = f"These groups did not converge: {checks.listing(groups)}."
        return dataclasses.replace(failed, advice=advice), f"{words} {advice or first.message}"
    failed.message = (method == "auto" and _too_far_off(setup, failed)) or failed.message
    return failed, failed.message


def _too_far_off(setup: Setup, failed: Any) -> str:
    """Advice, if a failed fit succeeds once its first column counts from its least value."""
    model, source = setup.model, failed.predictor.source
    plain_fit = model.rowwise and model.family.quadratic and setup.maxiter is None
    if not (plain_fit and model.inputs and source.rows):
        return ""
    x, *others = (rows := source.sample(10_000)).columns
    if not abs(x.min()) > _FAR_OFF * np.ptp(x) > 0:
        return ""
    found = Lone(Source.of([Readings([x - x.min(), *others])])).least_squares(setup).outcomes
    if (
        found.endings[0] != Ending.FITTED
        or found.rss[0] / len(rows) > _AS_GOOD * failed.deviance / failed.nobs
    ):
        return ""
    name = model.inputs[0]
    return (
        f"{name} is so far from zero that the parameters overflow, or cannot be told apart."
        f" Subtract its first value: the model fits with ({name} - {figure(x.min(), 15)}) in its"
        " place."
    ).replace("- -", "+ ")
