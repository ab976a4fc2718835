"""`thalweg compare`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from thalweg.cli import options
from thalweg.cli.output import finish, result_fields

if TYPE_CHECKING:
    from thalweg.solve.compare import Race


def compare(
    text: options.FormulaText,
    start: Annotated[list[str], Option(metavar="x=-1.2,y=1", help="Where all of them start.")],
    methods: Annotated[
        str | None,
        Option(metavar="gd,adam:0.01", help="Which to race, each with its rate if you choose it."),
    ] = None,
    bounds: options.Bounds = None,
    subject_to: options.SubjectTo = None,
    gtol: options.Gtol = None,
    maxiter: Annotated[int, Option(help="The steps that each may take.")] = 1000,
    plot: options.Plot = None,
    window: options.Window = None,
    as_json: options.Json = False,
) -> None:
    """Race the seven rules on a formula, each with the same trial for its rate, and rank them."""
    plot = options.picture(plot)
    x0, box = options.point("--start", start), options.limits(bounds)
    formula = options.constrained(text, subject_to, x0, box)
    ranges, entrants = options.window(window, plot, formula), None
    if methods is not None:
        split = [entry.strip().partition(":") for entry in methods.split(",")]
        entrants = [
            options.method(n, options.number("--methods", lr) if lr else None) for n, _, lr in split
        ]

    from thalweg.solve import compare as racing

    race = racing.compare(
        formula, x0, entrants, bounds=box, constraints=subject_to, gtol=gtol, maxiter=maxiter
    )
    if plot:
        from thalweg.plot.saving import save

        save(race, plot, window=ranges)
    finish(race, lambda: _fields(race, formula.variables), as_json=as_json)


def _fields(race: Race, names: tuple[str, ...]) -> dict[str, Any]:
    """The object's keys are the methods and nothing else, so each carries the race's result."""
    return {
        name: result_fields(result, names)
        | {"rank": race.ranking[name], "winner": name == race.winner, "summary": race.summary}
        for name, result in race.items()
    }
