"""Digests of the code that a kernel is made from, as this process imported it.

They are taken from code objects, never from files of source, which may be absent or may have been
upgraded since. So a change to a comment compiles nothing again.
"""

import enum
import hashlib
import importlib.machinery
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_BACK_END = (
    *("compiler", "door", "lowering", "machine"),
    *("objects", "pipeline", "primitives", "structs"),
)


def of(*things: Any) -> bytes:
    """Of functions, with all that they refer to, and of structs."""
    seen: set[int] = set()
    return _digest(part for thing in things for part in _parts(thing, seen))


def back_end() -> bytes:
    """Of the modules that do the compiling, as they would be imported now."""
    folder, finder = [str(Path(__file__).parent)], importlib.machinery.PathFinder
    specs: list[Any] = [finder.find_spec(name, folder) for name in _BACK_END]
    return of(*[spec and spec.loader.get_code(spec.name) for spec in specs])


def _digest(parts: Iterator[object]) -> bytes:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).digest()


def _parts(thing: Any, seen: set[int]) -> Iterator[object]:
    if isinstance(thing, types.FunctionType | type):
        yield thing.__qualname__
        if id(thing) in seen:
            return
        seen.add(id(thing))
    if isinstance(thing, types.CodeType):
        yield from (thing.co_code.hex(), thing.co_names, thing.co_argcount)
        yield from _parts(thing.co_consts, seen)
    elif isinstance(thing, types.FunctionType):
        if "reorders" in (marks := vars(thing)):  # primitives are back end
            yield from _parts((*marks.items(), thing.__defaults__, thing.__code__), seen)
            yield from _parts(tuple(_referred(thing.__globals__, thing.__code__.co_names)), seen)
    elif isinstance(thing, enum.EnumType):
        yield list(thing)
    elif isinstance(thing, type):
        yield from _parts(tuple(getattr(thing, "kinds", {}).items()), seen)
    elif isinstance(thing, tuple | frozenset):
        yield len(thing)
        for item in thing if isinstance(thing, tuple) else sorted(thing, key=repr):
            yield from _parts(item, seen)
    else:
        yield repr(getattr(thing, "__metadata__", thing))  # of an array field, what it `Holds`


def _referred(namespace: dict[str, Any], names: tuple[str, ...]) -> Iterator[Any]:
    for value in (namespace[name] for name in names if name in namespace):
        if not isinstance(value, types.ModuleType):
            yield value
        elif value.__name__.startswith(__name__.partition(".")[0]):
            members = (vars(value)[name] for name in names if name in vars(value))
            yield from (member for member in members if not isinstance(member, types.ModuleType))


AS_IMPORTED = back_end()
