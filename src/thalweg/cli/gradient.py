"""`thalweg gradient`."""

import itertools
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from thalweg.checks import listing
from thalweg.cli import options
from thalweg.cli.options import Repeated
from thalweg.cli.output import finish
from thalweg.display import figure, point_text, printable
from thalweg.errors import InputError

if TYPE_CHECKING:
    from thalweg.formula.formula import Formula

_Report = tuple[dict[str, Any], list[str]]  # for JSON, and for a reader
_KINDS = {
    "minimum": "This point is stationary, and a local minimum.",
    "maximum": "This point is stationary, and a local maximum.",
    "saddle": "This point is stationary, and a saddle.",
    "inconclusive": "This point is stationary, but second derivatives cannot tell of what kind.",
    "not smooth": "The formula is not smooth here, so derivatives cannot tell the point's kind.",
    "not stationary": "This point is not stationary.",
    "underflow": "The slopes are too small for a float here, so they cannot tell the point's kind.",
}


@click.command()
@options.FORMULA
@options.repeated("--at", "x=1,y=2", "Also evaluate it, and say what kind of point this is.")
@click.option("--hessian", is_flag=True, help="Also the second derivatives.")
@click.option("--latex", is_flag=True, help="Print the derivatives in LaTeX.")
@options.plot_as("png, svg, pdf or html")
@options.WINDOW
@options.JSON
def gradient(
    text: str,
    at: Repeated,
    hessian: bool,
    latex: bool,
    plot: Path | None,
    window: Repeated,
    as_json: bool,
) -> None:
    """Print a formula's derivatives. --plot draws the gradient field."""
    plot = options.picture(plot, ("png", "svg", "pdf", "html"))
    given = options.point("--at", at)
    formula = options.formula(text, given)
    point, shown = _by_name(formula, given), options.window(window, plot, formula)
    numbers, evaluated = _at(formula, point, hessian=hessian) if point else ({}, [])
    fields, lines = _derivatives(formula, hessian=hessian, latex=latex)
    fields, lines = fields | numbers, lines + evaluated
    if plot:
        from thalweg.plot.saving import save_field

        save_field(formula, plot, point or None, shown)
    report = "\n".join(map(printable, lines)) or "The formula has no variables."
    finish(report, lambda: fields, as_json=as_json)


def _by_name(formula: Formula, given: dict[str, float] | list[float]) -> dict[str, float]:
    if isinstance(given, dict):
        return given
    if len(given) != len(names := formula.variables):
        raise InputError(f"--at takes {len(names)} values ({listing(names)}), not {len(given)}")
    return dict(zip(names, given, strict=True))


def _derivatives(formula: Formula, *, hessian: bool, latex: bool) -> _Report:
    from thalweg.formula.printing import derivative_in_latex

    names = formula.variables
    wanted = [(name,) for name in names] + (_pairs(names) if hessian else [])
    found = {by: formula.diff(*by) for by in wanted}

    def arranged(texts: dict[tuple[str, ...], str]) -> dict[str, Any]:
        fields: dict[str, Any] = {"derivatives": {name: texts[name,] for name in names}}
        if hessian:
            fields["second_derivatives"] = {
                a: {b: texts.get((a, b)) or texts[b, a] for b in names} for a in names
            }
        return fields

    texts = {by: str(derivative) for by, derivative in found.items()}
    fields = {"variables": names} | arranged(texts)
    if not latex:
        return fields, [f"{_label(by)} = {text}" for by, text in texts.items()]
    texts = {by: derivative.latex() for by, derivative in found.items()}
    fields["latex"] = {"formula": formula.latex()} | arranged(texts)
    return fields, [f"{derivative_in_latex(by)} = {text}" for by, text in texts.items()]


def _at(formula: Formula, point: dict[str, float], *, hessian: bool) -> _Report:
    import numpy as np

    from thalweg.formula.stationary import kind_of

    names, x = formula.variables, formula.in_order(point)
    value, place = formula(point), point_text(x, names.__getitem__)
    if not math.isfinite(value):
        raise InputError(
            f"the formula has no finite value at {place}; choose a point inside its domain"
        )
    slopes, kind = (
        dict(zip(names, formula.gradient(point), strict=True)),
        kind_of(formula, np.array(x)),
    )
    fields: dict[str, Any] = {"x": point, "fun": value, "gradient": slopes, "kind": kind}
    lines = [f"At {place}:", f"  f = {figure(value, 12)}"]
    lines += [f"  d/d{name} = {figure(slope, 12)}" for name, slope in slopes.items()]
    if hessian:
        rows = (dict(zip(names, row, strict=True)) for row in formula.hessian(point))
        fields["hessian"] = matrix = dict(zip(names, rows, strict=True))
        lines += [f"  {_label((a, b))} = {figure(matrix[a][b], 12)}" for a, b in _pairs(names)]
    return fields, [*lines, _KINDS[kind]]


def _pairs(names: tuple[str, ...]) -> list[tuple[str, ...]]:
    return list(itertools.combinations_with_replacement(names, 2))


def _label(by: tuple[str, ...]) -> str:
    if len(by) == 1:
        return f"d/d{by[0]}"
    return f"d^2/d{by[0]}^2" if by[0] == by[1] else f"d^2/d{by[0]} d{by[1]}"
