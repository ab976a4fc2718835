"""`thalweg regress`."""

import contextlib
from typing import Annotated, Any

from typer import Option

from thalweg.cli import fitting, options
from thalweg.cli.output import finish
from thalweg.extras import require


def regress(
    file: fitting.File,
    target: Annotated[str, Option(help="The column to explain.")],
    features: fitting.Names = None,
    family: fitting.FamilyName = "linear",
    intercept: Annotated[bool, Option(help="Fit a constant term.")] = True,
    l2: Annotated[float, Option("--l2", help="The ridge penalty.")] = 0.0,
    weights: fitting.Weights = None,
    offset: Annotated[
        str | None, Option(help="A column or formula to add to the predictor.")
    ] = None,
    cov: fitting.Cov = None,
    cluster: fitting.Cluster = None,
    categorical: fitting.Names = None,
    decimal: fitting.Decimal = None,
    sheet: fitting.Sheet = None,
    encoding: fitting.Encoding = None,
    method: options.MethodName = "auto",
    lr: options.Rate = None,
    batch_size: Annotated[int | None, Option(help="Rows for each step of a rule.")] = None,
    epochs: Annotated[int | None, Option(help="Times through the rows.")] = None,
    seed: Annotated[int, Option(help="For shuffling the rows.")] = 0,
    maxiter: fitting.Maxiter = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Have a Dask cluster read and sum the files.")
    ] = None,
    plot: fitting.Plot = None,
    xscale: fitting.Scale = "auto",
    yscale: fitting.Scale = "auto",
    as_json: options.Json = False,
) -> None:
    """Regression on a data file of any size."""
    plot = options.picture(plot, ("png", "svg", "pdf"))
    from thalweg.fit.linear import regress as regression
    from thalweg.fit.linear.data import inputs

    with contextlib.ExitStack() as stack:
        data: Any = file
        if scheduler:
            require("distributed", "dask", "--scheduler")
            from distributed import Client

            stack.enter_context(Client(scheduler, timeout=10))
            data = inputs.OnWorkers(file)
        fit = regression.regress(
            data,
            target,
            features=fitting.names(features),
            family=fitting.family(family),
            intercept=intercept,
            l2=l2,
            weights=weights,
            offset=offset,
            cov=cov,
            cluster=cluster,
            categorical=fitting.names(categorical) or (),
            decimal=decimal,
            sheet=sheet,
            encoding=encoding,
            method=options.method(method, lr),
            batch_size=batch_size,
            epochs=epochs,
            seed=seed,
            maxiter=maxiter,
        )
        if plot:
            from thalweg.plot.saving import save_fit

            save_fit(fit, plot, xscale, yscale)
        extra = {"coef": fit.coef, "intercept": fit.intercept}
        finish(fit, lambda: fitting.fit_fields(fit) | extra, as_json=as_json, success=fit.success)
