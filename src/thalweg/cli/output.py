"""What commands print, and how they exit."""

import json
import logging
import math
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import click

from thalweg.errors import ConvergenceWarning, InputError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class Commands(click.Group):
    """Turns bad input and Ctrl-C into a short message and an exit status."""

    def invoke(self, ctx: click.Context) -> None:
        warnings.simplefilter("ignore", ConvergenceWarning)  # the verdict is printed
        try:
            super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, ImportError, OSError) as error:
            print(f"thalweg: {error}", file=sys.stderr)
            sys.exit(BAD_INPUT)
        except KeyboardInterrupt as interrupt:
            print(getattr(interrupt, "result", "Interrupted."), file=sys.stderr)
            sys.exit(INTERRUPTED)


def announce_compiling() -> None:
    said: set[str] = set()

    def first_time(record: logging.LogRecord) -> bool:
        new = record.msg not in said
        said.add(record.msg)
        return new

    handler = logging.StreamHandler()
    handler.addFilter(first_time)
    logger = logging.getLogger("thalweg")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)


def finish(text: object, fields: Callable[[], Any], *, as_json: bool, success: bool = True) -> None:
    print(json.dumps(_strict(fields()), allow_nan=False) if as_json else text)
    if not success:
        sys.exit(FAILED)


def result_fields(result: Any, names: tuple[str, ...]) -> dict[str, Any]:
    def by_name(point: Any) -> Any:
        return point if isinstance(point, Mapping) else dict(zip(names, point, strict=True))

    fields: tuple[str, ...] = ("fun", "success", "status", "message", "nit", "nfev", "method")
    fields += ("lr", "final_lr", "derivatives")
    extra = ("violation", "multipliers") * bool(len(result.multipliers))
    return {"x": by_name(result.x), "jac": by_name(result.jac)} | {
        f: getattr(result, f) for f in fields + extra
    }


def _strict(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
