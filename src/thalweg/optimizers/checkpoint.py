"""The checkpoint file: a NumPy `.npz` with a JSON header, and nothing pickled.

docs/optimizers.md describes the format. Files of every released version must go on opening.
"""

import dataclasses
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from thalweg import schedules
from thalweg.errors import InputError
from thalweg.files import replacing, writable
from thalweg.optimizers import npz
from thalweg.optimizers.binding import NamedState
from thalweg.optimizers.rule import Rule

FORMAT, VERSION = "thalweg optimizer", 1

_SCHEDULES = (schedules.step, schedules.exponential, schedules.cosine, schedules.warmup)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    rule: str
    built_in: bool
    settings: dict[str, Any]  # `lr` is None where it was a function that cannot be stored
    step: int
    state: NamedState


def write(path: str | os.PathLike[str], rule: Rule, step: int, state: NamedState) -> None:
    settings = rule.settings() | {"lr": _encode_rate(rule.lr)}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "rule": type(rule).__name__,
        "built_in": type(rule).__module__ == "thalweg.rules",
        "settings": settings,
        "step": step,
        "parameters": {name: list(slots) for name, slots in state.items()},
    }
    try:
        text = json.dumps(header)
    except TypeError as error:
        raise InputError(
            f"settings must be plain numbers, text or tuples to be saved: {error}"
        ) from None
    arrays: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8)}
    for index, slots in enumerate(state.values()):
        arrays |= {f"{index}.{slot}": array for slot, array in slots.items()}
    with replacing(writable(path)) as stream:
        npz.write(stream, arrays)


def read(path: str | os.PathLike[str]) -> Checkpoint:
    try:
        with Path(path).expanduser().open("rb") as stream:
            return _contents(path, stream)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from None
    except Exception as error:  # a damaged archive can fail in any of a dozen ways
        raise InputError(
            f"{path} is damaged, or is not a checkpoint that Optimizer.save wrote"
        ) from error


def _contents(path: object, stream: io.BufferedReader) -> Checkpoint:
    header = json.loads(npz.read(stream, ["header"])[0].tobytes())
    if header["format"] != FORMAT:
        raise ValueError("another format")
    if header["version"] > VERSION:
        raise InputError(
            f"{path} has format version {header['version']}, and this thalweg reads up to"
            f" {VERSION}; upgrade thalweg"
        )
    settings = {k: tuple(v) if isinstance(v, list) else v for k, v in header["settings"].items()}
    parameters = header["parameters"]
    names = [f"{index}.{slot}" for index, slots in enumerate(parameters.values()) for slot in slots]
    arrays = iter(npz.read(stream, names))
    state = {name: {slot: next(arrays) for slot in slots} for name, slots in parameters.items()}
    settings["lr"] = _decode_rate(settings["lr"])
    return Checkpoint(header["rule"], header["built_in"], settings, header["step"], state)


def _encode_rate(rate: Any) -> Any:
    """A number, a schedule of ours, or None if any part is the user's own function."""
    if type(rate) not in _SCHEDULES:
        return None if callable(rate) else rate
    inner = _encode_rate(rate.lr)
    return None if inner is None else {"schedule": type(rate).__name__, **vars(rate), "lr": inner}


def _decode_rate(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    fields = stored | {"lr": _decode_rate(stored["lr"])}
    return {kind.__name__: kind for kind in _SCHEDULES}[fields.pop("schedule")](**fields)
