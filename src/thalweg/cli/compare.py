"""`thalweg compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from thalweg.cli import options
from thalweg.cli.options import Repeated
from thalweg.cli.output import finish, result_fields

if TYPE_CHECKING:
    from thalweg.solve.compare import Race


@click.command()
@options.FORMULA
@click.option(
    "--start", multiple=True, required=True, metavar="x=-1.2,y=1", help="Where all start."
)
@options.repeated("--methods", "gd,adam:0.01", "Which to race, each with a rate or none.")
@options.BOUNDS
@options.SUBJECT_TO
@options.GTOL
@click.option("--maxiter", default=1000, help="The steps that each may take.")
@options.PLOT
@options.WINDOW
@options.JSON
def compare(
    text: str,
    start: Repeated,
    methods: Repeated,
    bounds: Repeated,
    subject_to: Repeated,
    plot: Path | None,
    window: Repeated,
    as_json: bool,
    **budget: Any,
) -> None:
    """Race the seven rules on a formula, and rank them. Each gets the same trial for its rate."""
    plot = options.picture(plot)
    x0, box = options.point("--start", start), options.limits(bounds)
    formula = options.constrained(text, subject_to, x0, box)
    ranges, entrants = options.window(window, plot, formula), None
    if methods:
        split = [entry.strip().partition(":") for entry in ",".join(methods).split(",")]
        entrants = [
            options.method(n, options.number("--methods", lr) if lr else None) for n, _, lr in split
        ]

    from thalweg.solve import compare as racing

    race = racing.compare(formula, x0, entrants, bounds=box, constraints=subject_to, **budget)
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
