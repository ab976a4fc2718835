"""`thalweg fit`."""

from pathlib import Path
from typing import Any

import click

from thalweg.cli import fitting, options
from thalweg.cli.options import Repeated
from thalweg.cli.output import finish
from thalweg.errors import InputError
from thalweg.files import writable


@click.command(epilog=fitting.FILES)
@click.argument("file")
@click.argument("model")
@options.repeated("--start", "k=0.1", "Starting values; the rest are found.")
@options.BOUNDS
@options.repeated("--fixed", "c=0", "Parameters to hold.")
@click.option("--sigma", metavar="COLUMN", help="Each row's standard deviation.")
@click.option("--absolute-sigma", is_flag=True, help="Take those as they are, not as ratios.")
@click.option("--by", metavar="COLUMN", help="Make a fit for each value of this column.")
@options.repeated("--shared", "K,n", "With --by: parameters common to all groups.")
@click.option("--out", type=options.PATH, metavar="FILE", help="With --by: write the fits as CSV.")
@fitting.shared_options
def fit(
    file: str,
    model: str,
    family: str,
    start: Repeated,
    bounds: Repeated,
    fixed: Repeated,
    by: str | None,
    shared: Repeated,
    out: Path | None,
    method: str,
    lr: float | None,
    plot: Path | None,
    xscale: str,
    yscale: str,
    as_json: bool,
    **as_in_python: Any,
) -> None:
    """Fit a model, such as "y ~ a*exp(-k*t) + c", to a data file.

    Names that are columns are data; the rest are parameters.
    """
    plot = options.picture(plot, ("png", "svg", "pdf"))
    if "~" in file and "~" not in model and not Path(file).expanduser().exists():
        raise InputError("the file comes first, and then the model")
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
        method=options.method(method, lr),
        by=by,
        shared=fitting.names(shared),
        **as_in_python,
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
