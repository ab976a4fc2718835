"""What loading a state dict does beyond PyTorch's: it matches names, and keeps float32 state."""

import collections
from collections.abc import Mapping
from typing import Any

import torch

from thalweg import checks
from thalweg.errors import InputError
from thalweg.torch.layout import state_dtype
from thalweg.torch.step.members import name_of

Group = dict[str, Any]


def matched_by_name(saved: list[Group], groups: list[Group]) -> list[Group]:
    """The saved groups and their parameters in the order of `groups`, if the names are the same.

    Other names, as after a model was wrapped or renumbered, leave PyTorch's match by position.
    """
    if not all("param_names" in group for group in (*saved, *groups)):
        return saved
    if any(isinstance(key, str) for group in saved for key in group["params"]):
        return saved  # torch.distributed.checkpoint has matched them already
    if _names(*saved) != _names(*groups):
        return saved
    matched, left = [], list(saved)
    for index, group in enumerate(groups):
        found = [at for at, candidate in enumerate(left) if _names(candidate) == _names(group)]
        if not found:
            raise InputError(
                f"the state dict has the same names, but none of its groups has those of group"
                f" {index}; group the parameters as they were when it was saved"
            )
        matched.append(_reordered(left.pop(found[0]), group["param_names"]))
    return matched


def _names(*groups: Group) -> list[str]:
    return sorted(name for group in groups for name in group["param_names"])


def _reordered(group: Group, names: list[str]) -> Group:
    keys = collections.defaultdict(list)  # a name that recurs is matched in order
    for name, key in zip(group["param_names"], group["params"], strict=True):
        keys[name].append(key)
    return group | {"params": [keys[name].pop(0) for name in names]}


def without_names(group: Group) -> Group:
    """PyTorch keeps the optimizer's own names only where the saved group has none."""
    return {key: value for key, value in group.items() if key != "param_names"}


def check_complete(optimizer: Any, loaded: dict[str, Any]) -> None:
    """Refuse state that has some of its parts, since a step would start the others from zero."""
    if isinstance(optimizer, torch.optim.SGD):  # its one slot begins at any step
        return
    pairs = zip(loaded["param_groups"], optimizer.param_groups, strict=False)
    for index, (saved, group) in enumerate(pairs):
        options = optimizer.defaults | optimizer._if_absent | saved
        arithmetic = optimizer._rule(options).traced.arithmetic
        wanted = ["step", *optimizer._keys([*arithmetic.slots, *arithmetic.tallies])]
        for at, key in enumerate(saved["params"]):
            if not isinstance(entry := loaded["state"].get(key), Mapping):
                continue
            missing = [part for part in wanted if entry.get(part) is None]
            if 0 < len(missing) < len(wanted):
                raise InputError(
                    f"the state dict lacks {checks.listing(missing)} for"
                    f" {name_of(group, index, at)}. Nothing was changed; load a complete one, or"
                    " remove that parameter's whole entry to start it afresh"
                )


def restore_precision(optimizer: Any, loaded: dict[str, Any]) -> None:
    """PyTorch has just rounded the state to each parameter's own type."""
    for saved, group in zip(loaded["param_groups"], optimizer.param_groups, strict=True):
        arithmetic = optimizer._rule(optimizer.defaults | group).traced.arithmetic
        slots = {*optimizer._slots.values(), *optimizer._keys(arithmetic.slots)}
        tallies = optimizer._keys(arithmetic.tallies)
        for key, p in zip(saved["params"], group["params"], strict=True):
            for name, value in loaded["state"].get(key, {}).items():
                if name in tallies and torch.is_tensor(value):
                    optimizer.state[p][name] = value.clone()
                elif name in slots and torch.is_tensor(value):
                    optimizer.state[p][name] = value.to(p.device, state_dtype(p), copy=True)
