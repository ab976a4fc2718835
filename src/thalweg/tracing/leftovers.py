"""Stand-ins that a function has kept, as in a history, and the plain values that replace them."""

import gc
import types
from collections.abc import MutableSequence
from typing import Any

from thalweg.tracing.trace import Trace
from thalweg.tracing.values import StandIn, plain

_DEEPEST = 3  # tuples inside tuples


def hand_back_values(trace: Trace) -> bool:
    """Return whether anything held one."""
    kept: dict[int, Any] = {id(s): s for s in gc.get_referrers(trace) if isinstance(s, StandIn)}
    found, values = bool(kept), {key: plain(stand_in) for key, stand_in in kept.items()}
    for _ in range(_DEEPEST):
        holders, replacing = gc.get_referrers(*kept.values()) if kept else [], values
        ours, kept, values = kept, {}, {}
        for holder in holders:
            if type(holder) is tuple:  # which cannot be changed, so it is replaced in its turn
                kept[id(holder)] = holder
                values[id(holder)] = tuple(replacing.get(id(item), item) for item in holder)
            elif holder is not ours:
                _replace(holder, replacing)
    return found


def _replace(holder: Any, replacing: dict[int, Any]) -> None:
    if isinstance(holder, dict | MutableSequence):
        for key in list(holder if isinstance(holder, dict) else range(len(holder))):
            if id(holder[key]) in replacing:
                holder[key] = replacing[id(holder[key])]
        return
    names = [*getattr(holder, "__dict__", ()), *getattr(holder, "__slots__", ())]
    for name in ["cell_contents"] if isinstance(holder, types.CellType) else names:
        if (key := id(getattr(holder, name, None))) in replacing:
            object.__setattr__(holder, name, replacing[key])
