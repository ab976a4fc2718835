"""Compiling a kernel into the cache in another process, which may outlive this one.

That process holds a lock on a file, its claim, so that others wait for it and do not do the same
work. Where there are no locks, nothing is compiled in the background.
"""

import contextlib
import os
import sys
from pathlib import Path
from typing import Any

from thalweg.files import Lock, lock
from thalweg.native.cache import make_folder

_SCRIPT = """
import os, sys
if not os.fork():  # so that nobody need wait for it
    claim, kernel, kind, *sys.path = sys.argv[1:]
    from pkgutil import resolve_name
    try:
        resolve_name(kernel).build(resolve_name(kind))
    finally:
        os.unlink(claim)
"""


def start(claim: Path | None, kernel: str, kind: str) -> bool:
    """Return whether the kernel is now being compiled, at this request or an earlier one."""
    if not (claim and hasattr(os, "fork") and sys.executable) or hasattr(sys, "frozen"):
        return False
    from subprocess import DEVNULL, run

    command = [sys.executable, "-c", _SCRIPT, str(claim), kernel, kind, *map(str, sys.path)]
    with contextlib.suppress(OSError):
        make_folder(claim)
        with claim.open("ab") as held:
            if lock(held) is Lock.TAKEN:
                quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), DEVNULL)
                run(command, pass_fds=[held.fileno()], start_new_session=True, **quiet)
    return is_running(claim)


def is_running(claim: Path | None, *, wait: bool = False) -> bool:
    if claim:
        with contextlib.suppress(OSError), claim.open("rb") as stream:
            return lock(stream, wait=wait, shared=True) is Lock.BUSY
    return False
