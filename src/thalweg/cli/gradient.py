"""`thalweg gradient`."""

import math
from typing import Annotated, Any

from typer import Option

from thalweg.cli import options
from thalweg.cli.output import finish
from thalweg.display import figure, point_text, printable
from thalweg.errors import InputError


def gradient(
    text: options.FormulaText,
    at: Annotated[
        list[str] | None, Option(metavar="x=1,y=2", help="Also evaluate it here.")
    ] = None,
    plot: options.Plot = None,
    window: options.Window = None,
    as_json: options.Json = False,
) -> None:
    """Print a formula's derivatives. --plot draws the gradient field."""
    plot = options.picture(plot, ("png", "svg", "pdf", "html"))
    point = options.point("--at", at)
    formula = options.formula(text, point)
    names, shown = formula.variables, options.window(window, plot, formula)
    if point:
        value, place = formula(point), point_text(formula.in_order(point), names.__getitem__)
        if not math.isfinite(value):
            raise InputError(
                f"the formula has no finite value at {place}; choose a point inside its domain"
            )
    derivatives = {name: str(formula.diff(name)) for name in names}
    fields: dict[str, Any] = {"variables": names, "derivatives": derivatives}
    lines = [f"d/d{name} = {derivative}" for name, derivative in derivatives.items()]
    if point:
        slopes = dict(zip(names, formula.gradient(point), strict=True))
        fields |= {"x": point, "fun": value, "gradient": slopes}
        lines += [f"At {place}:", f"  f = {figure(value, 12)}"]
        lines += [f"  d/d{name} = {figure(slope, 12)}" for name, slope in slopes.items()]
    if plot:
        from thalweg.plot.files import save_field

        save_field(formula, plot, point or None, shown)
    report = "\n".join(map(printable, lines)) or "The formula has no variables."
    finish(report, lambda: fields, as_json=as_json)
