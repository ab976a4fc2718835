"""`thalweg fit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from thalweg.cli import fitting, options
from thalweg.cli.output import finish
from thalweg.errors import InputError
from thalweg.files import writable


def fit(
    file: fitting.File,
    model: Annotated[str, Argument(metavar="MODEL", help='Such as "y ~ a*exp(-k*t) + c".')],
    family: fitting.FamilyName = "linear",
    start: Annotated[
        list[str] | None, Option(metavar="k=0.1", help="Starting values; the rest are found.")
    ] = None,
    bounds: options.Bounds = None,
    fixed: Annotated[list[str] | None, Option(metavar="c=0", help="Parameters to hold.")] = None,
    sigma: Annotated[
        str | None, Option(help="The column of each row's standard deviation.")
    ] = None,
    absolute_sigma: Annotated[
        bool, Option("--absolute-sigma", help="Take those as they are, not as ratios.")
    ] = False,
    weights: fitting.Weights = None,
    cov: fitting.Cov = None,
    cluster: fitting.Cluster = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Make a fit for each value of this column.")
    ] = None,
    shared: Annotated[
        list[str] | None, Option(metavar="K,n", help="With --by: parameters common to all groups.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="With --by: write the table of fits as CSV.")
    ] = None,
    decimal: fitting.Decimal = None,
    sheet: fitting.Sheet = None,
    encoding: fitting.Encoding = None,
    method: options.MethodName = "auto",
    lr: options.Rate = None,
    maxiter: fitting.Maxiter = None,
    plot: fitting.Plot = None,
    xscale: fitting.Scale = "auto",
    yscale: fitting.Scale = "auto",
    as_json: options.Json = False,
) -> None:
    """Fit a model to a data file. Names that are columns are data; the rest are parameters."""
    plot = options.picture(plot, ("png", "svg", "pdf"))
    if out and by is None:
        raise InputError("--out writes the table that --by makes; for one fit use --json")
    if out and writable(out).exists() and Path(file).exists() and out.samefile(file):
        raise InputError("--out would overwrite the data; choose another name")
    from thalweg.fit.curves import fit as curves

    result = curves.fit(
        model,
        file,
        family=fitting.family(family),
        start=options.by_name("--start", start),
        bounds=options.limits(bounds),
        fixed=options.by_name("--fixed", fixed),
        sigma=sigma,
        absolute_sigma=absolute_sigma,
        method=options.method(method, lr),
        cov=cov,
        weights=weights,
        cluster=cluster,
        by=by,
        shared=[name for text in shared or () for name in fitting.names(text) or ()],
        maxiter=maxiter,
        decimal=decimal,
        sheet=sheet,
        encoding=encoding,
    )
    if out:
        result.to_csv(out)
    if plot:
        from thalweg.plot.saving import save_fit

        save_fit(result, plot, xscale, yscale)
    finish(
        result,
        lambda: fitting.fit_fields(result) if by is None else fitting.group_fields(result),
        as_json=as_json,
        success=result.success if by is None else result.success.all(),
    )
