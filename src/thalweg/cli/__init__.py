"""The `thalweg` command. Each command's file parses, calls and prints, and imports lazily."""

import atexit
import gc
import sys

import typer

from thalweg import __version__
from thalweg.cli import compare, fit, gradient, minimize, regress
from thalweg.cli.output import announce_compiling, guarded

_YOUNG_OBJECTS = 500_000  # between passes of the cycle collector

app = typer.Typer(
    help="Gradient-based optimisation: type a formula or bring a data file, and get the minimum.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    minimize.minimize,
    minimize.maximize,
    gradient.gradient,
    compare.compare,
    regress.regress,
    fit.fit,
):
    # A formula may begin with a minus sign, and must not then be taken for an option.
    app.command(context_settings={"ignore_unknown_options": True})(guarded(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"thalweg {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Show the version."
    ),
) -> None:
    announce_compiling()


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    atexit.register(gc.freeze)  # or Python would search every imported module for garbage
    if sys.argv[1:2] == ["gradient"]:  # it is little but imports, and holds no data
        gc.set_threshold(_YOUNG_OBJECTS)
    app(prog_name="thalweg")
