"""`fit`: a typed model, fitted to a table."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.curves import fitter, large, marquardt
from thalweg.curves.data import read_groups, read_rows
from thalweg.curves.fitter import Setup, fit_one
from thalweg.curves.model import Model, compiled_model, sought_by
from thalweg.curves.results import CurveFit, GroupFits, Settings
from thalweg.errors import ConvergenceWarning, InputError
from thalweg.fitting.blocks import Source
from thalweg.formula.tokens import plain
from thalweg.native.structs import Matrix
from thalweg.problem.layout import Layout, read_bounds
from thalweg.solve.methods import Limits, read_method
from thalweg.tables.columns import Reader, open_table
from thalweg.tables.frames import is_frame
from thalweg.tables.table import Options, Table

_STEPS = 20_000


def fit(
    model: str,
    table: Any,
    *,
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, Any] | None = None,
    fixed: Mapping[str, float] | None = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    method: Any = "auto",
    by: str | None = None,
    maxiter: int | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    **unknown: Any,
) -> Any:
    """Fit a model by least squares. Names that are columns are data; the rest are parameters.

    start: any of the parameters' starting values. Those left out are found by a search.
    bounds, fixed: `{"k": (0, None)}` and `{"c": 0}`.
    sigma: the column of each row's standard deviation. As in SciPy, only their ratios matter
        unless `absolute_sigma` is true.
    method: "auto" for Levenberg-Marquardt, or any method of `minimize`.
    by: a column. Each of its values gets a fit of its own, and the result is a `GroupFits`.
    decimal, sheet, encoding: how a file was saved, as for `regress`.

    >>> t = np.arange(8.0)
    >>> result = fit("y ~ a*exp(-k*t) + c", {"t": t, "y": 5 * np.exp(-0.3 * t) + 1})
    >>> {name: round(value, 9) for name, value in result.params.items()}
    {'a': 5.0, 'c': 1.0, 'k': 0.3}
    """
    checks.no_others(unknown, fit)
    if not isinstance(model, str):
        raise InputError(
            f'the model must be text such as "y ~ a*x + b", not {type(model).__name__}'
        )
    start, bounds, fixed = (
        _by_name(n, v) for n, v in (("start", start), ("bounds", bounds), ("fixed", fixed))
    )
    if checks.flag("absolute_sigma", absolute_sigma) and sigma is None:
        raise InputError("absolute_sigma needs sigma")
    if not isinstance(by, str | None):
        raise InputError(f"by must be the name of a column, not {type(by).__name__}")
    if by is not None and method != "auto":
        raise InputError('fits by group use Levenberg-Marquardt; leave method as "auto"')
    table = table.compute() if by is not None and hasattr(table, "dask") else table
    added = {}
    if sigma is not None and not isinstance(sigma, str):
        added, sigma = {"(sigma)": _column_of(sigma, table)}, "(sigma)"
    options = Options.of(decimal, sheet, encoding)
    opened = open_table(table, sought_by(model, sigma, by), options, added)
    named = (*start, *bounds, *fixed)
    chosen = compiled_model(model, tuple(opened.names), named, sigma is not None)
    steps = _STEPS if maxiter is None else checks.count("maxiter", maxiter)
    setup = _setup(chosen, start, bounds, fixed, steps)
    started = len({*start, *fixed}) == len(chosen.parameters)
    reader = Reader.of(table, options)
    settings = Settings(chosen.key, setup.lower, setup.upper, absolute_sigma, reader, started)
    names = chosen.columns + [sigma] * (sigma is not None)
    if by is not None:
        return _by_group(opened, names, by, sigma, setup, settings)
    source, report = read_rows(opened, names)
    _check_sigma(source, sigma)
    results, extra = (_by_marquardt if method == "auto" else _by_method)(
        source, setup, method, maxiter
    )
    if not np.isfinite(results[0, fitter.TSS]):
        raise InputError(
            f"the left side, {chosen.measured}, is not finite on every row; leave those rows out"
        )
    result = CurveFit.of(
        setup, settings, results[0], source.rows, report=report, source=source, **extra
    )
    if not result.success:
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result


def _by_group(
    table: Table, names: list[str], by: str, sigma: str | None, setup: Setup, settings: Settings
) -> GroupFits:
    groups, sizes, columns, report = read_groups(table, names, by)
    _check_sigma(Source([columns].__getitem__, [1]), sigma)
    results = large.fit_groups(setup, columns, sizes)
    fits = GroupFits(by, groups, sizes, report, results, settings, columns)
    if not fits.success.all():
        failed = checks.listing(fits.groups[~fits.success])
        message = f"These groups did not converge: {failed}. See .status."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return fits


def _by_name(option: str, given: Any) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{option} must be a dict by parameter name, not {type(given).__name__}")
    return {plain(str(name)): value for name, value in given.items()} if given else {}


def _column_of(sigma: Any, table: Any) -> Any:
    if np.ndim(sigma) or not is_frame(table):
        return sigma
    rows = len(next(iter(table.values()), ())) if isinstance(table, Mapping) else len(table)
    return np.full(rows, checks.number("sigma", sigma))


def _check_sigma(source: Source, sigma: str | None) -> None:
    if sigma is not None and not (least := min(source.map(lambda columns: columns[-1].min()))) > 0:
        raise InputError(f"sigma must be positive, but column {sigma!r} holds {least:g}")


def _setup(
    model: Model, start: dict[str, Any], bounds: dict[str, Any], fixed: dict[str, Any], maxiter: int
) -> Setup:
    names = model.parameters
    if twice := fixed.keys() & {*start, *bounds}:
        raise InputError(f"{checks.listing(twice)} is fixed, so it takes no start or bounds")
    start = start | fixed
    θ = np.array(
        [checks.number(f"the value of {n}", start[n]) if n in start else np.nan for n in names]
    )
    if not (bounds or fixed):
        return Setup(model, θ, *model.unbounded, maxiter)
    lower, upper = (
        read_bounds(bounds | {n: (v, v) for n, v in fixed.items()}, Layout(θ.shape, tuple(names)))
        or model.unbounded
    )
    return Setup(
        model, np.where(lower == upper, lower, θ.clip(lower, upper)), lower, upper, maxiter
    )


def _by_marquardt(source: Source, setup: Setup, *_: Any) -> tuple[Matrix, dict[str, Any]]:
    if source.rows > large.MANY or source.remote or len(source) > 1:
        results = large.fit_large(source, setup)
    else:
        results = fit_one(setup, source[0])
    if results[0, fitter.ENDING] == marquardt.STUCK:  # perhaps at a kink, which it cannot judge
        θ = results[0, : len(setup.start)].copy()
        second, extra = _by_method(source, dataclasses.replace(setup, start=θ), "auto", 1000)
        results = results if extra.get("status") else second
    return results, {}


def _by_method(
    source: Source, setup: Setup, method: Any, maxiter: int | None
) -> tuple[Matrix, dict[str, Any]]:
    from thalweg.curves.by_method import solve_by

    chosen, θ, sample = read_method(method, len(setup.start)), setup.start, large.sample_of(source)
    searched = np.isnan(θ).any()
    if searched:
        θ = np.where(np.isnan(θ), fit_one(setup, sample)[0, : len(θ)], θ)
    run = solve_by(source, setup, θ, chosen, Limits.read(None, maxiter))
    results = large.finish(source, setup, sample, run.flat, as_it_is=True)
    results[0, fitter.STEPS], results[0, fitter.SEARCHED] = run.nit, searched
    extra: dict[str, Any] = {"method": run.method, "lr": run.lr}
    return results, extra if run.success else extra | {"status": run.status, "message": run.message}
