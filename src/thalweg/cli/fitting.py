"""What the two commands that fit data share."""

import csv
from collections.abc import Callable
from typing import Any

import click

from thalweg.cli import options

_SCALE = click.Choice(["auto", "linear", "log"])
_SHARED = (
    click.option(
        "--family",
        default="linear",
        help="linear, logistic, poisson, gamma, huber, or a loss of y and mu.",
    ),
    click.option("--weights", metavar="COLUMN", help="Each row's weight."),
    click.option("--cov", metavar="classic|robust", help="The kind of standard errors."),
    click.option("--cluster", metavar="COLUMN", help="For errors by its clusters."),
    click.option("--decimal", metavar=".|,", help="The decimal mark, if numbers read both ways."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or position from 0."),
    click.option(
        "--encoding", metavar="NAME", help="Of a text file, if not UTF-8: cp1252, utf-16."
    ),
    options.METHOD,
    options.RATE,
    options.MAXITER,
    options.plot_as("png, svg or pdf"),
    click.option("--xscale", type=_SCALE, default="auto", help="Of the picture."),
    click.option("--yscale", type=_SCALE, default="auto", help="Of the picture."),
    options.JSON,
)
FILES = "FILE is CSV, TSV, Parquet or xlsx; or a quoted pattern."

_INFERRED = ("cov", "pvalues", "loglik", "aic", "bic", "reduced_chi2")
_REPORTED = ("dropped", "left_out", "notes")


def shared_options[F: Callable[..., None]](command: F) -> F:
    for option in reversed(_SHARED):
        command = option(command)
    return command


def family(text: str) -> Any:
    from thalweg.fit.families import Family

    return text if text.isidentifier() else Family(text)


def names(given: options.Repeated) -> list[str]:
    return [name for row in csv.reader(given, skipinitialspace=True) for name in row]


def fit_fields(fit: Any) -> dict[str, Any]:
    plain = ("params", "stderr", "success", "status", "message", "nobs", "nit", "method", "r2")
    others = ["deviance" if fit.rss is None else "rss", *["scale"] * hasattr(fit, "scale")]
    return {name: getattr(fit, name) for name in (*plain, *others, *_INFERRED, *_REPORTED)}


def group_fields(fits: Any) -> dict[str, Any]:
    plain = ("groups", "params", "stderr", "pvalues", "success", "status", "nobs", "shared")
    measure = "deviance" if fits.rss is None else "rss"
    fields = {name: getattr(fits, name) for name in (*plain, measure, *_REPORTED)}
    return fields | {"overall": fit_fields(fits.overall)}
