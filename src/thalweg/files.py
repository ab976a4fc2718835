"""Writing a file so that it is either whole or not there, and locking one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import IO

from thalweg.errors import InputError

_DRAFTS = ".thalweg-*.tmp"


def writable(given: str | os.PathLike[str]) -> Path:
    """The path, if a file can be made there."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"a path must be text or a Path, not {type(given).__name__}")
    path = Path(given).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder is read-only")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a stream whose contents replace `path` only once all of them are on disk."""
    path = path.resolve()  # write through a link, not over it
    _remove_abandoned(path.parent)
    with _draft(path.parent) as draft:
        with draft.open("wb") as stream:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        try:
            draft.replace(path)
        except PermissionError:
            raise PermissionError(
                f"cannot replace {path}: it is protected, or open in another program"
            ) from None


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    """An empty file, held so that `_remove_abandoned` leaves it alone, and removed afterwards."""
    draft = folder / _DRAFTS.replace("*", os.urandom(8).hex())
    try:
        while True:
            with draft.open("ab") as held:
                lock(held, wait=True)
                if os.fstat(held.fileno()).st_nlink:  # else it was removed before it was locked
                    if sys.platform == "win32":  # which cannot rename an open file
                        held.close()
                    yield draft
                    return
    finally:
        draft.unlink(missing_ok=True)


def _remove_abandoned(folder: Path) -> None:
    """A killed writer leaves its draft, but not its lock. Windows protects one that is open."""
    for draft in folder.glob(_DRAFTS):
        with suppress(OSError), draft.open("rb") as stream:
            if sys.platform == "win32":
                stream.close()
            if stream.closed or lock(stream) is Lock.TAKEN:
                draft.unlink()


class Lock(Enum):
    TAKEN = auto()
    BUSY = auto()
    UNSUPPORTED = auto()  # by this system, or this file system


def lock(stream: IO[bytes], *, wait: bool = False, shared: bool = False) -> Lock:
    """It lasts until every process that has this stream has closed it."""
    if sys.platform == "win32":
        return Lock.UNSUPPORTED
    import fcntl

    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(stream, kind if wait else kind | fcntl.LOCK_NB)
    except OSError as error:
        return Lock.BUSY if isinstance(error, BlockingIOError) else Lock.UNSUPPORTED
    return Lock.TAKEN
