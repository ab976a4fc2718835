"""`thalweg regress`."""

import contextlib
from pathlib import Path
from typing import Any

import click

from thalweg.cli import fitting, options
from thalweg.cli.output import finish
from thalweg.extras import require

_QUOTES = "Put quotes around a name that has a comma."


@click.command(epilog=fitting.FILES)
@click.argument("file")
@click.option("--target", required=True, metavar="COLUMN", help="The column to explain.")
@options.repeated("--features", "a,b", f"Columns, formulas or interactions. {_QUOTES}")
@options.repeated("--categorical", "a,b", "Columns of numbers to treat as text.")
@click.option("--intercept/--no-intercept", default=True, help="Fit a constant term.")
@click.option("--l2", default=0.0, help="The ridge penalty.")
@click.option("--offset", help="A column or formula to add to the predictor.")
@click.option("--batch-size", type=int, help="Rows for each step of a rule.")
@click.option("--epochs", type=int, help="Times through the rows.")
@click.option("--seed", default=0, help="For shuffling the rows.")
@click.option("--scheduler", metavar="ADDRESS", help="Have a Dask cluster read and sum the files.")
@fitting.shared_options
def regress(
    file: str,
    target: str,
    features: options.Repeated,
    categorical: options.Repeated,
    family: str,
    method: str,
    lr: float | None,
    scheduler: str | None,
    plot: Path | None,
    xscale: str,
    yscale: str,
    as_json: bool,
    **as_in_python: Any,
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
            features=fitting.names(features) if features else None,
            family=fitting.family(family),
            categorical=fitting.names(categorical),
            method=options.method(method, lr),
            **as_in_python,
        )
        if plot:
            from thalweg.plot.saving import save_fit

            save_fit(fit, plot, xscale, yscale)
        extra = {"coef": fit.coef, "intercept": fit.intercept}
        finish(fit, lambda: fitting.fit_fields(fit) | extra, as_json=as_json, success=fit.success)
