"""`thalweg minimize` and `thalweg maximize`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from thalweg import checks
from thalweg.cli import options
from thalweg.cli.options import Repeated
from thalweg.cli.output import finish, result_fields
from thalweg.errors import InputError

if TYPE_CHECKING:
    from thalweg.problem.task import Task
    from thalweg.solve.methods import Limits, Method
    from thalweg.solve.starts.minima import Runs

_HELP = """Find a {}imum of a formula, such as "x*exp(-x^2 - y^2)".

Without --start, search from several points.
"""
_STARTS = 48
_DESCENTS = 6  # as many paths as can be told apart over the basins
_EULER = "e was read as a variable; for Euler's number write exp(1)"


def _command(name: str) -> click.Command:
    @click.command(name, help=_HELP.format(name[:3]))
    @options.FORMULA
    @options.repeated(
        "--start", "x=-1.2,y=1", "Where to start, by name or in the variables' order."
    )
    @options.METHOD
    @options.RATE
    @options.BOUNDS
    @options.SUBJECT_TO
    @click.option("--starts", type=int, help="Search from this many points.")
    @options.GTOL
    @options.MAXITER
    @click.option("--maxfev", type=int, help="The most evaluations, from one start.")
    @click.option("--maxtime", type=float, help="The most seconds, from one start.")
    @options.PLOT
    @options.WINDOW
    @options.JSON
    def command(
        text: str,
        start: Repeated,
        method: str,
        lr: float | None,
        bounds: Repeated,
        subject_to: Repeated,
        starts: int | None,
        plot: Path | None,
        window: Repeated,
        as_json: bool,
        **budget: Any,
    ) -> None:
        plot = options.picture(plot)
        x0, box = options.point("--start", start), options.limits(bounds)
        formula, chosen = options.constrained(text, subject_to, x0, box), options.method(method, lr)
        ranges = options.window(window, plot, formula)

        from thalweg.problem.task import read_task
        from thalweg.solve.methods import Limits, read_method
        from thalweg.solve.minimize import solve

        limits, names = Limits.read(**budget), formula.variables
        task = read_task(
            formula,
            x0 or dict.fromkeys(names, 0.0),
            bounds=box,
            constraints=subject_to,
            maximize=name == "maximize",
        )
        shown: Any
        extra: dict[str, Any]
        if x0 and starts is None:
            slow = sys.stderr.isatty() and limits.maxiter > 1_000_000
            shown = best = solve(
                task, read_method(chosen, len(names)), limits, record=bool(plot), progress=slow
            )
            report, extra = str(best), {}
        else:
            from thalweg.solve.multistart import scatter, solve_all

            count = _STARTS if starts is None else checks.count("--starts", starts, at_least=1)
            shown = solve_all(task, scatter(task, count, keep_start=bool(x0)), chosen, limits)
            best = shown.best
            report, extra = _search_report(shown, names, told=starts is not None)
        if options.has_bare_e(text, formula, x0, box):
            if not best.success:
                raise InputError(f"{_EULER}, and for a variable write `e` in backticks")
            report += f"\nNote: {_EULER}."
            extra["message"] += f" Note: {_EULER}."
        if plot:
            from thalweg.plot.saving import save

            paths = None
            if shown is not best and plot.suffix.lower() in (".gif", ".html"):  # these move
                paths = _descents(shown, task, read_method(chosen, len(names)), limits)
            save(shown, plot, paths, window=ranges)
        finish(
            report,
            lambda: result_fields(best, names) | extra,
            as_json=as_json,
            success=best.success,
        )

    return command


def _descents(runs: Runs, task: Task, method: Method, limits: Limits) -> dict[str, Any]:
    """A recorded run into each of the best minima, from a start of middling distance."""
    import numpy as np

    from thalweg.solve.minimize import solve

    tasks = []
    for basin, minimum in enumerate(runs.minima[:_DESCENTS]):
        starts = runs.starts[runs.basin == basin]
        order = np.argsort(np.abs(starts - minimum.x).max(axis=1))
        tasks.append(task.starting_at(starts[order[len(order) // 3]]))
    return {
        f"run {number}": solve(one, method, limits, record=True)
        for number, one in enumerate(tasks or [runs.best.task or task], 1)
    }


def _search_report(runs: Runs, names: tuple[str, ...], *, told: bool) -> tuple[str, dict[str, Any]]:
    lead = (
        ""
        if told
        else f"No --start was given, so this searched from {len(runs)} starting points.\n"
    )
    minima = [
        {"x": dict(zip(names, m.x, strict=True)), "fun": m.fun, "count": m.count}
        for m in runs.minima
    ]
    fields = {
        "message": lead.replace("\n", " ") + runs.best.message,
        "starts": len(runs),
        "minima": minima,
    }
    return f"{lead}{runs.best}\n{runs}", fields


minimize, maximize = _command("minimize"), _command("maximize")
