"""Object code kept on disk between processes. A damaged or missing cache costs only time."""

import contextlib
import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path

import llvmlite
import numpy as np

from thalweg.files import replacing
from thalweg.native import fingerprints
from thalweg.native.machine import processor

_DIGEST_BYTES = 32
_NO_FOLDER = (OSError, RuntimeError, KeyError)  # the last two, where the user has no home


def folder() -> Path:
    if chosen := os.environ.get("THALWEG_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("thalweg").expanduser()


class Entry:
    """The code of `name`. Another `source`, compiler or processor has another entry."""

    def __init__(self, name: str, source: bytes) -> None:
        self._source, self._key = source, _key(source)
        self._path: Path | None = None
        with contextlib.suppress(*_NO_FOLDER):
            self._path = folder() / f"{name}-{self._key.hex()[:24]}.o"

    @property
    def claim(self) -> Path | None:
        """A file for whoever is making the code to lock."""
        return self._path and self._path.with_suffix(".claim")

    def read(self) -> bytes | None:
        with contextlib.suppress(OSError):
            stored = self._path.read_bytes() if self._path else b""
            if stored[:_DIGEST_BYTES] == self._seal(code := stored[_DIGEST_BYTES:]):
                return code
        return None

    def made(self, build: Callable[[], bytes]) -> bytes:
        """Build the code, and keep it."""
        with contextlib.suppress(OSError):
            make_folder(self._path)
        code = build()
        # Building imports the rest of the compiler, which an upgrade may have replaced meanwhile.
        same = (fingerprints.back_end(), _key(self._source)) == (
            fingerprints.AS_IMPORTED,
            self._key,
        )
        if self._path and same:
            with contextlib.suppress(OSError), replacing(self._path) as stream:
                stream.write(self._seal(code) + code)
        return code

    def _seal(self, code: bytes) -> bytes:
        return hashlib.sha256(self._key + code).digest()


def cached(name: str, source: bytes, build: Callable[[], bytes]) -> bytes:
    entry = Entry(name, source)
    return entry.read() or entry.made(build)


def make_folder(path: Path | None) -> None:
    if path:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)


def _key(source: bytes) -> bytes:
    settings = {n: os.environ[n] for n in sorted(os.environ) if n.startswith("NUMBA_")}
    settings.pop("NUMBA_DISABLE_JIT", None)  # which `compiler` overrules
    versions = sys.version, np.__version__, llvmlite.__version__, _numba_version()
    made_by = f"{processor()} {versions} {settings}".encode(errors="replace")
    return hashlib.sha256(source + fingerprints.AS_IMPORTED + made_by).digest()


def _numba_version() -> str:
    """Importing Numba, or even `importlib.metadata`, takes longer than most runs."""
    if "numba" in sys.modules:
        return str(sys.modules["numba"].__version__)
    spec = importlib.util.find_spec("numba")
    site = Path(spec.origin).parents[1] if spec and spec.origin else Path()
    if len(found := list(site.glob("numba-[0-9]*.dist-info"))) == 1:
        return found[0].stem.removeprefix("numba-")
    return str(importlib.import_module("numba").__version__)
