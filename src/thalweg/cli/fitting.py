"""What the two commands that fit data share."""

import csv
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

File = Annotated[
    str, Argument(metavar="FILE", help="CSV, TSV, Parquet or xlsx; or a quoted pattern.")
]
Decimal = Annotated[
    str | None, Option(metavar=".|,", help="The decimal mark, if numbers could be read both ways.")
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="A workbook's sheet, by name or position from 0.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="A text file's encoding, if not UTF-8: cp1252, utf-16.")
]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw a picture: png, svg or pdf.")]
Scale = Annotated[Literal["auto", "linear", "log"], Option(help="Of an axis of the picture.")]
Cov = Annotated[str | None, Option(metavar="classic|robust", help="The kind of standard errors.")]
FamilyName = Annotated[
    str, Option(help="linear, logistic, poisson, gamma, huber, or a loss of y and mu.")
]
Weights = Annotated[str | None, Option(help="The column of each row's weight.")]
Cluster = Annotated[str | None, Option(help="A column, for errors by its clusters.")]
Names = Annotated[str | None, Option(metavar="a,b", help="Put quotes around one that has a comma.")]
Maxiter = Annotated[int | None, Option(help="The most steps to take.")]

_INFERRED = ("cov", "pvalues", "loglik", "aic", "bic", "reduced_chi2")
_REPORTED = ("dropped", "left_out", "notes")


def family(text: str) -> Any:
    from thalweg.fit.families import Family

    return text if text.isidentifier() else Family(text)


def names(text: str | None) -> list[str] | None:
    return None if text is None else next(csv.reader([text], skipinitialspace=True), [])


def fit_fields(fit: Any) -> dict[str, Any]:
    plain = ("params", "stderr", "success", "status", "message", "nobs", "nit", "method", "r2")
    others = ["deviance" if fit.rss is None else "rss", *["scale"] * hasattr(fit, "scale")]
    return {name: getattr(fit, name) for name in (*plain, *others, *_INFERRED, *_REPORTED)}


def group_fields(fits: Any) -> dict[str, Any]:
    plain = ("groups", "params", "stderr", "pvalues", "success", "status", "nobs", "shared")
    measure = "deviance" if fits.rss is None else "rss"
    fields = {name: getattr(fits, name) for name in (*plain, measure, *_REPORTED)}
    return fields | {"overall": fit_fields(fits.overall)}
